//! A saved login, and connecting with it.

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use pinfold_policy::Dirs;
use pinfold_policy::text::visible_path;
use pinfold_supervisor::say;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::private_file::read_private;
use crate::wire::{Description, Endpoint, Greeting, Incoming, PROTOCOL, Peer, client};
use crate::{Code, Result};

const FORMAT: u32 = 1;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// A person's login, and this machine's own as a device.
#[derive(Clone, Copy)]
pub enum Saved {
    Person,
    Device,
}

/// What a client needs to connect to a hub.
#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    version: u32,
    /// Its URL.
    pub hub: String,
    /// Empty until a password has been traded for one.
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
        let line = serde_json::to_string(login)? + "\n";
        Ok(pinfold_plumbing::replace_file(&self.path()?, line.as_bytes(), None)?)
    }

    pub fn forget(self) -> Result<()> {
        Ok(fs::remove_file(self.path()?)?)
    }
}

impl Login {
    /// Fails if `hub` is no URL that a credential may be sent to.
    pub fn new(hub: &str, token: String, authorities: Option<String>) -> Result<Self> {
        Ok(Self { version: FORMAT, hub: Endpoint::parse(hub)?.to_string(), token, authorities })
    }

    /// Logs in with `greeting`, and gives the connection and who the hub says that this is.
    pub async fn connect(
        &self,
        greeting: Greeting,
        mut on_call: impl FnMut(Rc<Peer>, Incoming) + 'static,
    ) -> Result<(Rc<Peer>, Description)> {
        let client = client(self.authorities.as_deref())?;
        let (peer, driver) = Endpoint::parse(&self.hub)?.websocket(&client).await?;
        let own = Rc::clone(&peer);
        tokio::task::spawn_local(driver.run(move |call| on_call(Rc::clone(&own), call)));
        let greeting = Greeting { protocol: PROTOCOL, token: Some(self.token.clone()), ..greeting };
        let call = if greeting.code.is_some() { "sys.setup" } else { "sys.connect" };
        let who =
            peer.call(call, json!(greeting)).await.map_err(|why| peer.ending().unwrap_or(why))?;
        Ok((peer, serde_json::from_value(who)?))
    }

    /// Does `work` on one connection after another, until it is done or the hub turns this login away.
    pub async fn stay_connected(
        &self,
        greeting: Greeting,
        on_call: impl Fn(Rc<Peer>, Incoming) + Clone + 'static,
        work: impl AsyncFn(&Peer, &Description) -> Result<()>,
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
                pause = Duration::ZERO;
                said = None;
            }
            if said.replace(why.clone()) != Some(why.clone()) {
                say(format!("{why}; trying again"));
            }
            // At random, so that a hub that restarts does not meet all of its devices at once.
            pause = (pause * 2).clamp(Duration::from_millis(200), LONGEST_PAUSE);
            let [chance] = pinfold_plumbing::random()?;
            tokio::time::sleep(pause.mul_f32(0.5 + f32::from(chance) / 512.0)).await;
        }
    }
}
