//! What each HTTP request means, in both generations of the protocol.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, StatusCode};
use pinfold_plumbing::token;
use serde_json::json;

use super::Connect;
use super::reply::{self, KEEP_ALIVE, Response};
use super::session::Session;
use crate::lock;
use crate::mcp::frame::{
    CAPABILITIES_KEY, Frame, INVALID_PARAMS, LARGEST_FRAME, METHOD_NOT_FOUND, Malformed, Request,
    VERSION_KEY, error,
};
use crate::mcp::headers::{self, Mirrors, SESSION, VERSION};
use crate::mcp::json::{Object, Raw, raw};

const STATELESS_VERSION: &str = "2026-07-28";
/// Each may have a server's process behind it. One more ends the one that has been idle longest.
const MOST_SESSIONS: usize = 16;

const HEADER_MISMATCH: i64 = -32020;
const MISSING_CAPABILITY: i64 = -32021;
const UNSUPPORTED_VERSION: i64 = -32022;

pub struct Endpoint {
    connect: Connect,
    sessions: Mutex<HashMap<String, Arc<Session>>>,
    shared: OnceLock<Arc<Session>>,
    mirrors: Mutex<Mirrors>,
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default().trim())
}

impl Endpoint {
    pub fn new(connect: Connect) -> Self {
        Self {
            connect,
            sessions: Mutex::default(),
            shared: OnceLock::new(),
            mirrors: Mutex::default(),
        }
    }

    pub async fn respond(&self, head: Parts, body: Incoming) -> Response {
        let id = header(&head.headers, SESSION);
        let session = id.and_then(|id| lock(&self.sessions).get(id).cloned());
        match (head.method, id, session) {
            (_, Some(_), None) => {
                reply::refusal(StatusCode::NOT_FOUND, "that session has ended; initialize again")
            }
            (Method::POST, _, session) => match Limited::new(body, LARGEST_FRAME).collect().await {
                Ok(body) => match Frame::parse(&body.to_bytes()) {
                    Ok(frame) => self.post(frame, &head.headers, session).await,
                    Err(malformed) => reply::json(StatusCode::BAD_REQUEST, &malformed.answer()),
                },
                Err(_) => {
                    reply::json(StatusCode::PAYLOAD_TOO_LARGE, &Malformed::oversized(&[]).answer())
                }
            },
            (Method::GET, _, Some(session)) => reply::events(None, session.stand_by()),
            (Method::DELETE, Some(id), _) => {
                lock(&self.sessions).remove(id);
                reply::empty(StatusCode::OK)
            }
            _ => reply::refusal(
                StatusCode::METHOD_NOT_ALLOWED,
                "without a session, only POST is served",
            ),
        }
    }

    async fn post(
        &self,
        frame: Frame,
        headers: &HeaderMap,
        session: Option<Arc<Session>>,
    ) -> Response {
        let is_stateless =
            header(headers, VERSION).is_some_and(|version| version >= STATELESS_VERSION);
        match (frame, session) {
            (Frame::Request(request), Some(session)) => {
                self.exchange(&session, request, false).await
            }
            (frame, Some(session)) => {
                session.tell(frame).await;
                reply::empty(StatusCode::ACCEPTED)
            }
            (Frame::Request(request), None)
                if is_stateless || request.meta().raw(VERSION_KEY).is_some() =>
            {
                if let Some((status, error)) = self.objection(&request, headers) {
                    return reply::json(status, &Frame::answer(request.id, Err(error)));
                }
                self.exchange(
                    self.shared.get_or_init(|| Session::open((self.connect)(), true)),
                    request,
                    true,
                )
                .await
            }
            (Frame::Request(request), None) if request.method == "initialize" => {
                self.initialize(request).await
            }
            (Frame::Notification { .. }, None) if is_stateless => {
                reply::empty(StatusCode::ACCEPTED)
            }
            _ => reply::refusal(
                StatusCode::BAD_REQUEST,
                "Mcp-Session-Id is missing; initialize first",
            ),
        }
    }

    async fn initialize(&self, request: Request) -> Response {
        let Ok(id) = token::new::<16>() else {
            return reply::empty(StatusCode::INTERNAL_SERVER_ERROR);
        };
        let session = Session::open((self.connect)(), false);
        {
            let mut sessions = lock(&self.sessions);
            let idlest = sessions
                .iter()
                .min_by_key(|(_, session)| session.activity())
                .map(|(id, _)| id.clone());
            if let Some(idlest) = idlest.filter(|_| sessions.len() >= MOST_SESSIONS) {
                sessions.remove(&idlest);
            }
            sessions.insert(id.clone(), session.clone());
        }
        let mut response = self.exchange(&session, request, false).await;
        response
            .headers_mut()
            .extend(id.parse().map(|id| (hyper::header::HeaderName::from_static(SESSION), id)));
        response
    }

    fn objection(&self, request: &Request, headers: &HeaderMap) -> Option<(StatusCode, Raw)> {
        let meta = request.meta();
        let version = meta
            .get::<String>(VERSION_KEY)
            .filter(|_| meta.get::<Object>(CAPABILITIES_KEY).is_some());
        let differs = |(name, value): &(String, String)| {
            header(headers, name).and_then(headers::decode).as_ref() != Some(value)
        };
        let error = if version.is_none() {
            error(INVALID_PARAMS, format!("`_meta` needs `{VERSION_KEY}` and `{CAPABILITIES_KEY}`"))
        } else if let Some((name, _)) =
            lock(&self.mirrors).expected(request).into_iter().find(differs)
        {
            error(
                HEADER_MISMATCH,
                format!("the header {name} is missing, or differs from the body"),
            )
        } else if version.as_deref() != Some(STATELESS_VERSION) {
            let data = json!({ "supported": [STATELESS_VERSION], "requested": version });
            raw(
                &json!({ "code": UNSUPPORTED_VERSION, "message": "unsupported protocol version", "data": data }),
            )
        } else if request.method == "initialize" {
            // It would turn the shared conversation into one client's session.
            return Some((
                StatusCode::NOT_FOUND,
                error(METHOD_NOT_FOUND, "this version has no `initialize`"),
            ));
        } else {
            return None;
        };
        Some((StatusCode::BAD_REQUEST, error))
    }

    /// Answers with plain JSON if the answer is the first thing that the service says.
    async fn exchange(
        &self,
        session: &Arc<Session>,
        request: Request,
        is_stateless: bool,
    ) -> Response {
        let lists_tools = is_stateless && request.method == "tools/list";
        let mut stream = session.ask(request).await;
        let first = tokio::time::timeout(KEEP_ALIVE, stream.frames.recv()).await.ok().flatten();
        let Some(frame @ Frame::Response { outcome, .. }) = &first else {
            return reply::events(first, stream);
        };
        let status = match outcome {
            Ok(list) if lists_tools => {
                lock(&self.mirrors).learn(list);
                StatusCode::OK
            }
            Err(error) if is_stateless => {
                status_for(Object::of(Some(error)).get("code").unwrap_or_default())
            }
            _ => StatusCode::OK,
        };
        reply::json(status, frame)
    }
}

fn status_for(code: i64) -> StatusCode {
    match code {
        HEADER_MISMATCH | MISSING_CAPABILITY | UNSUPPORTED_VERSION => StatusCode::BAD_REQUEST,
        METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
        _ => StatusCode::OK,
    }
}
