//! Making a store follow its workspace to another path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::format::AnyPath;
use crate::snapshot::Snapshot;
use crate::store::{Journal, Note, Record, Store};
use crate::work::Work;

pub struct Moved<'a> {
    pub from: &'a Path,
    pub to: &'a Path,
}

impl Moved<'_> {
    pub fn path(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(self.from) {
            Ok(within) => self.to.join(within).components().collect(),
            Err(_) => path.to_owned(),
        }
    }

    pub fn follow(&self, path: &mut AnyPath) {
        path.0 = self.path(path);
    }

    pub fn keys<T>(&self, map: &mut BTreeMap<AnyPath, T>) {
        *map = std::mem::take(map)
            .into_iter()
            .map(|(path, value)| (AnyPath(self.path(&path)), value))
            .collect();
    }

    fn paths<C: FromIterator<AnyPath>>(&self, paths: impl IntoIterator<Item = AnyPath>) -> C {
        paths.into_iter().map(|path| AnyPath(self.path(&path))).collect()
    }

    fn snapshot(&self, snapshot: Snapshot) -> Snapshot {
        let roots = snapshot.roots.into_iter();
        Snapshot { roots: roots.map(|(root, entry)| (AnyPath(self.path(&root)), entry)).collect() }
    }

    /// One commit makes all of it permanent, but for the journals of runs that were cut off.
    pub fn store(&self, store: &mut Store, directory: &Path) -> Result<()> {
        let mut finished = Vec::new();
        while let Some(record) = store.pop_finished()? {
            finished.push(self.record(store, record)?);
        }
        finished.into_iter().rev().try_for_each(|record| store.push_finished(record))?;
        for open in std::mem::take(&mut store.catalog.open) {
            Journal::rewrite(directory, &open.id, |note| self.note(note))?;
            let open = self.record(store, open)?;
            store.catalog.open.push(open);
        }
        store.catalog.latest = self.snapshot(std::mem::take(&mut store.catalog.latest));
        store.commit()
    }

    fn record(&self, store: &Store, mut record: Record) -> Result<Record> {
        store.rewrite_steps(&mut record, |_, step| {
            step.snapshot = self.snapshot(std::mem::take(&mut step.snapshot));
            step.unreviewed = self.paths(std::mem::take(&mut step.unreviewed));
        })?;
        if record.work.is_some() {
            record.work = Some(store.put_work(&self.work(Work::of(store, &record)?))?);
        }
        Ok(Record {
            before: self.snapshot(record.before),
            after: self.snapshot(record.after),
            rebuilt: self.paths(record.rebuilt),
            landed: self.paths(record.landed),
            ..record
        })
    }

    fn note(&self, note: &mut Note) {
        match note {
            Note::Begin { path, .. }
            | Note::Resume { path, .. }
            | Note::Leave { path, .. }
            | Note::Mixed { path }
            | Note::Tree { path } => self.follow(path),
            Note::Missed { git } => git.iter_mut().for_each(|git| self.follow(git)),
            Note::Git(edits) => {
                for edit in edits.iter_mut() {
                    edit.set_directory(self.path(edit.directory()));
                }
            }
            Note::Copied { .. } | Note::Linked { .. } | Note::Step | Note::DropSteps(_) => {}
        }
    }

    fn work(&self, mut work: Work) -> Work {
        for edit in &mut work.files {
            edit.path = AnyPath(self.path(&edit.path));
        }
        work.files.sort_by(|a, b| a.path.cmp(&b.path));
        for edit in work.git.iter_mut().map(|it| &mut it.edit) {
            edit.set_directory(self.path(edit.directory()));
        }
        Work { git_directories: self.paths(work.git_directories), ..work }
    }
}
