//! What `git status` would say, so far as it tells whether a git command could lose work.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Stat};

use super::graph::Graph;
use super::repository::{Repository, seen_from};
use super::{Item, Value};
use crate::git::index::file::{IndexFile, Record};
use crate::git::objects::{Id, Objects, entries, fields, id_of};
use crate::git::{Index, directory_of};
use crate::{clock, disk};

/// The bytes of trees and commits that one answer may unpack.
const BUDGET: usize = 64 << 20;
const MOST_FILES: usize = 1 << 20;
/// The largest file that is read to learn whether it has changed.
const LARGEST_FILE: u64 = 16 << 20;
const SUBMODULE: u32 = 0o160_000;

/// Each file's mode and blob, by its path.
type Tree = BTreeMap<Vec<u8>, (u32, Id)>;

/// One checkout. What cannot be read counts as changed.
pub struct Status {
    top: PathBuf,
    git: PathBuf,
    repository: Repository,
}

impl Status {
    /// Of the checkout that holds a resolved `path`, at or beneath `workspace`.
    pub fn holding(path: &Path, workspace: &Path) -> Option<Self> {
        let mut above = path.ancestors().take_while(|top| top.starts_with(workspace));
        let (top, git) = above.find_map(|top| Some((top, directory_of(top)?)))?;
        Some(Self { top: top.to_owned(), repository: seen_from(&git), git })
    }

    /// Whether something is tracked at or beneath `path`, and both the index and the files have it as `HEAD` does.
    pub fn is_clean(&self, path: &Path) -> bool {
        let relative = path.strip_prefix(&self.top).ok();
        relative
            .and_then(|it| self.clean_files(it.as_os_str().as_bytes()))
            .is_some_and(|it| !it.is_empty())
    }

    /// Whether `git reset --hard REVISION` would lose nothing. The revision must be `HEAD` or the name of a ref.
    pub fn can_reset_to(&self, revision: &str) -> bool {
        let Some(files) = self.clean_files(b"") else { return false };
        let head = self.repository.head_commit(&self.git);
        let Some((head, target)) = head.zip(self.commit_named(revision)) else { return false };
        let mut budget = BUDGET;
        let objects = Objects::open(&self.repository.common, &mut budget);
        let is_free = |path: &Vec<u8>| {
            let found = disk::stat(&self.top.join(OsStr::from_bytes(path)));
            files.contains_key(path)
                || found.is_err_and(|it| it.kind() == std::io::ErrorKind::NotFound)
        };
        head == target
            || Graph::new(objects).only_from([head], [target]).is_empty()
                && self.tree(target, b"").is_some_and(|tree| tree.keys().all(is_free))
    }

    /// The short name of the branch that is checked out.
    pub fn branch(&self) -> Option<String> {
        let Item::Ref(name) = self.repository.branch_of(&self.git)? else { return None };
        Some(String::from_utf8_lossy(name.strip_prefix(b"refs/heads/")?).into_owned())
    }

    /// The short names of the tags, and of the branch that each remote's `HEAD` names.
    pub fn tags_and_default_branches(&self) -> Vec<String> {
        let refs = self.repository.directories.values().flatten();
        let names = refs.filter_map(|entry| match entry {
            (Item::Ref(name), Value::Symbolic(target)) if name.starts_with(b"refs/remotes/") => {
                target.strip_prefix(name.strip_suffix(b"HEAD")?)
            }
            (Item::Ref(name), _) => name.strip_prefix(b"refs/tags/"),
            _ => None,
        });
        names.map(|name| String::from_utf8_lossy(name).into_owned()).collect()
    }

    fn commit_named(&self, revision: &str) -> Option<&Id> {
        if revision == "HEAD" {
            return self.repository.head_commit(&self.git);
        }
        let named = |prefix: &&str| {
            let item = Item::Ref(format!("{prefix}{revision}").into_bytes());
            self.repository.get(&self.repository.common, &item)
        };
        match ["", "refs/tags/", "refs/heads/", "refs/remotes/"].iter().find_map(named)? {
            Value::Id(id) => Some(id),
            _ => None,
        }
    }

    /// What `HEAD` has at or beneath a path, unless the index or a working file differs.
    fn clean_files(&self, within: &[u8]) -> Option<Tree> {
        let committed = self.tree(self.repository.head_commit(&self.git)?, within)?;
        let written = clock::modified(&disk::stat(&self.git.join("index")).ok()?);
        let read = |name: &str| disk::read(&self.git.join(name), Index::MAX_BYTES).ok();
        let index = IndexFile::parse(read("index")?.into())?.joined(read)?;
        let mut count = 0;
        let mut cursor = index.cursor();
        while let Some(record) = cursor.record {
            if is_within(&cursor.path, within) {
                let (mode, id) = committed.get(&cursor.path)?;
                let is_staged = record.stage() != 0 || record.mode() != *mode || record.id != id;
                if is_staged || !self.is_unchanged(&cursor.path, &record, written) {
                    return None;
                }
                count += 1;
            }
            cursor.advance();
        }
        (count == committed.len()).then_some(committed)
    }

    fn is_unchanged(&self, path: &[u8], record: &Record<'_>, index_written: i64) -> bool {
        let path = self.top.join(OsStr::from_bytes(path));
        let stat = match disk::stat(&path) {
            Ok(stat) => stat,
            Err(error) => return error.kind() == std::io::ErrorKind::NotFound,
        };
        let has = |content: &[u8]| id_of("blob", content, record.id.len()) == record.id;
        match disk::kind(&stat) {
            // A setting can make git reset a submodule too.
            FileType::Directory if record.mode() == SUBMODULE => {
                disk::names(&path).is_ok_and(|names| names.is_empty())
                    || Self::holding(&path, &path).is_some_and(|it| it.clean_files(b"").is_some())
            }
            FileType::Symlink => {
                std::fs::read_link(&path).is_ok_and(|to| has(to.as_os_str().as_bytes()))
            }
            FileType::RegularFile => {
                clock::changed(&stat) < index_written && is_as_recorded(&stat, record)
                    || disk::read(&path, LARGEST_FILE).is_ok_and(|content| has(&content))
            }
            _ => false,
        }
    }

    fn tree(&self, commit: &Id, within: &[u8]) -> Option<Tree> {
        let mut budget = BUDGET;
        let mut objects = Objects::open(&self.repository.common, &mut budget);
        let top = fields(&objects.read("commit", commit)?, b"tree ").next()?;
        let mut waiting = vec![(Vec::new(), top)];
        let mut files = Tree::new();
        while let Some((directory, id)) = waiting.pop() {
            let tree = objects.read("tree", &id)?;
            for (mode, name, id) in entries(&tree, commit.len()) {
                let path = [directory.as_slice(), name].concat();
                let mode = u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok()?;
                if files.len() + waiting.len() > MOST_FILES || path.len() > 4096 || name == b".." {
                    return None;
                } else if mode == 0o40_000 {
                    if is_within(&path, within) || is_within(within, &path) {
                        waiting.push(([path.as_slice(), b"/"].concat(), id.to_vec()));
                    }
                } else if is_within(&path, within) {
                    files.insert(path, (mode, id.to_vec()));
                }
            }
        }
        Some(files)
    }
}

fn is_within(path: &[u8], directory: &[u8]) -> bool {
    directory.is_empty() || matches!(path.strip_prefix(directory), Some([] | [b'/', ..]))
}

/// The index has the low 32 bits of a file's ctime, mtime, inode and size.
fn is_as_recorded(stat: &Stat, record: &Record<'_>) -> bool {
    let (numbers, _) = record.stat.as_chunks::<4>();
    let found = [
        (0, stat.st_ctime as u32),
        (1, stat.st_ctime_nsec as u32),
        (2, stat.st_mtime as u32),
        (3, stat.st_mtime_nsec as u32),
        (5, stat.st_ino as u32),
        (9, stat.st_size as u32),
    ];
    found.iter().all(|(at, number)| numbers.get(*at) == Some(&number.to_be_bytes()))
}
