//! The settings of the tools that need no more than to have their files carried inside, line by line.

use std::path::PathBuf;

use pinfold_vault::{
    credentials_in, holds_private_key, is_secret_name, looks_random, stand_in, urls,
};

use super::Carrier;
use Holds::{Options, Properties, Registries};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Holds {
    Options,
    /// Options, and URLs that are all those of registries.
    Registries,
    /// Gradle's, where people keep passwords under any name.
    Properties,
}

/// Each file's usual place below the home directory, which is where a run sees it.
#[rustfmt::skip]
const FILES: &[(&str, Holds)] = &[
    // Node
    (".yarnrc", Registries), (".yarnrc.yml", Registries), (".bunfig.toml", Registries), (".nvmrc", Options),
    (".node-version", Options),
    // Python
    (".condarc", Registries), (".config/pypoetry/config.toml", Options), (".config/pdm/config.toml", Registries),
    (".config/ruff/ruff.toml", Options), (".config/mypy/config", Options), (".mypy.ini", Options),
    (".pylintrc", Options), (".config/black", Options), (".pdbrc", Options), (".python-version", Options),
    // Rust
    (".rustfmt.toml", Options), (".config/rustfmt/rustfmt.toml", Options),
    // Java
    (".gradle/gradle.properties", Properties), (".gradle/init.gradle", Registries),
    (".gradle/init.gradle.kts", Registries), (".m2/toolchains.xml", Options), (".mavenrc", Options),
    // Ruby
    (".gemrc", Registries), (".rspec", Options), (".irbrc", Options), (".rubocop.yml", Options),
    (".ruby-version", Options),
    // C
    (".config/ccache/ccache.conf", Options), (".clang-format", Options), (".gdbinit", Options),
    (".conan2/profiles/default", Options),
    // Version control
    (".hgrc", Options), (".config/hg/hgrc", Options), (".hgignore", Options), (".jjconfig.toml", Options),
    (".config/jj/config.toml", Options), (".subversion/config", Options),
    // Many languages
    (".tool-versions", Options), (".asdfrc", Options), (".config/mise/config.toml", Options), (".editorconfig", Options),
];
/// The start of a usual place, and the variable that moves it on the host.
const MOVED: &[(&str, &str)] = &[
    (".config/jj/config.toml", "JJ_CONFIG"),
    (".config/", "XDG_CONFIG_HOME"),
    (".gradle/", "GRADLE_USER_HOME"),
    (".hgrc", "HGRCPATH"),
];
/// Gradle's properties that are known to be options.
const OPTIONS_OF_GRADLE: &[&str] = &["org.gradle.", "kotlin.", "android."];
/// Keys that would lead a tool past the gate, or make it distrust the gate.
const NETWORK_KEYS: &[&str] = &["proxy", "cafile", "cacerts", "ssl_ca_cert", "truststore"];

pub(super) fn carry(carrier: &mut Carrier) {
    for &(usual, holds) in FILES {
        carrier.user_file(&on_host(carrier, usual), usual, |carrier, text| {
            convert(carrier, text, holds)
        });
    }
}

fn on_host(carrier: &Carrier, usual: &str) -> PathBuf {
    let moved = MOVED.iter().find_map(|(start, variable)| {
        let rest = usual.strip_prefix(start)?;
        let place = carrier.trusted_host.expand(carrier.variable(variable)?);
        Some(if rest.is_empty() { place } else { place.join(rest) })
    });
    moved.unwrap_or_else(|| carrier.trusted_host.home.join(usual))
}

fn convert(carrier: &mut Carrier, text: &str, holds: Holds) -> Result<String, String> {
    if holds_private_key(b"", text.as_bytes()) && holds != Properties {
        return Err("it holds a private key".into());
    }
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut lines = text.lines().zip(1..).filter(|(line, _)| !is_comment(line)).peekable();
    let mut carried = String::new();
    while let Some((line, number)) = lines.next() {
        let mut line = line.to_owned();
        while holds == Properties && line.ends_with('\\') {
            line.pop();
            line.push_str(lines.next().map_or("", |(more, _)| more.trim_start()));
        }
        let key = names(&line).next().map_or("", |(name, _)| name).to_ascii_lowercase();
        if NETWORK_KEYS.iter().any(|word| key.contains(word)) && !line.contains(['[', '{']) {
            while lines.next_if(|(next, _)| indent(next) > indent(&line)).is_some() {}
            continue;
        }
        let goes_on = lines.peek().is_some_and(|(next, _)| indent(next) > indent(&line));
        let mut line = match holds {
            Properties => property(carrier, &line),
            Registries => carrier.registries(&line),
            Options => line,
        };
        if !mask_named_values(&mut line, goes_on) {
            return Err(format!("line {number} starts a credential that goes on in other lines"));
        }
        mask_unnamed_values(&mut line);
        carried.extend([&line, "\n"]);
    }
    Ok(carried)
}

/// Comments often hold an old token.
fn is_comment(line: &str) -> bool {
    let line = line.trim();
    // In a shell's script, `;;` ends a case.
    line != ";;" && ["#", ";", "//"].iter().any(|mark| line.starts_with(mark))
}

fn property(carrier: &mut Carrier, line: &str) -> String {
    let Some((key, value)) = line.trim().split_once(['=', ':', ' ']) else { return String::new() };
    let value = value.trim_start_matches(['=', ':', ' ']);
    let is_option = OPTIONS_OF_GRADLE.iter().any(|start| key.starts_with(start));
    let is_address = urls(value).next().is_some_and(|(at, _)| at == 0);
    if is_option || is_address || value == "true" || value == "false" {
        format!("{key}={}", carrier.url(value))
    } else {
        format!("{key}={}", stand_in(key, ""))
    }
}

/// The words that could be keys, each with the offset of its end.
fn names(line: &str) -> impl Iterator<Item = (&str, usize)> {
    let words = line.split(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c));
    let words = words.filter(|word| !word.is_empty());
    words.map(|word| (word, word.as_ptr().addr() - line.as_ptr().addr() + word.len()))
}

/// Masks what follows a secret's name, as in `token = "…"`, `password: …` and `password('…')`.
/// Returns false if such a value does not end on this line. `goes_on` says that the next line is indented further.
fn mask_named_values(line: &mut String, goes_on: bool) -> bool {
    let mut done = 0;
    loop {
        let is_next = |(name, end): &(&str, usize)| *end > done && is_secret_name(name);
        let Some((name, end)) = names(line).find(is_next) else { return true };
        done = end;
        let after = line.get(end..).unwrap_or_default();
        let after = after.strip_prefix(['"', '\'']).unwrap_or(after);
        let value = after.trim_start_matches([' ', '\t', '=', ':', '(', '>']);
        let separator = after.strip_suffix(value).unwrap_or_default();
        let quote = value.chars().next().filter(|first| "\"'".contains(*first));
        if quote.is_none() && !separator.contains(['=', ':', '>']) {
            continue;
        }
        let start = line.len() - value.len() + usize::from(quote.is_some());
        let rest = line.get(start..).unwrap_or_default();
        let length = match quote {
            Some(_) if rest.starts_with("\"\"") || rest.starts_with("''") => return false,
            Some(quote) => match closing_quote(rest, quote) {
                Some(length) => length,
                None => return false,
            },
            None if goes_on || rest.ends_with(['\\', '[', '{']) => return false,
            // An element of XML ends where the next begins.
            None if separator == ">" => rest.find('<').unwrap_or(rest.len()),
            None => rest.len(),
        };
        let masked = stand_in(name, "");
        let value = rest.get(..length).unwrap_or_default();
        if !["", "true", "false"].contains(&value) && !is_reference(value) {
            line.replace_range(start..start + length, &masked);
            done = start + masked.len();
        }
    }
}

fn closing_quote(text: &str, quote: char) -> Option<usize> {
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        if character == quote {
            return Some(at);
        } else if character == '\\' {
            characters.next();
        }
    }
    None
}

/// Whether a value only names a variable, which a run may be lent.
fn is_reference(value: &str) -> bool {
    let name = value.strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
    name.is_some_and(|name| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_'))
}

/// Masks the credentials that show by their shape.
fn mask_unnamed_values(line: &mut String) {
    for part in credentials_in(line).into_iter().rev() {
        line.replace_range(part, &stand_in("", ""));
    }
    let words =
        names(line).filter(|(word, _)| looks_random(word) && !pinfold_vault::is_stand_in(word));
    let random: Vec<_> = words.map(|(word, end)| end - word.len()..end).collect();
    for part in random.into_iter().rev() {
        line.replace_range(part, &stand_in("", ""));
    }
}
