//! The types of parameters. A value that passes has one spelling, is one line, and cannot pass for an option.

use std::net::IpAddr;

use serde_json::{Value, json};

use crate::Error;

const LONGEST_VALUE: usize = 4096;

/// A value that an action takes.
#[derive(Debug)]
pub struct Parameter {
    /// As a caller writes it.
    pub name: &'static str,
    kind: Kind,
    is_required: bool,
    default: Option<&'static str>,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Number(i64, i64),
    OneOf(&'static [&'static str]),
    Text(Shape),
    /// Items with commas or spaces between them.
    List(Shape),
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// What stands for it in a usage line.
    pub placeholder: &'static str,
    pub description: &'static str,
    /// Gives the canonical spelling of a good value.
    pub read: fn(&str) -> Option<String>,
}

pub const fn text(
    placeholder: &'static str,
    description: &'static str,
    read: fn(&str) -> Option<String>,
) -> Kind {
    Kind::Text(Shape { placeholder, description, read })
}

pub const fn required(name: &'static str, kind: Kind) -> Parameter {
    Parameter { name, kind, is_required: true, default: None }
}

pub const fn optional(name: &'static str, kind: Kind) -> Parameter {
    Parameter { name, kind, is_required: false, default: None }
}

pub const fn preset(name: &'static str, kind: Kind, default: &'static str) -> Parameter {
    Parameter { name, kind, is_required: false, default: Some(default) }
}

/// The text, if it is short and has only ASCII letters, digits and these marks.
pub fn made_of(text: &str, marks: &str, longest: usize) -> Option<String> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    (is_plain && (1..=longest).contains(&text.len()) && !text.starts_with('-')).then(|| text.into())
}

/// An absolute path with nothing in it that fstab, sudoers or a unit file would interpret.
pub fn plain_path(text: &str, more_marks: &str) -> Option<String> {
    let parts: Vec<_> =
        text.strip_prefix('/')?.split('/').filter(|part| !part.is_empty()).collect();
    let path = format!("/{}", parts.join("/"));
    made_of(&path, &format!("/._-+@{more_marks}"), 1024)
        .filter(|_| !parts.iter().any(|part| matches!(*part, "." | "..")))
}

fn with_prefix(text: &str) -> Option<String> {
    let (address, length) =
        text.split_once('/').map_or((text, None), |(address, length)| (address, Some(length)));
    let address: IpAddr = address.parse().ok()?;
    let longest = if address.is_ipv4() { 32 } else { 128 };
    let length = length.map_or(Some(longest), |length| length.parse::<u8>().ok())?;
    (length <= longest).then(|| format!("{address}/{length}"))
}

fn host_name(text: &str) -> Option<String> {
    let is_label = |label: &str| made_of(label, "-", 63).is_some() && !label.ends_with('-');
    (text.len() <= 253 && text.split('.').all(is_label)).then(|| text.to_ascii_lowercase())
}

fn command(text: &str) -> Option<String> {
    let mut words = text.split(' ').filter(|word| !word.is_empty());
    let program = plain_path(words.next()?, "")?;
    made_of(&words.fold(program, |line, word| line + " " + word), " /._-+@=:,", 1024)
}

pub const YES_NO: Kind = Kind::OneOf(&["yes", "no"]);
pub const PORT: Kind = Kind::Number(1, 65535);
pub const MEGABYTES: Kind = Kind::Number(1, 1 << 24);
pub const LINES: Parameter = preset("lines", Kind::Number(1, 10_000), "100");
/// Names something that Pinfold makes, and is part of a file's name.
pub const LABEL: Kind =
    text("LABEL", "a name of letters, digits, `-` and `_`, such as nightly-backup", |text| {
        made_of(text, "-_", 64)
    });
pub const ACCOUNT: Kind = text("NAME", "a user's or group's name, such as alice", |text| {
    made_of(text, "-_.", 32)
        .filter(|name| name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'))
});
pub const PATH: Kind =
    text("PATH", "an absolute path of letters, digits and `._-+@`, such as /srv/data", |text| {
        plain_path(text, "")
    });
pub const COMMAND: Kind = text(
    "COMMAND",
    "a program's absolute path and its arguments, with no quotes, wildcards or shell syntax, such as \"/usr/bin/backup --all\"",
    command,
);
pub const ADDRESS: Kind = text("IP", "an IP address, such as 192.0.2.1", |text| {
    text.parse::<IpAddr>().ok().map(|address| address.to_string())
});
pub const PREFIX: Kind =
    text("IP/BITS", "an address with its prefix length, such as 192.0.2.0/24", with_prefix);
pub const HOST: Kind = text("HOST", "a host's name, such as db.example.com", host_name);

impl Kind {
    pub const fn list(self) -> Self {
        match self {
            Self::Text(shape) => Self::List(shape),
            other => other,
        }
    }

    pub fn describe(self) -> String {
        match self {
            Self::Number(least, most) => format!("a whole number from {least} to {most}"),
            Self::OneOf(words) => format!("one of {}", words.join(", ")),
            Self::Text(shape) => shape.description.into(),
            Self::List(shape) => format!("{}; or several, with commas", shape.description),
        }
    }

    fn items(self, text: &str) -> Option<Vec<String>> {
        let one = match self {
            Self::Number(least, most) => text
                .parse()
                .ok()
                .filter(|number: &i64| (least..=most).contains(number))
                .map(|it| it.to_string()),
            Self::OneOf(words) => {
                let flag = [("true", "yes"), ("false", "no")]
                    .into_iter()
                    .find(|(flag, _)| flag.eq_ignore_ascii_case(text));
                let text = flag.map_or(text, |(_, word)| word);
                words.iter().find(|word| word.eq_ignore_ascii_case(text)).map(|word| (*word).into())
            }
            Self::Text(shape) => (shape.read)(text),
            Self::List(shape) => {
                let items = text.split([',', ' ']).filter(|item| !item.is_empty());
                return items
                    .map(shape.read)
                    .collect::<Option<Vec<_>>>()
                    .filter(|items| !items.is_empty());
            }
        };
        Some(vec![one?])
    }

    pub fn read(self, name: &'static str, text: &str) -> Result<Vec<String>, Error> {
        let text = text.trim();
        let read = |text: &str| {
            let is_tame = text.len() <= LONGEST_VALUE && !text.contains(char::is_control);
            is_tame.then(|| self.items(text)).flatten()
        };
        // The canonical spelling may be the longer one, and the daemon has to read that.
        read(text).filter(|items| read(&items.join(",")).as_ref() == Some(items)).ok_or_else(|| {
            Error::BadParameter {
                name,
                value: text.chars().take(60).collect(),
                expected: self.describe(),
            }
        })
    }
}

impl Parameter {
    /// Checks what was given for this parameter. JSON's numbers, booleans and arrays stand for their text.
    pub(super) fn read(
        &self,
        action: &'static str,
        given: Option<&Value>,
    ) -> Result<Option<Vec<String>>, Error> {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let text = match given {
            None | Some(Value::Null) => self.default.map(str::to_owned),
            Some(Value::Array(items)) if matches!(self.kind, Kind::List(_)) => {
                Some(items.iter().map(plain).collect::<Vec<_>>().join(","))
            }
            Some(value) => Some(plain(value)),
        };
        if text.is_none() && self.is_required {
            return Err(Error::MissingParameter {
                action,
                name: self.name,
                expected: self.kind.describe(),
            });
        }
        text.map(|text| self.kind.read(self.name, &text)).transpose()
    }

    pub(crate) fn shape(&self) -> Option<Shape> {
        match self.kind {
            Kind::Text(shape) | Kind::List(shape) => Some(shape),
            Kind::Number(..) | Kind::OneOf(_) => None,
        }
    }

    pub(super) fn usage(&self) -> String {
        let value = match (self.kind, self.default) {
            (Kind::OneOf(words), default) => {
                let others = words.iter().copied().filter(|word| Some(*word) != default);
                default.into_iter().chain(others).collect::<Vec<_>>().join("|")
            }
            (_, Some(default)) => default.into(),
            (Kind::Number(..), None) => "N".into(),
            (Kind::Text(shape), None) => shape.placeholder.into(),
            (Kind::List(shape), None) => format!("{},…", shape.placeholder),
        };
        let name = self.name;
        if self.is_required { format!("{name}={value}") } else { format!("[{name}={value}]") }
    }

    pub(super) fn describe(&self) -> String {
        let default = self.default.map(|default| format!(" (default: {default})"));
        format!("{}: {}{}", self.name, self.kind.describe(), default.unwrap_or_default())
    }

    pub(super) fn listing(&self) -> Value {
        json!({ "name": self.name, "takes": self.kind.describe(), "required": self.is_required, "default": self.default })
    }
}
