//! Row groups of the tables that folds read. They are small and hold one process's rows together, so a reader that wants
//! some processes, some times or only a first row decodes little else.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{concat_batches, interleave_record_batch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::statistics::Statistics;
use tepui_schemas::columns::{LabelColumns, TIME};
use tepui_schemas::tables::{AnyColumn, Projection, TableRole};
use tepui_schemas::{Key, Labels, Matcher, Selector, Table, TimeRange, Timestamp};

use super::parquet::conform;
use crate::{BlockMeta, Store, StoreError};

/// Opening a group has a fixed cost for each column, and a reader of a few rows decodes half a group on average.
pub(super) const GROUP_ROWS: usize = 64 * 1024;
/// Few enough that their columns stay in the processor's cache while they are used.
const CACHED_ROWS: usize = 4 * 1024;

/// Whether each batch that is encoded for the table becomes one row group.
pub(super) fn is_grouped_by_builder(table: Table) -> bool {
    table.role() == TableRole::Evidence || matches!(table, Table::LabelledSamples | Table::LabelHashes)
}

/// The batches to encode. Those of a flat table of evidence are sorted by process, and each process's keep their order.
pub(super) fn arrange(table: Table, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, ArrowError> {
    if table.role() != TableRole::Evidence || Table::OF_DUMPS.contains(&table) {
        return Ok(batches);
    }
    let mut processes = BTreeMap::<(&str, Labels), Vec<(usize, Range<usize>)>>::new();
    for (number, batch) in batches.iter().enumerate() {
        let labels = LabelColumns::of(batch)?;
        for run in labels.runs() {
            let process = (labels.get(run.start, "service"), labels.labels(run.start));
            processes.entry(process).or_default().push((number, run));
        }
    }
    let mut rows = processes.into_values().flatten().flat_map(|(number, run)| run.map(move |row| (number, row)));
    let (sources, mut groups): (Vec<&RecordBatch>, _) = (batches.iter().collect(), Vec::new());
    loop {
        let group: Vec<(usize, usize)> = rows.by_ref().take(GROUP_ROWS).collect();
        if group.is_empty() {
            return Ok(groups);
        }
        groups.push(interleave_record_batch(&sources, &group)?);
    }
}

/// One file of a block, fetched and verified, from which some columns are decoded a row group at a time. Decoding takes
/// CPU, so keep it off an async worker.
#[derive(Debug)]
pub struct RowGroups {
    path: String,
    bytes: Bytes,
    metadata: ArrowReaderMetadata,
    schema: SchemaRef,
    /// The rows of each group, counted from the file's first.
    rows: Vec<Range<usize>>,
    open: Option<OpenGroup>,
}

/// Where [`RowGroups::slice`] stands.
struct OpenGroup {
    group: usize,
    /// The number in the file of the batch's first row.
    start: usize,
    batch: RecordBatch,
    rest: Box<dyn Iterator<Item = Result<RecordBatch, StoreError>> + Send>,
}

impl std::fmt::Debug for OpenGroup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "at row {}", self.start)
    }
}

impl Store {
    /// The file of a flat table, or of `lock_waits`, in a block that has one.
    pub async fn read_groups(&self, block: &BlockMeta, projection: &Projection) -> Result<RowGroups, StoreError> {
        let bytes = self.read_file(block, projection.table).await?;
        RowGroups::open(block.path(projection.table), bytes, projection.schema.clone())
    }
}

impl RowGroups {
    pub(super) fn open(path: String, bytes: Bytes, schema: SchemaRef) -> Result<Self, StoreError> {
        let metadata = load_metadata(&bytes, &schema).map_err(|cause| StoreError::damaged(&path, cause))?;
        let mut rows: Vec<Range<usize>> = Vec::new();
        for group in metadata.metadata().row_groups() {
            let start = rows.last().map_or(0, |before| before.end);
            rows.push(start..start.saturating_add(group.num_rows() as usize));
        }
        Ok(Self { path, bytes, metadata, schema, rows, open: None })
    }

    /// The groups that may have a row with the selector's labels within `range`.
    pub fn matching(&self, selector: &Selector, range: TimeRange) -> Vec<usize> {
        let may_match = |group: &usize| {
            self.times(*group).is_none_or(|times| times.overlaps(range))
                && selector.matchers().iter().all(|matcher| self.may_match(*group, matcher))
        };
        (0..self.rows.len()).filter(may_match).collect()
    }

    fn statistics(&self, group: usize, name: &str) -> Option<&Statistics> {
        let columns = self.metadata.metadata().row_group(group).columns();
        columns.iter().find(|column| column.column_path().parts() == [name])?.statistics()
    }

    /// False only if none of the group's rows has `text` in the column `name`.
    pub(super) fn may_have_text(&self, group: usize, name: &str, text: &str) -> bool {
        let bounds = self.statistics(group, name).and_then(|it| it.min_bytes_opt().zip(it.max_bytes_opt()));
        bounds.is_none_or(|(least, most)| (least..=most).contains(&text.as_bytes()))
    }

    /// The groups that may have one of `numbers` in the column `name`.
    pub(super) fn with_any_number(&self, name: &str, numbers: &[i64]) -> Vec<usize> {
        let may_have = |group: &usize| {
            let Some(Statistics::Int64(stored)) = self.statistics(*group, name) else { return true };
            let bounds = stored.min_opt().zip(stored.max_opt());
            bounds.is_none_or(|(least, most)| numbers.iter().any(|number| (least..=most).contains(&number)))
        };
        (0..self.rows.len()).filter(may_have).collect()
    }

    fn times(&self, group: usize) -> Option<TimeRange> {
        let Statistics::Int64(micros) = self.statistics(group, TIME.name())? else { return None };
        let at = |micros: &i64| TimeRange::at(Timestamp::from_micros(*micros));
        Some(at(micros.min_opt()?).span(at(micros.max_opt()?)))
    }

    fn may_match(&self, group: usize, matcher: &Matcher) -> bool {
        let Key::Label(name) = matcher.key() else { return true };
        let statistics = self.statistics(group, name).filter(|_| Labels::COLUMNS.contains(&name.as_str()));
        let Some((least, most)) = statistics.and_then(|it| it.min_bytes_opt().zip(it.max_bytes_opt())) else {
            return true;
        };
        match (matcher.equals(), str::from_utf8(least)) {
            (Some(value), _) => (least..=most).contains(&value.as_bytes()),
            (None, Ok(only)) if least == most => matcher.matches(only),
            (None, _) => true,
        }
    }

    /// One group's rows. A column that the file lacks, because an earlier version wrote it, is all nulls.
    pub fn batches(
        &self,
        group: usize,
        batch_rows: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch, StoreError>> + Send + use<>, StoreError> {
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.bytes.clone(), self.metadata.clone());
        let rows = self.rows[group].len() as u64;
        let has_values =
            |name: &&String| self.statistics(group, name).and_then(Statistics::null_count_opt) != Some(rows);
        let names = self.schema.fields().iter().map(|field| field.name()).filter(has_values);
        let wanted = names.filter_map(|name| builder.schema().index_of(name).ok());
        let columns = ProjectionMask::roots(builder.parquet_schema(), wanted);
        let reader = builder.with_projection(columns).with_row_groups(vec![group]).with_batch_size(batch_rows).build();
        let reader = reader.map_err(|cause| self.damaged(cause))?;
        let (path, schema) = (self.path.clone(), self.schema.clone());
        Ok(reader.map(move |batch| {
            batch.and_then(|batch| conform(&batch, &schema)).map_err(|cause| StoreError::damaged(&path, cause))
        }))
    }

    /// Some rows of one group. Calls that go forward through the file decode each row once.
    pub fn slice(&mut self, rows: Range<usize>) -> Result<RecordBatch, StoreError> {
        let group = self.rows.partition_point(|group| group.end <= rows.start);
        let Some(own) = self.rows.get(group).filter(|own| rows.end <= own.end).cloned() else {
            return Err(self.damaged(format!("none of its row groups has the rows {rows:?}")));
        };
        let mut open = match self.open.take() {
            Some(open) if open.group == group && open.start <= rows.start => open,
            _ => {
                let (rest, batch) = (self.batches(group, CACHED_ROWS)?, RecordBatch::new_empty(self.schema.clone()));
                OpenGroup { group, start: own.start, batch, rest: Box::new(rest) }
            }
        };
        let mut pieces = Vec::new();
        loop {
            let (from, end) = (rows.start.max(open.start), open.start + open.batch.num_rows());
            if from < end {
                pieces.push(open.batch.slice(from - open.start, rows.end.min(end) - from));
            }
            if rows.end <= end {
                break;
            }
            let next = open.rest.next().ok_or_else(|| self.damaged("a row group has fewer rows than it states"))?;
            (open.start, open.batch) = (end, next?);
        }
        self.open = Some(open);
        match <[RecordBatch; 1]>::try_from(pieces) {
            Ok([only]) => Ok(only),
            Err(pieces) => concat_batches(&self.schema, &pieces).map_err(|cause| self.damaged(cause)),
        }
    }

    /// One group as one batch.
    pub fn whole(&self, group: usize) -> Result<RecordBatch, StoreError> {
        let rows = self.rows[group].len();
        let batches: Vec<RecordBatch> = self.batches(group, rows)?.collect::<Result<_, _>>()?;
        let whole = concat_batches(&self.schema, &batches).map_err(|cause| self.damaged(cause))?;
        if whole.num_rows() != rows {
            return Err(self.damaged(format!("a row group has {} rows, not {rows}", whole.num_rows())));
        }
        Ok(whole)
    }

    pub(super) fn damaged(&self, cause: impl ToString) -> StoreError {
        StoreError::damaged(&self.path, cause)
    }
}

/// Has the reader leave coded the columns that `wanted` has as dictionaries.
fn load_metadata(bytes: &Bytes, wanted: &Schema) -> Result<ArrowReaderMetadata, ArrowError> {
    let plain = ArrowReaderMetadata::load(bytes, ArrowReaderOptions::new())?;
    let as_wanted = |stored: &FieldRef| match wanted.field_with_name(stored.name()).map(Field::data_type) {
        Ok(coded @ DataType::Dictionary(..)) => Field::clone(stored).with_data_type(coded.clone()),
        _ => Field::clone(stored),
    };
    let schema = Schema::new(plain.schema().fields().iter().map(as_wanted).collect::<Vec<_>>());
    Ok(ArrowReaderMetadata::try_new(plain.metadata().clone(), ArrowReaderOptions::new().with_schema(Arc::new(schema)))?)
}
