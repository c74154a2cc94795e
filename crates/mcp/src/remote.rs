//! The client's side of streamable HTTP: frames go to a URL, and the server's come back.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, Response, StatusCode, Uri};
use pinfold_gate::{Client, FetchError};
use pinfold_plumbing::lock;
use pinfold_policy::text::size;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};

use crate::frame::{
    Frame, INITIALIZED, INTERNAL_ERROR, Id, Malformed, Request, VERSION_KEY, error,
};
use crate::headers::{self, Mirrors, SESSION, VERSION};
use crate::json::Object;

/// How long calls wait for the standing stream. Some servers send its head only with its first event.
const LISTEN_WAIT: Duration = Duration::from_millis(500);

/// A server at a URL.
pub struct Remote {
    /// What makes the connections.
    pub client: Client,
    /// Its endpoint.
    pub url: Uri,
    /// Sent with every request.
    pub headers: HeaderMap,
    /// What is taken from it.
    pub options: RemoteOptions,
}

/// What is taken from a [`Remote`].
#[derive(Clone, Copy)]
pub struct RemoteOptions {
    /// In bytes.
    pub largest_frame: usize,
    /// How much of an HTTP error's body is quoted.
    pub quoted_chars: usize,
    /// Whether to keep a stream open for the frames that belong to no request.
    pub listens: bool,
}

/// The server no longer knows the session.
#[derive(Debug, thiserror::Error)]
#[error("its session has ended")]
pub struct SessionEnded;

/// Why a request is answered with an error in the server's place.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Unsendable(#[from] hyper::http::Error),
    #[error(transparent)]
    Fetch(#[from] FetchError),
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error("the frame is over the limit of {}", size(*.0 as u64))]
    TooLarge(usize),
    #[error("the server's stream ended before its answer")]
    BrokeOff,
    #[error("the server answered HTTP {0}{1}")]
    Status(StatusCode, String),
}

struct Session {
    client: Client,
    url: Uri,
    options: RemoteOptions,
    /// The user's, and those of the session once there is one.
    headers: Mutex<HeaderMap>,
    mirrors: Mutex<Mirrors>,
    to_client: mpsc::Sender<Frame>,
    ended: Notify,
}

/// Where a stream of events was when it broke off.
#[derive(Default)]
struct Place {
    last_event: Option<String>,
    retry: Option<Duration>,
}

impl Remote {
    /// Carries frames both ways until the client's end, and then ends the session.
    pub async fn relay(
        self,
        from_client: mpsc::UnboundedReceiver<Frame>,
        to_client: mpsc::Sender<Frame>,
    ) -> Result<(), SessionEnded> {
        let Self { client, url, mut headers, options } = self;
        headers.append(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let session = Arc::new(Session {
            client,
            url,
            options,
            headers: Mutex::new(headers),
            mirrors: Mutex::default(),
            to_client,
            ended: Notify::new(),
        });
        tokio::select! {
            () = session.relay(from_client) => {}
            () = session.ended.notified() => return Err(SessionEnded),
        }
        if session.has_header(SESSION) {
            let _ = session.request(Method::DELETE, Vec::new(), Vec::new()).await;
        }
        Ok(())
    }
}

impl Session {
    async fn relay(self: &Arc<Self>, mut from_client: mpsc::UnboundedReceiver<Frame>) {
        let mut tasks = JoinSet::new();
        let mut calls = HashMap::<Id, AbortHandle>::new();
        while let Some(frame) = from_client.recv().await {
            let session = self.clone();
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
                        tasks.spawn(async move { session.call(request).await }),
                    );
                }
                frame => {
                    // Hanging up is how a stateless server is told.
                    if let Some(call) = frame.cancels().and_then(|id| calls.remove(&id)) {
                        call.abort();
                    }
                    if self.has_header(VERSION) {
                        let _ = self.request(Method::POST, Vec::new(), frame.line()).await;
                    }
                    if self.options.listens
                        && matches!(frame, Frame::Notification { method, .. } if method == INITIALIZED)
                    {
                        let (opened, is_open) = oneshot::channel();
                        tasks.spawn(async move { session.listen(opened).await });
                        // A server drops what it has to ask while nobody listens.
                        let _ = tokio::time::timeout(LISTEN_WAIT, is_open).await;
                    }
                }
            }
        }
    }

    fn has_header(&self, name: &str) -> bool {
        lock(&self.headers).contains_key(name)
    }

    async fn request(
        &self,
        method: Method,
        headers: Vec<(String, String)>,
        body: Vec<u8>,
    ) -> Result<Response<Incoming>, Failure> {
        let mut head = hyper::Request::builder().method(method).uri(&self.url);
        for (name, value) in headers {
            head = head.header(name, value);
        }
        for (name, value) in lock(&self.headers).iter() {
            head = head.header(name, value);
        }
        if !body.is_empty() {
            head = head.header(CONTENT_TYPE, "application/json");
        }
        let request = head.body(Full::from(body))?;
        Ok(self.client.send(request).await?)
    }

    async fn call(&self, request: Request) {
        if let Err(failure) = self.exchange(&request).await {
            let answer = Frame::answer(request.id, Err(error(INTERNAL_ERROR, failure)));
            let _ = self.to_client.send(answer).await;
        }
    }

    async fn exchange(&self, request: &Request) -> Result<(), Failure> {
        let is_stateless = request.meta().raw(VERSION_KEY).is_some();
        let expected =
            if is_stateless { lock(&self.mirrors).expected(request) } else { Vec::new() };
        let expected =
            expected.into_iter().map(|(name, value)| (name, headers::encode(&value))).collect();
        let mut response =
            self.request(Method::POST, expected, Frame::Request(request.clone()).line()).await?;
        let status = response.status();
        if status == StatusCode::NOT_FOUND && self.has_header(SESSION) {
            self.ended.notify_one();
            return std::future::pending().await;
        }
        if let Some(id) = response.headers().get(SESSION)
            && request.method == "initialize"
        {
            lock(&self.headers).insert(SESSION, id.clone());
        }
        let mut place = Place::default();
        while is_stream(&response) {
            if self.events(response, Some(request), &mut place).await? {
                return Ok(());
            }
            if place.last_event.is_none() {
                return Err(Failure::BrokeOff);
            }
            response = self.resume(&mut place).await.ok_or(Failure::BrokeOff)?;
        }
        let RemoteOptions { largest_frame, quoted_chars, .. } = self.options;
        let bytes = match Limited::new(response, largest_frame).collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => {
                return Err(Failure::TooLarge(largest_frame));
            }
            Err(_) => return Err(Failure::BrokeOff),
        };
        match Frame::parse(&bytes) {
            // A request that was turned away unread is answered with no id.
            Ok(Frame::Response { outcome, .. }) => {
                self.receive(Frame::answer(request.id.clone(), outcome), Some(request)).await;
                Ok(())
            }
            _ if quoted_chars == 0 => Err(Failure::Status(status, String::new())),
            _ => {
                let quoted = format!(": {:.quoted_chars$}", String::from_utf8_lossy(&bytes));
                Err(Failure::Status(status, quoted))
            }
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
        self.request(Method::GET, headers, Vec::new()).await.ok().filter(is_stream)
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
                if line.len() + data.len() > self.options.largest_frame {
                    return Err(Failure::TooLarge(self.options.largest_frame));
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
                        let frame = Frame::parse(&std::mem::take(&mut data))?;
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
                let agreed: String =
                    Object::of(Some(result)).get("protocolVersion").unwrap_or_default();
                if let Ok(agreed) = agreed.parse() {
                    lock(&self.headers).insert(VERSION, agreed);
                }
            }
            _ => {}
        }
        let is_answer = answer.is_some();
        let _ = self.to_client.send(frame).await;
        is_answer
    }
}

fn is_stream(response: &Response<Incoming>) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
    response.status().is_success() && kind.unwrap_or_default().starts_with(b"text/event-stream")
}
