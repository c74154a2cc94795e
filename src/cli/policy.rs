//! `pinfold policy`.

use std::io::Write;
use std::process::ExitCode;

use pinfold_policy::text::visible;
use pinfold_policy::{Origin, PolicyFile};
use pinfold_supervisor::{Location, say};
use pinfold_warden::suggest::Suggestion;
use serde_json::json;

use super::flags::PolicyFlags;
use super::ledger::{find_run, open_ledger};
use super::{Outcome, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the policy that a run here would have, and where each part comes from
    Show {
        #[command(flatten)]
        flags: Box<PolicyFlags>,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Check a policy, and the files that apply with it; exits 1 if one is wrong
    Check {
        /// The policy to check [default: those that always apply]
        #[arg(value_name = "NAME|FILE")]
        name: Option<String>,
        /// The same, as `run` takes it
        #[arg(long, value_name = "NAME|FILE", conflicts_with = "name")]
        policy: Option<String>,
        /// Print the result as a JSON object
        #[arg(long)]
        json: bool,
    },
    /// Print the narrowest policy that would have allowed what a run was refused
    Suggest {
        /// The run; `last` is this workspace's latest
        #[arg(long, value_name = "ID|last", default_value = "last")]
        run: String,
        /// Print the result as a JSON object
        #[arg(long)]
        json: bool,
    },
}

pub fn main(command: Command) -> Outcome {
    match command {
        Command::Show { flags, json } => show(*flags, json),
        Command::Check { name, policy, json } => check(name.or(policy).as_deref(), json),
        Command::Suggest { run, json } => suggest(&run, json),
    }
}

fn suggest(run: &str, as_json: bool) -> Outcome {
    let ledger = open_ledger()?;
    let run = find_run(&ledger, run)?;
    let suggestion = Suggestion::for_run(&ledger, &run)?;
    if suggestion.is_empty() {
        say(format!("run {run} was refused nothing"));
    }
    output::result(as_json, &suggestion, &suggestion.yaml())?;
    Ok(ExitCode::SUCCESS)
}

fn show(flags: PolicyFlags, as_json: bool) -> Outcome {
    let (named, flags) = flags.into_layers();
    let location = Location::here()?;
    let mut policy = location.policy(named.as_deref(), flags)?;
    pinfold_supervisor::allow_registries(&location, &mut policy);
    for line in &policy.notices {
        say(line);
    }
    let parts = policy.parts();
    let width = parts
        .iter()
        .map(|part| part.value.chars().count())
        .filter(|width| *width <= 60)
        .max()
        .unwrap_or(0);
    let mut out = output::stdout();
    for part in parts {
        let origin = part.origin.to_string();
        if as_json {
            output::json_line(
                &mut out,
                &json!({ "key": part.key, "value": part.value, "origin": origin }),
            )?;
        } else {
            writeln!(out, "{:22} {:width$}  {origin}", part.key, visible(&part.value))?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn check(named: Option<&str>, as_json: bool) -> Outcome {
    let location = Location::here()?;
    let checked = location.policy(named, PolicyFile::default()).and_then(|policy| {
        pinfold_supervisor::check_grants(&location, &policy)?;
        for line in &policy.notices {
            say(line);
        }
        let files = policy.layers.iter().filter(|layer| matches!(layer.origin, Origin::File(_)));
        Ok(files.map(|layer| layer.origin.to_string()).collect::<Vec<_>>())
    });
    let mut out = output::stdout();
    match &checked {
        Ok(files) if as_json => {
            output::json_line(&mut out, &json!({ "valid": true, "files": files }))?
        }
        Ok(files) if files.is_empty() => writeln!(out, "ok: no policy file applies here")?,
        Ok(files) => files.iter().try_for_each(|file| writeln!(out, "ok: {file}"))?,
        Err(error) if as_json => {
            output::json_line(&mut out, &json!({ "valid": false, "error": error.to_string() }))?
        }
        Err(_) => {}
    }
    out.flush()?;
    Ok(checked.map(|_| ExitCode::SUCCESS)?)
}
