//! Values on their way into the database and out of it.

use std::rc::Rc;

use pinfold_ledger::Timestamp;
use serde::de::value::{Error, SeqDeserializer};
use serde::de::{self, DeserializeOwned, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};
use serde_json::Value;

use crate::{Code, Failure, Result};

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

/// What a statement gave.
pub struct Rows(pub Vec<Row>);

pub struct Row {
    pub(super) names: Rc<[String]>,
    pub(super) cells: Vec<Cell>,
}

/// A column that holds JSON.
pub struct Json<T>(pub T);

fn unreadable(why: Error) -> Failure {
    Code::Unavailable.cannot("read a stored row")(why)
}

impl Rows {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn first<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.0.first().map(Row::read).transpose()
    }

    pub fn all<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.0.iter().map(Row::read).collect()
    }

    /// Of a statement that selects one column.
    pub fn values<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let cells = self.0.iter().flat_map(|row| &row.cells);
        cells.map(|cell| T::deserialize(cell).map_err(unreadable)).collect()
    }

    /// Of a statement that selects one column of at most one row.
    pub fn value<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        Ok(self.values()?.pop())
    }
}

impl Row {
    /// Each field of the struct is the column of its name. One that was not selected is an error, even if optional.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(self).map_err(unreadable)
    }

    pub(super) fn cell(&self, name: &str) -> Result<&Cell> {
        let found = self.names.iter().zip(&self.cells).find(|(own, _)| *own == name);
        let (_, cell) = found.ok_or_else(|| {
            Code::Unavailable.because(format!("the statement selects no column `{name}`"))
        })?;
        Ok(cell)
    }
}

impl<'de> Deserializer<'de> for &'de Row {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(de::Error::custom("a row is read into a struct"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let cells: Result<Vec<_>> = fields.iter().map(|name| self.cell(name)).collect();
        visitor.visit_seq(SeqDeserializer::new(cells.map_err(de::Error::custom)?.into_iter()))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de> Deserializer<'de> for &'de Cell {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Cell::Null => visitor.visit_unit(),
            Cell::Int(number) => visitor.visit_i64(*number),
            Cell::Text(text) => visitor.visit_borrowed_str(text),
            Cell::Blob(bytes) => visitor.visit_borrowed_bytes(bytes),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(*self == Cell::Int(1))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if *self == Cell::Null { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Error> for &'de Cell {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Json<T> {
    fn deserialize<D: Deserializer<'de>>(cell: D) -> Result<Self, D::Error> {
        serde_json::from_str(<&str>::deserialize(cell)?).map(Self).map_err(de::Error::custom)
    }
}

/// For `deserialize_with`: a list with spaces or commas between its words. Null is an empty one.
pub fn words<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<String>, D::Error> {
    let list = Option::<String>::deserialize(list)?.unwrap_or_default();
    Ok(list.split([',', ' ']).filter(|word| !word.is_empty()).map(str::to_owned).collect())
}

/// A listing that is passed on as the statement selected it.
impl From<Rows> for Value {
    fn from(rows: Rows) -> Self {
        rows.0.into()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    struct Token {
        owner: u32,
        device: Option<String>,
    }

    fn read(names: [&str; 2], cells: [Cell; 2]) -> Result<Token> {
        Row { names: names.map(String::from).into(), cells: cells.into() }.read()
    }

    #[test]
    fn columns_are_found_by_name() {
        let token = read(["device", "owner"], [Cell::Null, Cell::Int(7)]);
        assert_eq!(token, Ok(Token { owner: 7, device: None }));
    }

    #[test]
    fn a_misspelt_column_is_an_error_though_it_is_optional() {
        let failure = read(["devise", "owner"], [Cell::Null, Cell::Int(7)]).unwrap_err();
        assert!(failure.message.contains("no column `device`"), "{failure}");
    }

    #[test]
    fn null_does_not_read_as_zero() {
        assert!(read(["device", "owner"], [Cell::Null, Cell::Null]).is_err());
    }
}
