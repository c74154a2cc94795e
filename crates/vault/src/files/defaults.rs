//! Values that stand where a secret would, and that anybody can guess: blanks to fill in, and published defaults.

/// A value of these words alone is nobody's secret.
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "api", "change", "changeit", "changeme", "dev", "development", "dummy", "example", "here", "in", "insert", "jwt",
    "key", "me", "my", "mypassword", "mysecret", "mysecretpassword", "password", "placeholder", "production",
    "replace", "secret", "super", "supersecret", "test", "this", "todo", "token",
    // What the images of local servers come with.
    "guest", "minioadmin", "mysql", "postgres",
];

/// Whether a value is such as `your_api_key_here`, `change-me` or `postgres`.
pub(super) fn is_default(value: &str) -> bool {
    let lower_case = value.to_ascii_lowercase();
    let phrase = lower_case.trim_start_matches('<').trim_end_matches('>');
    let phrase = phrase.strip_suffix("123").unwrap_or(phrase);
    let words = Vec::from_iter(phrase.split(['-', '_', ' ']));
    let is_word = |word: &&str| word.len() < 16 && word.bytes().all(|b| b.is_ascii_lowercase());
    let is_known =
        |word: &&str| WORDS.contains(word) || (word.len() >= 3 && word.bytes().all(|b| b == b'x'));
    match words.as_slice() {
        ["your", .., last] if is_known(last) => words.iter().all(is_word),
        _ => words.iter().all(is_known),
    }
}
