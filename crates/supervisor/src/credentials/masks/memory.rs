//! The files that earlier runs had masked.
//!
//! A run can put a masked file in git's index, or move its directory to where no search looks. Neither
//! must uncover it for the next run.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_undo::disk::{self, Dir};

use crate::{Location, RunError};

/// Then each path, ended by a zero byte.
const HEADER: &[u8] = b"pinfold masked 1\0";

pub(super) struct Memory {
    file: PathBuf,
    paths: BTreeSet<PathBuf>,
}

impl Memory {
    pub fn of(location: &Location) -> Result<Self, RunError> {
        Self::read(location.state().join("masked"))
    }

    fn read(file: PathBuf) -> Result<Self, RunError> {
        let bytes = match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => HEADER.to_vec(),
            other => other.map_err(RunError::system("read the list of masked files"))?,
        };
        let Some(list) = bytes.strip_prefix(HEADER) else { return Err(RunError::MaskList(file)) };
        let paths = list.split(|&byte| byte == 0).filter(|path| !path.is_empty());
        Ok(Self { file, paths: paths.map(|path| OsStr::from_bytes(path).into()).collect() })
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths.iter()
    }

    pub fn holds(&self, path: &Path) -> bool {
        self.paths.contains(path)
    }

    /// Adds the new path of each file beneath `old`. The old path is forgotten if nothing is there.
    pub fn rebase(&self, old: &Path, new: &Path) -> Result<(), RunError> {
        self.keep(
            self.paths.iter().filter_map(|path| Some(new.join(path.strip_prefix(old).ok()?))),
            &[],
        )
    }

    /// Adds `masked`, and forgets `released` and what is gone.
    pub fn keep(
        &self,
        masked: impl Iterator<Item = PathBuf>,
        released: &[PathBuf],
    ) -> Result<(), RunError> {
        let mut paths: BTreeSet<_> = masked.collect();
        if paths.is_subset(&self.paths) && released.is_empty() {
            return Ok(());
        }
        // Another run may have added to it meanwhile.
        let known = Self::read(self.file.clone())?.paths.into_iter();
        let is_gone = |path: &Path| disk::stat(path).is_err_and(|error| disk::is_absent(&error));
        paths.extend(known.filter(|path| !released.contains(path) && !is_gone(path)));
        let list = paths.iter().flat_map(|path| path.as_os_str().as_bytes().iter().chain(&[0]));
        let bytes: Vec<u8> = HEADER.iter().chain(list).copied().collect();
        let write = || {
            let (directory, name) = Dir::holding(&self.file)?;
            directory.put_file(name, 0o600, |file| {
                file.write_all(&bytes).and_then(|()| file.sync_data())
            })
        };
        write().map_err(RunError::state(&self.file))
    }
}
