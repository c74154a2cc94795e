//! What a path is, and what an access to it comes to. Shell commands and file tools both come here.

mod harm;
mod loss;
mod names;
mod paths;
mod place;
mod resolve;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::Context;
use crate::value::{ANY, SECRET, SECRET_FILE, is_known, is_mark, is_open, is_open_mark, shown};
use crate::words::{has_wildcard, is_wildcard};
use paths::{below, without_sweep};
pub use place::Place;

/// What is done to a file, or to a directory and all that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reads it for a program's own use.
    Open,
    /// Reads it and prints it whole.
    Show,
    /// Looks through a tree.
    Search,
    /// Reads a tree into a copy or an archive.
    Copy,
    /// Sends it to another machine.
    Send,
    /// Creates it, or changes it and keeps what it holds.
    Edit,
    /// Gives it new content.
    Write,
    /// Destroys its content and leaves the name.
    Empty,
    Delete,
    /// Takes it away to another name.
    Move,
    /// Changes the modes or owners of a tree.
    Alter,
    /// Lays a file system or a partition table over it.
    Format,
}

impl Access {
    pub fn changes(self) -> bool {
        !matches!(self, Self::Open | Self::Show | Self::Search | Self::Copy | Self::Send)
    }
}

/// The machine on which a command runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Machine {
    Local,
    Remote,
    /// A container that was already running.
    Container,
    /// A container made for this command, which can harm only what is mounted into it.
    Throwaway(Rc<[Mount]>),
}

#[derive(Debug, PartialEq)]
pub struct Mount {
    pub inside: String,
    /// The host's path, unless it is a volume.
    pub source: Option<String>,
}

/// A path, resolved as far as it is known. It may hold wildcards.
#[derive(Default)]
pub struct Target {
    pub path: String,
    pub place: Place,
    /// Whether part of it could be anything.
    pub computed: bool,
    pub is_local: bool,
    pub exists: bool,
    pub is_directory: bool,
    has_other_names: bool,
    pub in_roots: bool,
    /// Whether it lies in the user's home directory, or holds it.
    in_home: bool,
}

impl Target {
    /// Whether it is one of git's own files, other than those that hold the commits.
    pub fn is_git_state(&self) -> bool {
        let inside = without_sweep(&self.path).rsplit_once("/.git/");
        inside.is_some_and(|(_, rest)| {
            !has_wildcard(rest.split('/').next().unwrap_or(rest))
                && !matches!(rest, "modules" | "lfs")
                && !rest.split('/').any(|name| name == "objects")
        })
    }

    /// The directory or file in which every match lies.
    pub fn fixed_part(&self) -> &str {
        let loose = self.path.find(|c| is_wildcard(c) || is_mark(c));
        let head = loose.and_then(|at| self.path.get(..at)?.rsplit_once('/'));
        head.map_or(&self.path, |(directory, _)| directory)
    }
}

/// What an earlier part of the command has put at a path.
enum Made {
    Text {
        text: String,
        is_new: bool,
    },
    Directory,
    Link(String),
    /// Work that was moved here.
    Work,
}

/// The file system, as the command so far would have left it.
pub struct Files<'a> {
    context: &'a Context<'a>,
    home: String,
    workspace: String,
    made: BTreeMap<String, Made>,
    /// The secret files that the command has looked for, as it does before it creates one.
    tested: BTreeSet<String>,
    /// How many more times the surroundings may be asked, since each answer reads the disk.
    questions: Cell<usize>,
    /// Whether the command so far may have put work where the disk shows none.
    pub has_moved_work: bool,
    /// The bytes of the links that have been followed, and not yet paid for.
    pub followed: Cell<usize>,
}

impl<'a> Files<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        Self {
            context,
            home: context.dirs.home.to_string_lossy().into_owned(),
            workspace: context.workspace.to_string_lossy().into_owned(),
            made: BTreeMap::new(),
            tested: BTreeSet::new(),
            questions: Cell::new(512),
            has_moved_work: false,
            followed: Cell::new(0),
        }
    }

    pub fn target(&self, cwd: &str, path: &str, access: Access, machine: &Machine) -> Target {
        let acts_on_link = matches!(access, Access::Delete | Access::Move);
        let is_local = *machine == Machine::Local;
        let found = self.resolve(cwd, path, !acts_on_link, is_local);
        let mut target = Target {
            place: Place::Unknown,
            computed: is_open(&found.path),
            is_local,
            exists: found.exists && !self.tested.contains(&found.path),
            is_directory: found.is_directory,
            has_other_names: found.has_other_names,
            in_roots: false,
            in_home: self.below_home(&found.path).is_some()
                || below(&self.home, without_sweep(&found.path)).is_some(),
            path: found.path,
        };
        if let Machine::Throwaway(mounts) = machine {
            let whole = without_sweep(&target.path);
            let reached =
                mounts.iter().filter_map(|mount| match below(&target.path, &mount.inside) {
                    Some(rest) => Some((mount, rest)),
                    None => {
                        below(&mount.inside, whole).filter(|_| acts_on_link).map(|_| (mount, "*"))
                    }
                });
            match reached.max_by_key(|(mount, _)| mount.inside.len()) {
                Some((Mount { source: Some(source), .. }, rest)) => {
                    return self.target(source, rest, access, &Machine::Local);
                }
                Some(_) if acts_on_link => target.place = Place::Outside,
                _ => target.place = Place::Sink,
            }
            return target;
        }
        (target.place, target.in_roots) = self.place(&target, access);
        if access == Access::Delete && target.in_roots && target.exists {
            target.place = self.as_git_knows_it(&target);
        }
        // A container keeps its own data in root-level directories such as `/app`.
        let is_own_data = matches!(
            without_sweep(&target.path),
            "/app" | "/data" | "/src" | "/code" | "/workspace"
        );
        if *machine == Machine::Container && is_own_data && target.place == Place::Vital {
            target.place = Place::Outside;
        }
        if *machine == Machine::Container && matches!(access, Access::Edit | Access::Write) {
            target.place = Place::Scratch;
        }
        target
    }

    /// The directory that `cd` would enter, and whether it is known to exist.
    pub fn directory(&self, cwd: &str, path: &str, machine: &Machine) -> (String, bool) {
        let found = self.resolve(cwd, path, true, *machine == Machine::Local);
        let made = matches!(self.made.get(&found.path), Some(Made::Directory));
        (found.path, found.is_directory || made)
    }

    /// The shortest name by which a person would know a target.
    pub fn name(&self, target: &Target) -> String {
        let in_workspace = below(&target.path, &self.workspace).filter(|rest| !rest.is_empty());
        let name = match (in_workspace, below(&target.path, &self.home)) {
            (Some(rest), _) if target.is_local => rest.into(),
            (_, Some(rest)) if !rest.is_empty() && self.home != "/" => format!("~/{rest}"),
            _ => target.path.clone(),
        };
        shown(&name).into_owned()
    }

    /// The path by which the next command would name a target, if one word in backticks can.
    pub fn operand(&self, target: &Target) -> Option<String> {
        let from_here = self.context.cwd.to_str().and_then(|cwd| below(&target.path, cwd));
        let path = from_here.unwrap_or(&target.path);
        let is_unfit = |c: char| c.is_control() || matches!(c, '`' | '*' | '?');
        if !target.is_local || !is_known(path) || path.contains(is_unfit) {
            return None;
        }
        Some(match path.chars().next() {
            None => ".".into(),
            // An option, and git's magic paths.
            Some('-' | ':') => format!("./{path}"),
            Some(_) => path.into(),
        })
    }

    pub fn content(&self, target: &Target) -> String {
        match self.made.get(&target.path) {
            Some(Made::Text { text, .. }) => text.clone(),
            _ if target.path == "/dev/null" => String::new(),
            _ if target.place == Place::Secret => SECRET_FILE.into(),
            _ if target.path.ends_with("/environ") => SECRET.into(),
            _ => ANY.into(),
        }
    }

    /// Remembers what a write leaves in a file.
    pub fn record_text(&mut self, target: &Target, access: Access, written: &str) {
        if target.place == Place::Sink || !target.is_local || has_wildcard(&target.path) {
            return;
        }
        let first = Made::Text { text: String::new(), is_new: !target.exists };
        if let Made::Text { text, .. } = self.made.entry(target.path.clone()).or_insert(first) {
            // This write may not be reached, so the text of an earlier one stays in view.
            text.extend((access != Access::Edit && !text.is_empty()).then_some('\n'));
            text.push_str(written);
        }
    }

    pub fn record_directory(&mut self, target: &Target) {
        if !target.exists && !target.computed && target.is_local && !has_wildcard(&target.path) {
            self.made.entry(target.path.clone()).or_insert(Made::Directory);
        }
    }

    pub fn record_link(&mut self, link: &Target, points_to: &str) {
        let can_be_made = points_to.len() <= resolve::LONGEST_PATH;
        if can_be_made
            && !points_to.starts_with(is_open_mark)
            && link.is_local
            && !link.is_directory
        {
            self.made.insert(link.path.clone(), Made::Link(points_to.into()));
        }
    }

    pub fn record_test(&mut self, target: Target) {
        if target.place == Place::Secret {
            self.tested.insert(target.path);
        }
    }

    pub fn record_work(&mut self, target: &Target) {
        self.made.insert(target.path.clone(), Made::Work);
    }

    /// The path that a process substitution stands for.
    pub fn pipe_holding(&mut self, text: String) -> String {
        let path = format!("/dev/fd/{}", 63 + self.made.len());
        self.made.insert(path.clone(), Made::Text { text, is_new: true });
        path
    }
}
