//! A saved login, and connecting with it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use pinfold_policy::Dirs;
use pinfold_policy::text::{shell_word, visible_path};
use pinfold_supervisor::say;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::calls::Args;
use crate::wire::{Endpoint, Incoming, PROTOCOL, Peer, client};
use crate::{Code, Result};

const FORMAT: u32 = 1;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// A person's login, and this machine's own as a device.
#[derive(Clone, Copy)]
pub enum Saved {
    Person,
    Device,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    version: u32,
    pub hub: String,
    pub token: String,
    /// Authorities to trust besides the system's, as PEM.
    pub authorities: Option<String>,
}

pub fn dirs() -> Result<Dirs> {
    Dirs::from_env().map_err(|error| Code::Invalid.because(error))
}

pub fn directory() -> Result<PathBuf> {
    Ok(pinfold_supervisor::hub::directory(&dirs()?))
}

/// Runs a future, and the tasks that it starts, on this thread.
pub fn run<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, work);
    // A thread may still wait on a pipe.
    runtime.shutdown_background();
    outcome
}

/// Reads a file that holds a credential, unless others can read it too.
pub fn read_private(path: &Path) -> Result<String> {
    let unreadable = || Code::Invalid.cannot(format!("read {}", visible_path(path)));
    let file = File::open(path).map_err(unreadable())?;
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.permissions().mode() & 0o077 != 0 {
        return Err(Code::Invalid.because(format!(
            "others can read the token in {}, so it is not used. If they may have, replace it; if not, run: chmod 600 {}",
            visible_path(path),
            shell_word(&path.to_string_lossy()),
        )));
    }
    let text = io::read_to_string(io::Read::take(file, 1 << 20)).map_err(unreadable())?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}

impl Saved {
    pub fn path(self) -> Result<PathBuf> {
        use pinfold_supervisor::hub::{DEVICE_FILE, LOGIN_FILE};
        Ok(directory()?.join(if matches!(self, Self::Person) { LOGIN_FILE } else { DEVICE_FILE }))
    }

    pub fn load(self) -> Result<Login> {
        let (path, fix) = match self {
            Self::Person => (self.path()?, "pinfold login HUB"),
            Self::Device => (self.path()?, "pinfold device join"),
        };
        if !path.exists() {
            return Err(
                Code::BadCredentials.because(format!("there is no login here; run `{fix}` first"))
            );
        }
        let json: Value = serde_json::from_str(&read_private(&path)?).unwrap_or_default();
        let path = visible_path(path);
        let is_newer = json.get("version").and_then(Value::as_u64) > Some(FORMAT.into());
        if is_newer {
            return Err(Code::Invalid
                .because(format!("{path} was written by a newer Pinfold; upgrade this one")));
        }
        serde_json::from_value(json)
            .map_err(|_| Code::Invalid.because(format!("{path} is damaged; run `{fix}` again")))
    }

    pub fn save(self, login: &Login) -> Result<()> {
        Dirs::create(&directory()?)?;
        let line = serde_json::to_string(login)?
            + "
";
        Ok(pinfold_plumbing::replace_file(&self.path()?, line.as_bytes(), None)?)
    }

    pub fn forget(self) -> Result<()> {
        Ok(fs::remove_file(self.path()?)?)
    }
}

impl Login {
    pub fn new(hub: &str, token: String, authorities: Option<String>) -> Result<Self> {
        Ok(Self { version: FORMAT, hub: Endpoint::parse(hub)?.to_string(), token, authorities })
    }

    /// Logs in with `greeting`, and gives the connection and who the hub says that this is.
    pub async fn connect(
        &self,
        greeting: Value,
        mut on_call: impl FnMut(Rc<Peer>, Incoming) + 'static,
    ) -> Result<(Rc<Peer>, Args)> {
        let client = client(self.authorities.as_deref())?;
        let (peer, line) = Endpoint::parse(&self.hub)?.websocket(&client).await?;
        let own = Rc::clone(&peer);
        tokio::task::spawn_local(line.run(move |call| on_call(Rc::clone(&own), call)));
        let mut greeting = Args::of(greeting).0;
        greeting.extend([
            ("protocol".into(), PROTOCOL.into()),
            ("token".into(), self.token.clone().into()),
        ]);
        let call = if greeting.get("code").is_some_and(Value::is_string) {
            "sys.setup"
        } else {
            "sys.connect"
        };
        let who =
            peer.call(call, greeting.into()).await.map_err(|why| peer.ending().unwrap_or(why))?;
        Ok((peer, Args::of(who)))
    }

    /// Does `work` on one connection after another, until it is done or the hub turns this login away.
    pub async fn stay_connected(
        &self,
        greeting: Value,
        on_call: impl Fn(Rc<Peer>, Incoming) + Clone + 'static,
        work: impl AsyncFn(&Peer, &Args) -> Result<()>,
    ) -> Result<()> {
        let mut pause = Duration::ZERO;
        let mut said = None;
        loop {
            let started = Instant::now();
            let why = match self.connect(greeting.clone(), on_call.clone()).await {
                Err(why) => why,
                Ok((peer, who)) => {
                    let why = tokio::select! {
                        biased;
                        why = peer.ended() => why,
                        done = work(&peer, &who) => if let Err(why) = done { why } else { return Ok(()) },
                    };
                    peer.close(Code::Offline.because("the client is starting over"));
                    why
                }
            };
            if matches!(why.code, Code::BadCredentials | Code::Conflict) {
                return Err(why);
            }
            if started.elapsed() > LONGEST_PAUSE {
                (pause, said) = (Duration::ZERO, None);
            }
            if said.replace(why.clone()) != Some(why.clone()) {
                say(format!("{why}; trying again"));
            }
            // At random, so that a hub that restarts does not meet all of its devices at once.
            pause = (pause * 2).clamp(Duration::from_millis(200), LONGEST_PAUSE);
            let [chance] = pinfold_ledger::Bytes::random()?.0;
            tokio::time::sleep(pause.mul_f32(0.5 + f32::from(chance) / 512.0)).await;
        }
    }
}
