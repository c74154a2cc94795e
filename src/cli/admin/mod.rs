//! `pinfold admin`.

mod list;
mod person;
mod plan;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use pinfold_admin::{Call, History, Invocation, Reply, Status};
use pinfold_supervisor::say;

use super::{Outcome, output};
use person::Person;

type Failure = Box<dyn std::error::Error>;

const USAGE: u8 = 2;
const AWAITS_APPROVAL: u8 = 3;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the actions, or those that mention a word
    List(list::Args),
    /// Show what an action would do, and put it up for approval
    Preview(Wanted),
    /// Run a read or an approved change. Exits 3 if the change awaits approval
    Run {
        #[command(flatten)]
        wanted: Wanted,
        /// The approval to use, which must be for exactly these parameters
        #[arg(long)]
        id: Option<String>,
        /// Wait for someone to approve it
        #[arg(long)]
        wait: bool,
    },
    /// Have a model choose the actions, which are then previewed and approved one by one
    Plan(plan::Args),
    /// Take back a change
    Undo(Identified),
    /// List the changes that await approval
    Pending(Format),
    /// Show a preview again, or what became of the change
    Show(Identified),
    /// Read a preview and approve it. Approving your own takes your password
    Approve {
        /// As `pinfold admin pending` lists it
        id: String,
        /// Do not ask whether to approve it
        #[arg(long)]
        yes: bool,
    },
    /// Refuse a change
    Deny {
        /// As `pinfold admin pending` lists it
        id: String,
    },
    /// Keep a firewall, sshd or network change that would otherwise revert
    Confirm {
        /// As the change printed it
        id: String,
    },
    /// List the changes that were made
    History {
        /// Only actions that start with this, such as `service`
        #[arg(long)]
        action: Option<String>,
        /// Such as succeeded, failed, rolled-back, reverted or interrupted
        #[arg(long)]
        status: Option<Status>,
        /// How many, counting back from the newest [default: 20]
        #[arg(long)]
        limit: Option<usize>,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Args, Clone, Copy)]
pub struct Format {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Identified {
    /// As `pinfold admin pending` or `history` lists it
    id: String,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Wanted {
    /// As `pinfold admin list` names it, or the id of a preview
    action: String,
    /// NAME=VALUE, or values alone in the order of the action's parameters
    parameters: Vec<String>,
    #[command(flatten)]
    format: Format,
}

pub fn main(command: Command) -> Outcome {
    let text = Format { json: false };
    match command {
        Command::List(args) => list::main(args),
        Command::Preview(wanted) => with(wanted, |invocation, _, format| {
            print(&call(&Call::Preview(invocation))?, format).map(|()| ExitCode::SUCCESS)
        }),
        Command::Run { wanted, id, wait } => with(wanted, |invocation, named, format| {
            let person = Person::here().filter(|_| !format.json && !wait);
            Ok(status(&run(invocation, id.or(named), wait, format, person.as_ref())?))
        }),
        Command::Plan(args) => plan::main(args),
        Command::Undo(Identified { id, format }) => {
            let wanted = Wanted { action: "undo".into(), parameters: vec![id], format };
            main(Command::Run { wanted, id: None, wait: false })
        }
        Command::Pending(format) => report(&Call::Pending, format),
        Command::Show(Identified { id, format }) => report(&Call::Show { id }, format),
        Command::Approve { id, yes } => person::approve(id, yes),
        Command::Deny { id } => {
            call(&Call::Deny { id: id.clone() })?;
            say(format!("denied {id}"));
            Ok(ExitCode::SUCCESS)
        }
        Command::Confirm { id } => report(&Call::Confirm { id }, text),
        Command::History { action, status, limit, format } => {
            report(&Call::History(History { action, status, limit }), format)
        }
    }
}

/// A refusal is an error.
fn call(call: &Call) -> Result<Reply, Failure> {
    match pinfold_supervisor::admin::call(call)? {
        Reply::Refused { reason, .. } => Err(reason.into()),
        reply => Ok(reply),
    }
}

fn report(asked: &Call, format: Format) -> Outcome {
    print(&call(asked)?, format).map(|()| ExitCode::SUCCESS)
}

/// Reads what is wanted, and hands it on with the id that it was named by, if any.
fn with(
    wanted: Wanted,
    next: impl FnOnce(Invocation, Option<String>, Format) -> Outcome,
) -> Outcome {
    let Wanted { action, parameters, format } = wanted;
    if action.len() == 8
        && action.bytes().all(|byte| byte.is_ascii_hexdigit())
        && parameters.is_empty()
    {
        return match call(&Call::Show { id: action.clone() })? {
            Reply::Pending(pending) => next(pending.preview.invocation, Some(pending.id), format),
            ran => Err(format!(
                "stale_approval: {action} has been used: {}",
                ran.advice().unwrap_or_default()
            )
            .into()),
        };
    }
    match Invocation::from_words(&action, &parameters) {
        Ok(invocation) => next(invocation, None, format),
        Err(error) => {
            say(error);
            Ok(ExitCode::from(USAGE))
        }
    }
}

/// Runs an action and prints what came of it. A person at a terminal approves and confirms on the way.
fn run(
    invocation: Invocation,
    id: Option<String>,
    wait: bool,
    format: Format,
    person: Option<&Person>,
) -> Result<Reply, Failure> {
    let execute = |id| call(&Call::Run { invocation: invocation.clone(), id });
    let shown = id.clone().map(|id| call(&Call::Show { id })).transpose()?;
    let mut reply = match shown {
        Some(Reply::Pending(it)) if it.open && it.preview.invocation == invocation => {
            Reply::Pending(it)
        }
        _ => execute(id)?,
    };
    if let Reply::Pending(pending) = &reply {
        let id = pending.id.clone();
        if let Some(person) = person {
            person.approve(pending, false)?;
            reply = execute(Some(id))?;
        } else if wait {
            print(&reply, format)?;
            while matches!(call(&Call::Show { id: id.clone() })?, Reply::Pending(it) if it.open) {
                std::thread::sleep(Duration::from_millis(300));
            }
            reply = execute(Some(id))?;
        }
    }
    print(&reply, format)?;
    match (&reply, person) {
        (Reply::Ran(report), Some(person))
            if report.status == Status::Unconfirmed && person.keeps()? =>
        {
            let confirmed = call(&Call::Confirm { id: report.id.clone() })?;
            print(&confirmed, format).map(|()| confirmed)
        }
        _ => Ok(reply),
    }
}

fn status(reply: &Reply) -> ExitCode {
    match reply {
        Reply::Pending(_) => ExitCode::from(AWAITS_APPROVAL),
        Reply::Ran(report) if !report.took_effect() => ExitCode::FAILURE,
        _ => ExitCode::SUCCESS,
    }
}

fn print(reply: &Reply, format: Format) -> Result<(), Failure> {
    let mut out = output::stdout();
    match reply {
        _ if !format.json => Some(reply.to_string())
            .filter(|text| !text.is_empty())
            .map_or(Ok(()), |text| writeln!(out, "{text}"))?,
        Reply::Waiting { pending } => {
            pending.iter().try_for_each(|it| output::json_line(&mut out, it))?
        }
        Reply::History { jobs } => {
            jobs.iter().try_for_each(|it| output::json_line(&mut out, it))?
        }
        _ => output::json_line(&mut out, reply)?,
    }
    out.flush()?;
    if !format.json
        && let Some(advice) = reply.advice()
    {
        say(advice);
    }
    Ok(())
}
