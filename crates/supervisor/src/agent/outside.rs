//! Running a command of the user's or the profile's on the host, where it can use what a run must not see.

use std::ffi::OsStr;
use std::process::Command;

use zeroize::Zeroizing;

use super::ProfileSetup;
use crate::credentials::{AfterRun, run_to_end};
use crate::trusted_host::TrustedHost;

const LARGEST_OUTPUT: usize = 256 << 20;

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
        let printed =
            run_to_end(command.env_remove("GPG_TTY"), LARGEST_OUTPUT, AfterRun::LeftToFinish);
        let printed = printed.map_err(|error| format!("it {error}"))?;
        let text = str::from_utf8(&printed).or(Err("what it printed cannot be read as text"))?;
        Ok(text.to_owned().into())
    }
}
