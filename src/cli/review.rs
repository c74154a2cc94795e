//! `pinfold review`.

use std::error::Error;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use pinfold_ledger::{Event, Kind, Ledger};
use pinfold_policy::text::{counted, visible_path};
use pinfold_supervisor::{Setting, has_colour, prompt, say};
use pinfold_undo::{HeldFile, Project, write_patch};
use serde_json::json;

use super::ledger::open_ledger;
use super::project::{locate, open_project};
use super::{Outcome, output};

#[derive(clap::Args)]
pub struct Args {
    /// Held files, by path or id [default: all]
    #[arg(value_name = "PATH|ID")]
    chosen: Vec<PathBuf>,
    /// Give the host the change, without asking
    #[arg(long, group = "answer")]
    accept: bool,
    /// Throw the change away, without asking
    #[arg(long, group = "answer")]
    reject: bool,
    /// Print one JSON object a line, and ask nothing
    #[arg(long, group = "answer")]
    json: bool,
}

pub fn main(args: Args) -> Outcome {
    let (setting, project) = open_project()?;
    let held = choose(&setting, project.held()?, &args.chosen)?;
    let is_asking = !(args.accept || args.reject || args.json) && io::stdin().is_terminal();
    let (mut out, mut waiting, ledger) = (output::stdout(), 0, open_ledger()?);
    for file in &held {
        let name = project.name(file.path());
        let (patch, overwrites) = (file.patch(&name), file.overwrites_later_change());
        if args.json {
            let path = project.relative(file.path()).to_string_lossy();
            let facts = json!({ "id": file.id(), "path": path, "run": file.run, "overwrites_later_change": overwrites, "patch": patch });
            output::json_line(&mut out, &facts)?;
            continue;
        }
        if !args.reject {
            writeln!(out, "{name}, held from run {} (id {})", file.run, file.id())?;
            write_patch(&mut out, &patch, has_colour(&io::stdout()))?;
            if overwrites {
                writeln!(out, "The file has changed since then, and accepting overwrites that.")?;
            }
            out.flush()?;
        }
        let answer = if is_asking {
            prompt(&format!("{name}: [a]ccept, [r]eject or decide [L]ater?"))?
        } else {
            String::new()
        };
        if args.accept || matches!(answer.as_str(), "a" | "accept" | "y" | "yes") {
            decide(&project, &ledger, file, true)?;
        } else if args.reject || matches!(answer.as_str(), "r" | "reject") {
            decide(&project, &ledger, file, false)?;
        } else {
            waiting += 1;
        }
    }
    out.flush()?;
    if waiting > 0 {
        say(format!(
            "{} still held; `pinfold review --accept PATH` or `--reject PATH` decides one",
            counted(waiting, "file")
        ));
    } else if held.is_empty() && !args.json {
        say("no file is held in this workspace");
    }
    Ok(ExitCode::SUCCESS)
}

/// What a suspended run leaves in its stead.
pub fn stand_guard() -> Outcome {
    Ok(pinfold_undo::stand_guard().map(|()| ExitCode::SUCCESS)?)
}

fn choose(
    setting: &Setting,
    mut held: Vec<HeldFile>,
    chosen: &[PathBuf],
) -> Result<Vec<HeldFile>, Box<dyn Error>> {
    let chosen: Vec<_> = chosen.iter().zip(locate(setting, chosen)).collect();
    let names = |(word, path): &(&PathBuf, PathBuf), file: &HeldFile| {
        file.path().starts_with(path) || **word == file.id()
    };
    if let Some((word, _)) =
        chosen.iter().find(|choice| !held.iter().any(|file| names(choice, file)))
    {
        return Err(format!(
            "nothing is held as {}; `pinfold review` lists what is",
            visible_path(word)
        )
        .into());
    }
    held.retain(|file| chosen.is_empty() || chosen.iter().any(|choice| names(choice, file)));
    Ok(held)
}

fn decide(
    project: &Project,
    ledger: &Ledger,
    file: &HeldFile,
    is_accepted: bool,
) -> Result<(), Box<dyn Error>> {
    let (verdict, did) = if is_accepted { ("allow", "accepted") } else { ("deny", "rejected") };
    let summary = format!("{did} {}", project.name(file.path()));
    let event =
        Event::new(Kind::Approval, "files.review", &summary).run(&file.run).verdict(verdict);
    ledger.append(event.workspace(&project.workspace).detail(&json!({ "id": file.id() })))?;
    if is_accepted {
        project.accept(file)?
    } else {
        project.reject(file)?
    }
    say(summary);
    Ok(())
}
