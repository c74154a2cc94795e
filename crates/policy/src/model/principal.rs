//! Who asks, where several people share a hub, and what they hold.

use std::fmt;
use std::str::FromStr;

use super::{serde_as_text, words};
use crate::text::visible;

/// Its members hold every object.
pub const ROOT_GROUP: &str = "root";

words! {
    /// What kind of thing a principal is.
    Role, "role" {
        /// A person.
        User = "user",
        /// An agent that works for a person.
        Agent = "agent",
        /// A device.
        Driver = "driver",
        /// A program such as a chat adapter.
        Service = "service",
    }
}

/// A right to make calls: `*`, `domain.*` or one exact name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Capability(String);

/// Text that is no capability.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{}` is not a capability; write *, a domain such as fs.*, or a call such as shell.exec", visible(.0))]
pub struct BadCapability(String);

impl Capability {
    /// Whether it includes a call, or all of another capability.
    pub fn covers(&self, name: &str) -> bool {
        self.0.strip_suffix('*').map_or(self.0 == name, |domain| name.starts_with(domain))
    }

    /// In lower case.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Capability {
    type Err = BadCapability;

    fn from_str(text: &str) -> Result<Self, BadCapability> {
        let lower = text.trim().to_ascii_lowercase();
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_lowercase());
        let words = lower.strip_suffix(".*").unwrap_or(&lower);
        if lower == "*" || (lower.len() <= 64 && words.split('.').all(is_word)) {
            Ok(Self(lower))
        } else {
            Err(BadCapability(text.chars().take(80).collect()))
        }
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

serde_as_text!(Capability);

/// Who makes a call to a hub, and with what rights.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Principal {
    /// What kind of thing it is.
    pub role: Role,
    /// The person, or the one who answers for the agent, device or service.
    pub uid: u32,
    pub name: String,
    /// The names of the groups that it is in.
    pub groups: Vec<String>,
    /// What its groups grant.
    pub capabilities: Vec<Capability>,
    /// What its token keeps of that.
    pub narrowed: Option<Vec<Capability>>,
}

/// Who may do one thing to one object. As with a file's mode, the first class that fits decides.
/// The default is nobody but root.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holders {
    /// The owner's uid.
    pub owner: Option<u32>,
    /// The groups that the object is shared with.
    pub groups: Vec<String>,
    /// For the owner, the groups and everyone else.
    pub may: [bool; 3],
}

/// What a call requires of its caller, as worked out by the hub.
#[derive(Clone, Debug)]
pub struct Need<'a> {
    /// The call's name.
    pub capability: &'a str,
    /// The roles that may make it.
    pub roles: &'a [Role],
    /// Who may make it on its object.
    pub holders: Holders,
}

impl Holders {
    /// For an object that anyone may use.
    pub fn everyone() -> Self {
        Self { may: [true; 3], ..Self::default() }
    }

    /// For an object that only its owner and root may use.
    pub fn owner(uid: u32) -> Self {
        Self { owner: Some(uid), groups: Vec::new(), may: [true, false, false] }
    }
}

impl Principal {
    /// Only a person is ever root: an agent does not inherit it.
    pub fn is_root(&self) -> bool {
        self.role == Role::User && self.groups.iter().any(|group| group == ROOT_GROUP)
    }

    /// Whether both its groups and its token let it make the call.
    pub fn can(&self, call: &str) -> bool {
        let covered = |granted: &[Capability]| granted.iter().any(|one| one.covers(call));
        covered(&self.capabilities) && self.narrowed.as_deref().is_none_or(covered)
    }

    /// Whether it is one of the holders. Root always is.
    pub fn is_among(&self, holders: &Holders) -> bool {
        let [owner, group, others] = holders.may;
        let by_class = if holders.owner == Some(self.uid) {
            owner
        } else if holders.groups.iter().any(|group| self.groups.contains(group)) {
            group
        } else {
            others
        };
        by_class || self.is_root()
    }
}
