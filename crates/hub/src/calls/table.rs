//! The table of calls, and checking arguments against it.

use std::sync::LazyLock;

use pinfold_policy::text::{UnknownWord, visible};
use pinfold_policy::{Role, parse_yaml};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::objects::Object;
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

pub fn find(name: &str) -> Result<&'static Spec> {
    CALLS.iter().find(|spec| spec.name == name).ok_or_else(|| {
        let names: Vec<_> = CALLS.iter().map(|spec| spec.name.as_str()).collect();
        UnknownWord::new("call", name, &names).into()
    })
}

/// An argument that is null, or an empty word, is absent.
#[derive(Clone, Default)]
pub struct Args(pub Map<String, Value>);

impl Args {
    pub fn of(object: Value) -> Self {
        if let Value::Object(map) = object { Self(map) } else { Self::default() }
    }

    pub fn maybe(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn text(&self, name: &str) -> &str {
        self.maybe(name).unwrap_or_default()
    }

    pub fn words(&self, name: &str) -> Vec<&str> {
        self.text(name).split([',', ' ']).filter(|word| !word.is_empty()).collect()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.0.get(name) == Some(&Value::Bool(true))
    }

    /// A form or a query gives its numbers as text.
    pub fn number(&self, name: &str) -> Option<u64> {
        self.0.get(name)?.as_u64().or_else(|| self.text(name).parse().ok())
    }

    pub fn take<T: serde::de::DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        serde_json::from_value(self.0.remove(name).unwrap_or_default())
            .map_err(Code::Invalid.cannot(format_args!("read `{name}`")))
    }

    /// A name for something new, which is then safe in a path, a URL and a list of words.
    pub fn new_name(&self, name: &str) -> Result<&str> {
        let text = self.text(name);
        let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.');
        if text.len() <= 63 && text.starts_with(char::is_alphanumeric) && text.bytes().all(is_plain)
        {
            return Ok(text);
        }
        Err(Code::Invalid.because(format!(
            "`{}` cannot be a name; use up to 63 of a-z, 0-9, -, _ and ., starting with a letter or digit",
            visible(text)
        )))
    }
}

impl Spec {
    pub fn check(&self, args: &Args) -> Result<()> {
        let known: Vec<_> = self.args.iter().map(|parameter| parameter.name.as_str()).collect();
        if let Some(unknown) = args.0.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(UnknownWord::new("argument", unknown, &known).into());
        }
        for Parameter { name, form, .. } in &self.args {
            let value = args.0.get(name).unwrap_or(&Value::Null);
            let is_word = |text: &str| text.len() <= LONGEST_WORD && !text.contains('\0');
            let wanted = match (form, value) {
                (Form::Json, _) | (Form::Text, Value::String(_)) | (Form::Flag, Value::Bool(_)) => {
                    continue;
                }
                (Form::Word | Form::Secret, _) if args.maybe(name).is_none() => {
                    "to be given, as text"
                }
                (Form::Text, _) => "to be given, as text",
                (_, Value::Null) => continue,
                (Form::Flag, _) => "to be true or false",
                (Form::Number, _) if args.number(name).is_some() => continue,
                (Form::Number, _) => "to be a whole number",
                (_, Value::String(text)) if is_word(text) => continue,
                _ => "to be text of at most 4,096 bytes, with no NUL",
            };
            return Err(Code::Invalid.because(format!("{} needs `{name}` {wanted}", self.name)));
        }
        Ok(())
    }

    /// The arguments that may be kept for good.
    pub fn recordable(&self, args: &Args) -> Map<String, Value> {
        let is_plain = |form| {
            matches!(form, Form::Word | Form::Maybe | Form::Option | Form::Time | Form::List)
        };
        let plain = self.args.iter().filter(|parameter| is_plain(parameter.form));
        let kept = plain.filter_map(|Parameter { name, .. }| {
            let text = args.maybe(name)?;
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
