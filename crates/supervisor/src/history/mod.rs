//! Joins snapshots and held files to a run.

mod preview;
mod remotes;
mod screen;

use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::SystemTime;

use pinfold_ledger::{Event, Kind};
use pinfold_policy::text::{counted, listed};
use pinfold_policy::{Action, Effect, Policy, Request, Tier};
use pinfold_sandbox::{Inside, Mount, Sandbox};
use pinfold_undo::{Diff, Limits, Mode, Project, Report, Session, Setup};
use serde_json::json;

use crate::judge::Undo;
use crate::trusted_host::TrustedHost;
use crate::view::View;
use crate::{Ask, Location, RunError, Warden, say};

/// How many paths an event names.
const RECORDED_PATHS: usize = 200;

/// Drop it after the sandbox: if the run broke off, that sees to what it left.
pub(crate) struct History {
    pub session: Arc<Session>,
    project: Project,
    pub mode: Mode,
    /// Before the roots were first looked through.
    pub began: SystemTime,
    trusted_host: TrustedHost,
}

impl Location {
    /// This workspace's runs and held files.
    pub fn project(&self, policy: &Policy) -> Project {
        let usual = Limits::default();
        let limits = Limits {
            max_file: policy.undo_max_file.as_ref().map(|set| set.value),
            max_store: policy.undo_max_store.as_ref().map_or(usual.max_store, |set| set.value),
        };
        Project::new(&self.dirs, &self.workspace, limits)
            .shown_on(Arc::new(screen::Stderr { quiet: self.quiet }))
    }
}

impl History {
    /// Adds the mounts that guard git, and those of a preview. They must follow the writable roots.
    pub fn prepare(
        location: &Location,
        policy: &Policy,
        view: &View,
        (id, command, mode): (&str, &str, Mode),
        sandbox: &Sandbox,
    ) -> Result<Self, RunError> {
        let project = location.project(policy);
        let (session, covers) = Session::prepare(Setup {
            project: project.clone(),
            id: id.to_owned(),
            command: command.chars().take(500).collect(),
            writable: view.surroundings.writable.clone(),
            mode,
            pick: crate::credentials::pick,
            mask: pinfold_vault::mask,
        })?;
        sandbox.mount(&covers)?;
        Ok(Self {
            session,
            project,
            mode,
            began: SystemTime::now(),
            trusted_host: TrustedHost::new(location, policy),
        })
    }

    /// Looks through the roots and starts to watch. Mounts that hide things must be sent after this.
    pub fn begin(&self, location: &Location, sandbox: &Sandbox) -> Result<(), RunError> {
        self.session.begin(sandbox)?;
        for notice in self.session.take_notices() {
            location.notice(notice);
        }
        Ok(())
    }

    /// Has a person asked before the run changes a file that undo cannot keep, and tells what the run has pushed.
    pub fn consult(&self, warden: &Warden) {
        let remotes =
            remotes::Remotes { trusted_host: self.trusted_host.clone(), warden: warden.clone() };
        self.session.use_network(Arc::new(remotes));
        let warden = warden.clone();
        let project = self.project.clone();
        self.session.on_unkept(move |path, why| {
            let name = project.name(path);
            let reason = format!("changes {name} for good, since undo cannot keep it: {why}");
            let kind = pinfold_policy::Kind::Ordinary;
            let effect = Effect::new(Action::FsWrite, kind, Tier::Dangerous, "undo.unkept", reason);
            let request = Request::new(Action::FsWrite, path.to_string_lossy());
            let is_allowed = warden.decide(request, &[effect]).is_ok();
            if !is_allowed {
                say(format!("did not let the run change {name}, since undo cannot keep it: {why}"));
            }
            is_allowed
        });
    }

    /// Stops this process with `suspend`, if the held files can be guarded meanwhile.
    pub fn while_suspended(&self, suspend: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let mut substitute_watcher = Command::new("/proc/self/exe");
        self.trusted_host.clean_environment(substitute_watcher.arg("stand-guard"));
        self.session.with_substitute_watcher(substitute_watcher, suspend).unwrap_or_else(|error| {
            say(format!(
                "not suspending, as nothing would guard the held files meanwhile: {error}"
            ));
            Ok(())
        })
    }

    /// What waits for review from a run, if anything does.
    pub fn to_review(&self, run: &str) -> Option<(Project, Vec<pinfold_undo::HeldFile>)> {
        let mut held = self.project.held().ok()?;
        held.retain(|file| file.run == run);
        if held.is_empty() { None } else { Some((self.project.clone(), held)) }
    }

    /// Call it when no process of the run is left. Returns the first parts of the closing summary.
    pub fn finish(&self, warden: &Warden, ask: &Ask) -> Result<Vec<String>, RunError> {
        let previewed = match self.mode {
            Mode::Preview => preview::put_to_user(&self.session, warden, ask),
            Mode::Undo | Mode::NoUndo => Ok(()),
        };
        let Report { diff, held, notes, no_snapshot, unclosed } = self.session.finish();
        // These are said even to a quiet run, or a change would be gone with no word.
        for line in notes.iter().take(20) {
            say(line);
        }
        let mut closing = Vec::new();
        let items = diff.iter().flat_map(Diff::items).collect::<Vec<_>>();
        if let Some(headline) = diff.as_ref().and_then(|diff| diff.headline(&items)) {
            let files = items.iter().filter(|item| item.is_listed());
            let files: Vec<_> = files.map(pinfold_undo::Item::line).take(RECORDED_PATHS).collect();
            let event = Event::new(Kind::Files, "files.changed", &headline);
            warden.record(event.detail(&json!({ "files": files })))?;
            closing.push(format!("{headline} (pinfold diff, pinfold undo)"));
            let of_others = diff.iter().filter_map(Diff::others).flat_map(Diff::items);
            let of_others = of_others.filter(pinfold_undo::Item::is_listed).count();
            if of_others > 0 {
                closing.push(format!("{of_others} by others meanwhile, which undo leaves"));
            }
        }
        if !held.is_empty() {
            let names: Vec<_> = held.iter().map(|path| self.project.name(path)).collect();
            let summary = format!("{} held for review", counted(held.len(), "file"));
            let files: Vec<_> = names.iter().take(RECORDED_PATHS).collect();
            let event = Event::new(Kind::Files, "files.held", &summary);
            warden.record(event.detail(&json!({ "files": files })))?;
            closing.push(format!("{} held (pinfold review)", listed(&names, 3)));
        }
        previewed?;
        no_snapshot.or(unclosed).map_or(Ok(closing), |error| Err(error.into()))
    }
}

/// Makes each of these mounts again whenever the host replaces what it covers, which takes it away.
pub(crate) fn keep_up(session: &Session, mounts: &[Mount], inside: &Inside) {
    for mount in mounts {
        let again = mount.clone();
        let inside = inside.clone();
        session.on_replaced(&mount.target, move || {
            inside.mount_or_stop(&again, "a guarded path was replaced from outside");
        });
    }
}

impl Drop for History {
    fn drop(&mut self) {
        for line in self.session.finish().notes.iter().take(20) {
            say(line);
        }
    }
}

impl Undo for Arc<Session> {
    fn covers(&self, path: &Path) -> bool {
        Session::covers(self, path)
    }

    fn step(&self, label: &str) -> bool {
        Session::step(self, label).is_ok()
    }
}
