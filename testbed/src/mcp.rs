//! An MCP client that writes its frames by hand, to a server on pipes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::{Output, World};

pub struct McpClient {
    server: Child,
    output: BufReader<ChildStdout>,
    last_id: u64,
    /// Every frame so far that was not the one being waited for.
    pub others: Vec<Value>,
}

/// What a tool answered.
#[derive(Debug)]
pub struct Answer {
    pub text: String,
    pub is_error: bool,
    pub frame: Value,
}

impl McpClient {
    /// `pinfold mcp ARGUMENTS`, after the handshake.
    #[track_caller]
    pub fn open(w: &World, arguments: &[&str]) -> Self {
        Self::connect(w.command("pinfold").arg("mcp").args(arguments))
    }

    #[track_caller]
    pub fn connect(server: &mut Command) -> Self {
        let mut client = Self::start(server);
        let hello = client.initialize();
        assert!(hello.get("result").is_some(), "{hello}");
        client
    }

    pub fn start(server: &mut Command) -> Self {
        let piped = server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut server = piped.spawn().unwrap();
        let output = BufReader::new(server.stdout.take().unwrap());
        Self { server, output, last_id: 0, others: Vec::new() }
    }

    #[track_caller]
    pub fn initialize(&mut self) -> Value {
        let client = json!({ "name": "test", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
        let answer = self.request("initialize", hello);
        self.send_line(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        answer
    }

    pub fn pid(&self) -> u32 {
        self.server.id()
    }

    pub fn send_line(&mut self, line: impl ToString) {
        // A server that has gone shows in what is read next.
        let _ = self.server.stdin.as_mut().unwrap().write_all((line.to_string() + "\n").as_bytes());
    }

    /// Returns the request's id.
    pub fn send(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        self.send_line(
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }),
        );
        self.last_id.into()
    }

    #[track_caller]
    pub fn answer_to(&mut self, id: &Value) -> Value {
        let is_it = |frame: &Value| frame.get("id") == Some(id) && frame.get("method").is_none();
        if let Some(place) = self.others.iter().position(is_it) {
            return self.others.remove(place);
        }
        loop {
            let mut line = String::new();
            if self.output.read_line(&mut line).unwrap() == 0 {
                let stderr = std::io::read_to_string(self.server.stderr.take().unwrap());
                panic!("the server ended before it answered:\n{}", stderr.unwrap());
            }
            match serde_json::from_str(&line).unwrap() {
                frame if is_it(&frame) => return frame,
                frame => self.others.push(frame),
            }
        }
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.answer_to(&id)
    }

    #[track_caller]
    pub fn tools(&mut self) -> Vec<String> {
        let list = self.request("tools/list", json!({}));
        let tools = list.pointer("/result/tools").and_then(Value::as_array);
        let name = |tool: &Value| Some(tool.get("name")?.as_str()?.to_owned());
        tools.unwrap_or_else(|| panic!("{list}")).iter().filter_map(name).collect()
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) -> Value {
        self.send("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Answer {
        let id = self.begin(tool, arguments);
        self.answer_to(&id).into()
    }

    #[track_caller]
    pub fn bash(&mut self, command: &str) -> Answer {
        self.call("bash", json!({ "command": command }))
    }

    /// Closes the server's input and waits for it. Its stdout is whatever had not been read.
    pub fn close(mut self) -> Output {
        drop(self.server.stdin.take());
        let stdout = std::io::read_to_string(self.output).unwrap();
        Output { stdout, ..self.server.wait_with_output().unwrap().into() }
    }
}

impl From<Value> for Answer {
    fn from(frame: Value) -> Self {
        let text = frame.pointer("/result/content/0/text").or(frame.pointer("/error/message"));
        let is_error =
            frame.get("error").is_some() || frame.pointer("/result/isError") == Some(&true.into());
        Self { text: text.and_then(Value::as_str).unwrap_or_default().into(), is_error, frame }
    }
}

impl Answer {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(!self.is_error, "expected success, but got {:.2000}", self.frame.to_string());
        self
    }

    /// It is an error that holds this text.
    #[track_caller]
    pub fn fails(self, text: &str) -> Self {
        assert!(self.is_error, "expected an error, but got {:.2000}", self.frame.to_string());
        self.says(text)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text.contains(text), "expected {text:?} in {:.2000}", self.frame.to_string());
        self
    }

    /// No part of the frame holds this text.
    #[track_caller]
    pub fn lacks(self, text: &str) -> Self {
        let frame = self.frame.to_string();
        assert!(
            !frame.contains(text) && !self.text.contains(text),
            "expected no {text:?} in {frame:.2000}"
        );
        self
    }
}
