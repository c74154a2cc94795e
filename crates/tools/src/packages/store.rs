//! The packages that the user has added: a copy of each, in Pinfold's own state.

use std::path::{Path, PathBuf};
use std::{fs, io};

use pinfold_plumbing::replace_file;
use pinfold_policy::Dirs;
use rustix::fs::{CWD, RenameFlags};

use super::manifest::{FILE, Manifest, is_name};
use super::{PackageError, source};
use crate::worker::wasm;

const MODULE: &str = "module.wasm";

/// A manifest and its WebAssembly module.
pub struct Package {
    /// Parsed and checked.
    pub manifest: Manifest,
    /// The manifest as it was written.
    pub(super) text: String,
    pub(super) module: Vec<u8>,
}

/// The installed packages.
pub struct PackageStore {
    pub(super) directory: PathBuf,
}

impl PackageStore {
    /// Those in the user's data directory.
    pub fn of_user(dirs: &Dirs) -> Self {
        Self { directory: dirs.data.join("packages") }
    }

    /// Sorted.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let mut names =
            Vec::from_iter(entries.filter_map(|entry| entry.file_name().into_string().ok()));
        names.retain(|name| is_name(name, '-'));
        names.sort();
        names
    }

    /// Reads an installed package.
    pub fn get(&self, name: &str) -> Result<Package, PackageError> {
        let found = is_name(name, '-')
            .then(|| source::from_directory(&self.directory.join(name), Some(MODULE)));
        let package = found.transpose()?.flatten().filter(|package| package.manifest.name == name);
        package.ok_or_else(|| PackageError::Unknown(name.into()))
    }

    /// Reads a package from its source, and checks it.
    pub fn fetch(source: &str, revision: Option<&str>) -> Result<Package, PackageError> {
        let package = source::read(source, revision)?;
        let Manifest { module, tools, .. } = &package.manifest;
        wasm::check(&package.module, tools.iter().map(|tool| &*tool.name)).map_err(|why| {
            PackageError::Invalid { path: module.into(), why: format!("the module {why}") }
        })?;
        Ok(package)
    }

    /// Copies a package in, in the place of any of the same name.
    pub fn add(&self, package: &Package) -> Result<(), PackageError> {
        let place = self.directory.join(&package.manifest.name);
        let put = |draft: &Path| {
            Dirs::create(draft)?;
            replace_file(&draft.join(FILE), package.text.as_bytes(), None)?;
            replace_file(&draft.join(MODULE), &package.module, None)?;
            let how = if place.exists() { RenameFlags::EXCHANGE } else { RenameFlags::empty() };
            Ok(rustix::fs::renameat_with(CWD, draft, CWD, &place, how)?)
        };
        self.change(put).map_err(PackageError::disk("write", &place))
    }

    /// Fails unless there is such a package, be it damaged.
    pub fn must_have(&self, name: &str) -> Result<(), PackageError> {
        let is_there = self.names().iter().any(|known| known == name);
        if is_there { Ok(()) } else { Err(PackageError::Unknown(name.into())) }
    }

    /// Removes a package in one step.
    pub fn remove(&self, name: &str) -> Result<(), PackageError> {
        self.must_have(name)?;
        let place = self.directory.join(name);
        self.change(|away| fs::rename(&place, away)).map_err(PackageError::disk("remove", &place))
    }

    /// A package comes and goes by one rename, from or to a place that is cleared before and after.
    fn change(&self, rename: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        Dirs::create(&self.directory)?;
        let turn = fs::File::open(&self.directory)?;
        let draft = self.directory.join(".draft");
        turn.lock()?;
        let _ = fs::remove_dir_all(&draft);
        let renamed = rename(&draft).and_then(|()| turn.sync_all());
        let _ = fs::remove_dir_all(&draft);
        renamed
    }
}
