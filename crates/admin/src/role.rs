//! Who may ask for what.

use std::fmt;

use pinfold_policy::Tier;
use pinfold_policy::text::UnknownWord;
use serde::{Deserialize, Serialize};

/// Each role may do all that those before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Role {
    /// May read.
    Observer,
    /// May make changes of medium risk.
    Dev,
    /// May make any change.
    Admin,
    /// Automation and root. No action needs it unless the settings say so.
    Boot,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Observer => "observer",
            Self::Dev => "dev",
            Self::Admin => "admin",
            Self::Boot => "boot",
        }
    }

    pub(crate) fn of_group(name: &str) -> Option<Self> {
        match name {
            "pinfold-observer" => Some(Self::Observer),
            "pinfold-dev" => Some(Self::Dev),
            "pinfold-admin" | "sudo" | "wheel" => Some(Self::Admin),
            "pinfold-boot" => Some(Self::Boot),
            _ => None,
        }
    }
}

impl TryFrom<String> for Role {
    type Error = UnknownWord;

    fn try_from(text: String) -> Result<Self, UnknownWord> {
        let all = [Self::Observer, Self::Dev, Self::Admin, Self::Boot];
        let found = all.into_iter().find(|role| role.name().eq_ignore_ascii_case(&text));
        found.ok_or_else(|| UnknownWord::new("role", &text, &all.map(Self::name)))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How much harm an action can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Risk {
    /// Changes nothing.
    Read,
    /// Any other change.
    Medium,
    /// Can give away access, cut it off, or lose data.
    High,
}

impl Risk {
    /// The role that it needs, unless the settings say otherwise.
    pub fn least_role(self) -> Role {
        match self {
            Self::Read => Role::Observer,
            Self::Medium => Role::Dev,
            Self::High => Role::Admin,
        }
    }

    pub(crate) fn tier(self) -> Tier {
        match self {
            Self::Read => Tier::Passive,
            Self::Medium => Tier::Privileged,
            Self::High => Tier::Dangerous,
        }
    }
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Read => "read",
            Self::Medium => "medium",
            Self::High => "high",
        })
    }
}
