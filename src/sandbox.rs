//! Running commands in a sandbox.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::{Error, Layers};

/// Starts sandboxes under one policy.
#[derive(Clone, Debug)]
pub struct Sandbox {
    layers: Layers,
    binary: PathBuf,
}

impl Sandbox {
    /// Uses the `pinfold` on `PATH`.
    pub fn new(layers: Layers) -> Self {
        Self { layers, binary: "pinfold".into() }
    }

    /// Uses this `pinfold` binary.
    #[must_use]
    pub fn with_binary(self, binary: impl Into<PathBuf>) -> Self {
        Self { binary: binary.into(), ..self }
    }

    /// One run of a program, to be started like any other command. It exits as `pinfold run` does.
    pub fn command(&self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut command = self.pinfold(&["run", "--quiet"]);
        command.arg("--").args(words);
        command
    }

    /// Starts a sandbox that stays up for many calls.
    pub fn live(&self) -> Result<LiveSandbox, Error> {
        let mut server = self
            .pinfold(&["mcp", "serve", "--quiet"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let replies =
            BufReader::new(server.stdout.take().ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?);
        let mut live = LiveSandbox { server, replies };
        let client = json!({ "name": "pinfold", "version": env!("CARGO_PKG_VERSION") });
        live.request(
            "initialize",
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client }),
        )?;
        live.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))?;
        Ok(live)
    }

    fn pinfold(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(arguments).args(["--policy", &self.layers.argument()]);
        command
    }
}

/// A sandbox with Pinfold's guarded tools in it. Each call is decided and recorded. Dropping it ends the run.
pub struct LiveSandbox {
    server: Child,
    replies: BufReader<ChildStdout>,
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
    /// Runs a Bash command line.
    pub fn bash(&mut self, command: &str) -> Result<Reply, Error> {
        self.call("bash", json!({ "command": command }))
    }

    /// Calls any of the tools of `pinfold mcp serve`.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<Reply, Error> {
        let answer = self.request("tools/call", json!({ "name": tool, "arguments": arguments }))?;
        let failure = answer.pointer("/error/message");
        let text = failure
            .or(answer.pointer("/result/content/0/text"))
            .and_then(Value::as_str)
            .unwrap_or_default();
        let is_error =
            failure.is_some() || answer.pointer("/result/isError") == Some(&Value::Bool(true));
        Ok(Reply { text: text.to_owned(), is_error })
    }

    /// One request is open at a time, so one id serves for all.
    fn request(&mut self, method: &str, params: Value) -> io::Result<Value> {
        self.send(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))?;
        for line in (&mut self.replies).lines() {
            let message: Value = serde_json::from_str(&line?)?;
            if message.get("method").is_none() {
                return Ok(message);
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }

    fn send(&mut self, message: &Value) -> io::Result<()> {
        self.server
            .stdin
            .as_mut()
            .ok_or(io::ErrorKind::BrokenPipe)?
            .write_all(format!("{message}\n").as_bytes())
    }
}

impl Drop for LiveSandbox {
    fn drop(&mut self) {
        // Waiting closes its input, at which it ends the run and takes the closing snapshot.
        let _ = self.server.wait();
    }
}
