//! Reading YAML or JSON that a person wrote, with errors that name the file and line.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use serde::de::DeserializeOwned;

use crate::text::{UnknownWord, visible, visible_path};

/// The parser's words for the commonest slips, and ours.
const PLAINER: [(&str, &str); 6] = [
    ("invalid u64", "expected a whole number above zero, with no quotes and no unit"),
    ("invalid u32", "expected a whole number, with no quotes and no unit"),
    ("expected string scalar", "expected one word or text, and not a list or more keys"),
    ("nonzero u64", "expected a whole number above zero; leave the key out for no limit"),
    ("expected mapping start", "expected keys with values, as in `key: value`"),
    ("expected sequence start", "expected a list, as in [one, two]"),
];
/// What a file of settings may end in. JSON is read as the YAML that it is.
pub(crate) const EXTENSIONS: [&str; 5] = ["yaml", "yml", "json", "YAML", "YML"];
/// A value that begins with one of these means something else to YAML.
const NEED_QUOTES: [char; 4] = ['*', '@', '`', '%'];
const LARGEST_FILE: u64 = 1 << 20;

/// Why a file of settings cannot be used. Each message names the file and the fix.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {}: {source}", visible_path(path))]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{} is not a regular file; replace it with one", visible_path(.0))]
    NotRegular(PathBuf),
    #[error("{} is larger than 1 MB, the limit for settings; shorten it", visible_path(.0))]
    TooLarge(PathBuf),
    #[error("{} is not UTF-8 text; save it as UTF-8", visible_path(.0))]
    Encoding(PathBuf),
    #[error("{}:{line}: {}", visible_path(path), visible(problem))]
    Invalid { path: PathBuf, line: u64, problem: String },
}

/// The names under which a person may have saved `NAME.yaml`.
pub(crate) fn spellings(path: &Path) -> [PathBuf; EXTENSIONS.len()] {
    EXTENSIONS.map(|extension| path.with_extension(extension))
}

/// The path of the file that is meant to be `NAME.yaml`, which may be `NAME.yml` or the like.
pub fn saved_as(path: &Path) -> PathBuf {
    let mut present = spellings(path).into_iter().filter(|it| it.symlink_metadata().is_ok());
    present.next().unwrap_or_else(|| path.to_owned())
}

/// Reads a small text file, or `None` if there is none. Set `follow_link` only where no run can write.
pub fn read_settings(path: &Path, follow_link: bool) -> Result<Option<String>, FileError> {
    let unreadable = |source| FileError::Unreadable { path: path.to_owned(), source };
    let mut flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOCTTY;
    if !follow_link {
        flags |= OFlags::NOFOLLOW | OFlags::NONBLOCK;
    }
    let file = match rustix::fs::open(path, flags, Mode::empty()) {
        Ok(file) => File::from(file),
        Err(rustix::io::Errno::NOENT | rustix::io::Errno::NOTDIR) => return Ok(None),
        Err(rustix::io::Errno::LOOP) => return Err(FileError::NotRegular(path.to_owned())),
        Err(errno) => return Err(unreadable(errno.into())),
    };
    if !follow_link && !file.metadata().map_err(unreadable)?.is_file() {
        return Err(FileError::NotRegular(path.to_owned()));
    }
    let mut bytes = Vec::new();
    file.take(LARGEST_FILE + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(FileError::TooLarge(path.to_owned()));
    }
    String::from_utf8(bytes).map(Some).map_err(|_| FileError::Encoding(path.to_owned()))
}

/// Parses the text of the file at `path`. A file with nothing in it gives the default.
pub fn parse_yaml<T: DeserializeOwned + Default>(path: &Path, text: &str) -> Result<T, FileError> {
    serde_saphyr::from_str::<Option<T>>(text).map(Option::unwrap_or_default).map_err(|error| {
        let error = error.without_snippet();
        let problem = match error {
            serde_saphyr::Error::SerdeUnknownField { field, expected, .. } => {
                UnknownWord::new("key", field, expected).to_string()
            }
            other => other.render_with_formatter(&serde_saphyr::UserMessageFormatter),
        };
        let problem =
            problem.rsplit_once(" at line ").map_or(problem.as_str(), |(problem, _)| problem);
        let plainer = PLAINER.iter().find(|(jargon, _)| problem.contains(jargon));
        let problem = plainer.map_or(problem, |(_, plain)| plain).to_owned();
        let line = error.location().map_or(1, |at| at.line());
        let problem = match error.location().and_then(|at| unquoted(text, line, at.column())) {
            Some(value) if value.starts_with("```") => {
                "remove the lines of ```, which are Markdown's".into()
            }
            Some(value) => format!("`{value}` needs quotes in YAML; write \"{value}\""),
            None => problem,
        };
        FileError::Invalid { path: path.to_owned(), line, problem }
    })
}

/// The value at the place of an error, if it begins with a character that needs quotes.
fn unquoted(text: &str, line: u64, column: u64) -> Option<&str> {
    let line = text
        .trim_start_matches('\u{feff}')
        .lines()
        .nth(usize::try_from(line).ok()?.checked_sub(1)?)?;
    let (start, _) = line.char_indices().nth(usize::try_from(column).ok()?.checked_sub(1)?)?;
    let value = line.get(start..)?.split([',', ']', '}', '#']).next()?.trim_end();
    Some(value).filter(|value| value.starts_with(NEED_QUOTES))
}
