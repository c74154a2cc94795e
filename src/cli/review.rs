//! `pinfold review`.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use pinfold_ledger::{Event, Kind, Ledger};
use pinfold_policy::text::{counted, listed, visible_path};
use pinfold_supervisor::{Location, confirm, has_colour, prompt, say};
use pinfold_undo::{HeldFile, Kept, Origin, Project, write_patch};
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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Answer {
    Accept,
    Reject,
    Later,
}

pub fn main(args: Args) -> Outcome {
    let (location, project) = open_project()?;
    let held = choose(&location, project.held()?, &args.chosen)?;
    let mut out = output::stdout();
    if args.json {
        list(&mut out, &project, &held)?;
    } else if held.is_empty() {
        say("no file is held in this workspace");
    } else {
        let answer = match (args.accept, args.reject) {
            (true, _) => Some(Answer::Accept),
            (_, true) => Some(Answer::Reject),
            _ if io::stdin().is_terminal() => None,
            _ => Some(Answer::Later),
        };
        review(&mut out, has_colour(&io::stdout()), &project, held, answer)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// Offers to review what a run has just held, if somebody is at its terminal.
pub fn offer(project: &Project, held: Vec<HeldFile>) -> Result<(), Box<dyn Error>> {
    // A question would stop a job in the background.
    let is_in_front = rustix::termios::tcgetpgrp(io::stderr()) == Ok(rustix::process::getpgrp());
    if is_in_front && io::stdin().is_terminal() && confirm("pinfold: review what is held now?")? {
        review(&mut io::stderr(), has_colour(&io::stderr()), project, held, None)?;
    }
    Ok(())
}

/// What a suspended run leaves in its stead.
pub fn watch_as_substitute() -> Outcome {
    Ok(pinfold_undo::watch_as_substitute().map(|()| ExitCode::SUCCESS)?)
}

fn list(out: &mut impl Write, project: &Project, held: &[HeldFile]) -> io::Result<()> {
    for file in held {
        let facts = json!({
            "id": file.id(),
            "path": project.relative(file.path()).to_string_lossy(),
            "run": file.run,
            "origin": file.origin,
            "runs": file.runs(),
            "overwrites_later_change": file.overwrites_later_change(),
            "patch": file.patch(&project.name(file.path())),
        });
        output::json_line(out, &facts)?;
    }
    Ok(())
}

/// Goes through the decisions, and asks about each unless there is an answer `for_all`.
fn review(
    out: &mut impl Write,
    colour: bool,
    project: &Project,
    held: Vec<HeldFile>,
    mut for_all: Option<Answer>,
) -> Result<(), Box<dyn Error>> {
    let ledger = open_ledger()?;
    let decisions = Project::decisions(held);
    let mut waiting = 0;
    for (done, files) in decisions.iter().enumerate() {
        if for_all != Some(Answer::Reject) {
            show(out, colour, project, files)?;
        }
        // A run chooses these files, so they are kept out of the log of a script that accepts anyway.
        if matches!(for_all, None | Some(Answer::Later)) {
            for (name, patch) in project.activated_by(files) {
                writeln!(out, "{name} is already in the project, and would then be obeyed:")?;
                write_patch(out, &patch, colour)?;
            }
        }
        out.flush()?;
        let names: Vec<_> = files.iter().map(|file| project.name(file.path())).collect();
        let names = listed(&names, 3);
        let answer = match for_all {
            Some(answer) => answer,
            None => {
                let (answer, is_for_all) = ask(&names, decisions.len() - done)?;
                if is_for_all {
                    for_all = Some(answer);
                }
                answer
            }
        };
        if answer == Answer::Later {
            waiting += files.len();
            continue;
        }
        // A key in git's config switches the hooks on, so they must be there first.
        let (config, others): (Vec<_>, Vec<_>) = files.iter().partition(|it| it.is_git_config());
        for file in others.into_iter().chain(config) {
            decide(project, &ledger, file, answer == Answer::Accept)?;
        }
        say(format!("{} {names}", if answer == Answer::Accept { "accepted" } else { "rejected" }));
    }
    if waiting > 0 {
        say(format!(
            "{} still held; `pinfold review --accept PATH` or `--reject PATH` decides one",
            counted(waiting, "file")
        ));
    }
    Ok(())
}

/// The answer, and whether it is for all the decisions that are `left`.
fn ask(names: &str, left: usize) -> io::Result<(Answer, bool)> {
    let all = if left > 1 { format!(", accept [all] {left}") } else { String::new() };
    let word = prompt(&format!("{names}: [a]ccept, [r]eject{all} or decide [L]ater?"))?;
    let answer = match word.as_str() {
        "a" | "accept" | "all" | "y" | "yes" => Answer::Accept,
        "r" | "reject" => Answer::Reject,
        _ => Answer::Later,
    };
    Ok((answer, word == "all"))
}

/// Shows the files of one decision. Those that change in the same way are shown once.
fn show(
    out: &mut impl Write,
    colour: bool,
    project: &Project,
    files: &[HeldFile],
) -> io::Result<()> {
    let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for file in files {
        let looks = (file.patch(""), file.runs(), file.overwrites_later_change());
        alike.entry(looks).or_default().push(file);
    }
    let mut alike: Vec<_> = alike.into_iter().collect();
    alike.sort_by_key(|(_, files)| files.first().map(|file| file.path().to_owned()));
    for ((_, runs, overwrites), files) in alike {
        let Some((file, others)) = files.split_first() else { continue };
        let name = project.name(file.path());
        let whose = match file.origin {
            Origin::Run => "held from",
            Origin::Unknown => "of unknown origin and perhaps your own, held during",
        };
        writeln!(out, "{name}, {whose} run {} (id {})\n  {runs}", file.run, file.id())?;
        if !others.is_empty() {
            let names: Vec<_> = others.iter().map(|other| project.name(other.path())).collect();
            writeln!(out, "  the same in {}", names.join(", "))?;
        }
        write_patch(out, &file.patch(&name), colour)?;
        if overwrites {
            writeln!(
                out,
                "The file has changed since then. Accepting overwrites that, and keeps a copy."
            )?;
        }
    }
    Ok(())
}

fn choose(
    location: &Location,
    mut held: Vec<HeldFile>,
    chosen: &[PathBuf],
) -> Result<Vec<HeldFile>, Box<dyn Error>> {
    let chosen: Vec<_> = chosen.iter().zip(locate(location, chosen)).collect();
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
    let name = project.name(file.path());
    if !is_accepted {
        if file.is_staged() {
            say(format!(
                "git still has the rejected {name}, and a checkout or a stash would bring it back; `pinfold undo --run {}` takes it out",
                file.run
            ));
        }
        project.reject(file)?;
        return Ok(());
    }
    match project.accept(file)? {
        Some(Kept::HostsVersion(copy)) => {
            say(format!(
                "{name} had changed since it was held; that version is kept in {}",
                visible_path(copy)
            ));
        }
        Some(Kept::HeldVersion(copy)) => {
            say(format!(
                "{name} keeps your later version; the one that was held is in {}",
                visible_path(copy)
            ));
        }
        None => {}
    }
    Ok(())
}
