//! An agent's stored login. The real tokens stay on the host, and the run gets a copy that never expires.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use pinfold_agents::profile::{self, Refresh, document};
use pinfold_gate::{Credential, Source, Value};
use pinfold_ledger::Timestamp;
use pinfold_plumbing::lock;
use pinfold_vault::stand_in;

use super::renewal::Renewal;
use super::store::{Medium, Store};
use super::{AgentError, ProfileSetup};
use crate::RunError;

/// The year 2100, in milliseconds.
const NEVER: i64 = 4_102_444_800_000;
/// A token with less time left than this is renewed before it is used.
const MARGIN_MILLISECONDS: i64 = 60_000;
/// How long a token from the keyring, or one that could not be renewed, is used before the next look.
const RECHECK_MILLISECONDS: i64 = 20_000;

pub(super) struct Login {
    /// For messages.
    name: String,
    store: Store,
    token: String,
    renewal: Option<Renewal>,
    known: Mutex<Option<Known>>,
    /// Held while the login is read or renewed.
    busy: Arc<Mutex<()>>,
}

#[derive(Clone)]
struct Known {
    value: Value,
    expires: i64,
    /// When to read the login again, at the latest.
    recheck: i64,
    store_changed: Option<SystemTime>,
}

pub(super) fn text_at<'a>(file: &'a serde_json::Value, path: &str) -> Option<&'a str> {
    document::get(file, path.split('.'))?.as_str().filter(|text| !text.is_empty())
}

impl ProfileSetup<'_> {
    pub(super) fn lend_login(&mut self, login: &profile::Login) -> Result<(), RunError> {
        if let Some(file) = &login.file {
            // Whatever an earlier run left in this file is replaced, even if the user has since logged out.
            self.login_files.entry(file.clone()).or_default();
        }
        let Some((store, stored)) = self.find_login(login)? else { return Ok(()) };
        let Some(token) = text_at(&stored, &login.token) else { return Ok(()) };
        let name = format!("{} login {}", self.profile.name, login.token);
        // An agent reads an expiry out of a token that looks like a JWT.
        let stand_in = stand_in(&name, if token.contains('.') { "" } else { token });
        if let Some(file) = &login.file {
            let copy = self.login_files.entry(file.clone()).or_default();
            write_stand_ins(login, &stored, &stand_in, copy);
        }
        if let Some(name) = &login.name {
            self.names.insert(name.clone(), stand_in.clone());
        }

        let shown = format!("{}'s login", self.profile.name);
        let source = self.login_source(shown, store, &login.token, login.refresh.as_ref());
        let mut hosts = self.destination(&login.hosts, &login.base_url)?;
        if login.refresh.is_some() {
            hosts.extend(self.hosts(&login.hosts));
        }
        self.lend(Credential::new(name, stand_in, hosts, Box::new(source)));
        self.has_credential = true;
        Ok(())
    }

    fn find_login(
        &self,
        login: &profile::Login,
    ) -> Result<Option<(Store, serde_json::Value)>, AgentError> {
        for medium in self.media(login.keyring.as_ref(), login.file.as_ref()) {
            let store = Store { medium, selector: None };
            if let Some(stored) = store.read().map_err(AgentError::Login)? {
                return Ok(Some((store, stored)));
            }
        }
        Ok(None)
    }

    /// What gives the gate the token at a place in a stored login, and renews it.
    pub(super) fn login_source(
        &mut self,
        name: String,
        store: Store,
        token: &str,
        refresh: Option<&Refresh>,
    ) -> Login {
        let renewal = refresh.map(|refresh| self.renewal(refresh));
        let busy = self.agent.new_busy_lock();
        Login { name, store, token: token.into(), renewal, known: Mutex::default(), busy }
    }

    fn renewal(&self, refresh: &Refresh) -> Renewal {
        let mut command = refresh.command.as_ref().map(|text| self.outside_command(text));
        if let Some(command) = &mut command {
            // With a key, the agent would not look at its login.
            command.unset = self.profile.keys.iter().flat_map(|it| it.variables.clone()).collect();
        }
        Renewal {
            refresh: refresh.clone(),
            command,
            agents_lock: refresh.lock.as_deref().map(|lock| self.on_host(lock)),
            keyring_lock: self.run.location.dirs.data.join("keyring-logins.lock"),
            program: self.program.clone(),
            trusted_host: self.trusted_host.clone(),
        }
    }
}

/// Writes the login as the run gets it into `copy`.
fn write_stand_ins(
    login: &profile::Login,
    stored: &serde_json::Value,
    token: &str,
    copy: &mut serde_json::Value,
) {
    let mut put =
        |path: &str, value: serde_json::Value| *document::place(copy, path.split('.')) = value;
    for path in &login.keep {
        if let Some(value) = document::get(stored, path.split('.')) {
            put(path, value.clone());
        }
    }
    put(&login.token, token.into());
    let Some(refresh) = &login.refresh else { return };
    put(&refresh.token, stand_in(&refresh.token, "").into());
    if let Some(path) = &refresh.expires {
        put(path, (if refresh.in_seconds { NEVER / 1000 } else { NEVER }).into());
    }
    if let Some(path) = &refresh.time {
        put(path, Timestamp::now().to_string().into());
    }
    if let Some(path) = &refresh.identity
        && let Some((claims, _)) = text_at(stored, path).and_then(|token| token.rsplit_once('.'))
    {
        put(path, format!("{claims}.unsigned").into());
    }
}

fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

impl Login {
    fn read(&self) -> Result<Known, String> {
        let store_changed = self.store.changed();
        let stored = self.store.read()?.unwrap_or_default();
        let token = text_at(&stored, &self.token)
            .ok_or_else(|| format!("{} has ended; log in again outside the run", self.name))?;
        let expires = self.renewal.as_ref().and_then(|renewal| {
            written_expiry(&renewal.refresh, &stored).or_else(|| expiry_of_jwt(token))
        });
        let expires = expires.unwrap_or(NEVER);
        let mut recheck = expires.saturating_sub(MARGIN_MILLISECONDS);
        if let Medium::Keyring(_) = self.store.medium {
            recheck = recheck.min(now() + RECHECK_MILLISECONDS);
        }
        Ok(Known { value: Arc::new(token.to_owned().into()), expires, recheck, store_changed })
    }

    fn fresh(&self) -> Result<Known, String> {
        let known = self.read()?;
        let is_due = known.expires <= now() + MARGIN_MILLISECONDS;
        let Some(renewal) = self.renewal.as_ref().filter(|_| is_due) else { return Ok(known) };
        match renewal.renew(&self.store, &self.token, &known.value) {
            Ok(()) => self.read(),
            Err(_) if now() < known.expires => {
                Ok(Known { recheck: known.expires.min(now() + RECHECK_MILLISECONDS), ..known })
            }
            Err(problem) => {
                Err(format!("cannot renew {}: {problem}; log in again outside the run", self.name))
            }
        }
    }
}

fn written_expiry(refresh: &Refresh, stored: &serde_json::Value) -> Option<i64> {
    let written = document::get(stored, refresh.expires.as_ref()?.split('.'))?.as_f64()?;
    Some(if refresh.in_seconds { written * 1000.0 } else { written } as i64)
}

fn expiry_of_jwt(token: &str) -> Option<i64> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    serde_json::from_slice::<serde_json::Value>(&claims)
        .ok()?
        .get("exp")?
        .as_i64()?
        .checked_mul(1000)
}

impl Source for Login {
    fn current(&self) -> Option<Value> {
        let known = lock(&self.known).clone()?;
        (now() < known.recheck && known.store_changed == self.store.changed())
            .then_some(known.value)
    }

    fn load(&self) -> Result<Value, String> {
        let _busy = lock(&self.busy);
        if let Some(value) = self.current() {
            return Ok(value);
        }
        let known = self.fresh()?;
        Ok(lock(&self.known).insert(known).value.clone())
    }
}
