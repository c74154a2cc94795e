//! The chain as JSON lines: a header with the signed head, then one entry a line.

use std::io::{BufRead, Read, Write};

use serde::{Deserialize, Serialize};

use crate::{
    FORMAT,
    chain::{Head, Rotation, check_format},
    copy::Place,
    error::Error,
    event::MAX_EVENT_BYTES,
    verify::{Break, Intact, Trust, verify},
};

/// JSON spends at most six bytes on one.
const MAX_LINE_BYTES: u64 = 7 * MAX_EVENT_BYTES as u64;

/// What vouches for a chain: its signed head, and how its key came to be.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Header {
    pinfold_ledger: u32,
    /// The signed ends of the chain.
    pub head: Head,
    pub(crate) rotations: Vec<Rotation>,
    /// Where a copy begins, if it has kept events that the original has pruned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) kept_from: Option<Place>,
}

impl Header {
    pub(crate) fn new(head: Head, rotations: Vec<Rotation>) -> Self {
        Self { pinfold_ledger: FORMAT, head, rotations, kept_from: None }
    }

    /// Reads the first line of an export.
    pub fn parse(line: &[u8]) -> Result<Self, Error> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let json: serde_json::Value = serde_json::from_slice(line).unwrap_or_default();
        check_format(&json, "pinfold_ledger", "the export")?;
        match serde_json::from_slice::<Self>(line) {
            Ok(header) if header.pinfold_ledger == FORMAT => Ok(header),
            _ if ["pinfold_ledger", "head", "seq"].iter().any(|key| json.get(key).is_some()) => {
                Err(Break::Head.into())
            }
            _ => Err(Error::WrongFile { expected: "an export of a ledger", command: "export" }),
        }
    }
}

pub(crate) fn write_line(out: &mut impl Write, value: &impl Serialize) -> Result<(), Error> {
    serde_json::to_writer(&mut *out, value).map_err(Error::stream)?;
    out.write_all(b"\n").map_err(Error::stream)
}

/// Verifies an export with nothing but what `trust` holds.
pub fn verify_export(mut export: impl BufRead, trust: &Trust) -> Result<Intact, Error> {
    let mut line = Vec::new();
    next_line(&mut export, &mut line)?;
    let header = Header::parse(&line)?;
    let entries = std::iter::from_fn(|| {
        let more = next_line(&mut export, &mut line);
        more.map(|more| more.then(|| serde_json::from_slice(&line).ok())).transpose()
    });
    verify(&header, trust, entries)
}

/// Reads the next line that is not blank, and says whether there was one.
fn next_line(export: &mut impl BufRead, line: &mut Vec<u8>) -> Result<bool, Error> {
    loop {
        line.clear();
        let read = export.take(MAX_LINE_BYTES).read_until(b'\n', line).map_err(Error::stream)?;
        if read == 0 || !line.trim_ascii().is_empty() {
            return Ok(read > 0);
        }
    }
}
