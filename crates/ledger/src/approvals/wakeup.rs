//! Waking a held request from another process, with no polling.
//!
//! Each waiter has a named pipe in the ledger's directory. A wake-up says only "look again": the
//! answer is always read from the ledger.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::fd::{AsFd, BorrowedFd},
    path::PathBuf,
    time::Duration,
};

use pinfold_policy::Dirs;
use rustix::{
    fs::{CWD, Mode, OFlags, mkfifoat, open},
    io::Errno,
};

use crate::{Error, Ledger, error::Fault, store::sharing::LOOK_AGAIN};

/// Readable once an answer or a grant has been stored since it was made or cleared.
pub struct Wakeup {
    pipe: File,
    path: PathBuf,
    /// The longest to wait for it. A pipe wakes nobody on another machine.
    pub timeout: Duration,
}

const FLAGS: OFlags = OFlags::NONBLOCK.union(OFlags::CLOEXEC).union(OFlags::NOFOLLOW);

impl Wakeup {
    /// Forgets the wake-ups so far.
    pub fn clear(&self) {
        while (&self.pipe).read(&mut [0; 256]).is_ok() {}
    }

    /// Wakes this waiter alone.
    pub fn wake(&self) {
        // A full pipe is ringing already.
        let _ = (&self.pipe).write(&[0]);
    }
}

impl AsFd for Wakeup {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}

impl Drop for Wakeup {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Ledger {
    fn wakeups(&self) -> PathBuf {
        self.dir().join("waiting")
    }

    /// Makes a pipe that becomes readable when an ask is answered.
    pub fn wakeup(&self) -> Result<Wakeup, Error> {
        let make = || -> io::Result<Wakeup> {
            Dirs::create(&self.wakeups())?;
            let path = self.wakeups().join(pinfold_plumbing::token::new::<8>()?);
            // Until it is open, a ringer would take it for a dead process's and remove it.
            let draft = path.with_extension("new");
            mkfifoat(CWD, &draft, Mode::RUSR | Mode::WUSR)?;
            let pipe = open(&draft, FLAGS | OFlags::RDWR, Mode::empty())?.into();
            fs::rename(draft, &path)?;
            let timeout = if self.is_shared() { LOOK_AGAIN } else { Duration::MAX };
            Ok(Wakeup { pipe, path, timeout })
        };
        make().map_err(|error| Fault::from(error).at(self.dir()))
    }

    /// Wakes every waiter. A waiter that misses it still finds the answer when its time is up.
    pub(super) fn wake(&self) {
        let paths =
            fs::read_dir(self.wakeups()).into_iter().flatten().flatten().map(|it| it.path());
        for path in paths.filter(|path| path.extension().is_none()) {
            match open(&path, FLAGS | OFlags::WRONLY, Mode::empty()) {
                Ok(pipe) => drop(rustix::io::write(pipe, &[0])),
                Err(Errno::NXIO) => drop(fs::remove_file(path)),
                Err(_) => {}
            }
        }
    }
}
