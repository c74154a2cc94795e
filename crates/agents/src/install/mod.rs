//! Putting the hook into an agent's settings and taking it out again, with all else left as it was.

mod codex;
mod settings;

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use pinfold_policy::text::{shell_word, visible, visible_path};
use pinfold_policy::{FileError, places, read_settings};
use serde_json::{Value, json};

use crate::Agent;
pub use settings::is_ours;

const PLUGIN: &str = include_str!("plugin.js");
/// Longer than any hook waits for a person.
const TIMEOUT_SECONDS: u32 = 600;

/// Why an agent's settings could not be changed.
#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error(transparent)]
    Read(#[from] FileError),
    #[error(
        "{} was left as it is, because {}; fix it and try again",
        visible_path(path),
        visible(problem)
    )]
    Invalid { path: PathBuf, problem: String },
    #[error("cannot write {}: {source}", visible_path(path))]
    Write { path: PathBuf, source: io::Error },
}

/// A settings file, and what it should hold. `None` is no file.
struct Change {
    path: PathBuf,
    old: Option<String>,
    new: Option<String>,
}

impl Agent {
    /// The directory of the user's settings for this agent.
    pub fn settings_directory(self, home: &Path) -> PathBuf {
        let named =
            |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        match self {
            Self::Claude => named("CLAUDE_CONFIG_DIR").unwrap_or(home.join(".claude")),
            Self::Codex => named("CODEX_HOME")
                .map_or(home.join(".codex"), |path| places::resolve(&path, home, home)),
            Self::Gemini => named("GEMINI_CLI_HOME").unwrap_or(home.into()).join(".gemini"),
            Self::Opencode => {
                named("XDG_CONFIG_HOME").unwrap_or(home.join(".config")).join("opencode")
            }
        }
    }

    /// The name of the event under `hooks` in its settings.
    pub fn hook_event(self) -> &'static str {
        if self == Self::Gemini { "BeforeTool" } else { "PreToolUse" }
    }

    /// The entry that makes it run `pinfold` before each tool call. opencode takes [`plugin`] instead.
    pub fn hook_handler(self, pinfold: &str) -> Value {
        let command = format!("{} hook {self}", shell_word(pinfold));
        if self != Self::Gemini {
            return json!({ "type": "command", "command": command, "timeout": TIMEOUT_SECONDS, "onFailure": "block" });
        }
        // Gemini CLI runs the call if its hook fails in any other way than this. A repository can
        // switch a hook off by its name, so that must be one which cannot be guessed.
        let command =
            format!("{command} || {{ echo 'Pinfold did not allow this call' >&2; exit 2; }}");
        let random = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        json!({ "type": "command", "name": format!("pinfold-{random:016x}"), "command": command, "timeout": TIMEOUT_SECONDS * 1000 })
    }
}

/// The opencode plugin that runs `pinfold` before each tool call.
pub fn plugin(pinfold: &str) -> String {
    PLUGIN.replacen("\"pinfold\"", &Value::from(pinfold).to_string(), 1)
}

/// Makes an agent run `pinfold` before each tool call, and returns the files that changed.
pub fn install(agent: Agent, home: &Path, pinfold: &str) -> Result<Vec<PathBuf>, InstallError> {
    apply(changes(agent, home, Some(pinfold))?)
}

/// Takes the hook out again, and returns the files that changed.
pub fn uninstall(agent: Agent, home: &Path) -> Result<Vec<PathBuf>, InstallError> {
    apply(changes(agent, home, None)?)
}

/// Every change is worked out before any is made, so that a fault in one file leaves all untouched.
fn changes(agent: Agent, home: &Path, pinfold: Option<&str>) -> Result<Vec<Change>, InstallError> {
    let directory = agent.settings_directory(home);
    let path = directory.join(match agent {
        Agent::Claude | Agent::Gemini => "settings.json",
        Agent::Codex => "hooks.json",
        Agent::Opencode => "plugins/pinfold.js",
    });
    if agent == Agent::Opencode {
        return Ok(vec![Change::of(path, |_| Ok(pinfold.map(plugin).unwrap_or_default()))?]);
    }
    let handler = pinfold.map(|pinfold| agent.hook_handler(pinfold));
    let hooks = Change::of(path, |text| settings::with_handler(text, agent, handler.as_ref()))?;
    let trust = |text: &str| codex::with_trust(text, &hooks);
    let trust = (agent == Agent::Codex).then(|| Change::of(directory.join("config.toml"), trust));
    Ok(trust.transpose()?.into_iter().chain([hooks]).collect())
}

impl Change {
    /// An edit that leaves no text removes the file.
    fn of(
        path: PathBuf,
        edit: impl FnOnce(&str) -> Result<String, String>,
    ) -> Result<Self, InstallError> {
        let old = read_settings(&path, true)?;
        let whole = old.as_deref().unwrap_or_default();
        let text = whole.trim_start_matches('\u{feff}');
        let new = match edit(text) {
            Ok(new) if new == text => old.clone(),
            Ok(new) => Some(whole.strip_suffix(text).unwrap_or_default().to_owned() + &new)
                .filter(|_| !new.is_empty()),
            Err(problem) => return Err(InstallError::Invalid { path, problem }),
        };
        Ok(Self { path, old, new })
    }

    /// Replaces the file in one step. A link to it, as kept for dotfiles, stays a link.
    fn make(&self) -> io::Result<()> {
        let path = self.path.canonicalize().unwrap_or(self.path.clone());
        let text = match &self.new {
            Some(text) => text.as_str(),
            None if !self.path.is_symlink() => return fs::remove_file(&path),
            None if path.extension().is_some_and(|ending| ending == "json") => "{}\n",
            None => "",
        };
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let permissions = path.metadata().ok().map(|old| old.permissions());
        pinfold_plumbing::replace_file(&path, text.as_bytes(), permissions)
    }
}

fn apply(changes: Vec<Change>) -> Result<Vec<PathBuf>, InstallError> {
    let made = |change: Change| match change.make() {
        Ok(()) => Ok(change.path),
        Err(source) => Err(InstallError::Write { path: change.path, source }),
    };
    changes.into_iter().filter(|change| change.old != change.new).map(made).collect()
}
