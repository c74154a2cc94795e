//! What a run sees of a file with secrets, and how its edits get back.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use zeroize::Zeroizing;

use super::defaults::is_default;
use super::{Format, secrets};
use crate::recognise::{replace, words};
use crate::{dotenv, is_secret_name, is_stand_in, stand_in};

/// A file with stand-ins for its secrets.
#[derive(Clone)]
pub struct Masked {
    pub text: String,
    /// In the order of the file.
    pub hidden: Vec<Hidden>,
    /// Whether a secret's name is there with no value yet, or with a default.
    pub awaits_secret: bool,
    format: Format,
}

/// One value that was replaced.
#[derive(Clone)]
pub struct Hidden {
    /// Empty if it has none, as in a comment.
    pub name: String,
    pub value: Zeroizing<String>,
    pub stand_in: String,
    /// Where the masked text has what replaced it.
    span: Range<usize>,
}

/// Masks every secret, those in comments included, except the values that `is_public` accepts.
pub fn mask(text: &str, format: Format, is_public: impl Fn(&str) -> bool) -> Masked {
    let entries = secrets::values(text, format);
    let mut parts = secrets::find(text, format, &entries);
    parts.retain(|part| !text.get(part.clone()).is_some_and(&is_public));

    let mut values_by_name: HashMap<&str, HashMap<&str, usize>> = HashMap::new();
    let mut hidden = Vec::new();
    let mut shown = String::with_capacity(text.len());
    let mut copied = 0;
    for part in parts {
        let value = text.get(part.clone()).unwrap_or_default();
        let next = entries.partition_point(|entry| entry.span.end <= part.start);
        let entry = entries.get(next).filter(|entry| entry.span.start < part.end);
        let name = entry.map_or("", |entry| entry.name);

        // Two sections can each have a `password`, and an edit must not exchange them.
        let values = values_by_name.entry(name).or_default();
        let count = values.len();
        let stand_in = match *values.entry(value).or_insert(count) {
            0 => stand_in(name, value),
            number => stand_in(&format!("{name} {number}"), value),
        };
        // In JSON and TOML, only a number can go without quotes.
        let is_number = format != Format::Dotenv
            && entry.is_some_and(|entry| entry.quote.is_none() && entry.span == part)
            && value.parse::<f64>().is_ok();
        let quote = if is_number { "\"" } else { "" };

        shown.push_str(text.get(copied..part.start).unwrap_or_default());
        let start = shown.len();
        shown.extend([quote, &stand_in, quote]);
        copied = part.end;
        let value = value.to_owned().into();
        hidden.push(Hidden { name: name.into(), value, stand_in, span: start..shown.len() });
    }
    shown.push_str(text.get(copied..).unwrap_or_default());
    let is_unset = |value: &str| value.is_empty() || is_default(value);
    let awaits_secret = entries.iter().any(|it| is_unset(it.raw) && is_secret_name(it.name));
    Masked { text: shown, hidden, awaits_secret, format }
}

/// What an edit can move but not change, if it holds a stand-in: each value with its quotes, and each other word.
fn pieces(text: &str, format: Format) -> Vec<(&str, Range<usize>)> {
    let entries = secrets::values(text, format);
    let mut pieces = Vec::new();
    let mut end = 0;
    for ((from, gap), entry) in
        dotenv::gaps(text, &entries).zip(entries.iter().map(Some).chain([None]))
    {
        let quotes = entry.map_or(0, |entry| usize::from(entry.quote.is_some()));
        let start = end.max(from);
        let between =
            text.get(start..(from + gap.len()).saturating_sub(quotes)).unwrap_or_default();
        for (at, word) in words(between, |c| !c.is_whitespace()) {
            pieces.push(("", start + at..start + at + word.len()));
        }
        if let Some(entry) = entry {
            end = entry.span.end + quotes;
            pieces.push((entry.name, entry.span.start.saturating_sub(quotes)..end));
        }
    }
    pieces
}

fn count_stand_ins(text: &str) -> usize {
    let is_one = |word: &str| {
        let mark = word.find("pinfold").or_else(|| word.find("PINFOLD"));
        mark.and_then(|at| word.get(at..)).is_some_and(is_stand_in)
    };
    words(text, |c| c.is_ascii_alphanumeric()).filter(|(_, word)| is_one(word)).count()
}

fn counted(hidden: &[Hidden]) -> BTreeMap<(&str, &str), usize> {
    let mut counts = BTreeMap::new();
    for Hidden { name, value, .. } in hidden {
        *counts.entry((name.as_str(), value.as_str())).or_default() += 1;
    }
    counts
}

/// The file that results when a run, shown `masked` in place of `real`, leaves it as `edited`.
///
/// `None` if the edit would lose a secret, store a stand-in, or change the file so that a later
/// mask shows what this one hid. A value goes back only to the very setting that it came from.
pub fn unmask(real: &str, masked: &Masked, edited: &str) -> Option<Zeroizing<String>> {
    let result = Zeroizing::new(match edited.strip_prefix(&masked.text) {
        Some(added) => format!("{real}{added}"),
        None => with_real_values(masked, edited),
    });
    let again = mask(&result, masked.format, |_| false);
    let still_hidden = counted(&again.hidden);
    let is_kept = |(secret, count)| still_hidden.get(&secret).is_some_and(|now| *now >= count);
    let is_safe = counted(&masked.hidden).into_iter().all(is_kept);
    (is_safe && count_stand_ins(&result) <= count_stand_ins(real)).then_some(result)
}

fn with_real_values(masked: &Masked, edited: &str) -> String {
    let mut behind: HashMap<_, Vec<_>> = HashMap::new();
    for (name, piece) in pieces(&masked.text, masked.format).into_iter().rev() {
        let first = masked.hidden.partition_point(|hidden| hidden.span.start < piece.start);
        let rest = masked.hidden.get(first..).unwrap_or_default();
        let within = Vec::from_iter(rest.iter().take_while(|it| it.span.end <= piece.end));
        let spans = within.iter().map(|it| it.span.start - piece.start..it.span.end - piece.start);
        let spans = Vec::from_iter(spans);
        if let Some(shown) = masked.text.get(piece).filter(|_| !within.is_empty()) {
            let value = |index: usize, _: &str| {
                within.get(index).map(|hidden| hidden.value.to_string()).unwrap_or_default()
            };
            behind.entry((name, shown)).or_default().push(replace(shown, &spans, value));
        }
    }
    let mut spans = Vec::new();
    let mut originals = Vec::new();
    for (name, piece) in pieces(edited, masked.format) {
        let shown = edited.get(piece.clone()).unwrap_or_default();
        if let Some(original) = behind.get_mut(&(name, shown)).and_then(Vec::pop) {
            spans.push(piece);
            originals.push(Zeroizing::new(original));
        }
    }
    replace(edited, &spans, |index, _| {
        originals.get(index).map(|it| it.to_string()).unwrap_or_default()
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::files::Syntax;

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
        let masked = mask(FILE, Format::Dotenv, |value| value == "public");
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
        let masked = mask(real, Format::Dotenv, |_| false);
        let shown = &masked.text;
        let back = |edited: String| unmask(real, &masked, &edited).map(|text| text.to_string());
        assert_eq!(back(shown.replace("PORT=1", "PORT=2")), Some(real.replace("PORT=1", "PORT=2")));
        assert_eq!(back(format!("{shown}NEW=1\n")), Some(format!("{real}NEW=1\n")));

        assert_eq!(back("PORT=1\n".into()), None);
        assert_eq!(back(format!("{shown}DB_HOST=localhost\n")), None);
        assert_eq!(back(shown.replace("db.example.com", "no.test")), None);
        assert_eq!(back(shown.replace("DB_PASSWORD", "PLAIN")), None);
        assert_eq!(back(format!("{shown}COPY={}\n", stand_in("DB_PASSWORD", ""))), None);
    }

    #[test]
    fn an_edit_keeps_the_secrets_in_comments_and_of_settings_with_one_name() {
        let masked = mask(FILE, Format::Dotenv, |_| false);
        let edited = masked.text.replace("PORT=3000", "PORT=1");
        assert_eq!(*unmask(FILE, &masked, &edited).unwrap(), FILE.replace("PORT=3000", "PORT=1"));

        let real = "[a]\npassword = \"real-1\"\n[b]\npassword = 12345678\n";
        let masked = mask(real, Format::Secrets(Syntax::Pairs), |_| false);
        let swap = |text: &str| text.split_once("[b]").map(|(a, b)| format!("[b]{b}{a}")).unwrap();
        assert_eq!(*unmask(real, &masked, &swap(&masked.text)).unwrap(), swap(real));
    }

    /// Each text marks its secrets «so».
    #[test]
    fn finds_the_secrets_of_each_format_and_nothing_else() {
        let samples = include_str!("samples.txt");
        let mut wrong = Vec::new();
        for sample in samples.split("\n==> ").skip(1) {
            let (name, marked) = sample.split_once('\n').unwrap();
            let format = Format::of(name.as_bytes()).unwrap();
            for marked in [marked.to_owned(), format!("\u{feff}{}", marked.replace('\n', "\r\n"))] {
                let real = marked.replace(['«', '»'], "");
                let parts = secrets::find(&real, format, &secrets::values(&real, format));
                let found = replace(&real, &parts, |_, part| format!("«{part}»"));
                if found != marked {
                    wrong.push(format!("==> {name}\n{found}"));
                    break;
                }

                let masked = mask(&real, format, |_| false);
                let back = unmask(&real, &masked, &format!("\n{}", masked.text));
                assert_eq!(back.as_deref(), Some(&format!("\n{real}")), "{name}");
                if name.ends_with(".json") {
                    let text = masked.text.trim_start_matches('\u{feff}');
                    serde_json::from_str::<serde_json::Value>(text).unwrap();
                }
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_surroundings_uncover_a_token(before in "[A-Z=\"'#\\\\ \r\né:/@]{0,40}", after in "[A-Z=\"'#\\\\ \r\né:/@]{0,40}") {
            let token = format!("ghp_{}", "a1".repeat(18));
            let text = format!("{before}\nX={token}\n{after}");
            for format in [Format::Dotenv, Format::Settings(Syntax::Pairs), Format::Secrets(Syntax::Code)] {
                prop_assert!(!mask(&text, format, |_| false).text.contains(&token));
            }
        }
    }
}
