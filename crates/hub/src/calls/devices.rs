//! The register of devices, and handing a call to one.

use std::rc::Rc;

use pinfold_policy::{Capability, Role};
use serde_json::{Value, json};

use super::objects::users_of_device;
use super::table::Spec;
use super::{Call, HUB, accounts, config, done, tokens};
use crate::identity::{NewToken, capabilities};
use crate::server::{Hub, Scope, live_since};
use crate::store::{Row, Store, now, sql};
use crate::{Code, Result};

/// The names of the hubs' own ledgers start with this.
pub const HUB_MARK: &str = "hub-";

pub struct Device {
    pub owner: u32,
    pub groups: Vec<String>,
    pub implements: Vec<Capability>,
    /// The live hub that it is attached to, and its session there.
    pub attached: Option<(String, i64)>,
    /// The layers by which the hub tightens its policy.
    pub policies: Vec<String>,
}

impl Device {
    pub async fn load(store: &Store, name: &str) -> Result<Option<Rc<Self>>> {
        let found = sql!(
            store,
            "SELECT devices.*, hubs.id AS live FROM devices \
             LEFT JOIN hubs ON hubs.id = hub AND hubs.seen_at > $2 WHERE name = $1",
            name,
            live_since(),
        )?;
        let Some(row) = found.first() else { return Ok(None) };
        Ok(Some(Rc::new(Self {
            owner: row.uid("owner"),
            groups: row.words("groups"),
            implements: capabilities(row.words("implements"))?,
            attached: row.maybe_text("live").map(|hub| (hub.into(), row.int("session"))),
            policies: config::policies(store, row.uid("owner")).await?,
        })))
    }
}

/// A device that is attached here is known without asking the database.
pub async fn find(hub: &Hub, name: &str) -> Result<Option<Rc<Device>>> {
    match hub.attached(name) {
        Some((_, device)) => Ok(Some(device)),
        None => Box::pin(Device::load(&hub.store, name)).await,
    }
}

pub async fn route(spec: &Spec, mut call: Call) -> Result<Value> {
    let name: String = call.args.take("target")?;
    let device = find(call.hub, &name).await?.ok_or_else(|| call.missing())?;
    let offline = || Code::Offline.because(format!("{name} is offline, so the call did not run"));
    let (hub, _) = device.attached.as_ref().ok_or_else(offline)?;
    if !device.implements.iter().any(|offered| offered.covers(&spec.name)) {
        return Err(Code::Forbidden.because(format!("{name} does not offer {}", spec.name)));
    }
    let principal = &call.who.principal;
    let by = json!({ "user": principal.name, "role": principal.role, "token": call.who.token });
    let mut order = json!({ "by": by, "policies": device.policies });
    order.as_object_mut().map(|order| order.insert("arguments".into(), call.args.0.into()));
    call.hub.send(hub, name, &spec.name, order).await
}

/// Adding a device again gives it a new token in place of its others, as when the machine is set up anew.
pub async fn add(call: Call) -> Result<Value> {
    let name = call.args.new_name("device")?;
    if name == HUB || name.starts_with(HUB_MARK) {
        return Err(
            Code::Invalid.because(format!("names like {name} are the hub's own; choose another"))
        );
    }
    let kept = tokens::narrowed(&call)?;
    let (low, high) = call.scope();
    let db = call.hub.store.begin().await?;
    let added = sql!(
        db,
        "INSERT INTO devices (name, owner, groups, implements, created_at) VALUES ($1, $2, '', '', $3) \
         ON CONFLICT (name) DO UPDATE SET hub = NULL WHERE devices.owner BETWEEN $4 AND $5 RETURNING owner",
        name,
        call.uid(),
        now(),
        low,
        high,
    )?;
    let owner = added
        .first()
        .ok_or_else(|| Code::Conflict.because(format!("{name} is taken")))?
        .uid("owner");
    sql!(db, "DELETE FROM tokens WHERE owner = $1 AND device = $2", owner, name)?;
    let role = Role::Driver;
    let device = Some(name);
    let capabilities = kept.as_deref();
    let new = NewToken {
        owner,
        role,
        label: "device",
        capabilities,
        device,
        is_login: false,
        expires_at: None,
    };
    let token = new.mint(&db).await?;
    call.hub.commit(db, Scope::Device(name.into())).await?;
    Ok(tokens::shown_once(&token))
}

pub async fn list(call: Call) -> Result<Value> {
    let (low, high) = call.scope();
    let mut devices = sql!(
        call.hub.store,
        "SELECT devices.name, owner, users.name AS \"user\", devices.groups, implements, platform, version, \
         devices.seen_at, hubs.id IS NOT NULL AS is_online FROM devices JOIN users ON uid = owner \
         LEFT JOIN hubs ON hubs.id = hub AND hubs.seen_at > $3 \
         WHERE owner BETWEEN $1 AND $2 OR devices.groups <> '' ORDER BY devices.name",
        low,
        high,
        live_since(),
    )?;
    devices.retain(|row: &Row| call.holds(&users_of_device(row.uid("owner"), row.words("groups"))));
    devices.truncate(9000);
    Ok(devices.into())
}

pub async fn share(call: Call) -> Result<Value> {
    let name = call.args.text("device");
    let db = call.hub.store.begin_alone().await?;
    let groups = accounts::existing_groups(&db, call.args.words("groups")).await?;
    let shared =
        sql!(db, "UPDATE devices SET groups = $2 WHERE name = $1 RETURNING name", name, &groups)?;
    shared.first().ok_or_else(|| call.missing())?;
    call.hub.commit(db, Scope::Device(name.into())).await?;
    done(format!("{name} is shared with {}", if groups.is_empty() { "no group" } else { &groups }))
}

pub async fn remove(call: Call) -> Result<Value> {
    let name = call.args.text("device");
    let db = call.hub.store.begin().await?;
    let removed = sql!(db, "DELETE FROM devices WHERE name = $1 RETURNING owner", name)?;
    let owner = removed.first().ok_or_else(|| call.missing())?.uid("owner");
    sql!(db, "DELETE FROM tokens WHERE owner = $1 AND device = $2", owner, name)?;
    sql!(db, "DELETE FROM asks WHERE device = $1", name)?;
    call.hub.commit(db, Scope::Device(name.into())).await?;
    done(format!("removed {name}"))
}
