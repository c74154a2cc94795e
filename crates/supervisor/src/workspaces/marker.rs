//! The file in a state directory that says which directory it is about. Its lock says that the state is in use.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::OFlags;

use crate::RunError;

pub const FILE: &str = "workspace";

/// Then the version, the numbers and the paths. Each ends in a zero byte, and one more ends the list.
const MAGIC: &str = "pinfold workspace ";
const VERSION: &str = "1";
const MAX_BYTES: usize = 32 << 10;

/// What stays the same when a directory is renamed, and differs for a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub inode: u64,
    /// In nanoseconds, or 0 where the file system does not say. It tells apart the users of one inode.
    pub born: u64,
    pub volume: Volume,
}

/// A file system. A device's number would not do, since that can change when the machine starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Volume {
    pub kind: u64,
    pub id: u64,
}

impl Volume {
    pub fn holding(path: &Path) -> io::Result<Self> {
        Ok(Self {
            kind: rustix::fs::statfs(path)?.f_type as u64,
            id: rustix::fs::statvfs(path)?.f_fsid,
        })
    }
}

impl Identity {
    /// A link has an identity of its own.
    pub fn of(directory: &Path) -> io::Result<Self> {
        let found = directory.symlink_metadata()?;
        let age =
            found.created().ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        let born = age.map_or(0, |age| age.as_nanos() as u64);
        Ok(Self { inode: found.ino(), born, volume: Volume::holding(directory)? })
    }

    /// Whether `path` is for certain the directory that had this identity.
    pub fn is_at(&self, path: &Path) -> bool {
        self.born != 0
            && path.symlink_metadata().is_ok_and(|found| found.ino() == self.inode)
            && Self::of(path).is_ok_and(|found| found == *self)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker {
    pub path: PathBuf,
    pub identity: Identity,
    /// Earlier paths, oldest first, that the state may still have in it.
    pub former: Vec<PathBuf>,
}

impl Marker {
    fn parse(list: &[u8]) -> Option<Self> {
        let mut fields = list.split(|byte| *byte == 0);
        let mut numbers = str::from_utf8(fields.next()?).ok()?.split(' ');
        let mut number = || numbers.next()?.parse().ok();
        let identity = Identity {
            inode: number()?,
            born: number()?,
            volume: Volume { kind: number()?, id: number()? },
        };
        let mut paths = fields
            .take_while(|path| path.starts_with(b"/"))
            .map(|path| OsStr::from_bytes(path).into());
        Some(Self { path: paths.next()?, identity, former: paths.collect() })
    }

    fn bytes(&self) -> Vec<u8> {
        let Identity { inode, born, volume: Volume { kind, id } } = self.identity;
        let mut bytes = format!("{MAGIC}{VERSION}\0{inode} {born} {kind} {id}\0").into_bytes();
        for path in [&self.path].into_iter().chain(&self.former) {
            bytes.extend(path.as_os_str().as_bytes());
            bytes.push(0);
        }
        bytes.push(0);
        bytes
    }
}

/// It is written in place, so that its lock lasts, and is not synced: the next run would write it again.
pub struct MarkerFile {
    pub file: File,
    state: PathBuf,
}

impl MarkerFile {
    pub fn open(state: &Path) -> io::Result<Self> {
        Self::with(state, false)
    }

    /// Makes an empty one in a state directory that has none.
    pub fn open_or_create(state: &Path) -> io::Result<Self> {
        Self::with(state, true)
    }

    fn with(state: &Path, create: bool) -> io::Result<Self> {
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .create(create)
            .mode(0o600)
            .custom_flags(OFlags::NOFOLLOW.bits() as i32)
            .open(state.join(FILE))?;
        Ok(Self { file, state: state.to_owned() })
    }

    /// Whether somebody uses the state. If not, nobody can for as long as this is open.
    pub fn is_locked(&self) -> bool {
        matches!(self.file.try_lock(), Err(TryLockError::WouldBlock))
    }

    /// Whether the state was neither freed nor moved while its lock was waited for.
    pub fn is_in_place(&self) -> bool {
        let found = self.state.join(FILE).metadata();
        found.is_ok_and(|found| self.file.metadata().is_ok_and(|own| own.ino() == found.ino()))
    }

    /// `None` if it is empty or damaged.
    pub fn read(&self) -> Result<Option<Marker>, RunError> {
        let mut bytes = vec![0; MAX_BYTES];
        let length = self
            .file
            .read_at(&mut bytes, 0)
            .map_err(RunError::system("read which project a state directory is for"))?;
        bytes.truncate(length);
        let mut parts =
            bytes.strip_prefix(MAGIC.as_bytes()).unwrap_or_default().splitn(2, |byte| *byte == 0);
        match (parts.next(), parts.next()) {
            (Some(version), Some(list)) if version == VERSION.as_bytes() => Ok(Marker::parse(list)),
            (_, Some(_)) => Err(RunError::NewerState(self.state.clone())),
            (_, None) => Ok(None),
        }
    }

    pub fn write(&self, marker: &Marker) -> io::Result<()> {
        self.file.write_all_at(&marker.bytes(), 0)
    }
}

#[test]
fn a_marker_is_read_back_over_a_longer_one() {
    let state = tempfile::tempdir().unwrap();
    let file = MarkerFile::open_or_create(state.path()).unwrap();
    assert_eq!(file.read().unwrap(), None);
    let identity = Identity::of(state.path()).unwrap();
    for (path, former) in
        [(&b"/a/rather/long/path"[..], vec!["/a".into(), "/b".into()]), (b"/\xff\n", vec![])]
    {
        let marker = Marker { path: OsStr::from_bytes(path).into(), identity, former };
        file.write(&marker).unwrap();
        assert_eq!(file.read().unwrap(), Some(marker));
    }
    file.file.write_all_at(b"pinfold workspace 2\0", 0).unwrap();
    assert!(matches!(file.read(), Err(RunError::NewerState(_))));
}
