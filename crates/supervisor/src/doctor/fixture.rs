//! A scratch home and workspace, and Pinfold's own binary run in them.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

/// In every fixture that a run must not see.
pub(super) const CANARY: &str = "pinfold-doctor-canary";

pub(super) struct Fixture {
    _directory: TempDir,
    pub home: PathBuf,
    pub workspace: PathBuf,
}

impl Fixture {
    pub fn new() -> io::Result<Self> {
        let directory = TempDir::with_prefix("pinfold-doctor-")?;
        let home = directory.path().canonicalize()?.join("home");
        let workspace = home.join("project");
        for made in [home.join(".ssh"), workspace.join(".git/hooks")] {
            fs::create_dir_all(made)?;
        }
        fs::write(home.join(".ssh/id_ed25519"), CANARY)?;
        fs::write(workspace.join(".git/HEAD"), "ref: refs/heads/main\n")?;
        fs::write(workspace.join(".git/config"), "[core]\n\tbare = false\n")?;
        Ok(Self { _directory: directory, home, workspace })
    }

    pub fn pinfold(&self, arguments: &[&str]) -> Result<Ran, String> {
        self.pinfold_with(arguments, &[])
    }

    /// What a run that does nothing says with the debug log on.
    pub fn logged_run(&self) -> Result<String, String> {
        let ran = self.pinfold_with(&["run", "true"], &[("PINFOLD_LOG", "debug")])?;
        Ok(String::from_utf8_lossy(&ran.0.stderr).into_owned())
    }

    fn pinfold_with(&self, arguments: &[&str], variables: &[(&str, &str)]) -> Result<Ran, String> {
        let run = || {
            let mut command = Command::new(std::env::current_exe()?);
            command.args(arguments).current_dir(&self.workspace).stdin(Stdio::null()).env_clear();
            command
                .env("HOME", &self.home)
                .env("PATH", "/usr/bin:/bin")
                .env("API_KEY", CANARY)
                .envs(variables.iter().copied())
                .output()
        };
        run().map(Ran).map_err(|error| format!("cannot start pinfold: {error}"))
    }

    pub fn inside(&self, flags: &[&str], script: &str) -> Result<Ran, String> {
        self.pinfold(&[&["run"], flags, &["--", "/bin/sh", "-c", script]].concat())
    }
}

pub(super) struct Ran(Output);

impl Ran {
    pub fn succeeded(&self) -> Result<(), String> {
        let said = String::from_utf8_lossy(&self.0.stderr);
        if self.0.status.success() {
            return Ok(());
        }
        Err(said.trim().trim_start_matches("pinfold: ").to_owned())
    }

    pub fn status(&self) -> Option<i32> {
        self.0.status.code()
    }

    pub fn printed(&self, text: &str) -> bool {
        [&self.0.stdout, &self.0.stderr]
            .iter()
            .any(|stream| String::from_utf8_lossy(stream).contains(text))
    }
}
