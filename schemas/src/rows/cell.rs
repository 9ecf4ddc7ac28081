//! The types that a column can have, each with its form in Arrow, in JSON and in TypeScript.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, ListBuilder, StringArray, StringBuilder, StructArray,
    TimestampMicrosecondArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use chrono::{DateTime, NaiveDateTime, Utc};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Row;
use crate::Timestamp;
use crate::columns::{names_type, time_type};

/// Whole numbers up to here are exact in a double.
const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;

pub trait Cell: Sized + 'static {
    fn data_type() -> DataType;

    fn typescript() -> String;

    /// `None` is NULL.
    fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef;

    /// As an answer over HTTP has it.
    fn to_json(&self) -> Value;

    /// `None` if `value` is not of this type.
    fn from_json(value: Value) -> Option<Self>;
}

/// For `#[serde(with)]`: a field in the JSON form of its [`Cell`].
pub mod as_cell {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Cell, Value};

    pub fn serialize<Out: Serializer>(cell: &impl Cell, out: Out) -> Result<Out::Ok, Out::Error> {
        cell.to_json().serialize(out)
    }

    pub fn deserialize<'de, Wanted: Cell, In: Deserializer<'de>>(input: In) -> Result<Wanted, In::Error> {
        Wanted::from_json(Value::deserialize(input)?)
            .ok_or_else(|| In::Error::custom(format!("a value is not of the type {}", Wanted::typescript())))
    }
}

/// An array of text, for a [`Cell`] that SQL shows as text.
pub fn text_cells(cells: impl Iterator<Item = Option<impl AsRef<str>>>) -> ArrayRef {
    Arc::new(cells.collect::<StringArray>())
}

macro_rules! cell {
    ($cell:ty: $data_type:expr, $typescript:literal, $array:expr, $to_json:expr, $from_json:expr) => {
        impl Cell for $cell {
            fn data_type() -> DataType {
                $data_type
            }

            fn typescript() -> String {
                $typescript.into()
            }

            fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
                $array(cells)
            }

            fn to_json(&self) -> Value {
                $to_json(self)
            }

            fn from_json(value: Value) -> Option<Self> {
                $from_json(value)
            }
        }
    };
}

cell!(String: DataType::Utf8, "string", text_cells, |text: &String| text.as_str().into(), text);
cell!(Arc<str>: DataType::Utf8, "string", text_cells, |text: &Arc<str>| Value::from(&**text), |value| text(value).map(Arc::from));
cell!(bool: DataType::Boolean, "boolean", booleans, |flag: &bool| (*flag).into(), |value: Value| value.as_bool());
cell!(i64: DataType::Int64, "number", integers, |number: &i64| (*number).into(), |value: Value| value.as_i64());
cell!(usize: DataType::Int64, "number", integers, |count: &usize| (*count).into(), |value: Value| value.as_u64()?.try_into().ok());
cell!(u32: DataType::Int64, "number", integers, |count: &u32| (*count).into(), |value: Value| value.as_u64()?.try_into().ok());
cell!(f64: DataType::Float64, "number", doubles, double_json, double);
cell!(Timestamp: time_type(), "string", times, |time: &Timestamp| time.to_string().into(), time);
cell!(DateTime<Utc>: time_type(), "string", times, |time| serde_json::json!(time), |value| serde_json::from_value(value).ok());
cell!(Vec<String>: names_type(), "string[]", lists, |names: &Vec<String>| names.as_slice().into(), names);

fn booleans<'a>(cells: impl Iterator<Item = Option<&'a bool>>) -> ArrayRef {
    Arc::new(cells.map(Option::<&bool>::copied).collect::<BooleanArray>())
}

fn integers<'a, Integer: Copy + TryInto<i64> + 'a>(cells: impl Iterator<Item = Option<&'a Integer>>) -> ArrayRef {
    Arc::new(cells.map(|cell| (*cell?).try_into().ok()).collect::<Int64Array>())
}

fn doubles<'a>(cells: impl Iterator<Item = Option<&'a f64>>) -> ArrayRef {
    Arc::new(cells.map(Option::<&f64>::copied).collect::<Float64Array>())
}

fn times<'a, Time: Copy + Into<Timestamp> + 'a>(cells: impl Iterator<Item = Option<&'a Time>>) -> ArrayRef {
    let micros = cells.map(|time| Some((*time?).into().micros()));
    Arc::new(TimestampMicrosecondArray::from_iter(micros).with_data_type(time_type()))
}

fn lists<'a>(cells: impl Iterator<Item = Option<&'a Vec<String>>>) -> ArrayRef {
    let mut builder = ListBuilder::new(StringBuilder::new());
    for names in cells {
        builder.append_option(names.map(|names| names.iter().map(Some)));
    }
    Arc::new(builder.finish())
}

/// A whole number is written without a fraction. NaN and the infinities become null.
fn double_json(&value: &f64) -> Value {
    if value.fract() == 0.0 && value.abs() <= MAX_EXACT_INTEGER { (value as i64).into() } else { value.into() }
}

fn double(value: Value) -> Option<f64> {
    if value.is_null() { Some(f64::NAN) } else { value.as_f64() }
}

fn text(value: Value) -> Option<String> {
    if let Value::String(text) = value { Some(text) } else { None }
}

fn time(value: Value) -> Option<Timestamp> {
    let text = value.as_str()?;
    let zoned = DateTime::parse_from_rfc3339(text).map(Timestamp::from);
    zoned.or_else(|_| text.parse::<NaiveDateTime>().map(|time| time.and_utc().into())).ok()
}

fn names(value: Value) -> Option<Vec<String>> {
    if let Value::Array(items) = value { items.into_iter().map(text).collect() } else { None }
}

impl<Inner: Cell> Cell for Option<Inner> {
    fn data_type() -> DataType {
        Inner::data_type()
    }

    fn typescript() -> String {
        format!("{} | null", Inner::typescript())
    }

    fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        Inner::array(cells.map(|cell| cell?.as_ref()))
    }

    fn to_json(&self) -> Value {
        self.as_ref().map_or(Value::Null, Inner::to_json)
    }

    fn from_json(value: Value) -> Option<Self> {
        if value.is_null() { Some(None) } else { Inner::from_json(value).map(Some) }
    }
}

/// Rows within a row: a list of structs in Arrow, and of objects in JSON.
impl<Nested: Row + Clone> Cell for Vec<Nested> {
    fn data_type() -> DataType {
        DataType::new_list(DataType::Struct(Nested::schema().fields().clone()), true)
    }

    fn typescript() -> String {
        format!("{}[]", Nested::NAME)
    }

    fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        let lists: Vec<Option<&Self>> = cells.collect();
        let rows: Self = lists.iter().flatten().flat_map(|list| list.iter().cloned()).collect();
        let fields = Nested::schema().fields().clone();
        Arc::new(ListArray::new(
            Arc::new(Field::new_list_field(DataType::Struct(fields.clone()), true)),
            OffsetBuffer::from_lengths(lists.iter().map(|list| list.map_or(0, Vec::len))),
            Arc::new(StructArray::new(fields, Nested::arrays(&rows), None)),
            Some(lists.iter().map(Option::is_some).collect()),
        ))
    }

    fn to_json(&self) -> Value {
        let names: Vec<&str> = Nested::columns().iter().map(|column| column.name).collect();
        self.iter().map(|row| names.iter().copied().zip(row.values()).collect::<Value>()).collect()
    }

    fn from_json(value: Value) -> Option<Self> {
        serde_json::from_value(value).ok()
    }
}

/// A result that is a tree and not a table. SQL shows it as JSON text, so its structure reaches the reader whole.
#[derive(Clone, Debug, PartialEq)]
pub struct Json<Tree>(pub Tree);

impl<Tree: Serialize + DeserializeOwned + 'static> Cell for Json<Tree> {
    fn data_type() -> DataType {
        DataType::Utf8
    }

    fn typescript() -> String {
        "string".into()
    }

    fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        text_cells(cells.map(|cell| serde_json::to_string(&cell?.0).ok()))
    }

    fn to_json(&self) -> Value {
        serde_json::to_string(&self.0).ok().into()
    }

    fn from_json(value: Value) -> Option<Self> {
        serde_json::from_str(value.as_str()?).ok().map(Self)
    }
}
