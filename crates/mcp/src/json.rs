//! JSON that passes through as it was written, but for the parts that are changed on purpose.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// A value as it was written.
pub type Raw = Box<RawValue>;

/// For values whose maps all have text keys, which cannot fail.
pub fn raw(value: &impl Serialize) -> Raw {
    serde_json::value::to_raw_value(value).unwrap_or_default()
}

/// The members of an object, in their order and unparsed.
#[derive(Default)]
pub struct Object(Vec<(String, Raw)>);

impl Object {
    /// Anything but an object with distinct keys gives `None`.
    pub fn parse(json: &RawValue) -> Option<Self> {
        serde_json::from_str(json.get()).ok()
    }

    /// Like [`parse`](Self::parse), with an empty object for `None`.
    pub fn of(json: Option<&Raw>) -> Self {
        json.and_then(|json| Self::parse(json)).unwrap_or_default()
    }

    /// In their order.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| key.as_str())
    }

    /// A member, unparsed.
    pub fn raw(&self, name: &str) -> Option<&Raw> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// A member, if it is there and of this type.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.raw(name)?.get()).ok()
    }

    /// A member that is an object, or else an empty one.
    pub fn child(&self, name: &str) -> Self {
        Self::of(self.raw(name))
    }

    /// Sets a member, in its old place if it has one.
    #[must_use]
    pub fn with(mut self, name: &str, value: &impl Serialize) -> Self {
        match self.0.iter_mut().find(|(key, _)| key == name) {
            Some((_, old)) => *old = raw(value),
            None => self.0.push((name.into(), raw(value))),
        }
        self
    }

    /// Removes a member.
    pub fn take(&mut self, name: &str) -> Option<Raw> {
        let place = self.0.iter().position(|(key, _)| key == name)?;
        Some(self.0.remove(place).1)
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;

        impl<'de> Visitor<'de> for Members {
            type Value = Object;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object, A::Error> {
                let members: Vec<(String, Raw)> =
                    std::iter::from_fn(|| map.next_entry().transpose())
                        .collect::<Result<_, _>>()?;
                // Go's decoder takes `Name` for `name`, and the Kelvin sign for `k`.
                let folded = members.iter().map(|(key, _)| key.to_lowercase().to_uppercase());
                let mut keys = Vec::from_iter(folded);
                keys.sort_unstable();
                keys.dedup();
                if keys.len() < members.len() {
                    return Err(de::Error::custom("a key is repeated"));
                }
                Ok(Object(members))
            }
        }

        deserializer.deserialize_map(Members)
    }
}

/// A value with no repeated key at any depth, which every reader therefore reads alike.
pub struct Unambiguous(pub Value);

impl<'de> Deserialize<'de> for Unambiguous {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Unambiguous(Value::Null)).map(Self)
    }
}

macro_rules! plain_values {
    ($($visit:ident: $kind:ty),*) => {$(
        fn $visit<E>(self, value: $kind) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Unambiguous {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    plain_values!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .map(|item| item.map(|Self(it)| it))
            .collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some((key, Self(value))) = members.next_entry()? {
            if map.insert(key, value).is_some() {
                return Err(de::Error::custom("a key is repeated"));
            }
        }
        Ok(map.into())
    }
}

/// Replaces each string for which `change` gives another. It is told the key of a member's value.
pub fn change_strings(json: &mut Raw, change: impl Fn(&str, &str) -> Option<String>) {
    let text = json.get();
    let mut changed = String::new();
    let mut copied = 0;
    let mut at = 0;
    let mut last = "";
    while let Some((start, end)) = next_string(text.as_bytes(), at) {
        let literal = text.get(start..end).unwrap_or_default();
        let inner = literal.get(1..literal.len() - 1).unwrap_or_default();
        let key = if text.get(at..start).is_some_and(|between| between.trim() == ":") {
            last
        } else {
            ""
        };
        // One with half of a surrogate pair does not decode, and is looked at as it is written.
        let decoded =
            inner.contains('\\').then(|| serde_json::from_str::<String>(literal).ok()).flatten();
        if let Some(new) = change(key, &decoded.map_or(Cow::from(inner), Cow::from)) {
            changed.extend([text.get(copied..start).unwrap_or_default(), raw(&new).get()]);
            copied = end;
        }
        at = end;
        last = inner;
    }
    if copied > 0 {
        *json = RawValue::from_string(changed + text.get(copied..).unwrap_or_default())
            .unwrap_or_default();
    }
}

/// The next string of valid JSON, with its quotes.
fn next_string(text: &[u8], from: usize) -> Option<(usize, usize)> {
    let start = from + memchr::memchr(b'"', text.get(from..)?)?;
    let mut at = start + 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', text.get(at..)?)?;
        if text.get(at) == Some(&b'"') {
            return Some((start, at + 1));
        }
        at += 2;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(text: &str) -> Raw {
        RawValue::from_string(text.into()).unwrap()
    }

    #[test]
    fn only_changed_strings_are_written_anew() {
        let mut json =
            written(r#"{"z": 1e400, "keep": "x\"", "a": ["\u0078", "\\", "\ud800 x"], "x": 2}"#);
        change_strings(&mut json, |key, text| {
            (key != "keep" && text.contains('x')).then(|| "y".into())
        });
        assert_eq!(json.get(), r#"{"z": 1e400, "keep": "x\"", "a": ["y", "\\", "y"], "y": 2}"#);
    }

    #[test]
    fn a_repeated_key_is_refused() {
        assert!(Object::parse(&written(r#"{"name": 1, "other": 2}"#)).is_some());
        assert!(Object::parse(&written(r#"{"name": 1, "NAME": 2}"#)).is_none());
        assert!(Object::parse(&written(r#"{"taskId": 1, "ta\u017f\u212aId": 2}"#)).is_none());
        assert!(serde_json::from_str::<Unambiguous>(r#"[{"a": {"b": 1, "\u0062": 2}}]"#).is_err());
    }
}
