//! Profiles: what an agent needs in order to work in a run, as data. `docs/agents.md` describes each key.

pub mod document;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pinfold_policy::{Dirs, FileError, HostPattern, Pattern, parse_yaml, read_settings};
use serde::Deserialize;
use serde_json::Value;

const BUILT_IN: [(&str, &str); 4] = [
    ("claude", include_str!("../../profiles/claude.yaml")),
    ("codex", include_str!("../../profiles/codex.yaml")),
    ("gemini", include_str!("../../profiles/gemini.yaml")),
    ("opencode", include_str!("../../profiles/opencode.yaml")),
];

/// What one agent needs in order to work in a run.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub version: pinfold_policy::Version,
    /// For messages. By default it is the command's name.
    pub name: String,
    /// The command that installs the agent.
    pub install: Option<String>,
    /// How to give it a credential. With this set, a run does not start without one.
    pub log_in: Option<String>,
    /// Hosts that it reaches with no question.
    pub hosts: Vec<HostPattern>,
    /// Hosts that it tries and can do without. They are refused with no question.
    pub quiet_hosts: Vec<HostPattern>,
    /// What is added to its command line.
    pub arguments: Vec<Arguments>,
    /// Flags that would switch Pinfold's hook off. A run with one does not start.
    pub refused_arguments: Vec<String>,
    /// Variables that are set inside.
    pub env: BTreeMap<String, String>,
    /// The host's variables that are passed in, unless they hold a secret.
    pub passed: Vec<Pattern>,
    /// Files in which the user can set variables for the agent.
    pub variables_in: Vec<VariablesIn>,
    /// Keys in the host's variables, which go inside as stand-ins.
    pub keys: Vec<Keys>,
    /// Logins in the host's files, which go inside as stand-ins.
    pub logins: Vec<Login>,
    /// Where a path is on the host, if the variables in its template are set.
    pub moved: BTreeMap<PathBuf, String>,
    /// Files and directories of the user's that are the same inside. Changes to them stay inside.
    pub carried: Vec<PathBuf>,
    /// The user's settings that go inside.
    pub settings: Vec<Settings>,
    /// Read-only files, by their path inside.
    pub files: BTreeMap<PathBuf, String>,
}

/// Arguments that are added to the agent's command line.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// Put before the user's.
    pub add: Vec<String>,
    /// Nothing is added if the user gives one of these flags.
    #[serde(default)]
    pub unless: Vec<String>,
}

/// A file of the user's that sets variables for the agent.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VariablesIn {
    pub file: PathBuf,
    /// The dotted path of their table in the file.
    #[serde(default)]
    pub at: String,
}

/// Variables that hold a key, and where that key may go.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keys {
    pub variables: Vec<String>,
    /// Where the key may go.
    pub hosts: Vec<HostPattern>,
    /// Variables whose URL, if one is set, takes the place of `hosts`.
    #[serde(default)]
    pub base_url: Vec<String>,
}

/// A credential that the agent keeps in a JSON file. Places in the file are dotted paths.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Login {
    pub file: PathBuf,
    /// The place of the access token.
    pub token: String,
    /// Where the token may go.
    pub hosts: Vec<HostPattern>,
    /// Variables whose URL, if one is set, takes the place of `hosts`.
    #[serde(default)]
    pub base_url: Vec<String>,
    /// What is copied in as it is. Nothing else of the file is.
    #[serde(default)]
    pub keep: Vec<String>,
    /// `None` for a token that is never renewed.
    pub refresh: Option<Refresh>,
}

/// How an OAuth token is renewed.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refresh {
    /// The place of the refresh token.
    pub token: String,
    /// Milliseconds since 1970. Without it, the expiry is read from the access token.
    pub expires: Option<String>,
    /// An OpenID token, which goes inside without its signature.
    pub identity: Option<String>,
    /// When the login was last renewed, in RFC 3339.
    pub time: Option<String>,
    /// The token endpoint.
    pub url: String,
    /// Whether the request is a form, and not JSON.
    #[serde(default)]
    pub form: bool,
    pub client: Client,
    /// The directory that the agent itself creates while it renews the login.
    pub lock: Option<PathBuf>,
}

/// The OAuth client that the agent logs in as.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Client {
    pub id: String,
    pub secret: Option<String>,
    /// Whether both are the names of constants in the scripts beside the agent's program.
    #[serde(default)]
    pub in_program: bool,
}

/// A JSON or TOML file that goes inside with its secrets replaced.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub file: PathBuf,
    /// The parts of the host's file to take, if not all.
    pub only: Option<Vec<String>>,
    /// Tables of MCP servers.
    #[serde(default)]
    pub servers: Vec<String>,
    /// Tables of model providers.
    #[serde(default)]
    pub providers: Vec<String>,
    /// Merged in beneath the user's settings.
    #[serde(default)]
    pub defaults: Value,
    /// Merged in over them.
    #[serde(default)]
    pub set: Value,
    /// The dialect in which Pinfold's hook is registered in this file.
    pub hook: Option<crate::Agent>,
}

impl Profile {
    /// The profile for a command's name: the user's own, or else a built-in one.
    pub fn find(dirs: &Dirs, program: &Path) -> Result<Option<Self>, FileError> {
        let Some(name) = program.file_name().and_then(|name| name.to_str()) else {
            return Ok(None);
        };
        let path =
            pinfold_policy::saved_as(&dirs.config.join("agents").join(format!("{name}.yaml")));
        let built_in = || {
            BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, text)| (*text).to_owned())
        };
        let Some(text) = read_settings(&path, true)?.or_else(built_in) else { return Ok(None) };
        let profile: Self = parse_yaml(&path, &text)?;
        Ok(Some(Self {
            name: if profile.name.is_empty() { name.into() } else { profile.name },
            ..profile
        }))
    }
}
