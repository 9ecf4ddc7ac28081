//! A stored column as a typed constant, and the Rust types that a column can hold.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Float64Array, Int32Array, Int64Array, ListArray, MapArray,
    RecordBatch, StringArray, TimestampMicrosecondArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, Int32Type};
use arrow::error::ArrowError;

use super::columns;
use crate::{Labels, ThreadState, Timestamp};

/// A column that holds values of type `T`. Only a table's spec can make one, so a misspelt column does not compile.
pub struct StoredColumn<T> {
    name: &'static str,
    holds: PhantomData<fn() -> T>,
}

impl<T> Clone for StoredColumn<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for StoredColumn<T> {}

impl<T: ColumnType> StoredColumn<T> {
    pub(super) const fn new(name: &'static str) -> Self {
        Self { name, holds: PhantomData }
    }

    pub(super) fn field(self) -> Field {
        Field::new(self.name, T::data_type(), T::IS_OPTIONAL)
    }

    /// This column of `batch`. It is an error if the batch was read without it.
    pub fn of(self, batch: &RecordBatch) -> Result<&T::Array, ArrowError> {
        let found = batch.column_by_name(self.name).and_then(|column| column.as_any().downcast_ref());
        found.ok_or_else(|| self.missing())
    }

    fn missing(self) -> ArrowError {
        ArrowError::SchemaError(format!("the column {} is missing or has the wrong type", self.name))
    }
}

impl<T: ColumnType<Array = StringArray>> StoredColumn<T> {
    /// This column of a batch that was read with [`Projection::coded`](super::Projection::coded).
    pub fn coded(self, batch: &RecordBatch) -> Result<CodedTexts<'_>, ArrowError> {
        let found = batch.column_by_name(self.name).and_then(|column| column.as_dictionary_opt::<Int32Type>());
        let (array, texts) =
            found.and_then(|it| Some((it, it.values().as_string_opt()?))).ok_or_else(|| self.missing())?;
        Ok(CodedTexts { codes: array.keys().values(), nulls: array.keys().nulls(), texts })
    }
}

/// Text as Parquet keeps it: a code for each row, and each distinct text once. Reading it so copies no text.
#[derive(Clone, Copy, Debug)]
pub struct CodedTexts<'a> {
    pub codes: &'a [i32],
    nulls: Option<&'a NullBuffer>,
    pub texts: &'a StringArray,
}

impl<'a> CodedTexts<'a> {
    #[inline]
    pub fn get(&self, row: usize) -> Option<&'a str> {
        self.nulls.is_none_or(|nulls| nulls.is_valid(row)).then(|| self.texts.value(self.codes[row] as usize))
    }
}

/// Lets columns of different types share a list.
pub trait AnyColumn: Sync {
    fn name(&self) -> &'static str;
}

impl<T> AnyColumn for StoredColumn<T> {
    fn name(&self) -> &'static str {
        self.name
    }
}

/// How a Rust type is held in Arrow.
pub trait ColumnType {
    type Array: Array + 'static;
    const IS_OPTIONAL: bool = false;

    fn data_type() -> DataType;
}

impl<T: ColumnType> ColumnType for Option<T> {
    type Array = T::Array;
    const IS_OPTIONAL: bool = true;

    fn data_type() -> DataType {
        T::data_type()
    }
}

macro_rules! column_types {
    ($($rust:ty => $array:ty, $data_type:expr;)+) => {$(
        impl ColumnType for $rust {
            type Array = $array;

            fn data_type() -> DataType {
                $data_type
            }
        }
    )+};
}

column_types! {
    bool => BooleanArray, DataType::Boolean;
    i32 => Int32Array, DataType::Int32;
    i64 => Int64Array, DataType::Int64;
    f64 => Float64Array, DataType::Float64;
    String => StringArray, DataType::Utf8;
    ThreadState => StringArray, DataType::Utf8;
    Timestamp => TimestampMicrosecondArray, columns::time_type();
    Labels => MapArray, columns::map_type();
    Vec<String> => ListArray, columns::names_type();
    Vec<i32> => ListArray, DataType::new_list(DataType::Int32, false);
    Vec<u8> => BinaryArray, DataType::Binary;
}

/// A type that a flat table can write from a row's field, and read back into it.
pub(super) trait FieldValue: ColumnType + Sized + 'static {
    fn write<'a>(values: impl Iterator<Item = &'a Self>) -> ArrayRef;
    fn read(array: &Self::Array, row: usize) -> Self;
}

/// Implements [`FieldValue`] for a type and its `Option`, given how a reference to it becomes what Arrow takes.
macro_rules! field_values {
    ($($rust:ty: $to_arrow:expr;)+) => {$(
        impl FieldValue for $rust {
            fn write<'a>(values: impl Iterator<Item = &'a Self>) -> ArrayRef {
                Arc::new(values.map($to_arrow).map(Some).collect::<Self::Array>())
            }

            fn read(array: &Self::Array, row: usize) -> Self {
                array.value(row).into()
            }
        }

        impl FieldValue for Option<$rust> {
            fn write<'a>(values: impl Iterator<Item = &'a Self>) -> ArrayRef {
                Arc::new(values.map(|value| value.as_ref().map($to_arrow)).collect::<Self::Array>())
            }

            fn read(array: &Self::Array, row: usize) -> Self {
                array.is_valid(row).then(|| array.value(row).into())
            }
        }
    )+};
}

field_values! {
    bool: bool::clone;
    i64: i64::clone;
    f64: f64::clone;
    String: String::as_str;
}
