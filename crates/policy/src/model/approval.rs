//! A person's yes, as the decision sees it. Signatures, uses and expiry are the ledger's to check.

use serde::{Deserialize, Serialize};

use crate::Selector;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Approval {
    pub id: String,
    pub matcher: Matcher,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Matcher {
    /// The one request with this hash.
    Request(String),
    /// Any effect that is selected and is not dangerous.
    Effects(Box<Selector>),
}
