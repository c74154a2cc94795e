//! Links among the system's programs that lead out of the view, as `update-alternatives` or `sudo ln -s` makes them.
//!
//! Reading every link takes longer than a run's whole start, so the list is kept until a directory changes.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinfold_plumbing::{debug, handle_path};
use pinfold_policy::Dirs;
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::system;
use crate::location::path_from;

pub(super) const DIRECTORIES: [&str; 7] = [
    "/bin",
    "/sbin",
    "/usr/bin",
    "/usr/sbin",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/etc/alternatives",
];
const FILE: &str = "linked-programs.json";
const FORMAT: u32 = 1;

/// A directory's inode and the time of its last change, unless it is absent or is itself a link.
type Stamp = Option<(u64, i64, i64)>;

#[derive(Serialize, Deserialize)]
struct List {
    format: u32,
    stamps: Vec<Stamp>,
    links: Vec<PathBuf>,
}

pub(super) fn find(dirs: &Dirs) -> Vec<PathBuf> {
    let file = dirs.data.join(FILE);
    let stamps = Vec::from(DIRECTORIES.map(stamp));
    let kept = fs::read(&file).ok().and_then(|text| serde_json::from_slice::<List>(&text).ok());
    if let Some(kept) = kept.filter(|kept| kept.format == FORMAT && kept.stamps == stamps) {
        return kept.links;
    }
    let present = DIRECTORIES.iter().zip(&stamps).filter(|(_, stamp)| stamp.is_some());
    let entries = present.flat_map(|(directory, _)| fs::read_dir(directory)).flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let links = links.map(|link| link.path()).filter(|link| leads_out(link)).collect();
    let list = List { format: FORMAT, stamps, links };
    // Half a list does not parse, and is made again.
    let keep = || Dirs::create(&dirs.data).and(fs::write(&file, serde_json::to_vec(&list)?));
    if let Err(error) = keep() {
        debug!("cannot keep {}: {error}", file.display());
    }
    list.links
}

fn stamp(directory: &str) -> Stamp {
    let found = fs::symlink_metadata(directory).ok().filter(fs::Metadata::is_dir)?;
    Some((found.ino(), found.ctime(), found.ctime_nsec()))
}

/// Whether its first step or its end is outside.
fn leads_out(link: &Path) -> bool {
    let directory = link.parent().unwrap_or(link);
    let first = fs::read_link(link).map(|text| path_from(directory, &text));
    let end = || {
        let handle = rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        fs::read_link(handle_path(&handle))
    };
    first.is_ok_and(|first| !system::shows(&first)) || end().is_ok_and(|end| !system::shows(&end))
}
