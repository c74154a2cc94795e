//! Resuming: the host's sessions are copied in when the user asks for one, and a run's own never leave.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pinfold_agents::profile::{Export, History, document};
use pinfold_plumbing::disk::{self, Dir};
use pinfold_policy::text::{shell_word, visible_path};
use pinfold_vault::mask_free_text;
use serde_json::Value;

use super::ProfileSetup;
use super::login::text_at;
use super::services::each_string;
use crate::RunError;

/// How many sessions the user gets to pick from.
const MOST_TO_PICK_FROM: usize = 50;
const LARGEST_SESSION: u64 = 1 << 30;
const LONGEST_FIRST_LINE: u64 = 1 << 20;
const UUID_LENGTH: usize = 36;
/// In the private home: a session that waits to be imported, and the last one that was.
const EXPORTED: &str = ".cache/pinfold/session.json";
const IMPORTED: &str = ".cache/pinfold/imported.json";

/// One session's file.
struct Session {
    path: PathBuf,
    changed: SystemTime,
}

impl Session {
    /// The sessions that lie `depth` directories down, newest first. No link is followed.
    fn all_in(directory: &Path, depth: usize) -> Vec<Self> {
        let names = disk::names(directory).unwrap_or_default();
        let paths = names.into_iter().map(|name| directory.join(name));
        let mut sessions: Vec<_> = match depth.checked_sub(1) {
            Some(depth) => paths.flat_map(|path| Self::all_in(&path, depth)).collect(),
            None => paths.filter_map(Self::at).collect(),
        };
        sessions.sort_by_key(|session| Reverse(session.changed));
        sessions
    }

    fn at(path: PathBuf) -> Option<Self> {
        if path.extension()? != "jsonl" {
            return None;
        }
        let changed = open(&path)?.metadata().ok()?.modified().ok()?;
        Some(Self { path, changed })
    }

    fn in_first_line(&self, place: &str) -> Option<String> {
        let mut line = String::new();
        BufReader::new(open(&self.path)?.take(LONGEST_FIRST_LINE)).read_line(&mut line).ok()?;
        text_at(&serde_json::from_str(&line).ok()?, place).map(String::from)
    }

    fn id(&self, place: Option<&str>) -> Option<String> {
        let id = match place {
            Some(place) => self.in_first_line(place)?,
            None => self.path.file_stem()?.to_str()?.to_owned(),
        };
        is_id(&id).then_some(id)
    }
}

fn open(path: &Path) -> Option<File> {
    let (directory, name) = Dir::holding(path).ok()?;
    directory.file(name).ok().map(|(file, _)| file)
}

fn is_id(text: &str) -> bool {
    text.len() == UUID_LENGTH
        && !text.starts_with('-')
        && text.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
}

impl ProfileSetup<'_> {
    pub(super) fn copy_sessions(
        &self,
        history: &History,
        on_host: &Path,
        relative: &Path,
    ) -> Result<(), RunError> {
        let is_any_given = |flags: &[String]| flags.iter().any(|flag| self.is_given(flag));
        let most = if is_any_given(&history.chosen) {
            MOST_TO_PICK_FROM
        } else {
            usize::from(is_any_given(&history.newest))
        };
        let Some(directory) = self.showable(on_host).filter(|_| most > 0) else { return Ok(()) };
        let values = self.arguments.iter().filter_map(|argument| argument.rsplit('=').next());
        let named: Vec<_> = values.filter(|value| is_id(value)).collect();
        let location = self.run.location;
        let is_wanted = |session: &&Session| {
            let started_in = |place: &String| session.in_first_line(place).map(PathBuf::from);
            let is_of_this_project = (history.started_in.as_ref()).is_none_or(|place| {
                started_in(place).is_some_and(|it| it.starts_with(&location.workspace))
            });
            let is_named =
                || session.id(history.id.as_deref()).is_some_and(|id| named.contains(&id.as_str()));
            is_of_this_project && (named.is_empty() || is_named())
        };
        for session in
            Session::all_in(&directory, history.depth).iter().filter(is_wanted).take(most)
        {
            if let Ok(name) = session.path.strip_prefix(&directory) {
                self.copy_session(session, &relative.join(name))?;
            }
        }
        Ok(())
    }

    /// Has the agent import the session, inside, before it starts.
    pub(super) fn export_session(
        &mut self,
        history: &History,
        export: &Export,
    ) -> Result<(), RunError> {
        let resumes = history.newest.iter().chain(&history.chosen).any(|flag| self.is_given(flag));
        if !resumes || self.showable(&self.on_host(&export.database)).is_none() {
            return Ok(());
        }
        let location = self.run.location;
        let id = self.name("SESSION").unwrap_or_default();
        let arguments = [location.directory.as_os_str(), id.as_ref()];
        let text = match self.outside_command(&export.command).output(&arguments) {
            Ok(text) => self.scrubbed(masked_json(&text).into_owned()),
            Err(problem) => {
                location.notice(format_args!("cannot export your session from outside: {problem}"));
                return Ok(());
            }
        };
        let imported = disk::read(&self.private_home.path.join(IMPORTED), LARGEST_SESSION);
        if text == imported.unwrap_or_default() || text.is_empty() {
            return Ok(());
        }
        self.private_home.write(EXPORTED.as_ref(), &text)?;
        let import = shell_word(&export.import);
        let script = format!(
            r#""$0" {import} ~/{EXPORTED} </dev/null >&2 && mv ~/{EXPORTED} ~/{IMPORTED}; exec "$0" "$@""#
        );
        self.wrapper = vec!["/bin/sh".into(), "-c".into(), script];
        Ok(())
    }

    /// The text with stand-ins for the credentials that have been lent.
    fn scrubbed(&self, text: String) -> Vec<u8> {
        self.run.credentials.scrubber()(text.as_bytes()).unwrap_or_else(|| text.into())
    }

    fn copy_session(&self, session: &Session, relative: &Path) -> Result<(), RunError> {
        let inside = self.private_home.path.join(relative);
        if Session::at(inside.clone()).is_some_and(|copy| copy.changed >= session.changed) {
            return Ok(());
        }
        let path = &session.path;
        let bytes = disk::read(path, LARGEST_SESSION).map_err(RunError::state(path))?;
        let text: String =
            String::from_utf8_lossy(&bytes).split_inclusive('\n').map(masked_json).collect();
        let text = self.scrubbed(text);
        if !text.starts_with(&disk::read(&inside, LARGEST_SESSION).unwrap_or_default()) {
            self.run.location.notice(format_args!(
                "the session in {} went on both inside and outside, and this run has it as it went inside",
                visible_path(path)
            ));
            return Ok(());
        }
        self.private_home.change(relative, |directory, name| {
            directory.put_file(name, 0o600, |file| {
                file.write_all(&text)?;
                // An agent takes the newest file for the latest session.
                file.set_modified(session.changed)
            })
        })
    }
}

/// An agent with no sandbox has often read a secret, and its transcript holds it.
fn masked_json(line: &str) -> Cow<'_, str> {
    let Ok(mut record) = serde_json::from_str::<Value>(line) else { return mask_free_text(line) };
    let mut is_changed = false;
    each_string(&mut record, &mut Vec::new(), &mut |_, text| {
        if let Cow::Owned(masked) = mask_free_text(text) {
            *text = masked;
            is_changed = true;
        }
    });
    if is_changed { format!("{record}\n").into() } else { line.into() }
}

/// An agent's own hint names a session that only a run can find.
pub(super) struct ResumeHint {
    /// The user's command line, up to the agent's name.
    start: Vec<String>,
    arguments: Vec<String>,
    /// In the private home.
    sessions: Option<PathBuf>,
    depth: usize,
    id: Option<String>,
    since: SystemTime,
}

impl ResumeHint {
    pub fn new(history: &History, sessions: Option<PathBuf>, command: &[OsString]) -> Self {
        let typed: Vec<_> = std::env::args_os().collect();
        let before = typed.strip_suffix(command).and_then(|before| before.get(1..));
        let before = before.map_or_else(|| vec!["run".into()], <[_]>::to_vec);
        let start =
            before.iter().chain(command.first()).map(|word| word.to_string_lossy().into_owned());
        Self {
            start: start.collect(),
            arguments: history.resume.clone(),
            sessions,
            depth: history.depth,
            id: history.id.clone(),
            since: SystemTime::now(),
        }
    }

    /// `None` if the run left no session.
    pub fn command_line(&self) -> Option<String> {
        let sessions = self.sessions.iter().flat_map(|it| Session::all_in(it, self.depth));
        let mut of_this_run = sessions.take_while(|session| session.changed >= self.since);
        let id = of_this_run.find_map(|session| session.id(self.id.as_deref()));
        let mut line = "pinfold".to_owned();
        for word in &self.start {
            line += &format!(" {}", shell_word(word));
        }
        for template in &self.arguments {
            line += &format!(" {}", shell_word(&document::fill_text(template, &|_| id.clone())?));
        }
        (!self.arguments.is_empty()).then_some(line)
    }
}
