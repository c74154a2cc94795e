//! Text for people: untrusted text made safe to show, amounts with units, and spelling help.

use std::borrow::Cow;
use std::time::Duration;

pub use pinfold_plumbing::{visible, visible_lines, visible_path};

/// Quotes a word for a shell, where it needs that, so that a suggested command can be pasted.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"%+,-./:=@_".contains(&byte);
    if !word.is_empty() && word.bytes().all(plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}

/// "1 host", "2 hosts".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "a, b, c and 2 more".
pub fn listed(names: &[String], most: usize) -> String {
    let (shown, rest) = names.split_at(most.min(names.len()));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    shown.join(", ") + &more
}

/// A word that is not among the known ones, with the nearest of them.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown {noun} `{}`; {advice}", visible(word))]
pub struct UnknownWord {
    noun: &'static str,
    word: String,
    advice: String,
}

impl UnknownWord {
    /// For a `word` that is none of the `known` ones. The message suggests the nearest.
    pub fn new(noun: &'static str, word: &str, known: &[&str]) -> Self {
        let word: String = word.chars().take(80).collect();
        let likeness = |other: &str| strsim::jaro(&word.to_lowercase(), &other.to_lowercase());
        let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let advice = match nearest.filter(|nearest| likeness(nearest) > 0.8) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!("use one of: {}", known.join(", ")),
        };
        Self { noun, word, advice }
    }
}

/// Text that is no duration or size.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("write an amount above zero, such as {0}")]
pub struct BadAmount(&'static str);

/// Reads `90`, `30s`, `1.5h` or `7d`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, BadAmount> {
    let units = [
        ("ms", 1),
        ("", 1000),
        ("s", 1000),
        ("m", 60_000),
        ("min", 60_000),
        ("h", 3_600_000),
        ("d", 86_400_000),
    ];
    scaled(&text.to_ascii_lowercase(), &units)
        .map(Duration::from_millis)
        .ok_or(BadAmount("30s, 10m, 2h or 7d"))
}

/// Reads `256M`, `1.5G` or `512MiB` as bytes. A bare number is megabytes.
pub fn parse_size(text: &str) -> Result<u64, BadAmount> {
    let units = [("k", 1 << 10), ("", 1 << 20), ("m", 1 << 20), ("g", 1 << 30), ("t", 1 << 40)];
    let text = text.to_ascii_lowercase();
    let short = text
        .strip_suffix("ib")
        .or(text.strip_suffix('b'))
        .filter(|rest| rest.ends_with(char::is_alphabetic));
    scaled(short.unwrap_or(&text), &units).ok_or(BadAmount("256M or 4G"))
}

fn scaled(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (_, scale) = units.iter().find(|(name, _)| *name == unit)?;
    let amount = number.trim().parse::<f64>().ok()? * *scale as f64;
    (1.0..1e18).contains(&amount).then_some(amount as u64)
}

/// "256 MB", "1.5 GB".
pub fn size(bytes: u64) -> String {
    let units = [("GB", 1u64 << 30), ("MB", 1 << 20), ("kB", 1 << 10)];
    let (unit, scale) = units.into_iter().find(|(_, scale)| bytes >= *scale).unwrap_or(("B", 1));
    format!("{} {unit}", (bytes as f64 * 10.0 / scale as f64).round() / 10.0)
}
