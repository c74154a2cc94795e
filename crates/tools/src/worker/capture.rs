//! Output of any length: its end in memory, and its start in a private file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use pinfold_policy::Dirs;
use pinfold_policy::text::size;

use crate::jobs::{LARGEST_CONTENT, SHOWN_BYTES};
use crate::plain::Plain;

/// In the sandbox's own `/tmp`, where `read` and `grep` reach it, and which goes when the run ends.
const SPOOL: &str = "/tmp/pinfold-output";
const MOST_SPOOL_FILES: usize = 8;

#[derive(Default)]
pub struct Capture {
    plain: Plain,
    tail: Vec<u8>,
    total: usize,
    spool: Option<io::Result<(File, PathBuf)>>,
}

impl Capture {
    pub fn push(&mut self, chunk: &[u8]) {
        let before = self.tail.len();
        self.plain.push(chunk, &mut self.tail);
        let (unsaved, saved) = if self.spool.is_some() { (before, self.total) } else { (0, 0) };
        self.total += self.tail.len() - before;
        if self.total <= SHOWN_BYTES {
            return;
        }
        if let Ok((file, _)) = self.spool.get_or_insert_with(new_spool) {
            let fresh = self.tail.get(unsaved..).unwrap_or_default();
            let room = LARGEST_CONTENT.saturating_sub(saved);
            if let Err(error) = file.write_all(fresh.get(..room).unwrap_or(fresh)) {
                self.spool = Some(Err(error));
            }
        }
        self.tail.drain(..self.tail.len().saturating_sub(SHOWN_BYTES));
    }

    pub fn finish(self) -> String {
        let shown = String::from_utf8_lossy(&self.tail);
        let Some(spool) = self.spool else { return shown.into() };
        let rest = match spool {
            Ok((_, path)) if self.total <= LARGEST_CONTENT => {
                format!("All of it is in {}", path.display())
            }
            Ok((_, path)) => {
                format!("The first {} are in {}", size(LARGEST_CONTENT as u64), path.display())
            }
            Err(error) => format!("The rest could not be kept: {error}"),
        };
        format!(
            "[The last {} of {}. {rest}]\n{shown}",
            size(SHOWN_BYTES as u64),
            size(self.total as u64)
        )
    }
}

/// Makes room for it by removing the oldest.
pub fn new_spool() -> io::Result<(File, PathBuf)> {
    Dirs::create(Path::new(SPOOL))?;
    let dated = |entry: fs::DirEntry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()));
    let mut files: Vec<_> = fs::read_dir(SPOOL)?.flatten().filter_map(dated).collect();
    files.sort();
    for (_, path) in files.iter().rev().skip(MOST_SPOOL_FILES - 1) {
        let _ = fs::remove_file(path);
    }
    Ok(tempfile::Builder::new().prefix("").suffix(".txt").tempfile_in(SPOOL)?.keep()?)
}
