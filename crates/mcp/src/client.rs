//! Making requests of a server, side by side, and matching its answers to them.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use pinfold_plumbing::lock;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::frame::{Frame, INITIALIZED, Id, LARGEST_FRAME, Outcome, Request};
use crate::json::{Object, Raw, raw};
use crate::remote::Remote;

const PROTOCOL: &str = "2025-11-25";

/// Why a request has no result.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The server has gone, or the client was closed.
    #[error("it gave no answer")]
    Ended,
    /// The request was not sent.
    #[error("the call is larger than 10 MB; send it in parts")]
    TooLarge,
    /// The message of the error that was given as the answer.
    #[error("{0}")]
    Failed(String),
}

/// One conversation with a server, which ends when this is dropped. Over pipes it needs no async runtime.
pub struct Client(Arc<Shared>);

struct Shared {
    /// `None` once the client is closed.
    output: Mutex<Option<Output>>,
    last_id: AtomicI64,
    /// `None` once the server has gone.
    awaited: Mutex<Option<HashMap<Id, oneshot::Sender<Outcome>>>>,
}

enum Output {
    Pipe(ChildStdin),
    Http(mpsc::UnboundedSender<Frame>),
}

/// Takes the server's frames. Dropping it fails every request that waits.
struct Input(Arc<Shared>);

/// A request that is cancelled if it is dropped unanswered.
struct OpenRequest(Arc<Shared>, Id);

impl Client {
    fn new(output: Output) -> (Self, Input) {
        let shared = Arc::new(Shared {
            output: Mutex::new(Some(output)),
            last_id: AtomicI64::new(0),
            awaited: Mutex::new(Some(HashMap::new())),
        });
        (Self(Arc::clone(&shared)), Input(shared))
    }

    /// Starts a server on pipes. A thread reads its answers.
    pub fn spawn(server: &mut Command) -> io::Result<(Self, Child)> {
        let mut child = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (stdin, stdout) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let (client, input) = Self::new(Output::Pipe(stdin));
        thread::Builder::new().name("pinfold-mcp".into()).spawn(move || {
            for line in BufReader::new(stdout).split(b'\n').map_while(Result::ok) {
                if let Ok(frame) = Frame::parse(&line) {
                    input.receive(frame);
                }
            }
        })?;
        Ok((client, child))
    }

    /// A client of a server at a URL, and the task that carries its frames until it is closed.
    pub fn over_http(remote: Remote) -> (Self, impl Future<Output = ()>) {
        let (to_server, from_client) = mpsc::unbounded_channel();
        let (to_client, mut from_server) = mpsc::channel(1);
        let (client, input) = Self::new(Output::Http(to_server));
        let receive = async move {
            while let Some(frame) = from_server.recv().await {
                input.receive(frame);
            }
        };
        let carry = async {
            tokio::select! {
                _ = remote.relay(from_client, to_client) => {}
                () = receive => {}
            }
        };
        (client, carry)
    }

    /// The handshake, in which the client calls itself `name`.
    pub fn initialize(&self, name: &str) -> impl Future<Output = Result<(), ClientError>> + use<> {
        let client = json!({ "name": name, "version": env!("CARGO_PKG_VERSION") });
        let greeting =
            json!({ "protocolVersion": PROTOCOL, "capabilities": {}, "clientInfo": client });
        let answer = self.request("initialize", &greeting);
        let shared = Arc::clone(&self.0);
        async move {
            answer.await?;
            shared.send(Frame::Notification { method: INITIALIZED.into(), params: None })
        }
    }

    /// Sends a request at once, which blocks while a pipe is full. Dropping the future cancels the request.
    pub fn request(
        &self,
        method: &str,
        params: &Value,
    ) -> impl Future<Output = Result<Raw, ClientError>> + use<> {
        let id = Id::Number(self.0.last_id.fetch_add(1, Ordering::Relaxed) + 1);
        let (sender, answer) = oneshot::channel();
        if let Some(awaited) = &mut *lock(&self.0.awaited) {
            awaited.insert(id.clone(), sender);
        }
        let open = OpenRequest(Arc::clone(&self.0), id.clone());
        let request = Request { id, method: method.into(), params: Some(raw(params)) };
        let sent = self.0.send(Frame::Request(request));
        async move {
            let _open = open;
            sent?;
            answer.await.map_err(|_| ClientError::Ended)?.map_err(|error| {
                ClientError::Failed(Object::of(Some(&error)).get("message").unwrap_or_default())
            })
        }
    }

    /// Whether the server has gone.
    pub fn has_ended(&self) -> bool {
        lock(&self.0.awaited).is_none()
    }

    /// Cancels the open requests, and ends the server's input.
    pub fn close(&self) {
        let open: Vec<_> = lock(&self.0.awaited).iter().flat_map(HashMap::keys).cloned().collect();
        for id in &open {
            self.0.cancel(id);
        }
        lock(&self.0.output).take();
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn send(&self, frame: Frame) -> Result<(), ClientError> {
        match lock(&self.output).as_mut().ok_or(ClientError::Ended)? {
            Output::Http(channel) => channel.send(frame).map_err(|_| ClientError::Ended),
            Output::Pipe(pipe) => {
                let line = frame.line();
                // The server could not say which request it had turned away.
                if line.len() > LARGEST_FRAME {
                    return Err(ClientError::TooLarge);
                }
                pipe.write_all(&line).map_err(|_| ClientError::Ended)
            }
        }
    }

    fn take_caller(&self, id: &Id) -> Option<oneshot::Sender<Outcome>> {
        lock(&self.awaited).as_mut()?.remove(id)
    }

    fn cancel(&self, id: &Id) {
        if self.take_caller(id).is_some() {
            let _ = self.send(Frame::cancellation(id));
        }
    }
}

impl Input {
    fn receive(&self, frame: Frame) {
        if let Frame::Response { id: Some(id), outcome } = frame
            && let Some(caller) = self.0.take_caller(&id)
        {
            let _ = caller.send(outcome);
        }
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        lock(&self.0.awaited).take();
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.0.cancel(&self.1);
    }
}
