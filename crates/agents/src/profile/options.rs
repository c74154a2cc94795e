//! Reading the values of an agent's options from its command line.

use serde::Deserialize;

/// An option that takes a value.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgentOption {
    pub names: Vec<String>,
    /// Whether it takes every word up to the next option.
    #[serde(default)]
    pub many: bool,
    /// What separates several values in one word.
    pub separator: Option<char>,
}

impl AgentOption {
    /// Its values, in order. What follows `--` is no option.
    pub fn values<'a>(&self, arguments: &'a [String]) -> Vec<&'a str> {
        let mut words =
            arguments.iter().map(String::as_str).take_while(|it| *it != "--").peekable();
        let mut values = Vec::new();
        while let Some(word) = words.next() {
            if self.names.iter().any(|name| name == word) {
                values.extend(words.next());
                while let Some(next) = words.next_if(|next| self.many && !next.starts_with('-')) {
                    values.push(next);
                }
            } else {
                values.extend(self.names.iter().find_map(|name| attached_value(name, word)));
            }
        }
        let pieces =
            values.into_iter().flat_map(|value| value.split(|c| Some(c) == self.separator));
        pieces.filter(|piece| !piece.is_empty()).collect()
    }
}

/// The value in `--name=value`, `-n=value` or `-nvalue`.
fn attached_value<'a>(name: &str, word: &'a str) -> Option<&'a str> {
    let rest = word.strip_prefix(name)?;
    let is_short = !name.starts_with("--");
    rest.strip_prefix('=').or(is_short.then_some(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_values_however_they_are_given() {
        for (many, separator, line, wanted) in [
            (false, None, "run --dir a b --dir=c -d e -df --directory g", "a c e f"),
            (true, None, "--dir a b -p c --dir=d e", "a b d"),
            (false, Some(','), "--dir a,b, --dir", "a b"),
            (true, None, "--dir a -- --dir b", "a"),
        ] {
            let option = AgentOption { names: vec!["--dir".into(), "-d".into()], many, separator };
            let arguments: Vec<_> = line.split(' ').map(String::from).collect();
            assert_eq!(option.values(&arguments).join(" "), wanted, "{line}");
        }
    }
}
