//! Fills a scratch ledger with made-up runs, for the benchmark: `fill DIRECTORY EVENTS`.

use std::error::Error;

use pinfold_ledger::{Event, Kind, Ledger};
use serde_json::json;

/// As many as the gate commits together under load.
const BATCH: u64 = 8;
const EVENTS_PER_RUN: u64 = 200;

fn event(n: u64) -> Event {
    let run = n / EVENTS_PER_RUN;
    let decision = |action, target: String, verdict| {
        let detail = json!({ "tier": "active", "rule": "rule.allow", "arguments": { "secrets": ["API_KEY"] } });
        Event::new(Kind::Decision, action, target).verdict(verdict).detail(&detail)
    };
    let event = match n % EVENTS_PER_RUN {
        0 => Event::new(Kind::Start, "run", "claude"),
        199 => Event::new(Kind::End, "run", "ended with status 0").verdict("ok"),
        50 => decision("net.connect", format!("telemetry{}.test:443", run % 7), "deny"),
        step if step % 3 == 0 => decision("shell.exec", format!("cargo test -p crate{n}"), "allow"),
        _ => decision("net.request", format!("POST https://api.test/v1/messages/{n}"), "allow"),
    };
    event.run(format!("{run:012x}")).workspace(format!("/home/user/projects/project{}", run % 5))
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, directory, count] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: fill DIRECTORY EVENTS".into());
    };
    let (ledger, count) = (Ledger::open(directory)?, count.parse::<u64>()?);
    for first in (0..count).step_by(BATCH as usize) {
        let batch = (first..count.min(first + BATCH)).map(|n| ledger.enqueue(event(n)));
        for ticket in batch.collect::<Vec<_>>() {
            ledger.commit(ticket?)?;
        }
    }
    Ok(())
}
