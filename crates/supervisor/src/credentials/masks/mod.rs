//! The secrets in granted directories: a run sees stand-ins in untracked settings files, and no private key.
//!
//! `survey` finds the files when a run starts, and `saves` those that are saved from outside while it lasts. A copy is
//! mounted over each. `edits` and `calls` carry what the run does to a copy over to the real file.

mod calls;
mod cover;
mod directories;
mod edits;
mod exclusion;
mod hold;
mod keeper;
mod live;
mod mask;
mod memory;
mod new_root;
mod public;
mod saves;
mod scope;
mod strays;
mod survey;
mod watchers;

use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{SystemTime, UNIX_EPOCH};

use pinfold_policy::Policy;
use pinfold_policy::text::{shell_word, visible_path};
use pinfold_sandbox::Inside;
use rustix::fs::Stat;
pub(crate) use scope::pick;

use super::Lending;
use crate::history::History;
use crate::location::Additions;
use crate::view::View;
use crate::{Location, RunError};
use exclusion::Exclusion;
use hold::Hold;
use keeper::Keeper;
use live::Live;
use memory::Memory;
pub(crate) use new_root::{MoreMasks, StagedRoot};
use saves::Saves;
use scope::Scope;
use survey::Survey;

/// In the state directory, how the name starts of a run's version of a masked file that could not be merged.
pub(crate) const KEPT_EDIT: &str = "edited-";

pub(crate) struct Masks {
    live: Arc<Live>,
    thread: Option<JoinHandle<()>>,
}

/// The parts of a run that its masks depend on.
pub(crate) struct MaskedRun<'a> {
    pub location: &'a Location,
    pub policy: &'a Policy,
    pub view: &'a View,
    pub history: &'a History,
    pub lending: &'a Lending,
    pub inside: Inside,
}

impl Masks {
    /// Adds the mounts that mask what the granted directories hold now.
    pub fn prepare(run: MaskedRun<'_>, additions: &mut Additions) -> Result<Self, RunError> {
        let MaskedRun { location, policy, view, history, lending, inside } = run;
        let scope = Scope::new(policy, view, history.mode);
        let memory = Memory::of(location)?;
        let survey = Survey::of(history.session.take_listed(), &scope, &memory);
        for notice in survey.notices(&location.workspace) {
            location.notice(notice);
        }
        let mut keeper = Keeper {
            location: location.clone(),
            scope,
            session: history.session.clone(),
            inside,
            credentials: lending.credentials.clone(),
            logins: Arc::clone(&lending.logins),
            memory,
            exclusion: Exclusion::new(&lending.git.settings),
            public: survey.public,
            view: None,
            masks: Default::default(),
            copies_made: 0,
            departed: Vec::new(),
            strays: Default::default(),
            directories: Default::default(),
            saves: Saves::new(stamp_before(history.began), survey.progress),
            hold: Hold::new(),
            unreviewed: Default::default(),
            told: Default::default(),
            indexes: Default::default(),
        };
        additions.mounts.extend(keeper.begin(survey.masks)?);
        keeper.remember(&survey.released)?;
        let live = Arc::new(Live::new(keeper).map_err(RunError::system("watch for secrets"))?);
        history.session.intercept_with(Arc::<Live>::downgrade(&live));
        Ok(Self { live, thread: None })
    }

    /// From now on, masks what is saved from outside. Call it once the mounts are sent.
    pub fn keep_up(&mut self) -> Result<(), RunError> {
        let live = self.live.clone();
        let thread = thread::Builder::new().spawn(move || live.run());
        self.thread = Some(thread.map_err(RunError::system("start a thread"))?);
        Ok(())
    }

    pub fn more(&self) -> MoreMasks {
        MoreMasks(self.live.clone())
    }

    fn stop(&mut self) -> Option<Keeper> {
        self.live.stop();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
        self.live.take_keeper()
    }

    /// Once the run is over: brings its edits back, and notes where the masked files now are.
    pub fn finish(mut self) -> Result<(), RunError> {
        self.stop().map_or(Ok(()), |mut keeper| keeper.finish())
    }
}

impl Drop for Masks {
    fn drop(&mut self) {
        self.stop();
    }
}

/// In seconds, a time that no file has which changed after this one. The clock that stamps files runs a little behind.
fn stamp_before(time: SystemTime) -> i64 {
    let milliseconds = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
    (milliseconds.saturating_sub(20) / 1000) as i64
}

/// Has the list of masked files follow a workspace that was at `old`.
pub(crate) fn rebase_masks(location: &Location, old: &Path) -> Result<(), RunError> {
    Memory::of(location)?.rebase(old, &location.workspace)
}

/// Whether the run has a permission, given as its bit for others, where Pinfold has it. Root may do anything, but a
/// run that root started has no capabilities.
fn has_permission(stat: &Stat, bit: u32) -> bool {
    let needed = match (stat.st_uid, stat.st_gid) {
        (0, _) => bit << 6,
        (_, 0) => bit << 3,
        _ => bit,
    };
    stat.st_mode & needed != 0 || !rustix::process::geteuid().is_root()
}

/// A path as the user would type it.
fn shown(path: &Path, workspace: &Path) -> String {
    shell_word(&visible_path(path.strip_prefix(workspace).unwrap_or(path))).into_owned()
}
