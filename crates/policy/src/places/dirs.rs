//! Where Pinfold keeps its own files.

use std::env;
use std::io;
use std::path::{Path, PathBuf};

use super::{resolve, workspace_id};

/// `$HOME` is missing or relative, so Pinfold's directories cannot be found.
#[derive(Debug, thiserror::Error)]
#[error("HOME is not set to an absolute path; set it to your home directory")]
pub struct NoHome;

/// The XDG directories, or all under `$PINFOLD_HOME`. They need not exist yet. Links are resolved.
#[derive(Clone, Debug)]
pub struct Dirs {
    /// The user's real home directory.
    pub home: PathBuf,
    /// What the user writes: policies and profiles.
    pub config: PathBuf,
    /// What Pinfold writes: the ledger, the vault, snapshots and private homes.
    pub data: PathBuf,
}

impl Dirs {
    /// The XDG directories, or those under `$PINFOLD_HOME` if that is set.
    pub fn from_env() -> Result<Self, NoHome> {
        let root = Path::new("/");
        let variable =
            |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let home = resolve(&variable("HOME").ok_or(NoHome)?, root, root);
        if let Some(own) =
            env::var_os("PINFOLD_HOME").and_then(|path| std::path::absolute(path).ok())
        {
            return Ok(Self::under(home, &resolve(&own, root, root)));
        }
        let xdg = |name, usual| {
            resolve(&variable(name).unwrap_or(home.join(usual)).join("pinfold"), root, root)
        };
        Ok(Self {
            config: xdg("XDG_CONFIG_HOME", ".config"),
            data: xdg("XDG_DATA_HOME", ".local/share"),
            home,
        })
    }

    /// Everything in one directory, as with `$PINFOLD_HOME`.
    pub fn under(home: PathBuf, own: &Path) -> Self {
        Self { home, config: own.to_owned(), data: own.to_owned() }
    }

    /// Holds the user's named policies.
    pub fn policies(&self) -> PathBuf {
        self.config.join("policies")
    }

    /// Holds a directory for each workspace.
    pub fn workspaces(&self) -> PathBuf {
        self.data.join("workspaces")
    }

    /// Where everything about one workspace is kept.
    pub fn for_workspace(&self, workspace: &Path) -> PathBuf {
        self.workspaces().join(workspace_id(workspace))
    }

    /// Whether a resolved path is part of Pinfold's own state.
    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.config)
            || path.starts_with(&self.data)
            || path.starts_with("/etc/pinfold")
    }

    /// Creates a directory, and any missing above it, that only this user can enter.
    pub fn create(directory: &Path) -> io::Result<()> {
        pinfold_plumbing::create_private_directory(directory)
    }
}
