//! Fresh file systems of other kinds than the machine's. Only a guest's kernel is asked to mount them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Run, World};

/// XFS makes nothing smaller than 300 MB.
const IMAGE_BYTES: u64 = 512 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileSystem {
    Btrfs,
    Xfs,
    /// Like NFS, it cannot hold an overlay's changes, and refuses `RENAME_NOREPLACE`.
    Plan9,
}

impl FileSystem {
    /// Mounts an empty one, which belongs to the world's user, at a path as [`World::path`] reads it.
    pub fn mount(self, w: &World, path: impl AsRef<Path>) {
        assert!(crate::is_guest(), "run this test with scripts/guest");
        let place = w.path(path);
        w.make_directory(&place);
        let mut mount = Command::new("mount");
        match self {
            Self::Btrfs => mount.args(["-t", "btrfs", "-o", "loop"]).arg(image("mkfs.btrfs")),
            // Otherwise it lends a growing file as much space again for some minutes, which would count as used.
            Self::Xfs => {
                mount.args(["-t", "xfs", "-o", "loop,allocsize=64k"]).arg(image("mkfs.xfs"))
            }
            Self::Plan9 => {
                let directory = tempfile::tempdir_in("/9p").unwrap();
                mount.arg("--bind").arg(directory.keep())
            }
        };
        mount.arg(&place).run().ok();
        chown(&place, Some(w.id), Some(w.id)).unwrap();
        fs::set_permissions(&place, PermissionsExt::from_mode(0o755)).unwrap();
    }
}

fn image(maker: &str) -> PathBuf {
    let (file, path) = tempfile::NamedTempFile::new_in("/mnt").unwrap().keep().unwrap();
    file.set_len(IMAGE_BYTES).unwrap();
    Command::new(maker).arg("-q").arg(&path).run().ok();
    path
}
