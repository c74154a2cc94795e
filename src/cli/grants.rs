//! `pinfold grants`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use pinfold_ledger::{Approver, Covers, EVERYWHERE, Grant, STANDING, repository_of};
use pinfold_policy::text::{parse_duration, visible};
use pinfold_policy::{Action, Dirs, Rule};
use pinfold_supervisor::workspaces::migrate_all_approvals;
use pinfold_supervisor::{Location, say};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::ledger::{local_time, open_ledger};
use super::{Outcome, output};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print one JSON object a line
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the standing grants (the default)
    List,
    /// Answer yes in advance, in this project, to whatever matches and is not dangerous
    Add {
        #[command(flatten)]
        pattern: Box<Written>,
        /// How long it lasts [default: 90d]
        #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
        life: Option<Duration>,
        /// In all your projects
        #[arg(long)]
        everywhere: bool,
    },
    /// End a grant, in live runs too
    Revoke {
        /// As `pinfold grants` lists it
        id: String,
    },
}

// The keys of a policy rule, as flags.
#[derive(clap::Args, Serialize)]
#[command(group = clap::ArgGroup::new("condition").required(true).multiple(true))]
struct Written {
    /// Such as net.connect, shell.exec or mcp.call
    #[arg(value_name = "ACTION")]
    allow: String,
    /// HOST[:PORT], or a wildcard such as *.example.com
    #[arg(long, group = "condition")]
    host: Option<String>,
    /// An HTTP method
    #[arg(long, group = "condition")]
    method: Option<String>,
    /// A file or URL path; * stays within a name and ** does not
    #[arg(long, group = "condition")]
    path: Option<String>,
    /// A git ref, such as 'refs/heads/agent/*'
    #[arg(long, group = "condition")]
    r#ref: Option<String>,
    /// A command, such as 'terraform plan *'
    #[arg(long, group = "condition")]
    command: Option<String>,
    /// A tool; an MCP tool is SERVER/TOOL
    #[arg(long, group = "condition")]
    tool: Option<String>,
}

pub fn main(args: Args) -> Outcome {
    let ledger = open_ledger()?;
    migrate_all_approvals(&Dirs::from_env()?, &ledger)?;
    let by = Approver::this_user("grants");
    let grants = match args.command.unwrap_or(Command::List) {
        Command::List => ledger.grants()?,
        Command::Add { pattern, life, everywhere } => {
            let Rule { mut selector, .. } = Rule::deserialize(json!(pattern))?;
            if !io::stdin().is_terminal() {
                return Err(
                    "granting needs a terminal; a script can add a rule to the policy".into()
                );
            }
            let location = Location::here()?;
            if let (Action::FsRead | Action::FsWrite, Some(path)) =
                (selector.action, &mut selector.path)
            {
                *path = path.anchored(&location.directory, &location.dirs.home);
            }
            let workspace = if everywhere {
                EVERYWHERE.into()
            } else {
                repository_of(&location.workspace.to_string_lossy())
            };
            let covers = Covers::Matching { selectors: vec![selector], private: true };
            vec![ledger.grant(covers, workspace, life.unwrap_or(STANDING), &by)?]
        }
        Command::Revoke { id } => {
            let grant = ledger.revoke(&id, &by)?;
            say(format!("revoked {}: {}", grant.id, visible(&grant.covers.to_string())));
            return Ok(ExitCode::SUCCESS);
        }
    };
    if grants.is_empty() && !args.json {
        say("there are no standing grants");
    }
    let mut out = output::stdout();
    for Grant { id, covers, workspace, run, expires } in grants {
        let action = covers.action();
        let summary = covers.to_string();
        if args.json {
            let line = json!({
                "id": id, "action": action, "summary": summary, "covers": covers,
                "workspace": workspace, "run": run, "expires": expires,
            });
            output::json_line(&mut out, &line)?;
        } else {
            let scope = run.map_or_else(
                || format!("until {}", local_time(expires)),
                |run| format!("for run {run}"),
            );
            let place =
                if workspace == EVERYWHERE { "all projects".into() } else { visible(&workspace) };
            writeln!(out, "{id}  {}\n{:10}{scope}, in {place}", visible(&summary), "")?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
