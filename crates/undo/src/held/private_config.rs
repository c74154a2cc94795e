//! The run's own copy of a repository's config.
//!
//! Git replaces its config by rename, which a mount forbids. But it follows a link first. So a link is
//! mounted over the real file, git edits the copy, and the harmless keys are carried back at the end.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{ChangeChecker, Content, Role, Suspect, remotes};
use crate::format::AnyPath;
use crate::git::config::{Config, Edits};
use crate::{Error, Project, Result};

/// Given a dotted key and its value, the text to show in place of a secret.
pub type Mask = fn(&str, &str) -> Option<String>;

#[derive(Clone, Serialize, Deserialize)]
pub struct PrivateConfig {
    pub real: AnyPath,
    pub copy: AnyPath,
    /// The copy before the run's edits.
    #[serde(with = "serde_bytes")]
    start: Vec<u8>,
}

fn masked(config: &Config, mask: Mask) -> Vec<u8> {
    let mut edits = Config::default().edits_to(config);
    edits.retain(|key, values| {
        let mask = |value: &mut Vec<u8>| {
            *value = mask(&key.dotted(), str::from_utf8(value).ok()?)?.into_bytes();
            Some(())
        };
        values.iter_mut().flatten().filter_map(mask).count() > 0
    });
    config.edited(&edits)
}

impl PrivateConfig {
    /// `None` if there is no ordinary file at `real`.
    pub fn new(real: &Path, copy: &Path, mask: Mask) -> Result<Option<Self>> {
        let mut private = Self { real: real.into(), copy: copy.into(), start: Vec::new() };
        Ok(private.fill(&Edits::new(), mask)?.then_some(private))
    }

    /// Brings the copy up to date with a real file that was replaced, and keeps the run's edits.
    pub fn refresh(&mut self, mask: Mask) -> Result<bool> {
        self.fill(&self.edits().unwrap_or_default(), mask)
    }

    fn fill(&mut self, edits: &Edits, mask: Mask) -> Result<bool> {
        let Some(Content::File { mode, bytes }) = Content::at(&self.real) else { return Ok(false) };
        self.start = Config::parse(&bytes).map_or(bytes, |config| masked(&config, mask));
        let edited = Config::parse(&self.start).map(|start| start.edited(edits));
        let copy = Content::File { mode, bytes: edited.unwrap_or_else(|_| self.start.clone()) };
        // The last run usually left just this, and writing costs more than reading.
        if Content::at(&self.copy).as_ref() != Some(&copy) {
            Content::write(Some(&copy), &self.copy)?;
        }
        Ok(true)
    }

    /// What the run changed. `None` if it left something that is no config.
    pub fn edits(&self) -> Option<Edits> {
        match Content::at(&self.copy) {
            Some(copy) if copy.bytes() != self.start => {
                Some(Config::parse(&self.start).ok()?.edits_to(&Content::config(Some(&copy))?))
            }
            _ => Some(Edits::new()),
        }
    }

    pub fn carry_back(&self, guard: &mut ChangeChecker, project: &Project) {
        let edits = self.edits();
        if edits.as_ref().is_some_and(Edits::is_empty) {
            return;
        }
        let current = Content::at(&self.real);
        let Some((edits, real)) = edits.zip(Content::config(current.as_ref())) else {
            let name = project.name(&self.real);
            guard.notes.insert(format!(
                "dropped the run's changes to {name}, which are not valid git config"
            ));
            return;
        };
        guard.note(remotes::note_added(project, &edits).map_err(Error::at(&project.state)));
        let mut next = Some(Content::file_like(current.as_ref(), real.edited(&edits)));
        // Here a key that is removed counts as well: it may be the one that signs or checks commits.
        let parts = guard.split(project, &self.real, next.as_ref(), current.as_ref());
        if parts.is_none_or(|[_, risky]| !risky.is_empty()) {
            let suspect = Suspect { path: self.real.clone(), role: Role::Config };
            next = guard.hold(project, &suspect, next, current.clone());
        }
        if next != current {
            let written = guard.write(next.as_ref(), &self.real);
            guard.note(written);
        }
    }
}
