//! Git's index: which paths are tracked, and as what.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::objects::id_of;
use super::{take_number, take_offset, take_until};
use crate::disk;

/// The entries of an index, without the stat data that any `git status` may refresh.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Index {
    /// Sorted by path.
    entries: Vec<Entry>,
    /// The start of the name of the file in which a split index keeps most of its entries.
    shared: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
struct Entry {
    path: Vec<u8>,
    mode: u64,
    id: Vec<u8>,
}

impl Index {
    pub(crate) const MAX_BYTES: u64 = 512 << 20;

    /// The checkout that holds a resolved `path`, at or beneath `workspace`, and its index.
    /// An index that is missing or malformed tracks nothing.
    pub fn holding(path: &Path, workspace: &Path) -> Option<(PathBuf, Self)> {
        let mut above = path.ancestors().take_while(|top| top.starts_with(workspace));
        let (top, git) = above.find_map(|top| Some((top, super::directory_of(top)?)))?;
        let read = |name: &OsStr| disk::read(&git.join(name), Self::MAX_BYTES).ok();
        let parse = |name: &OsStr| Self::parse(&read(name)?);
        let mut index = parse("index".as_ref()).unwrap_or_default();
        // Git leaves earlier shared files lying about, and a run could add any number.
        let shared = index.shared.take().and_then(|start| {
            let names = disk::names(&git).ok()?;
            parse(names.iter().find(|name| name.as_bytes().starts_with(start.as_bytes()))?)
        });
        if let Some(shared) = shared {
            index.entries.extend(shared.entries);
            index.entries.sort_by(|a, b| a.path.cmp(&b.path));
        }
        Some((top.to_owned(), index))
    }

    /// The file does not say which hash its repository uses, but only one length of id fits it.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        [20, 32].into_iter().find_map(|id_length| Self::parse_with(bytes, id_length))
    }

    fn parse_with(bytes: &[u8], id_length: usize) -> Option<Self> {
        let mut rest = bytes.strip_prefix(b"DIRC")?;
        let version = take_number::<4>(&mut rest).filter(|version| (2..=4).contains(version))?;
        let (mut entries, mut path, mut path_bytes) = (Vec::new(), Vec::new(), 0);
        for _ in 0..take_number::<4>(&mut rest)? {
            let start = rest.len();
            rest.split_off(..24)?;
            let mode = take_number::<4>(&mut rest)?;
            rest.split_off(..12)?;
            let id = rest.split_off(..id_length)?.to_vec();
            let flags = take_number::<2>(&mut rest)?;
            rest.split_off(..if flags & 0x4000 == 0 { 0 } else { 2 })?;
            let dropped = if version == 4 { take_offset(&mut rest)? as usize } else { path.len() };
            path.truncate(path.len().checked_sub(dropped)?);
            path.extend(take_until(&mut rest, 0)?);
            if version < 4 {
                let used = start - rest.len();
                rest.split_off(..used.next_multiple_of(8) - used)?;
            }
            // Shared prefixes let a small file spell out gigabytes.
            path_bytes += path.len() as u64;
            (path.len().min(0xfff) as u64 == flags & 0xfff && path_bytes < Self::MAX_BYTES)
                .then_some(())?;
            entries.push(Entry { path: path.clone(), mode, id });
        }
        // Git writes this extension first, or second if it also writes a table of offsets.
        if let Some(mut table) = rest.strip_prefix(b"IEOT") {
            let length = take_number::<4>(&mut table)?;
            rest = table.get(length as usize..)?;
        }
        let id = rest.strip_prefix(b"link").and_then(|link| link.get(4..24));
        Some(Self { entries, shared: id.map(|id| format!("sharedindex.{}", hex::encode(id))) })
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
