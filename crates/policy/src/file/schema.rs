//! The keys of a policy file.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use crate::{Autonomy, HostPattern, Pattern, Rule, Safety, Tier};

/// One layer of policy, as written. Command-line flags are a layer of this shape too.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyFile {
    pub version: Version,
    /// For people. It has no effect on a verdict.
    pub name: Option<String>,
    /// The name or file of a policy that is applied before this one.
    pub extends: Option<String>,
    /// Which tiers run unasked.
    pub autonomy: Option<Autonomy>,
    /// What shell and file tools may attempt at all.
    pub safety: Option<Safety>,
    /// How long a request is held for a person's answer.
    #[serde(rename = "ask_timeout_seconds", deserialize_with = "seconds")]
    pub ask_timeout: Option<Duration>,
    /// What a run can see, reach and use.
    #[serde(deserialize_with = "or_blank")]
    pub sandbox: SandboxSection,
    /// How much undo may store.
    #[serde(deserialize_with = "or_blank")]
    pub undo: UndoSection,
    /// Names of vault secrets that a run is lent.
    #[serde(deserialize_with = "or_blank")]
    pub secrets: Vec<String>,
    /// Which guarded tools are offered.
    #[serde(deserialize_with = "or_blank")]
    pub tools: ToolsSection,
    /// By the tool's name.
    #[serde(deserialize_with = "or_blank")]
    pub tool_overrides: BTreeMap<String, ToolOverride>,
    /// Tools that are always asked about, beyond those of the floor.
    #[serde(deserialize_with = "or_blank")]
    pub dangerous_tools_extra: Vec<String>,
    /// The most specific rule wins, and `deny` wins a tie.
    #[serde(deserialize_with = "or_blank")]
    pub rules: Vec<Rule>,
    /// Layers that came with the flags and can only tighten, each with the name of its source.
    #[serde(skip)]
    pub tighter: Vec<(String, PolicyFile)>,
}

/// The `sandbox` key of a policy file.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSection {
    /// The hosts that are reached unasked.
    pub allow_network: Option<Network>,
    /// Paths outside the workspace that a run can read.
    #[serde(deserialize_with = "or_blank")]
    pub allow_fs_read: Vec<PathBuf>,
    /// Paths outside the workspace that a run can write.
    #[serde(deserialize_with = "or_blank")]
    pub allow_fs_write: Vec<PathBuf>,
    /// Paths that a run cannot see.
    #[serde(deserialize_with = "or_blank")]
    pub hide: Vec<PathBuf>,
    /// Whether a run gets the graphics and compute devices.
    pub gpu: Option<bool>,
    /// `NAME` passes a variable in from the host, and `NAME=VALUE` sets one.
    #[serde(deserialize_with = "or_blank")]
    pub env: Vec<String>,
    /// After this long, the run is ended.
    #[serde(rename = "max_runtime_seconds", deserialize_with = "seconds")]
    pub max_runtime: Option<Duration>,
    /// For all of a run's processes together.
    pub max_memory_mb: Option<NonZeroU64>,
    /// How many a run may have at once.
    pub max_processes: Option<NonZeroU64>,
}

/// A key whose entries have all been commented out has no value at all.
fn or_blank<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UndoSection {
    pub max_file_mb: Option<NonZeroU64>,
    pub max_store_mb: Option<NonZeroU64>,
}

/// Which tools `pinfold mcp serve` exposes. Each layer can only take more away.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolsSection {
    /// If it is given, only the tools that match.
    pub allow: Option<Vec<Pattern>>,
    /// Never the tools that match.
    #[serde(deserialize_with = "or_blank")]
    pub deny: Vec<Pattern>,
}

fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    Ok(Option::<NonZeroU64>::deserialize(deserializer)?
        .map(|seconds| Duration::from_secs(seconds.get())))
}

/// What a policy says of one tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolOverride {
    /// Takes the place of the tier that was worked out.
    pub permission: Option<Tier>,
    /// A question about this tool shows its whole body.
    pub require_confirmation_body: bool,
    /// The `permission` of a layer that can only tighten.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub at_least: Option<Tier>,
}

/// The version of the file format. There has been only one, so the key may be left out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Version;

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u64::deserialize(deserializer)? {
            1 => Ok(Self),
            other => Err(de::Error::custom(format!(
                "this Pinfold reads version 1, not {other}; upgrade it"
            ))),
        }
    }
}

/// The value of `allow_network`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Network {
    /// `true`: every public host.
    Public,
    /// `false`: no host, and no asking.
    Off,
    /// A list: these hosts, and a question about any other.
    Hosts(Vec<HostPattern>),
}

impl<'de> Deserialize<'de> for Network {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Forms;

        impl<'de> Visitor<'de> for Forms {
            type Value = Network;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("true, false, or a list of hosts such as [api.example.com]")
            }

            fn visit_bool<E>(self, allowed: bool) -> Result<Network, E> {
                Ok(if allowed { Network::Public } else { Network::Off })
            }

            fn visit_seq<A: SeqAccess<'de>>(self, hosts: A) -> Result<Network, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(hosts)).map(Network::Hosts)
            }
        }

        deserializer.deserialize_any(Forms)
    }
}
