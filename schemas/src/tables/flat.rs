//! Declares a flat table once, and derives its schema, its writer and its reader from that.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;

use super::column::{FieldValue, StoredColumn};
use super::{AnyColumn, Table, columns};
use crate::{Profile, TimeRange, Timestamp};

/// Declares the module that is a flat table's spec. The table has the common columns, then those listed.
///
/// - `rows` finds the table's rows in a profile.
/// - `offset`, if given, is the field with a row's own time, in microseconds from the profile's.
/// - `event_id`, if given, is the column for [`Table::event_id`].
/// - `NAME "name": Type => field,` is a column that is written from that field of the row, and read back into it.
/// - `NAME "name": Type = |profile, row| value,` is a column that is computed when it is written.
///
/// The module has a [`StoredColumn`] constant for each column, and `decode()`.
macro_rules! flat_table {
    (
        $(#[$doc:meta])*
        pub mod $module:ident {
            role: $role:ident,
            rows: $row:ty = $rows:expr,
            $(offset: $offset:ident,)?
            $(event_id: $event_id:ident,)?
            columns {
                $(
                    $(#[$column_doc:meta])*
                    $constant:ident $name:literal: $value:ty $(=> $field:ident)? $(= $compute:expr)?,
                )+
            }
        }
    ) => {
        $(#[$doc])*
        pub mod $module {
            use super::*;
            use crate::tables::column::{StoredColumn, ColumnType};
            use crate::tables::flat::{self, Flat, FlatColumn};
            use crate::tables::{TableRole, TableSpec};

            $($(#[$column_doc])* pub const $constant: StoredColumn<$value> = StoredColumn::new($name);)+

            const FLAT: Flat<$row> = Flat {
                rows: $rows,
                offset_micros: |_row| 0 $(+ _row.$offset)?,
                event_ids: &[$($event_id)?],
                columns: &[$(FlatColumn {
                    name: $name,
                    data_type: <$value>::data_type,
                    $(
                        write: |rows| flat::write_field::<$row, $value>(rows, |row| &row.$field),
                        read: Some(|batch, rows| {
                            flat::read_field($constant, batch, rows.iter_mut().map(|row| &mut row.$field))
                        }),
                    )?
                    $(
                        write: |rows| flat::write_computed::<$row, $value>(rows, $compute),
                        read: None,
                    )?
                }),+],
            };

            pub(in crate::tables) const SPEC: TableSpec =
                TableSpec { role: TableRole::$role, fields: || FLAT.fields(), source: Some(&FLAT) };

            /// Reads rows back into the model. A field keeps its default if the batch was read without its column.
            pub fn decode(batch: &arrow::array::RecordBatch) -> Result<Vec<$row>, arrow::error::ArrowError> {
                FLAT.decode(batch)
            }
        }
    };
}

pub(super) use flat_table;

/// Rows that are being written, each beside its profile.
type RowsToWrite<'a, Row> = [(&'a Profile, &'a Row)];
type ReadColumn<Row> = fn(&RecordBatch, &mut [Row]) -> Result<(), ArrowError>;

pub(super) struct Flat<Row: 'static> {
    pub(super) rows: fn(&Profile) -> &[Row],
    pub(super) offset_micros: fn(&Row) -> i64,
    /// None or one.
    pub(super) event_ids: &'static [StoredColumn<Option<i64>>],
    pub(super) columns: &'static [FlatColumn<Row>],
}

pub(super) struct FlatColumn<Row> {
    pub(super) name: &'static str,
    pub(super) data_type: fn() -> DataType,
    pub(super) write: fn(&RowsToWrite<Row>) -> ArrayRef,
    pub(super) read: Option<ReadColumn<Row>>,
}

pub(super) fn write_field<Row, Value: FieldValue>(rows: &RowsToWrite<Row>, field: fn(&Row) -> &Value) -> ArrayRef {
    Value::write(rows.iter().map(|(_, row)| field(row)))
}

pub(super) fn write_computed<Row, Value: FieldValue>(
    rows: &RowsToWrite<Row>,
    compute: fn(&Profile, &Row) -> Value,
) -> ArrayRef {
    let values: Vec<Value> = rows.iter().map(|(profile, row)| compute(profile, row)).collect();
    Value::write(values.iter())
}

pub(super) fn read_field<'a, Value: FieldValue>(
    column: StoredColumn<Value>,
    batch: &RecordBatch,
    fields: impl Iterator<Item = &'a mut Value>,
) -> Result<(), ArrowError> {
    let array = column.of(batch)?;
    for (row, field) in fields.enumerate() {
        *field = Value::read(array, row);
    }
    Ok(())
}

impl<Row> Flat<Row> {
    /// A table's own columns may all be null, so that a column can be added that older files lack.
    pub(super) fn fields(&self) -> Vec<Field> {
        let own = self.columns.iter().map(|column| Field::new(column.name, (column.data_type)(), true));
        columns::common_fields().into_iter().chain(own).collect()
    }

    fn time_of(&self, profile: &Profile, row: &Row) -> Timestamp {
        profile.time.plus_micros((self.offset_micros)(row))
    }
}

/// A [`Flat`] of any type of row.
pub(super) trait ProfileRows {
    fn batch(&self, profiles: &[&Profile]) -> Result<Option<RecordBatch>, ArrowError>;
    fn count(&self, profile: &Profile) -> usize;
    fn range(&self, profile: &Profile) -> TimeRange;
    fn event_id(&self) -> Option<StoredColumn<Option<i64>>>;
}

impl<Row> ProfileRows for Flat<Row> {
    fn batch(&self, profiles: &[&Profile]) -> Result<Option<RecordBatch>, ArrowError> {
        let rows = profiles.iter().flat_map(|&profile| (self.rows)(profile).iter().map(move |row| (profile, row)));
        let rows: Vec<_> = rows.collect();
        if rows.is_empty() {
            return Ok(None);
        }
        let mut arrays = vec![columns::time_array(rows.iter().map(|(profile, row)| self.time_of(profile, row)))];
        arrays.extend(columns::label_arrays(rows.iter().map(|(profile, _)| &profile.labels))?);
        arrays.extend(self.columns.iter().map(|column| (column.write)(&rows)));
        RecordBatch::try_new(Arc::new(Schema::new(self.fields())), arrays).map(Some)
    }

    fn count(&self, profile: &Profile) -> usize {
        (self.rows)(profile).len()
    }

    fn range(&self, profile: &Profile) -> TimeRange {
        let times = (self.rows)(profile).iter().map(|row| TimeRange::at(self.time_of(profile, row)));
        times.fold(TimeRange::at(profile.time), TimeRange::span)
    }

    fn event_id(&self) -> Option<StoredColumn<Option<i64>>> {
        self.event_ids.first().copied()
    }
}

impl<Row: Default> Flat<Row> {
    pub(super) fn decode(&self, batch: &RecordBatch) -> Result<Vec<Row>, ArrowError> {
        let mut rows: Vec<Row> = std::iter::repeat_with(Row::default).take(batch.num_rows()).collect();
        for column in self.columns.iter().filter(|column| batch.column_by_name(column.name).is_some()) {
            if let Some(read) = column.read {
                read(batch, &mut rows)?;
            }
        }
        Ok(rows)
    }
}

/// The stored columns of a table that a reader asks for. The others are never decoded.
#[derive(Clone, Debug)]
pub struct Projection {
    pub table: Table,
    pub schema: SchemaRef,
}

impl Projection {
    /// The common columns, and `own`.
    pub fn new(table: Table, own: &[&dyn AnyColumn]) -> Self {
        Self { table, schema: Arc::new(Schema::new(columns::common_fields())) }.with(own)
    }

    /// No column but `own`.
    pub fn only(table: Table, own: &[&dyn AnyColumn]) -> Self {
        Self { table, schema: Arc::new(Schema::empty()) }.with(own)
    }

    /// Has each column of text read as [`CodedTexts`](super::CodedTexts).
    pub fn coded(self) -> Self {
        let code = |field: &FieldRef| match field.data_type() {
            DataType::Utf8 => Field::new_dictionary(field.name(), DataType::Int32, DataType::Utf8, field.is_nullable()),
            _ => Field::clone(field),
        };
        let fields: Vec<Field> = self.schema.fields().iter().map(code).collect();
        Self { table: self.table, schema: Arc::new(Schema::new(fields)) }
    }

    /// Appends those of `more` that it lacks.
    pub fn with(self, more: &[&dyn AnyColumn]) -> Self {
        self.with_those(|field| more.iter().any(|column| column.name() == field.name()))
    }

    /// Appends those of the columns for time and labels that it lacks.
    pub fn with_common_columns(self) -> Self {
        let common = columns::common_fields();
        self.with_those(|field| common.contains(field))
    }

    /// Appends those stored columns that it lacks and that are wanted.
    pub fn with_those(self, is_wanted: impl Fn(&Field) -> bool) -> Self {
        let mut fields = self.schema.fields().to_vec();
        for field in self.table.stored_schema().fields() {
            if is_wanted(field) && self.schema.column_with_name(field.name()).is_none() {
                fields.push(field.clone());
            }
        }
        Self { table: self.table, schema: Arc::new(Schema::new(fields)) }
    }
}

/// Every column.
impl From<Table> for Projection {
    fn from(table: Table) -> Self {
        Self { table, schema: table.stored_schema() }
    }
}
