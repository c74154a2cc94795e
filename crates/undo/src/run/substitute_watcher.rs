//! Watching from another process while the supervisor is stopped.
//!
//! Ctrl-Z stops the supervisor, but not what runs in the background inside, and a run can stop itself. The user is
//! then at a prompt in the workspace, which is just when a planted file would be run.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use pinfold_policy::Dirs;

use super::Session;
use super::state::State;
use crate::format::{self, AnyPath};
use crate::held::{Moment, Survey, Suspect, Watcher, Watches};
use crate::snapshot::Walk;
use crate::{Limits, Project, clock, disk, lock};

impl Session {
    /// Calls `stop` once `substitute_watcher`, a program that calls [`watch_as_substitute`], is watching in this process's stead.
    pub fn with_substitute_watcher<T>(
        &self,
        mut substitute_watcher: Command,
        stop: impl FnOnce() -> T,
    ) -> io::Result<T> {
        let Project { workspace, dirs, .. } = &self.setup.project;
        let places = [workspace, &dirs.home, &dirs.config, &dirs.data].map(AnyPath::from);
        // It stays locked, so that only one of the two judges at a time.
        let mut state = lock(&self.state);
        self.save(&mut state);
        // A run that is heard can make no file while its calls wait, though one may still be under way.
        let hosts_from = if self.is_heard { clock::now() + clock::SECOND / 5 } else { i64::MAX };
        let brief = format::encode(&(places, hosts_from, &*state));
        substitute_watcher.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut substitute_watcher = substitute_watcher.spawn()?;
        let (mut orders, mut ready) = substitute_watcher
            .stdin
            .take()
            .zip(substitute_watcher.stdout.take())
            .ok_or(io::ErrorKind::BrokenPipe)?;
        let briefed = orders.write_all(&[&brief.len().to_ne_bytes(), &*brief].concat());
        let result = briefed.and_then(|()| ready.read_exact(&mut [0])).map(|()| stop());
        drop(orders);
        substitute_watcher.wait()?;
        let held = self.setup.project.held().unwrap_or_default();
        let ours = held.iter().filter(|file| file.run == self.setup.id);
        state.guard.held.extend(ours.map(|file| file.path().to_owned()));
        result
    }
}

/// Reads a run's state from standard input, and guards its held files until that ends.
pub fn watch_as_substitute() -> io::Result<()> {
    let mut length = [0; size_of::<usize>()];
    io::stdin().read_exact(&mut length)?;
    let mut brief = Vec::new();
    io::stdin().take(usize::from_ne_bytes(length) as u64).read_to_end(&mut brief)?;
    let (places, hosts_from, mut state): ([AnyPath; 4], i64, State) =
        postcard::from_bytes(&brief).map_err(|_| io::ErrorKind::InvalidData)?;
    let [workspace, home, config, data] = places.map(|place| place.0);
    let project = Project::new(&Dirs { home, config, data }, &workspace, Limits::default());
    state.covered_paths.pin_again();

    let roots = if state.is_unapproved { Vec::new() } else { state.roots() };
    let leads = state.guard.baseline.leads.clone();
    let watches = Watches::new(true)?;
    let survey =
        Survey::new(&project).for_held_files(&leads, Some(&watches)).since(state.guard.started);
    let state = Mutex::new(state);
    let judge = |suspect: &Suspect| {
        if disk::pin(&suspect.path).and_then(clock::born).is_none_or(|born| born < hosts_from) {
            lock(&state).inspect(&project, suspect, Moment::Running);
        }
    };
    let _ = Walk::new(&survey, None).roots(&roots);
    for (suspect, _) in survey.take().suspects.iter() {
        judge(suspect);
    }
    io::stdout().write_all(b"\n")?;

    let watcher = Watcher { project: &project, roots: &roots, leads: &leads, watches: &watches };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            watches.stop();
        });
        watcher.run(judge, || ());
    });
    Ok(())
}
