//! A record that is to be taken back, and the undos that have been at it since.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::Wish;
use crate::snapshot::{self, Change, Entry, Lookup, Snapshot, are_alike};
use crate::store::{Pack, Record, RecordKind, Store};
use crate::{Error, Project, Result, disk};

/// How a record, and every undo of it since, left each path that it touched.
pub type Left = BTreeMap<PathBuf, Option<Entry>>;

pub struct Lineage {
    pub record: Record,
    /// Every finished record, oldest first.
    all: Vec<Record>,
}

impl Lineage {
    pub fn of(project: &Project, store: &Store, wish: &Wish) -> Result<Self> {
        let mut all = store.finished().map(|found| Ok(found?.1)).collect::<Result<Vec<_>>>()?;
        all.reverse();
        let record = if wish.redo {
            let is_run = |id: &str| all.iter().any(|it| it.id == id && it.undoes().is_none());
            let undo = all.iter().rfind(|it| it.undoes().is_some_and(is_run));
            undo.cloned().ok_or(Error::NothingToRedo)?
        } else {
            project.find(store, wish.run.as_deref())?
        };
        Ok(Self { record, all })
    }

    /// The first try at a record: an undo that was cut off and run again counts as one.
    fn first_part<'a>(&'a self, record: &'a Record) -> &'a Record {
        let older = self.all.iter().rev().skip_while(|it| it.id != record.id).skip(1);
        let is_part = |it: &&Record| {
            it.crashed && it.kind == record.kind && matches!(it.kind, RecordKind::Undo(_))
        };
        older.take_while(is_part).last().unwrap_or(record)
    }

    /// The state before the record.
    pub fn start(&self) -> &Snapshot {
        &self.first_part(&self.record).before
    }

    pub fn left_since(&self, pack: &Pack, target: &Snapshot) -> Result<Left> {
        let first = self.first_part(&self.record);
        let (mut left, mut kin) = (Left::new(), BTreeSet::new());
        for member in self.all.iter().skip_while(|it| it.id != first.id) {
            let is_part = !kin.contains(self.record.id.as_str());
            if !is_part && !member.undoes().is_some_and(|of| kin.contains(of)) {
                continue;
            }
            kin.insert(member.id.as_str());
            let from = if member.id == first.id { target } else { &member.before };
            let mut changes = snapshot::changes(pack, from, &member.after)?;
            let undone = self.all.iter().find(|it| member.undoes() == Some(&it.id));
            if let Some(undone) = undone.filter(|_| member.crashed) {
                changes = self.made_by_undoing(pack, undone, changes)?;
            }
            left.extend(changes.into_iter().map(|change| (change.path, change.new)));
        }
        Ok(left)
    }

    /// The last snapshot of an undo that was cut off came later, and has the user's doings in it too.
    fn made_by_undoing(
        &self,
        pack: &Pack,
        undone: &Record,
        changes: Vec<Change>,
    ) -> Result<Vec<Change>> {
        let steps = undone.steps(pack).map(|step| Ok(step?.1.snapshot));
        let mut aims = steps.collect::<Result<Vec<_>>>()?;
        aims.push(self.first_part(undone).before.clone());
        let mut touched = BTreeSet::new();
        for aim in &aims {
            touched
                .extend(snapshot::changes(pack, aim, &undone.after)?.into_iter().map(|c| c.path));
        }
        let mut aims: Vec<_> = aims.iter().map(|aim| Lookup::new(pack, aim)).collect();
        let mut made = Vec::new();
        for change in changes {
            let Change { path, old, new } = &change;
            let wanted =
                aims.iter_mut().map(|aim| aim.exactly(path)).collect::<Result<Vec<_>>>()?;
            let is_on_the_way = new.as_ref().is_none_or(Entry::is_dir)
                || wanted.iter().any(|wanted| are_alike(wanted, new));
            let is_lent_mode = [old, new].iter().all(|it| it.as_ref().is_some_and(Entry::is_dir));
            if (is_on_the_way && touched.contains(path))
                || is_lent_mode
                || path.file_name().is_some_and(disk::is_draft)
            {
                made.push(change);
            }
        }
        Ok(made)
    }
}
