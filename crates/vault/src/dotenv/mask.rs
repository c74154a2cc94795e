//! What a run sees of a `.env` file, and how its edits get back.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::{Entry, assignment, read, rewrite};
use crate::recognise::{is_local, looks_random, merged, replace, unmistakable, words};
use crate::{Url, credential_parts, is_stand_in, stand_in};

/// A file with stand-ins for its credentials.
pub struct Masked<'a> {
    pub text: String,
    /// Each value that was replaced, with its variable; one in a comment may have none.
    pub hidden: Vec<(Option<&'a str>, &'a str)>,
}

/// Masks every credential, those in comments included, except the values that `is_public` accepts.
pub fn mask<'a>(text: &'a str, is_public: impl Fn(&str) -> bool) -> Masked<'a> {
    let (mut entries, _) = read(text);
    let local = local_passwords(&entries);
    let mut parts = unmistakable(text);

    // Between the values lie comments and stray lines, where old keys are often kept.
    let mut commented = Vec::new();
    let ends = entries.iter().map(|entry| entry.span.end);
    let starts = entries.iter().map(|entry| entry.span.start).chain([text.len()]);
    for (from, to) in std::iter::once(0).chain(ends).zip(starts) {
        let gap = text.get(from..to).unwrap_or_default();
        for (at, line) in words(gap, |c| c != '\n' && c != '\r') {
            let comment =
                line.split_once('#').map_or("", |(_, it)| it.trim_start_matches(['#', ' ', '\t']));
            commented
                .extend(assignment(comment, from + at + line.len() - comment.len()).map(unquoted));
        }
        let stray = words(gap, |c| !c.is_whitespace() && !"#\"'=".contains(c));
        for (at, word) in stray.filter(|(_, word)| looks_random(word) || word.contains("://")) {
            parts.extend(shifted(credential_parts("", word), from + at));
        }
    }
    entries.extend(commented);
    entries.sort_by_key(|entry| entry.span.start);
    for entry in &entries {
        parts.extend(shifted(credential_parts(entry.name, entry.raw), entry.span.start));
    }

    // A secret that another variable repeats is a secret there too.
    let secrets: BTreeSet<_> = parts.iter().filter_map(|part| text.get(part.clone())).collect();
    let repeats =
        entries.iter().filter(|entry| entry.raw.len() >= 12 && secrets.contains(entry.raw));
    parts.extend(repeats.map(|entry| entry.span.clone()));

    let mut parts = merged(parts);
    let stays = |value| local.contains(value) || is_stand_in(value) || is_public(value);
    parts.retain(|part| !text.get(part.clone()).is_some_and(stays));
    let hidden: Vec<_> = (parts.iter())
        .map(|part| {
            let next = entries.partition_point(|entry| entry.span.end <= part.start);
            let entry = entries.get(next).filter(|entry| entry.span.start < part.end);
            (entry.map(|entry| entry.name), text.get(part.clone()).unwrap_or_default())
        })
        .collect();
    let name = |index: usize| hidden.get(index).and_then(|(name, _)| *name).unwrap_or_default();
    Masked { text: replace(text, &parts, |index, value| stand_in(name(index), value)), hidden }
}

fn shifted(parts: Vec<Range<usize>>, by: usize) -> impl Iterator<Item = Range<usize>> {
    parts.into_iter().map(move |part| part.start + by..part.end + by)
}

fn unquoted(entry: Entry) -> Entry {
    match entry.raw.strip_prefix(['"', '\'']).and_then(|raw| raw.strip_suffix(['"', '\''])) {
        Some(raw) => Entry { raw, span: entry.span.start + 1..entry.span.end - 1, ..entry },
        None => entry,
    }
}

/// Passwords for servers on this machine: in a loopback URL, or beside a loopback `…HOST`.
fn local_passwords<'a>(entries: &[Entry<'a>]) -> BTreeSet<&'a str> {
    let mut hosts = BTreeMap::new();
    for entry in entries {
        if let Some(stem) = entry.name.strip_suffix("HOST") {
            *hosts.entry(stem).or_insert(true) &= is_local(entry.raw);
        }
    }
    let password = |entry: &Entry<'a>| {
        if let Some(url) = Url::parse(entry.raw) {
            return entry.raw.get(url.credential.clone().filter(|_| is_local(url.host()))?);
        }
        let stem =
            entry.name.strip_suffix("PASSWORD").or_else(|| entry.name.strip_suffix("PASS"))?;
        // A bare `HOST` is where the program itself listens.
        (!stem.is_empty() && hosts.get(stem) == Some(&true)).then_some(entry.raw)
    };
    entries.iter().filter_map(password).filter(|value| unmistakable(value).is_empty()).collect()
}

/// The file that results when a run, shown `masked` in place of `real`, leaves it as `edited`.
///
/// `None` if the edit would lose a credential, store a stand-in, or change the file so that a later
/// mask shows what this one hid. A value goes back only to the very setting that it came from.
pub fn unmask(real: &str, masked: &Masked, edited: &str) -> Option<String> {
    let (originals, _) = read(real);
    let (shown, _) = read(&masked.text);
    let (entries, _) = read(edited);
    let mut behind: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (shown, original) in shown.iter().zip(&originals).rev() {
        if shown.name == original.name && shown.raw != original.raw {
            behind.entry((shown.name, shown.raw, shown.quote)).or_default().push(original.raw);
        }
    }
    let mut changes = Vec::new();
    for entry in &entries {
        let original = behind.get_mut(&(entry.name, entry.raw, entry.quote)).and_then(Vec::pop);
        changes.extend(original.map(|raw| (entry, raw.to_owned())));
    }

    // An edit that only adds to the end keeps even the credentials in comments.
    let result = match edited.strip_prefix(&masked.text) {
        Some(added) => format!("{real}{added}"),
        None => rewrite(edited, &changes),
    };
    let stand_ins = |text: &str| {
        let tokens = words(text, |c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        tokens.filter(|(_, word)| is_stand_in(word)).count()
    };
    let again = mask(&result, |_| false);
    let still_hidden: BTreeSet<_> = again.hidden.iter().collect();
    let safe = masked.hidden.iter().all(|secret| still_hidden.contains(secret));
    (safe && stand_ins(&result) <= stand_ins(real)).then(|| result.clone())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const FILE: &str = "PORT=3000\r\n\
        export API_KEY=\"real-1\" # was Zx81nQp0Lk3vBt7YwRc2HsDf9GmJreal\r\n\
        # OLD_TOKEN='real-2'\r\n\
        TEST_DB=postgres://app:local-1@localhost/app\r\n\
        POSTGRES_PASSWORD=local-1\r\n\
        CACHE_HOST=127.0.0.1\r\nCACHE_PASSWORD=local-2\r\n\
        MAIL_PASSWORD=real-3\r\n\
        PROD_DB=postgres://app:real-4@db.example.com/app\r\n\
        DEMO_SECRET=public\r\n\
        SIGNER=-----BEGIN PRIVATE KEY-----\r\nreal-5\r\n-----END PRIVATE KEY-----\r\n";

    #[test]
    fn hides_credentials_and_keeps_what_is_local() {
        let masked = mask(FILE, |value| value == "public");
        assert!(!masked.text.contains("real"), "{}", masked.text);
        for kept in
            ["PORT=3000\r\n", ":local-1@", "=local-1", "=local-2", "=public", "@db.example.com/app"]
        {
            assert!(masked.text.contains(kept), "{kept} in {}", masked.text);
        }
        assert!(masked.text.contains(&format!("API_KEY=\"{}\"", stand_in("API_KEY", ""))));
    }

    #[test]
    fn edits_come_back_only_if_the_secrets_stay_whole_and_hidden() {
        let real = "PORT=1\nDB_PASSWORD=real-1\nURL=postgres://a:real-2@db.example.com/x\n";
        let masked = mask(real, |_| false);
        let shown = &masked.text;
        let back = |edited: String| unmask(real, &masked, &edited);
        assert_eq!(back(shown.replace("PORT=1", "PORT=2")), Some(real.replace("PORT=1", "PORT=2")));
        assert_eq!(back(format!("{shown}NEW=1\n")), Some(format!("{real}NEW=1\n")));

        assert_eq!(back("PORT=1\n".into()), None);
        assert_eq!(back(format!("{shown}DB_HOST=localhost\n")), None);
        assert_eq!(back(shown.replace("db.example.com", "no.test")), None);
        assert_eq!(back(shown.replace("DB_PASSWORD", "PLAIN")), None);
        assert_eq!(back(format!("{shown}COPY={}\n", stand_in("DB_PASSWORD", ""))), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_surroundings_uncover_a_token(before in "[A-Z=\"'#\\\\ \r\né:/@]{0,40}", after in "[A-Z=\"'#\\\\ \r\né:/@]{0,40}") {
            let token = format!("ghp_{}", "a1".repeat(18));
            let text = format!("{before}\nX={token}\n{after}");
            prop_assert!(!mask(&text, |_| false).text.contains(&token));
        }
    }
}
