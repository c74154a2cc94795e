//! The table of calls, and checking arguments against it.

use std::sync::LazyLock;

use pinfold_policy::text::{UnknownWord, visible};
use pinfold_policy::{Capability, Role, parse_yaml};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Code, Result};

const LONGEST_WORD: usize = 4096;

/// A test parses it, and an empty table allows nothing.
pub static CALLS: LazyLock<Vec<Spec>> = LazyLock::new(|| parse().unwrap_or_default());

fn parse() -> Result<Vec<Spec>> {
    Ok(parse_yaml("table.yaml".as_ref(), include_str!("table.yaml"))?)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    pub name: String,
    pub command: Option<String>,
    pub about: Option<String>,
    #[serde(default = "a_person")]
    pub by: Vec<Role>,
    pub object: Object,
    #[serde(default)]
    pub reads: bool,
    pub tool: Option<String>,
    #[serde(default)]
    pub columns: Vec<String>,
    pub prints: Option<String>,
    #[serde(default)]
    pub args: Vec<Parameter>,
}

fn a_person() -> Vec<Role> {
    vec![Role::User]
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    pub name: String,
    #[serde(rename = "as")]
    pub form: Form,
    pub help: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    Word,
    Maybe,
    Option,
    /// An option that the command line reads in its own time zone.
    Time,
    /// Words with commas or spaces between them.
    List,
    Flag,
    Number,
    /// Never on a command line, and never recorded.
    Secret,
    MaybeSecret,
    /// Of any length, and never recorded.
    Text,
    Json,
}

/// What a call acts on.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Object {
    /// Nothing but the caller's own, or a list from which the rest is left out.
    None,
    /// The hub's own settings, which are root's.
    Hub,
    Account,
    NewToken,
    Token,
    NewDevice,
    Device,
    Ask,
    Chain,
    Link,
    SettingToRead,
    SettingToWrite,
    FileToRead,
    FileToWrite,
    FileToEdit,
    File,
    RepoToRead,
    Repo,
    Package,
}

/// A capability that covers no call is misspelt.
pub fn check_known(granted: &[Capability]) -> Result<()> {
    let names: Vec<_> = CALLS.iter().map(|spec| spec.name.as_str()).collect();
    match granted.iter().find(|one| !names.iter().any(|name| one.covers(name))) {
        Some(unknown) => Err(UnknownWord::new("capability", unknown.as_str(), &names).into()),
        None => Ok(()),
    }
}

pub fn find(name: &str) -> Result<&'static Spec> {
    CALLS.iter().find(|spec| spec.name == name).ok_or_else(|| {
        let names: Vec<_> = CALLS.iter().map(|spec| spec.name.as_str()).collect();
        UnknownWord::new("call", name, &names).into()
    })
}

/// A call's arguments. One that is null, or an empty word, is absent.
#[derive(Clone, Default)]
pub struct Args(pub Map<String, Value>);

impl Args {
    pub fn of(object: Value) -> Self {
        if let Value::Object(map) = object { Self(map) } else { Self::default() }
    }

    /// All of them, as one of the types in [`arguments`](super::arguments).
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.0).map_err(Code::Invalid.cannot("read the arguments"))
    }

    /// One word, for code that serves several calls.
    pub fn optional(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.optional(name).ok_or_else(|| Code::Invalid.because(format!("this needs `{name}`")))
    }
}

/// Checks the name of something new, which is then safe in a path, a URL and a list of words.
pub fn check_name(name: &str) -> Result<()> {
    let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.');
    if name.len() <= 63 && name.starts_with(char::is_alphanumeric) && name.bytes().all(is_plain) {
        return Ok(());
    }
    Err(Code::Invalid.because(format!(
        "`{}` cannot be a name; use up to 63 of a-z, 0-9, -, _ and ., starting with a letter or digit",
        visible(name)
    )))
}

impl Form {
    /// Checks a value and normalises it, or says what it needs to be.
    fn check(self, value: &mut Value) -> Result<(), &'static str> {
        if *value == "" && !matches!(self, Self::Text | Self::Json) {
            *value = Value::Null;
        }
        match (self, &*value) {
            (Self::Json, _) | (Self::Text, Value::String(_)) | (Self::Flag, Value::Bool(_)) => {
                Ok(())
            }
            (Self::Text, _) => Err("to be given, as text"),
            (Self::Word | Self::Secret, other) if !other.is_string() => Err("to be given, as text"),
            (_, Value::Null) => Ok(()),
            (Self::Flag, _) => Err("to be true or false"),
            (Self::Number, number) => {
                // A form or a query gives its numbers as text.
                let number = number.as_u64().or_else(|| number.as_str()?.parse().ok());
                *value = number.ok_or("to be a whole number")?.into();
                Ok(())
            }
            (_, Value::String(text)) if text.len() <= LONGEST_WORD && !text.contains('\0') => {
                Ok(())
            }
            _ => Err("to be text of at most 4,096 bytes, with no NUL"),
        }
    }
}

impl Spec {
    /// Checks the arguments, and leaves one for each parameter, in the form that [`Args::read`] takes.
    pub fn check(&self, args: &mut Args) -> Result<()> {
        let known: Vec<_> = self.args.iter().map(|parameter| parameter.name.as_str()).collect();
        if let Some(unknown) = args.0.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(UnknownWord::new("argument", unknown, &known).into());
        }
        for Parameter { name, form, .. } in &self.args {
            form.check(args.0.entry(name).or_insert(Value::Null)).map_err(|wanted| {
                Code::Invalid.because(format!("{} needs `{name}` {wanted}", self.name))
            })?;
        }
        // It has said that the call is for the hub.
        args.0.remove("target");
        Ok(())
    }

    /// The arguments that may be kept for good.
    pub fn recordable(&self, args: &Args) -> Map<String, Value> {
        let is_plain = |form| {
            matches!(form, Form::Word | Form::Maybe | Form::Option | Form::Time | Form::List)
        };
        let plain = self.args.iter().filter(|parameter| is_plain(parameter.form));
        let kept = plain.filter_map(|Parameter { name, .. }| {
            let text = args.optional(name)?;
            // Some services take a key in the query.
            let text = if name.ends_with("url") { text.split('?').next()? } else { text };
            let text = pinfold_ledger::clipped(text);
            Some((name.clone(), pinfold_vault::redact(&text).into()))
        });
        kept.collect()
    }
}

#[test]
fn the_table_parses() {
    assert!(!parse().unwrap().is_empty());
}
