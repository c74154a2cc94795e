//! All that a run knows of the hub: where a login is kept, and the program that does the talking.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, Stdio};

use pinfold_policy::{Dirs, Policy};

use crate::trusted_host::TrustedHost;
use crate::{Location, sibling};

/// The program that has the hub's commands.
pub const PROGRAM: &str = "pinfold-hub";
/// In [`directory`], once the user has logged in to a hub.
pub const LOGIN_FILE: &str = "login.json";
/// In [`directory`], once this machine has joined a hub.
pub const DEVICE_FILE: &str = "device.json";

/// Where this machine keeps what it knows of its hub.
pub fn directory(dirs: &Dirs) -> PathBuf {
    dirs.data.join("hub")
}

/// The hub's binary, to be started while a run can write.
pub fn command_beside(location: &Location, policy: &Policy) -> io::Result<Command> {
    Ok(with_clean_environment(sibling::command(PROGRAM)?, location, policy))
}

fn with_clean_environment(mut command: Command, location: &Location, policy: &Policy) -> Command {
    TrustedHost::new(location, policy).clean_environment(&mut command);
    // Pinfold's own directories can lie in the workspace, where no run sees them.
    let own = ["PINFOLD_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"].into_iter();
    command.envs(own.filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

/// On a machine that has joined a hub, has its asks and ledger carried there until the result is dropped.
pub(crate) fn sync_during_run(location: &Location, policy: &Policy) -> Option<ChildStdin> {
    start_sync(location, policy, || sibling::command(PROGRAM))?.stdin
}

/// The same by any program that takes `device sync`. The sync process leaves when its input is closed.
pub fn start_sync(
    location: &Location,
    policy: &Policy,
    program: impl FnOnce() -> io::Result<Command>,
) -> Option<Child> {
    if !directory(&location.dirs).join(DEVICE_FILE).exists() {
        return None;
    }
    // In a group of its own, it outlasts a Ctrl-C for long enough to report the run's end.
    let start = |mut hub_sync: Command| {
        hub_sync.args(["device", "sync", "--follow"]).process_group(0);
        hub_sync.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    };
    let started =
        program().and_then(|hub_sync| start(with_clean_environment(hub_sync, location, policy)));
    started.map_err(|error| location.notice(sibling::unstarted(PROGRAM, &error))).ok()
}
