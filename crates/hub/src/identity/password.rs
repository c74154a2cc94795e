//! Passwords: Argon2id, a few at a time, behind the throttle.

use std::net::IpAddr;

use argon2::{Algorithm, Argon2, Params, Version};
use pinfold_ledger::{Bytes, Event, Kind};
use pinfold_plumbing::random;
use pinfold_plumbing::token::digest;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Semaphore;

use super::throttle;
use crate::store::{Json, Store, sql};
use crate::{Code, Failure, Result};

const SHORTEST: usize = 10;
/// Over 32 MB, which the allocator always maps afresh and gives back.
const MEMORY_KIB: u32 = 46 * 1024;
const PASSES: u32 = 1;

/// Hashing takes one core and one block of memory at most, so that logins cannot starve calls.
static HASHING: Semaphore = Semaphore::const_new(1);
static QUEUE: Semaphore = Semaphore::const_new(32);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Stored {
    argon2id_kib: u32,
    passes: u32,
    salt: Bytes<16>,
    hash: Bytes<32>,
}

#[derive(Deserialize)]
struct Account {
    uid: u32,
    password: Json<Stored>,
}

impl Stored {
    fn blank() -> Result<Self> {
        Ok(Self {
            argon2id_kib: MEMORY_KIB,
            passes: PASSES,
            salt: Bytes(random()?),
            hash: Bytes(random()?),
        })
    }

    async fn derive(self, password: &str) -> Result<Bytes<32>> {
        let busy =
            |_| Code::Busy.because("the hub is checking many passwords; try again in a moment");
        let turn = (QUEUE.try_acquire().map_err(busy)?, HASHING.acquire().await);
        let password = password.to_owned();
        let derive = move || {
            let _turn = turn;
            let mut hash = [0; 32];
            let params = Params::new(self.argon2id_kib, self.passes, 1, None)?;
            Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
                .hash_password_into(password.as_bytes(), &self.salt.0, &mut hash)
                .map(|()| Bytes(hash))
        };
        tokio::task::spawn_blocking(derive)
            .await?
            .map_err(Code::Unavailable.cannot("hash a password"))
    }
}

/// What is stored of a new password.
pub async fn hash(password: &str) -> Result<String> {
    if password.chars().count() < SHORTEST || password.starts_with(super::TOKEN_MARK) {
        let why = format!(
            "a password needs at least {SHORTEST} characters, and cannot look like a token"
        );
        return Err(Code::Invalid.because(why));
    }
    let blank = Stored::blank()?;
    Ok(serde_json::to_string(&Stored { hash: blank.derive(password).await?, ..blank })?)
}

/// The uid of the user with this name and password. An unknown name takes as long, and is throttled alike.
pub async fn check(
    store: &Store,
    name: &str,
    password: &str,
    from: Option<IpAddr>,
    record: impl AsyncFnOnce(Event) -> Result<()>,
) -> Result<u32> {
    let name = name.trim().to_lowercase();
    let who = digest(&name);
    let place = from.map(|from| from.to_string()).unwrap_or_default();
    // The wider limits come last, so that one address cannot lock a user out of the others.
    let limits = [
        (format!("login {who} {place}"), 5),
        (format!("from {place}"), 30),
        (format!("login {who}"), 100),
    ];
    throttle::spend(store, &limits).await?;

    let user: Option<Account> =
        sql!(store, "SELECT * FROM users WHERE name = $1 AND password IS NOT NULL", &name)?
            .first()?;
    let stored = user.as_ref().map_or_else(Stored::blank, |user| Ok(user.password.0))?;
    let is_right =
        digest(&stored.derive(password).await?.to_string()) == digest(&stored.hash.to_string());
    // People type passwords where names belong, so only a real name is recorded.
    let known = if user.is_some() { &name } else { "an unknown user" };
    let event = Event::new(Kind::Decision, "sys.connect", format!("{known}: a password"));
    record(event.verdict(if is_right { "allow" } else { "deny" }).detail(&json!({ "from": from })))
        .await?;
    let user = user.filter(|_| is_right).ok_or_else(Failure::bad_credentials)?;
    throttle::refund(store, &limits).await?;
    Ok(user.uid)
}
