//! A result is one struct. Its SQL columns, its JSON and its TypeScript type all come from that struct, so no code
//! reads a column by its name.

mod cell;
#[cfg(test)]
mod tests;

use std::sync::Arc;

#[doc(hidden)]
pub use arrow::array::ArrayRef;
use arrow::array::RecordBatch;
#[doc(hidden)]
pub use arrow::datatypes::DataType;
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use serde::de::DeserializeOwned;
use serde::de::value::MapDeserializer;
use serde_json::Value;

pub use self::cell::{Cell, Json, as_cell, text_cells};

#[derive(Clone, Debug)]
pub struct Column {
    pub name: &'static str,
    pub data_type: DataType,
    pub typescript: String,
}

/// One row of a result. Declare it with [`row!`](crate::row).
pub trait Row: DeserializeOwned + Send + 'static {
    /// The struct's name, which is also that of its TypeScript type.
    const NAME: &'static str;

    fn columns() -> Vec<Column>;

    /// One array for each column.
    fn arrays(rows: &[Self]) -> Vec<ArrayRef>;

    /// One JSON value for each column.
    fn values(&self) -> Vec<Value>;

    fn schema() -> SchemaRef {
        let fields = Self::columns().into_iter().map(|column| Field::new(column.name, column.data_type, true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    fn batch(rows: &[Self]) -> Result<RecordBatch, ArrowError> {
        RecordBatch::try_new(Self::schema(), Self::arrays(rows))
    }

    /// Reads one row of an answer. A column that is missing or of another type is an error, even one that may be NULL.
    /// Further columns are passed over.
    fn read(columns: &[String], values: Vec<Value>) -> Result<Self, serde_json::Error> {
        Self::deserialize(MapDeserializer::new(columns.iter().map(String::as_str).zip(values)))
    }
}

/// Declares a struct that is a [`Row`]. Each field is a [`Cell`] and a column of the same name; `own as "self"` gives
/// the column another name. The crate that uses it must depend on `serde`.
#[macro_export]
macro_rules! row {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $($(#[$field_attribute:meta])* $field_visibility:vis $field:ident $(as $column:literal)?: $cell:ty,)+
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        $visibility struct $name {
            $(
                $(#[$field_attribute])*
                #[serde(with = "tepui_schemas::rows::as_cell" $(, rename = $column)?)]
                $field_visibility $field: $cell,
            )+
        }

        impl $crate::rows::Row for $name {
            const NAME: &'static str = stringify!($name);

            fn columns() -> Vec<$crate::rows::Column> {
                vec![$($crate::rows::Column {
                    name: [$($column,)? stringify!($field)][0],
                    data_type: <$cell as $crate::rows::Cell>::data_type(),
                    typescript: <$cell as $crate::rows::Cell>::typescript(),
                }),+]
            }

            fn arrays(rows: &[Self]) -> Vec<$crate::rows::ArrayRef> {
                vec![$(<$cell as $crate::rows::Cell>::array(rows.iter().map(|row| Some(&row.$field)))),+]
            }

            fn values(&self) -> Vec<$crate::rows::JsonValue> {
                vec![$($crate::rows::Cell::to_json(&self.$field)),+]
            }
        }
    };
}

#[doc(hidden)]
pub type JsonValue = Value;

/// `text` as an SQL string literal.
pub fn literal(text: impl std::fmt::Display) -> String {
    format!("'{}'", text.to_string().replace('\'', "''"))
}
