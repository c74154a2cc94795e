//! Users and groups, and the first account.

use pinfold_ledger::{Event, Kind};
use pinfold_policy::ROOT_GROUP;
use pinfold_policy::text::{UnknownWord, visible};
use serde_json::Value;

use super::arguments::{Group, Name, NewPassword, NewUser, User, UserGroups};
use super::table::{check_known, check_name};
use super::{Call, done};
use crate::identity::{DEFAULT_GROUPS, USERS_GROUP, as_words, capabilities, code_digest, password};
use crate::state::{Hub, Scope};
use crate::store::tables::{PACKAGES, uid_of};
use crate::store::{Connection, now, sql};
use crate::{Code, Failure, Result};

/// The user that a call names, or else its caller.
pub async fn subject(call: &Call, user: Option<&str>) -> Result<u32> {
    let Some(name) = user else { return Ok(call.uid()) };
    let unknown = || Code::NotFound.because(format!("there is no user `{}`", visible(name)));
    uid_of(&call.hub.store, name).await?.ok_or_else(unknown)
}

/// Checks that each group exists, and gives the list as it is stored.
pub async fn existing_groups(db: &Connection<'_>, mut groups: Vec<String>) -> Result<String> {
    let known: Vec<String> = sql!(db, "SELECT name FROM teams ORDER BY name")?.values()?;
    if let Some(unknown) = groups.iter().find(|group| !known.contains(group)) {
        return Err(UnknownWord::new(
            "group",
            unknown,
            &Vec::from_iter(known.iter().map(String::as_str)),
        )
        .into());
    }
    groups.sort_unstable();
    groups.dedup();
    Ok(groups.join(" "))
}

/// Makes the first account, which is in the group root, for whoever has a code that a hub printed.
pub async fn set_up(hub: &Hub, code: &str, name: &str, password: &str) -> Result<()> {
    let code = code_digest(code);
    let is_good =
        "SELECT 1 FROM codes WHERE hash = $1 AND adapter = '' AND NOT EXISTS (SELECT 1 FROM users)";
    if sql!(hub.store, is_good, &code)?.is_empty() {
        return Err(Failure::bad_credentials());
    }
    check_name(name)?;
    let hash = password::hash(password).await?;

    let db = hub.store.begin_alone().await?;
    if sql!(db, is_good, &code)?.is_empty() {
        return Err(Failure::bad_credentials());
    }
    sql!(db, "DELETE FROM codes")?;
    for (group, capabilities) in DEFAULT_GROUPS {
        sql!(db, "INSERT INTO teams VALUES ($1, $2)", group, capabilities)?;
    }
    insert(&db, name, vec![ROOT_GROUP.into()], hash).await?;
    hub.record(Event::new(Kind::Admin, "sys.setup", format!("{name} is the first user"))).await?;
    db.commit().await
}

async fn insert(
    db: &Connection<'_>,
    name: &str,
    mut groups: Vec<String>,
    hash: String,
) -> Result<u32> {
    groups.push(USERS_GROUP.into());
    let taken =
        || Code::Conflict.because(format!("the name {name} is taken, or was; choose another"));
    if name == PACKAGES {
        return Err(taken());
    }
    let added = sql!(
        db,
        "INSERT INTO users VALUES ((SELECT COALESCE(max(uid), 999) + 1 FROM users), $1, $2, $3, $4) \
         ON CONFLICT DO NOTHING RETURNING uid",
        name,
        existing_groups(db, groups).await?,
        hash,
        now(),
    )?;
    added.value()?.ok_or_else(taken)
}

pub async fn create(call: Call) -> Result<Value> {
    let NewUser { name, groups, password } = call.args.read()?;
    check_name(&name)?;
    let hash = password::hash(&password).await?;
    let db = call.hub.store.begin_alone().await?;
    let uid = insert(&db, &name, groups.0, hash).await?;
    db.commit().await?;
    done(format!("added {name}, with uid {uid}"))
}

pub async fn list(call: Call) -> Result<Value> {
    let all =
        "SELECT uid, name, groups, created_at FROM users WHERE password IS NOT NULL ORDER BY uid";
    Ok(sql!(call.hub.store, all)?.into())
}

pub async fn set_groups(call: Call) -> Result<Value> {
    let UserGroups { user, groups } = call.args.read()?;
    let uid = subject(&call, Some(&user)).await?;
    let db = call.hub.store.begin_alone().await?;
    let groups = existing_groups(&db, groups.0).await?;
    sql!(db, "UPDATE users SET groups = $2 WHERE uid = $1", uid, &groups)?;
    keep_a_root(&db).await?;
    call.hub.commit(db, Scope::User(uid)).await?;
    done(format!("{user} is in: {groups}"))
}

pub async fn set_password(call: Call) -> Result<Value> {
    let NewPassword { user, current, password } = call.args.read()?;
    call.hub.check_password(&call.who.principal.name, &current, None).await?;
    let uid = subject(&call, user.as_deref()).await?;
    let hash = password::hash(&password).await?;
    let db = call.hub.store.begin().await?;
    sql!(db, "UPDATE users SET password = $2 WHERE uid = $1 AND password IS NOT NULL", uid, hash)?;
    // The connection that asks stays, so that it hears the answer.
    sql!(
        db,
        "UPDATE tokens SET revoked_at = $2 WHERE owner = $1 AND is_login = 1 AND revoked_at IS NULL AND prefix <> $3",
        uid,
        now(),
        call.who.token.as_deref().unwrap_or_default(),
    )?;
    call.hub.commit(db, Scope::User(uid)).await?;
    done("changed the password, and ended the other logins made with the old one")
}

/// The row stays, so that neither the name nor the uid ever means someone else.
pub async fn remove(call: Call) -> Result<Value> {
    let User { user } = call.args.read()?;
    let uid = subject(&call, Some(&user)).await?;
    let db = call.hub.store.begin_alone().await?;
    sql!(db, "UPDATE users SET password = NULL, groups = '' WHERE uid = $1", uid)?;
    keep_a_root(&db).await?;
    for table in ["tokens", "devices", "asks", "links", "oauth", "servers"] {
        sql!(db, &format!("DELETE FROM {table} WHERE owner = $1"), uid)?;
    }
    call.hub.commit(db, Scope::User(uid)).await?;
    done(format!("removed {user}"))
}

/// Whether a table has a row whose list of groups holds this one.
async fn is_used(db: &Connection<'_>, table: &str, column: &str, group: &str) -> Result<bool> {
    let lists: Vec<String> =
        sql!(db, &format!("SELECT DISTINCT {column} FROM {table}"))?.values()?;
    Ok(lists.iter().flat_map(|list| list.split(' ')).any(|word| word == group))
}

async fn keep_a_root(db: &Connection<'_>) -> Result<()> {
    if is_used(db, "users", "groups", ROOT_GROUP).await? {
        return Ok(());
    }
    Err(Code::Conflict
        .because("that would leave nobody in the group root; put another user there first"))
}

pub async fn list_groups(call: Call) -> Result<Value> {
    Ok(sql!(call.hub.store, "SELECT * FROM teams ORDER BY name")?.into())
}

pub async fn set_group(call: Call) -> Result<Value> {
    let Group { name, capabilities: granted } = call.args.read()?;
    check_name(&name)?;
    let granted = capabilities(granted.0)?;
    if name == ROOT_GROUP {
        return Err(Code::Conflict.because("the group root always has *"));
    }
    check_known(&granted)?;
    let db = call.hub.store.begin().await?;
    sql!(
        db,
        "INSERT INTO teams VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET capabilities = $2",
        &name,
        as_words(&granted)
    )?;
    call.hub.commit(db, Scope::All).await?;
    done(format!("set the group {name}"))
}

pub async fn remove_group(call: Call) -> Result<Value> {
    let Name { name } = call.args.read()?;
    let db = call.hub.store.begin_alone().await?;
    if DEFAULT_GROUPS.iter().any(|(group, _)| *group == name) {
        return Err(Code::Conflict.because(format!("the group {name} is built in")));
    }
    // A later group of the same name would inherit whatever still names it.
    for (table, column) in [("users", "groups"), ("devices", "groups"), ("files", "team")] {
        if is_used(&db, table, column, &name).await? {
            return Err(Code::Conflict.because(format!("some {table} still have the group {name}")));
        }
    }
    sql!(db, "DELETE FROM teams WHERE name = $1", existing_groups(&db, vec![name.clone()]).await?)?;
    db.commit().await?;
    done(format!("removed the group {name}"))
}
