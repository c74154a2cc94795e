//! Running a command of the user's or the profile's on the host, where it can use what a run must not see.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use zeroize::Zeroizing;

use super::ProfileSetup;
use crate::trusted_host::TrustedHost;

const TIMEOUT: Duration = Duration::from_secs(60);
const LARGEST_OUTPUT: u64 = 256 << 20;
const PAUSE: Duration = Duration::from_millis(10);

/// A shell command. It starts in `/`, and gets nothing that leads to what a run can write.
pub(super) struct OutsideCommand {
    text: String,
    trusted_host: TrustedHost,
    /// What the agent's own settings add to the user's environment.
    variables: Vec<(String, String)>,
    /// Variables that it does not get.
    pub unset: Vec<String>,
}

impl ProfileSetup<'_> {
    pub(super) fn outside_command(&self, text: &str) -> OutsideCommand {
        let trusted_host = self.trusted_host.clone();
        let variables = self.variables.set_by_files();
        let variables =
            variables.filter(|(_, value)| trusted_host.vet(&value.replace(':', " ")).is_ok());
        let variables = variables.map(|(name, value)| (name.clone(), value.clone())).collect();
        OutsideCommand { text: text.into(), trusted_host, variables, unset: Vec::new() }
    }
}

impl OutsideCommand {
    /// What it prints. The error quotes none of that, since it may reach the run.
    pub fn output(&self, arguments: &[&OsStr]) -> Result<Zeroizing<String>, String> {
        self.trusted_host.vet(&self.text).map_err(|error| error.to_string())?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &self.text, "sh"]).args(arguments).envs(self.variables.iter().cloned());
        self.trusted_host.clean_environment(&mut command);
        for name in &self.unset {
            command.env_remove(name);
        }
        // The terminal is the run's: the command neither asks there nor hears its Ctrl-C.
        command.env_remove("GPG_TTY").process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child =
            command.spawn().map_err(|error| format!("it cannot be started ({error})"))?;

        let deadline = Instant::now() + TIMEOUT;
        let stdout = child.stdout.take();
        let (sender, printed) = mpsc::channel();
        let read = move || {
            let mut text = Zeroizing::new(String::new());
            let read = stdout.map(|stdout| stdout.take(LARGEST_OUTPUT).read_to_string(&mut text));
            if let Some(Ok(_)) = read {
                let _ = sender.send(text);
            }
        };
        let reader = std::thread::Builder::new().spawn(read);
        let status = loop {
            match child.try_wait() {
                Ok(Some(status)) => break status,
                Ok(None) if reader.is_ok() && Instant::now() < deadline => {
                    std::thread::sleep(PAUSE)
                }
                _ => {
                    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
                    let _ = child.wait();
                    return Err(format!("it did not end within {} seconds", TIMEOUT.as_secs()));
                }
            }
        };
        if !status.success() {
            return Err(format!("it failed ({status})"));
        }
        let left = deadline.saturating_duration_since(Instant::now());
        printed.recv_timeout(left).map_err(|_| "what it printed cannot be read as text".into())
    }
}
