//! The hosts of the workspace's remotes. A run can add a remote, and that must not earn its host a login.

use std::fs;
use std::path::PathBuf;

use pinfold_policy::{Dirs, HostPattern};

use crate::credentials::settings::git::remotes;
use crate::credentials::settings::host_of;
use crate::{Location, RunError, say};

pub(in crate::credentials) struct Remotes {
    workspace: PathBuf,
    /// Holds an empty file for each host that first appeared during a run.
    added: PathBuf,
    /// `None` if the user has no helper, and so nothing to lend.
    at_start: Option<Vec<HostPattern>>,
}

impl Remotes {
    pub(super) fn read(location: &Location, has_helper: bool) -> Self {
        let workspace = location.workspace.clone();
        let added = location.state().join("added-remotes");
        let mut remotes = Self { workspace, added, at_start: None };
        remotes.at_start = has_helper.then(|| remotes.now());
        remotes
    }

    fn now(&self) -> Vec<HostPattern> {
        remotes(&self.workspace).iter().filter_map(|url| host_of(url)).collect()
    }

    pub(super) fn is_users(&self, host: &HostPattern) -> bool {
        self.at_start.as_ref().is_some_and(|hosts| hosts.contains(host))
            && self.added.join(host.to_string()).try_exists().is_ok_and(|is_added| !is_added)
    }

    pub fn note_added(&self) {
        let Some(at_start) = &self.at_start else { return };
        let noted =
            self.now().iter().filter(|host| !at_start.contains(host)).try_for_each(|host| {
                Dirs::create(&self.added)
                    .and_then(|()| fs::write(self.added.join(host.to_string()), ""))
            });
        if let Err(error) = noted {
            say(RunError::state(&self.added)(error));
        }
    }
}
