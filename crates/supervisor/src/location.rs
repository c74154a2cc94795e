//! Where and under what name a run takes place, and what its parts put inside.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use pinfold_ledger::Ledger;
use pinfold_policy::{Dirs, Policy, PolicyFile, Sources, places};
use pinfold_sandbox::Mount;

use crate::home_listing::HomeListing;
use crate::trusted_host::Trust;
use crate::{Ask, RunError, Warden, WardenOptions, say};

/// Where a command of Pinfold's takes place.
#[derive(Clone, Debug)]
pub struct Location {
    /// The user's home, and Pinfold's directories.
    pub dirs: Dirs,
    /// The current directory, where a command starts.
    pub directory: PathBuf,
    /// The top of the project, which a run can write.
    pub workspace: PathBuf,
    /// Whether to keep notices and the closing summary back.
    pub quiet: bool,
    /// Who has a home directory and caches of its own here, such as a wrapped MCP server.
    pub tenant: Option<String>,
    /// Shared by all that take place here.
    pub trust: Arc<Trust>,
    /// What the home directory lacked when the run began to start.
    pub home_listing: Arc<HomeListing>,
}

impl Location {
    /// From this process's directory and environment.
    pub fn here() -> Result<Self, RunError> {
        let dirs = Dirs::from_env()?;
        let directory =
            std::env::current_dir().map_err(RunError::system("find the current directory"))?;
        let workspace = places::workspace_of(&directory, &dirs.home).to_owned();
        Ok(Self {
            dirs,
            directory,
            workspace,
            quiet: false,
            tenant: None,
            trust: Arc::default(),
            home_listing: Arc::default(),
        })
    }

    /// The policy for this place. Paths among the flags start at the current directory.
    pub fn policy(&self, named: Option<&str>, mut flags: PolicyFile) -> Result<Policy, RunError> {
        self.anchor(&mut flags);
        Ok(Policy::load(Sources { dirs: &self.dirs, workspace: &self.workspace, named, flags })?)
    }

    /// A warden for this workspace that stands in no run.
    pub(crate) fn warden(&self, policy: Policy, ask: Ask) -> Result<Warden, RunError> {
        let ledger = Ledger::of_user(&self.dirs)?;
        let options = WardenOptions { run: None, workspace: self.workspace.clone(), ask };
        Ok(Warden::new(Arc::new(policy), Arc::new(ledger), options))
    }

    /// Makes the paths that flags grant independent of the current directory. No link is followed.
    pub fn anchor(&self, flags: &mut PolicyFile) {
        let sandbox = &mut flags.sandbox;
        let paths = sandbox.allow_fs_read.iter_mut().chain(&mut sandbox.allow_fs_write);
        for path in paths.filter(|path| !path.starts_with("~")) {
            *path = path_from(&self.directory, path);
        }
    }

    /// Where everything about this workspace is kept.
    pub fn state(&self) -> PathBuf {
        self.dirs.for_workspace(&self.workspace)
    }

    /// A path from the current directory, with its links followed.
    pub(crate) fn resolve(&self, path: &Path) -> PathBuf {
        if path == self.directory || path == "." {
            return self.directory.clone();
        }
        places::resolve(path, &self.directory, &self.dirs.home)
    }

    /// Where the home directory and the caches that a run sees are kept.
    pub fn private(&self) -> PathBuf {
        let state = self.state();
        self.tenant.as_ref().map(|tenant| state.join("tenants").join(tenant)).unwrap_or(state)
    }

    /// A program's path from the current directory.
    pub fn program_path(&self, program: &OsStr) -> PathBuf {
        path_from(&self.directory, program.as_ref())
    }

    /// Prints a message, unless it is to be quiet.
    pub fn notice(&self, message: impl Display) {
        if !self.quiet {
            say(message);
        }
    }
}

/// Leading `..` are taken off `directory` here, so that the path does not pass through the workspace, and no link
/// is followed.
pub(crate) fn path_from(directory: &Path, relative: &Path) -> PathBuf {
    let mut path = directory.to_owned();
    for part in relative.components().filter(|part| *part != Component::CurDir) {
        if part == Component::ParentDir && directory.starts_with(&path) {
            path.pop();
        } else {
            path.push(part);
        }
    }
    path
}

/// What the parts of a run add to the sandbox. Later entries win.
#[derive(Debug, Default)]
pub(crate) struct Additions {
    pub mounts: Vec<Mount>,
    /// Mounts over files of the host, which are made again when the host replaces a file. They follow `mounts`.
    pub covers: Vec<Mount>,
    pub env: Vec<(OsString, OsString)>,
}

impl Additions {
    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.env.push((name.into(), value.into()));
    }
}
