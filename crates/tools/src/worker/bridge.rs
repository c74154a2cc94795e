//! A server at a URL, made to look like one on a pipe: the client's side of streamable HTTP.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::{Response, StatusCode};
use pinfold_gate::Client;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::{Notify, oneshot};
use tokio::task::{AbortHandle, JoinSet};

use super::web::{body, content_type, online, send, told};
use super::{Failure, take_server_socket};
use crate::jobs::{End, Headers, Http};
use crate::lock;
use crate::mcp::frame::{
    Frame, INITIALIZED, INTERNAL_ERROR, Id, LARGEST_FRAME, Malformed, Request, VERSION_KEY, error,
};
use crate::mcp::headers::{self, Mirrors, SESSION, VERSION};
use crate::mcp::json::Object;
use crate::mcp::lines::{Line, Lines};

/// How much of an HTTP error's body is quoted.
const QUOTED_CHARS: usize = 1000;
/// How long calls wait for the standing stream. Some servers send its head only with its first event.
const LISTEN_WAIT: Duration = Duration::from_millis(500);

struct Bridge {
    client: Client,
    url: String,
    /// The user's, and those of the session once there is one.
    headers: Mutex<Headers>,
    mirrors: Mutex<Mirrors>,
    gateway: Arc<tokio::sync::Mutex<OwnedWriteHalf>>,
    session_ended: Notify,
}

/// Where a stream of events was when it broke off.
#[derive(Default)]
struct Place {
    last_event: Option<String>,
    retry: Option<Duration>,
}

pub fn bridge(url: String, mut headers: Headers, supervisor: &UnixStream) -> Result<End, Failure> {
    headers.push(("accept".into(), "application/json, text/event-stream".into()));
    online(supervisor, async |client| {
        let socket = take_server_socket().and_then(|socket| {
            socket.set_nonblocking(true)?;
            tokio::net::UnixStream::from_std(socket)
        });
        let (input, output) = socket.map_err(told)?.into_split();
        let headers = headers.into();
        let gateway = Arc::new(output.into());
        let (mirrors, session_ended) = Default::default();
        let bridge = Arc::new(Bridge { client, url, headers, mirrors, gateway, session_ended });
        tokio::select! {
            () = bridge.relay(Lines::new(input)) => {}
            () = bridge.session_ended.notified() => return Err(told("its session has ended")),
        }
        if bridge.has_session() {
            let _ = bridge.request("DELETE", Vec::new(), Vec::new()).await;
        }
        Ok(End::Exited(0))
    })
}

impl Bridge {
    async fn relay(self: &Arc<Self>, mut input: Lines<tokio::net::unix::OwnedReadHalf>) {
        let mut tasks = JoinSet::new();
        let mut calls = HashMap::<Id, AbortHandle>::new();
        while let Some(Line::Whole(line)) = input.next().await {
            let (Ok(frame), bridge) = (Frame::parse(line), self.clone()) else { continue };
            while tasks.try_join_next().is_some() {}
            calls.retain(|_, call| !call.is_finished());
            match frame {
                // What follows needs the session that this starts.
                Frame::Request(request) if request.method == "initialize" => {
                    self.call(request).await
                }
                Frame::Request(request) => {
                    calls.insert(
                        request.id.clone(),
                        tasks.spawn(async move { bridge.call(request).await }),
                    );
                }
                frame => {
                    // Hanging up is how a stateless server is told.
                    frame.cancels().and_then(|id| calls.remove(&id)).inspect(|call| call.abort());
                    if lock(&self.headers).iter().any(|(name, _)| name == VERSION) {
                        let _ = self.request("POST", Vec::new(), frame.line()).await;
                    }
                    if matches!(frame, Frame::Notification { method, .. } if method == INITIALIZED)
                    {
                        let (opened, is_open) = oneshot::channel();
                        tasks.spawn(async move { bridge.listen(opened).await });
                        // A server drops what it has to ask while nobody listens.
                        let _ = tokio::time::timeout(LISTEN_WAIT, is_open).await;
                    }
                }
            }
        }
    }

    fn has_session(&self) -> bool {
        lock(&self.headers).iter().any(|(name, _)| name == SESSION)
    }

    async fn request(
        &self,
        method: &str,
        mut headers: Headers,
        body: Vec<u8>,
    ) -> Result<Response<Incoming>, Failure> {
        headers.extend(lock(&self.headers).clone());
        headers
            .extend((!body.is_empty()).then(|| ("content-type".into(), "application/json".into())));
        let job = Http {
            method: method.into(),
            url: self.url.clone(),
            headers,
            body,
            limit: Duration::MAX,
        };
        send(&self.client, &job).await
    }

    async fn call(&self, request: Request) {
        if let Err(failure) = self.exchange(&request).await {
            self.pass_on(&Frame::answer(request.id, Err(error(INTERNAL_ERROR, failure)))).await;
        }
    }

    async fn exchange(&self, request: &Request) -> Result<(), Failure> {
        let is_stateless = request.meta().raw(VERSION_KEY).is_some();
        let expected =
            if is_stateless { lock(&self.mirrors).expected(request) } else { Vec::new() };
        let expected =
            expected.into_iter().map(|(name, value)| (name, headers::encode(&value))).collect();
        let mut response =
            self.request("POST", expected, Frame::Request(request.clone()).line()).await?;
        let status = response.status();
        if status == StatusCode::NOT_FOUND && self.has_session() {
            self.session_ended.notify_one();
            return std::future::pending().await;
        }
        if let Some(session) =
            response.headers().get(SESSION).filter(|_| request.method == "initialize")
        {
            self.remember(SESSION, session.to_str().map_err(told)?.into());
        }
        let mut place = Place::default();
        while is_stream(&response) {
            if self.events(response, Some(request), &mut place).await? {
                return Ok(());
            }
            let broke_off = || told("the server's stream ended before its answer");
            place.last_event.as_ref().ok_or_else(broke_off)?;
            response = self.resume(&mut place).await.ok_or_else(broke_off)?;
        }
        let (bytes, is_whole) = body(response, LARGEST_FRAME).await?;
        match Frame::parse(&bytes) {
            _ if !is_whole => Err(told(Malformed::oversized(&[]))),
            // A request that was turned away unread is answered with no id.
            Ok(Frame::Response { outcome, .. }) => {
                self.receive(Frame::answer(request.id.clone(), outcome), Some(request)).await;
                Ok(())
            }
            _ => Err(told(format!(
                "the server answered HTTP {status}: {:.QUOTED_CHARS$}",
                String::from_utf8_lossy(&bytes)
            ))),
        }
    }

    /// Follows the stream of what belongs to no request, for as long as the server offers one.
    async fn listen(&self, opened: oneshot::Sender<()>) {
        let mut place = Place { retry: Some(Duration::ZERO), ..Place::default() };
        let mut stream = self.resume(&mut place).await;
        let _ = opened.send(());
        while let Some(response) = stream {
            let _ = self.events(response, None, &mut place).await;
            stream = self.resume(&mut place).await;
        }
    }

    async fn resume(&self, place: &mut Place) -> Option<Response<Incoming>> {
        tokio::time::sleep(place.retry.take().unwrap_or(Duration::from_secs(1))).await;
        let headers =
            place.last_event.iter().map(|id| ("last-event-id".into(), id.clone())).collect();
        self.request("GET", headers, Vec::new()).await.ok().filter(is_stream)
    }

    /// Passes a stream's frames on, and says whether the answer to `request` was among them.
    async fn events(
        &self,
        mut response: Response<Incoming>,
        request: Option<&Request>,
        place: &mut Place,
    ) -> Result<bool, Failure> {
        let mut line = Vec::new();
        let mut data = Vec::new();
        while let Some(Ok(chunk)) = response.frame().await {
            for piece in
                chunk.into_data().unwrap_or_default().split_inclusive(|byte| *byte == b'\n')
            {
                line.extend(piece);
                if line.len() + data.len() > LARGEST_FRAME {
                    return Err(told(Malformed::oversized(&[])));
                } else if !line.ends_with(b"\n") {
                    continue;
                }
                let text = String::from_utf8_lossy(&line);
                match text.trim_end().split_once(':') {
                    Some(("data", value)) => data.extend(value.bytes()),
                    Some(("id", value)) => place.last_event = Some(value.trim().into()),
                    Some(("retry", value)) => {
                        place.retry = value.trim().parse().ok().map(Duration::from_millis)
                    }
                    None if text.trim().is_empty() && !data.is_empty() => {
                        let frame = Frame::parse(&std::mem::take(&mut data)).map_err(told)?;
                        if self.receive(frame, request).await {
                            return Ok(true);
                        }
                    }
                    _ => {}
                }
                line.clear();
            }
        }
        Ok(false)
    }

    /// Says whether the frame is the answer to `request`.
    async fn receive(&self, frame: Frame, request: Option<&Request>) -> bool {
        let answer = match (&frame, request) {
            (Frame::Response { id, outcome }, Some(request))
                if id.as_ref() == Some(&request.id) =>
            {
                Some((request.method.as_str(), outcome))
            }
            _ => None,
        };
        match answer {
            Some(("tools/list", Ok(list))) => lock(&self.mirrors).learn(list),
            Some(("initialize", Ok(result))) => {
                self.remember(
                    VERSION,
                    Object::of(Some(result)).get("protocolVersion").unwrap_or_default(),
                );
            }
            _ => {}
        }
        self.pass_on(&frame).await;
        answer.is_some()
    }

    fn remember(&self, header: &str, value: String) {
        let mut headers = lock(&self.headers);
        headers.retain(|(name, _)| name != header);
        headers.push((header.into(), value));
    }

    async fn pass_on(&self, frame: &Frame) {
        // On a task of its own, so that a call that is cancelled does not leave half a line.
        let mut gateway = self.gateway.clone().lock_owned().await;
        let line = frame.line();
        tokio::spawn(async move { gateway.write_all(&line).await });
    }
}

fn is_stream(response: &Response<Incoming>) -> bool {
    response.status().is_success() && content_type(response).starts_with("text/event-stream")
}
