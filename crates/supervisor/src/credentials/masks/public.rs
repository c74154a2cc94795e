//! The values that need no mask, since a tracked file holds them too.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_plumbing::disk;
use pinfold_undo::git::Index;
use pinfold_vault::dotenv;

use super::cover::is_evident;

/// Tracked files are searched for a value in this order of endings, as far as these limits.
const LIKELY_ENDINGS: &[&str] =
    &[".yml", ".yaml", ".toml", ".properties", ".ini", ".conf", "file", ".sh", ".md", ".json"];
const MOST_SEARCHED: usize = 200;
const LARGEST_SEARCHED: u64 = 64 * 1024;

#[derive(Default)]
pub(super) struct Public(BTreeSet<String>);

impl Public {
    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub fn holds(&self, value: &str) -> bool {
        self.0.contains(value)
    }

    /// Adds those of the `values` that a checkout's tracked files hold. Returns the files in which one is evidently a
    /// secret.
    pub fn search<'a>(
        &mut self,
        checkout: &Path,
        index: &Index,
        values: impl Iterator<Item = &'a str>,
        is_masked: impl Fn(&Path) -> bool,
    ) -> Vec<PathBuf> {
        let sought = Sought::new(values);
        let mut exposed = Vec::new();
        if sought.is_empty {
            return exposed;
        }
        for path in likeliest(index).map(|path| checkout.join(path)) {
            if is_masked(&path) {
                continue;
            }
            let Ok(bytes) = disk::read(&path, LARGEST_SEARCHED) else { continue };
            for value in sought.found_in(&bytes) {
                if self.0.insert(value.into()) && is_evident(value) {
                    exposed.push(path.clone());
                }
            }
        }
        exposed
    }
}

fn likeliest(index: &Index) -> impl Iterator<Item = &Path> {
    let rank = |path: &Path| {
        let bytes = path.as_os_str().as_bytes();
        let name = bytes.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        let ending = LIKELY_ENDINGS.iter().position(|ending| name.ends_with(ending.as_bytes()));
        (!dotenv::is_dotenv(name), ending.unwrap_or(usize::MAX), bytes.len())
    };
    let mut tracked: Vec<_> = index.paths().map(|path| (rank(path), path)).collect();
    tracked.sort_unstable_by_key(|(rank, _)| *rank);
    tracked.into_iter().take(MOST_SEARCHED).map(|(_, path)| path)
}

/// Values by their first byte, so that one pass over a text finds them all.
struct Sought<'a> {
    by_first_byte: Vec<Vec<&'a str>>,
    is_empty: bool,
}

impl<'a> Sought<'a> {
    fn new(values: impl Iterator<Item = &'a str>) -> Self {
        let values = BTreeSet::from_iter(values);
        let mut by_first_byte = vec![Vec::new(); 256];
        for value in &values {
            let first = value.bytes().next().unwrap_or_default();
            if let Some(alike) = by_first_byte.get_mut(usize::from(first)) {
                alike.push(*value);
            }
        }
        Self { by_first_byte, is_empty: values.is_empty() }
    }

    /// Those that stand in `text` by themselves, and not as part of a longer word.
    fn found_in(&self, text: &[u8]) -> BTreeSet<&'a str> {
        let goes_on = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || *byte > 0x7f;
        let mut found = BTreeSet::new();
        let mut rest = text;
        while let Some(first) = rest.first() {
            for value in self.by_first_byte.get(usize::from(*first)).into_iter().flatten() {
                let after = rest.strip_prefix(value.as_bytes());
                if after.is_some_and(|after| !after.first().is_some_and(goes_on)) {
                    found.insert(*value);
                }
            }
            let word = rest.iter().take_while(|byte| goes_on(byte)).count();
            rest = rest.get(word + 1..).unwrap_or_default();
        }
        found
    }
}

#[test]
fn a_value_counts_only_as_a_whole_word() {
    let sought = Sought::new(["dev-only", "pw", "!x", "last"].into_iter());
    let found = sought.found_in(b"A=dev-only, xpw pw_2 B=!x last");
    assert_eq!(Vec::from_iter(found), ["!x", "dev-only", "last"]);
}
