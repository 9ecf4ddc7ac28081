//! The columns and Arrow types that tables share, with their builders and readers.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, ListBuilder, MapArray, MapBuilder, RecordBatch, StringArray, StringBuilder,
    TimestampMicrosecondArray,
};
use arrow::datatypes::{DataType, Field, TimeUnit};
use arrow::error::ArrowError;

use super::StoredColumn;
use crate::{Labels, Timestamp};

pub const TIME: StoredColumn<Timestamp> = StoredColumn::new("time");
pub const SERVICE: StoredColumn<String> = StoredColumn::new(Labels::COLUMNS[0]);
pub const RELEASE: StoredColumn<String> = StoredColumn::new(Labels::COLUMNS[1]);
pub const HOST: StoredColumn<String> = StoredColumn::new(Labels::COLUMNS[2]);
pub const INSTANCE: StoredColumn<String> = StoredColumn::new(Labels::COLUMNS[3]);
/// The labels that have no column of their own.
pub const LABELS: StoredColumn<Labels> = StoredColumn::new("labels");

const NAMED_LABELS: [StoredColumn<String>; Labels::COLUMNS.len()] = [SERVICE, RELEASE, HOST, INSTANCE];

const UTC: &str = "UTC";

pub fn time_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into()))
}

pub fn time_array(times: impl IntoIterator<Item = Timestamp>) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from_iter_values(times.into_iter().map(Timestamp::micros)).with_timezone(UTC))
}

pub fn text_array<Text: AsRef<str>>(texts: impl IntoIterator<Item = Text>) -> ArrayRef {
    let mut builder = StringBuilder::new();
    texts.into_iter().for_each(|text| builder.append_value(text));
    Arc::new(builder.finish())
}

/// A list of names.
pub fn names_type() -> DataType {
    DataType::new_list(DataType::Utf8, true)
}

pub fn names_array<'a>(rows: impl IntoIterator<Item = impl IntoIterator<Item = &'a str>>) -> ArrayRef {
    let mut builder = ListBuilder::new(StringBuilder::new());
    rows.into_iter().for_each(|names| builder.append_value(names.into_iter().map(Some)));
    Arc::new(builder.finish())
}

/// The names in one row of a [`names_type`] column.
pub fn names_in(lists: &ListArray, row: usize) -> impl Iterator<Item = &str> + Clone {
    let (names, offsets) = (lists.values().as_string::<i32>(), lists.value_offsets());
    (offsets[row] as usize..offsets[row + 1] as usize).map(|position| names.value(position))
}

fn map_builder() -> MapBuilder<StringBuilder, StringBuilder> {
    MapBuilder::new(None, StringBuilder::new(), StringBuilder::new())
}

/// A map from text to text.
pub fn map_type() -> DataType {
    map_builder().finish().data_type().clone()
}

pub fn map_array<'a>(
    rows: impl IntoIterator<Item = impl IntoIterator<Item = (&'a str, &'a str)>>,
) -> Result<ArrayRef, ArrowError> {
    let mut builder = map_builder();
    for pairs in rows {
        for (name, value) in pairs {
            builder.keys().append_value(name);
            builder.values().append_value(value);
        }
        builder.append(true)?;
    }
    Ok(Arc::new(builder.finish()))
}

/// The pairs in one row of a [`map_type`] column.
pub fn map_pairs(map: &MapArray, row: usize) -> impl Iterator<Item = (&str, &str)> {
    let (names, values) = (map.keys().as_string::<i32>(), map.values().as_string::<i32>());
    let offsets = map.value_offsets();
    (offsets[row] as usize..offsets[row + 1] as usize).map(|entry| (names.value(entry), values.value(entry)))
}

/// `service, release, host, instance, labels`
pub fn label_fields() -> Vec<Field> {
    NAMED_LABELS.map(StoredColumn::field).into_iter().chain([LABELS.field()]).collect()
}

/// `time`, then [`label_fields`]: the columns that every SQL table starts with.
pub fn common_fields() -> Vec<Field> {
    [vec![TIME.field()], label_fields()].concat()
}

/// The columns of [`label_fields`].
pub fn label_arrays<'a>(rows: impl Iterator<Item = &'a Labels> + Clone) -> Result<Vec<ArrayRef>, ArrowError> {
    let columns = Labels::COLUMNS.map(|name| text_array(rows.clone().map(|labels| labels.get(name))));
    Ok(columns.into_iter().chain([map_array(rows.map(Labels::others))?]).collect())
}

/// Reads labels back from the columns of [`label_fields`].
pub struct LabelColumns<'a> {
    named: Vec<&'a StringArray>,
    others: &'a MapArray,
}

impl<'a> LabelColumns<'a> {
    pub fn of(batch: &'a RecordBatch) -> Result<Self, ArrowError> {
        let named = NAMED_LABELS.iter().map(|column| column.of(batch)).collect::<Result<_, _>>()?;
        Ok(Self { named, others: LABELS.of(batch)? })
    }

    /// The value of one label in one row, or `""`.
    pub fn get(&self, row: usize, name: &str) -> &'a str {
        match Labels::COLUMNS.iter().position(|column| *column == name) {
            Some(column) => self.named[column].value(row),
            None => map_pairs(self.others, row).find(|(key, _)| *key == name).map_or("", |(_, value)| value),
        }
    }

    pub fn pairs(&self, row: usize) -> impl Iterator<Item = (&'a str, &'a str)> {
        let named = Labels::COLUMNS.into_iter().zip(self.named.iter().map(move |column| column.value(row)));
        named.chain(map_pairs(self.others, row))
    }

    pub fn labels(&self, row: usize) -> Labels {
        self.pairs(row).collect()
    }

    /// Each stretch of rows with the same labels. Rows are stored by process, so work on labels is done once for each.
    pub fn runs(&self) -> Vec<Range<usize>> {
        let rows = self.others.len();
        let mut starts_run = vec![false; rows];
        for column in self.named.iter().filter(|column| !is_constant(column)) {
            (1..rows).for_each(|row| starts_run[row] |= column.value(row) != column.value(row - 1));
        }
        if !self.others.entries().is_empty() {
            let others = |row| map_pairs(self.others, row);
            (1..rows).for_each(|row| starts_run[row] = starts_run[row] || !others(row).eq(others(row - 1)));
        }
        let mut runs: Vec<Range<usize>> = Vec::new();
        for (row, is_start) in starts_run.into_iter().enumerate() {
            match runs.last_mut() {
                Some(run) if !is_start => run.end += 1,
                _ => runs.push(row..row + 1),
            }
        }
        runs
    }
}

/// Texts of one length are all the same if their bytes, end to end, equal themselves moved along by that length.
fn is_constant(texts: &StringArray) -> bool {
    let offsets = texts.value_offsets();
    let [first, second, .., last] = *offsets else { return true };
    let (length, bytes) = (second - first, &texts.value_data()[first as usize..last as usize]);
    offsets.windows(2).all(|pair| pair[1] - pair[0] == length)
        && bytes[length as usize..] == bytes[..bytes.len() - length as usize]
}
