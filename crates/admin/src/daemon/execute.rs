//! Taking a plan's steps, and taking them back: on failure, for want of a confirmation, or after a crash.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use pinfold_ledger::{Event, Kind, Timestamp, clipped};
use pinfold_policy::Dirs;
use pinfold_warden::Permit;
use serde_json::json;

use super::request::Proposal;
use super::{Caller, Daemon, Settings, complain, lock};
use crate::job::{self, Job};
use crate::machine::command::last_lines;
use crate::machine::files::{self, Access};
use crate::plan::{Step, digest};
use crate::{Error, Invocation, Preview, Reply, Risk, STATE, Status};

/// However short the time for an action is set, there is this long to take it back.
const LEAST_TIME_TO_UNDO: u64 = 120;
const LONGEST_REVERT_WAIT: Duration = Duration::from_secs(1);

fn in_seconds(seconds: u64) -> Instant {
    Instant::now() + Duration::from_secs(seconds)
}

/// Stops at a failure, and says how many steps were taken before it.
fn take_all(steps: &[Step], seconds: u64) -> Result<String, (usize, Error)> {
    let deadline = in_seconds(seconds);
    steps
        .iter()
        .enumerate()
        .map(|(taken, step)| step.take(deadline).map_err(|error| (taken, error)))
        .collect()
}

/// Takes every step, whatever became of the one before, and says what went wrong.
fn try_all(steps: &[Step], seconds: u64) -> Vec<String> {
    let seconds = seconds.max(LEAST_TIME_TO_UNDO);
    steps
        .iter()
        .filter_map(|step| Some(step.take(in_seconds(seconds)).err()?.to_string()))
        .collect()
}

/// While this is held, `systemctl stop` waits: the unit's `ExecStop` takes the same lock.
fn delay_stopping() -> Result<File, Error> {
    let directory = File::open(job::directory()).map_err(Error::at(STATE))?;
    directory.lock_shared().map_err(Error::at(STATE))?;
    Ok(directory)
}

/// The files that undoing would overwrite, with what is in them now.
fn overwritten(job: &Job) -> impl Iterator<Item = (&Path, Option<files::File>)> {
    job.work.undo.iter().filter_map(|step| match step {
        Step::Write { path, .. } => Some((path.as_path(), files::read(path).ok()?)),
        _ => None,
    })
}

impl Daemon {
    pub(super) fn execute(
        &'static self,
        caller: &Caller,
        permit: Permit<Proposal>,
    ) -> Result<Reply, Error> {
        let (Proposal { settings, plan, preview }, allowed) = permit.into_parts();
        let mut work = plan.work;
        work.seconds_allowed = settings.seconds_allowed(&work);
        if work.risk == Risk::Read {
            return match take_all(&work.steps, work.seconds_allowed) {
                Ok(output) => Ok(Reply::Output { output }),
                Err((_, error)) => self.failed_read(caller, &preview.invocation, error),
            };
        }
        let id = allowed.approvals().first().ok_or(Error::Proof("a change needs an approval"))?;
        let _busy = delay_stopping()?;
        let action = preview.invocation.action().name;
        let summary = preview.invocation.to_string();
        let mut job = Job::begin(id, action, summary, &caller.user, caller.run.clone(), work)?;

        let steps = &job.work.steps;
        let seconds = job.work.seconds_allowed;
        let done = if job.work.is_best_effort {
            Ok(try_all(steps, seconds).join("\n"))
        } else {
            take_all(steps, seconds)
        };
        let (status, message) = match done {
            Ok(printed) if job.work.is_provisional => (Status::Unconfirmed, last_lines(&printed)),
            Ok(printed) => (Status::Succeeded, last_lines(&printed)),
            Err((taken, error)) => roll_back(&job, &preview, taken, &error),
        };
        if matches!(status, Status::Succeeded | Status::Unconfirmed) {
            job.progress.left =
                overwritten(&job).map(|(path, file)| (path.into(), digest(&file))).collect();
        }
        let wait = Duration::from_secs(settings.confirm_seconds());
        job.progress.reverts_at =
            Timestamp::now().checked_add(wait).ok().filter(|_| status == Status::Unconfirmed);
        self.conclude(&mut job, status, message, Some(caller));
        let report = job.report();
        if status == Status::Unconfirmed {
            self.revert_later(job);
        }
        Ok(Reply::Ran(report))
    }

    fn failed_read(
        &self,
        caller: &Caller,
        invocation: &Invocation,
        error: Error,
    ) -> Result<Reply, Error> {
        let event =
            Event::new(Kind::Outcome, invocation.dotted(), clipped(&invocation.to_string()));
        let event =
            event.verdict("failed").detail(&json!({ "by": caller, "reason": error.to_string() }));
        self.ledger.append(Event { run: caller.run.clone(), ..event })?;
        Ok(error.into())
    }

    /// Records a job's new state. The change has happened whether or not that works, so the caller is still told.
    fn conclude(&self, job: &mut Job, status: Status, message: String, by: Option<&Caller>) {
        job.progress.status = status;
        job.progress.message = message;
        let detail = json!({ "by": by, "id": job.id, "message": clipped(&job.progress.message) });
        let event =
            Event::new(Kind::Outcome, format!("admin.{}", job.action), clipped(&job.summary));
        let event =
            Event { run: job.run.clone(), ..event.verdict(status.to_string()).detail(&detail) };
        let recorded = self.ledger.append(event).map(drop).map_err(Error::from);
        job.progress.is_unrecorded = recorded.is_err();
        for error in [recorded, job.save()].into_iter().filter_map(Result::err) {
            complain(error);
        }

        if let Some(undone) = job.work.undoes.as_deref().filter(|_| status == Status::Succeeded)
            && let Ok(Some(mut undone)) = Job::load(undone)
            && undone.progress.status != Status::Undone
        {
            self.conclude(&mut undone, Status::Undone, format!("undone by {}", job.id), by);
        }
    }

    pub(super) fn confirm(&self, caller: &Caller, id: &str) -> Result<Reply, Error> {
        let mut job = Job::find(id)?;
        if caller.is_confined {
            return Err(Error::Proof("nothing inside a sandbox or container can confirm"));
        }
        let role = Settings::load()?.role_for(&job.work.subject, job.work.risk);
        caller.needs(role, format_args!("confirming {}", job.id))?;
        let mut unconfirmed = lock(&self.unconfirmed);
        if !unconfirmed.contains_key(&job.id) {
            return Err(Error::Unfit(format!(
                "there is nothing to confirm: {} is {}",
                job.id,
                match job.progress.status {
                    Status::Unconfirmed => Status::Reverted,
                    other => other,
                }
            )));
        }
        // A confirmation that is not on the disk would be taken back at the next start.
        job.progress.status = Status::Succeeded;
        job.progress.is_unrecorded = true;
        job.save()?;
        unconfirmed.remove(&job.id);
        drop(unconfirmed);
        self.conclude(&mut job, Status::Succeeded, String::new(), Some(caller));
        Ok(Reply::Ran(job.report()))
    }

    fn revert_later(&'static self, mut job: Job) {
        lock(&self.unconfirmed).insert(job.id.clone(), job.work.locks);
        let left = job.progress.reverts_at.map(|at| at.duration_since(Timestamp::now()));
        let due = Instant::now() + left.and_then(|left| left.try_into().ok()).unwrap_or_default();
        std::thread::spawn(move || {
            while let Some(left) = due.checked_duration_since(Instant::now()) {
                std::thread::sleep(left.min(LONGEST_REVERT_WAIT));
                if !lock(&self.unconfirmed).contains_key(&job.id) {
                    return;
                }
            }
            let _turn = self.queue.wait_for(job.work.locks);
            let _busy = delay_stopping();
            if lock(&self.unconfirmed).remove(&job.id).is_some() {
                let saved = save_later_edits(&job);
                let failures = try_all(&job.work.undo, job.work.seconds_allowed);
                let status =
                    if failures.is_empty() { Status::Reverted } else { Status::Incomplete };
                self.conclude(&mut job, status, [saved, failures].concat().join("\n"), None);
            }
        });
    }

    /// Closes the jobs that the last daemon left open. None is ever run again.
    pub(super) fn recover(&'static self) -> Result<(), Error> {
        for job in Job::all()? {
            let mut job = job?;
            if job.progress.status == Status::Running {
                for step in job.work.steps.iter().chain(&job.work.undo) {
                    if let Step::Write { path, .. } = step
                        && let Err(error) = files::remove_draft(path)
                    {
                        complain(error);
                    }
                }
                let message =
                    "the daemon died in mid-action; some of the steps may have been taken";
                self.conclude(&mut job, Status::Interrupted, message.into(), None);
            } else if job.progress.is_unrecorded {
                let status = job.progress.status;
                let message = job.progress.message.clone();
                self.conclude(&mut job, status, message, None);
            }
            let is_open = matches!(job.progress.status, Status::Interrupted | Status::Unconfirmed);
            if is_open && job.work.is_provisional {
                self.revert_later(job);
            }
        }
        self.ledger.apply_retention()?;
        Job::prune()
    }
}

/// The machine is as it was if planning the same action again gives the same plan.
fn roll_back(job: &Job, preview: &Preview, taken: usize, error: &Error) -> (Status, String) {
    let is_as_before = || preview.invocation.plan().is_ok_and(|plan| plan.state() == preview.state);
    if job.work.undo.is_empty() || (taken == 0 && is_as_before()) {
        return (Status::Failed, error.to_string());
    }
    let failures = try_all(&job.work.undo, job.work.seconds_allowed);
    if failures.is_empty() || is_as_before() {
        return (Status::RolledBack, error.to_string());
    }
    (Status::Incomplete, format!("{error}\nand in taking it back: {}", failures.join("\n")))
}

/// A revert cannot wait for a person, so what someone has edited by hand since is put aside first.
fn save_later_edits(job: &Job) -> Vec<String> {
    let directory = Path::new(STATE).join("overwritten").join(&job.id);
    let save = |(path, file): (&Path, Option<files::File>)| {
        job.progress.left.get(path).filter(|left| **left != digest(&file))?;
        let copy = directory.join(path.file_name()?);
        Dirs::create(&directory).ok()?;
        files::write(&copy, file?.text.as_bytes(), Access::root(0o600)).ok()?;
        Some(format!(
            "{} had been edited since; that version is in {}",
            path.display(),
            copy.display()
        ))
    };
    overwritten(job).filter_map(save).collect()
}
