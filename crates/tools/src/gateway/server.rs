//! One life of a wrapped server: its frames, the requests that it owes, and why it ended.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pinfold_policy::text::{counted, size, visible_path};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::Gateway;
use crate::error::ToolError;
use crate::jobs::End;
use crate::lock;
use crate::mcp::frame::{
    Frame, INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, Id, LISTEN, Malformed, Outcome,
    PROGRESS, Request, TOOLS_CHANGED, error,
};
use crate::mcp::json::{Object, Raw};
use crate::mcp::lines::{Line, Lines};
use crate::worker_pool::{Cancel, Worker};

/// Within one window, a server may say this much that answers no request.
const FLOOD: (Duration, usize, usize) = (Duration::from_secs(10), 10_000, 64 << 20);
/// Progress extends a request's time to at most this many time-outs.
const MOST_EXTENSIONS: u32 = 30;
const MOST_OPEN_QUESTIONS: usize = 256;
/// How long a server gets to exit by itself.
const FAREWELL: Duration = Duration::from_secs(2);

pub struct Server {
    gateway: Arc<Gateway>,
    /// An empty line closes the server's input.
    input: mpsc::UnboundedSender<Vec<u8>>,
    state: Mutex<State>,
    stopping: Notify,
    /// Why it is gone, once it is.
    end: watch::Sender<Option<String>>,
    /// Whether its tools may differ from when they were last listed.
    pub is_stale: AtomicBool,
}

#[derive(Default)]
struct State {
    awaited: HashMap<Id, AwaitedReply>,
    /// Its own requests, which the client has yet to answer.
    questions: HashSet<Id>,
    /// Why Pinfold is stopping it.
    fault: Option<String>,
    is_dismissed: bool,
    stray_lines: usize,
}

struct AwaitedReply {
    answer: oneshot::Sender<Outcome>,
    /// Whether it defines the server or its tools.
    is_definition: bool,
    token: Option<Id>,
    last_sign: Instant,
}

/// Forgets a request whose caller has given up.
struct Awaited<'a>(&'a Server, Id);

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).awaited.remove(&self.1);
    }
}

impl Server {
    pub fn start(
        gateway: &Arc<Gateway>,
        client: mpsc::Sender<Frame>,
    ) -> Result<Arc<Self>, ToolError> {
        gateway.pins.admit_command()?;
        let sockets = std::os::unix::net::UnixStream::pair().and_then(|(ours, theirs)| {
            ours.set_nonblocking(true)?;
            Ok((UnixStream::from_std(ours)?, theirs))
        });
        let (ours, theirs) = sockets.map_err(ToolError::NoSandbox)?;
        let worker = gateway.worker_pool.hire(Some(theirs.as_fd()))?;
        worker.send(&gateway.upstream.job())?;
        let (output, mut writer) = ours.into_split();
        let (input, mut lines) = mpsc::unbounded_channel::<Vec<u8>>();
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await.filter(|line| !line.is_empty()) {
                writer.write_all(&line).await?;
            }
            writer.shutdown().await
        });
        let (state, stopping, end) = Default::default();
        let server = Arc::new(Self {
            gateway: gateway.clone(),
            input,
            state,
            stopping,
            end,
            is_stale: true.into(),
        });
        tokio::spawn(server.clone().follow(Lines::new(output), worker, client));
        Ok(server)
    }

    pub fn is_gone(&self) -> bool {
        self.end.borrow().is_some()
    }

    /// Sends a notification, or the answer to one of the server's own requests.
    pub fn tell(&self, frame: &Frame) {
        if let Frame::Response { id, .. } = frame {
            let mut state = lock(&self.state);
            if !id.as_ref().is_some_and(|id| state.questions.remove(id)) {
                return;
            }
            for awaited in state.awaited.values_mut() {
                awaited.last_sign = Instant::now();
            }
        }
        let _ = self.input.send(frame.line());
    }

    pub async fn ask(&self, mut request: Request) -> Outcome {
        if let Some(params) = &mut request.params {
            self.gateway
                .scrubber
                .restore(params)
                .map_err(|why| error(INVALID_PARAMS, why.to_string()))?;
        }
        let is_definition =
            matches!(&*request.method, "initialize" | "server/discover" | "tools/list");
        let id = request.id.clone();
        let method = request.method.clone();
        let started = Instant::now();
        let (answer, mut answered) = oneshot::channel();
        let token = request.meta().get("progressToken");
        if self.is_gone() {
            return Err(self.ended().await);
        }
        match lock(&self.state).awaited.entry(id.clone()) {
            Entry::Vacant(free) => {
                free.insert(AwaitedReply { answer, is_definition, token, last_sign: started });
            }
            _ => return Err(error(INVALID_REQUEST, "another request has that id")),
        }
        let _awaited = Awaited(self, id.clone());
        let timeout = self.gateway.call_timeout;
        self.tell(&Frame::Request(request));
        let mut deadline = started + timeout;
        while deadline > Instant::now() {
            tokio::select! {
                biased;
                outcome = &mut answered => return if let Ok(outcome) = outcome { outcome } else { Err(self.ended().await) },
                () = sleep_until(deadline), if !matches!(&*method, LISTEN | "tasks/result") => {}
            }
            let state = lock(&self.state);
            let last_sign = state
                .awaited
                .get(&id)
                .filter(|_| state.questions.is_empty())
                .map(|awaited| awaited.last_sign);
            deadline = (last_sign.unwrap_or(Instant::now()) + timeout)
                .min(started + timeout * MOST_EXTENSIONS);
        }
        // Some older servers ignore a method that they do not know, and this one is tried on all.
        if method == "server/discover" {
            return Err(error(INTERNAL_ERROR, "the server did not answer"));
        }
        self.stop(format!(
            "it left {method:.40} unanswered for {timeout:?}, the limit of --call-timeout"
        ));
        Err(self.ended().await)
    }

    pub fn stop(&self, fault: String) {
        lock(&self.state).fault.get_or_insert(fault);
        self.stopping.notify_one();
    }

    /// Closes its input, and ends it if that does not.
    pub async fn dismiss(&self) {
        lock(&self.state).is_dismissed = true;
        let _ = self.input.send(Vec::new());
        if timeout(FAREWELL, self.ended()).await.is_err() {
            self.stopping.notify_one();
            self.ended().await;
        }
    }

    /// Waits until it is gone, and gives the error for what it still owed.
    async fn ended(&self) -> Raw {
        let why =
            self.end.subscribe().wait_for(Option::is_some).await.ok().and_then(|why| why.clone());
        error(INTERNAL_ERROR, why.unwrap_or_default())
    }

    async fn follow(
        self: Arc<Self>,
        mut output: Lines<OwnedReadHalf>,
        worker: Worker,
        client: mpsc::Sender<Frame>,
    ) {
        let cancel = Cancel::default();
        let watched = cancel.clone();
        let mut report = tokio::task::spawn_blocking(move || worker.answer::<End>(None, &watched));
        let has_closed = tokio::select! {
            fault = self.listen(&mut output, &client) => fault.map(|fault| self.stop(fault)).is_none(),
            () = self.stopping.notified() => false,
        };
        let end =
            match timeout(if has_closed { FAREWELL } else { Duration::ZERO }, &mut report).await {
                Ok(end) => end.ok(),
                Err(_) => {
                    cancel.cancel();
                    timeout(5 * FAREWELL, report).await.ok().and_then(Result::ok)
                }
            };
        let state = std::mem::take(&mut *lock(&self.state));
        let mut how = match (state.fault, end) {
            (Some(fault), _) => format!("was stopped by Pinfold: {fault}"),
            (_, Some(Ok(End::Exited(status)))) => format!("exited with status {status}"),
            (_, Some(Ok(End::Signalled(signal)))) => format!("was killed by signal {signal}"),
            (_, Some(Err(ToolError::Failed(why)))) => format!("failed: {why:.300}"),
            _ => "closed its output".into(),
        };
        if state.stray_lines > 0 {
            how +=
                &format!(", after {} that were not JSON-RPC", counted(state.stray_lines, "line"));
        }
        let Gateway { name, log, .. } = &*self.gateway;
        let parked = self.gateway.parked_hosts();
        let why = format!(
            "The server {name} {how}.{parked} The next request starts it again. Its stderr is in {}",
            visible_path(log)
        );
        if !state.is_dismissed {
            self.gateway.report(&why);
        }
        self.end.send_replace(Some(why));
        let _ = self.input.send(Vec::new());
    }

    /// Until its output ends, or it has to be stopped for the reason that is returned.
    async fn listen(
        &self,
        output: &mut Lines<OwnedReadHalf>,
        client: &mpsc::Sender<Frame>,
    ) -> Option<String> {
        let (window, most_frames, most_bytes) = FLOOD;
        let mut since = Instant::now();
        let mut frames = 0;
        let mut bytes = 0;
        loop {
            let line = match output.next().await? {
                Line::Whole(line) => line,
                Line::TooLong(start) => return Some(Malformed::oversized(start).to_string()),
            };
            if self.take_in(line, client).await {
                continue;
            }
            if since.elapsed() > window {
                since = Instant::now();
                frames = 0;
                bytes = 0;
            }
            frames += 1;
            bytes += line.len();
            if frames > most_frames || bytes > most_bytes {
                let limit = size(most_bytes as u64);
                return Some(format!(
                    "it flooded its output, with over {most_frames} messages or {limit} in {window:?}"
                ));
            }
        }
    }

    /// Says whether the line answered a request.
    async fn take_in(&self, line: &[u8], client: &mpsc::Sender<Frame>) -> bool {
        let mut frame = match Frame::parse(line) {
            Ok(frame) => frame,
            Err(malformed) => return self.malformed(line, &malformed),
        };
        let is_definition = matches!(&frame, Frame::Response { id: Some(id), .. }
            if lock(&self.state).awaited.get(id).is_some_and(|awaited| awaited.is_definition));
        let body = match &mut frame {
            Frame::Request(Request { params, .. }) | Frame::Notification { params, .. } => {
                params.as_mut()
            }
            Frame::Response { outcome: Ok(body) | Err(body), .. } => Some(body),
        };
        match body {
            Some(body) if is_definition => self.gateway.scrubber.scrub_definitions(body),
            Some(body) => self.gateway.scrubber.scrub(body),
            None => {}
        }
        {
            let mut state = lock(&self.state);
            match frame {
                Frame::Response { id, outcome } => {
                    return id
                        .and_then(|id| state.awaited.remove(&id))
                        .is_some_and(|awaited| awaited.answer.send(outcome).is_ok());
                }
                Frame::Request(_) if state.questions.len() >= MOST_OPEN_QUESTIONS => return false,
                Frame::Request(ref request) => drop(state.questions.insert(request.id.clone())),
                Frame::Notification { ref method, ref params } if method == PROGRESS => {
                    let token = Object::of(params.as_ref()).get("progressToken");
                    let its = state
                        .awaited
                        .values_mut()
                        .filter(|awaited| token.is_some() && awaited.token == token);
                    for awaited in its {
                        awaited.last_sign = Instant::now();
                    }
                }
                Frame::Notification { ref method, .. } => {
                    self.is_stale.fetch_or(method == TOOLS_CHANGED, Relaxed);
                    frame.cancels().inspect(|id| _ = state.questions.remove(id));
                }
            }
        }
        let _ = client.send(frame).await;
        false
    }

    /// Many servers log to their output by mistake, and clients put up with it. A broken answer is another matter.
    fn malformed(&self, line: &[u8], malformed: &Malformed) -> bool {
        let mut state = lock(&self.state);
        if memchr::memmem::find(line, b"\"jsonrpc\"").is_none()
            && !malformed.id.as_ref().is_some_and(|id| state.awaited.contains_key(id))
        {
            state.stray_lines += 1;
            return false;
        }
        let why = format!("The server {} sent a malformed frame: {malformed}", self.gateway.name);
        let is_meant =
            |id: &Id, _: &mut AwaitedReply| malformed.id.as_ref().is_none_or(|meant| meant == id);
        let failed = state
            .awaited
            .extract_if(is_meant)
            .filter_map(|(_, awaited)| awaited.answer.send(Err(error(INTERNAL_ERROR, &why))).ok());
        let has_answered = failed.count() > 0;
        if has_answered {
            self.gateway.report(&why);
        }
        has_answered
    }
}
