//! The connections that have logged in, and reading their rights again after a change.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use pinfold_policy::Role;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::device::Device;
use crate::identity::Identity;
use crate::store::Store;
use crate::wire::Peer;
use crate::{Code, Failure, Result};

/// Whose rights a change concerns.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    Nobody,
    All,
    User(u32),
    Token(String),
    Device(String),
    Session(i64),
}

pub struct Session {
    pub id: i64,
    pub peer: Rc<Peer>,
    /// Of its token.
    digest: String,
    who: RefCell<Rc<Identity>>,
    /// The device whose calls it takes.
    device: RefCell<Option<Rc<Device>>>,
}

#[derive(Default)]
pub struct Sessions {
    by_id: RefCell<HashMap<i64, Rc<Session>>>,
    /// Those that take calls.
    by_device: RefCell<HashMap<String, Rc<Session>>>,
    rechecks: Cell<u64>,
    /// Rechecks take turns, so that an older reading never replaces a newer one.
    rechecking: Mutex<()>,
}

fn replaced(name: &str) -> Failure {
    Code::Conflict.because(format!("another `pinfold device serve` has connected as {name}"))
}

impl Session {
    pub fn new(id: i64, peer: Rc<Peer>, digest: String, who: Rc<Identity>) -> Rc<Self> {
        Rc::new(Self { id, peer, digest, who: RefCell::new(who), device: RefCell::new(None) })
    }

    pub fn who(&self) -> Rc<Identity> {
        Rc::clone(&self.who.borrow())
    }

    fn is_in(&self, scope: &Scope) -> bool {
        let who = self.who();
        match scope {
            Scope::Nobody => false,
            Scope::All => true,
            Scope::Session(id) => *id == self.id,
            Scope::User(uid) => *uid == who.principal.uid,
            Scope::Token(prefix) => who.token.as_ref() == Some(prefix),
            Scope::Device(name) => who.device.as_ref() == Some(name),
        }
    }

    async fn reload(&self, store: &Store) -> Result<()> {
        let as_agent = self.who().principal.role == Role::Agent;
        let who = Identity::by_token(store, &self.digest, as_agent).await?;
        let is_attached = self.device.borrow().is_some();
        if is_attached && let Some(name) = &who.device {
            self.load_device(store, name).await?;
        }
        self.who.replace(who);
        Ok(())
    }

    async fn load_device(&self, store: &Store, name: &str) -> Result<()> {
        let device = Device::load(store, name).await?.ok_or_else(Failure::bad_credentials)?;
        match &device.attached {
            Some((_, session)) if *session == self.id => {}
            Some(_) => return Err(replaced(name)),
            None => return Err(Code::Offline.because("the hub has lost track of this device")),
        }
        self.device.replace(Some(device));
        Ok(())
    }
}

impl Sessions {
    pub fn count(&self) -> usize {
        self.by_id.borrow().len()
    }

    pub fn count_devices(&self) -> usize {
        self.by_device.borrow().len()
    }

    pub fn add(&self, session: &Rc<Session>) {
        self.by_id.borrow_mut().insert(session.id, Rc::clone(session));
    }

    /// Routes a device's calls to the session that the database names for it, and closes any other.
    pub async fn attach(&self, store: &Store, name: &str, session: &Rc<Session>) -> Result<()> {
        session.load_device(store, name).await?;
        if let Some(old) = self.by_device.borrow_mut().insert(name.into(), Rc::clone(session)) {
            old.peer.close(replaced(name));
        }
        Ok(())
    }

    /// Returns the name of the device that was attached through it.
    pub fn remove(&self, session: &Session) -> Option<String> {
        self.by_id.borrow_mut().remove(&session.id);
        let name = session.who().device.clone()?;
        let mut by_device = self.by_device.borrow_mut();
        if by_device.get(&name)?.id != session.id {
            return None;
        }
        by_device.remove(&name);
        Some(name)
    }

    pub fn attached(&self, name: &str) -> Option<(Rc<Peer>, Rc<Device>)> {
        let by_device = self.by_device.borrow();
        let session = by_device.get(name).filter(|session| session.peer.ending().is_none())?;
        Some((Rc::clone(&session.peer), session.device.borrow().clone()?))
    }

    /// How many changes of rights there have been.
    pub fn rechecks(&self) -> u64 {
        self.rechecks.get()
    }

    /// Reads the rights of the sessions in `scope` again. One whose rights cannot be read is closed.
    pub async fn recheck(&self, store: &Store, scope: Scope) {
        match scope {
            Scope::Nobody => return,
            Scope::Session(_) => {}
            _ => self.rechecks.update(|count| count + 1),
        }
        let _turn = self.rechecking.lock().await;
        let sessions: Vec<_> =
            self.by_id.borrow().values().filter(|it| it.is_in(&scope)).cloned().collect();
        for session in sessions {
            if let Err(why) = session.reload(store).await {
                session.peer.close(why);
            }
        }
    }
}
