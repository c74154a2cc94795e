//! One workspace's snapshots and the record of its runs.
//!
//! `objects` holds everything, `index` finds equal content, and `head` names the catalog. A change is made
//! by appending and then rewriting `head` in one small write, so a killed process loses nothing. Nothing is
//! synced. Instead `head` notes how it left the other two, and if they are found otherwise, every object
//! is checked. Beside them, `large` holds large files as they are, and a run that is going has a journal.

mod content;
mod journal;
mod large;
mod pack;
mod prune;
mod record;

use std::fs::{File, OpenOptions};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use content::{Stored, hash_of};
pub use journal::{Journal, Note};
pub use large::LargeFiles;
pub use pack::{Blob, Pack};
use pinfold_policy::Dirs;
pub use record::{Catalog, Landed, Record, RecordKind, Step};
use rustix::fs::{self, FlockOperation};
use serde::{Deserialize, Serialize};

use crate::progress::{Progress, Screen};
use crate::{Error, Project, Result, clock, format};

/// Version 2 added pieces, large files and who made each change. It reads version 1 as it is.
const VERSION: u8 = 2;

/// Locked against other processes from when it is opened until it is unlocked or dropped.
pub struct Store {
    directory: PathBuf,
    pub workspace: PathBuf,
    head_file: File,
    head: Head,
    /// False once damage is known. Nothing stored earlier is then relied on for a new snapshot.
    sound: bool,
    is_locked: bool,
    screen: Arc<dyn Screen>,
    pub pack: Pack,
    pub large: LargeFiles,
    pub catalog: Catalog,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Head {
    catalog: Option<Blob>,
    end: u64,
    indexed: u64,
    seal: Option<Seal>,
}

/// The size and change time of `objects` and of `index`.
type Seal = [(i64, i64); 2];

/// Opens a file of Pinfold's own for reading and writing, making it and its directory if need be.
pub(crate) fn open_file(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o600);
    let make_way =
        |_| Dirs::create(path.parent().unwrap_or(path)).and_then(|()| options.open(path));
    options.open(path).or_else(make_way).map_err(Error::at(path))
}

impl Store {
    /// Opens the store for a new run, which a damaged store cannot serve.
    pub fn open(project: &Project) -> Result<Self> {
        let store = Self::salvage(project)?;
        if store.sound { Ok(store) } else { Err(store.pack.damaged()) }
    }

    /// Opens the store for whatever in it is still intact.
    pub fn salvage(project: &Project) -> Result<Self> {
        let directory = &project.store;
        let mut store = Self {
            directory: directory.clone(),
            workspace: project.workspace.clone(),
            head_file: open_file(&directory.join("head"))?,
            head: Head::default(),
            sound: true,
            is_locked: false,
            screen: project.screen.clone(),
            pack: Pack::open(directory, 0, 0)?,
            large: project.large_files(),
            catalog: Catalog::default(),
        };
        store.lock()?;
        Ok(store)
    }

    /// Waits for other processes to be done, and takes in what they did.
    pub fn lock(&mut self) -> Result<()> {
        let take = |how| rustix::io::retry_on_intr(|| fs::flock(&self.head_file, how));
        let wait = |_| {
            let line = "waiting for another run in this workspace to finish its snapshot";
            Progress::new(&*self.screen).during(line, || take(FlockOperation::LockExclusive))
        };
        let taken = take(FlockOperation::NonBlockingLockExclusive).or_else(wait);
        taken.map_err(Error::at(&self.directory))?;
        self.is_locked = true;

        let mut bytes = [0; 256];
        if self.head_file.read_at(&mut bytes, 0).map_err(Error::at(&self.directory))? == 0 {
            let has_objects = self.seal().first().is_some_and(|(size, _)| *size > 0);
            return if has_objects { Err(self.pack.damaged()) } else { self.write_head(self.head) };
        }
        let head: Option<Head> = format::unframe(VERSION, &bytes, &self.directory)?;
        let head = head.ok_or_else(|| self.pack.damaged())?;
        let known = std::mem::replace(&mut self.head, head);
        self.pack.catch_up(head.end, head.indexed);
        if let Some(blob) = head.catalog.filter(|blob| known.catalog != Some(*blob)) {
            self.catalog = self.pack.load(&blob)?;
        }
        if head.seal == Some(self.seal()) { Ok(()) } else { self.check() }
    }

    /// Gives back what was not committed, and lets other processes in.
    pub fn unlock(&mut self) {
        if self.is_locked && self.pack.end() != self.head.end {
            let _ = self.roll_back();
        }
        self.is_locked = false;
        // Closing would not do it while a forked child has the file open too.
        let _ = fs::flock(&self.head_file, FlockOperation::Unlock);
    }

    fn seal(&self) -> Seal {
        let stats = [fs::fstat(self.pack.file()), fs::stat(self.directory.join("index"))];
        stats.map(|stat| stat.map_or((0, 0), |stat| (stat.st_size, clock::changed(&stat))))
    }

    /// Checks every object in use against its hash, after a crash or a stranger's write.
    fn check(&mut self) -> Result<()> {
        self.pack.cut(self.head.end)?;
        let is_intact = |blob: &Blob| self.pack.feed(blob, |_| Ok(())).is_ok();
        let check = || self.live(|_, _| true).ok().filter(|live| live.blobs.iter().all(is_intact));
        match Progress::new(&*self.screen).during("checking the undo store after a crash", check) {
            Some(live) => {
                self.pack.reindex(live.blobs.into_iter());
                self.commit()
            }
            None => {
                self.distrust();
                Ok(())
            }
        }
    }

    pub fn is_sound(&self) -> bool {
        self.sound
    }

    /// Notes that damage was seen, so that the next run checks the store.
    pub fn distrust(&mut self) {
        self.sound = false;
        self.pack.reindex(std::iter::empty());
        let _ = self.write_head(self.head);
    }

    /// Makes the catalog, and all that was stored for it, permanent.
    pub fn commit(&mut self) -> Result<()> {
        self.commit_with(None)
    }

    /// Like [`commit`](Self::commit), where only content was stored.
    pub fn commit_content(&mut self) -> Result<()> {
        self.commit_with(self.head.catalog)
    }

    fn commit_with(&mut self, catalog: Option<Blob>) -> Result<()> {
        let catalog = Some(catalog.map_or_else(|| self.pack.append(&self.catalog), Ok)?);
        let indexed = self.pack.save_index()?;
        self.write_head(Head { catalog, indexed, end: self.pack.end(), seal: None })
    }

    /// Gives back the room taken since the last commit.
    pub fn roll_back(&mut self) -> Result<()> {
        self.pack.cut(self.head.end)?;
        if !self.sound {
            self.pack.reindex(std::iter::empty());
        }
        self.write_head(self.head)
    }

    fn write_head(&mut self, head: Head) -> Result<()> {
        let head = Head { seal: self.sound.then(|| self.seal()), ..head };
        self.head_file
            .write_all_at(&format::frame(VERSION, &head), 0)
            .map_err(Error::at(&self.directory))?;
        self.head = head;
        Ok(())
    }

    /// A view for reading that holds no lock.
    pub fn reader(&self) -> Result<Pack> {
        Pack::open(&self.directory, self.pack.end(), 0)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.unlock();
    }
}
