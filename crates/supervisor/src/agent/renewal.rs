//! Renewing an OAuth login, and saving it where the agent on the host will find it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pinfold_agents::profile::{Refresh, document};
use pinfold_ledger::Timestamp;
use pinfold_plumbing::debug;
use serde_json::Value;

use super::login::text_at;
use super::oauth::{Endpoint, Grant};
use super::outside::OutsideCommand;
use super::store::{Medium, Store};
use crate::trusted_host::TrustedHost;

/// The agent touches its lock while it holds it, so one this old was left by a crash.
const STALE_LOCK: Duration = Duration::from_secs(60);
const USUAL_LIFETIME_SECONDS: i64 = 3600;

pub(super) struct Renewal {
    pub refresh: Refresh,
    /// Has the agent renew the login itself.
    pub command: Option<OutsideCommand>,
    /// The directory that the agent creates while it renews the login.
    pub agents_lock: Option<PathBuf>,
    /// The file that runs lock while they renew a login in the keyring.
    pub keyring_lock: PathBuf,
    pub program: PathBuf,
    pub trusted_host: TrustedHost,
}

impl Renewal {
    /// Replaces the `old` token, which is at `place` in the login, unless someone else does so first.
    pub fn renew(&self, store: &Store, place: &str, old: &str) -> Result<(), String> {
        let unlocked = |error: io::Error| format!("cannot lock it ({error})");
        let _among_runs = self.lock_among_runs(store).map_err(unlocked)?;
        let unrenewed =
            || store.read().map(|login| login.filter(|it| text_at(it, place) == Some(old)));
        // A service may serve only its own client.
        if let Some(command) = &self.command
            && unrenewed()?.is_some()
            && let Err(problem) = command.output(&[])
        {
            debug!("the agent did not renew its login: {problem}");
        }
        self.agents_lock.as_deref().map_or(Ok(()), take_agents_lock).map_err(unlocked)?;
        let renewed = match unrenewed() {
            Ok(Some(login)) => self.request_and_save(store, place, &login),
            other => other.map(drop),
        };
        let _ = self.agents_lock.as_ref().map(fs::remove_dir);
        renewed
    }

    fn lock_among_runs(&self, store: &Store) -> io::Result<File> {
        let locked = match &store.medium {
            Medium::File(file) => File::open(file.parent().unwrap_or(file))?,
            Medium::Keyring(_) => File::create(&self.keyring_lock)?,
        };
        locked.lock()?;
        Ok(locked)
    }

    fn request_and_save(&self, store: &Store, place: &str, login: &Value) -> Result<(), String> {
        let unsaved = |error: io::Error| format!("cannot save it ({error})");
        let draft = store.reserve().map_err(unsaved)?;
        let grant = self.grant(login)?;
        let reply = self.endpoint(store, login)?.renew(&self.trusted_host, &grant)?;
        text_at(&reply, "access_token").ok_or("the reply holds no token")?;

        let refresh = &self.refresh;
        let now = Timestamp::now();
        let lifetime =
            reply.get("expires_in").and_then(Value::as_i64).unwrap_or(USUAL_LIFETIME_SECONDS);
        let expires = now.as_millisecond().saturating_add(lifetime.saturating_mul(1000));
        let expires = if refresh.in_seconds { expires / 1000 } else { expires };
        let changes = [
            (Some(place), reply.get("access_token").cloned()),
            (Some(&refresh.token), reply.get("refresh_token").cloned()),
            (refresh.identity.as_deref(), reply.get("id_token").cloned()),
            (refresh.expires.as_deref(), Some(expires.into())),
            (refresh.time.as_deref(), Some(now.to_string().into())),
        ];
        let change = |login: &mut Value| {
            for (path, value) in changes {
                if let Some((path, value)) = path.zip(value.filter(|value| !value.is_null())) {
                    *document::place(login, path.split('.')) = value;
                }
            }
        };
        store.save(draft, change).map_err(unsaved)
    }

    fn endpoint(&self, store: &Store, login: &Value) -> Result<Endpoint, String> {
        let refresh = &self.refresh;
        let stored = |place: &Option<String>| text_at(login, place.as_ref()?);
        let server = store.selector.as_ref().map(|selector| selector.url.clone());
        match (refresh.url.as_deref().or_else(|| stored(&refresh.url_at)), server) {
            (Some(url), resource) => Ok(Endpoint {
                url: url.into(),
                takes_a_form: refresh.form,
                takes_basic: false,
                resource,
            }),
            (None, Some(server)) => {
                Endpoint::discover(&self.trusted_host, &server, stored(&refresh.issuer_at))
            }
            (None, None) => Err("the profile gives no `url` for that".into()),
        }
    }

    fn grant(&self, login: &Value) -> Result<Grant, String> {
        let client = &self.refresh.client;
        let resolve = |value: &String| {
            if client.in_program {
                self.constant(value).map(Some)
            } else if client.in_login {
                Ok(text_at(login, value).map(String::from))
            } else {
                Ok(Some(value.clone()))
            }
        };
        Ok(Grant {
            refresh_token: text_at(login, &self.refresh.token)
                .ok_or("it has no refresh token")?
                .into(),
            client_id: resolve(&client.id)?.ok_or("it names no client")?,
            client_secret: client.secret.as_ref().map(resolve).transpose()?.flatten(),
        })
    }

    /// The value of `NAME = "value"` in the scripts beside the agent's program.
    fn constant(&self, name: &str) -> Result<String, String> {
        let scripts = self
            .program
            .parent()
            .and_then(|directory| fs::read_dir(directory).ok())
            .into_iter()
            .flatten();
        let assignment = format!("{name} = \"");
        let mut values = scripts.filter_map(|script| {
            let text = fs::read_to_string(script.ok()?.path()).ok()?;
            Some(text.split_once(&assignment)?.1.split_once('"')?.0.to_owned())
        });
        values.next().ok_or_else(|| format!("this version of the agent does not define {name}"))
    }
}

fn take_agents_lock(lock: &Path) -> io::Result<()> {
    let start = Instant::now();
    loop {
        match fs::create_dir(lock) {
            Err(error)
                if error.kind() == io::ErrorKind::AlreadyExists
                    && start.elapsed() < 2 * STALE_LOCK => {}
            taken => return taken,
        }
        if lock
            .metadata()
            .and_then(|lock| lock.modified())
            .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > STALE_LOCK))
        {
            fs::remove_dir_all(lock)?;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}
