//! All that a run knows of the hub: where a login is kept, and the program that does the talking.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{ChildStdin, Command, Stdio};

use pinfold_policy::Dirs;

use crate::Setting;

const PROGRAM: &str = "pinfold-hub";
pub const LOGIN_FILE: &str = "login.json";
pub const DEVICE_FILE: &str = "device.json";

pub fn directory(dirs: &Dirs) -> PathBuf {
    dirs.data.join("hub")
}

/// The hub's binary, from beside this one and never from `PATH`, where a run may be able to write.
pub fn command() -> io::Result<Command> {
    Ok(Command::new(std::env::current_exe()?.with_file_name(PROGRAM)))
}

pub fn unstarted(error: io::Error) -> String {
    format!("cannot start {PROGRAM}, which must be installed beside pinfold: {error}")
}

/// On a machine that has joined a hub, has its asks and ledger carried there until the result is dropped.
pub(crate) fn send_for_courier(setting: &Setting) -> Option<ChildStdin> {
    directory(&setting.dirs).join(DEVICE_FILE).exists().then_some(())?;
    // In a group of its own, it outlasts a Ctrl-C for long enough to report the run's end.
    let start = |mut courier: Command| {
        courier.args(["device", "sync", "--follow"]).current_dir("/").process_group(0);
        courier.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    };
    command().and_then(start).map_err(|error| setting.notice(unstarted(error))).ok()?.stdin
}
