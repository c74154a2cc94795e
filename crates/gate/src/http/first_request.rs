//! A connection whose host is decided on only once its first request is known.
//!
//! A yes to a login also lets the run reach that login's hosts. So the login is asked about first, and the person
//! gets one question and not two.

use std::sync::{Arc, Mutex};

use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::{Request, Response};
use pinfold_policy::Host;
use tokio::sync::{OnceCell, OwnedSemaphorePermit};

use super::body::{self, Body};
use super::{Session, answer, serve};
use crate::gate::Shared;
use crate::inside::Caller;
use crate::outbound::{Stream, connect_request};
use crate::{GateError, lock};

/// A client whose TLS the gate has opened, though nothing has been decided or resolved for it.
pub(crate) struct Undecided {
    shared: Arc<Shared>,
    host: Host,
    port: u16,
    caller: Caller,
    http2: bool,
    /// It passes to the session.
    slot: Mutex<Option<OwnedSemaphorePermit>>,
    session: OnceCell<Arc<Session>>,
}

impl Undecided {
    pub(crate) async fn serve(
        shared: Arc<Shared>,
        host: Host,
        port: u16,
        caller: Caller,
        client: Box<dyn Stream>,
        http2: bool,
        slot: OwnedSemaphorePermit,
    ) {
        let slot = Mutex::new(Some(slot));
        let undecided =
            Arc::new(Self { shared, host, port, caller, http2, slot, session: OnceCell::new() });
        serve(client, http2, move |request| Arc::clone(&undecided).exchange(request)).await;
    }

    async fn exchange(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        let (head, body) = request.into_parts();
        match self.session.get_or_try_init(|| self.admit(&head)).await {
            Ok(session) => Arc::clone(session).exchange(Request::from_parts(head, body)).await,
            Err(error) => {
                self.shared.report(connect_request(self.host.with_port(self.port)), &error).await;
                body::discard(&head, body).await;
                answer::explaining_to(&self.shared, (&self.host, self.port), &head, &error)
            }
        }
    }

    async fn admit(&self, head: &Parts) -> Result<Arc<Session>, GateError> {
        let Self { shared, host, port, http2, .. } = self;
        shared.config.logins.lend_for(host, *port, head).await?;
        let route = shared.admit(host, *port, self.caller).await?;
        let slot = lock(&self.slot).take().ok_or(GateError::TooManyRequests)?;
        Ok(Session::new(shared, route, true, *http2, None, slot))
    }
}
