//! The hub's own files, each with an owner, a group and a mode. Directories exist only through what is in them.
//!
//! Results have the form of a guarded tool's, so that a caller treats `hub` like any other target.

use std::collections::BTreeSet;
use std::path::Path;

use pinfold_policy::Pattern;
use serde::Deserialize;
use serde_bytes::ByteBuf;
use serde_json::{Value, json};

use super::arguments::{Directory, File, FileContent, FileEdit, FileLines, FileMode, FileSearch};
use super::objects::readers_of_file;
use super::paths::{VIEW_TOPS, home_of, is_in_view, resolve};
use super::{Call, accounts, done, views};
use crate::identity::USERS_GROUP;
use crate::store::tables::uid_of;
use crate::store::{Connection, Rows, now, sql};
use crate::{Code, Result};

const LARGEST_FILE: usize = 4 << 20;
const BYTES_A_USER: i64 = 256 << 20;
const FILES_A_USER: i64 = 10_000;
const NEW_MODE: i64 = 0o600;
const MOST_LINES: usize = 1000;

#[derive(Deserialize)]
struct Listed {
    path: String,
    user_name: String,
    team: String,
    mode: i64,
    size: i64,
}

#[derive(Deserialize)]
struct Usage {
    files: i64,
    bytes: i64,
}

fn text(text: impl Into<String>) -> Result<Value> {
    Ok(json!({ "content": [{ "type": "text", "text": text.into() }] }))
}

fn lines(lines: impl IntoIterator<Item = String>) -> Result<Value> {
    let mut lines = lines.into_iter();
    let kept: String = lines.by_ref().take(MOST_LINES).map(|line| line + "\n").collect();
    text(kept + lines.next().map_or("", |_| "[more are not shown]\n"))
}

async fn content(call: &Call, path: &str) -> Result<String> {
    if is_in_view(path) {
        return views::under(call, path).await?.remove(path).ok_or_else(|| call.missing());
    }
    let file = sql!(call.hub.store, "SELECT content FROM files WHERE path = $1", path)?;
    let content: ByteBuf = file.value()?.ok_or_else(|| call.missing())?;
    Ok(String::from_utf8_lossy(&content).into())
}

pub async fn read(call: Call) -> Result<Value> {
    let FileLines { path, offset, limit } = call.args.read()?;
    let whole = content(&call, &resolve(&call.who, &path)?).await?;
    let wanted = whole.split_inclusive('\n').skip(offset.unwrap_or(1).saturating_sub(1));
    text(wanted.take(limit.unwrap_or(usize::MAX)).collect::<String>())
}

pub async fn write(call: Call) -> Result<Value> {
    let FileContent { path, content } = call.args.read()?;
    let path = resolve(&call.who, &path)?;
    if is_in_view(&path) {
        return Err(Code::Forbidden.because(format!("{path} is a read-only view")));
    }
    let owner = match home_of(&path) {
        Some(name) => uid_of(&call.hub.store, name).await?,
        None => None,
    };
    let db = call.hub.store.begin().await?;
    let mut clashes =
        sql!(db, "SELECT 1 FROM files WHERE path > $1 || '/' AND path < $1 || '0' LIMIT 1", &path)?
            .0;
    for above in Path::new(&path).ancestors().skip(1) {
        clashes.extend(sql!(db, "SELECT 1 FROM files WHERE path = $1", above.to_str())?.0);
    }
    if !clashes.is_empty()
        || ["/", "/home"].contains(&&*path)
        || Path::new(&path).parent() == Some("/home".as_ref())
    {
        return Err(Code::Conflict.because(format!("{path} is a directory, or lies under a file")));
    }
    let stored = sql!(
        db,
        "INSERT INTO files VALUES ($1, $2, $3, $7, $4, $5, $6) \
         ON CONFLICT (path) DO UPDATE SET size = $4, modified_at = $5, content = $6 RETURNING owner",
        &path,
        owner.unwrap_or(call.uid()),
        USERS_GROUP,
        content.len(),
        now(),
        bounded(&content)?,
        NEW_MODE,
    )?;
    commit_within_quota(db, &stored).await?;
    text(format!("Wrote {path}.\n"))
}

fn bounded(content: &str) -> Result<Vec<u8>> {
    if content.len() > LARGEST_FILE {
        return Err(Code::TooLarge
            .because("a file on the hub is at most 4 MB; keep larger ones in a repository"));
    }
    Ok(content.into())
}

async fn commit_within_quota(db: Connection<'_>, stored: &Rows) -> Result<()> {
    let changed = || Code::Conflict.because("the file changed meanwhile; read it again");
    let usage =
        "SELECT count(*) AS files, CAST(sum(size) AS BIGINT) AS bytes FROM files WHERE owner = $1";
    let owner: u32 = stored.value()?.ok_or_else(changed)?;
    let used: Option<Usage> = sql!(db, usage, owner)?.first()?;
    if used.is_some_and(|used| used.files > FILES_A_USER || used.bytes > BYTES_A_USER) {
        return Err(
            Code::TooLarge.because("a user keeps at most 10,000 files and 256 MB on the hub")
        );
    }
    db.commit().await
}

pub async fn edit(call: Call) -> Result<Value> {
    let FileEdit { path, old_string: old, new_string: new } = &call.args.read()?;
    let path = resolve(&call.who, path)?;
    let before = content(&call, &path).await?;
    if old.is_empty() || before.matches(old).take(2).count() != 1 {
        return Err(Code::Conflict.because(format!("{path} must hold old_string exactly once")));
    }
    let after = before.replacen(old, new, 1);
    let db = call.hub.store.begin().await?;
    let stored = sql!(
        db,
        "UPDATE files SET size = $3, modified_at = $4, content = $5 WHERE path = $1 AND content = $2 RETURNING owner",
        &path,
        before.into_bytes(),
        after.len(),
        now(),
        bounded(&after)?,
    )?;
    commit_within_quota(db, &stored).await?;
    text(format!("Edited {path}.\n"))
}

pub async fn delete(call: Call) -> Result<Value> {
    let File { path } = call.args.read()?;
    let path = resolve(&call.who, &path)?;
    call.require(&sql!(
        call.hub.store,
        "DELETE FROM files WHERE path = $1 RETURNING path",
        &path
    )?)?;
    text(format!("Deleted {path}.\n"))
}

pub async fn chmod(call: Call) -> Result<Value> {
    let FileMode { mode, path, group } = call.args.read()?;
    let mode = i64::from_str_radix(&mode, 8).ok().filter(|mode| (0..=0o777).contains(mode));
    let mode = mode.ok_or_else(|| Code::Invalid.because("write a mode such as 640"))?;
    let path = resolve(&call.who, &path)?;
    let db = call.hub.store.begin_alone().await?;
    accounts::existing_groups(&db, group.iter().cloned().collect()).await?;
    let change =
        "UPDATE files SET mode = $2, team = COALESCE($3, team) WHERE path = $1 RETURNING team";
    let team: String =
        sql!(db, change, &path, mode, group)?.value()?.ok_or_else(|| call.missing())?;
    db.commit().await?;
    done(format!("{path} has the mode {mode:03o} and the group {team}"))
}

/// The path with a slash after it, and the files at or under that path which the caller may read.
async fn readable(call: &Call, path: Option<String>) -> Result<(String, Vec<Listed>)> {
    let top = resolve(&call.who, &path.unwrap_or_default())?.trim_end_matches('/').to_owned();
    let rows = sql!(
        call.hub.store,
        "SELECT path, owner, name AS user_name, team, mode, size FROM files JOIN users ON uid = owner \
         WHERE path = $1 OR (path > $1 || '/' AND path < $1 || '0') ORDER BY path",
        &top,
    )?;
    let mut files = Vec::new();
    for row in rows.0 {
        if call.holds(&readers_of_file(row.read()?)) {
            files.push(row.read()?);
        }
    }
    Ok((top + "/", files))
}

pub async fn list(call: Call) -> Result<Value> {
    let Directory { path } = call.args.read()?;
    let (top, files) = readable(&call, path).await?;
    let viewed = views::under(&call, &top).await?;
    let stored = files.iter().map(|Listed { path, user_name, team, mode, size }| {
        (path.as_str(), format!("  {mode:03o} {user_name}:{team} {size} bytes"))
    });
    let entries = stored.chain(viewed.keys().map(|path| (path.as_str(), String::new()))).map(
        |(path, facts)| {
            let rest = path.strip_prefix(&top).unwrap_or(path);
            match rest.split_once('/').filter(|_| rest != path) {
                Some((directory, _)) => format!("{directory}/"),
                None => format!("{rest}{facts}"),
            }
        },
    );
    let tops = VIEW_TOPS.iter().filter(|_| top == "/").map(|name| format!("{name}/"));
    lines(entries.chain(tops).collect::<BTreeSet<_>>())
}

pub async fn find(call: Call) -> Result<Value> {
    let FileSearch { pattern, path } = call.args.read()?;
    let (top, files) = readable(&call, path).await?;
    let pattern = Pattern::from(pattern.replace("**/", "*"));
    let paths = files
        .iter()
        .map(|file| file.path.clone())
        .chain(views::under(&call, &top).await?.into_keys());
    let fits = |path: &String| {
        [path.strip_prefix(&top), path.rsplit('/').next()]
            .into_iter()
            .flatten()
            .any(|name| pattern.matches(name))
    };
    lines(paths.filter(fits))
}

pub async fn search(call: Call) -> Result<Value> {
    let FileSearch { pattern, path } = call.args.read()?;
    let (top, files) = readable(&call, path).await?;
    let mut found = Vec::new();
    let mut look = |path: &str, text: &str| {
        let holding = (1..).zip(text.lines()).filter(|(_, line)| line.contains(&pattern));
        let room = (MOST_LINES + 1).saturating_sub(found.len());
        found.extend(
            holding
                .take(room)
                .map(|(number, line): (u64, _)| format!("{path}:{number}:{line:.500}")),
        );
    };
    for (path, text) in views::under(&call, &top).await?.iter() {
        look(path, text);
    }
    for Listed { path, .. } in &files {
        look(path, &content(&call, path).await?);
        tokio::task::yield_now().await;
    }
    lines(found)
}
