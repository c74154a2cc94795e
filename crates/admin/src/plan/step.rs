//! One change to the machine.

use std::path::PathBuf;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use similar::TextDiff;

use crate::Error;
use crate::machine::command;
use crate::machine::files::{self, Access, File};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// `input` is never shown, so it may be a password's hash.
    Run {
        argv: Vec<String>,
        input: Option<String>,
    },
    /// `None` removes the file.
    Write {
        path: PathBuf,
        file: Option<File>,
    },
    MakeDirectory {
        path: PathBuf,
        access: Access,
    },
    RemoveEmptyDirectory {
        path: PathBuf,
    },
    RemoveSkeleton {
        home: PathBuf,
    },
}

impl Step {
    /// Takes the step, and returns what it printed.
    pub fn take(&self, deadline: Instant) -> Result<String, Error> {
        match self {
            Self::Run { argv, input } => {
                let finished = command::run(argv, input.as_deref(), deadline)?;
                let remarks = finished.stderr.clone();
                return Ok(finished.output()? + &remarks);
            }
            Self::Write { path, file: Some(file) } => {
                files::write(path, file.text.as_bytes(), file.access)
            }
            Self::Write { path, file: None } => files::remove(path),
            Self::MakeDirectory { path, access } => files::make_directory(path, *access),
            Self::RemoveEmptyDirectory { path } => files::remove_empty_directory(path),
            Self::RemoveSkeleton { home } => files::remove_skeleton(home),
        }
        .map(|()| String::new())
    }

    pub fn as_undoing(&self) -> String {
        match self {
            Self::Write { path, file: Some(_) } => format!("restore {}", path.display()),
            other => other.headline(),
        }
    }

    fn headline(&self) -> String {
        match self {
            Self::Run { argv, .. } => format!("$ {}", command::line(argv)),
            Self::Write { path, file: Some(_) } => format!("write {}", path.display()),
            Self::Write { path, file: None } => format!("remove {}", path.display()),
            Self::MakeDirectory { path, .. } => format!("make the directory {}", path.display()),
            Self::RemoveEmptyDirectory { path } => {
                format!("remove {} if it is empty", path.display())
            }
            Self::RemoveSkeleton { home } => {
                format!("remove {} if it is unused, or else hand it to root", home.display())
            }
        }
    }

    /// The headline, with a diff against the file as it is now.
    pub fn in_full(&self) -> Result<String, Error> {
        let Self::Write { path, file } = self else { return Ok(self.headline()) };
        let old = files::read(path)?.map(|file| file.text).unwrap_or_default();
        let new = file.as_ref().map_or("", |file| &file.text);
        let diff =
            TextDiff::from_lines(old.as_str(), new).unified_diff().context_radius(2).to_string();
        let lines = diff.split_terminator('\n').map(|line| format!("\n    {line}"));
        Ok(self.headline() + &lines.collect::<String>())
    }
}
