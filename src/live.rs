//! A sandbox that stays up: a client of its own `pinfold mcp serve`.

use std::process::{Child, Command};
use std::sync::Mutex;

use pinfold_mcp::json::Raw;
use pinfold_mcp::{Client, ClientError};
use pinfold_plumbing::lock;
use serde_json::{Value, json};

use crate::{Error, Waiting};

/// A sandbox with Pinfold's guarded tools in it. Each call is decided and recorded, and calls run side by side.
/// Dropping it ends the run.
pub struct LiveSandbox {
    server: Mutex<Child>,
    client: Client,
}

/// What a tool has to say, ready to give to a model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    /// The output, or why the call failed or was refused.
    pub text: String,
    /// Whether it failed or was refused.
    pub is_error: bool,
}

impl LiveSandbox {
    pub(crate) fn start(mut serve: Command) -> Result<Self, Error> {
        let (client, server) = Client::spawn(&mut serve)?;
        let live = Self { server: server.into(), client };
        let handshake = live.client.initialize("pinfold");
        Waiting::new(async { handshake.await.map_err(|_| Error::Ended) }).wait()?;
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
        let params = json!({ "name": tool, "arguments": arguments });
        let answer = self.client.request("tools/call", &params);
        Waiting::new(async {
            match answer.await {
                Ok(result) => Ok(Reply::of(&result)),
                Err(ClientError::Ended) => Err(Error::Ended),
                Err(why) => Ok(Reply { text: why.to_string(), is_error: true }),
            }
        })
    }

    /// Ends the run, with the calls that are under way, and returns when its closing snapshot has been taken.
    pub fn close(&self) {
        self.client.close();
        let _ = lock(&self.server).wait();
    }
}

impl Drop for LiveSandbox {
    fn drop(&mut self) {
        self.close();
    }
}

impl Reply {
    fn of(result: &Raw) -> Self {
        let result: Value = serde_json::from_str(result.get()).unwrap_or_default();
        let text = result.pointer("/content/0/text").and_then(Value::as_str).unwrap_or_default();
        Self { text: text.to_owned(), is_error: result.get("isError") == Some(&Value::Bool(true)) }
    }
}
