//! A held file's content, in memory.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use crate::disk::{self, Dir};
use crate::git::config::Config;
use crate::snapshot::{Entry, Node};
use crate::store::Pack;
use crate::{Error, Result, clock, format};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    File {
        mode: u32,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    Link(OsString),
    /// Too large to keep, unreadable, or no ordinary file. It can be recognised, but not put back.
    Unread {
        inode: u64,
        changed: i64,
    },
}

impl Content {
    pub const MAX_BYTES: u64 = 4 << 20;

    /// `None` if there is nothing, or a directory.
    pub fn at(path: &Path) -> Option<Self> {
        let (dir, name) = Dir::holding(path).ok()?;
        let stat = dir.stat(name).ok()?;
        let read = match disk::kind(&stat) {
            FileType::Directory => return None,
            FileType::Symlink => dir.link_target(name).map(Self::Link),
            FileType::RegularFile => dir
                .read(name, Self::MAX_BYTES)
                .map(|bytes| Self::File { mode: stat.st_mode & 0o777, bytes }),
            _ => Err(io::ErrorKind::Unsupported.into()),
        };
        match read {
            Err(error) if disk::is_absent(&error) => None,
            Err(_) => Some(Self::Unread { inode: stat.st_ino, changed: clock::changed(&stat) }),
            Ok(content) => Some(content),
        }
    }

    /// What a snapshot's entry holds. `None` if that is no file or link, or is not stored.
    pub fn stored(pack: &Pack, entry: &Entry) -> Option<Self> {
        match &entry.node {
            Node::Link(target) => Some(Self::Link(target.clone())),
            _ => Some(Self::File {
                mode: entry.mode,
                bytes: pack.read(&entry.content(), Self::MAX_BYTES).ok()??,
            }),
        }
    }

    /// Makes `path` hold this, or nothing.
    pub fn write(content: Option<&Self>, path: &Path) -> Result<()> {
        let write = || {
            let (dir, name) = Dir::holding(path)?;
            let dir = dir.writable()?;
            match content {
                Some(Self::File { mode, bytes }) => dir.put_file(name, *mode, |file| {
                    // Or root would take the file away from the project's owner.
                    if let Ok(old) = dir.stat(name) {
                        let _ =
                            std::os::unix::fs::fchown(&*file, Some(old.st_uid), Some(old.st_gid));
                    }
                    file.write_all(bytes)
                }),
                Some(Self::Link(target)) => dir.put_link(name, target),
                Some(Self::Unread { .. }) | None => dir.remove(name),
            }
        };
        write().map_err(Error::at(path))
    }

    /// Makes what is at `path` do nothing, in a way that needs no room. A file is left there if it can be.
    pub fn blank(path: &Path) -> Result<()> {
        let truncate = || -> io::Result<bool> {
            let (dir, name) = Dir::holding(path)?;
            let (file, stat) = dir.file(name)?;
            let alone = stat.st_nlink == 1;
            alone
                .then(|| std::fs::File::create(pinfold_plumbing::handle_path(&file)))
                .transpose()
                .map(|_| alone)
        };
        if truncate().unwrap_or(false) { Ok(()) } else { Self::write(None, path) }
    }

    pub fn is_blank(&self) -> bool {
        matches!(self, Self::File { bytes, .. } if bytes.is_empty())
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::File { bytes, .. } => bytes,
            Self::Link(target) => target.as_bytes(),
            Self::Unread { .. } => &[],
        }
    }

    /// The mode as git records it.
    pub fn git_mode(&self) -> &'static str {
        match self {
            Self::File { mode, .. } if mode & 0o111 == 0 => "100644",
            Self::File { .. } => "100755",
            Self::Link(_) => "120000",
            Self::Unread { .. } => "",
        }
    }

    /// Whether the host would do the same with either.
    pub fn is_same(a: Option<&Self>, b: Option<&Self>) -> bool {
        match (a, b) {
            (Some(a @ Self::File { .. }), Some(b @ Self::File { .. })) => {
                a.git_mode() == b.git_mode() && a.bytes() == b.bytes()
            }
            _ => a == b,
        }
    }

    pub fn digest(content: Option<&Self>) -> blake3::Hash {
        blake3::hash(&format::encode(&content.map(|content| (content.git_mode(), content.bytes()))))
    }

    /// `None` if it is no file of git config. No file at all is an empty one.
    pub fn config(content: Option<&Self>) -> Option<Config> {
        match content {
            Some(Self::File { bytes, .. }) => Config::parse(bytes).ok(),
            Some(_) => None,
            None => Some(Config::default()),
        }
    }

    /// A file with these bytes and the mode of `like`.
    pub fn file_like(like: Option<&Self>, bytes: Vec<u8>) -> Self {
        let mode = if let Some(Self::File { mode, .. }) = like { *mode } else { 0o644 };
        Self::File { mode, bytes }
    }
}
