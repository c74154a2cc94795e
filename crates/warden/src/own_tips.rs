//! Where pushes through the gate left each branch, so that a workspace may rewrite what it pushed itself.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Warden, recent};

/// Where one push left a branch. Ids are in hexadecimal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OwnTip {
    /// The host and path of the repository that was pushed to.
    pub remote: String,
    /// With `refs/heads/`.
    pub branch: String,
    /// What the branch was moved to.
    pub tip: String,
    /// Where somebody else last left the branch, or zeros if it was made from here.
    pub base: String,
}

#[derive(Serialize, Deserialize)]
struct Pushed {
    from: String,
    to: OwnTip,
}

impl Warden {
    /// Where earlier pushes from here left branches, oldest first.
    pub fn own_tips(&self) -> Vec<OwnTip> {
        let all: Vec<Pushed> = recent::read(&self.own_tips_file(), self.workspace());
        all.into_iter().filter(|it| it.from == self.workspace()).map(|it| it.to).collect()
    }

    /// Keeps those of a push that was allowed.
    pub fn keep_own_tips(&self, tips: Vec<OwnTip>) {
        let pushed = tips.into_iter().map(|to| Pushed { from: self.workspace().into(), to });
        recent::append(&self.own_tips_file(), &pushed.collect::<Vec<_>>());
    }

    fn own_tips_file(&self) -> PathBuf {
        self.ledger().dir().with_file_name("own-tips")
    }
}
