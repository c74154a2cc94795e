//! Verifying an export, and reading checkpoints. Nothing verifies but what the key's holder wrote.

#![no_main]

use std::sync::LazyLock;

use ed25519_dalek::{Signer, SigningKey};
use pinfold_fuzz::{choose, in_time};
use pinfold_ledger::{Bytes, Checkpoint, Entry, Header, Intact, PublicKey, Trust, verify_export};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// Pruned once, with two rotations. As seeds, these files begin with the byte that chooses their use.
const EXPORT: &str = include_str!("../seeds/ledger/export").split_at(1).1;
const CHECKPOINTS: &str = include_str!("../seeds/ledger/checkpoints").split_at(1).1;

/// In place of the header's version, this adds the start of a copy.
const KEPT_FROM: &str = r#"1,"kept_from":{"seq":0,"link":"0000000000000000000000000000000000000000000000000000000000000000"}"#;

static SEEN: LazyLock<Vec<Checkpoint>> =
    LazyLock::new(|| Checkpoint::parse_all(CHECKPOINTS).unwrap());
static TRUST: LazyLock<Trust> = LazyLock::new(|| {
    let header: Value = serde_json::from_str(EXPORT.lines().next().unwrap()).unwrap();
    let trust = PublicKey::parse(header["rotations"][0]["old"].as_str().unwrap()).unwrap().into();
    verify_export(EXPORT.as_bytes(), &trust).unwrap();
    trust
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut input = input;
    let way = choose(&mut input, 8);
    in_time(|| match way {
        0 => check(input),
        1 => check_checkpoints(input),
        2 => check_checkpoints(&edited(CHECKPOINTS, input)),
        3 => check(&edited(EXPORT, input)),
        _ => {
            let Some((export, key)) = forged(&edited(EXPORT, input), way > 4) else { return };
            check(&export);
            // A hub verifies what any device signs, so nothing in a signed head can be relied on either.
            let checkpoints = if way == 7 { SEEN.clone() } else { Vec::new() };
            if let Some(intact) = verify(&export, &Trust { key, checkpoints }) {
                assert_eq!(intact.events, entries(&export).len() as u64);
                assert_eq!(intact.pruned.checked_add(intact.events), Some(intact.last));
            }
        }
    });
});

fn verify(export: &[u8], trust: &Trust) -> Option<Intact> {
    verify_export(export, trust).map_err(|error| error.to_string()).ok()
}

fn check(export: &[u8]) {
    if verify(export, &TRUST).is_some() {
        assert_eq!(json!(entries(export)), json!(entries(EXPORT.as_bytes())));
    }
}

fn check_checkpoints(text: &[u8]) {
    let Ok(checkpoints) = Checkpoint::parse_all(&String::from_utf8_lossy(text)) else { return };
    let facts = |it: &Checkpoint| (it.time, it.last, it.tip, it.key);
    let real: Vec<_> = SEEN.iter().map(facts).collect();
    assert!(checkpoints.iter().all(|checkpoint| real.contains(&facts(checkpoint))));
    verify(EXPORT.as_bytes(), &Trust { checkpoints, ..TRUST.clone() });
}

fn lines(export: &[u8]) -> impl Iterator<Item = &[u8]> {
    export.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty())
}

fn entries(export: &[u8]) -> Vec<Entry> {
    lines(export).skip(1).filter_map(|line| serde_json::from_slice(line).ok()).collect()
}

/// Edits whole values and lines, three bytes of `edits` for each, so that the text mostly stays JSON.
fn edited(text: &str, edits: &[u8]) -> Vec<u8> {
    let tokens = |line: &str| {
        Vec::from_iter(line.split_inclusive([':', ',', '{', '}', '[', ']']).map(String::from))
    };
    let mut lines: Vec<_> = text.split_inclusive('\n').map(tokens).collect();
    let all = lines.concat();
    for &[how, place, what] in edits.as_chunks().0.iter().take(16) {
        let [how, place, what] = [how, place, what].map(usize::from);
        let line = how / 8 % lines.len();
        let other = what % lines.len();
        let place = place % lines[line].len();
        let token = &mut lines[line][place];
        let end = token.pop().map(String::from).unwrap_or_default();
        match how % 8 {
            0 | 1 => *token = (what as i8 as u64).to_string(),
            2 | 3 => *token = all[what % all.len()].trim_end_matches([':', ',', '}']).into(),
            4 => *token = ["null", "[]", "\"\"", "", KEPT_FROM][what % 5].into(),
            _ => {}
        }
        *token += &end;
        match how % 8 {
            5 => lines.swap(line, other),
            6 => lines.insert(line, lines[other].clone()),
            7 if line > 0 => drop(lines.remove(line)),
            _ => {}
        }
    }
    lines.concat().concat().into()
}

/// What someone without the key makes of an edited export: every hash is right, and the head may be signed anew.
fn forged(export: &[u8], signs: bool) -> Option<(Vec<u8>, PublicKey)> {
    let mut header = Header::parse(lines(export).next()?).ok()?;
    let mut entries = entries(export);
    let head = &mut header.head;
    let mut link = head.anchor;
    for entry in &mut entries {
        let mut hasher = Sha256::new_with_prefix(b"pinfold/1/event\0").chain_update(link.0);
        hasher.update(entry.seq.to_be_bytes());
        hasher.update(entry.time.as_nanosecond().to_be_bytes());
        let Entry { kind, run, workspace, action, verdict, summary, detail, .. } = &*entry;
        let run = run.as_deref();
        let workspace = workspace.as_deref();
        let verdict = verdict.as_deref();
        let detail = detail.as_ref().map(|detail| detail.get());
        for field in [Some(&**kind), run, workspace, Some(action), verdict, Some(summary), detail] {
            hasher.update(field.map_or(u64::MAX, |text| text.len() as u64).to_be_bytes());
            hasher.update(field.unwrap_or_default());
        }
        entry.hash = Bytes(hasher.finalize().into());
        link = entry.link();
    }
    if signs {
        static KEY: LazyLock<SigningKey> = LazyLock::new(|| SigningKey::from_bytes(&[7; 32]));
        (head.tip, head.key) = (link, PublicKey::parse(&hex::encode(KEY.verifying_key())).unwrap());
        let pruned = head.pruned.to_be_bytes();
        let last = head.last.to_be_bytes();
        let statement =
            [&b"pinfold/1/head\0"[..], &pruned, &head.anchor.0, &last, &link.0].concat();
        head.signature = Bytes(KEY.sign(&statement).to_bytes());
    }
    let mut export = serde_json::to_vec(&header).unwrap();
    for entry in entries {
        export.push(b'\n');
        serde_json::to_writer(&mut export, &entry).unwrap();
    }
    Some((export, header.head.key))
}
