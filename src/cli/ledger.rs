//! What the commands that read or write the ledger share.

use std::error::Error;

use jiff::tz::TimeZone;
use pinfold_ledger::{Filter, Kind, Ledger, Timestamp};
use pinfold_policy::Dirs;
use pinfold_policy::text::visible;
use pinfold_supervisor::{Location, control};

pub fn open_ledger() -> Result<Ledger, Box<dyn Error>> {
    // The agent would get an empty ledger of its own, and be misled by it.
    if control::is_inside_a_run() && std::env::var_os("PINFOLD_HOME").is_none() {
        return Err(
            "the ledger and approvals are the user's; this works only outside the run".into()
        );
    }
    Ok(Ledger::of_user(&Dirs::from_env()?)?)
}

/// Checks a run's id, or finds the run that `last` means.
pub fn find_run(ledger: &Ledger, run: &str) -> Result<String, Box<dyn Error>> {
    let (filter, missing) = if run == "last" {
        let workspace = Some(Location::here()?.workspace.to_string_lossy().into());
        let filter = Filter { kind: Some(Kind::Start), workspace, ..Filter::default() };
        (filter, "there has been no run in this workspace".into())
    } else {
        let filter = Filter { run: Some(run.to_ascii_lowercase()), ..Filter::default() };
        (filter, format!("there is no run `{}`", visible(run)))
    };
    let found = ledger.page(&filter, 1)?.entries.pop().and_then(|entry| entry.run);
    Ok(found.ok_or(missing + "; `pinfold log --kind start` lists the runs")?)
}

pub fn local_time(time: Timestamp) -> impl std::fmt::Display {
    time.to_zoned(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}
