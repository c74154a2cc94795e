//! Pinfold's speed targets, measured beside the peers in one run. `scripts/bench` builds and starts it.

#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a broken benchmark panics"
)]

mod admin;
mod agents;
mod console;
mod fixtures;
mod growth;
mod hub;
mod judging;
mod ledger;
mod mcp;
mod measure;
mod network;
mod python;
mod secrets;
mod start;
mod stress;
mod undo;

use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use pinfold_testbed::{User, World};

const GROUP_LIMIT: Duration = Duration::from_secs(2 * 3600);

type Group = (&'static str, fn(&World));

/// Each group gets a disposable machine of its own.
const GROUPS: &[Group] = &[
    ("start", start::launches),
    ("home", start::realistic_home),
    ("work", start::work_inside),
    ("undo-small", undo::small_workspace),
    ("undo", undo::large_workspace),
    ("undo-waits", undo::waits),
    ("undo-writing", undo::writing_inside),
    ("undo-scale", undo::scaling),
    ("agents", agents::fifty_calls),
    ("secret", secrets::cached_key),
    ("masks", secrets::masked_files),
    ("judge", judging::hooks_and_batches),
    ("ledger", ledger::million_events),
    ("approval", ledger::approval),
    ("hub", hub::five_thousand_devices),
    ("tunnel", network::tunnel),
    ("credential", network::credential),
    ("python", python::calls),
    ("admin", admin::daemon),
    ("stress", stress::all),
    ("mcp", mcp::calls),
    ("grep", mcp::search),
    ("growth", growth::every_feature),
];

fn main() -> ExitCode {
    let mut arguments: Vec<String> = std::env::args().skip(1).collect();
    let as_root = arguments.extract_if(.., |argument| argument == "--root").count() > 0;
    let names: Vec<_> = GROUPS.iter().map(|(name, _)| *name).collect();
    let Some((pinfold, chosen)) = arguments
        .split_first()
        .filter(|(_, chosen)| chosen.iter().all(|name| names.contains(&&**name)))
    else {
        eprintln!("usage: pinfold-bench PINFOLD [--root] [{}]...", names.join("|"));
        return ExitCode::from(2);
    };
    let pinfold = Path::new(pinfold).canonicalize().expect("the path of a pinfold binary");
    for (name, measure) in GROUPS
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name))
    {
        let again: Vec<_> = [pinfold.to_str().unwrap(), name]
            .into_iter()
            .chain(as_root.then_some("--root"))
            .collect();
        match pinfold_testbed::isolated(&pinfold, &again, Stdio::inherit(), GROUP_LIMIT) {
            None => measure(&World::new(if as_root { User::Root } else { User::Ordinary })),
            Some(output) => drop(output.ok()),
        }
    }
    ExitCode::SUCCESS
}
