//! A run with all that attends it: the warden, the gate and the services that are offered inside.

use std::sync::Arc;

use pinfold_ledger::{Event, Kind, Ledger};
use pinfold_sandbox::{Ending, Launch, Launched};
use serde_json::json;

use super::boundary::RunBoundary;
use super::follow::follow;
use super::layout::{Draft, Layout};
use super::surface::{Attached, Live};
use crate::control::{Control, Services};
use crate::credentials::{Lending, MaskedRun, Masks};
use crate::desktop::Desktop;
use crate::history::keep_up;
use crate::neighbours::{Granting, Neighbours};
use crate::network::Network;
use crate::terminal::Terminal;
use crate::view::hide_sockets;
use crate::{Judge, RunError, Warden, WardenOptions, admin, environment, hook, system_packages};

pub(super) struct PreparedRun<'a> {
    layout: &'a Layout<'a>,
    live: Live,
    launch: Launch,
    network: Network,
    lending: Lending,
    publish: Vec<u16>,
    masks: Masks,
    desktop: Desktop,
    services: Services,
}

/// A command that waits to be started, and the sockets that it will find.
struct Waiting<'a> {
    /// First, so that it is dropped first: the gate may be in a call that waits for the command.
    command: Launched<'a>,
    control: Control,
    _gate: pinfold_gate::Running,
}

impl<'a> PreparedRun<'a> {
    pub fn prepare(layout: &'a Layout<'a>, draft: Draft) -> Result<Self, RunError> {
        let Layout { sandbox, location, history, view, .. } = layout;
        let Draft { command, mut policy, mut additions, credentials, publish } = draft;
        let requested_env = environment::requested(&policy)?;
        for (_, value) in &requested_env {
            credentials.accept(value.as_encoded_bytes());
        }
        history.begin(location, sandbox)?;
        let lending = Lending::prepare(location, credentials, &mut policy, &mut additions)?;
        let inside = sandbox.inside();
        let run = MaskedRun { location, policy: &policy, view, history, lending: &lending, inside };
        let mut masks = Masks::prepare(run, &mut additions)?;
        let network = Network::prepare(location, &lending, &mut additions)?;
        Desktop::add_to_sandbox(layout.terminal.is_some(), &mut additions);
        let packages = system_packages::add_to_sandbox(location, &policy, &mut additions);
        additions.covers.extend(hide_sockets(history.session.sockets()));
        additions.covers.extend_from_slice(&view.restrictions);
        keep_up(&history.session, &additions.covers, &sandbox.inside());
        additions.mounts.append(&mut additions.covers);
        additions.mounts.extend(packages);
        sandbox.mount(&additions.mounts)?;
        masks.keep_up()?;

        location.home_listing.forget();

        let options = WardenOptions {
            run: Some(layout.id.clone()),
            workspace: location.workspace.clone(),
            ask: layout.ask.clone(),
        };
        let ledger = match &layout.agent.ledger {
            Some(ledger) => ledger.clone(),
            None => Arc::new(Ledger::of_user(&location.dirs)?),
        };
        let policy = Arc::new(policy);
        let warden = Warden::new(policy.clone(), ledger, options);
        history.consult(&warden);
        let granting = Granting {
            location: location.clone(),
            policy,
            protected: view.protected.clone(),
            session: history.session.clone(),
            masks: masks.more(),
            inside: sandbox.inside(),
            made: Default::default(),
        };
        let mut surroundings = view.surroundings.clone();
        // In a git worktree, those include the repository's own directory.
        surroundings.shown.extend(history.session.roots());
        let neighbours = Arc::new(Neighbours::new(location, &warden, surroundings, granting));
        let judge = Judge::new(location, &warden, history.session.clone(), neighbours);
        let mut services = Services::default();
        lending.offer(&warden, &mut services);
        hook::offer(&mut services, judge.clone());
        admin::offer(&mut services, warden.clone());
        system_packages::offer(location, warden.policy(), sandbox.inside(), &mut services);
        let desktop = Desktop::offer(
            location,
            &warden,
            layout.terminal.as_ref(),
            sandbox.inside(),
            &mut services,
        );
        additions.set("PINFOLD_RUN", &layout.id);
        additions.set("PWD", &location.directory);
        additions.env.extend(requested_env);
        let env = environment::complete(location, view, additions.env);
        let directory = location.directory.clone();
        let terminal = Terminal::when_to_hand_over();
        let launch = Launch { command, env, directory, terminal, revives: false };
        let location = location.clone();
        let writable = view.surroundings.writable.clone();
        let credentials = lending.credentials.clone();
        let live =
            Live { location, warden, writable, judge, credentials, inside: sandbox.inside() };
        Ok(Self { layout, live, launch, network, lending, publish, masks, desktop, services })
    }

    /// Returns the status to exit with.
    pub fn run(self, surface: Option<Attached>) -> Result<u8, RunError> {
        let Self { layout, live, mut launch, network, lending, publish, masks, desktop, services } =
            self;
        // A `kill -1` inside must not take a surface's sandbox away from it.
        launch.revives = surface.is_some();
        let Live { location, warden, writable, .. } = &live;
        let writable: Vec<_> = writable.iter().map(|root| root.to_string_lossy()).collect();
        let facts =
            json!({ "directory": location.directory.to_string_lossy(), "writable": writable });

        let inside = layout.sandbox.inside();
        let neighbours = &live.judge.neighbours;
        let launch_with_sockets = || -> Result<_, RunError> {
            let control = Control::listen(&inside, services)
                .map_err(RunError::system("open the control socket"))?;
            let gate = network.start(inside, warden, &publish, &lending)?;
            let boundary =
                RunBoundary { neighbours: neighbours.clone(), ports: gate.local_ports() };
            layout.sandbox.set_boundary(Arc::new(boundary));
            Ok(Waiting { command: layout.sandbox.launch(&launch)?, control, _gate: gate })
        };
        // Init confines the command while its start is recorded.
        let waiting = launch_with_sockets();
        warden.record(Event::new(Kind::Start, "run", &layout.line).detail(&facts))?;
        let _hub_sync = crate::hub::sync_during_run(location, warden.policy());

        let attend = || {
            let waiting = waiting?;
            let surface = surface.map(|surface| surface.start(live.clone())).transpose();
            let surface = surface.map_err(RunError::system("start a thread"))?;
            follow(layout, waiting.command, launch.terminal, surface, &waiting.control, warden)
        };
        let ending =
            attend().map_err(|error| layout.sandbox.failure().map_or(error, RunError::from));
        if ending.is_err() {
            layout.sandbox.end();
        }

        let session = &layout.history.session;
        // Each of these is seen to even if another fails.
        let saved = masks.finish().and(layout.view.file_grants.carry_back(session));
        let files = layout.history.finish(warden, &layout.ask);
        let has_failed = !matches!(ending, Ok(Ending::Exited(0)));
        let arguments = if has_failed { launch.command.get(1..) } else { None };
        let beside = neighbours.finish(arguments);
        let mut summary = warden.close();
        summary.keep_root_actions_among(|| admin::waiting().into_iter().map(|it| it.id).collect());
        let headline = [files.as_deref().unwrap_or_default(), &summary.headline()].concat();
        let ending = ending.and_then(|ending| saved.and(files).map(|_| ending));
        let status = record_end(warden, &ending)?;
        if status == 0 && !desktop.was_briefed() {
            layout.agent.warn_of_missing_hook();
        }
        if !headline.is_empty() {
            location.notice([vec![headline.join(" · ")], summary.details()].concat().join("\n"));
        }
        for line in beside {
            location.notice(line);
        }
        if desktop.was_briefed() {
            layout.agent.say_how_to_resume(location);
        }
        ending.map(|_| status)
    }
}

fn record_end(warden: &Warden, ending: &Result<Ending, RunError>) -> Result<u8, RunError> {
    let (verdict, status) = match ending {
        Ok(Ending::Exited(0)) => ("ok", 0),
        Ok(Ending::Exited(status)) => ("failed", *status),
        Ok(Ending::Signalled(signal)) => ("failed", signal.saturating_add(128)),
        Ok(Ending::TimedOut) => ("timeout", 124),
        Err(error) => ("failed", error.exit_status()),
    };
    let end = Event::new(Kind::End, "run", format!("ended with status {status}"));
    warden.record(end.verdict(verdict).detail(&json!({ "status": status })))?;
    Ok(status)
}
