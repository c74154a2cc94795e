//! The first call on a connection, and its answer.

use pinfold_policy::Role;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Result;

/// How a client logs in: with a token, or with a user's name and password.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Greeting {
    /// The version of the protocol that the client speaks.
    pub protocol: u64,
    /// A token that the hub made.
    pub token: Option<String>,
    /// The role that the token has. `agent` lowers a person's token to their agent's rights.
    pub role: Option<Role>,
    /// Whose password it is.
    pub user: String,
    /// Traded for a token.
    pub password: String,
    /// The set-up code, with which the first account is made.
    pub code: Option<String>,
    /// The calls that a device offers, with spaces between them.
    pub implements: Option<String>,
    /// A device's system and processor.
    pub platform: Option<String>,
    /// A device's version of Pinfold.
    pub version: Option<String>,
}

/// Who the hub takes a caller to be.
#[derive(Serialize, Deserialize)]
pub struct Description {
    /// The user's name.
    pub user: String,
    /// Never given to another user.
    pub uid: u32,
    /// What the caller is to that user.
    pub role: Role,
    /// With spaces between them.
    pub groups: String,
    /// The only capabilities that its token keeps.
    pub narrowed_to: Option<String>,
    /// The device whose token it is.
    pub device: Option<String>,
    /// The start of its token.
    pub prefix: Option<String>,
    /// The token that a password was just traded for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

impl Greeting {
    pub(crate) fn in_role(role: Role) -> Self {
        Self { role: Some(role), ..Self::default() }
    }

    /// A field that is null or empty is absent.
    pub(crate) fn read(mut fields: Map<String, Value>) -> Result<Self> {
        fields.retain(|_, value| !value.is_null() && value != "");
        Ok(serde_json::from_value(fields.into())?)
    }
}
