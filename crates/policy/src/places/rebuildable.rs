//! Trees that a build or an install makes again. Snapshots leave them out, and deleting one loses no work.

use std::ffi::OsStr;
use std::path::Path;

/// Known by name alone.
const NAMES: &[&str] = &[
    ".angular",
    ".cache",
    ".dart_tool",
    ".mypy_cache",
    ".next",
    ".nox",
    ".nuxt",
    ".parcel-cache",
    ".pnpm-store",
    ".pytest_cache",
    ".ruff_cache",
    ".stack-work",
    ".svelte-kit",
    ".tox",
    ".turbo",
    ".zig-cache",
    "__pycache__",
    "node_modules",
    "site-packages",
];

/// Names that people use for sources too, so they count only with one of these inside.
const MARKED: &[(&str, &[&str])] = &[
    ("target", &["CACHEDIR.TAG", ".rustc_info.json", "maven-status", "debug", "release"]),
    ("build", &["CMakeCache.txt", "meson-private"]),
    (".gradle", &["buildOutputCleanup", "caches"]),
];

/// All that a Python virtual environment holds. A directory with more in it is somebody's work.
const VIRTUAL_ENVIRONMENT: &[&str] = &[
    "pyvenv.cfg",
    "bin",
    "etc",
    "include",
    "lib",
    "lib64",
    "man",
    "share",
    ".gitignore",
    ".lock",
    "CACHEDIR.TAG",
];

/// A tree that is known by what is in it has few entries at its top.
const MOST_ENTRIES: usize = 200;

/// Whether a directory with this name and these entries is the top of a rebuildable tree.
pub fn is_rebuildable<'a>(name: &OsStr, entries: impl Iterator<Item = &'a OsStr> + Clone) -> bool {
    let among = |names: &[&str], name: &OsStr| names.iter().any(|known| name == *known);
    let has = |markers: &[&str]| entries.clone().any(|entry| among(markers, entry));
    among(NAMES, name)
        || MARKED.iter().any(|(marked, markers)| name == *marked && has(markers))
        || (has(&["pyvenv.cfg"]) && entries.clone().all(|entry| among(VIRTUAL_ENVIRONMENT, entry)))
}

/// Whether an entry of this name can make its directory a rebuildable tree.
pub fn marks_rebuildable(name: &OsStr) -> bool {
    name == "pyvenv.cfg"
        || MARKED.iter().flat_map(|(_, markers)| *markers).any(|known| name == *known)
}

/// Whether a resolved path is, or lies in, a rebuildable tree beneath `root`. Reads the directories between.
pub fn in_rebuildable_tree(path: &Path, root: &Path) -> bool {
    rebuildable_tree(path, root).is_some()
}

/// The top of the outermost such tree.
pub fn rebuildable_tree<'a>(path: &'a Path, root: &Path) -> Option<&'a Path> {
    let beneath = |directory: &&Path| *directory != root && directory.starts_with(root);
    let directories: Vec<_> = path.ancestors().take_while(beneath).collect();
    let is_directory = |path: &&Path| path.symlink_metadata().map_or(true, |found| found.is_dir());
    directories.into_iter().rev().take_while(is_directory).find(|directory| {
        let entries = directory.read_dir().into_iter().flatten().flatten();
        let entries: Vec<_> = entries.take(MOST_ENTRIES).map(|entry| entry.file_name()).collect();
        is_rebuildable(directory.file_name().unwrap_or_default(), entries.iter().map(AsRef::as_ref))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_name_counts_only_with_its_marker() {
        let judge = |name: &str, entries: &[&str]| {
            is_rebuildable(name.as_ref(), entries.iter().map(OsStr::new))
        };
        assert!(judge("node_modules", &[]));
        assert!(judge("target", &["CACHEDIR.TAG", "debug"]));
        assert!(!judge("target", &["x86.rs", "arm.rs"]));
        assert!(judge("env", &["pyvenv.cfg", "bin", "lib"]));
        assert!(!judge("src", &["pyvenv.cfg", "CACHEDIR.TAG", "main.py"]));
    }
}
