//! Tool calls whose `target` is another machine. They are decided here, and go through the hub with an agent's rights.

use std::io::{self, Write};
use std::process::Stdio;

use pinfold_policy::{Action, Allowed, Effect, Kind, Request, Subject, Tier};
use pinfold_supervisor::{Live, hub, sibling};
use serde_json::Value;

use super::{Arguments, Image, Reply, ToolUse, Toolbox};
use crate::ToolError;

impl Toolbox {
    /// Gives the tools a `target`, if the user is logged in to a hub.
    pub fn reach_other_machines(&mut self) {
        self.has_targets =
            hub::directory(&self.live().location.dirs).join(hub::LOGIN_FILE).exists();
    }
}

pub fn call(call: &ToolUse<'_>, target: &str, arguments: Arguments) -> Result<Reply, ToolError> {
    let tool = call.tool;
    let live = call.live();
    let name = format!("{target}/{tool}");
    let mut request = Request::new(Action::HubCall, &name);
    request.arguments.extend(arguments);
    // Even a read carries its arguments out of the run, to a machine with other hosts and secrets.
    let does = format!("uses the machine {target}, which lies outside this run");
    let effect = Effect::new(Action::HubCall, Kind::Tool, Tier::Privileged, "hub.call", does)
        .about(Subject { tool: Some(name), ..Subject::default() });
    let allowed = live.warden.decide(request, &[effect])?;
    call.cancel.check()?;
    let request = allowed.request().clone();
    let sent = send(live, allowed, target, tool)
        .unwrap_or_else(|error| Err(sibling::unstarted(hub::PROGRAM, &error)));
    sent.inspect_err(|why| live.warden.failed(&request, why)).map_err(ToolError::Failed)
}

/// The other machine's reply, or the hub's reason why there is none.
fn send(
    live: &Live,
    allowed: Allowed,
    target: &str,
    tool: &str,
) -> io::Result<Result<Reply, String>> {
    let mut arguments = allowed.request().arguments.clone();
    arguments.insert("target".into(), target.into());
    let mut client = hub::command_beside(&live.location, live.warden.policy())?;
    client.args(["hub", "call", "--json", "--as-agent", tool, "-"]);
    let mut client =
        client.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    if let Some(mut input) = client.stdin.take() {
        // If it has stopped reading, its output says why.
        let _ = input.write_all(&serde_json::to_vec(&arguments)?);
    }
    let result: Value =
        serde_json::from_slice(&client.wait_with_output()?.stdout).unwrap_or_default();
    let text = |path| result.pointer(path).and_then(Value::as_str).map(str::to_owned);
    let image = text("/content/1/mimeType").zip(text("/content/1/data"));
    let unknown = || "the outcome is unknown: no answer came. The call may have run".into();
    let reply = text("/content/0/text").map(|text| Reply {
        text,
        image: image.map(|(media_type, base64)| Image { media_type, base64 }),
        status: result
            .pointer("/_meta/pinfold~1status")
            .and_then(|it| it.as_u64()?.try_into().ok()),
        is_error: result.get("isError") == Some(&Value::Bool(true)),
    });
    Ok(reply.ok_or_else(|| text("/error/message").unwrap_or_else(unknown)))
}
