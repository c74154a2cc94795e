//! One run, from the sandbox's first namespace to the closing summary.

mod follow;
mod limits;
mod surface;

use std::ffi::OsString;
use std::sync::Arc;

use pinfold_gate::Credentials;
use pinfold_ledger::{Event, Kind, Ledger};
use pinfold_policy::PolicyFile;
use pinfold_policy::text::shell_word;
use pinfold_sandbox::{Ending, Launch, Sandbox};
use rustix::process::DumpableBehavior;
use serde_json::json;

use crate::agent::{Agent, Outfit};
use crate::control::{Control, Services};
use crate::credentials::Lending;
use crate::desk::Desk;
use crate::history::History;
use crate::network::Network;
use crate::setting::Furnishings;
use crate::terminal::Terminal;
use crate::view::{View, mount_system};
use crate::warden::{Ask, Post, Warden};
use crate::{Judge, RunError, Setting, environment, hook};
use surface::Attached;
pub use surface::{Live, Surface};

#[derive(Debug, Default)]
pub struct Options {
    pub command: Vec<OsString>,
    /// The name or file of a policy.
    pub policy: Option<String>,
    /// The last layer of the user's policy.
    pub flags: PolicyFile,
    /// The default is to ask in the terminal if there is one, and otherwise never.
    pub ask: Option<Asking>,
    /// Ports of the run that appear on the host's loopback.
    pub publish: Vec<u16>,
    pub quiet: bool,
    pub undo: pinfold_undo::Mode,
}

/// Where a run's questions go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asking {
    Terminal,
    /// To `pinfold approve` and the console.
    Wait,
    Never,
}

/// Runs a command in a sandbox, on this process's standard streams, and returns the status to exit with.
/// The process must not have started a thread.
pub fn run(options: Options) -> Result<u8, RunError> {
    run_for(None, options)
}

/// Like [`run`], with a surface in the place of this process's standard streams.
pub fn run_for(surface: Option<Surface>, options: Options) -> Result<u8, RunError> {
    let (streams, surface) = surface.map(Surface::split).unzip();
    // These are declared first so that they are dropped last, when nothing runs or has their overlays mounted.
    let (mut view, mut history) = (None, None);
    let sandbox = Sandbox::begin_with(streams)?;
    // A failure that only says that init is gone has its cause in init's last words.
    supervise(&sandbox, &mut view, &mut history, options, surface)
        .map_err(|error| sandbox.failure().map_or(error, RunError::from))
}

fn supervise(
    sandbox: &Sandbox,
    view: &mut Option<View>,
    history: &mut Option<History>,
    options: Options,
    surface: Option<Attached>,
) -> Result<u8, RunError> {
    let tenant = surface.as_ref().and_then(|surface| surface.tenant.clone());
    let setting = Setting { quiet: options.quiet, tenant, ..Setting::here()? };
    let mut policy = setting.policy(options.policy.as_deref(), options.flags)?;
    policy.notices.iter().for_each(|notice| setting.notice(notice));
    let limits = limits::of(&policy);
    sandbox.limit(limits)?;

    // Init builds each part of the view while the next is worked out here.
    let mut inside = Furnishings { mounts: Vec::new(), env: environment::passed().collect() };
    mount_system(sandbox, &setting.dirs.home, &mut inside)?;
    // Secrets are read from here on, and must reach neither a debugger nor a core dump.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .map_err(RunError::system("forbid tracing"))?;
    let terminal = Terminal::attach().map_err(RunError::system("read the terminal's settings"))?;
    let terminal = terminal.filter(|_| surface.is_none());
    let ask = match (options.ask, &terminal) {
        (None | Some(Asking::Terminal), Some(terminal)) => Ask::Terminal(terminal.clone()),
        (Some(Asking::Wait | Asking::Terminal), _) => Ask::Wait,
        (None | Some(Asking::Never), _) => Ask::Never,
    };
    let credentials = Credentials::default();
    let mut command = options.command.clone();
    let outfit = Outfit {
        setting: &setting,
        policy: &mut policy,
        inside: &mut inside,
        credentials: &credentials,
        ask: &ask,
    };
    let agent =
        if surface.is_none() { Agent::prepare(&mut command, outfit)? } else { Agent::default() };
    let program = options.command.first().cloned().unwrap_or_default();
    let view = view.insert(View::plan(&setting, &policy, &program, &agent.wishes, &mut inside)?);
    sandbox.mount(&std::mem::take(&mut inside.mounts))?;
    let (id, line) = (new_id()?, command_line(&options.command));
    let run = (id.as_str(), line.as_str(), options.undo);
    let history = history.insert(History::prepare(&setting, &policy, view, run, sandbox)?);
    let requested_env = environment::requested(&policy)?;
    history.begin(&setting, sandbox.inside())?;

    let lending =
        Lending::prepare(&setting, &view.writable, credentials, &mut policy, &mut inside)?;
    let masks = lending.mask(&setting, &policy, history, sandbox.inside(), &mut inside)?;
    inside.set("PINFOLD_RUN", &id);
    let policy = Arc::new(policy);
    let ledger = Arc::new(Ledger::of_user(&setting.dirs)?);
    let warden = Warden::new(
        policy.clone(),
        ledger,
        Post { run: Some(id), workspace: setting.workspace.clone(), ask: ask.clone() },
    );
    let mut services = Services::default();
    let judge = Judge::new(&setting, &warden, history.session.clone());
    lending.offer(&warden, &mut services);
    hook::offer(&mut services, judge.clone());
    crate::admin::offer(&mut services, warden.clone());
    let desk = Desk::prepare(
        &setting,
        &warden,
        terminal.as_ref(),
        sandbox.inside(),
        &mut services,
        &mut inside,
    );
    let network = Network::prepare(&setting, &lending, &mut inside)?;

    history.keep_up(&view.restrictions, &sandbox.inside());
    inside.mounts.append(&mut view.restrictions);
    sandbox.mount(&inside.mounts)?;
    let gate = network.start(sandbox.inside(), &warden, &options.publish, &lending)?;
    let facts = json!({ "directory": setting.directory.to_string_lossy(), "writable": view.writable.iter().map(|root| root.to_string_lossy()).collect::<Vec<_>>() });
    warden.record(Event::new(Kind::Start, "run", line).detail(&facts))?;

    inside.set("PWD", &setting.directory);
    inside.env.extend(requested_env);
    let launch = Launch {
        command: surface.as_ref().map_or(command, |surface| surface.command.clone()),
        env: inside.env,
        directory: setting.directory.clone(),
        terminal: Terminal::when_to_hand_over(),
    };
    let ending = Control::listen(&sandbox.inside(), services)
        .map_err(RunError::system("open the control socket"))
        .and_then(|control| {
            let surface = surface.map(|surface| {
                let (setting, warden, writable) =
                    (setting.clone(), warden.clone(), view.writable.clone());
                surface.start(Live {
                    setting,
                    warden,
                    writable,
                    judge,
                    credentials: lending.credentials.clone(),
                })
            });
            let surface = surface.transpose().map_err(RunError::system("start a thread"))?;
            follow::follow(sandbox, &launch, limits, terminal.as_ref(), surface, &control, &warden)
        });

    drop(gate);
    masks.finish()?;
    view.file_grants.carry_back()?;
    // Short of an ending, something may still run inside.
    let (ending, files) =
        match ending.and_then(|ending| Ok((ending, history.finish(&warden, &ask)?))) {
            Ok((ending, files)) => (Ok(ending), files),
            Err(error) => (Err(error), Vec::new()),
        };
    let summary = warden.close();
    let (verdict, status) = match &ending {
        Ok(Ending::Exited(0)) => ("ok", 0),
        Ok(Ending::Exited(status)) => ("failed", *status),
        Ok(Ending::Signalled(signal)) => ("failed", signal.saturating_add(128)),
        Ok(Ending::TimedOut) => ("timeout", 124),
        Err(error) => ("failed", error.exit_status()),
    };
    let end = Event::new(Kind::End, "run", format!("ended with status {status}"));
    warden.record(end.verdict(verdict).detail(&json!({ "status": status })))?;
    if status == 0 && !desk.was_briefed() {
        agent.warn_of_missing_hook();
    }
    let headline = [files, summary.headline()].concat();
    if !headline.is_empty() {
        setting.notice([vec![headline.join(" · ")], summary.details()].concat().join("\n"));
    }
    ending.map(|_| status)
}

fn command_line(command: &[OsString]) -> String {
    let words = command.iter().map(|word| shell_word(&word.to_string_lossy()).into_owned());
    words.collect::<Vec<_>>().join(" ")
}

/// An id for a run, or for anything else that is listed beside runs.
pub fn new_id() -> Result<String, RunError> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
        .map_err(RunError::system("name the run"))?;
    Ok(format!("{:012x}", u64::from_ne_bytes(bytes) >> 16))
}
