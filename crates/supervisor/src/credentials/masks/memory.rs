//! The files that earlier runs had masked.
//!
//! A run can put a masked file in git's index, rename it, or move its directory to where no search looks. None of
//! these must uncover it for the next run.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_plumbing::disk::{self, Dir};
use pinfold_policy::Dirs;
use pinfold_vault::files::{Format, Syntax};

use crate::{Location, RunError};

/// Then each file: the letter of its format, its path, and a zero byte.
const HEADER: &[u8] = b"pinfold masked 2\0";
/// This version had no letters.
const FIRST_HEADER: &[u8] = b"pinfold masked 1\0";

const LETTERS: [(u8, Format); 11] = [
    (b'e', Format::Dotenv),
    (b'k', Format::Key),
    (b'w', Format::Swap),
    (b'P', Format::Secrets(Syntax::Pairs)),
    (b'C', Format::Secrets(Syntax::Code)),
    (b'N', Format::Secrets(Syntax::Netrc)),
    (b'G', Format::Secrets(Syntax::Pgpass)),
    (b'T', Format::Secrets(Syntax::Csv)),
    (b't', Format::Settings(Syntax::Csv)),
    (b'p', Format::Settings(Syntax::Pairs)),
    (b'c', Format::Settings(Syntax::Code)),
];

pub(super) struct Memory {
    file: PathBuf,
    formats: BTreeMap<PathBuf, Format>,
}

fn entry(bytes: &[u8]) -> Option<(PathBuf, Format)> {
    let (letter, path) = bytes.split_first()?;
    let (_, format) = LETTERS.iter().find(|(known, _)| known == letter)?;
    Some((OsStr::from_bytes(path).into(), *format))
}

/// The first version masked only private keys, and what it read as `.env` files.
fn first_versions_entry(bytes: &[u8]) -> Option<(PathBuf, Format)> {
    let path = PathBuf::from(OsStr::from_bytes(bytes));
    let format = match Format::of(path.file_name()?.as_bytes()) {
        Some(Format::Key) => Format::Key,
        _ if bytes.ends_with(b".json") => Format::Secrets(Syntax::Pairs),
        _ => Format::Dotenv,
    };
    Some((path, format))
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
        let entries = bytes.split(|&byte| byte == 0).skip(1).filter(|entry| !entry.is_empty());
        let formats = if bytes.starts_with(HEADER) {
            entries.map(entry).collect()
        } else if bytes.starts_with(FIRST_HEADER) {
            entries.map(first_versions_entry).collect()
        } else {
            None
        };
        match formats {
            Some(formats) => Ok(Self { file, formats }),
            None => Err(RunError::MaskList(file)),
        }
    }

    pub fn files(&self) -> impl Iterator<Item = (&PathBuf, &Format)> {
        self.formats.iter()
    }

    pub fn format_of(&self, path: &Path) -> Option<Format> {
        self.formats.get(path).copied()
    }

    pub fn holds(&self, path: &Path) -> bool {
        self.formats.contains_key(path)
    }

    /// Adds the new path of each file beneath `old`. The old path is forgotten if nothing is there.
    pub fn rebase(&mut self, old: &Path, new: &Path) -> Result<(), RunError> {
        let moved = self
            .formats
            .iter()
            .filter_map(|(path, format)| Some((new.join(path.strip_prefix(old).ok()?), *format)));
        self.keep(Vec::from_iter(moved), &[])
    }

    /// Adds `masked`, and forgets `released` and what is gone.
    pub fn keep(
        &mut self,
        masked: impl IntoIterator<Item = (PathBuf, Format)>,
        released: &[PathBuf],
    ) -> Result<(), RunError> {
        let masked = BTreeMap::from_iter(masked);
        let is_known = |(path, format): (&PathBuf, &Format)| self.format_of(path) == Some(*format);
        if masked.iter().all(is_known) && released.is_empty() {
            return Ok(());
        }
        // Another run may have added to it meanwhile.
        let mut formats = Self::read(self.file.clone())?.formats;
        let is_gone = |path: &Path| disk::stat(path).is_err_and(|error| disk::is_absent(&error));
        formats.retain(|path, _| !released.contains(path) && !is_gone(path));
        formats.extend(masked);

        let mut bytes = HEADER.to_vec();
        for (path, format) in &formats {
            let letter = LETTERS.iter().find(|(_, known)| known == format);
            bytes.push(letter.map_or(b'e', |(letter, _)| *letter));
            bytes.extend(path.as_os_str().as_bytes());
            bytes.push(0);
        }
        let write = || {
            Dirs::create(self.file.parent().unwrap_or(&self.file))?;
            let (directory, name) = Dir::holding(&self.file)?;
            directory.put_file(name, 0o600, |file| {
                file.write_all(&bytes).and_then(|()| file.sync_data())
            })
        };
        write().map_err(RunError::state(&self.file))?;
        self.formats = formats;
        Ok(())
    }
}
