//! What an agent remembers of a project. The host's notes reach every run, and a run's own stay inside: on the host
//! they would steer an agent that nothing contains.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use pinfold_policy::Dirs;
use pinfold_vault::mask_free_text;

use super::ProfileSetup;
use super::copies::{entries, read_text};
use crate::RunError;

/// In the workspace's state directory: each note as the host had it when it was last copied.
const COPIED: &str = "agent-memory";

impl ProfileSetup<'_> {
    pub(super) fn copy_memory(&self, on_host: &Path, relative: &Path) -> Result<(), RunError> {
        let copied = self.run.location.private().join(COPIED).join(relative);
        let directory = self.showable(on_host);
        let on_host_now = directory.as_deref().map(entries).unwrap_or_default();
        let names: BTreeSet<_> = on_host_now.into_iter().chain(entries(&copied)).collect();
        for name in names.iter().filter(|name| name.ends_with(".md")) {
            let note = directory.as_ref().and_then(|it| read_text(&self.showable(&it.join(name))?));
            let note = note.map(|text| mask_free_text(&text).into_owned());
            let record = copied.join(name);
            let before = read_text(&record);
            if note == before {
                continue;
            }
            let inside = relative.join(name);
            let own = self.private_home.read(&inside).unwrap_or_default();
            let text = merged(
                note.as_deref().unwrap_or_default(),
                before.as_deref().unwrap_or_default(),
                &String::from_utf8_lossy(&own),
            );
            if text.is_empty() {
                self.private_home.remove(&inside)?;
            } else {
                self.private_home.write(&inside, text.as_bytes())?;
            }
            let recorded = match &note {
                Some(note) => Dirs::create(&copied).and_then(|()| fs::write(&record, note)),
                None => fs::remove_file(&record),
            };
            recorded.map_err(RunError::state(record))?;
        }
        Ok(())
    }
}

/// The host's note, and after it the lines that runs have added to theirs.
fn merged(host: &str, host_before: &str, inside: &str) -> String {
    let known: BTreeSet<_> = host.lines().chain(host_before.lines()).collect();
    let mut text = host.to_owned();
    for line in inside.lines().filter(|line| !known.contains(line)) {
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text += line;
        text.push('\n');
    }
    text
}
