//! Knowing without a system call that a file is not in the home directory. A start looks for hundreds, and few are there.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;
use std::{fs, io};

use pinfold_plumbing::lock;

/// The directories that most of those files would be in. Each comes after the one that holds it.
const LISTED: [&str; 4] = ["", ".config/", ".cache/", ".local/share/"];
/// A directory with more entries takes longer to list than to look things up in.
const MOST_ENTRIES: usize = 1000;

/// Empty except while a run starts.
#[derive(Debug, Default)]
pub struct HomeListing(Mutex<Vec<Directory>>);

#[derive(Debug)]
struct Directory {
    /// With a slash at its end.
    path: Vec<u8>,
    /// In lower case, since a file system may ignore case.
    names: HashSet<OsString>,
}

impl HomeListing {
    pub(crate) fn read(&self, home: &Path) {
        for path in LISTED.map(|relative| home.join(relative)) {
            let names = if self.lacks(&path) { None } else { list(&path).ok().flatten() };
            let path = path.into_os_string().into_encoded_bytes();
            lock(&self.0).extend(names.map(|names| Directory { path, names }));
        }
    }

    /// From now on, every file is looked for.
    pub(crate) fn forget(&self) {
        lock(&self.0).clear();
    }

    /// Whether a path is known not to exist.
    pub(crate) fn lacks(&self, path: &Path) -> bool {
        lock(&self.0).iter().any(|directory| {
            let rest = path.as_os_str().as_bytes().strip_prefix(directory.path.as_slice());
            let name = rest.and_then(|rest| rest.split(|byte| *byte == b'/').next());
            name.filter(|name| name.is_ascii() && !matches!(*name, b"" | b"." | b"..")).is_some_and(
                |name| !directory.names.contains(&OsStr::from_bytes(name).to_ascii_lowercase()),
            )
        })
    }
}

fn list(directory: &Path) -> io::Result<Option<HashSet<OsString>>> {
    let mut names = HashSet::new();
    for entry in fs::read_dir(directory)? {
        names.insert(entry?.file_name().to_ascii_lowercase());
        if names.len() > MOST_ENTRIES {
            return Ok(None);
        }
    }
    Ok(Some(names))
}

#[test]
fn only_what_is_absent_from_a_listed_directory_is_lacking() {
    let home = tempfile::tempdir().unwrap();
    fs::create_dir_all(home.path().join(".config/Tool")).unwrap();
    let listing = HomeListing::default();
    listing.read(home.path());
    let lacks = |relative| listing.lacks(&home.path().join(relative));
    assert!(lacks(".ssh/id") && lacks(".config/other") && lacks(".cache/pip"));
    assert!(
        !lacks(".config/tool/absent") && !lacks("../beside") && !lacks("./.config") && !lacks("")
    );
    listing.forget();
    assert!(!lacks(".ssh/id"));
}
