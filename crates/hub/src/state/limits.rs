//! Keeping one client from taking the hub from the others.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use pinfold_policy::Role;
use rustix::time::{ClockId, clock_gettime};

use crate::identity::Identity;
use crate::{Code, Result};

/// How long a client has for each step before it has logged in.
pub const TIME_BEFORE_LOGIN: Duration = Duration::from_secs(10);
/// So many bytes, or so much of the hub's thread, count as one more call.
const BYTES_A_CALL: usize = 16 << 10;
const WORK_A_CALL: Duration = Duration::from_micros(200);
/// A refusal is recorded, and may be a guess.
const CALLS_A_REFUSAL: f64 = 20.0;
/// Connections from one address that have not logged in, or of one user, device or service that have.
const MOST_CONNECTIONS: usize = 256;

/// Whom a cost is counted against.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Client {
    Address(IpAddr),
    User(u32, Role),
    Token(Option<String>),
}

impl Client {
    pub fn of(who: &Identity) -> Self {
        match who.principal.role {
            // A runaway agent must not keep its person from stopping it.
            role @ (Role::User | Role::Agent) => Self::User(who.principal.uid, role),
            Role::Driver | Role::Service => Self::Token(who.token.clone()),
        }
    }
}

/// An IPv6 client has a whole /64.
pub fn network_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => {
            Ipv6Addr::from_bits(address.to_bits() & !u128::from(u64::MAX)).into()
        }
        v4 => v4,
    }
}

pub struct Limits {
    calls_a_second: f64,
    /// When each client will have paid off what it has used.
    debts: RefCell<HashMap<Client, Instant>>,
    connections: RefCell<HashMap<Client, usize>>,
}

/// One of a client's connections.
pub struct ConnectionSlot(&'static Limits, Client);

impl Limits {
    pub fn new(calls_a_second: u32) -> Self {
        Self {
            calls_a_second: calls_a_second.into(),
            debts: RefCell::default(),
            connections: RefCell::default(),
        }
    }

    /// Counts a call, unless the client is more than a second's worth ahead.
    pub fn admit(&self, client: &Client, bytes: usize) -> Result<()> {
        let paid_off = self.debts.borrow().get(client).copied();
        if paid_off.is_some_and(|at| at > Instant::now() + Duration::from_secs(1)) {
            return Err(Code::Busy.because("too many calls, so this one did not run; slow down"));
        }
        self.charge(client, (1 + bytes / BYTES_A_CALL) as f64);
        Ok(())
    }

    fn charge(&self, client: &Client, calls: f64) {
        let now = Instant::now();
        let mut debts = self.debts.borrow_mut();
        let paid_off = debts.entry(client.clone()).or_insert(now);
        let owed =
            paid_off.saturating_duration_since(now).as_secs_f64() + calls / self.calls_a_second;
        *paid_off = now + Duration::from_secs_f64(owed.min(10.0));
    }

    /// Runs an admitted call, and counts what it cost beyond that.
    pub async fn metered<T>(
        &self,
        client: &Client,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let used = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        let mut call = std::pin::pin!(call);
        let mut work = Duration::ZERO;
        let outcome = std::future::poll_fn(|context| {
            let before = used();
            let poll = call.as_mut().poll(context);
            work += used().saturating_sub(before);
            poll
        })
        .await;
        let is_refused = outcome
            .as_ref()
            .is_err_and(|why| matches!(why.code, Code::Forbidden | Code::BadCredentials));
        self.charge(
            client,
            work.div_duration_f64(WORK_A_CALL).floor()
                + if is_refused { CALLS_A_REFUSAL } else { 0.0 },
        );
        outcome
    }

    pub fn take_slot(&'static self, client: Client) -> Result<ConnectionSlot> {
        let mut connections = self.connections.borrow_mut();
        let count = connections.entry(client.clone()).or_default();
        if *count == MOST_CONNECTIONS {
            return Err(
                Code::Busy.because(format!("{MOST_CONNECTIONS} connections are open already"))
            );
        }
        *count += 1;
        Ok(ConnectionSlot(self, client))
    }

    pub fn sweep(&self) {
        let now = Instant::now();
        self.debts.borrow_mut().retain(|_, paid_off| *paid_off > now);
        self.connections.borrow_mut().retain(|_, count| *count > 0);
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        if let Some(count) = self.0.connections.borrow_mut().get_mut(&self.1) {
            *count -= 1;
        }
    }
}
