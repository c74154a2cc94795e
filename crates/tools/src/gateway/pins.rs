//! What a server's command and descriptions were when they were accepted.
//!
//! Adding a server to a client is the user's yes to what it first says. Any change after that is asked about.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pinfold_ledger::{Bytes, Event, Hash};
use pinfold_policy::text::{counted, visible_path};
use pinfold_policy::{Action, Effect, Kind, Request, Subject, Tier};
use pinfold_supervisor::Warden;
use rustix::fs::FlockOperation;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::ToolError;

const FORMAT: u32 = 1;

pub struct Pins {
    file: PathBuf,
    server: String,
    command: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// By the hash of the command, which may hold a key.
    commands: BTreeMap<String, Accepted>,
}

#[derive(Default, Serialize, Deserialize)]
struct Accepted {
    /// Each is `None` until the server has first been asked.
    instructions: Option<Descriptions>,
    tools: Option<Descriptions>,
}

type Descriptions = BTreeMap<String, Hash>;

/// A name, and all that the model would be told under it.
pub type Described<'a> = (&'a str, &'a str);

/// What was not accepted.
pub struct Withheld {
    /// Each name, and whether an earlier description of it was accepted.
    pub names: BTreeMap<String, bool>,
    pub why: String,
}

fn hash(text: &str) -> Hash {
    Bytes(Sha256::digest(text).into())
}

impl Pins {
    pub fn new(directory: &Path, server: &str, command: String) -> Self {
        Self { file: directory.join("pins.json"), server: server.into(), command }
    }

    pub fn admit_command(&self, warden: &Warden) -> Result<(), ToolError> {
        self.change(|stored| {
            let key = hash(&self.command).to_string();
            let shown = pinfold_vault::redact(&self.command);
            if stored.commands.contains_key(&key) {
                return Ok(());
            } else if stored.commands.is_empty() {
                self.record_first(warden, &format!("the command {shown}"), &key)?;
            } else {
                self.ask(warden, "is started by another command", &shown, &key)?;
            }
            stored.commands.insert(key, Accepted::default());
            Ok(())
        })
    }

    pub fn has_tools(&self) -> Result<bool, ToolError> {
        self.accepted(|accepted| Ok(accepted.tools.is_some()))
    }

    pub fn admit_tools(
        &self,
        warden: &Warden,
        tools: &[Described<'_>],
    ) -> Result<Option<Withheld>, ToolError> {
        self.accepted(|accepted| self.admit(warden, &mut accepted.tools, tools, "tool"))
    }

    pub fn admit_instructions(
        &self,
        warden: &Warden,
        text: Option<&str>,
    ) -> Result<Option<Withheld>, ToolError> {
        let described = text.map(|text| ("instructions", text));
        self.accepted(|accepted| {
            self.admit(warden, &mut accepted.instructions, described.as_slice(), "instruction")
        })
    }

    fn admit(
        &self,
        warden: &Warden,
        pinned: &mut Option<Descriptions>,
        described: &[Described<'_>],
        noun: &str,
    ) -> Result<Option<Withheld>, ToolError> {
        let is_new = |(name, text): &&Described<'_>| {
            pinned.as_ref().and_then(|it| it.get(*name)) != Some(&hash(text))
        };
        let new: BTreeMap<_, _> = described.iter().filter(is_new).copied().collect();
        let shown =
            Vec::from_iter(new.iter().map(|(name, text)| format!("{name}: {text}"))).join("\n\n");
        let digest = hash(&shown).to_string();
        match pinned {
            _ if new.is_empty() => {}
            None => self.record_first(warden, &counted(new.len(), noun), &digest)?,
            Some(pinned) => {
                if let Err(refusal) =
                    self.ask(warden, &format!("has new or changed {noun}s"), &shown, &digest)
                {
                    let names = new
                        .into_keys()
                        .map(|name| (name.into(), pinned.contains_key(name)))
                        .collect();
                    return Ok(Some(Withheld { names, why: refusal.to_string() }));
                }
            }
        }
        pinned
            .get_or_insert_default()
            .extend(new.into_iter().map(|(name, text)| (name.into(), hash(text))));
        Ok(None)
    }

    /// The change is in the target, since that is never shortened for the person who is asked.
    fn ask(
        &self,
        warden: &Warden,
        what: &str,
        change: &str,
        digest: &str,
    ) -> Result<(), ToolError> {
        let request =
            Request::new(Action::McpAccept, format!("{} {what}:\n\n{change}", self.server));
        let reason =
            format!("would trust the server {}, which {what} since it was accepted", self.server);
        let effect =
            Effect::new(Action::McpAccept, Kind::Traffic, Tier::Dangerous, "mcp.changed", reason);
        let effects =
            [effect.about(Subject { tool: Some(self.server.clone()), ..Subject::default() })];
        warden.decide_within(request.with("sha256", digest), &effects, Duration::ZERO)?;
        Ok(())
    }

    fn record_first(&self, warden: &Warden, what: &str, digest: &str) -> Result<(), ToolError> {
        let summary = format!("{}: pinned {what}", self.server);
        let event = Event::new(
            pinfold_ledger::Kind::Admin,
            Action::McpAccept.as_str(),
            pinfold_ledger::clipped(&summary),
        );
        let recorded = warden.record(event.detail(&serde_json::json!({ "sha256": digest })));
        recorded.map(drop).map_err(|error| ToolError::Failed(error.to_string()))
    }

    fn accepted<T>(
        &self,
        change: impl FnOnce(&mut Accepted) -> Result<T, ToolError>,
    ) -> Result<T, ToolError> {
        self.change(|stored| {
            let accepted = stored.commands.get_mut(&hash(&self.command).to_string());
            change(accepted.ok_or_else(|| {
                self.trouble("it changed while the server ran; restart the server")
            })?)
        })
    }

    /// Several clients may have the same server open at once.
    fn change<T>(
        &self,
        change: impl FnOnce(&mut Stored) -> Result<T, ToolError>,
    ) -> Result<T, ToolError> {
        let directory = self.file.parent().unwrap_or(&self.file);
        let lock = std::fs::File::open(directory).map_err(|error| self.trouble(error))?;
        rustix::fs::flock(&lock, FlockOperation::LockExclusive)
            .map_err(|error| self.trouble(error))?;
        let before = match std::fs::read(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Some(read.map_err(|error| self.trouble(error))?),
        };
        let empty = Stored { version: FORMAT, commands: BTreeMap::new() };
        let mut stored = before.as_deref().map_or(Ok(empty), |bytes| self.parse(bytes))?;
        let result = change(&mut stored)?;
        let after = serde_json::to_vec_pretty(&stored).map_err(|error| self.trouble(error))?;
        if before.as_ref() != Some(&after) {
            let saved = pinfold_plumbing::replace_file(&self.file, &after, None);
            saved.map_err(|error| self.trouble(error))?;
        }
        Ok(result)
    }

    fn parse(&self, bytes: &[u8]) -> Result<Stored, ToolError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        if serde_json::from_slice(bytes).is_ok_and(|Versioned { version }| version > FORMAT) {
            return Err(self.trouble("a newer Pinfold wrote it; upgrade"));
        }
        serde_json::from_slice(bytes)
            .map_err(|error| self.trouble(format!("{error}; remove it to accept the server anew")))
    }

    fn trouble(&self, why: impl std::fmt::Display) -> ToolError {
        ToolError::Failed(format!("Pinfold cannot use {}: {why}", visible_path(&self.file)))
    }
}
