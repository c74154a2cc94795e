//! Profiles: what an agent needs in order to work in a run, as data. `docs/agents.md` describes each key.

mod credentials;
pub mod document;
mod options;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use credentials::{
    Client, CommandSource, Condition, HostTemplate, KeyCommand, Keyring, Keys, Login, Refresh,
    ServerLogins,
};
pub use options::AgentOption;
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
    /// Options that name a directory for the agent to work in. It is granted as by `--write`.
    pub directory_options: Vec<AgentOption>,
    /// Options whose value the profile refers to by a name.
    pub named_options: BTreeMap<String, AgentOption>,
    /// Options that take `NAME=VALUE`, and so set a variable. The default is `-c` and `--config`.
    pub variable_options: Option<Vec<String>>,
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
    /// Keys that a command prints, outside.
    pub key_commands: Vec<KeyCommand>,
    /// OAuth logins to MCP servers. Each is lent with its server.
    pub server_logins: Vec<ServerLogins>,
    /// Where a path is on the host, if the variables in its template are set.
    pub moved: BTreeMap<PathBuf, String>,
    /// Files and directories of the user's that are the same inside. Changes to them stay inside.
    pub carried: Vec<PathBuf>,
    /// Directories of scripts that the agent's settings start. They are copied in, less their secrets.
    pub scripts: Vec<PathBuf>,
    /// What it reads beyond the workspace at its start.
    pub instructions: Instructions,
    /// Its memory and sessions.
    pub history: Option<History>,
    /// What it fetches for itself.
    pub downloads: Vec<Download>,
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

/// The files in which an agent looks for instructions.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Instructions {
    /// Files, or directories of them, in the current directory and each above it.
    pub names: Vec<PathBuf>,
    /// Whether `@path` in one brings in another file.
    pub imports: bool,
    /// The user's own, whose imports need no question.
    pub own: Vec<PathBuf>,
}

/// Where an agent keeps a project's sessions and memory, and how it resumes.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    /// Gives `${PROJECT}` its value.
    pub project: Option<ProjectMarker>,
    /// A directory of Markdown notes.
    pub memory: Option<String>,
    /// A directory of sessions, each a file of JSON lines.
    pub sessions: Option<String>,
    /// How many levels of directories lie between that and the files.
    pub depth: usize,
    /// The place of the id in a session's first line. Without it, the id is the file's name.
    pub id: Option<String>,
    /// The place in that line of the directory that it was started in, if all projects' sessions lie together.
    pub started_in: Option<String>,
    /// For an agent that keeps all projects' sessions in one database.
    pub export: Option<Export>,
    /// Arguments that resume the newest session.
    pub newest: Vec<String>,
    /// Arguments that resume one which the user names or picks.
    pub chosen: Vec<String>,
    /// The arguments that resume `${SESSION}`.
    pub resume: Vec<String>,
}

/// How one session gets from the agent's database on the host into that of the run.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Export {
    /// Without it there is nothing to export.
    pub database: PathBuf,
    /// A shell command that is run outside and prints the session as JSON, or nothing. `$1` is the current
    /// directory, and `$2` the value of the named option `SESSION`.
    pub command: String,
    /// The agent's subcommand that takes the file. It is run inside.
    pub import: String,
}

/// A project's directory is the one in `among` whose `marker` file holds the project's path.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProjectMarker {
    pub among: PathBuf,
    pub marker: PathBuf,
}

/// A program that the agent downloads when the machine lacks it.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Download {
    /// Where the agent keeps it. Its name is the program's.
    pub file: PathBuf,
    /// A shell command that makes the agent download it. It is run outside.
    pub command: String,
}

/// A file of the repository's that also lists MCP servers.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProjectServers {
    pub file: PathBuf,
    pub at: String,
    /// The table of the user's servers that outranks it.
    pub into: String,
}

/// A JSON or TOML file that goes inside with its secrets replaced.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub file: PathBuf,
    /// When the file is written at all.
    #[serde(default)]
    pub when: Condition,
    /// The parts of the host's file to take, if not all.
    pub only: Option<Vec<String>>,
    /// Tables of MCP servers.
    #[serde(default)]
    pub servers: Vec<String>,
    /// Those of the repository's servers that the user has logged in to count as the user's.
    pub project_servers: Option<ProjectServers>,
    /// Keys under which the agent finds commands to run, such as hooks. The scripts that they name are copied in.
    #[serde(default)]
    pub commands: Vec<String>,
    /// Tables of model providers.
    #[serde(default)]
    pub providers: Vec<String>,
    /// Merged in beneath the user's settings. Of a list, later entries win.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_profiles_load() {
        for (name, text) in BUILT_IN {
            parse_yaml::<Profile>(Path::new(name), text).unwrap();
        }
    }
}
