//! Describes a flat table once, and derives both its schema and its rows from that.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;

use super::columns;
use crate::{Profile, Stack};

pub(super) trait FlatTable {
    fn fields(&self) -> Vec<Field>;
    fn rows_of(&self, profile: &Profile) -> Result<Option<RecordBatch>, ArrowError>;
}

type Fill<Row> = Box<dyn Fn(&Profile, &[Row]) -> ArrayRef>;

/// The common columns, then one for each call that follows [`Flat::new`].
pub(super) struct Flat<Row> {
    rows: fn(&Profile) -> &[Row],
    offset_micros: fn(&Row) -> i64,
    columns: Vec<(Field, Fill<Row>)>,
}

impl<Row: 'static> Flat<Row> {
    pub(super) fn new(rows: fn(&Profile) -> &[Row]) -> Self {
        Self { rows, offset_micros: |_| 0, columns: Vec::new() }
    }

    /// For rows that have a time of their own, counted from the profile's.
    pub(super) fn timed(self, offset_micros: fn(&Row) -> i64) -> Self {
        Self { offset_micros, ..self }
    }

    fn with(mut self, name: &str, kind: DataType, fill: impl Fn(&Profile, &[Row]) -> ArrayRef + 'static) -> Self {
        self.columns.push((Field::new(name, kind, true), Box::new(fill)));
        self
    }

    pub(super) fn profile_id(self, name: &str) -> Self {
        self.with(name, DataType::Utf8, |profile, rows| {
            columns::text_array(repeat_n(profile.id.to_string(), rows.len()))
        })
    }

    pub(super) fn text(self, name: &str, get: fn(&Row) -> Option<&str>) -> Self {
        self.with(name, DataType::Utf8, move |_, rows| Arc::new(rows.iter().map(get).collect::<StringArray>()))
    }

    pub(super) fn integer(self, name: &str, get: fn(&Row) -> Option<i64>) -> Self {
        self.with(name, DataType::Int64, move |_, rows| Arc::new(rows.iter().map(get).collect::<Int64Array>()))
    }

    pub(super) fn double(self, name: &str, get: fn(&Row) -> Option<f64>) -> Self {
        self.with(name, DataType::Float64, move |_, rows| Arc::new(rows.iter().map(get).collect::<Float64Array>()))
    }

    pub(super) fn boolean(self, name: &str, get: fn(&Row) -> Option<bool>) -> Self {
        self.with(name, DataType::Boolean, move |_, rows| Arc::new(rows.iter().map(get).collect::<BooleanArray>()))
    }

    pub(super) fn stack(self, name: &str, get: fn(&Row) -> &Stack) -> Self {
        self.with(name, columns::names_type(), move |_, rows| {
            columns::names_array(rows.iter().map(|row| get(row).names()))
        })
    }
}

impl<Row> FlatTable for Flat<Row> {
    fn fields(&self) -> Vec<Field> {
        columns::common_fields().into_iter().chain(self.columns.iter().map(|(field, _)| field.clone())).collect()
    }

    fn rows_of(&self, profile: &Profile) -> Result<Option<RecordBatch>, ArrowError> {
        let rows = (self.rows)(profile);
        if rows.is_empty() {
            return Ok(None);
        }
        let times = rows.iter().map(|row| profile.time.plus_micros((self.offset_micros)(row)));
        let mut arrays = vec![columns::time_array(times)];
        arrays.extend(columns::label_arrays(repeat_n(&profile.labels, rows.len()))?);
        arrays.extend(self.columns.iter().map(|(_, fill)| fill(profile, rows)));
        RecordBatch::try_new(Arc::new(Schema::new(self.fields())), arrays).map(Some)
    }
}
