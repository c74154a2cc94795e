//! Users and groups. They are read from /etc, so that no name service is loaded into the daemon.

use std::time::{Duration, Instant};

use super::command;
use crate::Error;

#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub comment: String,
    pub home: String,
    pub shell: String,
}

#[derive(Clone, Debug)]
pub struct Group {
    pub name: String,
    pub gid: u32,
    pub members: Vec<String>,
}

/// The lines of one of the colon-separated files, as fields.
pub fn table(path: &str) -> Result<Vec<Vec<String>>, Error> {
    Ok(rows(&String::from_utf8_lossy(&std::fs::read(path).map_err(Error::at(path))?)))
}

fn rows(text: &str) -> Vec<Vec<String>> {
    text.lines().map(|line| line.split(':').map(str::to_owned).collect()).collect()
}

fn user(fields: Vec<String>) -> Option<User> {
    let [name, _, uid, gid, comment, home, shell] = fields.try_into().ok()?;
    Some(User { name, uid: uid.parse().ok()?, gid: gid.parse().ok()?, comment, home, shell })
}

pub fn users() -> Result<Vec<User>, Error> {
    Ok(table("/etc/passwd")?.into_iter().filter_map(user).collect())
}

pub fn groups() -> Result<Vec<Group>, Error> {
    let group = |fields: Vec<String>| {
        let [name, _, gid, members] = fields.try_into().ok()?;
        let members = members.split_terminator(',').map(str::to_owned).collect();
        Some(Group { name, gid: gid.parse().ok()?, members })
    };
    Ok(table("/etc/group")?.into_iter().filter_map(group).collect())
}

/// The account with this id, whether it is local or from a directory service.
pub fn by_uid(uid: u32) -> Result<Option<User>, Error> {
    if let Some(local) = users()?.into_iter().find(|user| user.uid == uid) {
        return Ok(Some(local));
    }
    let argv = ["getent".into(), "passwd".into(), uid.to_string()];
    let found = command::run(&argv, None, Instant::now() + Duration::from_secs(10))?;
    Ok(rows(&found.stdout).into_iter().find_map(user))
}
