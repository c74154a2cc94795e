//! Who is calling, on the kernel's word alone.

use std::fs;
use std::os::unix::net::UnixStream;

use serde::Serialize;

use crate::machine::accounts;
use crate::{Error, Role};

#[derive(Clone, Debug, Serialize)]
pub struct Caller {
    pub user: String,
    pub uid: u32,
    pub role: Role,
    /// Whether it is in another user namespace, as everything in a run is.
    #[serde(skip)]
    pub is_confined: bool,
    #[serde(skip)]
    pub run: Option<String>,
}

impl Caller {
    pub fn of(stream: &UnixStream) -> Result<Self, Error> {
        let peer = rustix::net::sockopt::socket_peercred(stream)
            .map_err(|errno| Error::Connection(errno.into()))?;
        let pid = peer.pid.as_raw_nonzero();
        let uid = peer.uid.as_raw();
        // A user can take on any of their subordinate ids and keep their groups. That makes no second person.
        let user = accounts::by_uid(uid)?.ok_or_else(|| Error::NoRole(format!("uid {uid}")))?.name;

        let path = format!("/proc/{pid}/status");
        let status = fs::read(&path).map_err(Error::at(&path))?;
        let status = String::from_utf8_lossy(&status);
        let numbers = |key: &str| -> Vec<u32> {
            let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();
            line.split_whitespace().filter_map(|number| number.parse().ok()).collect()
        };
        // If the pid has been reused, the groups count only as long as they are still this user's.
        if numbers("Uid:") != [uid; 4] {
            return Err(Error::Proof("the calling process has gone, or has changed its user"));
        }
        let gids = [numbers("Groups:"), vec![peer.gid.as_raw()]].concat();
        let groups = accounts::groups()?.into_iter().filter(|group| gids.contains(&group.gid));
        let role = groups.filter_map(|group| Role::of_group(&group.name)).max();
        let role =
            if uid == 0 { Role::Boot } else { role.ok_or_else(|| Error::NoRole(user.clone()))? };

        let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/user")).ok();
        let is_confined = namespace(&pid.to_string()) != namespace("self");
        Ok(Self { user, uid, role, is_confined, run: None })
    }

    pub fn needs(&self, needed: Role, what: impl ToString) -> Result<(), Error> {
        if self.role >= needed {
            return Ok(());
        }
        Err(Error::Role {
            what: what.to_string(),
            needed,
            user: self.user.clone(),
            role: self.role,
        })
    }
}

pub fn require_root() -> Result<(), Error> {
    let is_root = rustix::process::geteuid().is_root();
    if is_root { Ok(()) } else { Err(Error::Proof("only root can do this; use sudo")) }
}
