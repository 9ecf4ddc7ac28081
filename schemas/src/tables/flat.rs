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
    fn rows_of(&self, profiles: &[&Profile]) -> Result<Option<RecordBatch>, ArrowError>;
}

/// Makes a column from rows, each beside its profile.
type Fill<Row> = Box<dyn Fn(&[(&Profile, &Row)]) -> ArrayRef>;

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

    fn with(mut self, name: &str, kind: DataType, fill: impl Fn(&[(&Profile, &Row)]) -> ArrayRef + 'static) -> Self {
        self.columns.push((Field::new(name, kind, true), Box::new(fill)));
        self
    }

    pub(super) fn profile_id(self, name: &str) -> Self {
        self.with(name, DataType::Utf8, |rows| {
            let of_profiles = rows.chunk_by(|(a, _), (b, _)| a.id == b.id);
            columns::text_array(of_profiles.flat_map(|own| repeat_n(own[0].0.id.to_string(), own.len())))
        })
    }

    pub(super) fn text(self, name: &str, get: fn(&Row) -> Option<&str>) -> Self {
        self.with(name, DataType::Utf8, move |rows| {
            Arc::new(rows.iter().map(|(_, row)| get(row)).collect::<StringArray>())
        })
    }

    pub(super) fn integer(self, name: &str, get: fn(&Row) -> Option<i64>) -> Self {
        self.with(name, DataType::Int64, move |rows| {
            Arc::new(rows.iter().map(|(_, row)| get(row)).collect::<Int64Array>())
        })
    }

    pub(super) fn double(self, name: &str, get: fn(&Row) -> Option<f64>) -> Self {
        self.with(name, DataType::Float64, move |rows| {
            Arc::new(rows.iter().map(|(_, row)| get(row)).collect::<Float64Array>())
        })
    }

    pub(super) fn boolean(self, name: &str, get: fn(&Row) -> Option<bool>) -> Self {
        self.with(name, DataType::Boolean, move |rows| {
            Arc::new(rows.iter().map(|(_, row)| get(row)).collect::<BooleanArray>())
        })
    }

    pub(super) fn stack(self, name: &str, get: fn(&Row) -> &Stack) -> Self {
        self.with(name, columns::names_type(), move |rows| {
            columns::names_array(rows.iter().map(|(_, row)| get(row).names()))
        })
    }
}

impl<Row> FlatTable for Flat<Row> {
    fn fields(&self) -> Vec<Field> {
        columns::common_fields().into_iter().chain(self.columns.iter().map(|(field, _)| field.clone())).collect()
    }

    fn rows_of(&self, profiles: &[&Profile]) -> Result<Option<RecordBatch>, ArrowError> {
        let rows = profiles.iter().flat_map(|&profile| (self.rows)(profile).iter().map(move |row| (profile, row)));
        let rows: Vec<_> = rows.collect();
        if rows.is_empty() {
            return Ok(None);
        }
        let times = rows.iter().map(|(profile, row)| profile.time.plus_micros((self.offset_micros)(row)));
        let mut arrays = vec![columns::time_array(times)];
        arrays.extend(columns::label_arrays(rows.iter().map(|(profile, _)| &profile.labels))?);
        arrays.extend(self.columns.iter().map(|(_, fill)| fill(&rows)));
        RecordBatch::try_new(Arc::new(Schema::new(self.fields())), arrays).map(Some)
    }
}
