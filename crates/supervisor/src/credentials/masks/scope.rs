//! Where secrets are looked for: in every granted directory, but for what the policy shows by name or hides.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_plumbing::disk::Dir;
use pinfold_policy::{Policy, places};
use pinfold_sandbox::{Content, Mount};
use pinfold_undo::Mode;
use pinfold_vault::files::{Format, holds_fixtures};
use rustix::fs::FileType;

use crate::view::View;

/// A directory with more settings files than this holds data.
const CROWD: usize = 500;
/// Where the system keeps what its packages install. Every run sees these anyway.
const SYSTEM_TREES: [&str; 4] = ["/usr/lib", "/usr/lib64", "/usr/include", "/usr/share"];
/// Where a conda environment does. Its `etc` can hold the user's variables.
const CONDA_TREES: [&str; 5] = ["bin", "include", "lib", "pkgs", "share"];

pub(super) struct Scope {
    writable: Vec<PathBuf>,
    /// The other granted paths.
    pub read_only: Vec<PathBuf>,
    /// The trees that the run does not see.
    hidden: Vec<PathBuf>,
    /// The trees in `writable` that it cannot change after all.
    protected: Vec<PathBuf>,
    is_preview: bool,
}

/// The entries of a directory that may hold secrets, and its `.git`.
pub(crate) fn pick(entries: &[(OsString, FileType)]) -> Vec<(OsString, FileType)> {
    let mut picked = Vec::new();
    let mut ordinary = Vec::new();
    for entry @ (name, kind) in entries {
        let is_file = matches!(kind, FileType::RegularFile | FileType::Symlink | FileType::Unknown);
        match Format::of(name.as_bytes()) {
            _ if name == ".git" => picked.push(entry),
            Some(Format::Settings(_)) if is_file && !name.as_bytes().starts_with(b".") => {
                ordinary.push(entry);
            }
            Some(_) if is_file => picked.push(entry),
            _ => {}
        }
    }
    if ordinary.len() <= CROWD {
        picked.append(&mut ordinary);
    }
    picked.into_iter().cloned().collect()
}

/// Whether a directory holds installed packages, whose examples and test keys are nobody's secrets.
fn is_installed(path: &Path) -> bool {
    let is_condas = CONDA_TREES.iter().any(|tree| path.ends_with(tree))
        && path.with_file_name("conda-meta").is_dir();
    is_condas
        || path.ends_with("dist-packages")
        || SYSTEM_TREES.iter().any(|it| path.starts_with(it))
}

/// What a directory holds.
pub(super) struct Listing {
    pub directory: Dir,
    /// As [`pick`] leaves them.
    pub picked: Vec<(OsString, FileType)>,
    pub children: Vec<PathBuf>,
    pub size: usize,
}

impl Scope {
    pub fn new(policy: &Policy, view: &View, mode: Mode) -> Self {
        let readable = policy.readable.iter().map(|granted| granted.value.clone()).collect();
        let writable = view.surroundings.writable.clone();
        Self::of(writable, readable, &view.restrictions, mode == Mode::Preview)
    }

    fn of(
        writable: Vec<PathBuf>,
        read_only: Vec<PathBuf>,
        restrictions: &[Mount],
        is_preview: bool,
    ) -> Self {
        let restricted = |content: Content| {
            let mounts = restrictions.iter().filter(|mount| mount.content == content);
            mounts.map(|mount| mount.target.clone()).collect()
        };
        let hidden = restricted(Content::Hidden);
        let protected = restricted(Content::Pinned { writable: false });
        Self { writable, read_only, hidden, protected, is_preview }
    }

    /// Adds a writable directory, and returns a scope of that alone.
    pub fn add_root(&mut self, root: &Path, restrictions: &[Mount]) -> Self {
        let added = Self::of(vec![root.into()], Vec::new(), restrictions, self.is_preview);
        self.writable.push(root.into());
        self.hidden.extend_from_slice(&added.hidden);
        self.protected.extend_from_slice(&added.protected);
        added
    }

    fn roots(&self) -> impl Iterator<Item = &PathBuf> {
        self.writable.iter().chain(&self.read_only)
    }

    /// The outermost granted path that holds `path`.
    pub fn root_of(&self, path: &Path) -> Option<&Path> {
        self.roots().filter(|root| path.starts_with(root)).min().map(PathBuf::as_path)
    }

    pub fn is_in_writable_root(&self, path: &Path) -> bool {
        self.writable.iter().any(|root| path.starts_with(root))
    }

    fn is_visible(&self, path: &Path) -> bool {
        self.root_of(path).is_some() && !self.hidden.iter().any(|tree| path.starts_with(tree))
    }

    /// Whether a file may get a mask. One that is granted by its own name is shown as it is.
    pub fn holds_file(&self, path: &Path) -> bool {
        self.is_visible(path) && !self.roots().any(|root| root == path)
    }

    /// Whether the run's changes to a file are to reach the real one.
    pub fn is_editable(&self, path: &Path) -> bool {
        !self.is_preview
            && self.is_in_writable_root(path)
            && self.holds_file(path)
            && !self.protected.iter().any(|tree| path.starts_with(tree))
    }

    /// How to read a file. `None` if it is not worth reading.
    pub fn format_of(&self, path: &Path) -> Option<Format> {
        let format = Format::of(path.file_name()?.as_bytes()).filter(|_| self.holds_file(path))?;
        let root = self.roots().filter(|root| path.starts_with(root)).max()?;
        let mut above = path.parent()?.strip_prefix(root).ok()?.iter();
        if above.any(|name| holds_fixtures(name.as_bytes())) {
            return format.among_fixtures();
        }
        Some(format)
    }

    /// The top of the git checkout that a file is in, or else its root.
    pub fn checkout_of<'a>(&'a self, path: &'a Path) -> &'a Path {
        self.checkout_by(path, |directory| directory.join(".git").exists())
    }

    /// Like [`checkout_of`](Self::checkout_of), where the tops are known.
    pub fn checkout_by<'a>(&'a self, path: &'a Path, is_top: impl Fn(&Path) -> bool) -> &'a Path {
        let root = self.root_of(path).unwrap_or(path);
        let mut above = path.ancestors().skip(1).take_while(|above| above.starts_with(root));
        above.find(|above| is_top(above)).unwrap_or(root)
    }

    /// `None` for a directory that is not searched: a hidden one, git's own, a rebuildable tree, or installed
    /// packages that are only read.
    pub fn list(&self, path: &Path, directory: Dir) -> Option<Listing> {
        let name = path.file_name().filter(|name| *name != ".git" && self.is_visible(path))?;
        if !self.is_in_writable_root(path) && is_installed(path) {
            return None;
        }
        let entries = directory.entries().ok()?;
        let names = entries.iter().map(|(name, _)| name.as_os_str());
        let has = |wanted: &str| names.clone().any(|name| name == wanted);
        let is_git = has("HEAD") && has("objects");
        if is_git || (places::is_rebuildable(name, names) && !self.writable.contains(&path.into()))
        {
            return None;
        }
        let may_be_directory = |kind| matches!(kind, FileType::Directory | FileType::Unknown);
        let children = entries.iter().filter(|(_, kind)| may_be_directory(*kind));
        let children = children.map(|(name, _)| path.join(name)).collect();
        Some(Listing { directory, picked: pick(&entries), children, size: entries.len() })
    }
}
