//! A sandbox that stays up: a client of its own `pinfold mcp serve`.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use pinfold_plumbing::lock;
use pinfold_tools::LARGEST_FRAME;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::{Error, Waiting};

/// A sandbox with Pinfold's guarded tools in it. Each call is decided and recorded, and calls run side by side.
/// Dropping it ends the run.
pub struct LiveSandbox {
    server: Mutex<Child>,
    line: Arc<Line>,
}

/// What a tool has to say, ready to give to a model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    /// The output, or why the call failed or was refused.
    pub text: String,
    /// Whether it failed or was refused.
    pub is_error: bool,
}

struct Line {
    /// `None` once the sandbox has been closed.
    input: Mutex<Option<ChildStdin>>,
    last_id: AtomicU64,
    /// `None` once the server has gone.
    awaited: Mutex<Option<BTreeMap<u64, oneshot::Sender<Value>>>>,
}

/// A request that is cancelled if it is dropped unanswered.
struct Open(Arc<Line>, u64);

impl LiveSandbox {
    pub(crate) fn start(mut serve: Command) -> Result<Self, Error> {
        let mut server = serve.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let input = server.stdin.take();
        let output = server.stdout.take().ok_or(Error::Ended)?;
        let awaited = Mutex::new(Some(BTreeMap::new()));
        let line = Arc::new(Line { input: input.into(), last_id: 0.into(), awaited });
        let live = Self { server: server.into(), line: Arc::clone(&line) };
        thread::Builder::new().name("pinfold-live".into()).spawn(move || line.listen(output))?;

        let client = json!({ "name": "pinfold", "version": env!("CARGO_PKG_VERSION") });
        let greeting =
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
        live.request("initialize", greeting).wait()?;
        live.line.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))?;
        Ok(live)
    }

    /// Runs a Bash command line.
    pub fn bash(&self, command: &str) -> Result<Reply, Error> {
        self.call("bash", json!({ "command": command }))
    }

    /// Calls any of the tools of `pinfold mcp serve`.
    pub fn call(&self, tool: &str, arguments: Value) -> Result<Reply, Error> {
        self.call_async(tool, arguments).wait()
    }

    /// Starts a call at once. Giving it up ends every process that it started.
    pub fn call_async(&self, tool: &str, arguments: Value) -> Waiting<Reply> {
        self.request("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    /// Ends the run, with the calls that are under way, and returns when its closing snapshot has been taken.
    pub fn close(&self) {
        let open: Vec<_> =
            lock(&self.line.awaited).iter().flat_map(BTreeMap::keys).copied().collect();
        for id in open {
            self.line.cancel(id);
        }
        drop(lock(&self.line.input).take());
        let _ = lock(&self.server).wait();
    }

    fn request(&self, method: &str, params: Value) -> Waiting<Reply> {
        let id = self.line.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let (sender, answer) = oneshot::channel();
        lock(&self.line.awaited).as_mut().map(|awaited| awaited.insert(id, sender));
        let open = Open(Arc::clone(&self.line), id);
        let sent = self
            .line
            .send(&json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }));
        Waiting::new(async move {
            let _open = open;
            match sent {
                Err(too_large @ Error::TooLarge) => {
                    Ok(Reply { text: too_large.to_string(), is_error: true })
                }
                Err(error) => Err(error),
                Ok(()) => answer.await.map(Reply::of).map_err(|_| Error::Ended),
            }
        })
    }
}

impl Drop for LiveSandbox {
    fn drop(&mut self) {
        self.close();
    }
}

impl Reply {
    fn of(answer: Value) -> Self {
        let failure = answer.pointer("/error/message");
        let text = failure.or(answer.pointer("/result/content/0/text")).and_then(Value::as_str);
        let is_error =
            failure.is_some() || answer.pointer("/result/isError") == Some(&Value::Bool(true));
        Self { text: text.unwrap_or_default().to_owned(), is_error }
    }
}

impl Line {
    fn send(&self, message: &Value) -> Result<(), Error> {
        let frame = format!("{message}\n");
        // The server could not say which request it had turned away.
        if frame.len() > LARGEST_FRAME {
            return Err(Error::TooLarge);
        }
        let written = lock(&self.input).as_mut().ok_or(Error::Ended)?.write_all(frame.as_bytes());
        written.map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Error::Ended,
            _ => error.into(),
        })
    }

    fn cancel(&self, id: u64) {
        if lock(&self.awaited).as_mut().and_then(|awaited| awaited.remove(&id)).is_some() {
            let params = json!({ "requestId": id });
            let _ = self.send(
                &json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params }),
            );
        }
    }

    fn listen(&self, output: ChildStdout) {
        for line in BufReader::new(output).lines().map_while(Result::ok) {
            let message: Value = serde_json::from_str(&line).unwrap_or_default();
            let id = message
                .get("id")
                .and_then(Value::as_u64)
                .filter(|_| message.get("method").is_none());
            if let Some(caller) = id.and_then(|id| lock(&self.awaited).as_mut()?.remove(&id)) {
                let _ = caller.send(message);
            }
        }
        lock(&self.awaited).take();
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.cancel(self.1);
    }
}
