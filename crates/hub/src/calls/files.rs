//! The hub's own files, each with an owner, a group and a mode. Directories exist only through what is in them.
//!
//! Results have the form of a guarded tool's, so that a caller treats `hub` like any other target.

use std::collections::BTreeSet;
use std::path::Path;

use pinfold_policy::Pattern;
use serde_json::{Value, json};

use super::objects::readers_of_file;
use super::{Call, accounts, done, views};
use crate::identity::{Identity, USERS_GROUP};
use crate::store::{Connection, Row, now, sql};
use crate::{Code, Result};

const LARGEST_FILE: usize = 4 << 20;
const BYTES_A_USER: i64 = 256 << 20;
const FILES_A_USER: i64 = 10_000;
const NEW_MODE: i64 = 0o600;
const MOST_LINES: usize = 1000;

/// An absolute path with no `.` or `..`. A relative one starts in the caller's home.
pub fn resolve(who: &Identity, path: &str) -> Result<String> {
    let mut parts =
        if path.starts_with('/') { Vec::new() } else { vec!["home", &who.principal.name] };
    for part in path.strip_prefix("~/").unwrap_or(if path == "~" { "" } else { path }).split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    if path.len() > 1024 || path.contains(char::is_control) {
        return Err(
            Code::Invalid.because("a path has at most 1,024 bytes, and no control character")
        );
    }
    Ok(format!("/{}", parts.join("/")))
}

/// The user in whose home a path lies.
pub fn home_of(path: &str) -> Option<&str> {
    Some(path.strip_prefix("/home/")?.split_once('/')?.0)
}

fn path(call: &Call) -> Result<String> {
    resolve(&call.who, call.args.text("path"))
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
    if views::holds(path) {
        return views::under(call, path).await?.remove(path).ok_or_else(|| call.missing());
    }
    let file = sql!(call.hub.store, "SELECT content FROM files WHERE path = $1", path)?;
    Ok(String::from_utf8_lossy(file.first().ok_or_else(|| call.missing())?.blob("content")).into())
}

pub async fn read(call: Call) -> Result<Value> {
    let whole = content(&call, &path(&call)?).await?;
    let number = |name| call.args.number(name).and_then(|number| usize::try_from(number).ok());
    let wanted = whole.split_inclusive('\n').skip(number("offset").unwrap_or(1).saturating_sub(1));
    text(wanted.take(number("limit").unwrap_or(usize::MAX)).collect::<String>())
}

pub async fn write(call: Call) -> Result<Value> {
    let path = path(&call)?;
    let content = call.args.text("content");
    if views::holds(&path) {
        return Err(Code::Forbidden.because(format!("{path} is a read-only view")));
    }
    let owner = match home_of(&path) {
        Some(name) => accounts::uid_of(&call.hub.store, name).await?,
        None => None,
    };
    let db = call.hub.store.begin().await?;
    let mut clashes =
        sql!(db, "SELECT 1 FROM files WHERE path > $1 || '/' AND path < $1 || '0' LIMIT 1", &path)?;
    for above in Path::new(&path).ancestors().skip(1) {
        clashes.extend(sql!(db, "SELECT 1 FROM files WHERE path = $1", above.to_str())?);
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
        bounded(content)?,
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

async fn commit_within_quota(db: Connection<'_>, stored: &[Row]) -> Result<()> {
    let changed = || Code::Conflict.because("the file changed meanwhile; read it again");
    let usage =
        "SELECT count(*) AS files, CAST(sum(size) AS BIGINT) AS bytes FROM files WHERE owner = $1";
    let used = sql!(db, usage, stored.first().ok_or_else(changed)?.uid("owner"))?;
    if used.iter().any(|used| used.int("files") > FILES_A_USER || used.int("bytes") > BYTES_A_USER)
    {
        return Err(
            Code::TooLarge.because("a user keeps at most 10,000 files and 256 MB on the hub")
        );
    }
    db.commit().await
}

pub async fn edit(call: Call) -> Result<Value> {
    let path = path(&call)?;
    let old = call.args.text("old_string");
    let before = content(&call, &path).await?;
    if old.is_empty() || before.matches(old).take(2).count() != 1 {
        return Err(Code::Conflict.because(format!("{path} must hold old_string exactly once")));
    }
    let after = before.replacen(old, call.args.text("new_string"), 1);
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
    let path = path(&call)?;
    sql!(call.hub.store, "DELETE FROM files WHERE path = $1 RETURNING path", &path)?
        .pop()
        .ok_or_else(|| call.missing())?;
    text(format!("Deleted {path}.\n"))
}

pub async fn chmod(call: Call) -> Result<Value> {
    let mode = i64::from_str_radix(call.args.text("mode"), 8)
        .ok()
        .filter(|mode| (0..=0o777).contains(mode));
    let mode = mode.ok_or_else(|| Code::Invalid.because("write a mode such as 640"))?;
    let path = path(&call)?;
    let db = call.hub.store.begin_alone().await?;
    let group = call.args.maybe("group");
    accounts::existing_groups(&db, group.into_iter().collect()).await?;
    let change =
        "UPDATE files SET mode = $2, team = COALESCE($3, team) WHERE path = $1 RETURNING team";
    let file = sql!(db, change, &path, mode, group)?.pop().ok_or_else(|| call.missing())?;
    db.commit().await?;
    done(format!("{path} has the mode {mode:03o} and the group {}", file.text("team")))
}

/// The call's path with a slash after it, and the files at or under that path which the caller may read.
async fn readable(call: &Call) -> Result<(String, Vec<Row>)> {
    let top = path(call)?.trim_end_matches('/').to_owned();
    let mut files = sql!(
        call.hub.store,
        "SELECT path, owner, name, team, mode, size FROM files JOIN users ON uid = owner \
         WHERE path = $1 OR (path > $1 || '/' AND path < $1 || '0') ORDER BY path",
        &top,
    )?;
    files.retain(|file| call.holds(&readers_of_file(file)));
    Ok((top + "/", files))
}

pub async fn list(call: Call) -> Result<Value> {
    let (top, files) = readable(&call).await?;
    let viewed = views::under(&call, &top).await?;
    let describe = |file: &Row| {
        format!(
            "  {:03o} {}:{} {} bytes",
            file.int("mode"),
            file.text("name"),
            file.text("team"),
            file.int("size")
        )
    };
    let stored = files.iter().map(|file| (file.text("path"), describe(file)));
    let entries = stored.chain(viewed.keys().map(|path| (path.as_str(), String::new()))).map(
        |(path, facts)| {
            let rest = path.strip_prefix(&top).unwrap_or(path);
            match rest.split_once('/').filter(|_| rest != path) {
                Some((directory, _)) => format!("{directory}/"),
                None => format!("{rest}{facts}"),
            }
        },
    );
    let tops = views::TOPS.iter().filter(|_| top == "/").map(|name| format!("{name}/"));
    lines(entries.chain(tops).collect::<BTreeSet<_>>())
}

pub async fn find(call: Call) -> Result<Value> {
    let (top, files) = readable(&call).await?;
    let pattern = Pattern::from(call.args.text("pattern").replace("**/", "*"));
    let paths = files
        .iter()
        .map(|file| file.text("path").to_owned())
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
    let (top, files) = readable(&call).await?;
    let mut found = Vec::new();
    let mut look = |path: &str, text: &str| {
        let holding =
            (1..).zip(text.lines()).filter(|(_, line)| line.contains(call.args.text("pattern")));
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
    for path in files.iter().map(|file| file.text("path")) {
        look(path, &content(&call, path).await?);
        tokio::task::yield_now().await;
    }
    lines(found)
}
