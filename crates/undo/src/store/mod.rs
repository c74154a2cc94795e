//! One workspace's snapshots and the record of its runs.
//!
//! `objects` holds everything, `index` finds equal content, and `head` names the catalog. A change is made
//! by appending and then rewriting `head` in one small write, so a killed process loses nothing. Nothing is
//! synced. Instead `head` notes how it left the other two, and if they are found otherwise, every object
//! is checked.

mod pack;
mod prune;
mod record;

use std::fs::{File, OpenOptions};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub use pack::{Blob, Pack, hash_of};
use pinfold_policy::Dirs;
pub use record::{Catalog, Landed, Record, RecordKind, Step};
use rustix::fs::{self, FlockOperation};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, clock, format};

/// Locked against other processes for as long as it is open.
pub struct Store {
    directory: PathBuf,
    head_file: File,
    head: Head,
    /// False once damage is known. Nothing stored earlier is then relied on for a new snapshot.
    sound: bool,
    pub pack: Pack,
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
    pub fn open(directory: &Path) -> Result<Self> {
        let store = Self::salvage(directory)?;
        if store.sound { Ok(store) } else { Err(store.pack.damaged()) }
    }

    /// Opens the store for whatever in it is still intact.
    pub fn salvage(directory: &Path) -> Result<Self> {
        let head_path = directory.join("head");
        let head_file = open_file(&head_path)?;
        rustix::io::retry_on_intr(|| fs::flock(&head_file, FlockOperation::LockExclusive))
            .map_err(Error::at(&head_path))?;
        let mut bytes = [0; 256];
        let is_new = head_file.read_at(&mut bytes, 0).map_err(Error::at(&head_path))? == 0;
        let head = if is_new { Some(Head::default()) } else { format::unframe(&bytes, directory)? };
        let head = head.ok_or_else(|| Error::Damaged(directory.to_owned()))?;
        let pack = Pack::open(directory, head.end, head.indexed)?;
        let catalog = head.catalog.map(|blob| pack.load(&blob)).transpose()?.unwrap_or_default();
        let directory = directory.to_owned();
        let mut store = Self { directory, head_file, head, sound: true, pack, catalog };
        if is_new && store.seal().first().is_some_and(|(size, _)| *size > 0) {
            return Err(store.pack.damaged());
        } else if is_new {
            store.write_head(head)?;
        } else if head.seal != Some(store.seal()) {
            store.check()?;
        }
        Ok(store)
    }

    fn seal(&self) -> Seal {
        let stats = [fs::fstat(self.pack.file()), fs::stat(self.directory.join("index"))];
        stats.map(|stat| stat.map_or((0, 0), |stat| (stat.st_size, clock::changed(&stat))))
    }

    /// Checks every object in use against its hash, after a crash or a stranger's write.
    fn check(&mut self) -> Result<()> {
        self.pack.cut(self.head.end)?;
        let is_intact = |blob: &Blob| self.pack.copy_to(blob, &mut std::io::sink()).is_ok();
        match self.live(|_, _| true).ok().filter(|live| live.blobs.iter().all(is_intact)) {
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
        let catalog = Some(self.pack.append(&self.catalog)?);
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
            .write_all_at(&format::frame(&head), 0)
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
        if self.pack.end() != self.head.end {
            let _ = self.roll_back();
        }
        // Closing would not do it while a forked child has the file open too.
        let _ = fs::flock(&self.head_file, FlockOperation::Unlock);
    }
}
