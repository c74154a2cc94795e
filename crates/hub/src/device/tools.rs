//! Running routed calls: each becomes a call of a guarded tool, in the sandbox of a `pinfold mcp serve`.
//!
//! That process decides and records under this machine's own policy. The hub's layers go to it as flags that can only tighten.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::rc::Rc;

use pinfold_ledger::{Event, Kind, Ledger, clipped};
use pinfold_policy::Capability;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::{Mutex, oneshot};
use tokio::task::{spawn_blocking, spawn_local};

use crate::calls::table;
use crate::client::dirs;
use crate::{Code, Failure, Result};

/// What the hub sends with a call.
#[derive(Deserialize)]
struct Order {
    by: Value,
    policies: Vec<String>,
    arguments: Map<String, Value>,
}

pub struct Tools {
    flags: Vec<OsString>,
    offered: Vec<Capability>,
    ledger: Ledger,
    server: Mutex<Rc<Server>>,
}

type Awaited = RefCell<Option<HashMap<u64, oneshot::Sender<Value>>>>;

/// One sandbox. It ends with its input, when the last call that holds this is done.
struct Server {
    policies: Vec<String>,
    input: Mutex<pipe::Sender>,
    last_id: Cell<u64>,
    /// `None` once the process is gone.
    awaited: Rc<Awaited>,
}

impl Tools {
    /// Starts a sandbox at once, so that a wrong flag or policy shows now.
    pub async fn start(flags: Vec<OsString>, offered: Vec<Capability>) -> Result<Self> {
        let server = Mutex::new(Server::start(&flags, Vec::new()).await?);
        Ok(Self { flags, offered, ledger: Ledger::of_user(&dirs()?)?, server })
    }

    pub async fn call(&self, call: &str, order: Map<String, Value>) -> Result<Value> {
        let is_offered = self.offered.iter().any(|offered| offered.covers(call));
        let tool = table::find(call)?.tool.as_deref().filter(|_| is_offered);
        let tool = tool
            .ok_or_else(|| Code::Forbidden.because(format!("this device does not offer {call}")))?;
        let Order { by, policies, arguments } = serde_json::from_value(order.into())?;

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
            if current.policies != policies || current.awaited.borrow().is_none() {
                *current = Server::start(&self.flags, policies).await?;
            }
            Rc::clone(&current)
        };
        server.request("tools/call", json!({ "name": tool, "arguments": arguments })).await
    }
}

impl Server {
    async fn start(flags: &[OsString], policies: Vec<String>) -> Result<Rc<Self>> {
        let mut command = Command::new(std::env::current_exe()?.with_file_name("pinfold"));
        command.args(["mcp", "serve", "--ask", "wait"]).args(flags);
        command.args(policies.iter().map(|layer| format!("--tighten={layer}")));
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.map_err(Code::Unavailable.cannot("start `pinfold mcp serve`"))?;
        let (input, output) =
            child.stdin.take().zip(child.stdout.take()).ok_or(std::io::Error::other("no pipes"))?;
        let input = pipe::Sender::from_owned_fd(input.into())?;
        let output = pipe::Receiver::from_owned_fd(output.into())?;
        let awaited = Rc::new(RefCell::new(Some(HashMap::new())));
        spawn_local(listen(output, Rc::clone(&awaited)));
        spawn_blocking(move || child.wait());

        let server = Self { policies, input: Mutex::new(input), last_id: Cell::new(0), awaited };
        let client = json!({ "name": "pinfold-device", "version": env!("CARGO_PKG_VERSION") });
        let greeting =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        let unstarted = |_| {
            Code::Unavailable.because("the device's sandbox did not start, so nothing ran; `pinfold device serve` has printed why")
        };
        server.request("initialize", greeting).await.map_err(unstarted)?;
        server.write(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await?;
        Ok(Rc::new(server))
    }

    async fn write(&self, message: Value) -> Result<()> {
        Ok(self.input.lock().await.write_all(format!("{message}\n").as_bytes()).await?)
    }

    async fn request(&self, method: &str, params: Value) -> Result<Value> {
        self.last_id.update(|id| id + 1);
        let id = self.last_id.get();
        let (sender, answer) = oneshot::channel();
        self.awaited.borrow_mut().as_mut().map(|awaited| awaited.insert(id, sender));
        self.write(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }))
            .await?;
        let mut answer =
            answer.await.map_err(|_| Failure::outcome_unknown("the device's sandbox ended"))?;
        match answer.pointer("/error/message").and_then(Value::as_str) {
            Some(why) => Err(Code::Invalid.because(why)),
            None => Ok(answer.get_mut("result").map(Value::take).unwrap_or_default()),
        }
    }
}

async fn listen(output: pipe::Receiver, awaited: Rc<Awaited>) {
    let mut lines = BufReader::new(output).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        let message: Value = serde_json::from_str(&line).unwrap_or_default();
        let id =
            message.get("id").and_then(Value::as_u64).filter(|_| message.get("method").is_none());
        if let Some(caller) = id.and_then(|id| awaited.borrow_mut().as_mut()?.remove(&id)) {
            let _ = caller.send(message);
        }
    }
    awaited.take();
}
