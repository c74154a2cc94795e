//! The effective policy: every layer folded into one, with each part's origin.

mod layers;
mod limits;
mod load;
mod parts;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use load::{PolicyError, Sources};
pub use parts::Part;

use crate::text::visible_path;
use crate::{
    Action, Autonomy, HostPattern, Pattern, Rule, Safety, Selector, ToolOverride, Verdict,
};

/// Where a part of the policy came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// Pinfold's default.
    #[default]
    BuiltIn,
    /// The command line.
    Flags,
    /// A policy file.
    File(Arc<Path>),
    /// Something else of the user's, such as an agent's profile or a package manager's settings.
    Named(Arc<str>),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn => f.write_str("built in"),
            Self::Flags => f.write_str("the command line"),
            Self::File(path) => f.write_str(&visible_path(path)),
            Self::Named(name) => f.write_str(name),
        }
    }
}

/// A part of the policy, with where it came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sourced<T> {
    pub value: T,
    pub origin: Origin,
}

/// What a layer may do to those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authority {
    /// The user's own files and flags: anything.
    Overlay,
    /// The administrator's and the repository's files.
    Tighten,
}

/// The effective policy: every layer folded into one.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Which tiers run unasked.
    pub autonomy: Sourced<Autonomy>,
    /// What shell and file tools may attempt at all.
    pub safety: Sourced<Safety>,
    ask_timeout: Option<Sourced<Duration>>,
    /// What a run is granted to read, outside the workspace.
    pub readable: Vec<Sourced<PathBuf>>,
    /// What a run is granted to write, outside the workspace.
    pub writable: Vec<Sourced<PathBuf>>,
    /// What a run cannot see.
    pub hidden: Vec<Sourced<PathBuf>>,
    /// The paths that the user grants or hides, as they are written.
    pub spelled: Vec<Sourced<PathBuf>>,
    /// Whether the run gets the graphics and compute devices.
    pub gpu: Option<Sourced<bool>>,
    /// `NAME` passes a variable in from the host, and `NAME=VALUE` sets one.
    pub env: Vec<Sourced<String>>,
    /// The names of the vault's secrets that a run is lent.
    pub secrets: Vec<Sourced<String>>,
    /// After this long, a run is ended.
    pub max_runtime: Option<Sourced<Duration>>,
    /// In bytes.
    max_memory: Option<Sourced<u64>>,
    max_processes: Option<Sourced<u64>>,
    /// The largest file in a snapshot, in bytes.
    pub undo_max_file: Option<Sourced<u64>>,
    /// The budget of a workspace's snapshots, in bytes.
    pub undo_max_store: Option<Sourced<u64>>,
    /// A tool is exposed if it is on each of these lists, and is not hidden.
    pub tool_lists: Vec<Sourced<Vec<Pattern>>>,
    /// Tools that are never exposed.
    pub hidden_tools: Vec<Sourced<Pattern>>,
    /// By tool name, in lower case with underscores.
    pub tool_overrides: BTreeMap<String, Sourced<ToolOverride>>,
    /// Tools that are always asked about, beyond those of the floor.
    pub dangerous_tools: Vec<Sourced<String>>,
    /// MCP servers that the user has said yes to. Of their tools, only the dangerous ones still ask.
    pub(crate) accepted_servers: Vec<String>,
    /// Who set `allow_network: false`, after which an unlisted host is denied without a question.
    pub network_off: Option<Origin>,
    /// The rules of each layer, in the order that the layers were applied.
    pub layers: Vec<RuleLayer>,
    /// Parts of the files that had no effect, for the user to read.
    pub notices: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct RuleLayer {
    pub origin: Origin,
    pub authority: Authority,
    /// What the layer's `allow_network` comes to. A later layer can take these back.
    pub network: Vec<Rule>,
    pub rules: Vec<Rule>,
}

impl RuleLayer {
    pub fn all(&self) -> impl Iterator<Item = &Rule> {
        self.network.iter().chain(&self.rules)
    }
}

impl Policy {
    /// Every rule of every layer.
    pub fn rules(&self) -> impl Iterator<Item = (&Rule, &Origin)> {
        self.layers.iter().flat_map(|layer| layer.all().map(|rule| (rule, &layer.origin)))
    }

    /// Whether `pinfold mcp serve` offers this tool.
    pub fn exposes(&self, tool: &str) -> bool {
        self.tool_lists.iter().all(|list| list.value.iter().any(|name| name.matches(tool)))
            && !self.hidden_tools.iter().any(|name| name.value.matches(tool))
    }

    /// Allows hosts that the user named somewhere else, beneath every layer of policy.
    /// `allow_network: false` outranks them.
    pub fn allow_hosts(&mut self, origin: &str, hosts: impl IntoIterator<Item = HostPattern>) {
        let network: Vec<_> =
            hosts.into_iter().map(|host| Rule::allow(Selector::connection(host))).collect();
        if self.network_off.is_none() && !network.is_empty() {
            let origin = Origin::Named(origin.into());
            self.layers.insert(
                0,
                RuleLayer { origin, authority: Authority::Overlay, network, rules: Vec::new() },
            );
        }
    }

    /// Denies hosts without a question, beneath every layer of policy.
    pub fn refuse_quietly(&mut self, origin: &str, hosts: impl IntoIterator<Item = HostPattern>) {
        let deny = |host| Rule { verdict: Verdict::Deny, selector: Selector::connection(host) };
        let origin = Origin::Named(origin.into());
        let rules = hosts.into_iter().map(deny).collect();
        self.layers.insert(
            0,
            RuleLayer { origin, authority: Authority::Overlay, network: Vec::new(), rules },
        );
    }

    /// Notes a yes to an MCP server, after which only its dangerous tools ask.
    pub fn accept_server(&mut self, name: &str) {
        self.accepted_servers.push(tool_key(name));
    }

    /// The files and trees on which a rule denies `action`, for the kernel to enforce.
    pub fn denied_trees(&self, action: Action) -> impl Iterator<Item = Sourced<PathBuf>> {
        self.rules()
            .filter(move |(rule, _)| {
                rule.verdict == Verdict::Deny && rule.selector.action == action
            })
            .filter_map(|(rule, origin)| {
                Some(Sourced {
                    value: rule.selector.path.as_ref()?.tree()?.into(),
                    origin: origin.clone(),
                })
            })
    }
}

/// One spelling for a tool's name, so that `shell_exec`, `shell.exec` and `Shell-Exec` are the same.
pub(crate) fn tool_key(name: &str) -> String {
    name.to_ascii_lowercase().replace(['.', '-'], "_")
}
