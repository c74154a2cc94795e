//! The user's directories beside a run: saying that they are out of reach, and granting one when a person agrees.

mod dependencies;
mod granting;
mod lasting;
mod own_home;
mod surroundings;
mod worktrees;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) use dependencies::ask_about_dependencies;
pub(crate) use granting::Granting;
pub(crate) use lasting::add_lasting_grants;
use own_home::NewInOwnHome;
use pinfold_plumbing::lock;
use pinfold_policy::text::{shell_word, visible, visible_path};
use pinfold_policy::{Action, Effect, Kind, Refusal, Request, Subject, Tier};
use pinfold_sandbox::{Caller, Crossing, FileCall, Made};
use rustix::io::Errno;
use surroundings::{Neighbour, is_all_scratch};
pub(crate) use surroundings::{Surroundings, is_hidden};
use worktrees::{NewWorktrees, unseen_worktree_broken_by};

use crate::{Location, Warden};

/// Beyond this many paths, a refusal is no longer recorded or explained.
const MOST_REFUSED: usize = 256;
/// How many of the paths in a command are looked into.
pub(crate) const MOST_NAMED: usize = 64;

pub(crate) struct Neighbours {
    location: Location,
    warden: Warden,
    granting: Granting,
    surroundings: Mutex<Arc<Surroundings>>,
    /// What has been refused, and why. Locked while a directory is asked about or added, so that other calls wait.
    refused: Mutex<HashMap<PathBuf, String>>,
    new_in_own_home: NewInOwnHome,
    new_worktrees: NewWorktrees,
}

/// What a run is about to do at a path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    /// Reads, changes or removes what is there.
    Existing,
    CreateFile,
    CreateDirectory,
}

/// What came of reaching for a path.
pub(crate) enum Reached {
    /// The path is no concern of this module's.
    Unaffected,
    Granted,
    /// With the reason, and how to allow it.
    Refused(String),
}

impl Neighbours {
    pub fn new(
        location: &Location,
        warden: &Warden,
        surroundings: Surroundings,
        granting: Granting,
    ) -> Self {
        Self {
            location: location.clone(),
            warden: warden.clone(),
            granting,
            surroundings: Arc::new(surroundings).into(),
            refused: Mutex::default(),
            new_in_own_home: NewInOwnHome::default(),
            new_worktrees: NewWorktrees::default(),
        }
    }

    fn surroundings(&self) -> Arc<Surroundings> {
        lock(&self.surroundings).clone()
    }

    /// For a call that is about to change a file.
    pub fn before_change(&self, call: &FileCall, caller: &Caller<'_>) -> Crossing {
        if let Some(worktree) = unseen_worktree_broken_by(call, caller) {
            return self.keep_worktree(&worktree, caller);
        }
        self.new_worktrees.note(call);
        let path = call.path();
        if self.surroundings().can_write(path) {
            return self.granting.answer_for_made_directory(call);
        }
        let usage = match call {
            FileCall::AskIfWritable { .. } => return Crossing::Unaffected,
            _ if caller.names_open_file() => return Crossing::Unaffected,
            FileCall::Make { what: Made::Directory, .. } => Use::CreateDirectory,
            FileCall::Make { .. } | FileCall::Rename { .. } => Use::CreateFile,
            FileCall::Open { how, .. } if how.may_create() => Use::CreateFile,
            _ => Use::Existing,
        };
        let is_meant_as_neighbour = |branch: &Path| {
            let from = caller.went_up_from();
            from.is_some_and(|from| self.surroundings().can_write(&from)) && !caller.sees(branch)
        };
        match self.reach(path, usage, is_meant_as_neighbour, Duration::MAX) {
            Reached::Granted => Crossing::ViewChanged,
            Reached::Refused(why) => {
                caller.tell(&format!("pinfold refused this: it {why}"));
                Crossing::Return(Err(Errno::ROFS))
            }
            Reached::Unaffected => {
                self.note_read_only(path);
                if usage != Use::Existing {
                    self.new_in_own_home.note(path, &self.location);
                }
                Crossing::Unaffected
            }
        }
    }

    fn keep_worktree(&self, worktree: &Path, caller: &Caller<'_>) -> Crossing {
        let why = format!(
            "would break the worktree {}, which still exists outside this run; to remove it, use git outside",
            self.name(worktree)
        );
        caller.tell(&format!("pinfold refused this: it {why}"));
        self.record_once(&worktree.join(".git"), "fs.unseen-worktree", why);
        Crossing::Return(Err(Errno::BUSY))
    }

    /// The directories that have been granted, at the start or since.
    pub fn writable(&self) -> Vec<PathBuf> {
        self.surroundings().writable.clone()
    }

    /// Whether a path is the user's, and out of the run's reach.
    pub fn is_neighbour(&self, path: &Path) -> bool {
        self.surroundings().neighbour_at(path, |_| false).is_some()
    }

    /// For a path that a tool call names. A read is seen only this way, since no read is ever paused.
    pub fn before_tool_call(&self, path: &Path, timeout: Duration) -> Reached {
        if self.surroundings().can_write(path) {
            return Reached::Unaffected;
        }
        let nearest = path.ancestors().take(2).find(|it| it.exists());
        nearest.map_or(Reached::Unaffected, |it| self.reach(it, Use::Existing, |_| false, timeout))
    }

    fn reach(
        &self,
        path: &Path,
        usage: Use,
        is_meant_as_neighbour: impl FnOnce(&Path) -> bool,
        timeout: Duration,
    ) -> Reached {
        let neighbour = self.surroundings().neighbour_at(path, is_meant_as_neighbour);
        let Some(neighbour) = neighbour.filter(|_| usage != Use::Existing || path.exists()) else {
            return Reached::Unaffected;
        };
        let mut refused = lock(&self.refused);
        if self.surroundings().can_write(path) {
            return Reached::Granted;
        }
        let (target, is_directory) = match neighbour {
            Neighbour::Directory(directory) => (directory, true),
            Neighbour::Absent | Neighbour::File => (path.to_owned(), usage == Use::CreateDirectory),
        };
        let description = self.describe(&target, is_directory);
        let (request, effects) = &description;
        if let Some(why) =
            refused.get(&target).filter(|_| !self.warden.would_allow(request, effects))
        {
            return Reached::Refused(why.clone());
        } else if refused.len() >= MOST_REFUSED {
            return Reached::Refused(format!(
                "uses {}, which is outside this run",
                self.name(&target)
            ));
        }

        let (request, effects) = description;
        let why = match self.warden.decide_within(request.clone(), &effects, timeout) {
            Ok(allowed) => match self.granting.grant(allowed, &target) {
                Ok(()) => {
                    Arc::make_mut(&mut lock(&self.surroundings)).writable.push(target);
                    return Reached::Granted;
                }
                Err(error) => {
                    self.warden.failed(&request, &error.to_string());
                    format!(
                        "uses {}, which could not be added to this run: {error}",
                        self.name(&target)
                    )
                }
            },
            Err(Refusal { explanation, .. }) => visible(&explanation.reason).into_owned(),
        };
        refused.insert(target, why.clone());
        Reached::Refused(why)
    }

    /// A question if the path could be granted now, and else a refusal that says what would help.
    fn describe(&self, path: &Path, is_directory: bool) -> (Request, [Effect; 1]) {
        let name = self.name(path);
        let flag = format!("--write {}", shell_word(&path.to_string_lossy()));
        let can_take = is_directory && self.surroundings().can_take(path);
        let refusal = if let Some(why) = self.granting.objection(path) {
            format!("uses {name}, which no run is given: {why}")
        } else if can_take && self.granting.can_grant(path) {
            lasting::remember(&self.location, path);
            return describe_grant(path, &name);
        } else if path.exists() {
            format!("uses {name}, which is outside this run; allow it with {flag}")
        } else {
            format!("makes {name}, which is outside this run; create it, and allow it with {flag}")
        };
        let effect = Effect::floor(Action::FsGrant, "fs.out-of-reach", refusal);
        (Request::new(Action::FsGrant, path.to_string_lossy()), [effect])
    }

    /// The kernel's own error tells the program, so only the record and the summary need to.
    fn note_read_only(&self, path: &Path) {
        // Merely reading a project makes git and Python try to write there.
        let is_meant =
            |inner: &Path| !is_hidden(inner) && !inner.iter().any(|it| it == "__pycache__");
        let surroundings = self.surroundings();
        let mut granted = surroundings.readable.iter();
        let grant = granted.find(|it| path.strip_prefix(it).is_ok_and(is_meant));
        let Some(grant) = grant else { return };
        let flag = format!("--write {}", shell_word(&grant.to_string_lossy()));
        let why = format!("it is read-only in this run; allow it with {flag}");
        self.record_once(grant, "fs.read-only", why);
    }

    /// Puts a refused write into the record and the summary.
    fn record_once(&self, path: &Path, rule: &'static str, why: String) {
        if lock(&self.refused).insert(path.to_owned(), why.clone()).is_none() {
            let effect = Effect::floor(Action::FsWrite, rule, why);
            let request = Request::new(Action::FsWrite, path.to_string_lossy());
            let _ = self.warden.decide(request, &[effect]);
        }
    }

    /// Once the run is over. Returns lines for its summary. `failed` has the arguments of a command that failed,
    /// perhaps for want of a file that they or the project name.
    pub fn finish(&self, failed: Option<&[OsString]>) -> Vec<String> {
        self.granting.remove_empty_directories();
        let mut lines = Vec::new();
        let refused = lock(&self.refused);
        for unseen in failed.map(|arguments| self.unseen(arguments)).unwrap_or_default() {
            let line = format!(
                "the run could not see {}: allow it with --read {}",
                self.name(&unseen),
                shell_word(&unseen.to_string_lossy())
            );
            let is_news = !refused.contains_key(&unseen) && !lines.contains(&line);
            if is_news && !is_all_scratch(&unseen) && self.granting.objection(&unseen).is_none() {
                lines.push(line);
            }
        }
        lines.extend(self.new_in_own_home.line(&self.location));
        lines.extend(self.new_worktrees.lines(&self.location));
        lines
    }

    /// What the run could not see, of the paths among the arguments and of the project's dependencies.
    fn unseen(&self, arguments: &[OsString]) -> Vec<PathBuf> {
        let surroundings = self.surroundings();
        let words = arguments.iter().filter_map(|argument| argument.to_str());
        let words =
            words.flat_map(|it| it.split(|c: char| c.is_whitespace() || "\"'=;<>|&()".contains(c)));
        let named = words.filter(|word| word.starts_with(['/', '~']) || word.starts_with(".."));
        let named = named.take(MOST_NAMED).map(|word| self.location.resolve(word.as_ref()));
        let mut unseen = Vec::new();
        for path in named.filter(|path| path.exists()) {
            match surroundings.neighbour_at(&path, |_| true) {
                Some(Neighbour::Directory(directory)) => unseen.push(directory),
                Some(Neighbour::File) => unseen.push(path),
                Some(Neighbour::Absent) | None => {}
            }
        }
        let lacking = dependencies::find(&self.location, |path| surroundings.can_see(path));
        unseen.extend(lacking.into_iter().map(|it| it.directory));
        unseen
    }

    fn name(&self, path: &Path) -> String {
        name_of(path, &self.location)
    }
}

fn name_of(path: &Path, location: &Location) -> String {
    match path.strip_prefix(&location.dirs.home) {
        Ok(relative) => format!("~/{}", visible_path(relative)),
        Err(_) => visible_path(path),
    }
}

fn describe_grant(directory: &Path, name: &str) -> (Request, [Effect; 1]) {
    let path = directory.to_string_lossy().into_owned();
    let reason = format!(
        "uses {name}, which is outside the workspace. With a yes it can read and change that \
         directory until the run ends; secrets in it are masked, and undo covers it"
    );
    let subject = Subject { path: Some(path.clone()), ..Subject::default() };
    let effect = Effect::new(Action::FsGrant, Kind::Traffic, Tier::Privileged, "fs.grant", reason);
    (Request::new(Action::FsGrant, path), [effect.about(subject)])
}
