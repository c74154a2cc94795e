//! Standing by one run, from before its command starts until nothing of it is left.

mod closing;
mod covered_path;
mod covers;
mod first_snapshot;
mod hearing;
mod interceptor;
mod layer;
mod new_root;
mod preview;
mod private;
mod recovery;
mod slot;
mod state;
mod steps;
mod substitute_watcher;

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, JoinHandle};

pub use closing::Report;
pub(crate) use closing::close_abandoned;
use covered_path::CoveredPath;
use first_snapshot::FirstSnapshot;
pub use interceptor::Interceptor;
pub(crate) use layer::Layer;
pub use new_root::NewRoot;
use pinfold_plumbing::debug;
use pinfold_policy::text::{listed, visible_path};
use pinfold_sandbox::{Activity, Inside, Mount, Sandbox};
pub use preview::Preview;
pub(crate) use recovery::{rebase_cut_off, recover};
use slot::Slot;
use state::State;
pub use substitute_watcher::watch_as_substitute;

use crate::git::{Checkout, Unconfirmed};
use crate::held::{
    Baseline, ChangeChecker, Leads, Listed, Mask, Moment, Network, Pick, Role, Survey, Suspect,
    Watcher, Watches,
};
use crate::snapshot::Walk;
use crate::track::MayLose;
use crate::{Error, Project, Result, clock, lock};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Undo,
    /// No snapshots. Held files are guarded all the same.
    NoUndo,
    /// The run changes a copy-on-write view, and the roots only if that is approved.
    Preview,
}

pub struct Setup {
    pub project: Project,
    pub id: String,
    pub command: String,
    /// The workspace and what else the run may write, resolved.
    pub writable: Vec<PathBuf>,
    pub mode: Mode,
    /// Picks the names that [`Session::take_listed`] gives.
    pub pick: Pick,
    pub mask: Mask,
}

pub struct Session {
    this: Weak<Self>,
    setup: Setup,
    roots: Mutex<Vec<PathBuf>>,
    /// A copy of the baseline's, which can be read while the state is locked.
    leads: Mutex<Arc<Leads>>,
    /// Whether the run's calls that change files are heard.
    is_heard: bool,
    activity: Arc<Activity>,
    /// The root from which the command sees its paths. Set when the roots are made writable.
    view: OnceLock<OwnedFd>,
    /// Wakes the thread that judges the private copies.
    judge: OnceLock<SyncSender<()>>,
    has_linked_held_files: AtomicBool,
    slot: Slot,
    state: Mutex<State>,
    first: FirstSnapshot,
    /// What the last snapshot lacks, that is not rebuildable and will not be kept in time either.
    gaps: Mutex<Vec<PathBuf>>,
    watches: Watches,
    begun: OnceLock<Begun>,
    may_lose: OnceLock<Box<MayLose>>,
    interceptor: OnceLock<Weak<dyn Interceptor>>,
    /// Locked by whatever takes a step, too.
    is_finished: Mutex<bool>,
    watcher: Mutex<Option<JoinHandle<()>>>,
    /// For the user to read before the command starts.
    notices: Mutex<Vec<String>>,
}

struct Begun {
    listed: Mutex<Vec<Listed>>,
    sockets: Vec<PathBuf>,
    git_directories: Vec<PathBuf>,
    inside: Inside,
}

impl Session {
    /// Returns the mounts to make after those of the writable roots.
    pub fn prepare(setup: Setup) -> Result<(Arc<Self>, Vec<Mount>)> {
        let project = &setup.project;
        let (slot, mut notices) = recovery::take_slot(project)?;
        let checkout =
            Checkout::of(&project.workspace, &setup.writable).unwrap_or_else(|Unconfirmed(git)| {
                notices.push(format!(
                "git will not work in this run: .git leads to {}, which does not lead back here; \
                 run `git worktree repair`, or grant it with --write if you trust it",
                visible_path(git)
            ));
                None
            });
        let checkout = checkout.filter(|checkout| !project.dirs.holds(&checkout.common));
        let common = checkout.as_ref().map(|checkout| &checkout.common);
        let mut roots: Vec<_> = setup.writable.iter().chain(common).cloned().collect();
        roots.sort();
        roots.dedup_by(|inner, outer| inner.starts_with(outer));

        let mut state = State {
            guard: ChangeChecker::new(setup.id.clone(), &roots),
            is_unapproved: setup.mode == Mode::Preview,
            common: common.map(Into::into),
            ..State::default()
        };
        let covers = state.first_covers(
            &slot,
            &project.workspace,
            checkout.as_ref(),
            &setup.writable,
            setup.mask,
        )?;
        let hearing = pinfold_sandbox::can_hear_file_calls();
        let is_heard = setup.mode != Mode::Preview && hearing.is_ok();
        if let Err(why) = hearing {
            debug!("nobody is known to make this run's changes, as {why}");
        }
        let watches = Watches::new(!is_heard).map_err(Error::at(&project.workspace))?;
        let activity = Arc::<Activity>::default();
        state.guard.activity = is_heard.then(|| activity.clone());
        let session = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            activity,
            view: OnceLock::new(),
            judge: OnceLock::new(),
            has_linked_held_files: AtomicBool::new(false),
            setup,
            roots: roots.into(),
            leads: Mutex::default(),
            is_heard,
            slot,
            state: state.into(),
            first: FirstSnapshot::default(),
            gaps: Mutex::default(),
            watches,
            begun: OnceLock::new(),
            may_lose: OnceLock::new(),
            interceptor: OnceLock::new(),
            is_finished: Mutex::default(),
            watcher: Mutex::default(),
            notices: notices.into(),
        });
        let configs: Vec<_> = lock(&session.state).configs.iter().map(|c| c.real.clone()).collect();
        for (number, real) in configs.iter().enumerate() {
            let weak = Arc::downgrade(&session);
            session
                .on_replaced(real, move || _ = Weak::upgrade(&weak).map(|s| s.cover_again(number)));
        }
        Ok((session, covers))
    }

    /// Looks through the roots by name, and starts to watch. The command may start once this returns.
    pub fn begin(self: &Arc<Self>, sandbox: &Sandbox) -> Result<()> {
        let Setup { project, mode, pick, .. } = &self.setup;
        let watches = Some(&self.watches).filter(|_| *mode != Mode::Preview);
        let no_leads = Leads::default();
        let survey =
            Survey::new(project).for_held_files(&no_leads, watches).picking(*pick).by_name();
        let roots = self.roots();
        Walk::new(&survey, None).roots(&roots)?;
        let mut findings = survey.take();
        let baseline = Baseline::of(&mut findings, project, &roots, watches);
        *lock(&self.leads) = Arc::new(baseline.leads.clone());
        let _ = self.begun.set(Begun {
            listed: findings.listed.into(),
            sockets: findings.sockets,
            git_directories: findings.git_directories,
            inside: sandbox.inside(),
        });

        let mut state = lock(&self.state);
        state.guard.baseline = baseline;
        if !self.is_heard {
            state.guard.baseline.past = self.past();
        }
        if *mode != Mode::Preview {
            lock(&self.notices).extend(state.later_covers(
                &self.slot,
                project,
                &sandbox.inside(),
                self.is_heard,
            )?);
            for cover in state.covers_of_staged_versions(&self.slot, project) {
                sandbox.inside().mount(&cover)?;
            }
        }
        state.guard.started = clock::tick();
        // The slot comes first, since only it can tell when a run that is cut off was last alive.
        self.slot.save_first(&state)?;
        drop(state);
        match mode {
            Mode::Preview => self.take_first_snapshot_of_preview(),
            Mode::Undo if !self.is_heard => match self.take_first_snapshot(false) {
                Ok(_) => {
                    self.name_gaps();
                    Ok(())
                }
                Err(why) => Err(Error::NoSnapshot(why.into())),
            },
            _ => Ok(()),
        }
        .inspect_err(|_| self.give_up())?;
        if self.is_heard {
            sandbox.listen(self.clone(), &roots)?;
        }

        self.start_watching()?;
        if self.watches.was_refused() {
            lock(&self.notices).push(
                "out of inotify watches, so a held file can stay in place for half a second or more; \
                 raise the sysctls fs.inotify.max_user_watches and fs.inotify.max_user_instances"
                    .into(),
            );
        }
        Ok(())
    }

    fn start_watching(self: &Arc<Self>) -> Result<()> {
        let session = self.clone();
        let watcher = thread::Builder::new().stack_size(8 << 20).spawn(move || session.watch());
        *lock(&self.watcher) = Some(watcher.map_err(Error::at(&self.setup.project.workspace))?);
        Ok(())
    }

    /// What happens meanwhile is looked at when the watching starts again.
    fn pause_watching(&self) {
        self.watches.stop();
        let watcher = lock(&self.watcher).take();
        let _ = watcher.map(|watcher| watcher.join());
        self.watches.forget_stop();
    }

    /// The directories and files that the run may write, none of which lies in another.
    pub fn roots(&self) -> Vec<PathBuf> {
        lock(&self.roots).clone()
    }

    fn leads(&self) -> Arc<Leads> {
        lock(&self.leads).clone()
    }

    /// For a run that will not start after all.
    fn give_up(&self) {
        *lock(&self.is_finished) = true;
        let _ = self.slot.clear();
    }

    fn name_gaps(&self) {
        let names: Vec<_> =
            lock(&self.gaps).iter().map(|gap| self.setup.project.name(gap)).collect();
        if !names.is_empty() {
            let notice = format!("undo leaves out {} (pinfold diff --left-out)", listed(&names, 3));
            lock(&self.notices).push(notice);
        }
    }

    /// `ask` decides whether the run may change a file that undo cannot keep, and is told why it cannot.
    pub fn on_unkept(&self, ask: impl Fn(&Path, &Error) -> bool + Send + Sync + 'static) {
        let _ = self.may_lose.set(Box::new(ask));
    }

    /// Lets a teammate's change to a held file through, once the project's own remote is seen to have it.
    pub fn use_network(&self, network: Arc<dyn Network>) {
        lock(&self.state).guard.network = Some(network);
    }

    /// Counts what `change` does to a real file as the run's doing. It may remove or replace the file.
    pub fn change_for_run<T>(&self, path: &Path, change: impl FnOnce() -> T) -> T {
        let change = || self.activity.during(change);
        if let Some(mut private) = self.private() {
            private.forget_cover(path);
        }
        match self.first.tracker() {
            Some(tracker) => tracker.own_change(path, change),
            None => change(),
        }
    }

    fn git_directories(&self) -> &[PathBuf] {
        self.begun.get().map_or(&[], |begun| &begun.git_directories)
    }

    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.notices))
    }

    /// Every directory that the run began with, outside git's and rebuildable trees.
    pub fn take_listed(&self) -> Vec<Listed> {
        self.begun.get().map(|begun| std::mem::take(&mut *lock(&begun.listed))).unwrap_or_default()
    }

    /// The sockets that lay in the roots, outside rebuildable trees, when the run began.
    pub fn sockets(&self) -> &[PathBuf] {
        self.begun.get().map_or(&[], |begun| &begun.sockets)
    }

    /// When the host replaces a file, a mount over it is gone. This calls back, from another thread, when it has.
    pub fn on_replaced(&self, path: &Path, callback: impl Fn() + Send + Sync + 'static) {
        self.watches.on_replaced(path, Arc::new(callback));
    }

    fn watch(&self) {
        let leads = &*self.leads();
        let roots = &if self.setup.mode == Mode::Preview { Vec::new() } else { self.roots() };
        let project = &self.setup.project;
        let watcher = Watcher { project, roots, leads, watches: &self.watches };
        let beat = || {
            self.slot.beat();
            self.thaw_if_ready();
            self.catch_up();
        };
        watcher.run(|suspect| self.inspect(suspect), beat);
    }

    fn mount(&self, cover: Mount) {
        // Without it the watcher still stands guard, and it fails by right once the sandbox has ended.
        let _ = self.begun.get().map(|begun| begun.inside.mount(&cover));
    }

    fn catch_up(&self) {
        if let Some(mut private) = self.private() {
            private.catch_up();
        }
    }

    fn inspect(&self, suspect: &Suspect) {
        self.inspect_in(&mut lock(&self.state), suspect);
        self.catch_up();
    }

    /// Judges a real file. If it is held, nobody was heard to write it.
    fn inspect_in(&self, state: &mut State, suspect: &Suspect) {
        let project = &self.setup.project;
        let is_news = !state.guard.held.contains(&*suspect.path);
        let Some(version) = state.inspect(project, suspect, Moment::Running) else { return };
        if is_news && state.guard.held.contains(&*suspect.path) {
            project.screen.notice(&format!(
                "holding the change to {}, since the run may have made it; if it is yours, `pinfold review` puts it back",
                project.name(&suspect.path)
            ));
        }
        if self.is_heard {
            state.live.unguarded.push(suspect.path.0.clone());
        } else if suspect.role == Role::Setting
            && let Some(cover) = state.cover_with_copy(&self.slot, suspect, &version)
        {
            self.mount(cover);
        }
        self.save(state);
    }

    fn save(&self, state: &mut State) {
        state.notice_replacements();
        let saved = self.slot.save(state);
        state.guard.note(saved);
    }

    fn cover_again(&self, number: usize) {
        let mut state = lock(&self.state);
        let Some(config) = state.configs.get(number).cloned() else { return };
        let covered = CoveredPath::new(&config.real);
        self.mount(covers::link_for(&config));
        state.notice_replacements();
        if state.adopt_if_hosts(&config.real) && state.can_be_covered(&config.real) {
            state.covered_paths.all.extend(covered);
        }
        if let Some(refreshed) =
            state.configs.get_mut(number).map(|config| config.refresh(self.setup.mask))
        {
            state.guard.note(refreshed);
        }
        self.save(&mut state);
    }
}
