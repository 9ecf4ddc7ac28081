//! Describes a function's output once, and derives both its schema and its batches from that.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use tepui_schemas::columns::{names_array, names_type, time_type};
use tepui_schemas::{Labels, Timestamp};

type Fill<Row> = Box<dyn Fn(&[Row]) -> ArrayRef + Send + Sync>;

pub(super) struct Columns<Row>(Vec<(Field, Fill<Row>)>);

impl<Row: 'static> Columns<Row> {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    fn with(mut self, name: &str, kind: DataType, fill: impl Fn(&[Row]) -> ArrayRef + Send + Sync + 'static) -> Self {
        self.0.push((Field::new(name, kind, true), Box::new(fill)));
        self
    }

    pub(super) fn text(self, name: &str, get: impl Fn(&Row) -> Option<&str> + Send + Sync + 'static) -> Self {
        self.with(name, DataType::Utf8, move |rows| Arc::new(StringArray::from_iter(rows.iter().map(&get))))
    }

    pub(super) fn integer(self, name: &str, get: fn(&Row) -> Option<i64>) -> Self {
        self.with(name, DataType::Int64, move |rows| Arc::new(Int64Array::from_iter(rows.iter().map(get))))
    }

    pub(super) fn double(self, name: &str, get: fn(&Row) -> Option<f64>) -> Self {
        self.with(name, DataType::Float64, move |rows| Arc::new(Float64Array::from_iter(rows.iter().map(get))))
    }

    pub(super) fn boolean(self, name: &str, get: fn(&Row) -> Option<bool>) -> Self {
        self.with(name, DataType::Boolean, move |rows| Arc::new(BooleanArray::from_iter(rows.iter().map(get))))
    }

    pub(super) fn time(self, name: &str, get: fn(&Row) -> Option<Timestamp>) -> Self {
        self.with(name, time_type(), move |rows| {
            let times = rows.iter().map(|row| get(row).map(Timestamp::micros));
            Arc::new(TimestampMicrosecondArray::from_iter(times).with_data_type(time_type()))
        })
    }

    /// A list of names, such as a stack.
    pub(super) fn names(self, name: &str, get: fn(&Row) -> Vec<&str>) -> Self {
        self.with(name, names_type(), move |rows| names_array(rows.iter().map(get)))
    }

    /// `service, release, host, instance`
    pub(super) fn process(self, get: fn(&Row) -> &Labels) -> Self {
        Labels::COLUMNS.into_iter().fold(self, |columns, name| columns.text(name, move |row| Some(get(row).get(name))))
    }

    pub(super) fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.0.iter().map(|(field, _)| field.clone()).collect::<Vec<_>>()))
    }

    pub(super) fn batch(&self, rows: &[Row]) -> Result<RecordBatch, ArrowError> {
        RecordBatch::try_new(self.schema(), self.0.iter().map(|(_, fill)| fill(rows)).collect())
    }
}
