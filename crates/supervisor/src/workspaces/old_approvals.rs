//! Turning the approvals that Pinfold 0.1.0 kept in a workspace's state into grants.
//!
//! A file is removed only once its grant is stored, and storing that again changes nothing.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use pinfold_ledger::{Approver, Covers, Digests, FOR_GOOD, Hash, Ledger, Pin, STANDING};
use pinfold_plumbing::disk;
use pinfold_policy::{Action, Dirs};
use serde::Deserialize;

use super::inventory::workspace_of_state;
use crate::RunError;

/// In a wrapped server's own state. It says that the server has had its first use, and allows nothing.
pub const PINNED_FILE: &str = "pinned";

/// A file for each accepted MCP server, named by the hash of its request and holding its name.
const SERVERS: &str = "servers";
const PINS: &str = "pins.json";

#[derive(Deserialize)]
struct OldPins {
    version: u32,
    /// By the hash of the command.
    commands: BTreeMap<String, OldPin>,
}

#[derive(Deserialize)]
struct OldPin {
    instructions: Option<Digests>,
    tools: Option<Digests>,
}

/// Migrates the approvals of every workspace.
pub fn migrate_all_approvals(dirs: &Dirs, ledger: &Ledger) -> Result<(), RunError> {
    for state in entries(&dirs.workspaces()) {
        let has_any = state.join(SERVERS).exists() || !old_pins(&state).is_empty();
        if has_any && let Some(workspace) = workspace_of_state(dirs, &state) {
            migrate_approvals(&state, &workspace, ledger)?;
        }
    }
    Ok(())
}

/// Migrates the approvals in the state directory of one workspace.
pub fn migrate_approvals(state: &Path, workspace: &Path, ledger: &Ledger) -> Result<(), RunError> {
    let workspace = workspace.to_string_lossy();
    let by = Approver::this_user("upgrade");
    let servers = state.join(SERVERS);
    if let Ok(turn) = File::open(&servers) {
        turn.lock().map_err(RunError::state(&servers))?;
        for file in entries(&servers) {
            let target = fs::read_to_string(&file).map_err(RunError::state(&file))?;
            let hash = file.file_name().unwrap_or_default().to_string_lossy().into();
            let covers = Covers::Request { action: Action::McpConnect, target, hash };
            ledger.grant(covers, workspace.to_string(), STANDING, &by)?;
            fs::remove_file(&file).map_err(RunError::state(&file))?;
        }
        let _ = fs::remove_dir(&servers);
    }
    for (server, directory) in old_pins(state) {
        let file = directory.join(PINS);
        let turn = File::open(&directory).map_err(RunError::state(&directory))?;
        turn.lock().map_err(RunError::state(&directory))?;
        for pin in read_pins(&file, &server).map_err(RunError::state(&file))? {
            ledger.grant(Covers::Pinned(pin), workspace.to_string(), FOR_GOOD, &by)?;
        }
        File::create(directory.join(PINNED_FILE)).map_err(RunError::state(&directory))?;
        match fs::remove_file(&file) {
            Err(error) if !disk::is_absent(&error) => return Err(RunError::state(&file)(error)),
            _ => {}
        }
    }
    Ok(())
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    disk::names(directory).unwrap_or_default().iter().map(|name| directory.join(name)).collect()
}

/// The name and the directory of each wrapped server that has such a file.
fn old_pins(state: &Path) -> Vec<(String, PathBuf)> {
    let named = |directory: PathBuf| {
        let server = directory.file_name()?.to_str()?.strip_prefix("mcp-")?.to_owned();
        Some((server, directory))
    };
    let tenants = entries(&state.join("tenants")).into_iter();
    tenants.filter(|directory| directory.join(PINS).exists()).filter_map(named).collect()
}

/// A damaged file holds no pin, so its server is asked about. Another process may have migrated the file already.
fn read_pins(file: &Path, server: &str) -> io::Result<Vec<Pin>> {
    let bytes = match fs::read(file) {
        Err(error) if disk::is_absent(&error) => return Ok(Vec::new()),
        read => read?,
    };
    let Ok(OldPins { version: 1, commands }) = serde_json::from_slice(&bytes) else {
        return Ok(Vec::new());
    };
    let pin = |(digest, OldPin { instructions, tools }): (String, OldPin)| {
        let digest: Hash = serde_json::from_value(digest.into()).ok()?;
        Some(Pin { instructions, tools, ..Pin::new(server, digest) })
    };
    Ok(commands.into_iter().filter_map(pin).collect())
}
