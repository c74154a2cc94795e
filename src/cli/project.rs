//! What the commands about a workspace's files share.

use std::error::Error;
use std::path::PathBuf;

use pinfold_ledger::Timestamp;
use pinfold_policy::{PolicyFile, places};
use pinfold_supervisor::workspaces::Claim;
use pinfold_supervisor::{Location, say};
use pinfold_undo::{Diff, Project, RunSummary};
use pinfold_warden::brief;

use super::ledger::local_time;

/// The workspace that this process is in, once any run that was cut off there has been seen to.
pub fn open_project() -> Result<(Location, Project), Box<dyn Error>> {
    if pinfold_supervisor::control::is_inside_a_run() {
        return Err(
            "a run cannot see its own snapshots or held files; use this command outside it".into(),
        );
    }
    let location = Location::here()?;
    // The claim lasts until this process ends.
    std::mem::forget(Claim::of_existing(&location)?);
    // A policy that no longer loads must not stand between the user and undo.
    let project =
        location.project(&location.policy(None, PolicyFile::default()).unwrap_or_default());
    for line in project.recover()? {
        say(line);
    }
    Ok((location, project))
}

/// Paths as the user typed them. The last name is not followed, since a link is a file like any other here.
pub fn locate(location: &Location, paths: &[PathBuf]) -> Vec<PathBuf> {
    let resolve = |path| places::resolve(path, &location.directory, &location.dirs.home);
    let locate = |path| {
        let spelt: PathBuf = location.directory.join(path).components().collect();
        // Or a link that the run put in place of a directory would lead the name astray.
        let is_plain =
            spelt.starts_with(&location.workspace) && !spelt.iter().any(|name| name == "..");
        if is_plain { spelt } else { resolve(path) }
    };
    paths.iter().map(PathBuf::as_path).map(locate).collect()
}

pub const UNKNOWN_ORIGIN: &str =
    "it is not known who made these changes, so some may be yours; `pinfold doctor` says why";

/// Lists them apart from the run's own, on stderr.
pub fn say_what_others_changed(others: &Diff, advice: &str) {
    let lines = others.brief_lines(30);
    if !lines.is_empty() {
        say(format!("others changed these meanwhile; {advice}\n{}", lines.join("\n")));
    }
}

pub fn describe(run: &RunSummary) -> String {
    let started = local_time(Timestamp::from_second(run.started).unwrap_or_default());
    let note = if run.crashed { " (cut off)" } else { "" };
    format!("{}  {started}  {}{note}", run.id, brief(&run.command))
}
