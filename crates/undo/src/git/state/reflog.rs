//! The log of a ref's moves, and the stashes, which are the log of `refs/stash`.

use std::time::SystemTime;

use super::edit::Note;
use super::{Item, Stash, Value, loose};
use crate::git::take_until;

pub const STASH_LOG: &str = "logs/refs/stash";

/// One move. An id of zeros stands for nothing.
#[derive(Clone)]
pub struct Move {
    pub old: Vec<u8>,
    pub new: Vec<u8>,
    pub note: Note,
}

impl Move {
    /// A move that an undo makes now. `None` if there is no commit at either end.
    pub fn of_undo(old: Option<&Vec<u8>>, new: Option<&Vec<u8>>) -> Option<Self> {
        let nothing = vec![0; old.or(new)?.len()];
        let note = Note {
            name: b"Pinfold".to_vec(),
            email: b"pinfold@localhost".to_vec(),
            seconds: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            zone: 0,
            message: b"pinfold: undo".to_vec(),
        };
        Some(Self {
            old: old.unwrap_or(&nothing).clone(),
            new: new.unwrap_or(&nothing).clone(),
            note,
        })
    }

    fn parse(mut line: &[u8]) -> Option<Self> {
        let old = loose::parse_id(take_until(&mut line, b' ')?)?;
        let new = loose::parse_id(take_until(&mut line, b' ')?)?;
        let name = take_until(&mut line, b'<')?.trim_ascii_end().to_vec();
        let email = take_until(&mut line, b'>')?.to_vec();
        let mut parts = line.splitn(2, |byte| *byte == b'\t');
        let (seconds, zone) = str::from_utf8(parts.next()?).ok()?.trim().split_once(' ')?;
        let message = parts.next().unwrap_or_default().to_vec();
        let note =
            Note { name, email, seconds: seconds.parse().ok()?, zone: zone.parse().ok()?, message };
        Some(Self { old, new, note })
    }

    /// The line for a log file.
    pub fn line(&self) -> Vec<u8> {
        let Note { name, email, seconds, zone, message } = &self.note;
        let ids = format!("{} {} ", hex::encode(&self.old), hex::encode(&self.new));
        let time = format!("> {seconds} {zone:+05}\t");
        let mut line = [ids.as_bytes(), name, b" <", email, time.as_bytes(), message].concat();
        line.retain(|byte| *byte != b'\n');
        line.push(b'\n');
        line
    }
}

/// The moves in a log file, oldest first.
pub fn parse(text: &[u8]) -> Vec<Move> {
    let moves = text.split(|byte| *byte == b'\n').filter_map(Move::parse);
    moves.filter(|entry| !loose::is_null(&entry.new)).collect()
}

/// The stashes in a log. Of a commit that was stashed twice, the older entry counts.
pub fn stashes(log: &[Move]) -> super::refs::Refs {
    let mut stashes = super::refs::Refs::new();
    let mut older = None;
    for entry in log {
        let stash = Stash { note: entry.note.clone(), older: older.replace(entry.new.clone()) };
        stashes.entry(Item::Stash(entry.new.clone())).or_insert(Value::Stash(Box::new(stash)));
    }
    stashes
}
