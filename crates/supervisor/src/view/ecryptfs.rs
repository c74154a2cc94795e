//! eCryptfs opens each encrypted file under its caller's Landlock rules, so those must take in where it keeps them.

use std::path::{Path, PathBuf};

use pinfold_sandbox::{Content, Mount};

use crate::mount_table::{self, HostMount};

const KIND: &str = "ecryptfs";
/// It exists if the kernel has eCryptfs, and is much quicker to look at than the table of mounts.
const MARK: &str = "/sys/fs/ecryptfs";

pub(super) fn underlays() -> Vec<Mount> {
    if !Path::new(MARK).exists() {
        return Vec::new();
    }
    let mounts = mount_table::read().unwrap_or_default();
    let stacked = mounts.iter().filter(|mount| mount.kind == KIND);
    let lower = stacked.filter_map(|mount| lower_directory(mount, &mounts));
    lower.map(|lower| Mount::new(lower, Content::Underlay).optional()).collect()
}

/// Where a mount covers its own lower directory, the nearest one above that can still be named.
fn lower_directory(mount: &HostMount, mounts: &[HostMount]) -> Option<PathBuf> {
    let source = Some(&mount.source).filter(|source| source.is_absolute())?;
    let source = source.canonicalize().unwrap_or_else(|_| source.clone());
    let is_in_reach =
        |path: &&Path| mount_table::holding(mounts, path).is_some_and(|on| on.kind != KIND);
    source.ancestors().find(is_in_reach).map(Path::to_owned)
}
