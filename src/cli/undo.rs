//! `pinfold undo`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use pinfold_ledger::{Event, Kind};
use pinfold_policy::text::{counted, listed};
use pinfold_supervisor::{confirm, has_colour, new_id, say};
use pinfold_undo::{Form, Item, Plan, Project, Style, UndoRequest};
use serde_json::json;

use super::ledger::open_ledger;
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
    /// Go back only to this step; `pinfold diff --list` shows them
    #[arg(long, value_name = "N")]
    step: Option<usize>,
    /// Take back the latest undo
    #[arg(long, conflicts_with_all = ["run", "step"])]
    redo: bool,
    /// Also take back what others changed during the run
    #[arg(long)]
    all: bool,
    /// Restore a file even where somebody's change to it is in the way
    #[arg(long)]
    force: bool,
    /// Also remove the older rebuildable trees that the run wrote in, for good
    #[arg(long)]
    clean: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Only show what would be done
    #[arg(long, short = 'n', conflicts_with = "yes")]
    dry_run: bool,
    /// Print the plan as one JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn main(args: Args) -> Outcome {
    let (location, project) = open_project()?;
    let Args { run, step, redo, all, force, clean, .. } = args;
    let id = new_id()?;
    let mut request =
        UndoRequest { run, redo, step, paths: locate(&location, &args.paths), all, force, clean };
    let mut plan = project.plan(&request, &id)?;
    say(format!("to undo {}", describe(&plan.run)));
    show(&project, &plan, args.json)?;
    if plan.has_unknown {
        say(UNKNOWN_ORIGIN);
    }
    say_what_others_changed(&plan.others, "they stay, unless you add --all");
    let mut waiting = project.held()?;
    waiting.retain(|file| file.run == plan.run.id);
    if !waiting.is_empty() {
        say(format!(
            "undo leaves {} of this run waiting (pinfold review)",
            counted(waiting.len(), "held change")
        ));
    }
    if args.dry_run {
        return Ok(ExitCode::SUCCESS);
    }
    let offered = |plan: &Plan| {
        listed(&plan.offered.iter().map(|path| project.name(path)).collect::<Vec<_>>(), 5)
    };
    if !args.yes && io::stdin().is_terminal() {
        if !plan.is_empty() && !confirm("Undo that?")? {
            return Err("nothing was undone".into());
        }
        if !plan.offered.is_empty()
            && confirm(&format!("Remove {} too? No snapshot can bring that back.", offered(&plan)))?
        {
            request.clean = true;
            plan = project.plan(&request, &id)?;
        }
    } else if !args.yes && !plan.is_empty() {
        return Err("nothing was undone, as there is no terminal to ask in; add --yes".into());
    } else if !plan.offered.is_empty() {
        say(format!("the run also wrote {}; add --clean to remove that for good", offered(&plan)));
    }
    let lost = format!("{} cannot be restored", counted(plan.lost.len(), "path"));
    if plan.is_empty() && plan.lacks_something() {
        return Err(format!("nothing was undone, and {lost}").into());
    } else if plan.is_empty() {
        say(
            "nothing is left to undo in that run; `pinfold diff --list` shows the others, for `pinfold undo --run ID`, and `--redo` takes an undo back",
        );
        return Ok(ExitCode::SUCCESS);
    }

    let items = plan.diff.items();
    let done = plan.diff.headline(&items).unwrap_or_else(|| "files changed".into());
    let files: Vec<_> =
        items.iter().filter(|item| item.is_listed()).map(Item::line).take(200).collect();
    let event = Event::new(Kind::Files, "files.undo", format!("undo: {done}")).run(&plan.run.id);
    open_ledger()?
        .append(event.workspace(&project.workspace).detail(&json!({ "id": id, "files": files })))?;
    let failures = project.undo(&plan)?;
    for (name, why) in &failures {
        say(format!("could not restore {name}: {why}"));
    }
    let again = if redo { "pinfold undo" } else { "pinfold undo --redo" };
    if !failures.is_empty() {
        let failed = counted(failures.len(), "path");
        return Err(format!("undone, but for {failed}; `{again}` takes that back").into());
    }
    if plan.lacks_something() {
        return Err(format!("undone, but {lost}; `{again}` takes that back").into());
    }
    say(format!("undone; `{again}` takes that back"));
    Ok(ExitCode::SUCCESS)
}

fn show(project: &Project, plan: &Plan, as_json: bool) -> io::Result<()> {
    let mut out = output::stdout();
    let items = plan.diff.items();
    let merged = plan
        .merged
        .iter()
        .map(|path| ("merge", project.name(path), "what others changed in it stays"));
    let kept = plan.kept.iter().map(|(name, why)| ("keep", name.clone(), why.as_str()));
    let lost = plan.lost.iter().map(|(path, why)| ("cannot restore", project.name(path), *why));
    let remarks = merged.chain(kept).chain(lost);
    if as_json {
        items.iter().try_for_each(|item| output::json_line(&mut out, item))?;
        plan.diff.git_items().iter().try_for_each(|item| output::json_line(&mut out, item))?;
        let offered =
            plan.offered.iter().map(|path| ("offer", project.name(path), "needs --clean"));
        for (change, path, why) in remarks.chain(offered) {
            output::json_line(&mut out, &json!({ "path": path, "change": change, "why": why }))?;
        }
        return out.flush();
    }
    let style =
        Style { colour: has_colour(&io::stdout()), form: Form::Plan, git: false, refs: true };
    plan.diff.write(&mut out, &items, style)?;
    for (what, name, why) in remarks {
        writeln!(out, "{what} {name}: {why}")?;
    }
    out.flush()
}
