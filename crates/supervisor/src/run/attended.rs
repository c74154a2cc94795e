//! A run with all that attends it: the warden, the gate and the services that are offered inside.

use std::sync::Arc;

use pinfold_ledger::{Event, Kind, Ledger};
use pinfold_sandbox::{Ending, Launch};
use serde_json::json;

use super::follow::follow;
use super::layout::{Draft, Layout};
use super::surface::{Attached, Live};
use crate::control::{Control, Services};
use crate::credentials::{Lending, Masks};
use crate::desk::Desk;
use crate::network::Network;
use crate::terminal::Terminal;
use crate::view::hide_sockets;
use crate::{Judge, Post, RunError, Warden, admin, environment, hook};

pub(super) struct Attended<'a> {
    layout: &'a Layout<'a>,
    live: Live,
    launch: Launch,
    network: Network,
    lending: Lending,
    publish: Vec<u16>,
    masks: Arc<Masks>,
    desk: Desk,
    services: Services,
}

impl<'a> Attended<'a> {
    pub fn prepare(layout: &'a Layout<'a>, draft: Draft) -> Result<Self, RunError> {
        let Layout { sandbox, setting, history, view, .. } = layout;
        let Draft { command, mut policy, mut inside, credentials, publish } = draft;
        let requested_env = environment::requested(&policy)?;
        history.begin(setting, sandbox)?;
        let lending = Lending::prepare(setting, credentials, &mut policy, &mut inside)?;
        let masks = lending.mask(setting, &policy, history, sandbox.inside(), &mut inside)?;
        let network = Network::prepare(setting, &lending, &mut inside)?;
        Desk::furnish(layout.terminal.is_some(), &mut inside);
        inside.covers.extend(hide_sockets(history.session.sockets()));
        inside.covers.extend_from_slice(&view.restrictions);
        history.keep_up(&inside.covers, &sandbox.inside());
        inside.mounts.append(&mut inside.covers);
        sandbox.mount(&inside.mounts)?;

        let post = Post {
            run: Some(layout.id.clone()),
            workspace: setting.workspace.clone(),
            ask: layout.ask.clone(),
        };
        let warden = Warden::new(Arc::new(policy), Arc::new(Ledger::of_user(&setting.dirs)?), post);
        history.consult(&warden);
        let judge = Judge::new(setting, &warden, history.session.clone());
        let mut services = Services::default();
        lending.offer(&warden, &mut services);
        hook::offer(&mut services, judge.clone());
        admin::offer(&mut services, warden.clone());
        let desk = Desk::offer(
            setting,
            &warden,
            layout.terminal.as_ref(),
            sandbox.inside(),
            &mut services,
        );
        inside.set("PINFOLD_RUN", &layout.id);
        inside.set("PWD", &setting.directory);
        inside.env.extend(requested_env);
        let (directory, terminal) = (setting.directory.clone(), Terminal::when_to_hand_over());
        let launch = Launch { command, env: inside.env, directory, terminal, revives: false };
        let (setting, writable, credentials) =
            (setting.clone(), view.writable.clone(), lending.credentials.clone());
        let live = Live { setting, warden, writable, judge, credentials, inside: sandbox.inside() };
        Ok(Self { layout, live, launch, network, lending, publish, masks, desk, services })
    }

    /// Returns the status to exit with.
    pub fn run(self, surface: Option<Attached>) -> Result<u8, RunError> {
        let Self { layout, live, mut launch, network, lending, publish, masks, desk, services } =
            self;
        // A `kill -1` inside must not take a surface's sandbox away from it.
        launch.revives = surface.is_some();
        let Live { setting, warden, writable, .. } = &live;
        let writable: Vec<_> = writable.iter().map(|root| root.to_string_lossy()).collect();
        let facts =
            json!({ "directory": setting.directory.to_string_lossy(), "writable": writable });
        warden.record(Event::new(Kind::Start, "run", &layout.line).detail(&facts))?;
        let _courier = crate::hub::send_for_courier(setting, warden.policy());

        let attend = || {
            let inside = layout.sandbox.inside();
            let control = Control::listen(&inside, services)
                .map_err(RunError::system("open the control socket"))?;
            let _gate = network.start(inside, warden, &publish, &lending)?;
            let surface = surface.map(|surface| surface.start(live.clone())).transpose();
            follow(
                layout,
                &launch,
                surface.map_err(RunError::system("start a thread"))?,
                &control,
                warden,
            )
        };
        let ending =
            attend().map_err(|error| layout.sandbox.failure().map_or(error, RunError::from));
        if ending.is_err() {
            layout.sandbox.end();
        }

        let session = &layout.history.session;
        // Each of these is seen to even if another fails.
        let saved = masks.finish(session).and(layout.view.file_grants.carry_back(session));
        let files = layout.history.finish(warden, &layout.ask);
        let summary = warden.close();
        let headline = [files.as_deref().unwrap_or_default(), &summary.headline()].concat();
        let ending = ending.and_then(|ending| saved.and(files).map(|_| ending));
        let status = record_end(warden, &ending)?;
        if status == 0 && !desk.was_briefed() {
            layout.agent.warn_of_missing_hook();
        }
        if !headline.is_empty() {
            setting.notice([vec![headline.join(" · ")], summary.details()].concat().join("\n"));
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
