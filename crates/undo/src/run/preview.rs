//! A run on a copy-on-write view, whose changes wait for a yes.

use super::Session;
use crate::disk::{self, Dir};
use crate::git::Index;
use crate::held::{Baseline, Leads, Survey};
use crate::show::Diff;
use crate::snapshot::{Change, Entry, Lookup, Node, Walk};
use crate::store::{Pack, Store};
use crate::{Error, Result, clock, lock};

pub struct Preview {
    pub diff: Diff,
    /// The git config keys that it sets or removes.
    pub config_keys: Vec<String>,
}

impl Session {
    /// What a preview would change. Call it when no process of the run is left.
    pub fn preview(&self) -> Result<Preview> {
        self.stop_watching();
        let state = lock(&self.state);
        let mut changes = Vec::new();
        for layer in &state.layers {
            changes.extend(layer.changes()?);
        }
        let edits = state.configs.iter().flat_map(|config| config.edits().unwrap_or_default());
        let config_keys = edits.map(|(key, _)| key.dotted()).collect();
        let diff = Diff::of_layers(&self.setup.project, state.layers.clone(), changes);
        Ok(Preview { diff, config_keys })
    }

    /// Lets [`Session::finish`] apply the preview, unless one of its files has changed meanwhile.
    pub fn approve(&self, preview: &Preview) -> Result<()> {
        let _turn = lock(&self.is_finished);
        let store = Store::open(&self.setup.project)?;
        let record = store.open_record(&self.setup.id).ok_or_else(|| store.pack.damaged())?;
        let started = lock(&self.state).guard.started;
        let mut before = Lookup::new(&store.pack, &record.before);
        // The layers are compared again, since a directory that is to go may have gained a file.
        for Change { path, old, .. } in
            self.preview()?.diff.changes().iter().chain(preview.diff.changes())
        {
            let is_unchanged = match (before.get(path)?, Dir::holding(path)) {
                (Some(Entry { node: Node::LeftOut(_), .. }), _) => {
                    old.as_ref().and_then(Entry::stamp).is_none_or(|stamp| stamp.changed < started)
                }
                (was, Ok((dir, name))) => {
                    match (was, Entry::on_disk(&dir, name).map_err(Error::at(path))?) {
                        (Some(was), Some(now)) => {
                            was.is_still(&now, &dir, name)
                                || is_refreshed_index(&store.pack, &was, path)
                        }
                        (was, now) => was.is_none() && now.is_none(),
                    }
                }
                (was, Err(_)) => was.is_none(),
            };
            if !is_unchanged {
                return Err(Error::Outdated(path.clone()));
            }
        }

        drop(store);

        // What the user did to held files meanwhile is no part of the run.
        let project = &self.setup.project;
        let no_leads = Leads::default();
        let survey = Survey::new(project).for_held_files(&no_leads, None).by_name();
        Walk::new(&survey, None).roots(&self.roots())?;
        let mut state = lock(&self.state);
        state.guard.baseline = Baseline::of(&mut survey.take(), project, &self.roots(), None);
        state.guard.baseline.past = self.past();
        state.is_unapproved = false;
        state.guard.started = clock::tick();
        self.slot.save(&state).inspect_err(|_| state.is_unapproved = true)
    }
}

/// Editors run `git status` all the time, which rewrites the index with nothing new in it.
fn is_refreshed_index(pack: &Pack, was: &Entry, path: &std::path::Path) -> bool {
    let now = || Index::parse(&disk::read(path, Index::MAX_BYTES).ok()?);
    let then = || Index::parse(&pack.read(&was.content(), Index::MAX_BYTES).ok()??);
    path.ends_with("index") && then().is_some_and(|then| now() == Some(then))
}
