//! A device, as calls are routed to it.

use std::rc::Rc;

use pinfold_policy::Capability;
use serde::Deserialize;

use crate::Result;
use crate::identity::capabilities;
use crate::store::tables::live_since;
use crate::store::{Store, settings, sql, words};

pub struct Device {
    pub owner: u32,
    pub groups: Vec<String>,
    pub implements: Vec<Capability>,
    /// The live hub that it is attached to, and its session there.
    pub attached: Option<(String, i64)>,
    /// The layers by which the hub tightens its policy.
    pub policies: Vec<String>,
}

#[derive(Deserialize)]
struct Stored {
    owner: u32,
    #[serde(deserialize_with = "words")]
    groups: Vec<String>,
    #[serde(deserialize_with = "words")]
    implements: Vec<String>,
    live_hub: Option<String>,
    session: Option<i64>,
}

impl Device {
    pub async fn load(store: &Store, name: &str) -> Result<Option<Rc<Self>>> {
        let found = sql!(
            store,
            "SELECT devices.*, hubs.id AS live_hub FROM devices \
             LEFT JOIN hubs ON hubs.id = hub AND hubs.seen_at > $2 WHERE name = $1",
            name,
            live_since(),
        )?;
        let Some(stored) = found.first::<Stored>()? else { return Ok(None) };
        Ok(Some(Rc::new(Self {
            owner: stored.owner,
            groups: stored.groups,
            implements: capabilities(stored.implements)?,
            attached: stored.live_hub.zip(stored.session),
            policies: settings::policies(store, stored.owner).await?,
        })))
    }
}
