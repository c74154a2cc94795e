//! One WebSocket: its login, its calls, and cutting it when its token no longer holds.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use pinfold_ledger::Bytes;
use pinfold_policy::{Capability, Role};
use serde_json::Value;
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::limits::{Client, ConnectionSlot};
use super::listener::STRANGERS_TIME;
use super::{Hub, Scope};
use crate::calls::devices::Device;
use crate::calls::table::CALLS;
use crate::calls::{Args, Caller, set_up};
use crate::identity::{Identity, NewToken, as_words, capabilities, digest, password};
use crate::store::{now, sql};
use crate::wire::{Incoming, PROTOCOL, Peer, Side, Stream};
use crate::{Code, Failure, Result};

const LOGIN_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);
const MOST_CALLS_AT_ONCE: u32 = 512;
/// A client that goes on through this many refusals for speed is cut off.
const MOST_OVERRUNS: u32 = 200;

pub struct Session {
    hub: &'static Hub,
    id: i64,
    pub peer: Rc<Peer>,
    from: IpAddr,
    state: RefCell<State>,
    seat: RefCell<ConnectionSlot>,
    pub device: RefCell<Option<Rc<Device>>>,
    calls: Cell<u32>,
    overruns: Cell<u32>,
}

#[derive(Clone)]
enum State {
    Stranger,
    LoggingIn,
    Known { caller: Caller, digest: Rc<str> },
}

pub fn start(hub: &'static Hub, stream: Stream, from: IpAddr, seat: ConnectionSlot) {
    let Ok(id) = Bytes::random().map(|id| i64::from_ne_bytes(id.0)) else { return };
    let (peer, line) = Peer::new(stream, Side::Server);
    let state = RefCell::new(State::Stranger);
    let seat = RefCell::new(seat);
    let (device, calls, overruns) = Default::default();
    let session = Rc::new(Session { hub, id, peer, from, state, seat, device, calls, overruns });
    spawn_local(async move {
        let mut running = std::pin::pin!(line.run(|incoming| session.receive(incoming)));
        tokio::select! {
            () = &mut running => {}
            () = session.watch_the_time() => running.await,
        }
        Box::pin(session.leave()).await;
    });
}

impl Session {
    fn who(&self) -> Option<Rc<Identity>> {
        if let State::Known { caller, .. } = &*self.state.borrow() {
            Some(Rc::clone(&caller.who))
        } else {
            None
        }
    }

    /// Cuts a connection that does not log in, and one whose token has expired.
    async fn watch_the_time(&self) {
        for second in 0.. {
            match (self.who(), self.is_stranger()) {
                (Some(who), _) => {
                    let left = who.expires_at.map_or(i64::MAX, |end| end - now());
                    if left <= 0 {
                        return self.peer.close(Failure::bad_credentials());
                    }
                    sleep(Duration::from_millis(left.min(3_600_000).unsigned_abs())).await;
                }
                (None, true) if second >= STRANGERS_TIME.as_secs() => break,
                (None, _) => sleep(Duration::from_secs(1)).await,
            }
        }
        self.peer.close(Code::Invalid.because("no login came"));
    }

    fn is_stranger(&self) -> bool {
        matches!(*self.state.borrow(), State::Stranger)
    }

    fn receive(self: &Rc<Self>, Incoming { id, call, args, bytes }: Incoming) {
        let session = Rc::clone(self);
        let args = Args(args);
        let state = self.state.borrow().clone();
        match state {
            State::Stranger if ["sys.connect", "sys.setup"].contains(&call.as_str()) => {
                self.state.replace(State::LoggingIn);
                spawn_local(async move {
                    let client = Client::Address(session.from);
                    let outcome =
                        session.hub.limits.metered(&client, session.log_in(&call, args)).await;
                    session.hub.metrics.count(&outcome);
                    session.peer.answer(id, outcome.clone());
                    if let Err(why) = outcome {
                        session.peer.close(why);
                    }
                    if session.peer.ending().is_some() {
                        session.leave().await;
                    }
                });
            }
            State::Stranger | State::LoggingIn => self.peer.close(Failure::bad_credentials()),
            State::Known { caller, .. } => {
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
                    session.peer.answer(id, session.hub.run_call(&caller, &call, args).await);
                    session.calls.update(|count| count - 1);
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

    async fn log_in(self: &Rc<Self>, call: &str, args: Args) -> Result<Value> {
        let hub = self.hub;
        if args.number("protocol") != Some(PROTOCOL) {
            let why = format!(
                "this hub speaks protocol {PROTOCOL}; use one version of Pinfold on both sides"
            );
            return Err(Code::Invalid.because(why));
        }
        let role: Option<Role> = args.maybe("role").map(str::parse).transpose()?;
        let made = match args.maybe("token") {
            None if role.is_none_or(|role| role == Role::User) => {
                Some(hub.log_in(call == "sys.setup", &args, self.from, "login", LOGIN_LIFE).await?)
            }
            _ => None,
        };
        hub.check_in_touch()?;
        let rechecks = hub.rechecks();
        let digest: Rc<str> = digest(made.as_deref().unwrap_or(args.text("token"))).into();
        let who = Identity::by_token(&hub.store, &digest, role == Some(Role::Agent)).await?;
        if role.is_some_and(|role| role != who.principal.role) {
            return Err(Failure::bad_credentials());
        }
        self.seat.replace(hub.limits.seat(Client::of(&who))?);
        if let Some(name) = who.device.as_deref().filter(|_| args.maybe("implements").is_some()) {
            self.attach(name, &who, &args).await?;
        }
        let mut description = Args::of(who.describe()).0;
        description.extend(made.map(|token| ("token".into(), token.into())));
        self.state.replace(State::Known { caller: Caller { hub, who, via: "hub".into() }, digest });
        hub.sessions.borrow_mut().insert(self.id, Rc::clone(self));
        self.peer.trust();
        // Something may have been revoked while this session was in no list.
        if hub.rechecks() != rechecks {
            hub.recheck(Scope::Session(self.id)).await;
        }
        Ok(description.into())
    }

    /// Makes this the session through which the device takes calls, in place of any other.
    async fn attach(self: &Rc<Self>, name: &str, who: &Identity, args: &Args) -> Result<()> {
        let hub = self.hub;
        let offered = capabilities(args.words("implements"))?;
        let routable =
            CALLS.iter().filter(|spec| spec.tool.is_some()).map(|spec| spec.name.as_str());
        let kept = routable.filter(|call| {
            who.principal.can(call) && offered.iter().any(|it: &Capability| it.covers(call))
        });
        let short = |name| args.maybe(name).map(|text| format!("{text:.64}"));
        let previous =
            Device::load(&hub.store, name).await?.ok_or_else(Failure::bad_credentials)?;
        let db = hub.store.begin().await?;
        sql!(
            db,
            "UPDATE devices SET hub = $2, session = $3, implements = $4, platform = $5, version = $6, seen_at = $7 WHERE name = $1",
            name,
            &hub.id,
            self.id,
            as_words(&capabilities(kept)?),
            short("platform"),
            short("version"),
            now(),
        )?;
        let is_moving = previous.attached.as_ref().is_some_and(|(other, _)| *other != hub.id);
        hub.commit(db, if is_moving { Scope::Device(name.into()) } else { Scope::Nobody }).await?;
        self.device.replace(Some(self.own_device(name).await?));
        if let Some(old) = hub.devices.borrow_mut().insert(name.into(), Rc::clone(self)) {
            old.peer.close(replaced(name));
        }
        Ok(())
    }

    async fn own_device(&self, name: &str) -> Result<Rc<Device>> {
        let device =
            Device::load(&self.hub.store, name).await?.ok_or_else(Failure::bad_credentials)?;
        match &device.attached {
            Some((_, session)) if *session == self.id => Ok(device),
            Some(_) => Err(replaced(name)),
            None => Err(Code::Offline.because("the hub has lost track of this device")),
        }
    }

    pub fn is_in(&self, scope: &Scope) -> bool {
        let State::Known { caller: Caller { who, .. }, .. } = &*self.state.borrow() else {
            return false;
        };
        match scope {
            Scope::Nobody => false,
            Scope::All => true,
            Scope::Session(id) => *id == self.id,
            Scope::User(uid) => *uid == who.principal.uid,
            Scope::Token(prefix) => who.token.as_ref() == Some(prefix),
            Scope::Device(name) => who.device.as_ref() == Some(name),
        }
    }

    /// Reads the session's rights again. If they cannot be read, it has none.
    pub async fn refresh(&self) {
        let State::Known { caller, digest } = self.state.borrow().clone() else { return };
        let reread = async {
            let who = Identity::by_token(
                &self.hub.store,
                &digest,
                caller.who.principal.role == Role::Agent,
            )
            .await?;
            let is_attached = self.device.borrow().is_some();
            if let Some(name) = who.device.as_deref().filter(|_| is_attached) {
                self.device.replace(Some(self.own_device(name).await?));
            }
            Ok(who)
        };
        match reread.await {
            Ok(who) => {
                drop(self.state.replace(State::Known { caller: Caller { who, ..caller }, digest }))
            }
            Err(why) => self.peer.close(why),
        }
    }

    async fn leave(&self) {
        self.hub.sessions.borrow_mut().remove(&self.id);
        let Some(name) = self.who().and_then(|who| who.device.clone()) else { return };
        if self.hub.devices.borrow().get(&name).is_some_and(|attached| attached.id == self.id) {
            self.hub.devices.borrow_mut().remove(&name);
            // If this fails, a call finds out that the device is gone.
            let _ = sql!(
                self.hub.store,
                "UPDATE devices SET hub = NULL, seen_at = $3 WHERE name = $1 AND session = $2",
                name,
                self.id,
                now()
            );
            self.hub.changes.raise();
        }
    }
}

fn replaced(name: &str) -> Failure {
    Code::Conflict.because(format!("another `pinfold device serve` has connected as {name}"))
}

impl Hub {
    /// Trades a password for a token, after making the first account if this is set-up.
    pub async fn log_in(
        &self,
        is_set_up: bool,
        args: &Args,
        from: IpAddr,
        label: &str,
        life: Duration,
    ) -> Result<String> {
        if is_set_up {
            set_up(self, args).await?;
        } else if !self.is_set_up().await? {
            return Err(Code::NotSetUp
                .because("this hub has no account yet; use the set-up code that it printed"));
        }
        let owner =
            password::check(self, args.text("user"), args.text("password"), Some(from)).await?;
        let expires_at = Some(now() + life.as_secs().cast_signed() * 1000);
        let new = NewToken {
            owner,
            role: Role::User,
            label,
            capabilities: None,
            device: None,
            is_login: true,
            expires_at,
        };
        let db = self.store.begin().await?;
        let token = new.mint(&db).await?;
        db.commit().await.map(|()| token)
    }

    /// Runs a call that came by HTTP, within its caller's limits.
    pub async fn take_call(&self, caller: &Caller, name: &str, args: Args) -> Result<Value> {
        self.limits.admit(&Client::of(&caller.who), 0)?;
        self.run_call(caller, name, args).await
    }

    async fn run_call(&self, caller: &Caller, name: &str, args: Args) -> Result<Value> {
        let outcome = self.limits.metered(&Client::of(&caller.who), caller.call(name, args)).await;
        self.metrics.count(&outcome);
        outcome
    }

    pub fn attached(&self, name: &str) -> Option<(Rc<Peer>, Rc<Device>)> {
        let devices = self.devices.borrow();
        let session = devices.get(name).filter(|session| session.peer.ending().is_none())?;
        Some((Rc::clone(&session.peer), session.device.borrow().clone()?))
    }
}
