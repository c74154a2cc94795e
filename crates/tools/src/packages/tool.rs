//! A package's functions as tools. Each host call is decided twice: by the package's grants, then as its user's own.

use std::time::{Duration, Instant};

use pinfold_policy::text::visible;
use pinfold_policy::{Action, Pattern, Tier};
use pinfold_shell::Access;
use pinfold_supervisor::Live;
use serde_json::{Map, Value, json};

use super::manifest::{Grants, ToolEntry, covers};
use super::{Package, PackageStore};
use crate::error::ToolError;
use crate::jobs::{HostAnswer, HostCall, Http, Job, List, MOST_RESULTS, Step, Wasm, Write};
use crate::toolbox::{Arguments, Definition, Reply, ToolUse};

/// Each is an event in the ledger.
const MOST_HOST_CALLS: usize = 1000;

/// Read afresh each time, so that a change or a revocation holds from the next call on.
fn enabled(live: &Live, name: &str) -> Option<Package> {
    let store = PackageStore::of_user(&live.location.dirs);
    store
        .get(name)
        .ok()
        .filter(|package| store.is_enabled(package, live.warden.ledger()).unwrap_or(false))
}

pub fn definitions(live: &Live) -> Vec<Definition> {
    let mut all = Vec::new();
    for name in PackageStore::of_user(&live.location.dirs).names() {
        let Some(Package { manifest, .. }) = enabled(live, &name) else { continue };
        all.extend(manifest.tools.iter().map(|tool| {
            let schema = [
                ("type", json!("object")),
                ("properties", json!(tool.arguments)),
                ("required", json!(tool.required)),
            ];
            Definition {
                name: manifest.full_name(tool),
                description: tool.description.clone(),
                schema: Map::from_iter(schema.map(|(key, value)| (key.into(), value))),
                read_only: tier(&manifest.grants) == Tier::Passive,
            }
        }));
    }
    all
}

fn tier(grants: &Grants) -> Tier {
    if grants.write.is_empty() && grants.hosts.is_empty() { Tier::Passive } else { Tier::Active }
}

/// `None` if no package has such a tool.
pub fn call(call: &ToolUse<'_>, arguments: Arguments) -> Option<Result<Reply, ToolError>> {
    let (name, function) = call.tool.split_once('_')?;
    let live = call.live();
    let store = PackageStore::of_user(&live.location.dirs);
    let package = store.get(name).ok()?;
    let tool = package.manifest.tools.iter().find(|tool| tool.name == function)?;
    Some(match store.is_enabled(&package, live.warden.ledger()) {
        Ok(true) => run(call, &package, tool, arguments),
        _ => {
            let reason = format!(
                "calls the package {name}, which is disabled until the user runs `pinfold package review {name}`"
            );
            Err(call.refuse(Action::ToolCall, call.tool, "package.disabled", reason))
        }
    })
}

fn run(
    call: &ToolUse<'_>,
    package: &Package,
    tool: &ToolEntry,
    arguments: Arguments,
) -> Result<Reply, ToolError> {
    let grants = &package.manifest.grants;
    let limits = package.manifest.limits;
    if let Some(missing) =
        tool.required.iter().find(|name| arguments.get(*name).is_none_or(Value::is_null))
    {
        return Err(ToolError::Arguments(format!("`{missing}` is missing")));
    }
    let limit = Duration::from_secs(limits.seconds);
    let job = Job::Wasm(Wasm {
        module: package.module.clone(),
        function: tool.name.clone(),
        arguments: json!(arguments).to_string(),
        fuel: limits.fuel,
        memory: (limits.memory_mb as usize) << 20,
        limit,
    });
    let permit = call.permit_as_tool(job, tier(grants), "runs a reviewed package", arguments)?;
    let (worker, allowed) = call.start(permit)?;
    let host = Host { call, grants, deadline: Instant::now() + limit };
    let worker_pool = &call.toolbox.worker_pool;
    let converse = || {
        for _ in 0..=MOST_HOST_CALLS {
            match worker.answer(Some(host.time_left()?), call.cancel)? {
                Step::Call(asked) => worker.send(&host.answer(asked)?)?,
                Step::Done { output, is_error } => {
                    worker_pool.release(worker, call.cancel);
                    return Ok(Reply { is_error, ..output.into() });
                }
            }
        }
        Err(ToolError::Failed(format!("it made more than {MOST_HOST_CALLS} host calls")))
    };
    converse().map_err(|error| {
        let why = format!("The package {} was stopped: {error}", package.manifest.name);
        call.live().warden.failed(allowed.request(), &why);
        ToolError::Failed(why)
    })
}

struct Host<'a> {
    call: &'a ToolUse<'a>,
    grants: &'a Grants,
    deadline: Instant,
}

impl Host<'_> {
    fn time_left(&self) -> Result<Duration, ToolError> {
        self.deadline
            .checked_duration_since(Instant::now())
            .ok_or(ToolError::Failed("it ran out of time".into()))
    }

    /// A refusal ends the package's call, so that it cannot be hidden from the model and the user.
    fn answer(&self, asked: HostCall) -> Result<HostAnswer, ToolError> {
        let call = self.call;
        let Grants { read, write, .. } = self.grants;
        let done = match asked {
            HostCall::Read { path } => {
                let path = self.granted(read, &path, Access::Show)?;
                call.perform(call.permit(Job::Load { path })?, Duration::ZERO)
                    .map(|bytes| (0, bytes))
            }
            HostCall::List { path } => {
                let path = self.granted(read, &path, Access::Open)?;
                let job = Job::List(List { path, limit: MOST_RESULTS });
                call.search(job).map(|names| (0, names.into()))
            }
            HostCall::Write { path, content } => {
                let path = self.granted(write, &path, Access::Write)?;
                call.change(Job::Write(Write { path, content })).map(|_| (0, Vec::new()))
            }
            HostCall::Http { method, url, headers, body } => {
                let header = |line: &str| {
                    line.split_once(':').map(|(name, value)| (name.into(), value.trim().into()))
                };
                let headers = headers.lines().filter_map(header).collect();
                let limit = self.time_left()?;
                let http = Http { method, url, headers, body, limit };
                self.check_request(&http)?;
                call.perform(call.permit(Job::Exchange(http))?, limit)
            }
        };
        match done {
            Err(ToolError::Failed(why)) => Ok(Err(why)),
            done => done.map(Ok),
        }
    }

    fn granted(
        &self,
        patterns: &[Pattern],
        path: &str,
        access: Access,
    ) -> Result<String, ToolError> {
        let resolved = self.call.resolve(path, access)?;
        if covers(patterns, &self.call.live().location.workspace, resolved.as_ref()) {
            return Ok(resolved);
        }
        let (action, does) =
            if access.changes() { (Action::FsWrite, "writes") } else { (Action::FsRead, "reads") };
        Err(self.not_granted(action, &resolved, &format!("{does} {}", visible(&resolved))))
    }

    fn check_request(&self, http: &Http) -> Result<(), ToolError> {
        let (head, ()) = http
            .request()
            .map_err(|error| ToolError::Failed(format!("its request is malformed: {error}")))?
            .into_parts();
        let named = head.uri.host().unwrap_or_default();
        let port = head.uri.port_u16().unwrap_or(if head.uri.scheme_str() == Some("http") {
            80
        } else {
            443
        });
        let refuse = |does: String| {
            Err(self.not_granted(
                Action::NetRequest,
                &format!("{} {named}:{port}", head.method),
                &does,
            ))
        };
        let Some(host) = named.parse().ok().filter(|host| self.grants.reaches(host, port)) else {
            return refuse(format!("connects to {named}:{port}"));
        };
        let carried = self.call.live().credentials.carried_by(&host, port, &head);
        match carried.into_iter().find(|name| !self.grants.secrets.contains(name)) {
            Some(secret) => refuse(format!("uses the secret {secret}")),
            // A shared front end would take it to another site.
            None if head.headers.contains_key(hyper::header::HOST) => {
                refuse("sets the Host header".into())
            }
            None => Ok(()),
        }
    }

    fn not_granted(&self, action: Action, target: &str, does: &str) -> ToolError {
        self.call.refuse(
            action,
            target,
            "package.not-granted",
            format!("{does}, which the package was not granted"),
        )
    }
}
