//! `package.yaml`: what a package offers, and what it asks for.

use std::path::{Component, Path};

use pinfold_policy::text::visible;
use pinfold_policy::{Action, Host, HostPattern, Pattern, parse_yaml};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::PackageError;
use crate::toolbox::native_tools;

pub const FILE: &str = "package.yaml";
const FORMAT: u32 = 1;
const LONGEST_NAME: usize = 24;
const MOST_TOOLS: usize = 64;
const LONGEST_DESCRIPTION: usize = 2000;
const LONGEST_SCHEMA: usize = 8000;
const MOST: Limits = Limits { fuel: 1_000_000_000_000, memory_mb: 1024, seconds: 600 };

/// What a package says of itself.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// Of this format.
    pub version: u32,
    /// The name that it is installed under.
    pub name: String,
    /// The author's words, so untrusted.
    #[serde(default)]
    pub description: String,
    /// From the manifest's directory.
    pub module: String,
    /// What it offers.
    pub tools: Vec<ToolEntry>,
    /// What it asks for.
    #[serde(default)]
    pub grants: Grants,
    /// What one call may use.
    #[serde(default)]
    pub limits: Limits,
}

/// One tool of a package.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolEntry {
    /// That of the function which the module exports.
    pub name: String,
    /// For the model.
    pub description: String,
    /// A JSON Schema for each argument.
    #[serde(default)]
    pub arguments: Map<String, Value>,
    /// The names of the arguments that must be given.
    #[serde(default)]
    pub required: Vec<String>,
}

/// All that a package may reach.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    /// Patterns for paths in the workspace.
    pub read: Vec<Pattern>,
    /// Patterns for paths in the workspace that it may change.
    pub write: Vec<Pattern>,
    /// Where it may send requests.
    pub hosts: Vec<HostPattern>,
    /// The names of the vault's secrets that its requests may use.
    pub secrets: Vec<String>,
}

/// For one call.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// About one unit for each instruction.
    pub fuel: u64,
    /// The size of the module's memory.
    pub memory_mb: u64,
    /// By the clock.
    pub seconds: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { fuel: 1_000_000_000, memory_mb: 64, seconds: 30 }
    }
}

pub fn is_name(name: &str, joiner: char) -> bool {
    name.len() <= LONGEST_NAME
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == joiner)
}

fn stays_inside(path: &str) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    !path.is_empty() && !path.starts_with('~') && Path::new(path).components().all(is_plain)
}

impl Manifest {
    /// `path` is for messages.
    pub fn parse(path: &Path, text: &str) -> Result<Self, PackageError> {
        #[derive(Default, Deserialize)]
        struct Versioned {
            version: Option<u32>,
        }

        let invalid = |why| PackageError::Invalid { path: path.into(), why };
        match parse_yaml::<Versioned>(path, text)?.version {
            Some(FORMAT) => {}
            Some(other) if other > FORMAT => {
                return Err(invalid(format!(
                    "this Pinfold reads version {FORMAT} of the format, not {other}; upgrade it"
                )));
            }
            _ => {
                return Err(invalid(format!(
                    "it must say `version: {FORMAT}`, the version of the format"
                )));
            }
        }
        let manifest: Self = parse_yaml(path, text)?;
        manifest.objection().map_or(Ok(manifest), |why| Err(invalid(why)))
    }

    /// The name under which a model calls one of its tools.
    pub fn full_name(&self, tool: &ToolEntry) -> String {
        format!("{}_{}", self.name, tool.name)
    }

    fn objection(&self) -> Option<String> {
        let Self { name, module, tools, grants, limits, .. } = self;
        let ranges = [
            ("fuel", limits.fuel, MOST.fuel),
            ("memory_mb", limits.memory_mb, MOST.memory_mb),
            ("seconds", limits.seconds, MOST.seconds),
        ];
        Some(if !is_name(name, '-') {
            format!(
                "`name` must be up to {LONGEST_NAME} lower-case letters, digits or `-`, starting with a letter"
            )
        } else if !stays_inside(module) {
            "`module` must be a path within the package".into()
        } else if !(1..=MOST_TOOLS).contains(&tools.len()) {
            format!("`tools` must list from 1 to {MOST_TOOLS}")
        } else if let Some(path) =
            grants.read.iter().chain(&grants.write).find(|it| !stays_inside(it.as_str()))
        {
            format!(
                "`{}` cannot be granted; give paths within the workspace, such as `docs/**`",
                visible(path.as_str())
            )
        } else if let Some((key, _, most)) =
            ranges.into_iter().find(|(_, value, most)| !(1..=*most).contains(value))
        {
            format!("`limits.{key}` must be from 1 to {most}")
        } else {
            return tools.iter().find_map(|tool| {
                Some(format!("the tool `{:.80}` {}", visible(&tool.name), self.objection_to(tool)?))
            });
        })
    }

    fn objection_to(&self, tool: &ToolEntry) -> Option<String> {
        let full_name = self.full_name(tool);
        let is_taken = self.tools.iter().filter(|other| other.name == tool.name).count() > 1
            || full_name.starts_with("admin_")
            || native_tools().iter().any(|native| native.name == full_name);
        Some(if !is_name(&tool.name, '_') {
            format!(
                "needs a name of up to {LONGEST_NAME} lower-case letters, digits or `_`, starting with a letter"
            )
        } else if is_taken {
            format!("would be called `{full_name}`, as another is")
        } else if tool.description.chars().count() > LONGEST_DESCRIPTION {
            format!("has a description of over {LONGEST_DESCRIPTION} characters")
        } else if !tool.arguments.values().all(Value::is_object)
            || Value::from(tool.arguments.clone()).to_string().len() > LONGEST_SCHEMA
        {
            format!(
                "needs a JSON Schema for each argument, such as `{{type: string}}`, in {LONGEST_SCHEMA} bytes in all"
            )
        } else {
            let missing = tool.required.iter().find(|name| !tool.arguments.contains_key(*name))?;
            format!("requires `{}`, which is not among its arguments", visible(missing))
        })
    }
}

impl Grants {
    /// The kinds of request that these grants allow.
    pub fn actions(&self) -> Vec<Action> {
        let asked = [
            (Action::FsRead, self.read.len()),
            (Action::FsWrite, self.write.len()),
            (Action::NetRequest, self.hosts.len()),
        ];
        asked.into_iter().filter(|(_, count)| *count > 0).map(|(action, _)| action).collect()
    }

    /// Whether the package may send a request there.
    pub fn reaches(&self, host: &Host, port: u16) -> bool {
        self.hosts.iter().any(|pattern| pattern.allows(host, port))
    }
}

/// Whether a pattern names a resolved path or a directory above it. No link is followed here, or whoever can
/// write the workspace could point a granted name at anything.
pub fn covers(patterns: &[Pattern], workspace: &Path, path: &Path) -> bool {
    let Ok(inner) = path.strip_prefix(workspace) else { return false };
    patterns.iter().any(|pattern| {
        let parts = pattern.as_str().split('/').filter(|part| !matches!(*part, "" | "."));
        let pattern = Pattern::from(String::from_iter(parts.flat_map(|part| ["/", part])));
        inner.ancestors().any(|above| {
            pattern.matches_path(format!("/{}", above.display()).trim_end_matches('/'))
        })
    })
}
