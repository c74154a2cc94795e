//! The files that an agent has made on a bare host, which it may remove again unasked.
//!
//! A hook sees a call before it runs and never its result. So a file counts only while it is what that call would leave.

use std::cell::OnceCell;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinfold_plumbing::disk;
use pinfold_policy::{Dirs, Effect};
use pinfold_warden::recent;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A change that comes later than this many seconds after a call is somebody else's.
const LONGEST_WRITE: i64 = 30;
/// How many seconds a file stays the agent's.
const LONGEST_OWNED: i64 = 86_400;
const LARGEST_FILE: u64 = 16 << 20;
const MOST_PER_CALL: usize = 64;

#[derive(Serialize, Deserialize)]
struct Written {
    session: String,
    path: PathBuf,
    seconds: i64,
    /// Of the content, if the call gave all of it.
    sha256: Option<String>,
}

/// What one conversation of one agent has made.
pub(crate) struct MadeFiles {
    file: PathBuf,
    session: String,
    written: OnceCell<Vec<Written>>,
}

impl MadeFiles {
    pub fn new(dirs: &Dirs, session: &str) -> Self {
        let session = session.chars().take(200).collect();
        Self { file: dirs.data.join("made-files"), session, written: OnceCell::new() }
    }

    pub fn has(&self, path: &Path) -> bool {
        let all = self.written.get_or_init(|| recent::read(&self.file, &self.session));
        let Some(written) = all.iter().rfind(|it| it.path == path && it.session == self.session)
        else {
            return false;
        };
        let Ok(found) = fs::symlink_metadata(path) else { return false };
        let is_as_left = || match &written.sha256 {
            Some(wanted) => disk::read(path, LARGEST_FILE).is_ok_and(|it| digest(&it) == *wanted),
            None => found.ctime() <= written.seconds + LONGEST_WRITE,
        };
        // What is in a directory is asked about by itself.
        now() < written.seconds + LONGEST_OWNED && (found.is_dir() || is_as_left())
    }

    /// Takes note of what an allowed call is about to make. `content` is all that a file tool writes.
    pub fn note(&self, effects: &[Effect], content: Option<&str>) {
        // What a move puts somewhere is not new.
        if effects.iter().any(|effect| effect.rule == "fs.move") {
            return;
        }
        let mut facts = Vec::new();
        let writes = effects.iter().filter(|effect| effect.rule == "fs.write");
        for path in writes.filter_map(|it| it.subject.path.as_deref()).take(MOST_PER_CALL) {
            let path = Path::new(path);
            if is_absent(path) || self.has(path) {
                facts.push(self.fact(path, content));
                let new_directories = path.ancestors().skip(1).take_while(|it| is_absent(it));
                facts.extend(new_directories.take(8).map(|it| self.fact(it, None)));
            }
        }
        recent::append(&self.file, &facts);
    }

    fn fact(&self, path: &Path, content: Option<&str>) -> Written {
        Written {
            session: self.session.clone(),
            path: path.to_owned(),
            seconds: now(),
            sha256: content.map(|content| digest(content.as_bytes())),
        }
    }
}

fn is_absent(path: &Path) -> bool {
    fs::symlink_metadata(path).is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}

fn digest(content: &[u8]) -> String {
    hex::encode(Sha256::digest(content))
}

fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs().cast_signed())
}
