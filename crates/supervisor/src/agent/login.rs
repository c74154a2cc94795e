//! An agent's stored login. The real tokens stay in the host's file, and the run gets a copy that never expires.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use pinfold_agents::profile::{self, document};
use pinfold_gate::{Credential, Source, Value};
use pinfold_ledger::Timestamp;
use pinfold_plumbing::lock;
use pinfold_vault::stand_in;

use super::ProfileSetup;
use super::renewal::Renewal;
use super::variables::read_document;
use crate::RunError;

/// The year 2100, in milliseconds.
const NEVER: i64 = 4_102_444_800_000;
/// A token with less time left than this is renewed before it is used.
const MARGIN_MILLISECONDS: i64 = 60_000;

pub(super) struct Login {
    agent: String,
    file: PathBuf,
    token: String,
    renewal: Option<Renewal>,
    known: Mutex<Option<Known>>,
    /// Held while the file is read or the token renewed.
    busy: Mutex<()>,
}

#[derive(Clone)]
struct Known {
    value: Value,
    expires: i64,
    file_changed: Option<SystemTime>,
}

pub(super) fn text_at<'a>(file: &'a serde_json::Value, path: &str) -> Option<&'a str> {
    document::get(file, path.split('.'))?.as_str().filter(|text| !text.is_empty())
}

impl ProfileSetup<'_> {
    pub(super) fn lend_login(&mut self, login: &profile::Login) -> Result<(), RunError> {
        // Whatever an earlier run left in this file is replaced, even if the user has since logged out.
        self.login_files.entry(login.file.clone()).or_default();
        let Some(file) = self.users_own(&login.file) else { return Ok(()) };
        let stored = read_document(&file)?;
        let Some(token) = text_at(&stored, &login.token) else { return Ok(()) };
        let name = format!("{} login {}", self.profile.name, login.token);
        // An agent reads an expiry out of a token that looks like a JWT.
        let stand_in_for =
            |name: &str, token: &str| stand_in(name, if token.contains('.') { "" } else { token });
        let token_stand_in = stand_in_for(&name, token);

        let copy = self.login_files.entry(login.file.clone()).or_default();
        let mut put =
            |path: &str, value: serde_json::Value| *document::place(copy, path.split('.')) = value;
        for path in &login.keep {
            if let Some(value) = document::get(&stored, path.split('.')) {
                put(path, value.clone());
            }
        }
        put(&login.token, token_stand_in.clone().into());
        if let Some(refresh) = &login.refresh {
            put(&refresh.token, stand_in(&refresh.token, "").into());
            if let Some(path) = &refresh.expires {
                put(path, NEVER.into());
            }
            if let Some(path) = &refresh.time {
                put(path, Timestamp::now().to_string().into());
            }
            let identity = refresh
                .identity
                .as_ref()
                .and_then(|path| Some((path, text_at(&stored, path)?.rsplit_once('.')?.0)));
            if let Some((path, claims)) = identity {
                put(path, format!("{claims}.unsigned").into());
            }
        }

        let renewal = login.refresh.clone().map(|refresh| Renewal {
            lock: refresh.lock.as_deref().map(|lock| self.on_host(lock)),
            program: self.program.clone(),
            trusted_host: self.trusted_host.clone(),
            refresh,
        });
        let (known, busy) = Default::default();
        let source = Arc::new(Login {
            agent: self.profile.name.clone(),
            file,
            token: login.token.clone(),
            renewal,
            known,
            busy,
        });
        self.agent.logins.push(source.clone());
        let hosts = self.destination(&login.hosts, &login.base_url)?;
        let hosts =
            if login.refresh.is_some() { [hosts, login.hosts.clone()].concat() } else { hosts };
        self.lend(Credential::new(name, token_stand_in, hosts, Box::new(Shared(source))));
        self.has_credential = true;
        Ok(())
    }
}

impl Login {
    /// A refresh token works once, so the process must not end between using one and saving the next.
    pub fn settle(&self) {
        drop(lock(&self.busy));
    }

    fn file_changed(&self) -> Option<SystemTime> {
        self.file.metadata().and_then(|file| file.modified()).ok()
    }

    fn read(&self) -> Result<(serde_json::Value, Known), String> {
        let file_changed = self.file_changed();
        let stored = read_document(&self.file).map_err(|error| error.to_string())?;
        let token = text_at(&stored, &self.token)
            .ok_or_else(|| format!("{} has been logged out on the host", self.agent))?;
        let written = self.renewal.as_ref().and_then(|renewal| renewal.refresh.expires.as_ref());
        let expires = written
            .and_then(|path| document::get(&stored, path.split('.'))?.as_f64())
            .map(|at| at as i64);
        let expires = expires
            .or_else(|| expiry_of_jwt(token))
            .filter(|_| self.renewal.is_some())
            .unwrap_or(NEVER);
        let known = Known { value: Arc::new(token.to_owned().into()), expires, file_changed };
        Ok((stored, known))
    }

    fn fresh(&self) -> Result<Known, String> {
        let (_, known) = self.read()?;
        let Some(renewal) = self.renewal.as_ref().filter(|_| !known.lasts(MARGIN_MILLISECONDS))
        else {
            return Ok(known);
        };
        let renewed = renewal.exclusively(&self.file, || {
            // Whoever held the lock may have renewed it.
            let (stored, now) = self.read()?;
            if now.value == known.value {
                renewal.renew(&self.file, stored, &self.token)?;
            }
            Ok(self.read()?.1)
        });
        renewed.or_else(|problem| {
            let advice = || {
                format!(
                    "cannot renew {}'s login: {problem}; log in again outside the run",
                    self.agent
                )
            };
            Some(known).filter(|known| known.lasts(0)).ok_or_else(advice)
        })
    }
}

impl Known {
    fn lasts(&self, milliseconds: i64) -> bool {
        Timestamp::now().as_millisecond() + milliseconds < self.expires
    }
}

fn expiry_of_jwt(token: &str) -> Option<i64> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    serde_json::from_slice::<serde_json::Value>(&claims)
        .ok()?
        .get("exp")?
        .as_i64()?
        .checked_mul(1000)
}

struct Shared(Arc<Login>);

impl Source for Shared {
    fn current(&self) -> Option<Value> {
        let known = lock(&self.0.known).clone()?;
        (known.lasts(MARGIN_MILLISECONDS) && known.file_changed == self.0.file_changed())
            .then_some(known.value)
    }

    fn load(&self) -> Result<Value, String> {
        let _busy = lock(&self.0.busy);
        let known = self.0.fresh()?;
        Ok(lock(&self.0.known).insert(known).value.clone())
    }
}
