//! Finding the stand-ins that a run has written into other files, as a build does with a variable.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use pinfold_plumbing::disk;
use pinfold_policy::text::listed;
use pinfold_sandbox::FileCall;
use pinfold_vault::files::Hidden;

use super::cover::MOST_NAMED;
use super::shown;

/// The search ends the run, so it stops at these.
const MOST_FILES: usize = 20_000;
const MOST_BYTES: u64 = 256 << 20;
const LARGEST_FILE: u64 = 32 << 20;
/// What is written beneath these is not shipped.
const UNSHIPPED: [&str; 5] =
    [".git", "node_modules", "site-packages", "__pycache__", "incremental"];

#[derive(Default)]
pub(super) struct Strays {
    /// The name of the setting that each stand-in is for.
    names: BTreeMap<String, String>,
    written: BTreeSet<PathBuf>,
}

impl Strays {
    pub fn add_stand_in(&mut self, secret: &Hidden) {
        self.names.insert(secret.stand_in.clone(), secret.name.clone());
    }

    pub fn hear(&mut self, call: &FileCall) {
        if self.names.is_empty() {
            return;
        }
        match call {
            FileCall::Open { path, .. } => self.add(path.clone()),
            FileCall::Remove { path, .. } => _ = self.written.remove(path),
            FileCall::Rename { from, to, .. } => {
                let beneath = self.written.range(from.clone()..);
                let moved = beneath.take_while(|path| path.starts_with(from));
                for path in Vec::from_iter(moved.cloned()) {
                    self.written.remove(&path);
                    let within = path.strip_prefix(from).unwrap_or(&path);
                    self.add(to.components().chain(within.components()).collect());
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, path: PathBuf) {
        let is_shipped = !path.iter().any(|name| UNSHIPPED.iter().any(|it| name == *it));
        if is_shipped && self.written.len() < MOST_FILES {
            self.written.insert(path);
        }
    }

    pub fn notice(&self, workspace: &Path, is_masked: impl Fn(&Path) -> bool) -> Option<String> {
        let mut found = Vec::new();
        let mut budget = MOST_BYTES;
        for path in self.written.iter().filter(|path| !is_masked(path)) {
            let Ok(bytes) = disk::read(path, LARGEST_FILE.min(budget)) else { continue };
            budget = budget.saturating_sub(bytes.len() as u64);
            let names = self.names_in(&String::from_utf8_lossy(&bytes));
            if !names.is_empty() {
                found.push(format!("{} ({})", shown(path, workspace), listed(&names, MOST_NAMED)));
            }
        }
        if found.is_empty() {
            return None;
        }
        Some(format!(
            "the run wrote stand-ins into {}, where they will not work; make those files again outside, \
             or give the run the real values with `--read FILE`",
            listed(&found, MOST_NAMED)
        ))
    }

    fn names_in(&self, text: &str) -> Vec<String> {
        if !text.contains("pinfold") && !text.contains("PINFOLD") {
            return Vec::new();
        }
        let held = self.names.iter().filter(|(stand_in, _)| text.contains(*stand_in));
        held.map(|(stand_in, name)| {
            format!("{:.60}", if name.is_empty() { stand_in } else { name })
        })
        .collect()
    }
}
