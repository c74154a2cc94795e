//! Renewing an OAuth login, and saving it where the agent on the host will find it.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pinfold_agents::profile::{Refresh, document};

use pinfold_ledger::Timestamp;
use serde_json::Value;

use super::login::text_at;
use crate::trusted_host::TrustedHost;

const TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_REPLY: usize = 1 << 20;
/// The agent touches its lock while it holds it, so one this old was left by a crash.
const STALE_LOCK: Duration = Duration::from_secs(60);
const USUAL_LIFETIME_SECONDS: i64 = 3600;

pub(super) struct Renewal {
    pub refresh: Refresh,
    pub lock: Option<PathBuf>,
    pub program: PathBuf,
    pub trusted_host: TrustedHost,
}

impl Renewal {
    /// Runs `job` while no other run, and no agent on the host that has a lock of its own, is renewing this login.
    pub fn exclusively<T>(
        &self,
        file: &Path,
        job: impl FnOnce() -> Result<T, String>,
    ) -> Result<T, String> {
        let take = || -> io::Result<File> {
            let directory = File::open(file.parent().unwrap_or(file))?;
            directory.lock()?;
            self.lock.as_deref().map_or(Ok(()), take_agents_lock).map(|()| directory)
        };
        let _held = take().map_err(|error| format!("cannot lock it ({error})"))?;
        let result = job();
        let _ = self.lock.as_ref().map(fs::remove_dir);
        result
    }

    pub fn renew(&self, file: &Path, mut stored: Value, access_token: &str) -> Result<(), String> {
        let unsaved = |error: io::Error| format!("cannot save it ({error})");
        // The old refresh token dies with this request, so room for the new one is claimed first.
        let mut draft = pinfold_plumbing::Draft::new(file).map_err(unsaved)?;
        let room = vec![b' '; 2 * stored.to_string().len() + 8192];
        draft.file.write_all(&room).and_then(|()| draft.file.rewind()).map_err(unsaved)?;

        let refresh = &self.refresh;
        let reply =
            self.request(text_at(&stored, &refresh.token).ok_or("it has no refresh token")?)?;
        text_at(&reply, "access_token").ok_or("the reply holds no token")?;
        let now = Timestamp::now();
        let lifetime =
            reply.get("expires_in").and_then(Value::as_i64).unwrap_or(USUAL_LIFETIME_SECONDS);
        let changes = [
            (Some(access_token), reply.get("access_token").cloned()),
            (Some(&refresh.token), reply.get("refresh_token").cloned()),
            (refresh.identity.as_deref(), reply.get("id_token").cloned()),
            (
                refresh.expires.as_deref(),
                Some(now.as_millisecond().saturating_add(lifetime.saturating_mul(1000)).into()),
            ),
            (refresh.time.as_deref(), Some(now.to_string().into())),
        ];
        for (path, value) in changes
            .into_iter()
            .filter_map(|(path, value)| path.zip(value.filter(|value| !value.is_null())))
        {
            *document::place(&mut stored, path.split('.')) = value;
        }

        let text = stored.to_string();
        let save = || {
            draft.file.write_all(text.as_bytes())?;
            draft.file.set_len(text.len() as u64)?;
            draft.put_in_place()
        };
        save().map_err(unsaved)
    }

    fn request(&self, refresh_token: &str) -> Result<Value, String> {
        let Refresh { client, form, url, .. } = &self.refresh;
        let resolve = |value: &str| {
            if client.in_program { self.constant(value) } else { Ok(value.to_owned()) }
        };
        let mut fields = vec![
            ("grant_type", "refresh_token".to_owned()),
            ("refresh_token", refresh_token.to_owned()),
            ("client_id", resolve(&client.id)?),
        ];
        if let Some(secret) = &client.secret {
            fields.push(("client_secret", resolve(secret)?));
        }
        let (kind, body) = if *form {
            (
                "application/x-www-form-urlencoded",
                form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish(),
            )
        } else {
            ("application/json", Value::from_iter(fields).to_string())
        };
        let request =
            hyper::Request::post(url).header("content-type", kind).body(body.into_bytes());
        let reply = pinfold_gate::fetch(
            &|name| self.trusted_host.variable(name),
            request.map_err(|error| error.to_string())?,
            LARGEST_REPLY,
            TIMEOUT,
        )
        .map_err(|error| error.to_string())?;
        // The reply is not quoted, since this reaches the run.
        let accepted = reply
            .status()
            .is_success()
            .then(|| serde_json::from_slice(reply.body()).ok())
            .flatten();
        accepted.ok_or_else(|| format!("{url} answered {}", reply.status()))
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
