//! The reftable backend: a list of tables that never change, of which the later override the earlier.

mod table;
mod write;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use self::table::Table;
pub use self::write::NewTable;
use super::names::{self, STASH};
use super::reflog::Move;
use super::refs::{self, Refs};
use super::{Files, Item, loose};

pub const DIRECTORY: &str = "reftable";
pub const LIST: &str = "reftable/tables.list";

const MAX_TABLES: usize = 10_000;
/// For the files of a stack together, and again for what one pass over them unpacks.
const MAX_BYTES: usize = 512 << 20;
/// Git may compact the tables between the reading of the list and of a table.
const READ_ATTEMPTS: usize = 3;

/// A log's entries by the name of their ref and the number of their update.
pub type Logs = BTreeMap<(Vec<u8>, u64), Move>;

/// The names in `tables.list`, oldest first.
pub fn listed(list: &[u8]) -> impl Iterator<Item = &OsStr> {
    let lines = list.split(|byte| *byte == b'\n');
    lines.filter(|line| !line.is_empty()).map(OsStr::from_bytes)
}

pub struct Stack {
    /// The text of `tables.list`, without the tables that are missing or malformed: git reads no list with one.
    pub list: Vec<u8>,
    tables: Vec<Table>,
    /// Whether a table was not read that git may be able to.
    pub is_cut_short: bool,
}

impl Stack {
    pub fn read(git: &Path, files: &dyn Files) -> Self {
        let read_list = || files.read(&git.join(LIST)).unwrap_or_default();
        let mut list = read_list();
        let mut stack = Self::of(git, files, &list);
        for _ in 1..READ_ATTEMPTS {
            if stack.list != list {
                list = read_list();
                stack = Self::of(git, files, &list);
            }
        }
        stack
    }

    /// The tables of a list.
    pub fn of(git: &Path, files: &dyn Files, list: &[u8]) -> Self {
        let mut stack = Self { list: Vec::new(), tables: Vec::new(), is_cut_short: false };
        let directory = git.join(DIRECTORY);
        let present = LazyCell::new(|| BTreeSet::from_iter(files.names(&directory)));
        let mut read_bytes = 0;
        for (count, name) in listed(list).enumerate() {
            if count == MAX_TABLES || read_bytes > MAX_BYTES {
                stack.is_cut_short = true;
                break;
            }
            if Path::new(name).file_name() != Some(name) {
                continue;
            }
            let Some(bytes) = files.read(&directory.join(name)) else {
                stack.is_cut_short |= present.contains(name);
                continue;
            };
            read_bytes += bytes.len();
            stack.is_cut_short |= table::is_of_later_version(&bytes);
            if let Some(table) = Table::parse(bytes) {
                stack.tables.push(table);
                stack.list.extend(name.as_bytes());
                stack.list.push(b'\n');
            }
        }
        stack
    }

    pub fn id_length(&self) -> Option<usize> {
        self.tables.last().map(|table| table.id_length)
    }

    /// The number of the latest update.
    pub fn last_update(&self) -> u64 {
        self.tables.iter().map(|table| table.last_update).max().unwrap_or(0)
    }

    pub fn refs(&self, is_wanted: impl Fn(&[u8]) -> bool) -> Refs {
        let mut found = Refs::new();
        let mut budget = MAX_BYTES;
        for table in &self.tables {
            table.each_ref(&mut budget, |name, target| {
                if is_wanted(name) && names::is_valid(name) {
                    refs::set(&mut found, Item::Ref(name.to_vec()), target.value());
                }
            });
        }
        found
    }

    /// The refs that have a record of any kind: a value, a deletion or a log's entry.
    pub fn mentioned(&self) -> BTreeSet<Vec<u8>> {
        let mut found = BTreeSet::new();
        let mut budget = MAX_BYTES;
        for table in &self.tables {
            table.each_ref(&mut budget, |name, _| _ = found.insert(name.to_vec()));
            table.each_log(&mut budget, |name, _, _| _ = found.insert(name.to_vec()));
        }
        found
    }

    pub fn logs(&self, is_wanted: impl Fn(&[u8]) -> bool) -> Logs {
        let mut logs = Logs::new();
        let mut budget = MAX_BYTES;
        for table in &self.tables {
            table.each_log(&mut budget, |name, update, entry| {
                if is_wanted(name) {
                    match entry {
                        Some(entry) => logs.insert((name.to_vec(), update), entry),
                        None => logs.remove(&(name.to_vec(), update)),
                    };
                }
            });
        }
        logs
    }

    /// Oldest first, without the entry by which git marks a log that is empty.
    pub fn stash_log(&self) -> Vec<Move> {
        let entries = self.logs(|name| name == STASH).into_values();
        entries.filter(|entry| !loose::is_null(&entry.new)).collect()
    }
}
