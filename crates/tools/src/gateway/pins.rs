//! What a server's command and descriptions were when they were accepted. Each pin is a grant in the ledger.
//!
//! Adding a server to a client is the user's yes to what it first says. Any change after that is asked about.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use pinfold_ledger::{Approver, Bytes, Covers, Digests, FOR_GOOD, Hash, Pin};
use pinfold_policy::text::visible_path;
use pinfold_policy::{Action, Effect, Kind, Request, Subject, Tier};
use pinfold_supervisor::workspaces::PINNED_FILE;
use pinfold_warden::Warden;
use sha2::{Digest, Sha256};

use crate::error::ToolError;
use crate::lock;

pub struct Pins {
    warden: Warden,
    /// The server's own state, which no sandbox sees.
    directory: PathBuf,
    server: String,
    command: String,
    /// The id of the grant, once the command has been admitted.
    grant: Mutex<String>,
}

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
    pub fn new(warden: Warden, directory: &Path, server: &str, command: String) -> Self {
        let directory = directory.into();
        Self { warden, directory, server: server.into(), command, grant: Mutex::default() }
    }

    pub fn admit_command(&self) -> Result<(), ToolError> {
        self.change(|_| ())
    }

    /// Asks about the command again if its grant has been revoked since it was admitted.
    pub fn check_not_revoked(&self) -> Result<(), ToolError> {
        let is_kept = self.warden.ledger().has_grant(&lock(&self.grant))?;
        if is_kept { Ok(()) } else { self.admit_command() }
    }

    pub fn has_tools(&self) -> Result<bool, ToolError> {
        self.change(|pin| pin.tools.is_some())
    }

    pub fn admit_tools(&self, tools: &[Described<'_>]) -> Result<Option<Withheld>, ToolError> {
        self.change(|pin| self.admit(&mut pin.tools, tools, "tools"))
    }

    pub fn admit_instructions(&self, text: Option<&str>) -> Result<Option<Withheld>, ToolError> {
        let described = text.map(|text| ("instructions", text));
        self.change(|pin| self.admit(&mut pin.instructions, described.as_slice(), "instructions"))
    }

    fn admit(
        &self,
        pinned: &mut Option<Digests>,
        described: &[Described<'_>],
        noun: &str,
    ) -> Option<Withheld> {
        let is_new = |(name, text): &&Described<'_>| {
            pinned.as_ref().and_then(|it| it.get(*name)) != Some(&hash(text))
        };
        let new: BTreeMap<_, _> = described.iter().filter(is_new).copied().collect();
        if let Some(pinned) = pinned.as_ref().filter(|_| !new.is_empty()) {
            let shown = Vec::from_iter(new.iter().map(|(name, text)| format!("{name}: {text}")))
                .join("\n\n");
            if let Err(refusal) =
                self.ask(&format!("has new or changed {noun}"), &shown, hash(&shown))
            {
                let names = new.into_keys().map(|name| (name.into(), pinned.contains_key(name)));
                return Some(Withheld { names: names.collect(), why: refusal.to_string() });
            }
        }
        let digests = new.into_iter().map(|(name, text)| (name.into(), hash(text)));
        pinned.get_or_insert_default().extend(digests);
        None
    }

    /// The change is in the target, since that is never shortened for the person who is asked.
    fn ask(&self, what: &str, change: &str, digest: Hash) -> Result<(), ToolError> {
        let request =
            Request::new(Action::McpAccept, format!("{} {what}:\n\n{change}", self.server))
                .with("sha256", digest.to_string());
        let reason =
            format!("would trust the server {}, which {what} since it was accepted", self.server);
        let effect =
            Effect::new(Action::McpAccept, Kind::Traffic, Tier::Dangerous, "mcp.changed", reason)
                .about(Subject { tool: Some(self.server.clone()), ..Subject::default() });
        self.warden.decide_within(request, &[effect], Duration::ZERO)?;
        Ok(())
    }

    /// Changes the pin of this command, which is first admitted if it has none.
    fn change<T>(&self, change: impl FnOnce(&mut Pin) -> T) -> Result<T, ToolError> {
        let unusable = |error: std::io::Error| {
            ToolError::Failed(format!(
                "Pinfold cannot use {}: {error}",
                visible_path(&self.directory)
            ))
        };
        // Several clients may have the same server open at once.
        let turn = File::open(&self.directory).map_err(unusable)?;
        turn.lock().map_err(unusable)?;
        let ledger = self.warden.ledger();
        let workspace = self.warden.workspace();
        let pins = ledger.pins(workspace, &self.server)?;
        // Without this file, revoking a pin would make the next start a first one, which is trusted.
        let pinned_file = self.directory.join(PINNED_FILE);
        let was_pinned = pinned_file.try_exists().map_err(unusable)?;
        let digest = hash(&self.command);
        let shown = pinfold_vault::redact(&self.command);
        let stored = pins.iter().find(|(_, pin)| pin.command_digest == digest);
        let mut pin = match stored {
            Some((_, pin)) => pin.clone(),
            None => {
                if !pins.is_empty() {
                    self.ask("is started by another command", &shown, digest)?;
                } else if was_pinned {
                    self.ask("has lost its pin", &shown, digest)?;
                }
                Pin::new(&self.server, digest)
            }
        };
        pin.command = Some(format!("{shown:.200}"));
        let result = change(&mut pin);
        *lock(&self.grant) = match stored {
            Some((id, before)) if *before == pin => id.clone(),
            _ => {
                let by = Approver::this_user("mcp wrap");
                ledger.grant(Covers::Pinned(pin), workspace.into(), FOR_GOOD, &by)?.id
            }
        };
        if !was_pinned {
            File::create(pinned_file).map_err(unusable)?;
        }
        Ok(result)
    }
}
