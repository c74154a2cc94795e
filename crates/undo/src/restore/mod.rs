//! Taking a run back.

mod apply;
mod lineage;
mod plan;
mod repositories;

use std::path::PathBuf;
use std::time::Duration;

pub use apply::{Source, apply};
pub use plan::Plan;

use crate::held::Survey;
use crate::store::{Landed, Record, RecordKind};
use crate::{Error, Project, Result, clock, disk};

/// A plan that is carried out this soon was not read by anyone, and its snapshot is still good.
const FRESH: Duration = Duration::from_millis(250);

/// What the user wants taken back.
#[derive(Clone, Debug, Default)]
pub struct Wish {
    /// The start of a run's or an undo's id. The default is the latest run.
    pub run: Option<String>,
    /// Take back the latest undo instead.
    pub redo: bool,
    /// Go back only to this step.
    pub step: Option<usize>,
    /// Only what is at or beneath these resolved paths.
    pub paths: Vec<PathBuf>,
    /// Also what was changed after the run.
    pub force: bool,
    /// Also remove what the run wrote and no snapshot holds.
    pub clean: bool,
}

impl Project {
    /// Carries out a plan, between two snapshots of its own. If it is killed, the next plan finishes the job.
    /// Returns what could not be put back, and why.
    pub fn undo(&self, plan: &Plan, id: String) -> Result<Vec<(PathBuf, String)>> {
        let (mut store, survey) = (self.open_store()?, Survey::new(self));
        let undone = self.find(&store, Some(&plan.run.id))?;
        let (basis, taken) = &plan.basis;
        let before = if taken.elapsed() < FRESH && *basis == store.catalog.latest {
            basis.clone()
        } else {
            self.snapshot(&mut store, &survey, &undone.after)?
        };
        let (kind, command) =
            (RecordKind::Undo(plan.run.id.clone()), format!("undo {}", plan.run.id));
        let record = Record::begin(id, kind, command, before);
        store.catalog.open.push(record.clone());
        store.commit()?;

        let failures = apply(plan.diff.changes(), &plan.moves, &Source::Store(&store.pack));
        let is_damage =
            |error: &std::io::Error| error.get_ref().is_some_and(|cause| cause.is::<Error>());
        if failures.iter().any(|(_, error)| is_damage(error)) {
            store.distrust();
        }
        let after = self.snapshot(&mut store, &survey, &record.before)?;
        // It is to be run again, as one that was killed is.
        let crashed = failures.iter().any(|(_, error)| disk::is_out_of_room(error));
        store.close(Record { after, ended: clock::now(), crashed, ..record }, &Landed::new())?;
        Ok(failures.into_iter().map(|(path, error)| (path, error.to_string())).collect())
    }
}
