//! Running routed calls: each becomes a call of a guarded tool, in the sandbox of a `pinfold mcp serve`.
//!
//! That process decides and records under this machine's own policy. The hub's layers go to it as flags that can only tighten.

use std::ffi::OsString;
use std::process::Command;
use std::sync::Arc;

use pinfold_ledger::{Event, Kind, Ledger, clipped};
use pinfold_mcp::{Client, ClientError};
use pinfold_policy::Capability;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use crate::calls::table;
use crate::client::dirs;
use crate::{Code, Failure, Result};

/// What the hub sends with a call.
#[derive(Deserialize)]
struct RoutedCall {
    by: Value,
    policies: Vec<String>,
    arguments: Map<String, Value>,
}

pub struct Tools {
    flags: Vec<OsString>,
    offered: Vec<Capability>,
    ledger: Ledger,
    server: Mutex<Arc<Server>>,
}

/// One sandbox. It ends with its input, when the last call that holds this is done.
struct Server {
    policies: Vec<String>,
    client: Client,
}

impl Tools {
    /// Starts a sandbox at once, so that a wrong flag or policy shows now.
    pub async fn start(flags: Vec<OsString>, offered: Vec<Capability>) -> Result<Self> {
        let server = Mutex::new(Server::start(&flags, Vec::new()).await?);
        Ok(Self { flags, offered, ledger: Ledger::of_user(&dirs()?)?, server })
    }

    pub async fn call(&self, call: &str, routed: Map<String, Value>) -> Result<Value> {
        let is_offered = self.offered.iter().any(|offered| offered.covers(call));
        let tool = table::find(call)?.tool.as_deref().filter(|_| is_offered);
        let tool = tool
            .ok_or_else(|| Code::Forbidden.because(format!("this device does not offer {call}")))?;
        let RoutedCall { by, policies, arguments } = serde_json::from_value(routed.into())?;

        let what = ["command", "path", "pattern"]
            .iter()
            .find_map(|name| arguments.get(*name)?.as_str())
            .unwrap_or_default();
        let user = by.get("user").and_then(Value::as_str).unwrap_or_default();
        let summary =
            clipped(&format!("{user}: {call} {}", pinfold_vault::redact(what))).into_owned();
        self.ledger
            .append(Event::new(Kind::Admin, "hub.call", summary).detail(&json!({ "by": by })))?;

        let server = {
            let mut current = self.server.lock().await;
            if current.policies != policies || current.client.has_ended() {
                *current = Server::start(&self.flags, policies).await?;
            }
            Arc::clone(&current)
        };
        let params = json!({ "name": tool, "arguments": arguments });
        // Sending blocks while the pipe is full.
        let sender = Arc::clone(&server);
        let answer = spawn_blocking(move || sender.client.request("tools/call", &params)).await?;
        match answer.await {
            Ok(result) => Ok(serde_json::from_str(result.get())?),
            Err(ClientError::Ended) => Err(Failure::outcome_unknown("the device's sandbox ended")),
            Err(why @ ClientError::TooLarge) => Err(Code::TooLarge.because(why)),
            Err(ClientError::Failed(why)) => Err(Code::Invalid.because(why)),
        }
    }
}

impl Server {
    async fn start(flags: &[OsString], policies: Vec<String>) -> Result<Arc<Self>> {
        let mut command = Command::new(std::env::current_exe()?.with_file_name("pinfold"));
        command.args(["mcp", "serve", "--ask", "wait"]).args(flags);
        command.args(policies.iter().map(|layer| format!("--tighten={layer}")));
        let (client, mut child) = Client::spawn(&mut command)
            .map_err(Code::Unavailable.cannot("start `pinfold mcp serve`"))?;
        spawn_blocking(move || child.wait());
        client.initialize("pinfold-device").await.map_err(|_| {
            Code::Unavailable.because("the device's sandbox did not start, so nothing ran; `pinfold device serve` has printed why")
        })?;
        Ok(Arc::new(Self { policies, client }))
    }
}
