//! `pinfold clean`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use pinfold_ledger::{Event, Kind};
use pinfold_policy::text::{counted, size, visible_path};
use pinfold_supervisor::workspaces::{Claim, Freed, Part, Presence, Stored, Waiting};
use pinfold_supervisor::{Location, confirm, control, say};
use serde_json::json;

use super::ledger::open_ledger;
use super::{Outcome, output};

const PROGRESS_EVERY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// Free this project, and not the deleted ones
    #[arg(long, group = "projects")]
    here: bool,
    /// Also free the projects that are unreachable or unknown, as on a disk that is not mounted
    #[arg(long, group = "projects")]
    missing: bool,
    /// Free every project
    #[arg(long, group = "projects")]
    all: bool,
    /// Free the snapshots, so that no run so far can be undone [default: all three parts]
    #[arg(long)]
    undo: bool,
    /// Free the private home directories, with agents' logins and histories
    #[arg(long)]
    home: bool,
    /// Free what runs added to the package caches
    #[arg(long)]
    caches: bool,
    /// Also drop the held files of projects that are gone, and what cut-off runs have not saved
    #[arg(long)]
    force: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Print one JSON object a project, and free nothing without --yes
    #[arg(long)]
    json: bool,
}

impl Args {
    /// The parts to free of one project, which are none unless it is chosen.
    fn parts(&self, stored: &Stored, location: &Location) -> Vec<Part> {
        let is_chosen = match stored.presence {
            _ if self.here => stored.directory == location.state(),
            Presence::Deleted => true,
            Presence::Unreachable | Presence::Unknown => self.missing || self.all,
            Presence::Exists | Presence::Renamed(_) => self.all,
        };
        let flags = [self.undo, self.home, self.caches];
        let parts = Part::ALL.into_iter().zip(flags);
        parts
            .filter(|(_, flag)| is_chosen && (*flag || !flags.contains(&true)))
            .map(|(part, _)| part)
            .collect()
    }
}

pub fn main(args: Args) -> Outcome {
    if control::is_inside_a_run() {
        return Err("a run cannot see what Pinfold keeps; use this command outside it".into());
    }
    let location = Location::here()?;
    // If this project has moved, that finds its state, which would otherwise look deleted.
    if let Err(error) = Claim::of_existing(&location) {
        say(error);
    }
    let all =
        with_progress("measuring", |at| Stored::all(&location.dirs, |stored| at(name(stored))))?;
    let projects: Vec<_> =
        all.iter().map(|stored| (stored, args.parts(stored, &location))).collect();
    show(&projects, &args)?;
    projects.iter().flat_map(|(stored, parts)| notes(stored, parts, args.force)).for_each(say);

    let mut chosen = projects;
    chosen.retain(|(stored, parts)| {
        let freed = stored.to_free(parts, args.force);
        freed.is_everything || freed.bytes > 0
    });
    if chosen.is_empty() {
        let others = if args.here || args.all {
            ""
        } else {
            "; --here or --all frees projects that still exist"
        };
        say(format!("there is nothing to free{others}"));
        return Ok(ExitCode::SUCCESS);
    }
    if chosen.iter().any(|(stored, _)| stored.presence == Presence::Deleted) {
        say(
            "a project that was moved elsewhere looks deleted until Pinfold is used in it, as with `pinfold diff`",
        );
    }
    let bytes = chosen.iter().map(|(stored, parts)| stored.to_free(parts, args.force).bytes).sum();
    let what = format!("{} of {}", size(bytes), counted(chosen.len(), "project"));
    if !args.yes && (args.json || !io::stdin().is_terminal()) {
        say(format!("nothing was freed; add --yes to free {what}"));
        return Ok(ExitCode::SUCCESS);
    }
    if !args.yes && !confirm(&format!("Free {what}? That cannot be undone."))? {
        say("nothing was freed");
        return Ok(ExitCode::SUCCESS);
    }
    Ok(with_progress("freeing", |at| free(&chosen, args.force, at)))
}

fn free(chosen: &[(&Stored, Vec<Part>)], force: bool, at: &dyn Fn(String)) -> ExitCode {
    let mut status = ExitCode::SUCCESS;
    let mut bytes = 0;
    for (stored, parts) in chosen {
        at(name(stored));
        let why = match stored.free(parts, force) {
            Ok(Some(freed)) => {
                bytes += freed.bytes;
                record(stored, &freed);
                continue;
            }
            Ok(None) => "it has changed or come into use; try again".to_owned(),
            Err(error) => {
                format!("{error}; see what is left in {}", visible_path(&stored.directory))
            }
        };
        say(format!("could not free {}: {why}", name(stored)));
        status = ExitCode::FAILURE;
    }
    say(format!("freed {}", size(bytes)));
    status
}

/// Afterwards, since a full disk is a reason to clean, and may have no room for the event before.
fn record(stored: &Stored, freed: &Freed) {
    let summary = format!("freed {} of {}", in_words(freed), name(stored));
    let event = Event::new(Kind::Admin, "workspace.clean", summary)
        .detail(&json!({ "bytes": freed.bytes }));
    let event = event.workspace(stored.workspace.as_ref().unwrap_or(&stored.directory));
    if let Err(error) = open_ledger().and_then(|ledger| Ok(ledger.append(event)?)) {
        say(error);
    }
}

/// Says once a second which project the work has come to, which it tells by calling its argument.
fn with_progress<T>(doing: &str, work: impl FnOnce(&dyn Fn(String)) -> T) -> T {
    let (sender, receiver) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut project = String::new();
            let mut last = Instant::now();
            loop {
                match receiver.recv_timeout(PROGRESS_EVERY.saturating_sub(last.elapsed())) {
                    Ok(next) => project = next,
                    Err(RecvTimeoutError::Timeout) => {
                        say(format!("{doing} {project}…"));
                        last = Instant::now();
                    }
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        });
        work(&move |project| _ = sender.send(project))
    })
}

fn name(stored: &Stored) -> String {
    visible_path(stored.workspace.as_ref().unwrap_or(&stored.directory))
}

fn in_words(freed: &Freed) -> String {
    let parts: Vec<_> = freed.parts.iter().map(|part| part.as_str()).collect();
    if freed.is_everything { "everything".into() } else { parts.join(",") }
}

fn show(projects: &[(&Stored, Vec<Part>)], args: &Args) -> io::Result<()> {
    let mut out = output::stdout();
    if !args.json && !projects.is_empty() {
        writeln!(
            out,
            "{:<11} {:>8} {:>8} {:>8}  {:<16}  PROJECT",
            "STATUS", "UNDO", "HOME", "CACHES", "TO FREE"
        )?;
    }
    for (stored, parts) in projects {
        let freed = stored.to_free(parts, args.force);
        if args.json {
            let line = json!({
                "project": stored.workspace.as_ref().map(|path| path.to_string_lossy()),
                "directory": stored.directory.to_string_lossy(),
                "status": stored.presence.as_str(),
                "in_use": stored.is_in_use,
                "bytes": stored.sizes,
                "waiting": stored.waiting,
                "bytes_to_free": freed.bytes,
            });
            output::json_line(&mut out, &line)?;
        } else {
            let status = if stored.is_in_use { "in use" } else { stored.presence.as_str() };
            let [undo, home, caches] = Part::ALL.map(|part| size(stored.sizes.of(part)));
            let to_free = if freed.parts.is_empty() { "-".into() } else { in_words(&freed) };
            writeln!(
                out,
                "{status:<11} {undo:>8} {home:>8} {caches:>8}  {to_free:<16}  {}",
                name(stored)
            )?;
        }
    }
    out.flush()
}

/// What the table does not say of a project, and the user should know before answering.
fn notes(stored: &Stored, parts: &[Part], force: bool) -> Vec<String> {
    let name = name(stored);
    let mut notes = Vec::new();
    let then = if parts.is_empty() { "; --missing frees it" } else { "" };
    match &stored.presence {
        Presence::Unreachable => {
            notes.push(format!("{name} is not there, but its disk may only be unmounted{then}"))
        }
        Presence::Unknown => {
            notes.push(format!("nothing on record says which project {name} is for{then}"))
        }
        Presence::Renamed(path) => notes.push(format!("{name} is now {}", visible_path(path))),
        Presence::Exists | Presence::Deleted => {}
    }
    let freed = stored.to_free(parts, force);
    let by_force = stored.to_free(parts, true);
    if stored.is_in_use && !parts.is_empty() {
        notes.push(format!("{name} is in use, and is left alone"));
    } else if by_force != stored.to_free(parts, false) {
        let at_stake = if by_force.is_everything {
            stored.waiting
        } else {
            Waiting { cut_off_runs: stored.waiting.cut_off_runs, ..Waiting::default() }
        };
        let fate = match (freed == by_force, &stored.presence) {
            (true, _) => "that goes too",
            (false, Presence::Exists) => {
                "its snapshots stay until `pinfold diff` there has closed the run"
            }
            (false, _) => "that stays, unless you add --force",
        };
        notes.push(format!("{name} has {}; {fate}", waiting_in_words(at_stake)));
    }
    notes
}

fn waiting_in_words(waiting: Waiting) -> String {
    let kinds = [
        (waiting.held_files, "held file", " to review"),
        (waiting.cut_off_runs, "cut-off run", " with unsaved work"),
        (waiting.kept_edits, "edit", " to masked files"),
    ];
    let present = kinds.into_iter().filter(|(count, ..)| *count > 0);
    present.map(|(count, noun, rest)| counted(count, noun) + rest).collect::<Vec<_>>().join(" and ")
}
