//! Trying each promise on this machine, with real runs and fixtures of its own.

pub mod apparmor;
mod fixture;
pub mod report;
mod trials;

use serde::Serialize;

use crate::Location;
use fixture::Fixture;
pub use trials::{Probe, probe};

/// The result of one of `pinfold doctor`'s checks.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// What should hold, as a clause.
    pub check: &'static str,
    pub status: Status,
    /// What went wrong, and the fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

/// How a check came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It holds.
    Ok,
    /// Something that is beyond the promises does not hold.
    Limited,
    /// A promise does not hold.
    Failed,
}

impl Finding {
    fn new(check: &'static str, outcome: Result<(), String>, otherwise: Status) -> Self {
        Self {
            check,
            status: if outcome.is_ok() { Status::Ok } else { otherwise },
            detail: outcome.err(),
        }
    }
}

/// Reports each finding as it is made.
pub fn examine(mut report: impl FnMut(Finding)) {
    report(Finding::new("your policy loads and your ledger opens", users_files(), Status::Failed));
    let started = Fixture::new()
        .map_err(|error| format!("cannot make fixtures: {error}; set TMPDIR to a place with room"));
    let started =
        started.and_then(|fixture| fixture.inside(&[], "true")?.succeeded().map(|()| fixture));
    report(Finding::new(
        "a sandbox starts",
        started.as_ref().map(drop).map_err(Clone::clone),
        Status::Failed,
    ));
    if let Ok(fixture) = started {
        for (check, trial, otherwise) in trials::TRIALS {
            report(Finding::new(check, trial(&fixture), *otherwise));
        }
    }
}

fn users_files() -> Result<(), String> {
    let open = || -> Result<(), crate::RunError> {
        let location = Location::here()?;
        crate::check_grants(&location, &location.policy(None, Default::default())?)?;
        Ok(pinfold_ledger::Ledger::of_user(&location.dirs).map(drop)?)
    };
    open().map_err(|error| error.to_string())
}
