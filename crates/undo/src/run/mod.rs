//! Standing by one run, from before its command starts until nothing of it is left.

mod closing;
mod covers;
mod deputy;
mod layer;
mod preview;
mod slot;
mod state;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, JoinHandle};

pub use closing::Report;
pub(crate) use closing::{close_abandoned, recover};
pub use covers::{Cover, Mounter};
pub use deputy::stand_guard;
pub(crate) use layer::Layer;
use pinfold_policy::places;
use pinfold_policy::text::{listed, visible_path};
pub use preview::Preview;
use slot::Slot;
use state::{Shield, State};

use crate::git::{Checkout, Unconfirmed};
use crate::held::{
    Baseline, Content, Guard, Leads, Mask, Moment, Role, Survey, Suspect, Watcher, Watches,
};
use crate::snapshot::{self, Entry, Lookup, Node, Place, Recording, Snapshot, Walk};
use crate::store::{Pack, Record, RecordKind, Step, Store};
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
    /// Picks, by name, the files that [`Session::found`] lists.
    pub wanted: fn(&[u8]) -> bool,
    pub mask: Mask,
}

pub struct Session {
    setup: Setup,
    roots: Vec<PathBuf>,
    slot: Slot,
    state: Mutex<State>,
    watches: Watches,
    begun: OnceLock<Begun>,
    on_wanted: OnceLock<OnWanted>,
    /// Locked by whatever takes a snapshot in mid-run, too.
    is_finished: Mutex<bool>,
    watcher: Mutex<Option<JoinHandle<()>>>,
    /// For the user to read before the command starts.
    notices: Mutex<Vec<String>>,
}

type OnWanted = Box<dyn Fn(&Path) + Send + Sync>;

struct Found {
    wanted: Vec<PathBuf>,
    sockets: Vec<PathBuf>,
}

struct Begun {
    found: Found,
    mounter: Mounter,
}

impl Session {
    /// Returns the mounts to make after those of the writable roots.
    pub fn prepare(setup: Setup) -> Result<(Arc<Self>, Vec<Cover>)> {
        let project = &setup.project;
        let (slot, mut notices) = closing::take_slot(project)?;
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
            guard: Guard::new(setup.id.clone(), &roots),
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
        let watches = Watches::new().map_err(Error::at(&project.workspace))?;
        let (state, notices, (begun, on_wanted, is_finished, watcher)) =
            (state.into(), notices.into(), Default::default());
        let session = Arc::new(Self {
            setup,
            roots,
            slot,
            state,
            watches,
            begun,
            on_wanted,
            is_finished,
            watcher,
            notices,
        });
        let configs: Vec<_> = lock(&session.state).configs.iter().map(|c| c.real.clone()).collect();
        for (number, real) in configs.iter().enumerate() {
            let weak = Arc::downgrade(&session);
            session
                .on_replaced(real, move || _ = Weak::upgrade(&weak).map(|s| s.cover_again(number)));
        }
        Ok((session, covers))
    }

    /// Takes the first snapshot and starts to watch. The command may start once this returns.
    pub fn begin(
        self: &Arc<Self>,
        mounter: Mounter,
        progress: &(dyn Fn(usize, u64) + Sync),
    ) -> Result<()> {
        let Setup { project, mode, .. } = &self.setup;
        let watches = Some(&self.watches).filter(|_| *mode != Mode::Preview);
        let mut store = (*mode != Mode::NoUndo).then(|| Store::open(&project.store)).transpose()?;
        if let Some(store) = &mut store {
            close_abandoned(project, store, Some(self.slot.number))?;
        }
        let (before, found) = self.take_stock(store.as_ref(), watches, Some(progress))?;

        let mut state = lock(&self.state);
        if *mode != Mode::Preview {
            state.later_covers(&self.slot, &project.workspace, &mounter)?;
        }
        state.guard.started = clock::tick();
        // The slot comes first, since only it can tell when a run that is cut off was last alive.
        self.slot.save_first(&state)?;
        if let Some(store) = &mut store {
            let (id, kind) = (self.setup.id.clone(), RecordKind::Run(self.slot.number));
            store.catalog.latest = before.clone();
            store.catalog.open.push(Record::begin(id, kind, self.setup.command.clone(), before));
            store.commit().inspect_err(|_| _ = self.slot.clear())?;
        }
        let _ = self.begun.set(Begun { found, mounter });

        let (session, leads) = (self.clone(), state.guard.baseline.leads.clone());
        let watcher =
            thread::Builder::new().stack_size(8 << 20).spawn(move || session.watch(&leads));
        *lock(&self.watcher) = Some(watcher.map_err(Error::at(&project.workspace))?);
        if self.watches.is_partial() {
            lock(&self.notices).push(
                "out of inotify watches, so a held file can stay in place for half a second or more; \
                 raise the sysctls fs.inotify.max_user_watches and fs.inotify.max_user_instances"
                    .into(),
            );
        }
        Ok(())
    }

    /// Walks the roots for a snapshot, the baseline of held files, and the wanted files.
    fn take_stock(
        &self,
        store: Option<&Store>,
        watches: Option<&Watches>,
        progress: Option<&(dyn Fn(usize, u64) + Sync)>,
    ) -> Result<(Snapshot, Found)> {
        let (project, leads) = (&self.setup.project, Leads::default());
        let survey = Survey::new(project)
            .for_held_files(&leads, watches)
            .wanting(self.setup.wanted)
            .at_start();
        let recording = store.map(|store| Recording { progress, ..project.recording(store) });
        let walk = Walk::new(&survey, recording);
        let snapshot = walk.roots(&self.roots)?;
        let mut left_out = walk.newly_left_out();
        if !left_out.is_empty() {
            left_out.sort_by_cached_key(|path| (path.iter().count(), path.clone()));
            let names: Vec<_> = left_out.iter().map(|path| project.name(path)).collect();
            lock(&self.notices)
                .push(format!("undo leaves out {} (pinfold diff --left-out)", listed(&names, 3)));
        }
        let mut findings = survey.take();
        lock(&self.state).guard.baseline =
            Baseline::of(&mut findings, project, &self.roots, watches);
        findings.wanted.sort();

        Ok((snapshot, Found { wanted: findings.wanted, sockets: findings.sockets }))
    }

    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.notices))
    }

    /// The files and links, outside rebuildable trees, whose names are wanted.
    pub fn found(&self) -> &[PathBuf] {
        self.begun.get().map_or(&[], |begun| &begun.found.wanted)
    }

    /// The sockets that lay in the roots, outside rebuildable trees, when the run began.
    pub fn sockets(&self) -> &[PathBuf] {
        self.begun.get().map_or(&[], |begun| &begun.found.sockets)
    }

    /// Calls back, from another thread, whenever anyone makes, replaces or writes a real file with a wanted name.
    pub fn on_wanted(&self, callback: impl Fn(&Path) + Send + Sync + 'static) {
        let _ = self.on_wanted.set(Box::new(callback));
    }

    /// When the host replaces a file, a mount over it is gone. This calls back, from another thread, when it has.
    pub fn on_replaced(&self, path: &Path, callback: impl Fn() + Send + Sync + 'static) {
        self.watches.on_replaced(path, Arc::new(callback));
    }

    fn watch(&self, leads: &Leads) {
        let roots = if self.setup.mode == Mode::Preview { &[] } else { self.roots.as_slice() };
        let Setup { project, wanted, .. } = &self.setup;
        let watcher = Watcher { project, roots, leads, wanted: *wanted, watches: &self.watches };
        let report = |path: &Path| self.on_wanted.get().into_iter().for_each(|report| report(path));
        watcher.run(|suspect| self.inspect(suspect), report, || self.slot.beat());
    }

    fn mount(&self, cover: Cover) {
        // Without it the watcher still stands guard, and it fails by right once the sandbox has ended.
        let _ = self.begun.get().map(|begun| (begun.mounter)(cover));
    }

    fn inspect(&self, suspect: &Suspect) {
        let mut state = lock(&self.state);
        let Some(version) = state.inspect(&self.setup.project, suspect, Moment::Running) else {
            return;
        };
        if suspect.role == Role::Setting
            && let Some(cover) = state.cover_with_copy(&self.slot, suspect, &version)
        {
            self.mount(cover);
        }
        self.save(&mut state);
    }

    fn save(&self, state: &mut State) {
        state.shields.all.retain(Shield::is_intact);
        let saved = self.slot.save(state);
        state.guard.note(saved);
    }

    fn cover_again(&self, number: usize) {
        let mut state = lock(&self.state);
        let Some(config) = state.configs.get_mut(number) else { return };
        self.mount(covers::link_for(config));
        let refreshed = config.refresh(self.setup.mask);
        state.guard.note(refreshed);
        self.save(&mut state);
    }

    /// Whether all that is at or beneath a resolved path could be had back, or made again, if it were deleted.
    pub fn covers(&self, path: &Path) -> bool {
        let Setup { project, mode, .. } = &self.setup;
        let Some(root) = self.roots.iter().find(|root| path.starts_with(root)) else {
            return false;
        };
        match (mode, path.parent().zip(path.file_name())) {
            (Mode::NoUndo, _) | (_, None) => false,
            (Mode::Preview, _) => true,
            (Mode::Undo, Some((parent, name))) => {
                places::in_rebuildable_tree(path, root) || {
                    let survey = Survey::new(project);
                    Walk::new(&survey, None).revisit(&Place::spelt(parent, root, None), name);
                    // Deleting from the top of the workspace, as `rm -rf *` and `git clean` do, spares `.git`.
                    let is_spared = |gap: &PathBuf| {
                        *path == project.workspace && gap.starts_with(path.join(".git"))
                    };
                    survey.take().gaps.iter().all(is_spared)
                }
            }
        }
    }

    /// Takes a snapshot that `pinfold undo --step` can go back to.
    pub fn step(&self, label: &str) -> Result<()> {
        let Setup { project, id, mode: Mode::Undo, .. } = &self.setup else { return Ok(()) };
        let _turn = lock(&self.is_finished);
        let mut store = Store::open(&project.store)?;
        let record = store.open_record(id).ok_or_else(|| store.pack.damaged())?;
        let leads = lock(&self.state).guard.baseline.leads.clone();
        let survey = Survey::new(project).for_held_files(&leads, None);
        let recording =
            Recording { previous: &record.before, in_run: true, ..project.recording(&store) };
        let snapshot = Walk::new(&survey, Some(recording)).roots(&self.roots)?;
        let last = record.steps(&store.pack).next().transpose()?.map(|(_, step)| step.snapshot);
        if last.is_some_and(|last| {
            snapshot::changes(&store.pack, &last, &snapshot).is_ok_and(|c| c.is_empty())
        }) {
            return Ok(());
        }

        let (mut unreviewed, mut lookup) = (Vec::new(), Lookup::new(&store.pack, &snapshot));
        for (suspect, _) in survey.take().suspects {
            let stored =
                lookup.get(&suspect.path)?.and_then(|entry| content_of(&store.pack, entry));
            let mut state = lock(&self.state);
            let is_hosts = state.shields.are_over(&suspect.path);
            if !is_hosts
                && !stored.is_some_and(|stored| state.guard.would_pass(project, &suspect, &stored))
            {
                unreviewed.push(suspect.path);
            }
        }
        let label = label.chars().take(200).collect();
        store.add_step(id, Step { label, snapshot, unreviewed, previous: None })
    }
}

fn content_of(pack: &Pack, entry: Entry) -> Option<Content> {
    match entry.node {
        Node::File { content: Some(blob), .. } if blob.len <= Content::MAX_BYTES => {
            Some(Content::File { mode: entry.mode, bytes: pack.get(&blob).ok()? })
        }
        Node::Link(target) => Some(Content::Link(target)),
        _ => None,
    }
}
