//! Git's index: which paths are tracked, and as what.

pub(super) mod file;
mod split;
mod tracked;
pub(super) mod write;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use self::file::IndexFile;
use super::objects::id_of;
use crate::disk;

/// The entries of an index, without the stat data that any `git status` may refresh.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Index {
    /// Sorted by path.
    entries: Vec<Entry>,
    /// How a split index refers to the file that has most of its entries.
    link: Option<Vec<u8>>,
}

#[derive(Debug, PartialEq, Eq)]
struct Entry {
    path: Vec<u8>,
    mode: u32,
    id: Vec<u8>,
}

impl Index {
    pub(crate) const MAX_BYTES: u64 = 512 << 20;

    /// The checkout that holds a resolved `path`, at or beneath `workspace`, and its index.
    /// An index that is missing or malformed tracks nothing.
    pub fn holding(path: &Path, workspace: &Path) -> Option<(PathBuf, Self)> {
        let mut above = path.ancestors().take_while(|top| top.starts_with(workspace));
        let (top, git) = above.find_map(|top| Some((top, super::directory_of(top)?)))?;
        Some((top.to_owned(), Self::file_in(&git).as_ref().map(Self::of).unwrap_or_default()))
    }

    fn file_in(git: &Path) -> Option<IndexFile<'static>> {
        let read = |name: &str| disk::read(&git.join(name), Self::MAX_BYTES).ok();
        IndexFile::parse(read("index")?.into())?.joined(read)
    }

    /// Reads one file. Of a split index, that is only what changed since it was split.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        IndexFile::parse(bytes.into()).as_ref().map(Self::of)
    }

    fn of(file: &IndexFile<'_>) -> Self {
        let mut entries = Vec::new();
        let mut cursor = file.cursor();
        while let Some(record) = cursor.record {
            entries.push(Entry {
                path: cursor.path.clone(),
                mode: record.mode(),
                id: record.id.to_vec(),
            });
            cursor.advance();
        }
        Self { entries, link: file.extension(b"link").map(<[u8]>::to_vec) }
    }

    /// Whether anything in a directory, relative to the checkout, is tracked.
    pub fn tracks_beneath(&self, relative_directory: &Path) -> bool {
        // Joining nothing adds the slash, but not to the checkout's own empty path.
        let start = relative_directory.join("");
        let start = start.as_os_str().as_bytes();
        let first = self.entries.partition_point(|entry| *entry.path < *start);
        self.entries.get(first).is_some_and(|entry| entry.path.starts_with(start))
    }

    /// The id of the blob that is staged for a path, relative to the checkout.
    pub fn get(&self, path: &Path) -> Option<&[u8]> {
        let path = path.as_os_str().as_bytes();
        let entry = self.entries.get(self.entries.partition_point(|entry| *entry.path < *path))?;
        (entry.path == path).then_some(&entry.id)
    }

    /// Whether what is staged for a path is exactly this content.
    pub fn has_staged(&self, path: &Path, content: &[u8]) -> bool {
        self.get(path).is_some_and(|id| id == id_of("blob", content, id.len()))
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().map(|entry| Path::new(OsStr::from_bytes(&entry.path)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{scratch, sh};

    #[test]
    fn reads_every_form_of_index() {
        for (init, then) in [
            ("", "true"),
            ("", "git update-index --index-version 4"),
            ("", "git update-index --skip-worktree a"),
            ("", "git update-index --split-index"),
            (
                "",
                "git -c index.threads=2 update-index --split-index; echo 4 >d/b; echo 5 >d/c; git -c index.threads=2 -c splitIndex.maxPercentChange=100 add d",
            ),
            ("--object-format=sha256", "true"),
            ("--object-format=sha256", "git update-index --split-index"),
        ] {
            let (_guard, top) = scratch();
            let make = "mkdir d; echo 1 >a; echo 2 >d/long-name; echo 3 >d/long-too; git add .";
            sh(&top, &format!("git init -q {init}; {make}; {then}"));
            let (found, index) = Index::holding(&top.join("d/x"), &top).unwrap();
            assert_eq!(found, top);
            let id = hex::encode(index.get("d/long-too".as_ref()).unwrap());
            assert_eq!(id, sh(&top, "git hash-object d/long-too").trim(), "{init} {then}");
            assert!(
                index.has_staged("a".as_ref(), b"1\n") && !index.has_staged("a".as_ref(), b"2\n")
            );
            assert_eq!(index.get("d".as_ref()), None);
            for (directory, is_tracked) in
                [("", true), ("d", true), ("a", false), ("d/long", false)]
            {
                assert_eq!(index.tracks_beneath(directory.as_ref()), is_tracked, "{directory}");
            }
        }
    }

    #[test]
    fn only_the_shared_index_that_is_named_counts() {
        let (_guard, top) = scratch();
        let split = "git update-index --split-index";
        sh(
            &top,
            &format!("git init -q; touch a b; git add .; {split}; git rm -q --cached a; {split}"),
        );
        assert!(sh(&top, "ls .git").matches("sharedindex.").count() > 1);
        let (_, index) = Index::holding(&top.join("a"), &top).unwrap();
        assert!(index.get("a".as_ref()).is_none() && index.get("b".as_ref()).is_some());
    }
}
