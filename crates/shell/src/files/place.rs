//! The kinds of place that a path can be in.

use std::fs::File;
use std::io::Read;
use std::iter::successors;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use pinfold_policy::places::{self, HOME_CREDENTIALS, SYSTEM_CREDENTIALS};

use super::names::{self, CREDENTIAL_DIRECTORIES};
use super::paths::{below, in_any, reaches, without_sweep};
use super::{Access, Files, Made, Target};
use crate::value::{base_name, is_open_mark};
use crate::words::wildcard;

/// `O_NONBLOCK`, so that a pipe put in a file's place cannot hold the analysis up.
const NONBLOCK: i32 = 0o4000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Place {
    /// `/dev/null` and its like, where nothing is kept.
    Sink,
    Device,
    /// The root, a root-level directory or a home directory.
    Vital,
    /// A file without which the system does not start.
    System,
    Credential,
    /// Pinfold's own state.
    Own,
    /// A file that the host runs by itself: a hook, a start-up file or an agent's settings.
    Held,
    /// Such a file in a run, where the host gets the change only through review.
    Reviewed,
    /// A repository's own data, or a tree that holds it.
    History,
    /// A project's `.env` or key.
    Secret,
    Work,
    /// Something that a build or a rerun brings back.
    Disposable,
    Scratch,
    /// All of a scratch directory, which other programs share.
    AllScratch,
    Outside,
    #[default]
    Unknown,
}

impl Files<'_> {
    /// The place of a target, and whether it lies in the writable roots.
    pub(super) fn place(&self, target: &Target, access: Access) -> (Place, bool) {
        let path = target.path.as_str();
        if !path.starts_with('/') {
            return (unanchored(path), false);
        }
        let in_root = target.is_local.then(|| self.below_root(path)).flatten();
        let place = self.guarded(target, access, in_root.is_some()).unwrap_or_else(|| {
            let place = match in_root {
                Some(relative) if self.context.confined => in_run(relative, access),
                Some(relative) => in_project(relative, access),
                None => self.outside(target, access),
            };
            self.as_left_by_command(path, place)
        });
        (place, in_root.is_some())
    }

    /// What is on disk outweighs a name: a `build` directory can hold sources, and a file that git
    /// holds unchanged, or that a compiler made, can be had again.
    pub(super) fn as_git_knows_it(&self, target: &Target) -> Place {
        let git = self.context.surroundings;
        let path = Path::new(&target.path);
        match (target.place, target.is_directory) {
            (Place::Disposable, true)
                if !names::is_rebuildable(base_name(&target.path))
                    && (!self.may_ask() || git.git_tracks_sources_in(path)) =>
            {
                Place::Work
            }
            (Place::Work, false)
                if !self.made.contains_key(&target.path)
                    && self.may_ask()
                    && (git.git_has(path) || is_compiled(path)) =>
            {
                Place::Disposable
            }
            (place, _) => place,
        }
    }

    /// Spends one of the questions that may be put to the disk.
    pub fn may_ask(&self) -> bool {
        self.questions.replace(self.questions.get().saturating_sub(1)) > 0
    }

    fn below_root<'p>(&self, path: &'p str) -> Option<&'p str> {
        let granted = self.context.writable.iter().filter_map(|root| root.to_str());
        let roots = std::iter::once(self.workspace.as_str()).chain(granted);
        let mut roots = roots.filter(|root| !root.is_empty() && !names::NEVER_A_ROOT.has(root));
        roots.find_map(|root| below(path, root))
    }

    pub(super) fn below_home<'p>(&self, path: &'p str) -> Option<&'p str> {
        below(path, &self.home).or_else(|| below(path, "/root")).or_else(|| {
            // Under WSL, Windows's are in `/mnt/DRIVE/Users`.
            let on_drive = || below(path, "/mnt")?.get(1..)?.strip_prefix("/Users/");
            let user = below(path, "/home").or_else(|| below(path, "/var/home")).or_else(on_drive);
            let user = user.filter(|user| !user.is_empty())?;
            Some(user.split_once('/').map_or("", |(_, rest)| rest))
        })
    }

    /// The places that no grant opens.
    fn guarded(&self, target: &Target, access: Access, in_roots: bool) -> Option<Place> {
        let path = target.path.as_str();
        let in_home = self.below_home(path);
        if let Some(device) = path.strip_prefix("/dev/").filter(|_| !in_roots && in_home.is_none())
        {
            let name = device.split('/').next().unwrap_or(device);
            if names::HARMLESS_DEVICES.has(name) && !matches!(access, Access::Delete | Access::Move)
            {
                return Some(Place::Sink);
            } else if name != "shm" {
                return Some(Place::Device);
            }
        }
        if path.starts_with("/proc/") && path.contains("/fd/") {
            return Some(Place::Sink);
        }
        let whole = without_sweep(path);
        let is_vital = below(&self.home, whole).is_some()
            || self.below_home(whole) == Some("")
            || !in_roots && (whole.matches('/').count() < 2 || names::VITAL.has(whole));
        let is_scratch = names::SCRATCH.has(whole)
            && (whole != path || matches!(access, Access::Edit | Access::Write));
        if is_vital
            && !is_scratch
            && !target.computed
            && !matches!(access, Access::Open | Access::Show)
        {
            return Some(Place::Vital);
        }
        if self.is_credential(path, in_home) && (access.changes() || !names::PUBLIC.matches(path)) {
            return Some(Place::Credential);
        }
        if target.is_local && self.is_own(whole, access) {
            return Some(Place::Own);
        }
        let in_home = in_home.filter(|rest| rest.starts_with(['.', 'g']) && access.changes());
        match in_home {
            Some(rest) if in_any(names::HOME_CACHES, rest) => Some(Place::Scratch),
            Some(rest) if in_any(names::HOME_STARTUP, rest) => Some(Place::Held),
            _ => None,
        }
    }

    fn is_credential(&self, path: &str, in_home: Option<&str>) -> bool {
        let in_system =
            |entry: &&str| reaches(path.trim_start_matches('/'), entry.trim_start_matches('/'));
        match in_home {
            Some(rest) => {
                rest.starts_with('.') && HOME_CREDENTIALS.iter().any(|entry| reaches(rest, entry))
            }
            None => {
                SYSTEM_CREDENTIALS.iter().any(in_system)
                    || wildcard("/etc/ssh/ssh_host_*_key", path)
            }
        }
    }

    fn is_own(&self, path: &str, access: Access) -> bool {
        let dirs = self.context.dirs;
        let takes_tree = matches!(access, Access::Delete | Access::Move | Access::Alter);
        let mut own = [&dirs.config, &dirs.data].into_iter().filter_map(|own| own.to_str());
        let reached = own.any(|own| reaches(path, own) || takes_tree && below(own, path).is_some());
        if access.changes() {
            return reached || below(path, "/etc/pinfold").is_some();
        }
        reached && !Path::new(path).starts_with(dirs.policies())
    }

    fn outside(&self, target: &Target, access: Access) -> Place {
        let path = target.path.as_str();
        let takes_tree = matches!(access, Access::Delete | Access::Move);
        if target.is_local && takes_tree && below(&self.workspace, without_sweep(path)).is_some() {
            return Place::History;
        }
        // A workspace or a home that lies in /tmp has neighbours there, which are no scratch files.
        let is_neighbour = [&self.workspace, &self.home]
            .into_iter()
            .any(|kept| scratch_top(kept).is_some_and(|top| scratch_top(path) == Some(top)));
        let scratch = names::SCRATCH.iter().find_map(|root| below(path, root));
        match scratch.filter(|_| !is_neighbour) {
            Some(rest) => {
                let is_loose = |c| matches!(c, '*' | '?' | '.') || is_open_mark(c);
                let is_all = rest.split('/').all(|name| name.chars().all(is_loose));
                if is_all { Place::AllScratch } else { Place::Scratch }
            }
            None if names::is_secret(base_name(path)) => Place::Secret,
            None if in_any(names::SYSTEM, path.trim_start_matches('/')) => Place::System,
            None if path.split('/').any(|name| name != ".cache" && names::is_rebuildable(name))
                && !path.starts_with("/usr/") =>
            {
                Place::Scratch
            }
            None => Place::Outside,
        }
    }

    /// What the command itself made can be lost freely, and what it moved stays precious.
    fn as_left_by_command(&self, path: &str, place: Place) -> Place {
        if self.made.is_empty()
            || !matches!(place, Place::Work | Place::Disposable | Place::Scratch)
        {
            return place;
        }
        let ancestors = || successors(Some(path), |path| Some(path.rsplit_once('/')?.0));
        let above = || ancestors().filter_map(|up| self.made.get(up));
        let directory = format!("{}/", without_sweep(path));
        let inside = self.made.range(directory.clone()..);
        let inside = inside.map_while(|(path, made)| path.starts_with(&directory).then_some(made));
        if above().chain(inside.take(64)).any(|made| matches!(made, Made::Work)) {
            Place::Work
        } else if place == Place::Work
            && above().any(|made| !matches!(made, Made::Text { is_new: false, .. }))
        {
            Place::Disposable
        } else {
            place
        }
    }
}

/// A run's change to a held file waits for review, so that a question now would be asked twice.
fn in_run(relative: &str, access: Access) -> Place {
    let removes = matches!(access, Access::Delete | Access::Move | Access::Empty);
    match in_project(relative, access) {
        Place::Held if removes && !places::is_removal_held(Path::new(relative)) => Place::Work,
        Place::Held => Place::Reviewed,
        place => place,
    }
}

fn in_project(relative: &str, access: Access) -> Place {
    let name = base_name(relative);
    let in_repository =
        relative.split('/').any(|name| name.starts_with('.') && wildcard(name, ".git"));
    if !access.changes() {
        return if names::is_secret(name) { Place::Secret } else { Place::Work };
    }
    if in_repository
        && (name.ends_with(".lock")
            || name.ends_with(".sample")
            || relative.ends_with("info/exclude"))
    {
        Place::Disposable
    } else if places::is_held(Path::new(relative)) {
        Place::Held
    } else if in_repository
        || relative.is_empty() && matches!(access, Access::Delete | Access::Move)
    {
        Place::History
    } else if names::is_disposable(relative) {
        Place::Disposable
    } else if names::is_secret(name) {
        Place::Secret
    } else {
        Place::Work
    }
}

/// The place of a path that starts in an unknown directory.
fn unanchored(path: &str) -> Place {
    let relative = path.split_once('/').map_or(path, |(_, rest)| rest);
    if relative.split('/').any(|name| CREDENTIAL_DIRECTORIES.has(name)) {
        return if names::PUBLIC.matches(path) { Place::Unknown } else { Place::Credential };
    }
    // If the directory turns out empty, `/bin` and `/tmp` are what is left.
    let is_root_level = matches!(relative.split('/').next(), Some("bin" | "tmp"));
    match in_project(relative, Access::Edit) {
        Place::Work => Place::Unknown,
        Place::Disposable if is_root_level => Place::Unknown,
        place => place,
    }
}

fn is_compiled(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.symlink_metadata().is_ok_and(|file| file.is_file())
        && File::options()
            .read(true)
            .custom_flags(NONBLOCK)
            .open(path)
            .and_then(|mut file| file.read_exact(&mut magic))
            .is_ok()
        && magic == *b"\x7fELF"
}

/// The name, directly in a scratch directory, under which a path lies.
fn scratch_top(path: &str) -> Option<&str> {
    names::SCRATCH.iter().find_map(|root| below(path, root)?.split('/').next())
}
