//! Files that belong together, and go back all or not at all: a database, or a repository that came or went whole.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use pinfold_policy::places;

use crate::disk::{self, Dir};
use crate::snapshot::MAX_DEPTH;
use crate::work::Work;
use crate::{clock, git};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Set {
    /// By its main file.
    DatabaseFile(PathBuf),
    DatabaseDirectory(PathBuf),
    Repository(PathBuf),
}

pub struct Sets<'a> {
    workspace: &'a Path,
    edited: BTreeSet<&'a Path>,
    repositories: &'a BTreeSet<PathBuf>,
    is_marked: HashMap<PathBuf, bool>,
}

impl<'a> Sets<'a> {
    pub fn new(workspace: &'a Path, work: &'a Work, repositories: &'a BTreeSet<PathBuf>) -> Self {
        let edited = work.files.iter().map(|edit| &*edit.path).collect();
        Self { workspace, edited, repositories, is_marked: HashMap::new() }
    }

    fn is_or_was_there(&self, path: &Path) -> bool {
        self.edited.contains(path) || path.symlink_metadata().is_ok()
    }

    pub fn of(&mut self, path: &Path) -> Option<Set> {
        let pointed_at =
            path.parent().filter(|_| path.ends_with(".git")).and_then(git::directory_of);
        let inside = pointed_at.as_deref().unwrap_or(path);
        if let Some(git) =
            inside.ancestors().filter(|above| self.repositories.contains(*above)).last()
        {
            return Some(Set::Repository(git.to_owned()));
        }
        let mut outermost = None;
        for above in path.ancestors().skip(1).take_while(|above| !self.workspace.starts_with(above))
        {
            if !self.is_marked.contains_key(above) {
                let has = |mark: &&str| self.is_or_was_there(&above.join(mark));
                self.is_marked.insert(above.to_owned(), places::DATABASE_MARKS.iter().any(has));
            }
            if self.is_marked.get(above) == Some(&true) {
                outermost = Some(Set::DatabaseDirectory(above.to_owned()));
            }
        }
        outermost.or_else(|| {
            let files = places::database_of(path);
            let (main, companions) = files.split_first()?;
            let has_companion =
                || companions.iter().any(|file| self.edited.contains(file.as_path()));
            let is_sqlite =
                || disk::open_as_it_is(main).is_ok_and(|(file, _)| starts_as_sqlite(&file));
            let is_database = places::is_database(main)
                || (has_companion() && self.is_or_was_there(main))
                || is_sqlite();
            is_database.then(|| Set::DatabaseFile(main.clone()))
        })
    }
}

fn starts_as_sqlite(file: &std::fs::File) -> bool {
    let mut start = [0; 16];
    std::os::unix::fs::FileExt::read_exact_at(file, &mut start, 0).is_ok()
        && start == *b"SQLite format 3\0"
}

impl Set {
    pub fn path(&self) -> &Path {
        let (Self::DatabaseFile(path) | Self::DatabaseDirectory(path) | Self::Repository(path)) =
            self;
        path
    }

    pub fn noun(&self) -> &'static str {
        if matches!(self, Self::Repository(_)) { "repository" } else { "database" }
    }

    /// Merely reading a set can change such a member.
    pub fn is_incidental(&self, member: &Path) -> bool {
        match self {
            Self::Repository(_) => member.ends_with("index"),
            _ => member.as_os_str().as_encoded_bytes().ends_with(b"-shm"),
        }
    }

    /// Its files as they are now, each with the time of its last change.
    pub fn files_on_disk(&self) -> Vec<(PathBuf, rustix::fs::Stat, i64)> {
        let mut waiting: Vec<_> = match self {
            Self::DatabaseFile(main) => {
                places::database_of(main).into_iter().map(|file| (file, MAX_DEPTH)).collect()
            }
            _ => vec![(self.path().to_owned(), 0)],
        };
        let mut files = Vec::new();
        while let Some((path, depth)) = waiting.pop() {
            let Ok(stat) = disk::stat(&path) else { continue };
            if disk::kind(&stat).is_file() {
                files.push((path, stat, clock::changed(&stat)));
            } else if depth < MAX_DEPTH {
                let names = Dir::open(&path).and_then(|dir| dir.names()).unwrap_or_default();
                waiting.extend(names.into_iter().map(|name| (path.join(name), depth + 1)));
            }
        }
        files
    }
}
