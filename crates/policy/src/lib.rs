//! Pinfold's nouns, policy files and the one decision.
//!
//! A surface describes what is asked as a [`Request`] and what it would do as [`Effect`]s. [`decide`] judges
//! them under a [`Policy`], and is the only source of an [`Allowed`].

mod decision;
mod file;
mod model;
pub mod places;
mod policy;
pub mod text;

pub use decision::{Allowed, Explanation, Question, Refusal, Ruling, decide};
pub use file::{
    FileError, Network, PolicyFile, SandboxSection, ToolOverride, ToolsSection, Version,
    parse_yaml, read_settings, saved_as,
};
pub use model::action::Action;
pub use model::approval::{Approval, Matcher};
pub use model::effect::{Effect, Kind, Subject, Watch};
pub use model::host::{Host, HostError, HostPattern, WebServer};
pub use model::levels::{Autonomy, Safety, Tier, Verdict};
pub use model::pattern::Pattern;
pub use model::principal::{BadCapability, Capability, Holders, Need, Principal, ROOT_GROUP, Role};
pub use model::request::Request;
pub use model::rule::{Rule, RuleError, Selector};
pub use model::rule_id::RuleId;
pub use model::url_path::UrlPath;
pub use places::Dirs;
pub use policy::{Authority, Origin, Part, Policy, PolicyError, Sourced, Sources};
