//! The root daemon: a thread for each call, and none while it is idle.

mod answer;
mod caller;
mod execute;
mod install;
mod request;
mod settings;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use answer::{CHECK_PASSWORD, PAM_SERVICE};
use caller::Caller;
pub use install::install;
use pinfold_ledger::{Event, Kind, Ledger, clipped};
use pinfold_plumbing::lock;
use pinfold_policy::Dirs;
use serde_json::json;
use settings::Settings;

use crate::job::{self, Job};
use crate::locks::{self, Locks};
use crate::{Call, Error, History, Reply, SOCKET, STATE};

const MOST_CALLS_OF_ONE_USER: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(30);

struct Daemon {
    ledger: Arc<Ledger>,
    queue: locks::Queue,
    /// The changes that will revert, by id. Whoever takes one out decides its fate.
    unconfirmed: Mutex<BTreeMap<String, Locks>>,
    calls_by_uid: Mutex<BTreeMap<u32, usize>>,
}

/// To the journal, for trouble that no caller is there to hear of.
fn complain(error: impl std::fmt::Display) {
    let _ = io::Write::write_all(&mut io::stderr(), format!("{error}\n").as_bytes());
}

/// Serves calls for good.
pub fn serve() -> Result<(), Error> {
    caller::require_root()?;
    Dirs::create(&job::directory()).map_err(Error::at(STATE))?;
    let only_one = File::open(STATE).map_err(Error::at(STATE))?;
    only_one.try_lock().map_err(|_| Error::Unfit("another pinfold-admind is running".into()))?;
    let daemon: &Daemon = Box::leak(Box::new(Daemon {
        ledger: Ledger::of_user(&Dirs::under("/root".into(), Path::new(STATE)))?.into(),
        queue: Default::default(),
        unconfirmed: Default::default(),
        calls_by_uid: Default::default(),
    }));
    // Bad settings refuse every call. They must not also keep a change from reverting.
    daemon.recover()?;
    if let Err(error) = Settings::load() {
        complain(error);
    }
    let listener = listen().map_err(Error::at(SOCKET))?;
    if let Err(error) = tell_systemd() {
        complain(error);
    }
    loop {
        if let Err(error) = listener.accept().and_then(|(stream, _)| daemon.admit(stream)) {
            complain(error);
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

/// Anyone may connect; a caller with no role is told how to get one.
fn listen() -> io::Result<UnixListener> {
    let _ = fs::remove_file(SOCKET);
    let listener = UnixListener::bind(SOCKET)?;
    fs::set_permissions(SOCKET, fs::Permissions::from_mode(0o666))?;
    Ok(listener)
}

fn tell_systemd() -> io::Result<()> {
    let Ok(name) = std::env::var("NOTIFY_SOCKET") else { return Ok(()) };
    let address = match name.strip_prefix('@') {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(name)?,
    };
    UnixDatagram::unbound()?.send_to_addr(b"READY=1", &address).map(drop)
}

/// One of a user's calls in progress.
struct CallSlot(&'static Daemon, u32);

impl Drop for CallSlot {
    fn drop(&mut self) {
        lock(&self.0.calls_by_uid).retain(|uid, calls| {
            *calls -= usize::from(*uid == self.1);
            *calls > 0
        });
    }
}

impl Daemon {
    fn admit(&'static self, stream: UnixStream) -> io::Result<()> {
        let uid = rustix::net::sockopt::socket_peercred(&stream)?.uid.as_raw();
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        let calls =
            *lock(&self.calls_by_uid).entry(uid).and_modify(|calls| *calls += 1).or_insert(1);
        let slot = CallSlot(self, uid);
        if calls > MOST_CALLS_OF_ONE_USER {
            let why = format!(
                "{MOST_CALLS_OF_ONE_USER} calls of yours are in progress; wait for one to end"
            );
            let _ = Reply::from(Error::Unfit(why)).send(&stream);
            return Ok(());
        }
        let respond = move || {
            let reply = self.reply(&stream);
            let _ = reply.send(&stream);
            drop(slot);
        };
        std::thread::Builder::new().spawn(respond).map(drop)
    }

    fn reply(&'static self, stream: &UnixStream) -> Reply {
        let mut caller = match Caller::of(stream) {
            Ok(caller) => caller,
            Err(error) => return self.refuse(None, "admin", "a call", error),
        };
        let call = match Call::receive(stream) {
            Ok((call, run)) => {
                caller.run = run;
                call
            }
            Err(error) => return self.refuse(Some(&caller), "admin", "a malformed call", error),
        };
        let (action, summary) = match &call {
            Call::Preview(invocation) | Call::Run { invocation, .. } => {
                (invocation.dotted(), invocation.to_string())
            }
            Call::Approve { id, .. } => ("admin".into(), format!("approve {id}")),
            Call::Deny { id } => ("admin".into(), format!("deny {id}")),
            Call::Confirm { id } => ("admin".into(), format!("confirm {id}")),
            Call::Show { .. } | Call::Pending | Call::History(_) => {
                ("admin".into(), "a listing".into())
            }
        };
        let reply = match call {
            Call::Preview(invocation) => self.preview(&caller, &invocation),
            Call::Run { invocation, id } => self.run(&caller, &invocation, id.as_deref()),
            Call::Show { id } => self.show(&id),
            Call::Pending => self.pending(),
            Call::History(filter) => history(&filter),
            Call::Approve { id, state, password } => self.approve(&caller, &id, &state, password),
            Call::Deny { id } => self.deny(&caller, &id),
            Call::Confirm { id } => self.confirm(&caller, &id),
        };
        match reply {
            Ok(reply) => reply,
            // The warden has recorded it.
            Err(refused @ Error::Refused(_)) => refused.into(),
            Err(error) => self.refuse(Some(&caller), &action, &summary, error),
        }
    }

    fn refuse(&self, caller: Option<&Caller>, action: &str, summary: &str, error: Error) -> Reply {
        let detail =
            json!({ "by": caller, "rule": error.rule(), "reason": clipped(&error.to_string()) });
        let event =
            Event::new(Kind::Decision, action, clipped(summary)).verdict("deny").detail(&detail);
        let run = caller.and_then(|caller| caller.run.clone());
        if let Err(error) = self.ledger.append(Event { run, ..event }) {
            complain(error);
        }
        error.into()
    }
}

fn history(filter: &History) -> Result<Reply, Error> {
    let mut jobs = Job::reports()?;
    jobs.retain(|job| {
        filter.status.is_none_or(|status| status == job.status)
            && filter.action.as_ref().is_none_or(|start| job.action.starts_with(start))
    });
    jobs.truncate(filter.limit.unwrap_or(20));
    jobs.reverse();
    Ok(Reply::History { jobs })
}
