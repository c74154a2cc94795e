//! The file tools. A path is resolved inside, judged here, and then opened inside with no link followed.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use pinfold_policy::Action;
use pinfold_policy::text::visible;
use pinfold_shell::Access;

use super::{Arguments, Reply, ToolUse, parse_arguments, within};
use crate::error::ToolError;
use crate::jobs::{
    Delete, Edit, Find, Grep, Job, List, MOST_RESULTS, Replacement, SEARCH_TIME, Write,
};
use crate::lock;

const LONGEST_PATH: usize = 4096;
const MOST_EDITS: usize = 100;
/// Deleting a large tree, or syncing a busy disk, is slow.
const CHANGE_TIME: Duration = Duration::from_secs(600);

type Replied = Result<Reply, ToolError>;

impl ToolUse<'_> {
    pub fn resolve(&self, path: &str, access: Access) -> Result<String, ToolError> {
        if path.is_empty() || path.len() > LONGEST_PATH || path.contains('\0') {
            return Err(ToolError::Arguments(format!(
                "a path is 1 to {LONGEST_PATH} bytes, with no NUL"
            )));
        }
        if let Some(resolved) = self.toolbox.worker_pool.resolve_at_once(path) {
            return Ok(resolved);
        }
        let job = Job::Resolve { path: path.into(), follow_last: access != Access::Delete };
        let resolved: String = self.toolbox.worker_pool.work(&job, Duration::ZERO, self.cancel)?;
        let live = self.live();
        let is_writable = |path: &Path| live.writable.iter().any(|root| path.starts_with(root));
        let as_written = without_dots(&live.location.directory.join(path));
        if access.changes()
            && !path.starts_with('~')
            && is_writable(&as_written)
            && !is_writable(resolved.as_ref())
        {
            let reason = format!("follows a link out of the workspace, to {}", visible(&resolved));
            return Err(self.refuse(Action::FsWrite, path, "floor.link-escape", reason));
        }
        Ok(resolved)
    }

    pub fn change(&self, job: Job) -> Result<String, ToolError> {
        let permit = self.permit(job)?;
        let _alone = lock(&self.toolbox.changing);
        self.perform(permit, CHANGE_TIME)
    }

    pub fn search(&self, job: Job) -> Result<String, ToolError> {
        self.perform(self.permit(job)?, SEARCH_TIME)
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}

pub fn write(call: &ToolUse<'_>, arguments: Arguments) -> Replied {
    let mut job: Write = parse_arguments(arguments)?;
    job.path = call.resolve(&job.path, Access::Write)?;
    call.change(Job::Write(job)).map(Reply::from)
}

pub fn edit(call: &ToolUse<'_>, mut arguments: Arguments) -> Replied {
    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Edits {
        #[serde(alias = "file_path")]
        path: String,
        edits: Vec<Replacement>,
    }

    arguments.retain(|_, value| !value.is_null());
    if !arguments.contains_key("edits") {
        let (place, edit) =
            arguments.into_iter().partition::<Arguments, _>(|(name, _)| name.ends_with("path"));
        arguments = place;
        arguments.insert("edits".into(), vec![edit].into());
    }
    let Edits { path, edits } = parse_arguments(arguments)?;
    within("the number of edits", edits.len(), MOST_EDITS)?;
    let path = call.resolve(&path, Access::Edit)?;
    call.change(Job::Edit(Edit { path, edits })).map(Reply::from)
}

pub fn delete(call: &ToolUse<'_>, arguments: Arguments) -> Replied {
    let mut job: Delete = parse_arguments(arguments)?;
    job.path = call.resolve(&job.path, Access::Delete)?;
    call.change(Job::Delete(job)).map(Reply::from)
}

pub fn grep(call: &ToolUse<'_>, arguments: Arguments) -> Replied {
    let mut job: Grep = parse_arguments(arguments)?;
    within("limit", job.limit, MOST_RESULTS)?;
    job.path = call.resolve(&job.path, Access::Search)?;
    call.search(Job::Grep(job)).map(Reply::from)
}

pub fn find(call: &ToolUse<'_>, arguments: Arguments) -> Replied {
    let mut job: Find = parse_arguments(arguments)?;
    within("limit", job.limit, MOST_RESULTS)?;
    job.path = call.resolve(&job.path, Access::Open)?;
    call.search(Job::Find(job)).map(Reply::from)
}

pub fn list(call: &ToolUse<'_>, arguments: Arguments) -> Replied {
    let mut job: List = parse_arguments(arguments)?;
    within("limit", job.limit, MOST_RESULTS)?;
    job.path = call.resolve(&job.path, Access::Open)?;
    call.search(Job::List(job)).map(Reply::from)
}
