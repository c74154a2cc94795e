//! `pinfold log`.

use std::error::Error;
use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::PossibleValuesParser;
use pinfold_ledger::{Entry, Filter, Kind, Ledger, Timestamp, parse_time};
use pinfold_policy::text::{UnknownWord, visible};
use pinfold_policy::{Action, places};
use pinfold_supervisor::{Location, has_colour, say};
use pinfold_warden::screen::Style;

use super::ledger::{find_run, local_time, open_ledger};
use super::{Outcome, output};

const VERDICTS: [&str; 10] =
    ["allow", "ask", "deny", "approved", "denied", "granted", "revoked", "ok", "failed", "timeout"];

#[derive(clap::Args)]
pub struct Args {
    /// Only this run; `last` is this workspace's latest
    #[arg(long, value_name = "ID|last")]
    run: Option<String>,
    /// Only the workspace that holds this directory
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Only this action, such as net.connect, or family, such as net
    #[arg(long)]
    action: Option<String>,
    /// Only this verdict; `deny` is every refusal
    #[arg(long, value_parser = PossibleValuesParser::new(VERDICTS), ignore_case = true)]
    verdict: Option<String>,
    /// Only this kind: start, end, decision, approval, outcome, files or admin
    #[arg(long)]
    kind: Option<Kind>,
    /// From this time: an age such as 2h, a local date or time, or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// How many of the newest matches to print [default: 50 on a terminal, else 1000]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Print every match
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Keep printing events as they are recorded
    #[arg(short, long)]
    follow: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

fn filter(ledger: &Ledger, args: &Args) -> Result<Filter, Box<dyn Error>> {
    let workspace = args.workspace.as_ref().map(|directory| {
        let Location { dirs, directory: here, .. } = Location::here()?;
        let directory = places::resolve(directory, &here, &dirs.home);
        Ok::<_, Box<dyn Error>>(
            places::workspace_of(&directory, &dirs.home).to_string_lossy().into(),
        )
    });
    Ok(Filter {
        kind: args.kind,
        run: args.run.as_deref().map(|run| find_run(ledger, run)).transpose()?,
        workspace: workspace.transpose()?,
        action: args.action.as_ref().map(|action| action.to_ascii_lowercase().replace('_', ".")),
        verdict: args.verdict.as_ref().map(|verdict| verdict.to_ascii_lowercase()),
        since: args.since,
        until: args.until,
        ..Filter::default()
    })
}

pub fn main(args: Args) -> Outcome {
    let ledger = open_ledger()?;
    let mut filter = filter(&ledger, &args)?;
    let watch = args.follow.then(|| ledger.watch()).transpose()?;
    let is_terminal = io::stdout().is_terminal();
    let in_colour = has_colour(&io::stdout());
    let mut out = output::stdout();
    let mut limit = (!args.all).then(|| args.limit.unwrap_or(if is_terminal { 50 } else { 1000 }));
    let mut printed = false;
    loop {
        let last = ledger.head()?.last;
        filter.before = Some(last.saturating_add(1));
        if let Some(limit) = limit.take() {
            let left_out = ledger.nth_newest(&filter, limit)?;
            filter.after = left_out.unwrap_or(0);
            if left_out.is_some() && args.limit.is_none() {
                say(format!("these are the newest {limit} matches; --all prints every one"));
            }
        }
        let mut written = Ok(());
        ledger.each(&filter, |entry| {
            printed = true;
            written = if args.json {
                output::json_line(&mut out, &entry)
            } else {
                writeln!(out, "{}", line(&entry, in_colour))
            };
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        written.and_then(|()| out.flush())?;
        let Some(watch) = &watch else { break };
        filter.after = last;
        watch.wait()?;
    }
    if !printed && args.limit != Some(0) {
        say(nothing_found(filter.action.as_deref()));
    }
    Ok(ExitCode::SUCCESS)
}

/// No match for a misspelt action must not pass for "that never happened".
fn nothing_found(action: Option<&str>) -> String {
    let known: Vec<_> = Action::ALL.iter().map(|action| action.as_str()).collect();
    // Only a request's action is one of a fixed list.
    let is_known = |action: &&str| {
        let family = action.split('.').next().unwrap_or_default();
        known.iter().any(|name| name == action || name.split('.').next() == Some(action))
            || ["run", "files", "secret", "ledger", "limit", "admin"].contains(&family)
    };
    match action.filter(|action| !is_known(action)) {
        Some(action) => format!("no event matches: {}", UnknownWord::new("action", action, &known)),
        None => "no event matches".into(),
    }
}

fn line(entry: &Entry, in_colour: bool) -> String {
    let paint = |style: Style, text: String| if in_colour { style.paint(&text) } else { text };
    let word = entry.verdict.as_deref().unwrap_or(&entry.kind);
    let style = match word {
        "allow" | "approved" | "granted" | "ok" => Style::GREEN,
        "ask" | "timeout" => Style::YELLOW,
        "deny" | "denied" | "revoked" | "failed" => Style::RED,
        _ => Style::BOLD,
    };
    let facts = entry.facts();
    let fact = |pointer| facts.pointer(pointer).and_then(|value| value.as_str());
    let notes = [
        fact("/rule").filter(|_| word != "allow" || fact("/approvals/0").is_some()),
        fact("/reason").filter(|_| word == "failed"),
        fact("/ask").or(fact("/id")).or(fact("/approvals/0")),
        fact("/choice").filter(|choice| *choice != "deny"),
        fact("/by/user"),
        fact("/by/via"),
    ];
    let secrets = facts.pointer("/arguments/secrets").and_then(|names| names.as_array());
    let secrets = secrets.into_iter().flatten().map(|name| name.as_str());
    let notes = notes.into_iter().chain(secrets).flatten().collect::<Vec<_>>().join(", ");
    let run = visible(entry.run.as_deref().unwrap_or("-"));
    format!(
        "{} {} {:13} {}{}",
        paint(Style::DIM, format!("{:>6} {} {run:12}", entry.seq, local_time(entry.time))),
        paint(style, format!("{:8}", visible(word))),
        visible(&entry.action),
        visible(&entry.summary),
        if notes.is_empty() {
            notes
        } else {
            paint(Style::DIM, format!("  [{}]", visible(&notes)))
        },
    )
}
