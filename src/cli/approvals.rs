//! `pinfold pending`, `approve` and `deny`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use pinfold_ledger::{Approver, Ask, Choice, READING_RISK, STANDING, State};
use pinfold_policy::text::{counted, parse_duration, visible};
use pinfold_supervisor::say;
use pinfold_warden::{brief, screen};

use super::ledger::{local_time, open_ledger};
use super::{Outcome, output};

#[derive(clap::Args)]
pub struct Pending {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Approve {
    /// As `pinfold pending` lists it
    id: String,
    /// Also allow it for the rest of its run
    #[arg(long, group = "lasting")]
    run: bool,
    /// Also allow it in every run of its project, in any worktree
    #[arg(long, group = "lasting")]
    always: bool,
    /// Also allow it in all your projects
    #[arg(long, group = "lasting")]
    everywhere: bool,
    /// Instead, let the rest of its run read any public site, with no login and no upload
    #[arg(long, group = "lasting")]
    reading: bool,
    /// How long that lasts [default: 90d]
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration, requires = "lasting")]
    life: Option<Duration>,
}

#[derive(clap::Args)]
pub struct Deny {
    /// As `pinfold pending` lists it
    id: String,
}

pub fn pending(args: Pending) -> Outcome {
    let asks = open_ledger()?.pending()?;
    let mut out = output::stdout();
    for ask in &asks {
        if args.json {
            output::json_line(&mut out, ask)?;
        } else {
            let state = if ask.state == State::Waiting { "waiting" } else { "parked" };
            let target = brief(&ask.question.request.target);
            writeln!(out, "{}  {state:7}  {}: {target}", ask.id, ask.preview().headline)?;
            let since = local_time(ask.created);
            let workspace = visible(&ask.asker.workspace);
            writeln!(out, "{:19}since {since}, in {workspace}", "")?;
        }
    }
    out.flush()?;
    match (!args.json).then(|| pinfold_supervisor::admin::waiting().len()) {
        Some(0) if asks.is_empty() => say("nothing is waiting for you"),
        Some(count @ 1..) => say(format!(
            "`pinfold admin pending` lists {} to approve",
            counted(count, "root action")
        )),
        _ => {}
    }
    Ok(ExitCode::SUCCESS)
}

pub fn approve(args: Approve) -> Outcome {
    let ledger = open_ledger()?;
    let ask = ledger.find_ask(&args.id)?;
    let choice = match args {
        Approve { always: true, .. } => Choice::Always,
        Approve { everywhere: true, .. } => Choice::Everywhere,
        Approve { reading: true, .. } => Choice::Reading,
        Approve { run: true, .. } => Choice::Run,
        _ => Choice::Once,
    };
    ask.check(choice)?;
    if !io::stdin().is_terminal() {
        return Err("approving needs a terminal, so that a person reads the request; \
                    run this in one, or use `pinfold console`"
            .into());
    }
    if !confirm(&ask, choice)? {
        return Err(format!("not approved; {} is still open", ask.id).into());
    }
    let was_held = ledger.find_ask(&ask.id)?.state == State::Waiting;
    let life = args.life.unwrap_or(STANDING);
    let grant = ledger.answer(&ask, choice, life, &Approver::this_user("approve"))?;
    let id = &ask.id;
    say(match grant {
        Some(_) => format!(
            "approved {id} {}; `pinfold grants revoke {id}` takes that back",
            choice.label()
        ),
        None if was_held => format!("approved {id} once"),
        None => format!("approved {id} once; the agent's retry passes within the next 15 minutes"),
    });
    Ok(ExitCode::SUCCESS)
}

/// Shows the stored preview, and reads the person's yes.
fn confirm(ask: &Ask, choice: Choice) -> io::Result<bool> {
    let preview = ask.preview();
    let mut stderr = io::stderr();
    let with_scope = !matches!(choice, Choice::Once | Choice::Reading);
    let lines = screen::lines(&preview, &ask.id, screen::size(io::stdin()).0, with_scope);
    let label = choice.label();
    let prompt = match preview.confirmation {
        Some(word) => format!("This is dangerous. Type {word} to approve it {label}:"),
        None if choice == Choice::Reading => {
            format!("No login or upload passes, but {READING_RISK}.\nApprove {label}? [y/N]")
        }
        None => format!("Approve {label}? [y/N]"),
    };
    write!(stderr, "{}\n\n{prompt} ", lines.join("\n"))?;
    let mut typed = String::new();
    io::stdin().read_line(&mut typed)?;
    if preview.confirmation.is_some() {
        return Ok(preview.is_confirmed_by(&typed));
    }
    Ok(["y", "yes"].iter().any(|word| word.eq_ignore_ascii_case(typed.trim())))
}

pub fn deny(args: Deny) -> Outcome {
    let ledger = open_ledger()?;
    let ask = ledger.find_ask(&args.id)?;
    ledger.answer(&ask, Choice::Deny, Duration::ZERO, &Approver::this_user("deny"))?;
    let request = &ask.question.request;
    say(format!("denied {}: {} {}", ask.id, request.action, brief(&request.target)));
    Ok(ExitCode::SUCCESS)
}
