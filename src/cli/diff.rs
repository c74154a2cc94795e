//! `pinfold diff`.

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use pinfold_policy::PolicyFile;
use pinfold_policy::text::visible;
use pinfold_supervisor::workspaces::present_path;
use pinfold_supervisor::{Location, has_colour, say};
use pinfold_undo::{Diff, Form, Project, RunSummary, Style};
use serde_json::json;

use super::project::{UNKNOWN_ORIGIN, describe, locate, open_project, say_what_others_changed};
use super::{Outcome, output};

#[derive(clap::Args)]
pub struct Args {
    /// Only these files and directories
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A run or an undo, by the start of its id [default: the latest run]
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Only what changed from this step on
    #[arg(long, value_name = "N")]
    step: Option<usize>,
    /// List the files, without their patches
    #[arg(long, visible_alias = "stat", group = "what")]
    summary: bool,
    /// List this workspace's runs and their steps
    #[arg(long, group = "what", conflicts_with_all = ["paths", "run", "step"])]
    list: bool,
    /// List what the snapshots leave out
    #[arg(long, group = "what", conflicts_with_all = ["paths", "step"])]
    left_out: bool,
    /// Also what others changed during the run
    #[arg(long, conflicts_with_all = ["list", "left_out"])]
    all: bool,
    /// Show git's own files one by one
    #[arg(long)]
    git: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn main(args: Args) -> Outcome {
    let (location, project) = open_project()?;
    let mut out = output::stdout();
    if args.list {
        list(&project, args.json, &mut out)?;
    } else if args.left_out {
        for (path, why) in project.left_out(args.run.as_deref())? {
            if args.json {
                let path = project.relative(&path).to_string_lossy();
                output::json_line(&mut out, &json!({ "path": path, "why": why }))?;
            } else {
                writeln!(out, "{} ({why})", project.name(&path))?;
            }
        }
    } else {
        let (run, diff) = project.diff(args.run.as_deref(), args.step, args.all)?;
        changes(&args, &locate(&location, &args.paths), &run, &diff, &mut out)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn list(project: &Project, as_json: bool, out: &mut impl Write) -> Result<(), Box<dyn Error>> {
    for run in project.runs()? {
        if as_json {
            output::json_line(out, &run)?;
            continue;
        }
        writeln!(out, "{}", describe(&run))?;
        for (number, step) in (1..).zip(&run.steps) {
            writeln!(out, "  step {number}, before: {}", visible(step))?;
        }
    }
    Ok(())
}

fn changes(
    args: &Args,
    paths: &[PathBuf],
    run: &RunSummary,
    diff: &Diff,
    out: &mut impl Write,
) -> Result<(), Box<dyn Error>> {
    let mut items = diff.items();
    items.retain(|item| {
        paths.is_empty() || paths.iter().any(|path| item.location.starts_with(path))
    });
    let git = args.git || paths.iter().any(|path| path.iter().any(|name| name == ".git"));
    if args.json {
        for item in items.iter().filter(|item| git || !item.git) {
            let mut line = serde_json::to_value(item)?;
            if let Some(fields) = line.as_object_mut().filter(|_| !args.summary) {
                fields.insert("patch".into(), diff.patch(item)?.into());
            }
            output::json_line(out, &line)?;
        }
        for item in diff.git_items().iter().filter(|_| git) {
            output::json_line(out, item)?;
        }
        return Ok(());
    }
    let refs = git || paths.is_empty();
    let headline = diff.headline(&items).filter(|_| refs || !items.is_empty());
    let headline = headline.unwrap_or_else(|| match paths {
        [] => "nothing changed; `pinfold diff --list` shows the other runs".into(),
        _ => "nothing changed there".into(),
    });
    say(format!("run {}\n{headline}", describe(run)));
    if items.iter().any(|item| item.origin_unknown && !item.git) {
        say(UNKNOWN_ORIGIN);
    }
    let form = if args.summary { Form::List } else { Form::Patches };
    let style = Style { colour: has_colour(&io::stdout()), form, git, refs };
    diff.write(out, &items, style)?;
    out.flush()?;
    if let Some(others) = diff.others().filter(|_| paths.is_empty()) {
        say_what_others_changed(others, "`pinfold diff --all` shows that too");
    }
    Ok(())
}

/// A run's changes as plain text, for the console.
pub fn as_text(run: &pinfold_console::RunAt) -> Result<String, Box<dyn Error>> {
    const MOST_BYTES: usize = 4 << 20;
    let here = Location::here()?;
    let workspace = present_path(&here.dirs, run.workspace.as_ref(), run.run)?;
    let location = Location { workspace, ..here };
    let project =
        location.project(&location.policy(None, PolicyFile::default()).unwrap_or_default());
    project.recover()?;
    let (_, diff) = project.diff(Some(run.run), None, false)?;
    let mut room = io::Cursor::new(vec![0; MOST_BYTES].into_boxed_slice());
    let style = Style { colour: false, form: Form::Patches, git: false, refs: true };
    let of_others = diff.others().map(|others| others.brief_lines(200)).unwrap_or_default();
    let written =
        diff.write(&mut room, &diff.items(), style).and_then(|()| match of_others.as_slice() {
            [] => Ok(()),
            lines => writeln!(
                room,
                "\nOthers changed these meanwhile, and undo leaves them:\n  {}",
                lines.join("\n  ")
            ),
        });
    let text =
        String::from_utf8_lossy(room.get_ref().get(..room.position() as usize).unwrap_or_default());
    match written {
        Err(error) if error.kind() == io::ErrorKind::WriteZero => {
            Ok(format!("{text}\n… `pinfold diff --run {}` has the rest", run.run))
        }
        written => Ok(written.map(|()| text.into_owned())?),
    }
}
