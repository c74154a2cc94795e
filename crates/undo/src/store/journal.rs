//! What a run was heard to do, in order. It is written as the run goes, so it outlasts a crash.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Stored;
use crate::format::AnyPath;
use crate::git::state;
use crate::snapshot::{Entry, FileId};
use crate::{Error, Result, disk, format};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Note {
    /// The run is about to change what is at a path, which it found like this.
    Begin {
        path: AnyPath,
        before: Option<Entry>,
    },
    /// It is about to change that again, and nobody else has in between. It stays as it is `now` if that fails.
    Resume {
        path: AnyPath,
        now: Option<Entry>,
    },
    /// It has left the path like this, or is about to if its call succeeds.
    Leave {
        path: AnyPath,
        after: Option<Entry>,
        is_expected: bool,
    },
    /// Somebody else wrote the file too, before the run's version of it could be read.
    Mixed {
        path: AnyPath,
    },
    /// A large file was copied, just before it was changed.
    Copied {
        file: FileId,
        content: Stored,
    },
    /// Whatever is new beneath this directory is the run's. It is not followed file by file.
    Tree {
        path: AnyPath,
    },
    /// A file was written that has other names too.
    Linked {
        inode: u64,
    },
    Git(Vec<state::Edit>),
    /// Something may have been changed unheard: in this git directory, or else anywhere.
    Missed {
        git: Option<AnyPath>,
    },
    Step,
    /// So many steps, from the first on, can no longer be gone back to.
    DropSteps(usize),
}

pub struct Journal {
    path: PathBuf,
    file: File,
    unwritten: Vec<u8>,
}

fn path_of(store: &Path, run: &str) -> PathBuf {
    store.join(format!("journal-{run}"))
}

impl Journal {
    /// Opens a run's journal to add to it. A note that a crash cut short is taken off.
    pub fn open(store: &Path, run: &str) -> Result<Self> {
        let path = path_of(store, run);
        let mut options = File::options();
        let file = options.append(true).create(true).mode(0o600).open(&path);
        let file = file.map_err(Error::at(&path))?;
        if file.metadata().is_ok_and(|facts| facts.len() > 0) {
            let (_, whole) = parse(&std::fs::read(&path).map_err(Error::at(&path))?);
            file.set_len(whole as u64).map_err(Error::at(&path))?;
        }
        Ok(Self { path, file, unwritten: Vec::new() })
    }

    pub fn exists(store: &Path, run: &str) -> bool {
        path_of(store, run).exists()
    }

    /// `None` if the run has no journal, as it could not be heard.
    pub fn read(store: &Path, run: &str) -> Result<Option<Vec<Note>>> {
        let path = path_of(store, run);
        match std::fs::read(&path) {
            Ok(bytes) => Ok(Some(parse(&bytes).0)),
            Err(error) if disk::is_absent(&error) => Ok(None),
            Err(error) => Err(Error::at(&path)(error)),
        }
    }

    /// Changes each note of a run that is over, in one step.
    pub fn rewrite(store: &Path, run: &str, change: impl FnMut(&mut Note)) -> Result<()> {
        let Some(mut notes) = Self::read(store, run)? else { return Ok(()) };
        notes.iter_mut().for_each(change);
        let bytes: Vec<u8> = notes.iter().flat_map(format::encode).collect();
        let path = path_of(store, run);
        pinfold_plumbing::replace_file(&path, &bytes, None).map_err(Error::at(&path))
    }

    pub fn remove(store: &Path, run: &str) {
        let _ = std::fs::remove_file(path_of(store, run));
    }

    pub fn add(&mut self, note: &Note) {
        self.unwritten.extend(format::encode(note));
    }

    /// What a full disk does not take now is written the next time.
    pub fn write(&mut self) -> Result<()> {
        while !self.unwritten.is_empty() {
            let count = self.file.write(&self.unwritten).map_err(Error::at(&self.path))?;
            self.unwritten.drain(..count);
        }
        Ok(())
    }

    /// All notes, with those that could not be written.
    pub fn notes(&self) -> Result<Vec<Note>> {
        let mut bytes = std::fs::read(&self.path).map_err(Error::at(&self.path))?;
        bytes.extend(&self.unwritten);
        Ok(parse(&bytes).0)
    }
}

/// The whole notes, and how many bytes they take.
fn parse(bytes: &[u8]) -> (Vec<Note>, usize) {
    let mut notes = Vec::new();
    let mut rest = bytes;
    while let Ok((note, after)) = postcard::take_from_bytes(rest) {
        notes.push(note);
        rest = after;
    }
    (notes, bytes.len() - rest.len())
}
