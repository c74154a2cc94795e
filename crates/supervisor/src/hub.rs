//! All that a run knows of the hub: where a login is kept, and the program that does the talking.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, Stdio};

use pinfold_policy::{Dirs, Policy};

use crate::outside::Outside;
use crate::{Setting, sibling};

pub const PROGRAM: &str = "pinfold-hub";
pub const LOGIN_FILE: &str = "login.json";
pub const DEVICE_FILE: &str = "device.json";

pub fn directory(dirs: &Dirs) -> PathBuf {
    dirs.data.join("hub")
}

/// The hub's binary, to be started while a run can write.
pub fn command_beside(setting: &Setting, policy: &Policy) -> io::Result<Command> {
    Ok(shielded(sibling::command(PROGRAM)?, setting, policy))
}

fn shielded(mut command: Command, setting: &Setting, policy: &Policy) -> Command {
    Outside::new(setting, policy).shield(&mut command);
    // Pinfold's own directories can lie in the workspace, where no run sees them.
    let own = ["PINFOLD_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"].into_iter();
    command.envs(own.filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

/// On a machine that has joined a hub, has its asks and ledger carried there until the result is dropped.
pub(crate) fn send_for_courier(setting: &Setting, policy: &Policy) -> Option<ChildStdin> {
    start_courier(setting, policy, || sibling::command(PROGRAM))?.stdin
}

/// The same by any program that takes `device sync`. The courier leaves when its input is closed.
pub fn start_courier(
    setting: &Setting,
    policy: &Policy,
    program: impl FnOnce() -> io::Result<Command>,
) -> Option<Child> {
    directory(&setting.dirs).join(DEVICE_FILE).exists().then_some(())?;
    // In a group of its own, it outlasts a Ctrl-C for long enough to report the run's end.
    let start = |mut courier: Command| {
        courier.args(["device", "sync", "--follow"]).process_group(0);
        courier.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    };
    let started = program().and_then(|courier| start(shielded(courier, setting, policy)));
    started.map_err(|error| setting.notice(sibling::unstarted(PROGRAM, &error))).ok()
}
