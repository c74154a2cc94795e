//! The guarded tools of one live sandbox, called by name. Nothing here knows of a transport.

mod admin;
mod files;
mod history;
mod permits;
mod read;
mod shell;
mod targets;
mod web;

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use pinfold_policy::Origin;
use pinfold_policy::text::UnknownWord;
use pinfold_supervisor::{Live, Options};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::error::{SetupError, ToolError};
use crate::jobs::SHOWN_BYTES;
use crate::packages;
use crate::plain::plain;
use crate::worker_pool::{Cancel, WorkerPool, with_worker_pool};
pub(crate) use permits::ToolUse;
pub(crate) use read::Reading;

/// The tools whose `target` can name another machine.
const ROUTED: [&str; 8] = ["read", "write", "edit", "delete", "grep", "find", "ls", "bash"];
/// Two streams, each of which may have grown threefold in becoming UTF-8, and the notes about them.
const LONGEST_REPLY: usize = 7 * SHOWN_BYTES;

/// Of a tool's call, by name.
pub type Arguments = Map<String, Value>;

/// A tool as a model is told of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Definition {
    /// To call it by.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub schema: Map<String, Value>,
    /// Whether it changes nothing.
    #[serde(default)]
    pub read_only: bool,
}

/// What a tool has to say.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reply {
    /// Its output, or why it failed.
    pub text: String,
    /// An image that was read.
    pub image: Option<Image>,
    /// A command's exit status as a shell gives it, with 124 for a time-out.
    pub status: Option<u8>,
    /// Whether it failed or was refused.
    pub is_error: bool,
}

/// An image for the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// Its bytes.
    pub base64: String,
}

impl Reply {
    fn fit_to_show(reply: Result<Self, ToolError>) -> Self {
        let mut reply = reply.unwrap_or_else(Self::from);
        reply.text.truncate(reply.text.floor_char_boundary(LONGEST_REPLY));
        Self { text: plain(reply.text), ..reply }
    }
}

impl From<String> for Reply {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl From<ToolError> for Reply {
    fn from(error: ToolError) -> Self {
        Self { is_error: true, ..error.to_string().into() }
    }
}

/// The guarded tools of one live sandbox.
pub struct Toolbox {
    pub(crate) worker_pool: WorkerPool,

    has_targets: bool,
    /// Held while a file is changed, so that edits that are sent together do not fail each other.
    changing: Mutex<()>,
}

/// Starts a sandbox, and ends it when `drive`, which gets a thread of its own, returns.
/// The process must be the `pinfold` binary, and must not have started a thread.
pub fn with_toolbox<T: Send + 'static>(
    options: Options,
    drive: impl FnOnce(Toolbox) -> T + Send + 'static,
) -> Result<T, SetupError> {
    let options =
        Options { command: ["pinfold", "mcp", "serve"].map(Into::into).into(), ..options };
    with_worker_pool(options, None, |worker_pool, mut errors| {
        let _ = std::thread::Builder::new().spawn(move || io::copy(&mut errors, &mut io::sink()));
        if let Ok(worker) = worker_pool.hire(None) {
            worker_pool.release(worker, &Cancel::default());
        }
        drive(Toolbox { worker_pool, has_targets: false, changing: Mutex::default() })
    })
}

pub(crate) fn native_tools() -> Vec<Definition> {
    serde_json::from_str(include_str!("tools.json")).unwrap_or_default()
}

/// An argument that is null counts as left out.
fn parse_arguments<T: DeserializeOwned>(mut arguments: Arguments) -> Result<T, ToolError> {
    arguments.retain(|_, value| !value.is_null());
    serde_json::from_value(arguments.into())
        .map_err(|error| ToolError::Arguments(format!("{:.500}", error.to_string())))
}

impl Toolbox {
    /// The run that the tools work in.
    pub fn live(&self) -> &Live {
        &self.worker_pool.live
    }

    /// The tools that the flags and the policy expose.
    pub fn definitions(&self) -> Vec<Definition> {
        self.all().into_iter().filter(|tool| self.exposes(&tool.name)).collect()
    }

    /// A misspelt name would leave exposed a tool that was meant to be hidden.
    pub(crate) fn check_tool_names(&self) -> Result<(), SetupError> {
        let policy = self.live().warden.policy();
        let all = self.all();
        let known = Vec::from_iter(all.iter().map(|tool| &*tool.name));
        let listed = policy
            .tool_lists
            .iter()
            .flat_map(|list| list.value.iter().map(|name| (name, &list.origin)));
        for (name, origin) in
            listed.chain(policy.hidden_tools.iter().map(|it| (&it.value, &it.origin)))
        {
            if !known.iter().any(|tool| name.matches(tool)) {
                let unknown = UnknownWord::new("tool", name.as_str(), &known);
                // A policy serves many machines, which may not all have the same packages.
                if *origin == Origin::Flags || !name.as_str().contains(['_', '*']) {
                    return Err(SetupError::UnknownTool { origin: origin.clone(), unknown });
                }
                self.live().location.notice(format_args!("{origin}: {unknown}"));
            }
        }
        Ok(())
    }

    fn all(&self) -> Vec<Definition> {
        let mut all = native_tools();
        for tool in all.iter_mut().filter(|tool| self.has_targets && ROUTED.contains(&&*tool.name))
        {
            if let Some(Value::Object(properties)) = tool.schema.get_mut("properties") {
                let description = "The device to do it on (default: this machine)";
                properties.insert(
                    "target".into(),
                    json!({ "type": "string", "description": description }),
                );
            }
        }
        all.extend(admin::definitions());

        all.extend(packages::definitions(self.live()));
        all
    }

    /// A refusal or a failure is a reply like any other, for the model to read.
    pub fn call(&self, name: &str, arguments: Arguments, cancel: &Cancel) -> Reply {
        self.call_known(name, arguments, cancel)
            .unwrap_or_else(|unknown| ToolError::from(unknown).into())
    }

    pub(crate) fn call_known(
        &self,
        name: &str,
        arguments: Arguments,
        cancel: &Cancel,
    ) -> Result<Reply, UnknownWord> {
        let reply = self.dispatch(&ToolUse { toolbox: self, tool: name, cancel }, arguments);
        reply.map(Reply::fit_to_show).ok_or_else(|| {
            let known = self.definitions();
            UnknownWord::new("tool", name, &Vec::from_iter(known.iter().map(|tool| &*tool.name)))
        })
    }

    fn exposes(&self, tool: &str) -> bool {
        self.live().warden.policy().exposes(tool)
    }

    fn dispatch(
        &self,
        call: &ToolUse<'_>,
        mut arguments: Arguments,
    ) -> Option<Result<Reply, ToolError>> {
        let tool = call.tool;
        if !self.exposes(tool) {
            return None;
        }
        if self.has_targets && ROUTED.contains(&tool) {
            match arguments.remove("target") {
                Some(Value::String(target)) => {
                    return Some(targets::call(call, &target, arguments));
                }
                Some(Value::Null) | None => {}
                Some(_) => {
                    return Some(Err(ToolError::Arguments("`target` is a device's name".into())));
                }
            }
        }
        let native = match tool {
            "read" => read::read,
            "write" => files::write,
            "edit" => files::edit,
            "delete" => files::delete,
            "grep" => files::grep,
            "find" => files::find,
            "ls" => files::list,
            "bash" => shell::bash,
            "wait" => shell::wait,
            "fetch" => web::fetch,
            "history_search" => history::search,
            "history_read" => history::read,
            "admin_list" => admin::list,
            "admin_preview" => admin::preview,
            "admin_run" => admin::run,
            "admin_history" => admin::history,
            _ => return packages::call(call, arguments),
        };
        Some(native(call, arguments))
    }
}

/// Checks a count that the model chose.
fn within(name: &str, count: usize, most: usize) -> Result<usize, ToolError> {
    if (1..=most).contains(&count) {
        Ok(count)
    } else {
        Err(ToolError::Arguments(format!("`{name}` must be from 1 to {most}")))
    }
}

fn seconds(name: &str, seconds: f64, most: u32) -> Result<Duration, ToolError> {
    let time = Duration::try_from_secs_f64(seconds)
        .ok()
        .filter(|_| seconds > 0.0 && seconds <= most.into());
    time.ok_or_else(|| {
        ToolError::Arguments(format!("`{name}` is in seconds: above 0, and at most {most}"))
    })
}

fn time_limit(timeout_seconds: Option<f64>) -> Result<Duration, ToolError> {
    seconds("timeout_seconds", timeout_seconds.unwrap_or(30.0), 600)
}
