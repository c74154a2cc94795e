//! One conversation with a service, spread over many HTTP responses.
//!
//! A client that shakes hands gets a session of its own. Stateless clients share one, so their ids and progress
//! tokens, which may collide, are replaced on the way in and put back on the way out.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use tokio::sync::mpsc;

use crate::lock;
use crate::mcp::frame::{Frame, Id, LISTEN, PROGRESS, Request, SUBSCRIPTION_KEY};
use crate::mcp::json::{Object, raw};
use crate::mcp::{Peer, QUEUED_FRAMES};

const TOKEN_KEY: &str = "progressToken";

pub struct Session {
    service: mpsc::Sender<Frame>,
    is_shared: bool,
    state: Mutex<State>,
}

struct State {
    /// The requests that wait for an answer, oldest first.
    routes: Vec<Route>,
    /// The stream that the client opened with GET.
    standing: Option<mpsc::Sender<Frame>>,
    /// What the service said while no stream was open.
    unsent: VecDeque<Frame>,
    numbered: i64,
    used: Instant,
}

struct Route {
    client: Names,
    service: Names,
    is_listening: bool,
    stream: mpsc::Sender<Frame>,
}

/// What one side calls a request.
#[derive(Clone)]
struct Names {
    id: Id,
    token: Option<Id>,
}

/// The frames for one HTTP response.
pub struct Stream {
    pub frames: mpsc::Receiver<Frame>,
    request: Option<(Weak<Session>, Id)>,
}

impl Session {
    pub fn open(service: Peer, is_shared: bool) -> Arc<Self> {
        let Peer { to, mut from } = service;
        let state = State {
            routes: Vec::new(),
            standing: None,
            unsent: VecDeque::new(),
            numbered: 0,
            used: Instant::now(),
        };
        let session = Arc::new(Self { service: to, is_shared, state: state.into() });
        let weak = Arc::downgrade(&session);
        tokio::spawn(async move {
            while let Some(frame) = from.recv().await {
                if let Some((stream, frame)) =
                    weak.upgrade().and_then(|session| session.route(frame))
                {
                    let _ = stream.send(frame).await;
                }
            }
        });
        session
    }

    /// The session that has been idle longest has the least.
    pub fn activity(&self) -> (bool, Instant) {
        let state = lock(&self.state);
        (
            !state.routes.is_empty() || state.standing.as_ref().is_some_and(|it| !it.is_closed()),
            state.used,
        )
    }

    pub async fn tell(&self, frame: Frame) {
        if let Some(id) = frame.cancels() {
            lock(&self.state).routes.retain(|route| route.service.id != id);
        }
        let _ = self.service.send(frame).await;
    }

    pub async fn ask(self: &Arc<Self>, mut request: Request) -> Stream {
        let (stream, frames) = mpsc::channel(QUEUED_FRAMES);
        let client = Names { id: request.id.clone(), token: request.meta().get(TOKEN_KEY) };
        {
            let mut state = lock(&self.state);
            let mut service = client.clone();
            if self.is_shared {
                state.numbered += 1;
                request.id = Id::Number(state.numbered);
                service = Names {
                    id: request.id.clone(),
                    token: service.token.and(Some(request.id.clone())),
                };
                if let Some(token) = &service.token {
                    request.params = Some(raw(&request
                        .params()
                        .with("_meta", &request.meta().with(TOKEN_KEY, token))));
                }
            }
            state.used = Instant::now();
            state.routes.push(Route {
                client,
                service,
                is_listening: request.method == LISTEN,
                stream,
            });
        }
        let stream = Stream { frames, request: Some((Arc::downgrade(self), request.id.clone())) };
        let _ = self.service.send(Frame::Request(request)).await;
        stream
    }

    /// Opens the stream for what belongs to no request, in place of any earlier one.
    pub fn stand_by(&self) -> Stream {
        let (stream, frames) = mpsc::channel(QUEUED_FRAMES);
        let mut state = lock(&self.state);
        for frame in state.unsent.drain(..) {
            drop(stream.try_send(frame));
        }
        state.standing = Some(stream);
        Stream { frames, request: None }
    }

    fn route(&self, mut frame: Frame) -> Option<(mpsc::Sender<Frame>, Frame)> {
        let mut state = lock(&self.state);
        let state = &mut *state;
        let mut is_news = false;
        match &mut frame {
            Frame::Response { id, outcome } => {
                let place =
                    state.routes.iter().position(|route| Some(&route.service.id) == id.as_ref())?;
                let route = state.routes.remove(place);
                if let (true, Ok(result)) = (route.is_listening, outcome) {
                    *result = raw(&route.subscribed(Object::of(Some(result))));
                }
                *id = Some(route.client.id);
                return Some((route.stream, frame));
            }
            Frame::Notification { method, params } => {
                let facts = Object::of(params.as_ref());
                let find = |is_its: &dyn Fn(&Names) -> bool| {
                    state.routes.iter().find(|route| is_its(&route.service))
                };
                if let Some(subscription) = facts.child("_meta").get::<Id>(SUBSCRIPTION_KEY) {
                    let route = find(&|names| names.id == subscription)?;
                    *params = Some(raw(&route.subscribed(facts)));
                    return Some((route.stream.clone(), frame));
                }
                let token = facts.get::<Id>(TOKEN_KEY).filter(|_| method == PROGRESS);
                if let Some(route) = find(&|names| token.is_some() && names.token == token) {
                    *params = Some(raw(&facts.with(TOKEN_KEY, &route.client.token)));
                    return Some((route.stream.clone(), frame));
                }
                is_news = token.is_some()
                    || method.ends_with("/list_changed")
                    || method.ends_with("/updated");
            }
            Frame::Request(_) => {}
        }
        let mut calls = state
            .routes
            .iter()
            .rev()
            .filter(|route| !route.is_listening)
            .map(|route| &route.stream);
        let newest = calls.next();
        let standing = state.standing.as_ref().filter(|stream| !stream.is_closed());
        let stream = match () {
            // Nothing says whose it is, and it must not reach another client.
            () if self.is_shared => Some(newest.filter(|_| !is_news && calls.next().is_none())?),
            () if is_news => standing.or(newest),
            () => newest.or(standing),
        };
        let Some(stream) = stream else {
            state.unsent.extend((state.unsent.len() < QUEUED_FRAMES).then_some(frame));
            return None;
        };
        Some((stream.clone(), frame))
    }
}

impl Route {
    fn subscribed(&self, object: Object) -> Object {
        let meta = object.child("_meta").with(SUBSCRIPTION_KEY, &self.client.id);
        object.with("_meta", &meta)
    }
}

/// A stateless client cancels by hanging up. To one with a session, that is only a lost connection.
impl Drop for Stream {
    fn drop(&mut self) {
        let Some((session, id)) = self.request.take() else { return };
        let Some(session) = session.upgrade() else { return };
        let was_open =
            lock(&session.state).routes.extract_if(.., |route| route.service.id == id).count() > 0;
        if was_open && session.is_shared {
            tokio::spawn(async move { session.tell(Frame::cancellation(&id)).await });
        }
    }
}
