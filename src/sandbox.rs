//! Running commands in a sandbox.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use pinfold_policy::text::visible_path;
use pinfold_policy::{Pattern, PolicyFile, places};
use pinfold_supervisor::Location;
use serde_json::json;

use crate::{Error, Layers, LiveSandbox, PROGRAM, Policy};

/// The programs that `pinfold` starts from beside itself.
const SIBLINGS: [&str; 2] = ["pinfold-hub", "pinfold-tools"];
const POLICY_VARIABLE: &str = "PINFOLD_POLICY_LAYERS";

/// Starts sandboxes under one policy.
#[derive(Clone, Debug)]
pub struct Sandbox {
    layers: Layers,
    binary: PathBuf,
    directory: Option<PathBuf>,
    own_code: Vec<PathBuf>,
}

impl Sandbox {
    /// Uses the `pinfold` on `PATH`, in the current directory.
    pub fn new(layers: Layers) -> Self {
        Self { layers, binary: PROGRAM.into(), directory: None, own_code: Vec::new() }
    }

    /// Uses this `pinfold` binary.
    #[must_use]
    pub fn with_binary(self, binary: impl Into<PathBuf>) -> Self {
        Self { binary: binary.into(), ..self }
    }

    /// Starts commands in this directory, and so in its workspace.
    #[must_use]
    pub fn in_directory(self, directory: impl Into<PathBuf>) -> Self {
        Self { directory: Some(directory.into()), ..self }
    }

    /// Names a file or directory that this program loads code from. Like the binary, it is then read-only inside.
    #[must_use]
    pub fn with_own_code(mut self, path: impl Into<PathBuf>) -> Self {
        self.own_code.push(path.into());
        self
    }

    /// What the policy says that has no effect here. A sandbox does not print it.
    pub fn notices(&self) -> Result<Vec<String>, Error> {
        let Policy { notices, readable, writable, .. } =
            self.location()?.policy(Some(&self.layers.argument()), PolicyFile::default())?;
        let missing = readable.into_iter().chain(writable).filter(|path| !path.value.exists());
        let missing = missing
            .map(|path| format!("{} does not exist and grants nothing", visible_path(path.value)));
        Ok(notices.into_iter().chain(missing).collect())
    }

    /// One run of a program, to be started like any other command. It exits as `pinfold run` does.
    /// The policy is in its environment, so it does not start if that is cleared.
    pub fn command(&self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut command = self.pinfold(&["run", "--quiet"]);
        command.arg("--").args(words);
        command
    }

    /// Starts a sandbox that stays up for many calls.
    pub fn live(&self) -> Result<LiveSandbox, Error> {
        LiveSandbox::start(self.pinfold(&["mcp", "serve", "--quiet"]))
    }

    fn location(&self) -> Result<Location, Error> {
        let here = Location::here()?;
        let Some(directory) = &self.directory else { return Ok(here) };
        let directory = places::resolve(directory, &here.directory, &here.dirs.home);
        let workspace = places::workspace_of(&directory, &here.dirs.home).into();
        Ok(Location { directory, workspace, ..here })
    }

    fn pinfold(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        // Every user of the machine can read a command line. If the variable is lost, no run starts.
        command.args(arguments).args(["--policy", &format!("env:{POLICY_VARIABLE}")]);
        command.env(POLICY_VARIABLE, self.guarding_own_code().argument());
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command
    }

    /// Otherwise one command could replace the program that starts the next, as when it is in the project's `.venv`.
    fn guarding_own_code(&self) -> Layers {
        // Where there is no location, no run starts either.
        let Ok(Location { directory, .. }) = self.location() else { return self.layers.clone() };
        let named = Some(&self.binary)
            .filter(|binary| binary.as_os_str().as_encoded_bytes().contains(&b'/'));
        let binary = named.and_then(|binary| binary.canonicalize().ok());
        let siblings =
            binary.iter().flat_map(|binary| SIBLINGS.map(|name| binary.with_file_name(name)));
        let own = self.own_code.iter().cloned().chain(siblings).chain(binary.clone());
        let own = own.filter_map(|path| path.canonicalize().ok());
        let deny = |path: &Path| json!({ "deny": "fs.write", "path": Pattern::literal(&path.to_string_lossy()).as_str() });
        let rules: Vec<_> =
            own.filter(|path| !directory.starts_with(path)).map(|path| deny(&path)).collect();
        self.layers.clone().overlay(json!({ "rules": rules }))
    }
}
