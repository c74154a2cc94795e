//! Logging in: trading a password for a token, and a token for a session.

use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use pinfold_plumbing::token::digest;
use pinfold_policy::Role;

use crate::calls::accounts;
use crate::calls::table::CALLS;
use crate::identity::{Identity, NewToken, as_words, capabilities};
use crate::state::{Device, Hub, Scope, Session};
use crate::store::{now, sql};
use crate::wire::{Greeting, Peer};
use crate::{Code, Failure, Result};

/// Returns a new token. With a set-up code, it makes the first account before that.
pub async fn with_password(
    hub: &Hub,
    greeting: &Greeting,
    from: IpAddr,
    label: &str,
    life: Duration,
) -> Result<String> {
    let Greeting { user, password, code, .. } = greeting;
    if let Some(code) = code {
        accounts::set_up(hub, code, user, password).await?;
    } else if !hub.store.has_accounts().await? {
        return Err(Code::NotSetUp
            .because("this hub has no account yet; use the set-up code that it printed"));
    }
    let new = NewToken {
        owner: hub.check_password(user, password, Some(from)).await?,
        role: Role::User,
        label,
        capabilities: None,
        device: None,
        is_login: true,
        expires_at: Some(now() + life.as_secs().cast_signed() * 1000),
    };
    let db = hub.store.begin().await?;
    let token = new.mint(&db).await?;
    db.commit().await?;
    Ok(token)
}

/// A session for the holder of a token, which is in none of the hub's lists yet.
pub async fn with_token(
    hub: &Hub,
    peer: Rc<Peer>,
    token: &str,
    role: Option<Role>,
) -> Result<Rc<Session>> {
    let digest = digest(token);
    let who = Identity::by_token(&hub.store, &digest, role == Some(Role::Agent)).await?;
    if role.is_some_and(|role| role != who.principal.role) {
        return Err(Failure::bad_credentials());
    }
    Ok(Session::new(i64::from_ne_bytes(pinfold_plumbing::random()?), peer, digest, who))
}

/// If the session is a device's that offers calls, makes it the one that takes them, in place of any other.
pub async fn attach(hub: &Hub, session: &Rc<Session>, greeting: &Greeting) -> Result<()> {
    let who = session.who();
    let Some(name) = &who.device else { return Ok(()) };
    let Some(offered) = &greeting.implements else { return Ok(()) };
    let offered = capabilities(offered.split([',', ' ']).filter(|word| !word.is_empty()))?;
    let routable = CALLS.iter().filter(|spec| spec.tool.is_some()).map(|spec| spec.name.as_str());
    let kept =
        routable.filter(|call| who.principal.can(call) && offered.iter().any(|it| it.covers(call)));
    let short = |text: &Option<String>| text.as_ref().map(|text| format!("{text:.64}"));
    let previous = Device::load(&hub.store, name).await?.ok_or_else(Failure::bad_credentials)?;
    let db = hub.store.begin().await?;
    sql!(
        db,
        "UPDATE devices SET hub = $2, session = $3, implements = $4, platform = $5, version = $6, seen_at = $7 WHERE name = $1",
        name,
        &hub.id,
        session.id,
        as_words(&capabilities(kept)?),
        short(&greeting.platform),
        short(&greeting.version),
        now(),
    )?;
    let is_moving = previous.attached.as_ref().is_some_and(|(other, _)| *other != hub.id);
    hub.commit(db, if is_moving { Scope::Device(name.into()) } else { Scope::Nobody }).await?;
    hub.sessions.attach(&hub.store, name, session).await
}
