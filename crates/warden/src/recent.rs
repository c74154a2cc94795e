//! A bounded file of recent facts, one JSON object a line. Each fact only spares a question, so losing one is safe.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use pinfold_plumbing::{debug, replace_file};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// Past this size, the older half is dropped.
const MOST_BYTES: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
struct Line<T> {
    version: u32,
    fact: T,
}

/// The facts whose lines hold `word`, oldest first. One in another version of the format is passed over.
pub fn read<T: DeserializeOwned>(file: &Path, word: &str) -> Vec<T> {
    let text = fs::read_to_string(file).unwrap_or_default();
    let word = serde_json::Value::from(word).to_string();
    let lines = text.lines().filter(|line| line.contains(&word));
    let lines = lines.filter_map(|line| serde_json::from_str::<Line<T>>(line).ok());
    lines.filter(|line| line.version == VERSION).map(|line| line.fact).collect()
}

/// Adds facts, and drops the oldest if the file has grown too large.
pub fn append<T: Serialize>(file: &Path, facts: &[T]) {
    if !facts.is_empty()
        && let Err(error) = try_append(file, facts)
    {
        debug!("cannot add to {}: {error}", file.display());
    }
}

fn try_append<T: Serialize>(path: &Path, facts: &[T]) -> io::Result<()> {
    let mut lines = Vec::new();
    for fact in facts {
        serde_json::to_writer(&mut lines, &Line { version: VERSION, fact })?;
        lines.push(b'\n');
    }
    let mut file = File::options().append(true).create(true).mode(0o600).open(path)?;
    file.write_all(&lines)?;
    let found = file.metadata()?;
    if found.len() > MOST_BYTES as u64 {
        let all = fs::read(path)?;
        let newer = all.get(all.len().saturating_sub(MOST_BYTES / 2)..).unwrap_or_default();
        let whole_lines = newer.splitn(2, |byte| *byte == b'\n').nth(1).unwrap_or_default();
        replace_file(path, whole_lines, Some(found.permissions()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_small_and_keeps_the_newest() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("facts");
        for number in 0..1000 {
            append(&file, &[("a", number, "x".repeat(1000))]);
        }
        let facts: Vec<(String, u32, String)> = read(&file, "a");
        assert!((100..300).contains(&facts.len()));
        assert_eq!(facts.last().unwrap().1, 999);
        assert!(read::<(String, u32, String)>(&file, "b").is_empty());
    }
}
