//! Why the host would obey a file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_policy::places;
use serde::{Deserialize, Serialize};

use super::Content;
use crate::format::AnyPath;
use crate::git;
use crate::moved::Moved;
use crate::snapshot::Place;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// An editor's, a shell's or an agent's file.
    Setting,
    /// A git hook, or a link in place of the hooks.
    Hook,
    /// Git config, which is judged key by key.
    Config,
    /// A `.git` or `commondir` file, or a link among git directories: it says where the hooks and config are.
    Pointer,
}

/// A file that has a role.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suspect {
    pub path: AnyPath,
    pub role: Role,
}

/// Paths that have a role only because a link or a config key leads to them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Leads(Vec<(AnyPath, Lead)>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Lead {
    /// The target of a link at this path.
    Link(AnyPath),
    /// `core.hooksPath`.
    Hooks,
    /// `include.path`.
    Include,
    /// The settings of a program that a hook hands over to.
    HookSettings,
}

const HOOKS: &str = "applypatch-msg commit-msg fsmonitor-watchman post-applypatch post-checkout \
    post-commit post-index-change post-merge post-receive post-rewrite post-update pre-applypatch \
    pre-auto-gc pre-commit pre-merge-commit pre-push pre-rebase pre-receive prepare-commit-msg \
    proc-receive push-to-checkout reference-transaction sendemail-validate update";

/// A hook that mentions one of these words runs whatever the files beside it say.
const HOOK_RUNNERS: &[(&str, &[&str], &[&str])] = &[
    ("pre-commit-config", &[".pre-commit-config"], &["yaml"]),
    (
        "lefthook",
        &[
            "lefthook",
            ".lefthook",
            ".config/lefthook",
            "lefthook-local",
            ".lefthook-local",
            ".config/lefthook-local",
        ],
        &["yml", "yaml", "toml", "json", "jsonc"],
    ),
];

/// The files of settings that a hook with this text reads.
fn hook_settings(text: &str) -> impl Iterator<Item = String> {
    let runners = HOOK_RUNNERS.iter().filter(|(word, ..)| text.contains(word));
    runners.flat_map(|(_, stems, endings)| {
        stems.iter().flat_map(|stem| endings.iter().map(move |ending| format!("{stem}.{ending}")))
    })
}

pub fn is_hook_settings(path: &Path) -> bool {
    hook_settings(&path.to_string_lossy()).any(|file| path.ends_with(file))
}

pub fn is_hook_name(path: &Path) -> bool {
    HOOKS.split(' ').any(|hook| path.ends_with(hook))
}

impl Leads {
    pub(super) fn rebase(&mut self, moved: &Moved<'_>) {
        for (path, lead) in &mut self.0 {
            moved.follow(path);
            if let Lead::Link(link) = lead {
                moved.follow(link);
            }
        }
    }

    /// Adds where a file leads. `top` is the workspace, where hooks run.
    pub fn follow(&mut self, suspect: &Suspect, content: &Content, top: &Path, home: &Path) {
        let path = &*suspect.path;
        let directory = path.parent().unwrap_or(path);
        let resolve = |to: &[u8], base| places::resolve(OsStr::from_bytes(to).as_ref(), base, home);
        let mut found = Vec::new();
        match (suspect.role, content) {
            (_, Content::Link(to)) => {
                found.push((resolve(to.as_bytes(), directory), Lead::Link(path.into())));
            }
            (Role::Hook, Content::File { bytes, .. }) => {
                let text = String::from_utf8_lossy(bytes);
                found.extend(hook_settings(&text).map(|file| (top.join(file), Lead::HookSettings)));
            }
            (Role::Config, _) => {
                let config = Content::config(Some(content)).unwrap_or_default();
                let checkout = directory.parent().filter(|above| above.starts_with(top));
                let checkout = checkout.filter(|_| directory.ends_with(".git")).unwrap_or(top);
                for setting in config.settings() {
                    let Some(to) = &setting.value else { continue };
                    match (setting.key.section.as_str(), setting.key.name.as_str()) {
                        ("core", "hookspath") => found.push((resolve(to, checkout), Lead::Hooks)),
                        ("include" | "includeif", "path") => {
                            found.push((resolve(to, directory), Lead::Include));
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        for (to, lead) in found {
            let lead = (AnyPath(to), lead);
            if !self.0.contains(&lead) {
                self.0.push(lead);
            }
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|(path, _)| &**path)
    }

    /// Whether a file is obeyed for another reason than its own name.
    pub fn reach(&self, path: &Path) -> bool {
        self.0.iter().any(|(to, lead)| match (lead, path.strip_prefix(&to.0)) {
            (_, Err(_)) => false,
            (Lead::Hooks, Ok(_)) => is_hook_name(path),
            (_, Ok(_)) => true,
        })
    }

    pub fn hook_directories(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter(|(_, lead)| *lead == Lead::Hooks).map(|(path, _)| &**path)
    }

    /// Whether files in this directory may have a role that their names alone do not give away.
    pub fn are_near(&self, place: &Place) -> bool {
        from_root(&place.path, &place.root).iter().any(places::can_hold_settings)
            || self.paths().any(|to| to.starts_with(&place.path) || place.path.starts_with(to))
    }

    /// Whether this directory is one of settings or hooks, or on the way to one that is led to.
    pub fn are_in(&self, place: &Place) -> bool {
        places::is_held_setting(from_root(&place.path, &place.root))
            || self.paths().any(|to| to.starts_with(&place.path) || place.path.starts_with(to))
    }

    /// The role of an entry that is no directory.
    pub fn role(&self, place: &Place, name: &OsStr, is_link: bool) -> Option<Role> {
        if name.eq_ignore_ascii_case(".git") {
            return Some(Role::Pointer);
        }
        let in_git = place.git.as_ref().and_then(|git| place.path.strip_prefix(git).ok());
        let in_git = in_git.and_then(|within| role_in_git(within, name, is_link));
        if in_git.is_some() || place.tree.is_some() {
            return in_git;
        } else if is_link && places::can_hold_settings(name) {
            return Some(Role::Setting);
        } else if !place.is_near_held {
            return places::is_held_setting(name.as_ref()).then_some(Role::Setting);
        }
        let path = place.path.join(name);
        let led = self.0.iter().find_map(|(to, lead)| match (lead, path.strip_prefix(&to.0)) {
            // A link in place of a directory on the way would change where it all leads.
            _ if is_link && to.starts_with(&path) => Some(Role::Setting),
            (Lead::Include, _) if path == to.0 => Some(Role::Config),
            (Lead::HookSettings, _) if path == to.0 => Some(Role::Setting),
            (Lead::Hooks, Ok(hook)) => HOOKS.split(' ').any(|h| hook == h).then_some(Role::Setting),
            (Lead::Link(from), Ok(rest)) => {
                let is_itself = rest.as_os_str().is_empty();
                (is_itself || places::is_held(&from.join(rest))).then_some(Role::Setting)
            }
            _ => None,
        });
        led.or_else(|| {
            places::is_held_setting(from_root(&path, &place.root)).then_some(Role::Setting)
        })
    }
}

/// A path with the root's own name first, since a granted root can be a directory of settings.
fn from_root<'a>(path: &'a Path, root: &Path) -> &'a Path {
    root.parent().and_then(|above| path.strip_prefix(above).ok()).unwrap_or(path)
}

fn role_in_git(within: &Path, name: &OsStr, is_link: bool) -> Option<Role> {
    let first = within.iter().next();
    let is = |known: &str| first.unwrap_or(name).eq_ignore_ascii_case(known);
    match first {
        None if is("config") || is("config.worktree") => Some(Role::Config),
        None if is("commondir") => Some(Role::Pointer),
        Some(_) if is("hooks") => (!name.as_bytes().ends_with(b".sample")).then_some(Role::Hook),
        None if is_link && is("hooks") => Some(Role::Hook),
        // Git itself makes a link in a new git directory, to see whether it can.
        _ => (is_link && (is("modules") || is("worktrees"))).then_some(Role::Pointer),
    }
}

/// Where a pointer with this content sends git.
pub fn destination(pointer: &Path, content: &Content) -> Option<PathBuf> {
    match content {
        Content::File { bytes, .. } => git::pointed_at(pointer, bytes),
        Content::Link(target) => git::resolve(pointer.parent()?, target.as_bytes()),
        Content::Unread { .. } => None,
    }
}
