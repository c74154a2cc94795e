//! One WebSocket: its login, its calls, and closing it when its token expires.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use pinfold_policy::Role;
use serde_json::{Map, Value, json};
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::login;
use crate::calls::{Args, Caller};
use crate::state::limits::{Client, ConnectionSlot, TIME_BEFORE_LOGIN};
use crate::state::{Hub, Scope, Session};
use crate::store::{now, sql};
use crate::wire::{Description, Greeting, Incoming, PROTOCOL, Peer, Side, Stream};
use crate::{Code, Failure, Result};

const LOGIN_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);
const MOST_CALLS_AT_ONCE: u32 = 512;
/// A client that goes on through this many refusals for speed is cut off.
const MOST_OVERRUNS: u32 = 200;

struct Connection {
    hub: &'static Hub,
    peer: Rc<Peer>,
    from: IpAddr,
    state: RefCell<State>,
    slot: RefCell<ConnectionSlot>,
    calls: Cell<u32>,
    overruns: Cell<u32>,
}

#[derive(Clone)]
enum State {
    Anonymous,
    LoggingIn,
    LoggedIn(Rc<Session>),
}

pub fn start(hub: &'static Hub, stream: Stream, from: IpAddr, slot: ConnectionSlot) {
    let (peer, driver) = Peer::new(stream, Side::Server);
    let connection = Rc::new(Connection {
        hub,
        peer,
        from,
        state: RefCell::new(State::Anonymous),
        slot: RefCell::new(slot),
        calls: Cell::new(0),
        overruns: Cell::new(0),
    });
    spawn_local(async move {
        let mut running = std::pin::pin!(driver.run(|incoming| connection.receive(incoming)));
        tokio::select! {
            () = &mut running => {}
            () = connection.close_when_expired() => running.await,
        }
        Box::pin(connection.leave()).await;
    });
}

impl Connection {
    fn state(&self) -> State {
        self.state.borrow().clone()
    }

    /// Closes a connection that does not log in, and one whose token has expired.
    async fn close_when_expired(&self) {
        for second in 0.. {
            let pause = match self.state() {
                State::LoggedIn(session) => {
                    let left = session.who().expires_at.map_or(i64::MAX, |end| end - now());
                    if left <= 0 {
                        return self.peer.close(Failure::bad_credentials());
                    }
                    Duration::from_millis(left.min(3_600_000).unsigned_abs())
                }
                State::Anonymous if second >= TIME_BEFORE_LOGIN.as_secs() => break,
                State::Anonymous | State::LoggingIn => Duration::from_secs(1),
            };
            sleep(pause).await;
        }
        self.peer.close(Code::Invalid.because("no login came"));
    }

    fn receive(self: &Rc<Self>, Incoming { id, call, args, bytes }: Incoming) {
        let connection = Rc::clone(self);
        match self.state() {
            State::Anonymous if ["sys.connect", "sys.setup"].contains(&call.as_str()) => {
                self.state.replace(State::LoggingIn);
                spawn_local(async move { connection.answer_login(id, args).await });
            }
            State::Anonymous | State::LoggingIn => self.peer.close(Failure::bad_credentials()),
            State::LoggedIn(session) => {
                let caller = Caller { hub: self.hub, who: session.who(), via: "hub".into() };
                let admitted = if self.calls.get() < MOST_CALLS_AT_ONCE {
                    self.hub.limits.admit(&Client::of(&caller.who), bytes)
                } else {
                    Err(Code::Busy.because("too many calls are under way, so this one did not run"))
                };
                if let Err(why) = admitted {
                    return self.overrun(id, why);
                }
                self.overruns.update(|count| count.saturating_sub(1));
                self.calls.update(|count| count + 1);
                spawn_local(async move {
                    connection.peer.answer(id, caller.call_metered(&call, Args(args)).await);
                    connection.calls.update(|count| count - 1);
                });
            }
        }
    }

    fn overrun(&self, id: u64, why: Failure) {
        self.overruns.update(|count| count + 1);
        let refusal = Err(why.clone());
        self.hub.metrics.count(&refusal);
        self.peer.answer(id, refusal);
        if self.overruns.get() > MOST_OVERRUNS {
            self.peer.close(why);
        }
    }

    async fn answer_login(&self, id: u64, args: Map<String, Value>) {
        let outcome = self.hub.limits.metered(&Client::Address(self.from), self.log_in(args)).await;
        self.hub.metrics.count(&outcome);
        self.peer.answer(id, outcome.clone());
        if let Err(why) = outcome {
            self.peer.close(why);
        }
        if self.peer.ending().is_some() {
            self.leave().await;
        }
    }

    async fn log_in(&self, args: Map<String, Value>) -> Result<Value> {
        let hub = self.hub;
        let greeting = Greeting::read(args)?;
        if greeting.protocol != PROTOCOL {
            return Err(Code::Invalid.because(format!(
                "this hub speaks protocol {PROTOCOL}; use one version of Pinfold on both sides"
            )));
        }
        let mut made = None;
        if greeting.token.is_none() && greeting.role.is_none_or(|role| role == Role::User) {
            made =
                Some(login::with_password(hub, &greeting, self.from, "login", LOGIN_LIFE).await?);
        }
        hub.check_connected()?;
        let rechecks = hub.sessions.rechecks();
        let token =
            made.as_ref().or(greeting.token.as_ref()).ok_or_else(Failure::bad_credentials)?;
        let session = login::with_token(hub, Rc::clone(&self.peer), token, greeting.role).await?;
        let who = session.who();
        self.slot.replace(hub.limits.take_slot(Client::of(&who))?);
        login::attach(hub, &session, &greeting).await?;
        self.state.replace(State::LoggedIn(Rc::clone(&session)));
        hub.sessions.add(&session);
        self.peer.allow_large_messages();
        // Something may have been revoked while this session was in no list.
        if hub.sessions.rechecks() != rechecks {
            hub.recheck(Scope::Session(session.id)).await;
        }
        Ok(json!(Description { token: made, ..who.describe() }))
    }

    async fn leave(&self) {
        let State::LoggedIn(session) = self.state() else { return };
        if let Some(device) = self.hub.sessions.remove(&session) {
            // If this fails, a call finds out that the device is gone.
            let _ = sql!(
                self.hub.store,
                "UPDATE devices SET hub = NULL, seen_at = $3 WHERE name = $1 AND session = $2",
                device,
                session.id,
                now()
            );
            self.hub.changes.raise();
        }
    }
}
