//! The table of programs and the table of harms. `table/README.md` describes their text.
//!
//! The build script indexes them, and an entry is parsed when a command first names it.

mod call;
mod entry;
mod harm;

use std::sync::OnceLock;

pub use call::Call;
pub use entry::{Entry, Rule, Selector, Step, Term};
pub use harm::{Harm, Scope};

/// The start and length of a name, its entry's number, and the start and length of that entry.
type Row = [u32; 5];

include!(concat!(env!("OUT_DIR"), "/table.rs"));

static PARSED: [OnceLock<Box<Entry>>; ENTRIES] = [const { OnceLock::new() }; ENTRIES];

fn text(start: u32, length: u32) -> &'static str {
    TEXT.get(start as usize..(start + length) as usize).unwrap_or_default()
}

fn find(rows: &'static [Row], name: &str) -> Option<Row> {
    let at = rows.binary_search_by_key(&name, |&[start, length, ..]| text(start, length)).ok()?;
    rows.get(at).copied()
}

/// The entry for a program. `python3.12` and `gcc-14` find `python` and `gcc`; `mkfs.xfs` finds `mkfs.*`.
pub fn program(name: &str) -> Option<&'static Entry> {
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
    let family = || find(&PROGRAMS, &format!("{}*", name.get(..=name.find(['.', '-'])?)?));
    let [_, _, number, start, length] =
        find(&PROGRAMS, name).or_else(|| find(&PROGRAMS, unversioned)).or_else(family)?;
    Some(PARSED.get(number as usize)?.get_or_init(|| Entry::parse(text(start, length)).into()))
}

#[cfg(test)]
pub fn every_entry() -> impl Iterator<Item = (&'static str, &'static Entry)> {
    let names = PROGRAMS.iter().map(|&[start, length, ..]| text(start, length));
    names.map(|name| (name, program(name).unwrap()))
}
