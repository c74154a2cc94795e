//! One change that waits for review.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Content, Role, Suspect, merge};
use crate::clock;
use crate::show::{self, Side};

/// Who made a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Run,
    /// It may be the user's, so no later version replaces it.
    Unknown,
}

/// A change that was made to a held file in a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldFile {
    pub(crate) suspect: Suspect,
    pub run: String,
    /// What the host had when the change was held.
    pub(crate) base: Option<Content>,
    pub(crate) proposed: Option<Content>,
    pub origin: Origin,
    pub(super) shelved: i64,
    /// Its files in the store of held changes. Runs that made the same change have one each.
    #[serde(skip)]
    pub(super) stored_as: Vec<OsString>,
}

impl HeldFile {
    /// Whether git's index has this version.
    pub fn is_staged(&self) -> bool {
        self.proposed.as_ref().is_some_and(|content| super::is_staged(self.path(), content))
    }

    pub(crate) fn new(
        suspect: Suspect,
        run: String,
        origin: Origin,
        base: Option<Content>,
        proposed: Option<Content>,
    ) -> Self {
        Self { suspect, run, base, proposed, origin, shelved: clock::now(), stored_as: Vec::new() }
    }

    pub fn path(&self) -> &Path {
        &self.suspect.path
    }

    pub fn is_git_config(&self) -> bool {
        self.suspect.role == Role::Config
    }

    /// Names this very change: if a run proposes another, the id is no longer good.
    pub fn id(&self) -> String {
        let proposed = Content::digest(self.proposed.as_ref());
        let both = [self.path().as_os_str().as_bytes(), proposed.as_bytes()].concat();
        format!("{:.16}", blake3::hash(&both).to_hex())
    }

    /// Whether the file has changed since, in a way that accepting cannot merge.
    pub fn overwrites_later_change(&self) -> bool {
        merge::outcome(self, Content::at(self.path()).as_ref()).overwrites
    }

    /// What accepting it would do, with nothing left out for its size.
    pub fn patch(&self, name: &str) -> String {
        let now = Content::at(self.path());
        patch(name, now.as_ref(), merge::outcome(self, now.as_ref()).content.as_ref())
    }
}

pub(super) fn patch(name: &str, old: Option<&Content>, new: Option<&Content>) -> String {
    let side = |content: &Content| Side {
        mode: u32::from_str_radix(content.git_mode(), 8).unwrap_or_default(),
        bytes: Some(content.bytes().to_vec()),
        size: content.bytes().len() as u64,
    };
    show::patch(name, old.map(side), new.map(side), true)
}
