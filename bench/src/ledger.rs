//! A ledger of a million events, and how soon an approval reaches its request.

use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use pinfold_ledger::{Event, Kind, Ledger};
use pinfold_testbed::{Run, World, wait_until};
use serde_json::json;

use crate::console::Console;
use crate::measure::{Target, medians, report, time, time_of};

const EVENTS: u64 = 1_000_000;
const EVENTS_PER_RUN: u64 = 200;
/// About as many as the gate commits together under load.
const BATCH: u64 = 8;
const FIRST_RUN: &str = "000000000000";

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

fn fill(w: &World, numbers: std::ops::Range<u64>) {
    let ledger = Ledger::open(w.path("~/.local/share/pinfold/ledger")).unwrap();
    for first in numbers.step_by(BATCH as usize) {
        let tickets: Vec<_> =
            (first..first + BATCH).map(|n| ledger.enqueue(event(n)).unwrap()).collect();
        for ticket in tickets {
            let _ = ledger.commit(ticket).unwrap();
        }
    }
    drop(ledger);
    Command::new("chown").args(["-R", &format!("{0}:{0}", w.id)]).arg(&w.home).run().ok();
}

/// The seconds that a verification takes, and its peak of resident megabytes.
fn verify(w: &World, arguments: &[&str]) -> (f64, f64) {
    let start = Instant::now();
    let output = w
        .command("time")
        .args(["-f", "%M", "pinfold", "audit", "verify"])
        .args(arguments)
        .run()
        .ok();
    (start.elapsed().as_secs_f64(), output.stderr.trim().parse::<f64>().unwrap() / 1024.0)
}

fn report_slowest(what: &str, times: impl Iterator<Item = (Duration, String)>) {
    let times: Vec<_> = times.collect();
    let (slowest, which) = times.iter().max().unwrap();
    let detail = format!("the slowest of {}: `{which}`", times.len());
    report(what, slowest.as_secs_f64() * 1e3, " ms", Target::AtMost(100.0), &detail);
}

pub fn million_events(w: &World) {
    fill(w, 0..EVENTS / 100);
    let (_, small) = verify(w, &[]);
    fill(w, EVENTS / 100..EVENTS);
    w.host("pinfold audit export > export").ok();
    for (what, arguments) in [("the ledger", &[][..]), ("an export", &["export"])] {
        let (seconds, memory) = verify(w, arguments);
        let detail = format!("{memory:.1} MB resident, against {small:.1} MB for 10,000 events");
        let what = format!("`audit verify` of {what}, 1,000,000 events");
        report(&what, EVENTS as f64 / seconds, "/s", Target::AtLeast(200_000.0), &detail);
    }

    let filters = [
        "",
        "--json",
        &format!("--run {FIRST_RUN}"),
        "--verdict deny",
        "--kind start",
        "--action shell --verdict deny",
        "--until 2020-01-01",
        "--since 1h --action net.connect",
        "--workspace /usr",
    ];
    let logs = filters.into_iter().map(|filter| {
        let mut log = w.command("pinfold");
        log.arg("log").args(filter.split_whitespace()).stderr(Stdio::null());
        (medians(5, [&mut || time(&mut log)])[0], format!("log {filter}"))
    });
    report_slowest("`log`, 1,000,000 events", logs);

    let console = Console::start(w);
    let pages = [
        "pending",
        "grants",
        "runs",
        &format!("run?run={FIRST_RUN}"),
        &format!("events?run={FIRST_RUN}"),
        "events",
        "events?verdict=deny",
        "events?action=shell&verdict=deny",
        "events?text=absent",
        "chain",
    ];
    let pages = pages.into_iter().map(|page| {
        let mut load = || time_of(|| console.call("GET", page, ""));
        (medians(5, [&mut load])[0], page.to_owned())
    });
    report_slowest("A console page, 1,000,000 events", pages);
}

pub fn approval(w: &World) {
    const ROUNDS: usize = 40;
    w.add_host("held.test", "203.0.113.7");
    Command::new("ip").args(["address", "add", "203.0.113.7/32", "dev", "lo"]).run().ok();
    let host = TcpListener::bind("203.0.113.7:80").unwrap();
    let console = Console::start(w);
    let mut run = w.contained(&["--ask", "wait"], "while :; do curl -s http://held.test; done");
    let mut run = run.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut approve = || {
        wait_until("the request is held", || console.call("GET", "pending", "")[0].is_object());
        let ask = console.call("GET", "pending", "")[0]["ask"]["id"].take();
        let start = Instant::now();
        console.call("POST", "answer", &format!("id={}&choice=once", ask.as_str().unwrap()));
        host.accept().unwrap();
        start.elapsed()
    };
    let [took] = medians(ROUNDS, [&mut approve]);
    let detail = "from the console's request until the host has the connection";
    report(
        "An approval reaches its request",
        took.as_secs_f64() * 1e3,
        " ms",
        Target::AtMost(20.0),
        detail,
    );
    run.kill().and_then(|()| run.wait()).unwrap();
}
