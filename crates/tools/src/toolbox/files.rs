//! The file tools. A path is resolved inside, judged here, and then opened inside with no link followed.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use pinfold_policy::text::visible;
use pinfold_policy::{Action, Allowed, Request};
use pinfold_shell::{Access, Analysis, Context, analyse_files};

use super::{Arguments, Call, Reply, parse_arguments, within};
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

impl Call<'_> {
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

    /// `body` is what a person who is asked gets to see. It is not kept in the ledger.
    pub fn decide_file(
        &self,
        path: &str,
        access: Access,
        body: Option<&str>,
    ) -> Result<Allowed, ToolError> {
        self.decide(".", |context| describe(path, access, body, context))
    }

    /// Replaces `path` by the one that was judged.
    pub(super) fn admit(
        &self,
        path: &mut String,
        access: Access,
        body: Option<&str>,
    ) -> Result<Allowed, ToolError> {
        *path = self.resolve(path, access)?;
        self.decide_file(path, access, body)
    }

    pub fn change(&self, allowed: Allowed, job: &Job) -> Result<String, ToolError> {
        let _alone = lock(&self.toolbox.changing);
        self.perform(allowed, job, CHANGE_TIME)
    }

    fn search(&self, allowed: Allowed, job: &Job) -> Replied {
        self.perform::<String>(allowed, job, SEARCH_TIME).map(Reply::from)
    }
}

pub(super) fn describe(
    path: &str,
    access: Access,
    body: Option<&str>,
    context: &Context,
) -> (Request, Analysis) {
    let action = if access.changes() { Action::FsWrite } else { Action::FsRead };
    let mut request = Request::new(action, path);
    request.arguments.extend(body.map(|body| ("body".into(), body.into())));
    (request, analyse_files(&[(access, path.into())], context))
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

pub fn write(call: &Call<'_>, arguments: Arguments) -> Replied {
    let mut job: Write = parse_arguments(arguments)?;
    let allowed = call.admit(&mut job.path, Access::Write, Some(&job.content))?;
    call.change(allowed, &Job::Write(job)).map(Reply::from)
}

pub fn edit(call: &Call<'_>, mut arguments: Arguments) -> Replied {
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
    let Edits { mut path, edits } = parse_arguments(arguments)?;
    within("the number of edits", edits.len(), MOST_EDITS)?;
    let shown = |edit: &Replacement| {
        let every = if edit.replace_all { "every " } else { "" };
        format!("replace {every}{:?}\nwith {:?}\n", edit.old_string, edit.new_string)
    };
    let allowed =
        call.admit(&mut path, Access::Edit, Some(&String::from_iter(edits.iter().map(shown))))?;
    call.change(allowed, &Job::Edit(Edit { path, edits })).map(Reply::from)
}

pub fn delete(call: &Call<'_>, arguments: Arguments) -> Replied {
    let mut job: Delete = parse_arguments(arguments)?;
    let body = job.recursive.then_some("delete it with all that it holds");
    let allowed = call.admit(&mut job.path, Access::Delete, body)?;
    call.change(allowed, &Job::Delete(job)).map(Reply::from)
}

pub fn grep(call: &Call<'_>, arguments: Arguments) -> Replied {
    let mut job: Grep = parse_arguments(arguments)?;
    within("limit", job.limit, MOST_RESULTS)?;
    let allowed = call.admit(&mut job.path, Access::Search, None)?;
    call.search(allowed, &Job::Grep(job))
}

pub fn find(call: &Call<'_>, arguments: Arguments) -> Replied {
    let mut job: Find = parse_arguments(arguments)?;
    within("limit", job.limit, MOST_RESULTS)?;
    let allowed = call.admit(&mut job.path, Access::Open, None)?;
    call.search(allowed, &Job::Find(job))
}

pub fn list(call: &Call<'_>, arguments: Arguments) -> Replied {
    let mut job: List = parse_arguments(arguments)?;
    within("limit", job.limit, MOST_RESULTS)?;
    let allowed = call.admit(&mut job.path, Access::Open, None)?;
    call.search(allowed, &Job::List(job))
}
