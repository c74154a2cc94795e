//! A run's own directory: its private copies, and all that is needed to finish for it after a crash.
//!
//! Slots are used again, so a start creates no file. The lock on one says that its run is alive.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, FlockOperation, Mode, Timespec, Timestamps};

use super::state::State;
use crate::disk::{self, Dir};
use crate::store::open_file;
use crate::{Error, Project, Result, clock, format};

/// Where a run's state is once it has changed. One that an earlier run left there does not count.
const LATER: &str = "state-later";

pub struct Slot {
    pub number: usize,
    pub directory: PathBuf,
    file: File,
}

impl Slot {
    /// `None` if a living process has it.
    pub fn try_take(project: &Project, number: usize) -> Result<Option<Self>> {
        let directory = project.state.join("runs").join(number.to_string());
        let file = open_file(&directory.join("state"))?;
        match fs::flock(&file, FlockOperation::NonBlockingLockExclusive) {
            Err(rustix::io::Errno::WOULDBLOCK) => Ok(None),
            Err(error) => Err(Error::at(&directory)(error)),
            Ok(()) => Ok(Some(Self { number, directory, file })),
        }
    }

    pub fn count(project: &Project) -> usize {
        disk::names(&project.state.join("runs")).map_or(0, |names| names.len())
    }

    /// What a run that was cut off left here, and when it was last alive.
    pub fn load(&self) -> Result<Option<(State, i64)>> {
        let mut bytes = vec![0];
        if self.file.read_at(&mut bytes, 0).is_ok() && bytes == [0] {
            return Ok(None);
        }
        bytes.clear();
        (&self.file).read_to_end(&mut bytes).map_err(Error::at(&self.directory))?;
        let stat = fs::fstat(&self.file).map_err(Error::at(&self.directory))?;
        let Some(first) = format::unframe::<State>(format::VERSION, &bytes, &self.directory)?
        else {
            return Ok(None);
        };
        let later = std::fs::read(self.directory.join(LATER)).unwrap_or_default();
        let later = format::unframe::<State>(format::VERSION, &later, &self.directory)?;
        let state = later.filter(|later| later.guard.run == first.guard.run).unwrap_or(first);
        Ok(Some((state, clock::modified(&stat))))
    }

    /// For a run that has not started. If the write is cut short, the slot counts as free.
    pub fn save_first(&self, state: &State) -> Result<()> {
        self.file
            .write_all_at(&format::frame(format::VERSION, state), 0)
            .map_err(Error::at(&self.directory))
    }

    /// If it is cut short, the state that was saved before stays.
    pub fn save(&self, state: &State) -> Result<()> {
        self.beat();
        self.save_for_dead_run(state)
    }

    /// Like [`save`](Self::save), but is no sign of life.
    pub fn save_for_dead_run(&self, state: &State) -> Result<()> {
        let write = |file: &mut File| file.write_all(&format::frame(format::VERSION, state));
        let saved =
            Dir::open(&self.directory).and_then(|it| it.put_file(LATER.as_ref(), 0o600, write));
        saved.map_err(Error::at(&self.directory))
    }

    pub fn clear(&self) -> Result<()> {
        self.file.write_all_at(&[0], 0).map_err(Error::at(&self.directory))
    }

    /// Notes that the run is still alive.
    pub fn beat(&self) {
        let now = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
        let _ = fs::futimens(&self.file, &Timestamps { last_access: now, last_modification: now });
    }

    /// A directory here with this mode, and nothing in it but files called `kept`.
    pub fn empty_directory(&self, name: &str, mode: u32, kept: &[&str]) -> Result<PathBuf> {
        let path = self.directory.join(name);
        let empty = || -> io::Result<()> {
            let slot = Dir::open(&self.directory)?;
            match slot.stat(name.as_ref()) {
                Ok(stat) if stat.st_mode & 0o7777 == mode => {}
                Ok(_) => slot.set_mode(name.as_ref(), mode)?,
                Err(_) => {
                    fs::mkdirat(&slot, name, Mode::RWXU)?;
                    return slot.set_mode(name.as_ref(), mode);
                }
            }
            let dir = slot.child(name.as_ref())?.writable()?;
            let is_file =
                |name: &Path| dir.stat(name.as_ref()).is_ok_and(|stat| disk::kind(&stat).is_file());
            let mut names = dir.names()?;
            names.retain(|name| !kept.iter().any(|kept| name == kept && is_file(name.as_ref())));
            names.iter().try_for_each(|name| dir.remove_tree(name))
        };
        empty().map_err(Error::at(&path))?;
        Ok(path)
    }
}
