//! The scripts behind the user's hooks and status line. They run inside, from copies.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use pinfold_agents::{Agent, install};
use pinfold_vault::is_secret_name;
use serde_json::Value;

use super::ProfileSetup;
use super::copies::entries;
use super::services::each_string;

const SCRIPT_ENDINGS: [&str; 15] = [
    "sh", "bash", "zsh", "fish", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "lua", "php", "jq",
    "awk",
];
/// Directories of installed packages, which are shown as they are.
const PACKAGES: [&str; 3] = ["node_modules", ".venv", "venv"];
/// What hooks leave beside themselves, often about other projects.
const LEFTOVERS: [&str; 6] = [".git", "__pycache__", "logs", ".log", ".jsonl", ".pyc"];
const DEEPEST: usize = 5;

impl ProfileSetup<'_> {
    /// Copies in one of the profile's directories of scripts, with the data beside them.
    pub(super) fn copy_scripts(&mut self, directory: &Path) {
        self.copy_tree(&self.inside(directory), &self.on_host(directory), &|_| true, DEEPEST);
    }

    /// Copies in the scripts that the commands in a part of the settings name.
    pub(super) fn copy_scripts_named_in(&mut self, commands: &mut Value) {
        let mut paths = Vec::new();
        each_string(commands, &mut Vec::new(), &mut |_, text| {
            paths.extend(self.paths_in_command(text));
        });
        for path in paths {
            if let Some(real) = self.showable(&path).filter(|real| is_script(real)) {
                self.copy_script(&path, &real);
            }
        }
    }

    fn paths_in_command(&self, command: &str) -> Vec<PathBuf> {
        let home = std::env::var("HOME").unwrap_or_default();
        let homes = ["~", "$HOME", "${HOME}", home.trim_end_matches('/')];
        let mut paths = Vec::new();
        let mut is_sourced = false;
        // An argument in a list is one word, whatever it holds.
        for word in words(command).into_iter().chain([command.to_owned()]) {
            let in_home = homes.iter().find_map(|home| word.strip_prefix(home)?.strip_prefix('/'));
            let path = in_home.map_or(word.clone().into(), |it| self.trusted_host.home.join(it));
            // What a command sources is mostly there for its secrets.
            if path.is_absolute() && !is_sourced {
                paths.push(path);
            }
            is_sourced = word == "source" || word == ".";
        }
        paths
    }

    /// Also copies the scripts beside it that it mentions.
    fn copy_script(&mut self, inside: &Path, real: &Path) {
        let Some(text) = self.copy_in(inside, real) else { return };
        let Some((inside, directory)) = inside.parent().zip(real.parent()) else { return };
        // A script in such a place has all kinds of neighbours, and their names are common words.
        let is_crowded = self.trusted_host.home.starts_with(directory)
            || self.profile.moved.keys().any(|own| self.inside(own) == inside);
        let is_in_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
        let mentions = |stem: &str| text.split(|c| !is_in_name(c)).any(|word| word == stem);
        for name in entries(directory) {
            let stem = name.split('.').next().unwrap_or_default();
            let is_package = PACKAGES.contains(&name.as_str());
            if !is_package && (stem.is_empty() || is_secret_name(stem) || !mentions(stem)) {
                continue;
            }
            let Some(beside) = self.showable(&directory.join(&name)) else { continue };
            if is_script(&beside) {
                self.copy_script(&inside.join(&name), &beside);
            } else if !is_crowded {
                self.copy_tree(&inside.join(&name), &beside, &is_script, DEEPEST);
            }
        }
    }

    fn copy_tree(
        &mut self,
        inside: &Path,
        host: &Path,
        is_wanted: &dyn Fn(&Path) -> bool,
        depth: usize,
    ) {
        let Some(real) = self.showable(host) else { return };
        if real.is_file() {
            if is_wanted(&real) {
                self.copy_in(inside, &real);
            }
        } else if PACKAGES.iter().any(|name| inside.ends_with(name)) {
            self.show_at(inside, &real);
        } else if let Some(depth) = depth.checked_sub(1) {
            for name in entries(&real) {
                if !LEFTOVERS.iter().any(|ending| name.ends_with(ending)) {
                    self.copy_tree(&inside.join(&name), &real.join(&name), is_wanted, depth);
                }
            }
        }
    }
}

/// Takes out the hook that `pinfold hook install` added. A run registers its own.
pub(super) fn remove_own_hook(node: &mut Value) {
    match node {
        Value::Array(items) => {
            items.retain(|item| !Agent::ALL.iter().any(|agent| install::is_ours(item, *agent)));
            for item in items {
                remove_own_hook(item);
            }
        }
        Value::Object(entries) => {
            for value in entries.values_mut() {
                remove_own_hook(value);
            }
        }
        _ => {}
    }
}

/// Whether a file is a program, by its name or by how it starts.
pub(super) fn is_script(path: &Path) -> bool {
    let mut start = [0; 4];
    let starts_as_one = |start: &[u8; 4]| start.starts_with(b"#!") || start == b"\x7fELF";
    path.is_file()
        && (SCRIPT_ENDINGS.iter().any(|ending| path.extension().is_some_and(|own| own == *ending))
            || File::open(path).and_then(|mut it| it.read_exact(&mut start)).is_ok()
                && starts_as_one(&start))
}

/// A command's words without their quotes. Those of a quoted command, as after `sh -c`, are listed too.
fn words(command: &str) -> Vec<String> {
    let is_break = |c: char| c.is_whitespace() || ";|&()<>=`".contains(c);
    let mut words = Vec::new();
    let mut word = String::new();
    let mut quote = None;
    for c in command.chars().chain([' ']) {
        match quote {
            Some(open) if c == open => quote = None,
            None if c == '"' || c == '\'' => quote = Some(c),
            None if is_break(c) => {
                if word.contains(is_break) {
                    let inner = word.split(is_break).filter(|it| !it.is_empty());
                    words.extend(inner.map(|it| it.replace(['"', '\''], "")));
                }
                if !word.is_empty() {
                    words.push(std::mem::take(&mut word));
                }
            }
            _ => word.push(c),
        }
    }
    words
}
