//! Finding the state of a workspace that was renamed or moved, and bringing the paths in it up to date.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use pinfold_ledger::{Event, Filter, Kind, Ledger};
use pinfold_plumbing::disk;
use pinfold_policy::text::visible_path;
use pinfold_policy::{Dirs, Policy};
use pinfold_undo::Unfinished;
use serde_json::json;

use super::marker::{Identity, Marker, MarkerFile};
use crate::{Location, RunError, credentials};

/// The action in the ledger. Its workspace is the old path.
const MOVED: &str = "workspace.move";
const MAX_MOVES: usize = 100;

/// Lets one process at a time adopt, so that runs which start together do not take each other for old ones.
fn take_turn(dirs: &Dirs) -> Result<File, RunError> {
    let turn = File::open(dirs.workspaces()).and_then(|file| file.lock().map(|()| file));
    turn.map_err(RunError::state(dirs.workspaces()))
}

/// For a workspace with no state: takes over that of the very same directory under another name, if there is one.
/// Says whether the workspace has state now. [`finish`] must follow.
pub fn begin(location: &Location, identity: Identity) -> Result<bool, RunError> {
    let workspaces = location.dirs.workspaces();
    if !workspaces.exists() {
        return Ok(false);
    }
    let _turn = take_turn(&location.dirs)?;
    let state = location.state();
    if state.exists() {
        return Ok(true);
    }
    for name in disk::names(&workspaces).unwrap_or_default() {
        let old_state = workspaces.join(name);
        let Ok(file) = MarkerFile::open(&old_state) else { continue };
        let Ok(Some(mut marker)) = file.read() else { continue };
        // A directory that is mounted in a second place has not moved.
        let has_left = || marker.path == location.workspace || !identity.is_at(&marker.path);
        if marker.identity != identity || !identity.is_at(&location.workspace) || !has_left() {
            continue;
        }
        // Starting afresh instead would forget for good which files were masked and what is held.
        if file.is_locked() || Unfinished::in_state(&old_state).live_runs > 0 {
            return Err(RunError::MovedInUse(marker.path));
        }
        if !file.is_in_place() {
            continue;
        }
        // The old path is on record until all that holds it has been rewritten, whenever this process is killed.
        marker.former.push(std::mem::replace(&mut marker.path, location.workspace.clone()));
        let moved = file.write(&marker).and_then(|()| fs::rename(&old_state, &state));
        return moved.map(|()| true).map_err(RunError::state(&old_state));
    }
    Ok(false)
}

/// Rewrites the former paths of a workspace in its state, and then the marker.
pub fn finish(location: &Location, file: &MarkerFile, wanted: &Marker) -> Result<(), RunError> {
    let _turn = take_turn(&location.dirs)?;
    let former = file.read()?.map(|marker| marker.former).unwrap_or_default();
    let new = &location.workspace;
    for old in former.iter().filter(|old| *old != new) {
        credentials::rebase_masks(location, old)?;
        location.project(&Policy::default()).rebase(old)?;
        let summary = format!("{} is now {}", visible_path(old), visible_path(new));
        let event = Event::new(Kind::Admin, MOVED, &summary).workspace(old);
        let ledger = Ledger::of_user(&location.dirs)?;
        ledger.move_grants(&old.to_string_lossy(), &new.to_string_lossy())?;
        ledger.append(event.detail(&json!({ "to": new.to_string_lossy() })))?;
        location
            .notice(format_args!("{summary}; its runs, held files and private home came along"));
    }
    file.write(wanted).map_err(RunError::state(location.state()))
}

/// Where the workspace is now in which a run took place, given the path and the run that the ledger names.
pub fn present_path(dirs: &Dirs, workspace: &Path, run: &str) -> Result<PathBuf, RunError> {
    let ledger = Ledger::of_user(dirs)?;
    let mut path = workspace.to_owned();
    let of_run = Filter { run: Some(run.into()), kind: Some(Kind::Start), ..Filter::default() };
    let mut after = ledger.page(&of_run, 1)?.entries.pop().map_or(0, |start| start.seq);
    for _ in 0..MAX_MOVES {
        let workspace = Some(path.to_string_lossy().into());
        let moves = Filter { action: Some(MOVED.into()), workspace, after, ..Filter::default() };
        let Some(next) = ledger.page(&moves, MAX_MOVES)?.entries.pop() else { break };
        let detail: Option<serde_json::Value> =
            next.detail.and_then(|detail| serde_json::from_str(detail.get()).ok());
        let Some(to) = detail.as_ref().and_then(|detail| detail.get("to")?.as_str()) else { break };
        path = to.into();
        after = next.seq;
    }
    Ok(path)
}
