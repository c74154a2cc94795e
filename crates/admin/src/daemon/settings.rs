//! What the administrator has set in /etc/pinfold. It is read for each call, so an edit needs no restart.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;

use pinfold_policy::text::UnknownWord;
use pinfold_policy::{
    Dirs, Pattern, Policy, PolicyError, PolicyFile, Sources, Version, parse_yaml, read_settings,
};
use serde::Deserialize;

use crate::plan::Work;
use crate::{Error, Risk, Role, catalogue};

const FILE: &str = "/etc/pinfold/admin.yaml";
const CONFIRM_SECONDS: u64 = 120;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    #[serde(rename = "version")]
    _version: Version,
    roles: BTreeMap<Raised, Role>,
    confirm_seconds: Option<NonZeroU32>,
    action_seconds: Option<NonZeroU32>,
}

/// A pattern that matches some action: one that matched none would protect nothing while seeming to.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Pattern")]
struct Raised(Vec<&'static str>);

impl TryFrom<Pattern> for Raised {
    type Error = UnknownWord;

    fn try_from(pattern: Pattern) -> Result<Self, UnknownWord> {
        let all: Vec<_> = catalogue::actions().map(|action| action.name).collect();
        let names: Vec<_> = all.iter().copied().filter(|name| pattern.matches(name)).collect();
        if names.is_empty() {
            Err(UnknownWord::new("action", pattern.as_str(), &all))
        } else {
            Ok(Self(names))
        }
    }
}

pub struct Settings {
    written: Written,
    pub policy: Arc<Policy>,
}

impl Settings {
    pub fn load() -> Result<Self, Error> {
        let path = &pinfold_policy::saved_as(Path::new(FILE));
        let text = read_settings(path, true).map_err(PolicyError::from)?;
        let written =
            text.map(|text| parse_yaml(path, &text)).transpose().map_err(PolicyError::from)?;
        let written: Written = written.unwrap_or_default();
        for (Raised(names), role) in &written.roles {
            let named = |action: &&catalogue::Action| names.contains(&action.name);
            if let Some(action) =
                catalogue::actions().filter(named).find(|it| it.risk.least_role() > *role)
            {
                return Err(Error::Unfit(format!(
                    "{FILE} would lower {} from the role {} to {role}; a role can only be raised",
                    action.name,
                    action.risk.least_role()
                )));
            }
        }

        // With no user's layer and no repository's, what is left is the administrator's, which can only tighten.
        let nowhere = Path::new("/dev/null");
        let dirs = &Dirs::under("/root".into(), nowhere);
        let flags = PolicyFile::default();
        let mut policy = Policy::load(Sources { dirs, workspace: nowhere, named: None, flags })?;
        policy.autonomy = Default::default();
        policy.safety = Default::default();
        for (rule, origin) in policy.rules() {
            let pattern = rule.selector.tool.clone();
            if let Some(pattern) =
                pattern.filter(|_| rule.selector.action == pinfold_policy::Action::Admin)
            {
                Raised::try_from(pattern)
                    .map_err(|error| Error::Unfit(format!("{origin}: {error}")))?;
            }
        }
        Ok(Self { written, policy: policy.into() })
    }

    pub fn role_for(&self, action: &str, risk: Risk) -> Role {
        let raised = self.written.roles.iter().filter(|(Raised(names), _)| names.contains(&action));
        raised.map(|(_, role)| *role).fold(risk.least_role(), Role::max)
    }

    pub fn confirm_seconds(&self) -> u64 {
        self.written.confirm_seconds.map_or(CONFIRM_SECONDS, |seconds| seconds.get().into())
    }

    pub fn seconds_allowed(&self, work: &Work) -> u64 {
        self.written.action_seconds.map_or(work.seconds_allowed, |seconds| seconds.get().into())
    }
}
