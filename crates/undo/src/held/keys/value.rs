//! What a file of settings says, whatever its format.

use std::collections::BTreeSet;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

/// Settings nest a few levels. A deeper file is not read, which bounds every recursion over a value.
pub const MAX_DEPTH: usize = 24;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Null,
    Flag(bool),
    /// A number or a date, as it is written.
    Literal(String),
    Text(String),
    List(Vec<Value>),
    /// In the order of the file, which decides between some tools' rules.
    Table(Vec<(String, Value)>),
}

/// The names that lead to a value.
pub type Key = Vec<String>;

impl Value {
    pub fn get(&self, key: &[String]) -> Option<&Self> {
        key.iter().try_fold(self, |value, name| match value {
            Self::Table(entries) => entries.iter().find(|(it, _)| it == name).map(|(_, it)| it),
            _ => None,
        })
    }

    pub fn is_empty_table(&self) -> bool {
        matches!(self, Self::Table(entries) if entries.is_empty())
    }

    /// Everything beneath that is not a table with entries, in order.
    pub fn leaves(&self) -> Vec<(Key, &Self)> {
        let Self::Table(entries) = self else { return Vec::new() };
        let mut leaves = Vec::new();
        for (name, value) in entries {
            let beneath = value.leaves();
            if beneath.is_empty() {
                leaves.push((vec![name.clone()], value));
            }
            for (mut key, leaf) in beneath {
                key.insert(0, name.clone());
                leaves.push((key, leaf));
            }
        }
        leaves
    }
}

/// As JSON on one line, which is YAML too.
impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        match self {
            Self::Null => out.write_str("null"),
            Self::Flag(flag) => write!(out, "{flag}"),
            Self::Literal(literal) => out.write_str(literal),
            Self::Text(text) => out.write_str(&quoted(text)),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(out, "[{}]", items.join(", "))
            }
            Self::Table(entries) => {
                let entry = |(name, value): &(String, Self)| format!("{}: {value}", quoted(name));
                write!(out, "{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

impl<'de> de::Deserialize<'de> for Value {
    fn deserialize<D: de::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        AtDepth(0).deserialize(from)
    }
}

#[derive(Clone, Copy)]
struct AtDepth(usize);

impl<'de> DeserializeSeed<'de> for AtDepth {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, from: D) -> Result<Value, D::Error> {
        if self.0 > MAX_DEPTH {
            return Err(de::Error::custom("nested too deep"));
        }
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for AtDepth {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a setting")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Flag(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Literal(number.to_string()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(Value::Literal(number.to_string()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(Value::Literal(format!("{number:?}")))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut from: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = from.next_element_seed(Self(self.0 + 1))? {
            items.push(item);
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut from: A) -> Result<Value, A::Error> {
        let mut names = BTreeSet::new();
        let mut entries = Vec::new();
        while let Some(name) = from.next_key::<String>()? {
            // Readers disagree on which of the two counts.
            if !names.insert(name.clone()) {
                return Err(de::Error::custom("a key is given twice"));
            }
            entries.push((name, from.next_value_seed(Self(self.0 + 1))?));
        }
        Ok(Value::Table(entries))
    }
}
