//! A person's yes, as the decision sees it. Signatures, uses and expiry are the ledger's to check.

use serde::{Deserialize, Serialize};

use crate::{HostPattern, Selector};

/// A person's yes, already verified, as the decision takes it. It turns an ask into an allow, and nothing else.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Approval {
    /// Of the receipt or the grant.
    pub id: String,
    /// What it is a yes to.
    pub matcher: Matcher,
}

impl Approval {
    pub(crate) const IN_PART: &str = "in-part:";

    /// A yes to the connections to `host`, as far as their [`Watch`](crate::Watch) lets requests pass.
    pub fn in_part(id: &str, host: HostPattern) -> Self {
        let matcher = Matcher::Effects(Selector::connection(host).into());
        Self { id: [Self::IN_PART, id].concat(), matcher }
    }
}

/// The requests that an approval covers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Matcher {
    /// The one request with this hash.
    Request(String),
    /// Any effect that is selected and is not dangerous.
    Effects(Box<Selector>),
}
