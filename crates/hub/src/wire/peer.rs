//! One end of a connection: making calls, receiving them, and noticing that the other end is gone.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use pinfold_policy::text::size;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::socket::{self, CLOSE, PING, PONG, Reader, STRIDE, Side, TEXT};
use super::{BYTES_BEFORE_LOGIN, MESSAGE_BYTES, Stream};
use crate::{Code, Failure, Result};

const TICK: Duration = Duration::from_secs(5);
/// Silent ticks before the first ping, when no answer is awaited. Otherwise it is one.
const IDLE_TICKS: u32 = 5;
const UNANSWERED_PINGS: u32 = 3;
const MOST_UNSENT_BYTES: usize = 4 * MESSAGE_BYTES;
/// Even a ping costs something, so a flood of them ends the connection.
const CONTROL_FRAMES_A_TICK: u32 = 100;

/// A call has `call`; its answer has the same `id`, and `result` or `error`. An error with no `id` ends the connection.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Message {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Failure>,
}

/// A call from the other side.
pub struct Incoming {
    /// To answer it with.
    pub id: u64,
    /// Its name.
    pub call: String,
    /// Not yet checked.
    pub args: Map<String, Value>,
    /// The size of its message.
    pub bytes: usize,
}

/// One end of a connection. It queues messages, which a task of its own sends.
pub struct Peer {
    side: Side,
    limit: Cell<usize>,
    unsent: RefCell<Vec<u8>>,
    sendable: Notify,
    last_id: Cell<u64>,
    awaited: RefCell<HashMap<u64, oneshot::Sender<Result<Value>>>>,
    alive: Cell<bool>,
    control_frames: Cell<u32>,
    ending: RefCell<Option<Failure>>,
    ended: Notify,
}

/// Moves the messages of a [`Peer`].
pub struct Driver {
    peer: Rc<Peer>,
    stream: Stream,
}

impl Peer {
    pub(crate) fn new(stream: Stream, side: Side) -> (Rc<Self>, Driver) {
        let peer = Rc::new(Self {
            side,
            limit: Cell::new(if side == Side::Server { BYTES_BEFORE_LOGIN } else { MESSAGE_BYTES }),
            unsent: RefCell::default(),
            sendable: Notify::new(),
            last_id: Cell::new(0),
            awaited: RefCell::default(),
            alive: Cell::new(true),
            control_frames: Cell::new(0),
            ending: RefCell::default(),
            ended: Notify::new(),
        });
        (Rc::clone(&peer), Driver { peer, stream })
    }

    /// Accepts messages of the full size from now on.
    pub(crate) fn allow_large_messages(&self) {
        self.limit.set(MESSAGE_BYTES);
    }

    /// Sends a call once, and waits for its answer.
    pub async fn call(&self, name: &str, args: Value) -> Result<Value> {
        if let Some(why) = self.ending() {
            return Err(Code::Offline.because(format!("{why}, so the call was not sent")));
        }
        let id = self.last_id.get() + 1;
        self.last_id.set(id);
        let call = Some(name.to_owned());
        let args = Some(args);
        self.send(&Message { id: Some(id), call, args, ..Message::default() })?;
        let (sender, answer) = oneshot::channel();
        self.awaited.borrow_mut().insert(id, sender);
        let _awaited = Awaited(self, id);
        let lost = || self.ending().map(|why| why.message).unwrap_or_default();
        answer.await.unwrap_or_else(|_| Err(Failure::outcome_unknown(lost())))
    }

    /// Answers the call that came with `id`.
    pub fn answer(&self, id: u64, outcome: Result<Value>) {
        let sent = outcome.and_then(|result| {
            self.send(&Message { id: Some(id), result: Some(result), ..Message::default() })
                .map_err(|why| {
                    why.code.because(format!("the call ran, but its answer is lost: {why}"))
                })
        });
        if let Err(error) = sent {
            let _ = self.send(&Message { id: Some(id), error: Some(error), ..Message::default() });
        }
    }

    /// Ends the connection, and tells the other side why.
    pub fn close(&self, why: Failure) {
        if self.ending().is_none() {
            let _ = self.send(&Message { error: Some(why.clone()), ..Message::default() });
            self.queue(CLOSE, Vec::new());
            self.end(why);
        }
    }

    /// Why the connection has ended, if it has.
    pub fn ending(&self) -> Option<Failure> {
        self.ending.borrow().clone()
    }

    /// Waits until the connection ends, and says why.
    pub async fn ended(&self) -> Failure {
        loop {
            let ended = self.ended.notified();
            match self.ending() {
                Some(why) => return why,
                None => ended.await,
            }
        }
    }

    fn end(&self, why: Failure) {
        self.ending.borrow_mut().get_or_insert(why);
        self.awaited.take();
        self.ended.notify_waiters();
        self.sendable.notify_one();
    }

    fn send(&self, message: &Message) -> Result<()> {
        let json = serde_json::to_vec(message)?;
        if json.len() > MESSAGE_BYTES {
            let limit = size(MESSAGE_BYTES as u64);
            return Err(Code::TooLarge.because(format!("a message may be at most {limit}")));
        }
        self.queue(TEXT, json);
        Ok(())
    }

    fn queue(&self, opcode: u8, payload: Vec<u8>) {
        if self.unsent.borrow().len() > MOST_UNSENT_BYTES {
            self.end(Code::Busy.because("the other side has stopped reading"));
        } else if self.ending.borrow().is_none() {
            self.unsent.borrow_mut().append(&mut socket::frame(self.side, opcode, payload));
            self.sendable.notify_one();
        }
    }

    async fn read(
        &self,
        stream: ReadHalf<Stream>,
        mut on_call: impl FnMut(Incoming),
    ) -> Result<()> {
        let mut reader = Reader::new(stream, self.side);
        while self.ending.borrow().is_none() {
            let (opcode, payload) = reader.next(&self.limit, &self.alive).await?;
            let is_expected = match opcode {
                TEXT => self.receive(&payload, &mut on_call)?,
                CLOSE => return Err(Code::Offline.because("the connection was closed")),
                _ => false,
            };
            if opcode == PING {
                self.queue(PONG, payload);
            }
            self.control_frames.set(self.control_frames.get() + u32::from(!is_expected));
            if self.control_frames.get() > CONTROL_FRAMES_A_TICK {
                return Err(Code::Busy.because("too many pings or unwanted answers"));
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    /// Says whether the message was a call, or an answer that somebody waits for.
    fn receive(&self, json: &[u8], on_call: &mut impl FnMut(Incoming)) -> Result<bool> {
        match super::parse(json)? {
            Message { id: Some(id), call: Some(call), args, result: None, error: None } => {
                let args = args.map(serde_json::from_value).transpose()?.unwrap_or_default();
                on_call(Incoming { id, call, args, bytes: json.len() });
            }
            Message { id: Some(id), call: None, args: None, result, error } => {
                let Some(caller) = self.awaited.borrow_mut().remove(&id) else { return Ok(false) };
                let _ = caller.send(error.map_or_else(|| Ok(result.unwrap_or_default()), Err));
            }
            Message { id: None, error: Some(why), .. } => self.end(why),
            _ => return Err(Code::Invalid.because("a message needs an id, and a call or a result")),
        }
        Ok(true)
    }

    async fn write(&self, mut stream: WriteHalf<Stream>) -> std::io::Result<()> {
        while self.ending.borrow().is_none() || !self.unsent.borrow().is_empty() {
            self.sendable.notified().await;
            let bytes = self.unsent.take();
            for (number, part) in bytes.chunks(STRIDE).enumerate() {
                stream.write_all(part).await?;
                // A ping waits behind a large message, whose progress has to speak for the other side.
                self.alive.set(self.alive.get() || number > 0);
            }
            stream.flush().await?;
        }
        stream.shutdown().await
    }

    async fn keep_alive(&self) -> Failure {
        let mut silent = 0;
        let mut pings = 0;
        loop {
            sleep(TICK).await;
            self.control_frames.set(0);
            if self.alive.take() {
                silent = 0;
                pings = 0;
            } else {
                silent += 1;
            }
            if pings == UNANSWERED_PINGS {
                return Code::Offline.because("the other side has gone silent");
            }
            if silent >= if self.awaited.borrow().is_empty() { IDLE_TICKS } else { 1 } {
                self.queue(PING, Vec::new());
                pings += 1;
            }
        }
    }
}

/// Forgets a call whose caller has given up.
struct Awaited<'a>(&'a Peer, u64);

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.0.awaited.borrow_mut().remove(&self.1);
    }
}

impl Driver {
    /// Moves messages until the connection ends.
    pub async fn run(self, on_call: impl FnMut(Incoming)) {
        let peer = &self.peer;
        let (reader, writer) = tokio::io::split(self.stream);
        let listening = async {
            tokio::select! {
                Err(why) = peer.read(reader, on_call) => peer.close(why),
                why = peer.keep_alive() => peer.close(why),
                _ = peer.ended() => {}
            }
        };
        let mut writing = std::pin::pin!(peer.write(writer));
        tokio::select! {
            () = listening => drop(timeout(Duration::from_secs(1), writing).await),
            written = &mut writing => written.map_err(socket::lost).unwrap_or_else(|why| peer.end(why)),
        }
    }
}
