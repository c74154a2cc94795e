//! The packages that the user has added: a copy of each, in Pinfold's own state.

use std::fs;
use std::path::PathBuf;

use pinfold_policy::Dirs;
use rustix::fs::{CWD, RenameFlags};

use super::manifest::{FILE, Manifest, is_name};
use super::{PackageError, source};
use crate::worker::wasm;

const MODULE: &str = "module.wasm";

pub struct Package {
    pub manifest: Manifest,
    /// The manifest as it was written.
    pub(super) text: String,
    pub(super) module: Vec<u8>,
}

pub struct Shelf {
    pub(super) directory: PathBuf,
}

impl Shelf {
    pub fn of_user(dirs: &Dirs) -> Self {
        Self { directory: dirs.data.join("packages") }
    }

    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let mut names =
            Vec::from_iter(entries.filter_map(|entry| entry.file_name().into_string().ok()));
        names.retain(|name| is_name(name, '-'));
        names.sort();
        names
    }

    pub fn get(&self, name: &str) -> Result<Package, PackageError> {
        let found = is_name(name, '-')
            .then(|| source::from_directory(&self.directory.join(name), Some(MODULE)));
        let package = found.transpose()?.flatten().filter(|package| package.manifest.name == name);
        package.ok_or_else(|| PackageError::Unknown(name.into()))
    }

    /// Copies a package in, in the place of any of the same name.
    pub fn add(&self, source: &str, revision: Option<&str>) -> Result<Package, PackageError> {
        let package = source::read(source, revision)?;
        let Manifest { name, module, tools, .. } = &package.manifest;
        wasm::check(&package.module, tools.iter().map(|tool| &*tool.name)).map_err(|why| {
            PackageError::Invalid { path: module.into(), why: format!("the module {why}") }
        })?;
        let place = self.directory.join(name);
        let put = || {
            Dirs::create(&self.directory)?;
            let draft = tempfile::tempdir_in(&self.directory)?;
            fs::write(draft.path().join(FILE), &package.text)?;
            fs::write(draft.path().join(MODULE), &package.module)?;
            Dirs::create(&place)?;
            Ok(rustix::fs::renameat_with(CWD, draft.path(), CWD, &place, RenameFlags::EXCHANGE)?)
        };
        put().map_err(PackageError::disk("write", &place))?;
        Ok(package)
    }

    pub fn remove(&self, name: &str) -> Result<(), PackageError> {
        if !self.names().iter().any(|known| known == name) {
            return Err(PackageError::Unknown(name.into()));
        }
        let place = self.directory.join(name);
        fs::remove_dir_all(&place).map_err(PackageError::disk("remove", &place))
    }
}
