//! The chain through the public interface, tampered with as someone without the key would.
#![cfg(test)]

use std::{fs, ops::ControlFlow, thread, time::Duration};

use pinfold_ledger::{
    Break, Checkpoint, Error, Event, Filter, Intact, Kind, Ledger, Timestamp, Trust, verify_export,
};
use tempfile::TempDir;

fn event(n: u64) -> Event {
    Event::new(
        Kind::Decision,
        ["net.connect", "shell.exec", "network"][n as usize % 3],
        format!("n{n} é\n"),
    )
    .run(format!("run{}", n / 100))
    .verdict(if n.is_multiple_of(97) { "deny" } else { "allow" })
    .detail(&serde_json::json!({ "n": n }))
}

/// A ledger of `count` events, in batches of `batch` that each end in a seal.
fn filled(count: u64, batch: usize) -> (TempDir, Ledger) {
    let home = TempDir::new().unwrap();
    let open = || Ledger::open(home.path().join("ledger")).unwrap();
    for numbers in (1..=count).collect::<Vec<_>>().chunks(batch) {
        let ledger = open();
        let tickets: Vec<_> = numbers.iter().map(|n| ledger.enqueue(event(*n)).unwrap()).collect();
        let seqs: Vec<_> = tickets.into_iter().map(|it| ledger.commit(it).unwrap()).collect();
        assert_eq!(seqs, numbers);
    }
    let ledger = open();
    (home, ledger)
}

fn trust(ledger: &Ledger) -> Trust {
    ledger.head().unwrap().key.into()
}

fn tamper(ledger: &Ledger, sql: &str) {
    rusqlite::Connection::open(ledger.dir().join("ledger.db")).unwrap().execute_batch(sql).unwrap();
}

fn export(ledger: &Ledger) -> Vec<String> {
    let mut out = Vec::new();
    ledger.export(&mut out).unwrap();
    String::from_utf8(out).unwrap().lines().map(str::to_owned).collect()
}

#[track_caller]
fn broken(outcome: Result<Intact, Error>) -> Break {
    match outcome {
        Err(Error::Broken(found)) => found,
        other => panic!("expected a break, got {other:?}"),
    }
}

#[test]
fn tampering_with_the_store_is_located() {
    for (sql, expected) in [
        ("UPDATE events SET verdict = 'deny' WHERE seq = 4", Break::Edited { seq: 4 }),
        ("UPDATE events SET time = time + 1 WHERE seq = 9", Break::Edited { seq: 9 }),
        ("UPDATE events SET workspace = '' WHERE seq = 2", Break::Edited { seq: 2 }),
        ("UPDATE events SET detail = '{' WHERE seq = 2", Break::Edited { seq: 2 }),
        ("UPDATE events SET seal = zeroblob(64) WHERE seq = 5", Break::Forged { seq: 5, until: 5 }),
        ("UPDATE events SET seal = NULL WHERE seq = 9", Break::Forged { seq: 9, until: 9 }),
        ("DELETE FROM events WHERE seq IN (3, 4)", Break::Removed { seq: 3, until: 4 }),
        ("DELETE FROM events WHERE seq = 1", Break::Removed { seq: 1, until: 1 }),
        ("DELETE FROM events WHERE seq > 6", Break::Cut { seq: 7, until: 9 }),
        ("DELETE FROM events", Break::Cut { seq: 1, until: 9 }),
        (
            "DELETE FROM events WHERE seq > 6; \
             UPDATE head SET (last, tip, signature) = (SELECT seq, hash, seal FROM events WHERE seq = 6)",
            Break::Head,
        ),
        (
            "UPDATE events SET seq = 0 WHERE seq = 3; UPDATE events SET seq = 3 WHERE seq = 4; \
             UPDATE events SET seq = 4 WHERE seq = 0",
            Break::Edited { seq: 3 },
        ),
    ] {
        let (_home, ledger) = filled(9, 1);
        assert_eq!(ledger.verify(&trust(&ledger)).unwrap().events, 9);
        tamper(&ledger, sql);
        assert_eq!(broken(ledger.verify(&trust(&ledger))), expected, "{sql}");
    }
}

#[test]
fn later_events_do_not_make_a_cut_good() {
    let (_home, ledger) = filled(5, 1);
    tamper(&ledger, "DELETE FROM events WHERE seq > 3");
    ledger.append(event(6)).unwrap();
    assert_eq!(broken(ledger.verify(&trust(&ledger))), Break::Removed { seq: 4, until: 5 });
    tamper(&ledger, "DELETE FROM events WHERE seq > 3; UPDATE head SET last = 3");
    assert!(matches!(ledger.append(event(7)), Err(Error::Damaged { .. })));
}

#[test]
fn tampering_with_an_export_is_located() {
    let (_home, ledger) = filled(9, 3);
    let check = |change: &dyn Fn(&mut Vec<String>)| {
        let mut lines = export(&ledger);
        change(&mut lines);
        verify_export(lines.join("\r\n\n").as_bytes(), &trust(&ledger))
    };
    assert_eq!(check(&|lines| lines[0].insert(0, '\u{feff}')).unwrap().events, 9);
    assert_eq!(
        broken(check(&|it| it[4] = it[4].replace("allow", "deny"))),
        Break::Edited { seq: 4 }
    );
    assert_eq!(broken(check(&|it| it[4].insert_str(1, "\"x\":1,"))), Break::Edited { seq: 4 });
    assert_eq!(broken(check(&|it| it.swap(2, 7))), Break::Reordered { seq: 2, found: 7 });
    assert_eq!(broken(check(&|it| drop(it.remove(5)))), Break::Removed { seq: 5, until: 5 });
    assert_eq!(broken(check(&|it| it.truncate(7))), Break::Cut { seq: 7, until: 9 });
    assert_eq!(broken(check(&|it| it.push(it[9].clone()))), Break::Added { seq: 9 });
    assert_eq!(broken(check(&|it| drop(it.remove(0)))), Break::Head);
    let newer = check(&|it| it[0] = it[0].replace("ledger\":1", "ledger\":2"));
    assert!(matches!(newer, Err(Error::Newer { found: 2, .. })));
    assert!(matches!(check(&|it| it.clear()), Err(Error::WrongFile { .. })));

    let (_other_home, other) = filled(9, 3);
    let forged = verify_export(export(&other).join("\n").as_bytes(), &trust(&ledger));
    assert!(matches!(broken(forged), Break::OtherKey { .. }));
}

#[test]
fn no_changed_byte_of_an_export_passes() {
    let (_home, ledger) = filled(2, 2);
    ledger.rotate_key().unwrap();
    let trust = trust(&ledger);
    let text = export(&ledger).join("\n").into_bytes();
    for at in (0..text.len()).step_by(3) {
        let mut changed = text.clone();
        changed[at] ^= 1;
        assert!(verify_export(&changed[..], &trust).is_err(), "byte {at}");
    }
}

#[test]
fn writers_race_from_the_first_creation() {
    let home = TempDir::new().unwrap();
    let open = || Ledger::open(home.path().join("state/ledger")).unwrap();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let ledger = open();
                thread::scope(|scope| {
                    for _ in 0..3 {
                        scope.spawn(|| (0..25).for_each(|n| _ = ledger.append(event(n)).unwrap()));
                    }
                });
            });
        }
    });
    assert_eq!(open().verify(&trust(&open())).unwrap().events, 600);
    assert_eq!(fs::read_dir(home.path().join("state")).unwrap().count(), 1);
}

#[test]
fn any_key_of_the_lineage_verifies_after_rotation_and_pruning() {
    let (_home, ledger) = filled(300, 100);
    let first_key = trust(&ledger);
    let live = Ledger::open(ledger.dir()).unwrap();
    let early = ledger.checkpoint().unwrap();
    live.append(event(1)).unwrap();
    ledger.rotate_key().unwrap();
    live.append(event(2)).unwrap();
    assert_eq!(ledger.verify(&first_key).unwrap().rotations, 1);

    thread::sleep(Duration::from_millis(3));
    assert_eq!(ledger.prune(Timestamp::now()).unwrap(), 303);
    live.append(event(3)).unwrap();
    for trust in [&first_key, &trust(&ledger)] {
        assert_eq!(ledger.verify(trust).unwrap().events, 2);
        assert_eq!(
            verify_export(export(&ledger).join("\n").as_bytes(), trust).unwrap().pruned,
            303
        );
    }
    let stale = ledger.verify(&Trust { checkpoints: vec![early], ..first_key });
    assert!(matches!(stale, Err(Error::CheckpointPruned { checkpoint: 300, first: 304 })));
}

#[test]
fn pruning_keeps_evidence_of_tampering() {
    let (_home, ledger) = filled(9, 3);
    tamper(&ledger, "UPDATE events SET summary = '' WHERE seq = 2");
    thread::sleep(Duration::from_millis(3));
    assert!(matches!(ledger.prune(Timestamp::now()), Err(Error::Damaged { .. })));
    assert_eq!(broken(ledger.verify(&trust(&ledger))), Break::Edited { seq: 2 });
}

#[test]
fn a_checkpoint_exposes_a_rollback_and_a_rewrite_by_the_key_holder() {
    let (home, ledger) = filled(3, 1);
    let backup = home.path().join("backup");
    fs::create_dir(&backup).unwrap();
    for file in fs::read_dir(ledger.dir()).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), backup.join(file.file_name())).unwrap();
    }
    ledger.append(event(4)).unwrap();
    let text = serde_json::to_string(&ledger.checkpoint().unwrap()).unwrap();
    let seen = Trust { checkpoints: Checkpoint::parse_all(&text).unwrap(), ..trust(&ledger) };
    ledger.append(event(5)).unwrap();
    ledger.verify(&seen).unwrap();
    assert!(Checkpoint::parse_all(&text.replace("\"last\":4", "\"last\":3")).is_err());

    let restored = Ledger::open(backup).unwrap();
    restored.verify(&trust(&ledger)).unwrap();
    assert_eq!(broken(restored.verify(&seen)), Break::RolledBack { seq: 4, last: 3 });
    restored.append(event(40)).unwrap();
    assert_eq!(broken(restored.verify(&seen)), Break::Rewritten { seq: 4 });
}

#[test]
fn filters_agree_with_a_plain_scan() {
    let (_home, ledger) = filled(1000, 170);
    let some = |text: &str| Some(text.to_owned());
    let all = Filter::default;
    type Case = (Filter, fn(&u64) -> bool);
    let cases: [Case; 7] = [
        (all(), |_| true),
        (Filter { run: some("run2"), ..all() }, |n| n / 100 == 2),
        (Filter { action: some("net"), verdict: some("deny"), ..all() }, |n| n % (3 * 97) == 0),
        (Filter { text: some("N77"), ..all() }, |n| *n == 77 || n / 10 == 77),
        (Filter { text: some("%"), ..all() }, |_| false),
        (Filter { after: 256, before: Some(769), ..all() }, |n| (257..769).contains(n)),
        (Filter { until: Some(Timestamp::UNIX_EPOCH), ..all() }, |_| false),
    ];
    for (mut filter, matches) in cases {
        let expected: Vec<u64> = (1..=1000).filter(matches).collect();
        let mut found = Vec::new();
        let visit = |entry: pinfold_ledger::Entry| {
            found.push(entry.seq);
            ControlFlow::Continue(())
        };
        ledger.each(&filter, visit).unwrap();
        assert_eq!(found, expected, "{filter:?}");
        loop {
            let page = ledger.page(&filter, 64).unwrap();
            for entry in &page.entries {
                assert_eq!(found.pop(), Some(entry.seq));
            }
            filter.before = page.next;
            if page.next.is_none() {
                break;
            }
        }
        assert!(found.is_empty());
    }
    ledger.verify(&trust(&ledger)).unwrap();
    tamper(&ledger, "DELETE FROM facets WHERE verdict = 'deny' AND first > 256");
    assert_eq!(broken(ledger.verify(&trust(&ledger))), Break::Hidden { seq: 291 });
}

#[test]
fn damage_is_reported_and_left_as_it_is() {
    for content in [&b""[..], &[b'x'; 4096]] {
        let (_home, ledger) = filled(0, 1);
        let dir = ledger.dir().to_owned();
        drop(ledger);
        fs::write(dir.join("ledger.db"), content).unwrap();
        assert!(matches!(Ledger::open(&dir), Err(Error::Damaged { .. })));
        assert_eq!(fs::read(dir.join("ledger.db")).unwrap(), content);
    }
    let (_home, ledger) = filled(1, 1);
    let huge = Event::new(Kind::Decision, "shell.exec", "x".repeat(3 << 20));
    assert!(matches!(ledger.append(huge), Err(Error::TooLarge(_))));
    tamper(&ledger, "PRAGMA user_version = 3");
    assert!(matches!(Ledger::open(ledger.dir()), Err(Error::Newer { found: 3, .. })));
}
