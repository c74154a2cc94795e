//! One use of one tool: having its job permitted, done by a worker, and its outcome recorded.

use std::path::Path;
use std::time::Duration;

use pinfold_ledger::{Event, Kind, clipped};
use pinfold_policy::{Action, Allowed, Effect, Request, Tier};
use pinfold_shell::Access;
use pinfold_supervisor::Live;
use pinfold_warden::{Call, Description, Permit, Via};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Arguments, Toolbox};
use crate::error::ToolError;
use crate::jobs::{Delete, Edit, Find, Grep, Http, Job, List, Read, Replacement, Write};
use crate::worker_pool::{Cancel, Worker};

/// One use of one tool.
#[derive(Clone, Copy)]
pub(crate) struct ToolUse<'a> {
    pub toolbox: &'a Toolbox,
    /// The name by which the policy can speak of it.
    pub tool: &'a str,
    pub cancel: &'a Cancel,
}

/// What a worker would do with a job. Its paths must have been resolved.
fn call_of(job: &Job) -> Call {
    match job {
        Job::Read(Read { path, .. }) | Job::Load { path } => Call::file(Access::Show, path, None),
        Job::Write(Write { path, content }) => {
            Call::file(Access::Write, path, Some(content.clone()))
        }
        Job::Edit(Edit { path, edits }) => {
            Call::file(Access::Edit, path, Some(edits.iter().map(shown_edit).collect()))
        }
        Job::Delete(Delete { path, recursive }) => {
            let body = recursive.then(|| "delete it with all that it holds".into());
            Call::file(Access::Delete, path, body)
        }
        Job::Grep(Grep { path, .. }) => Call::file(Access::Search, path, None),
        Job::Find(Find { path, .. }) | Job::List(List { path, .. }) => {
            Call::file(Access::Open, path, None)
        }
        Job::Run { command, .. } => Call::Shell(command.clone()),
        Job::Fetch(http) | Job::Exchange(http) => Call::Fetch {
            method: http.method.clone(),
            urls: vec![http.url.clone()],
            body: shown_request(http),
        },
        Job::Resolve { .. } | Job::Wasm(_) | Job::Serve(_) | Job::Bridge { .. } => {
            Call::Unreadable("it is no command, file or request".into())
        }
    }
}

fn shown_edit(edit: &Replacement) -> String {
    let every = if edit.replace_all { "every " } else { "" };
    format!("replace {every}{:?}\nwith {:?}\n", edit.old_string, edit.new_string)
}

fn shown_request(http: &Http) -> String {
    let headers = http.headers.iter().map(|(name, value)| format!("{name}: {value}\n"));
    String::from_iter(headers) + &String::from_utf8_lossy(&http.body)
}

impl ToolUse<'_> {
    pub fn live(&self) -> &Live {
        self.toolbox.live()
    }

    pub fn describe(&self, job: &Job) -> Description {
        let cwd = match job {
            Job::Run { directory: Some(directory), .. } => directory,
            _ => ".",
        };
        self.live().judge.describe(&call_of(job), Via::GuardedTool(self.tool), Path::new(cwd))
    }

    /// Decides a command, a file's use or a request to a host.
    pub fn permit(&self, job: Job) -> Result<Permit<Job>, ToolError> {
        Ok(self.live().warden.permit(job, |job| self.describe(job))?)
    }

    /// Decides any other job as a call of the tool itself.
    pub fn permit_as_tool<T>(
        &self,
        job: T,
        tier: Tier,
        does: &str,
        arguments: Arguments,
    ) -> Result<Permit<T>, ToolError> {
        let Live { warden, judge, .. } = self.live();
        let call = Call::KnownTool { name: self.tool.into(), arguments, tier, does: does.into() };
        Ok(warden.permit(job, |_| judge.describe(&call, Via::Directly, Path::new(".")))?)
    }

    /// Records a refusal that no policy lifts.
    pub fn refuse(
        &self,
        action: Action,
        target: &str,
        rule: &'static str,
        reason: String,
    ) -> ToolError {
        let request = Request::new(action, target).with("tool", self.tool);
        let decided =
            self.live().warden.decide(request, &[Effect::floor(action, rule, reason.clone())]);
        decided.map_or_else(ToolError::from, |_| ToolError::Failed(reason))
    }

    /// Hands the job to a worker, and records it if that fails.
    pub fn start(&self, permit: Permit<Job>) -> Result<(Worker, Allowed), ToolError> {
        let (job, allowed) = permit.into_parts();
        let worker = self.cancel.check().and_then(|()| self.toolbox.worker_pool.assign(&job));
        Ok((worker.inspect_err(|error| self.record_failure(&allowed, error))?, allowed))
    }

    /// Has a worker do the job within `limit`, and records it if that fails.
    pub fn perform<T: DeserializeOwned>(
        &self,
        permit: Permit<Job>,
        limit: Duration,
    ) -> Result<T, ToolError> {
        let (worker, allowed) = self.start(permit)?;
        let done = self.toolbox.worker_pool.collect(worker, limit, self.cancel);
        done.inspect_err(|error| self.record_failure(&allowed, error))
    }

    pub fn record_failure(&self, allowed: &Allowed, error: &ToolError) {
        self.record(allowed, "failed", json!({ "reason": clipped(&error.to_string()) }));
    }

    /// If the ledger fails now, the call has happened all the same, and the next decision is refused.
    pub fn record(&self, allowed: &Allowed, verdict: &str, detail: Value) {
        let Request { action, target, .. } = allowed.request();
        let event = Event::new(Kind::Outcome, action.as_str(), clipped(target));
        let _ = self.live().warden.record(event.verdict(verdict).detail(&detail));
    }
}
