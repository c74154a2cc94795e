//! The record from which a change is taken back, even after a crash.
//!
//! A job is one file. Its first line is on the disk before the first step is taken; each later line is a new state.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use pinfold_ledger::Timestamp;
use serde::{Deserialize, Serialize};

use crate::plan::Work;
use crate::{Error, STATE};

const VERSION: u32 = 1;
const MOST_KEPT: usize = 2000;

#[derive(Serialize, Deserialize)]
pub struct Job {
    version: u32,
    /// That of its approval.
    pub id: String,
    pub action: String,
    pub summary: String,
    pub user: String,
    pub run: Option<String>,
    pub started: Timestamp,
    pub work: Work,
    #[serde(skip)]
    pub progress: Progress,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    pub status: Status,
    pub message: String,
    pub reverts_at: Option<Timestamp>,
    /// Digests of the files that undoing would overwrite, as the job left them.
    pub left: BTreeMap<PathBuf, String>,
    /// The ledger lacks this state, so the next start records it.
    #[serde(default)]
    pub is_unrecorded: bool,
}

/// What became of a change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// That of the approval which it used.
    pub id: String,
    /// The action's name.
    pub action: String,
    /// The action with its parameters.
    pub summary: String,
    /// Who asked for it.
    pub user: String,
    /// When it began to run.
    pub started: Timestamp,
    /// How far it got.
    pub status: Status,
    /// Why it failed, or what it printed.
    pub message: String,
    /// Whether it can still be taken back.
    pub can_undo: bool,
    /// When it is taken back, unless it is confirmed.
    pub reverts_at: Option<Timestamp>,
}

/// The state of a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// Under way.
    #[default]
    Running,
    /// Done.
    Succeeded,
    /// Done, and about to revert.
    Unconfirmed,
    /// Failed, with nothing to take back or no way to.
    Failed,
    /// Failed, and was taken back.
    RolledBack,
    /// Was not confirmed in time, and was taken back.
    Reverted,
    /// Taking it back failed too.
    Incomplete,
    /// The daemon died while it ran.
    Interrupted,
    /// Was taken back on request.
    Undone,
}

pub fn directory() -> PathBuf {
    Path::new(STATE).join("jobs")
}

impl Job {
    /// Fails if the job has begun before, so that not even a ledger restored from a backup can run it twice.
    pub fn begin(
        id: &str,
        action: &str,
        summary: String,
        user: &str,
        run: Option<String>,
        work: Work,
    ) -> Result<Self, Error> {
        let job = Self {
            version: VERSION,
            id: id.into(),
            action: action.into(),
            summary,
            user: user.into(),
            run,
            started: Timestamp::now(),
            work,
            progress: Progress::default(),
        };
        let path = directory().join(id);
        let create = || {
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
            file.write_all(&serde_json::to_vec(&job)?)?;
            file.sync_all()?;
            File::open(directory())?.sync_all()
        };
        create().map_err(Error::at::<io::Error>(&path))?;
        Ok(job)
    }

    /// Stores the progress. If a power cut loses it, the job reads as interrupted, which errs on the safe side.
    pub fn save(&self) -> Result<(), Error> {
        let path = directory().join(&self.id);
        let append = || {
            let mut file = File::options().append(true).open(&path)?;
            file.write_all(format!("\n{}", serde_json::to_string(&self.progress)?).as_bytes())?;
            // Except that a confirmed change must not then revert.
            if self.work.is_provisional { file.sync_data() } else { Ok(()) }
        };
        append().map_err(Error::at::<io::Error>(&path))
    }

    pub fn load(id: &str) -> Result<Option<Self>, Error> {
        let path = directory().join(id.to_ascii_lowercase());
        if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) || !path.is_file() {
            return Ok(None);
        }
        let bytes = fs::read(&path).map_err(Error::at(&path))?;
        let mut lines = bytes.split(|byte| *byte == b'\n');
        // With no whole first line, no step was taken.
        let Ok(first) =
            serde_json::from_slice::<serde_json::Value>(lines.next().unwrap_or_default())
        else {
            return Ok(None);
        };
        if first.get("version") != Some(&VERSION.into()) {
            return Err(Error::Unfit(format!(
                "{} is from a newer pinfold-admind; upgrade this one",
                path.display()
            )));
        }
        let job: Self = serde_json::from_value(first).map_err(Error::at(&path))?;
        let progress = lines.rev().find_map(|line| serde_json::from_slice(line).ok());
        Ok(Some(Self { progress: progress.unwrap_or_default(), ..job }))
    }

    pub fn find(id: &str) -> Result<Self, Error> {
        let unknown = || {
            Error::Unfit(format!("no change has the id {id}; `pinfold admin history` lists them"))
        };
        Self::load(id)?.ok_or_else(unknown)
    }

    /// Every job, loaded one at a time.
    pub fn all() -> Result<impl Iterator<Item = Result<Self, Error>>, Error> {
        let entries = fs::read_dir(directory()).map_err(Error::at(directory()))?.flatten();
        Ok(entries.filter_map(|entry| Self::load(entry.file_name().to_str()?).transpose()))
    }

    /// Newest first.
    pub fn reports() -> Result<Vec<Report>, Error> {
        let mut reports =
            Self::all()?.map(|job| Ok(job?.report())).collect::<Result<Vec<_>, Error>>()?;
        reports.sort_by_key(|report| std::cmp::Reverse(report.started));
        Ok(reports)
    }

    /// Forgets how to undo the oldest jobs. The ledger still has them.
    pub fn prune() -> Result<(), Error> {
        for old in Self::reports()?.iter().skip(MOST_KEPT) {
            let path = directory().join(&old.id);
            fs::remove_file(&path).map_err(Error::at(&path))?;
        }
        Ok(())
    }

    pub fn can_undo(&self) -> bool {
        matches!(self.progress.status, Status::Succeeded | Status::Interrupted | Status::Incomplete)
            && !self.work.undo.is_empty()
            && self.work.undoes.is_none()
    }

    pub fn report(&self) -> Report {
        Report {
            id: self.id.clone(),
            action: self.action.clone(),
            summary: self.summary.clone(),
            user: self.user.clone(),
            started: self.started,
            status: self.progress.status,
            message: self.progress.message.clone(),
            can_undo: self.can_undo(),
            reverts_at: self
                .progress
                .reverts_at
                .filter(|_| self.progress.status == Status::Unconfirmed),
        }
    }
}
