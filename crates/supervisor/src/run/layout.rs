//! Where a run takes place: its policy, its limits and its files. Init builds each part while the next is worked out.

use std::ffi::OsString;
use std::sync::Arc;

use pinfold_gate::{Credentials, FIRST_SOCKETS};
use pinfold_plumbing::debug;
use pinfold_policy::Policy;
use pinfold_policy::text::shell_word;
use pinfold_sandbox::{Limits, Sandbox};
use rustix::process::DumpableBehavior;

use super::surface::Attached;
use super::{Asking, Options, limits, new_id};
use crate::agent::{self, Agent, RunParts};
use crate::control::Control;
use crate::history::{History, keep_up};
use crate::location::Additions;
use crate::terminal::Terminal;
use crate::view::{View, mount_system};
use crate::workspaces::Claim;
use crate::{Ask, Location, RunError, network};

pub(super) struct Layout<'a> {
    pub sandbox: &'a Sandbox,
    pub location: Location,
    pub id: String,
    /// The command as the user gave it.
    pub line: String,
    pub limits: Limits,
    pub terminal: Option<Arc<Terminal>>,
    pub ask: Ask,
    pub agent: Agent,
    pub history: History,
    pub view: View,
    /// Last, so that it outlasts all that uses the state directory.
    _claim: Claim,
}

/// What later parts still add to.
pub(super) struct Draft {
    pub command: Vec<OsString>,
    pub policy: Policy,
    pub additions: Additions,
    pub credentials: Credentials,
    pub publish: Vec<u16>,
}

impl<'a> Layout<'a> {
    pub fn make(
        sandbox: &'a Sandbox,
        options: Options,
        surface: Option<&Attached>,
    ) -> Result<(Self, Draft), RunError> {
        let Options { mut command, policy, mut flags, ask, publish, quiet, undo } = options;
        let tenant = surface.and_then(|surface| surface.tenant.clone());
        let location = Location { quiet, tenant, ..Location::here()? };
        let profile =
            if surface.is_none() { agent::profile_of(&location, &command)? } else { None };
        if let Some(profile) = &profile {
            let named = agent::directories_named(profile, &location, &command);
            flags.sandbox.allow_fs_write.extend(named);
        }
        let mut policy = location.policy(policy.as_deref(), flags)?;
        for notice in &policy.notices {
            location.notice(notice);
        }
        crate::neighbours::add_lasting_grants(&location, &mut policy)?;
        let limits = limits::of(&policy);
        debug!("the workspace is {}", location.workspace.display());
        for layer in &policy.layers {
            debug!("the policy has {}", layer.origin);
        }
        debug!("{limits:?}");
        sandbox.limit(limits)?;
        let sockets = FIRST_SOCKETS.into_iter().chain([Control::SOCKET]);
        sandbox.order_sockets(&Vec::from_iter(sockets.map(network::numbers)))?;
        let mut additions = Additions::default();
        mount_system(sandbox, &location.dirs.home, &mut additions)?;
        let _claim = Claim::for_run(&location)?;

        // Secrets are read from here on, and must reach neither a debugger nor a core dump.
        rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
            .map_err(RunError::system("forbid tracing"))?;
        let terminal =
            Terminal::attach().map_err(RunError::system("read the terminal's settings"))?;
        let terminal = terminal.filter(|_| surface.is_none());
        let ask = match (ask, &terminal) {
            (None | Some(Asking::Terminal), Some(terminal)) => Ask::Terminal(terminal.clone()),
            (Some(Asking::Wait | Asking::Terminal), _) => Ask::Wait,
            (None | Some(Asking::Never), _) => Ask::Never,
        };
        crate::neighbours::ask_about_dependencies(&location, &mut policy, &ask)?;
        let id = new_id()?;
        let line = command_line(&command);
        let credentials = Credentials::default();
        let program = command.first().cloned().unwrap_or_default();
        if let Some(surface) = surface {
            command.clone_from(&surface.command);
        }
        let parts = RunParts {
            location: &location,
            policy: &mut policy,
            additions: &mut additions,
            credentials: &credentials,
            ask: &ask,
        };
        let agent = match &profile {
            Some(profile) => Agent::prepare(profile, &mut command, parts)?,
            None => Agent::default(),
        };

        location.home_listing.read(&location.dirs.home);
        let view = View::plan(&location, &policy, &program, &agent.view_requests, &mut additions)?;
        sandbox.mount(&std::mem::take(&mut additions.mounts))?;
        let history = History::prepare(&location, &policy, &view, (&id, &line, undo), sandbox)?;
        // The system's covers need not wait for the snapshot, so init makes them meanwhile.
        let covers = std::mem::take(&mut additions.covers);
        keep_up(&history.session, &covers, &sandbox.inside());
        sandbox.mount(&covers)?;
        let layout = Self {
            sandbox,
            location,
            id,
            line,
            limits,
            terminal,
            ask,
            agent,
            history,
            view,
            _claim,
        };
        Ok((layout, Draft { command, policy, additions, credentials, publish }))
    }
}

impl Drop for Layout<'_> {
    /// The history and the view may be let go only when nothing runs or has their overlays mounted.
    fn drop(&mut self) {
        self.sandbox.end();
    }
}

fn command_line(command: &[OsString]) -> String {
    let words = command.iter().map(|word| shell_word(&word.to_string_lossy()).into_owned());
    words.collect::<Vec<_>>().join(" ")
}
