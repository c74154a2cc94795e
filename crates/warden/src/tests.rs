//! Receipts and grants as the warden uses them.

use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use pinfold_ledger::{ApprovalError, Approver, Choice, Error, Filter, Ledger, STANDING, State};
use pinfold_plumbing::lock;
use pinfold_policy::{Action, Allowed, Effect, Kind, Refusal, Request, Subject, Tier};
use tempfile::TempDir;

use crate::*;

struct Fixture {
    home: TempDir,
}

impl Fixture {
    fn new() -> Self {
        Self { home: TempDir::new().unwrap() }
    }

    fn ledger(&self) -> Ledger {
        Ledger::open(self.home.path().join("ledger")).unwrap()
    }

    fn warden(&self, run: &str, workspace: &str, ask: Ask) -> Warden {
        let options = WardenOptions { run: Some(run.into()), workspace: workspace.into(), ask };
        Warden::new(Arc::default(), Arc::new(self.ledger()), options)
    }

    fn only_ask(&self) -> pinfold_ledger::Ask {
        let ledger = self.ledger();
        let start = Instant::now();
        loop {
            match &ledger.pending().unwrap()[..] {
                [ask] => return ask.clone(),
                [] if start.elapsed().as_secs() < 30 => thread::sleep(Duration::from_millis(2)),
                other => panic!("expected one ask, found {other:?}"),
            }
        }
    }

    fn answer(&self, choice: Choice) -> pinfold_ledger::Ask {
        let ask = self.only_ask();
        self.ledger().answer(&ask, choice, STANDING, &Approver::this_user("test")).unwrap();
        ask
    }

    fn sql(&self, sql: &str) {
        let db = rusqlite::Connection::open(self.home.path().join("ledger/ledger.db")).unwrap();
        db.execute_batch(sql).unwrap();
    }
}

/// The rule of the refusal, or "allowed".
fn rule(outcome: Result<Allowed, Refusal>) -> String {
    outcome.map_or_else(|refusal| refusal.explanation.rule.into(), |_| "allowed".into())
}

fn connect(warden: &Warden, host: &str, private: Option<&str>) -> String {
    let effect = Effect::connect(host.parse().unwrap(), 443, private.map(|it| it.parse().unwrap()));
    rule(warden.decide(Request::new(Action::NetConnect, format!("{host}:443")), &[effect]))
}

fn call(warden: &Warden, to: &str, tier: Tier) -> String {
    let subject = Subject { tool: Some("mail/send".into()), ..Subject::default() };
    let effect =
        Effect::new(Action::McpCall, Kind::Tool, tier, "mcp.call", "calls a tool").about(subject);
    rule(warden.decide(Request::new(Action::McpCall, "mail/send").with("to", to), &[effect]))
}

const PARKED: &str = "approval.parked";

#[test]
fn a_parked_ask_passes_one_retry_in_the_same_workspace() {
    let fixture = Fixture::new();
    assert_eq!(connect(&fixture.warden("1", "/a", Ask::Never), "no.test", None), PARKED);
    fixture.answer(Choice::Once);
    fixture.ledger().rotate_key().unwrap();
    assert_eq!(connect(&fixture.warden("2", "/b", Ask::Never), "no.test", None), PARKED);
    let next = fixture.warden("3", "/a", Ask::Never);
    assert_eq!(connect(&next, "other.test", None), PARKED);
    assert_eq!(connect(&next, "no.test", None), "allowed");
    assert_eq!(connect(&next, "no.test", None), PARKED);
}

#[test]
fn a_hundred_claims_of_one_receipt_have_one_winner() {
    let fixture = Fixture::new();
    connect(&fixture.warden("1", "/a", Ask::Never), "no.test", None);
    let ask = fixture.answer(Choice::Once);
    let start = Barrier::new(100);
    let mut changed = ask.question.clone();
    changed.request = changed.request.with("extra", 1);
    let is_stale = |outcome: &Result<(), Error>| {
        outcome.as_ref().is_err_and(|error| error.to_string().starts_with("stale_approval"))
    };
    assert!(is_stale(&fixture.ledger().claim(&ask.id, &ask.asker, &changed)));
    let outcomes: Vec<_> = thread::scope(|scope| {
        let claim = || {
            let ledger = fixture.ledger();
            start.wait();
            ledger.claim(&ask.id, &ask.asker, &ask.question)
        };
        let claims: Vec<_> = (0..100).map(|_| scope.spawn(claim)).collect();
        claims.into_iter().map(|claim| claim.join().unwrap()).collect()
    });
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 1);
    assert_eq!(outcomes.iter().filter(|outcome| is_stale(outcome)).count(), 99);
}

#[test]
fn an_approval_cannot_be_made_stretched_or_redirected_without_the_key() {
    for (choice, forgery) in [
        (None, "UPDATE asks SET state = 'approved', commitment = zeroblob(32)"),
        (Some(Choice::Once), "UPDATE asks SET expires = expires + 1"),
        (Some(Choice::Once), "UPDATE asks SET expires = 1"),
        (
            Some(Choice::Always),
            "DELETE FROM asks; UPDATE grants SET terms = replace(terms, 'no.test', '*.test')",
        ),
    ] {
        let fixture = Fixture::new();
        let warden = fixture.warden("1", "/a", Ask::Never);
        connect(&warden, "no.test", None);
        choice.map(|choice| fixture.answer(choice));
        fixture.sql(forgery);
        assert_eq!(connect(&warden, "no.test", None), PARKED, "{forgery}");
    }
}

#[test]
fn a_receipt_lasts_fifteen_minutes_from_the_yes() {
    let fixture = Fixture::new();
    connect(&fixture.warden("1", "/a", Ask::Never), "no.test", None);
    fixture.sql("UPDATE asks SET created = created - 3600000");
    let ask = fixture.answer(Choice::Once);
    let ledger = fixture.ledger();
    let yes = ledger.page(&Filter::default(), 1).unwrap().entries.remove(0);
    assert_eq!(ledger.find_ask(&ask.id).unwrap().expires.duration_since(yes.time).as_secs(), 900);
    fixture.sql("UPDATE asks SET expires = expires - 900000");
    let late = ledger.claim(&ask.id, &ask.asker, &ask.question).unwrap_err();
    assert!(late.to_string().ends_with("more than 15 minutes old"));
}

#[test]
fn identical_asks_make_one_question_and_once_lets_one_through() {
    for (choice, winners, losers) in [
        (Choice::Once, 1, "stale_approval"),
        (Choice::Run, 4, ""),
        (Choice::Deny, 0, "approval.denied"),
    ] {
        let fixture = Fixture::new();
        let warden = fixture.warden("1", "/a", Ask::Wait);
        let outcomes: Vec<_> = thread::scope(|scope| {
            let all: Vec<_> =
                (0..4).map(|_| scope.spawn(|| connect(&warden, "no.test", None))).collect();
            let id = fixture.only_ask().id;
            while lock(&warden.0.room).held(&id) < 4 {
                thread::sleep(Duration::from_millis(2));
            }
            fixture.answer(choice);
            all.into_iter().map(|request| request.join().unwrap()).collect()
        });
        assert_eq!(outcomes.iter().filter(|it| *it == "allowed").count(), winners);
        assert_eq!(outcomes.iter().filter(|it| *it == losers).count(), 4 - winners);
        let asked = Filter { verdict: Some("ask".into()), ..Filter::default() };
        assert_eq!(fixture.ledger().page(&asked, 9).unwrap().entries.len(), 1);
    }
}

#[test]
fn grants_hold_within_their_scope_until_revoked() {
    let fixture = Fixture::new();
    let first = fixture.warden("1", "/a", Ask::Never);
    let second = fixture.warden("2", "/a", Ask::Never);
    connect(&first, "run.test", None);
    fixture.answer(Choice::Run);
    connect(&first, "always.test", None);
    let always = fixture.answer(Choice::Always);
    fixture.ledger().rotate_key().unwrap();
    for _ in 0..2 {
        assert_eq!(connect(&first, "run.test", None), "allowed");
        assert_eq!(connect(&second, "always.test", None), "allowed");
    }
    assert_eq!(connect(&second, "run.test", None), PARKED);
    assert_eq!(connect(&second, "always.test", Some("169.254.0.1")), PARKED);
    assert_eq!(connect(&fixture.warden("3", "/b", Ask::Never), "always.test", None), PARKED);
    fixture.ledger().revoke(&always.id, &Approver::this_user("test")).unwrap();
    assert_eq!(connect(&second, "always.test", None), PARKED);
    first.close();
    assert!(fixture.ledger().grants().unwrap().is_empty());
}

#[test]
fn a_yes_to_a_tool_covers_no_other_arguments_and_no_higher_tier() {
    let fixture = Fixture::new();
    let warden = fixture.warden("1", "/a", Ask::Never);
    call(&warden, "ann", Tier::Privileged);
    fixture.answer(Choice::Always);
    assert_eq!(call(&warden, "ann", Tier::Dangerous), PARKED);
    assert!(matches!(
        fixture.only_ask().check(Choice::Always),
        Err(ApprovalError::NotOffered { .. })
    ));
    assert_eq!(call(&warden, "bob", Tier::Privileged), PARKED);
    for _ in 0..2 {
        assert_eq!(call(&warden, "ann", Tier::Privileged), "allowed");
    }
}

#[test]
fn a_yes_to_a_server_does_not_cover_another_program_of_that_name() {
    let fixture = Fixture::new();
    let warden = fixture.warden("1", "/a", Ask::Never);
    let connect = |program: &str| {
        let subject = Subject { tool: Some("notes".into()), ..Subject::default() };
        let effect =
            Effect::new(Action::McpConnect, Kind::Tool, Tier::Privileged, "mcp.connect", "uses it");
        let request = Request::new(Action::McpConnect, "notes").with("command", program);
        rule(warden.decide(request, &[effect.about(subject)]))
    };
    connect("notes-server");
    fixture.answer(Choice::Always);
    assert_eq!(
        [connect("notes-server"), connect("notes-server"), connect("sh")],
        ["allowed", "allowed", PARKED]
    );
}

#[test]
fn a_yes_to_a_private_address_carries_the_retry_through_both_questions() {
    let fixture = Fixture::new();
    let warden = fixture.warden("1", "/a", Ask::Never);
    connect(&warden, "db.test", None);
    fixture.answer(Choice::Once);
    assert_eq!(connect(&warden, "db.test", None), "allowed");
    assert_eq!(connect(&warden, "db.test", Some("10.0.0.1")), PARKED);
    fixture.answer(Choice::Once);
    assert_eq!(connect(&warden, "db.test", None), "allowed");
    assert_eq!(connect(&warden, "db.test", Some("10.0.0.2")), PARKED);
    assert_eq!(connect(&warden, "db.test", Some("10.0.0.1")), "allowed");
    assert_eq!(connect(&warden, "db.test", Some("10.0.0.1")), PARKED);
}

#[test]
fn a_host_that_is_refused_once_resolved_was_not_reached() {
    let fixture = Fixture::new();
    let warden = fixture.warden("1", "/a", Ask::Never);
    for host in ["rebound.test", "ok.test"] {
        connect(&warden, host, None);
        fixture.answer(Choice::Run);
        assert_eq!(connect(&warden, host, None), "allowed");
    }
    assert_eq!(connect(&warden, "rebound.test", Some("10.0.0.1")), PARKED);
    assert_eq!(warden.close().headline()[0], "1 host reached");
}

#[test]
fn closing_parks_what_is_held() {
    let fixture = Fixture::new();
    let warden = fixture.warden("1", "/a", Ask::Wait);
    thread::scope(|scope| {
        let held = scope.spawn(|| connect(&warden, "no.test", None));
        assert_eq!(fixture.only_ask().state, State::Waiting);
        assert!(warden.close().headline().contains(&"1 waiting for you".to_owned()));
        assert_eq!(held.join().unwrap(), PARKED);
    });
    assert_eq!(fixture.only_ask().state, State::Parked);
}

#[test]
fn a_flood_of_asks_is_cut_off() {
    let fixture = Fixture::new();
    let flood = fixture.warden("2", "/a", Ask::Never);
    let rules: Vec<_> = (0..101).map(|n| connect(&flood, &format!("h{n}.test"), None)).collect();
    assert_eq!(rules[99..], [PARKED, "approval.unavailable"]);
}

#[test]
fn what_cannot_be_recorded_is_refused() {
    let fixture = Fixture::new();
    let warden = fixture.warden("1", "/a", Ask::Never);
    assert_eq!(call(&warden, "ann", Tier::Passive), "allowed");
    fixture.sql("DELETE FROM head");
    assert_eq!(call(&warden, "ann", Tier::Passive), "ledger.unavailable");
    assert!(warden.close().details().last().unwrap().contains("is damaged"));
}

#[test]
fn an_async_question_needs_no_tokio_runtime() {
    let fixture = Fixture::new();
    let warden = fixture.warden("1", "/a", Ask::Never);
    let effects = [Effect::connect("no.test".parse().unwrap(), 443, None)];
    let request = Request::new(Action::NetConnect, "no.test:443");
    let mut deciding = std::pin::pin!(warden.decide_async(request, &effects));
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    let decided = loop {
        if let std::task::Poll::Ready(decided) = deciding.as_mut().poll(&mut context) {
            break decided;
        }
    };
    assert_eq!(rule(decided), PARKED);
}
