//! The register of devices, and handing a call to one.

use pinfold_policy::Role;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::arguments::{Device, DeviceGroups};
use super::objects::users_of_device;
use super::table::{Spec, check_name};
use super::{Call, HUB, accounts, done, tokens};
use crate::identity::NewToken;
use crate::state::Scope;
use crate::store::tables::live_since;
use crate::store::{now, sql, words};
use crate::{Code, Result};

/// The names of the hubs' own ledgers start with this.
pub const HUB_MARK: &str = "hub-";

/// Who may use a device.
#[derive(Deserialize)]
struct Sharing {
    owner: u32,
    #[serde(deserialize_with = "words")]
    groups: Vec<String>,
}

pub async fn route(spec: &Spec, mut call: Call) -> Result<Value> {
    let name = call.args.required("target")?.to_owned();
    call.args.0.remove("target");
    let device = call.hub.device(&name).await?.ok_or_else(|| call.missing())?;
    let offline = || Code::Offline.because(format!("{name} is offline, so the call did not run"));
    let (hub, _) = device.attached.as_ref().ok_or_else(offline)?;
    if !device.implements.iter().any(|offered| offered.covers(&spec.name)) {
        return Err(Code::Forbidden.because(format!("{name} does not offer {}", spec.name)));
    }
    let principal = &call.who.principal;
    let by = json!({ "user": principal.name, "role": principal.role, "token": call.who.token });
    let routed = Map::from_iter([
        ("by".into(), by),
        ("policies".into(), json!(device.policies)),
        ("arguments".into(), call.args.0.into()),
    ]);
    call.hub.send(hub, name, &spec.name, routed.into()).await
}

/// Adding a device again gives it a new token in place of its others, as when the machine is set up anew.
pub async fn add(call: Call) -> Result<Value> {
    let Device { device: name } = &call.args.read()?;
    check_name(name)?;
    if name == HUB || name.starts_with(HUB_MARK) {
        return Err(
            Code::Invalid.because(format!("names like {name} are the hub's own; choose another"))
        );
    }
    let kept = tokens::narrowed(&call, Vec::new())?;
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
    let owner = added.value()?.ok_or_else(|| Code::Conflict.because(format!("{name} is taken")))?;
    sql!(db, "DELETE FROM tokens WHERE owner = $1 AND device = $2", owner, name)?;
    let new = NewToken {
        owner,
        role: Role::Driver,
        label: "device",
        capabilities: kept.as_deref(),
        device: Some(name),
        is_login: false,
        expires_at: None,
    };
    let token = new.mint(&db).await?;
    call.hub.commit(db, Scope::Device(name.into())).await?;
    Ok(tokens::shown_once(&token))
}

pub async fn list(call: Call) -> Result<Value> {
    let (low, high) = call.scope();
    let devices = sql!(
        call.hub.store,
        "SELECT devices.name, owner, users.name AS \"user\", devices.groups, implements, platform, version, \
         devices.seen_at, hubs.id IS NOT NULL AS is_online FROM devices JOIN users ON uid = owner \
         LEFT JOIN hubs ON hubs.id = hub AND hubs.seen_at > $3 \
         WHERE owner BETWEEN $1 AND $2 OR devices.groups <> '' ORDER BY devices.name",
        low,
        high,
        live_since(),
    )?;
    let mut usable = Vec::new();
    for row in devices.0 {
        let Sharing { owner, groups } = row.read()?;
        if call.holds(&users_of_device(owner, groups)) {
            usable.push(row);
        }
    }
    usable.truncate(9000);
    Ok(usable.into())
}

pub async fn share(call: Call) -> Result<Value> {
    let DeviceGroups { device, groups } = call.args.read()?;
    let name = &device;
    let db = call.hub.store.begin_alone().await?;
    let groups = accounts::existing_groups(&db, groups.0).await?;
    let shared =
        sql!(db, "UPDATE devices SET groups = $2 WHERE name = $1 RETURNING name", name, &groups)?;
    call.require(&shared)?;
    call.hub.commit(db, Scope::Device(name.into())).await?;
    done(format!("{name} is shared with {}", if groups.is_empty() { "no group" } else { &groups }))
}

pub async fn remove(call: Call) -> Result<Value> {
    let Device { device: name } = &call.args.read()?;
    let db = call.hub.store.begin().await?;
    let removed = sql!(db, "DELETE FROM devices WHERE name = $1 RETURNING owner", name)?;
    let owner: u32 = removed.value()?.ok_or_else(|| call.missing())?;
    sql!(db, "DELETE FROM tokens WHERE owner = $1 AND device = $2", owner, name)?;
    sql!(db, "DELETE FROM asks WHERE device = $1", name)?;
    call.hub.commit(db, Scope::Device(name.into())).await?;
    done(format!("removed {name}"))
}
