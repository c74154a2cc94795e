//! Values on their way into the database and out of it.

use std::rc::Rc;

use pinfold_ledger::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Code, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cell {
    Null,
    Int(i64),
    Text(String),
    Blob(Vec<u8>),
}

macro_rules! cells {
    ($($type:ty => $make:expr),+ $(,)?) => {
        $(impl From<$type> for Cell {
            fn from(value: $type) -> Self {
                $make(value)
            }
        })+
    };
}

cells! {
    i64 => Cell::Int,
    u32 => |number: u32| Cell::Int(number.into()),
    u64 => |number: u64| Cell::Int(number.try_into().unwrap_or(i64::MAX)),
    usize => |number: usize| Cell::from(number as u64),
    bool => |flag: bool| Cell::Int(flag.into()),
    Vec<u8> => Cell::Blob,
    &str => |text: &str| Cell::from(text.to_owned()),
    &String => |text: &String| Cell::from(text.clone()),
    // PostgreSQL refuses NUL in text. Whatever must be exact is stored as JSON or as bytes.
    String => |text: String| Cell::Text(if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text }),
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A column that is null reads as empty or as zero.
#[derive(Debug)]
pub struct Row {
    pub(super) names: Rc<[String]>,
    pub(super) cells: Vec<Cell>,
}

impl Row {
    pub(super) fn cell(&self, name: &str) -> &Cell {
        let found = self.names.iter().zip(&self.cells).find(|(own, _)| *own == name);
        debug_assert!(found.is_some(), "the statement selects no column {name}");
        found.map_or(&Cell::Null, |(_, cell)| cell)
    }

    pub fn maybe_int(&self, name: &str) -> Option<i64> {
        if let Cell::Int(number) = self.cell(name) { Some(*number) } else { None }
    }

    pub fn int(&self, name: &str) -> i64 {
        self.maybe_int(name).unwrap_or_default()
    }

    pub fn uid(&self, name: &str) -> u32 {
        self.int(name).try_into().unwrap_or_default()
    }

    pub fn maybe_text(&self, name: &str) -> Option<&str> {
        if let Cell::Text(text) = self.cell(name) { Some(text) } else { None }
    }

    pub fn text(&self, name: &str) -> &str {
        self.maybe_text(name).unwrap_or_default()
    }

    pub fn words(&self, name: &str) -> Vec<String> {
        self.text(name).split_whitespace().map(str::to_owned).collect()
    }

    pub fn blob(&self, name: &str) -> &[u8] {
        if let Cell::Blob(bytes) = self.cell(name) { bytes } else { &[] }
    }

    pub fn parsed<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_json::from_str(self.text(name))
            .map_err(Code::Unavailable.cannot(format_args!("read a stored {name}")))
    }
}

/// An object with a field for each column, typed by the naming in schema.sql.
impl From<Row> for Value {
    fn from(row: Row) -> Self {
        let field = |(name, cell): (&String, Cell)| match (name.strip_prefix("is_"), cell) {
            (Some(flag), cell) => (flag.to_owned(), (cell == Cell::Int(1)).into()),
            (_, Cell::Int(time)) if name.ends_with("_at") => {
                let time = Timestamp::from_second(time / 1000).ok();
                (name.clone(), time.map(|time| time.to_string()).into())
            }
            (_, Cell::Int(number)) => (name.clone(), number.into()),
            (_, Cell::Text(text)) => (name.clone(), text.into()),
            (_, Cell::Null | Cell::Blob(_)) => (name.clone(), Self::Null),
        };
        Self::Object(row.names.iter().zip(row.cells).map(field).collect())
    }
}
