//! The table `threads` as SQL shows it. A thread's dump and its stack are looked up only for the columns that are asked for.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::{cast, concat_batches, take};
use arrow::datatypes::{FieldRef, SchemaRef};
use arrow::error::ArrowError;
use futures::{StreamExt, TryStreamExt, stream};
use tepui_schemas::columns::names_array;
use tepui_schemas::tables::threads::{DEPTH, IDLE, NAME, STACK};
use tepui_schemas::tables::{AnyColumn, Projection};
use tepui_schemas::{ProfileId, Stack, Table};
use tepui_store::{DumpColumns, DumpFile, DumpRows, StoreError, StoredDump, dump_batch};

use super::exec::BatchStream;
use super::reader::Reader;
use super::threads::{RULE_INPUTS, ThreadRules, picks_threads};
use crate::QueryError;

/// A batch takes whole dumps until it has this many threads, or this many bytes of frame names.
const BATCH_ROWS: usize = 4096;
const BATCH_NAME_BYTES: usize = 4 << 20;

impl Reader {
    pub(super) fn thread_table(&self, shown: SchemaRef, only: Option<ProfileId>) -> BatchStream {
        let shows = |column: &dyn AnyColumn| shown.column_with_name(column.name()).is_some();
        let is_picking = picks_threads(&self.selector);
        let (has_rules, shows_names) = (is_picking || shows(&IDLE), shows(&STACK));
        let stored = Projection::only(Table::Threads, if shows(&DEPTH) { &[&STACK] } else { &[] })
            .with_those(|field| shown.column_with_name(field.name()).is_some())
            .with(if has_rules { RULE_INPUTS } else { &[] })
            .with(if is_picking { &[&NAME] } else { &[] });
        // With no column of their own to show, threads are only counted, and `dumps` has the counts.
        let threads = (!stored.schema.fields().is_empty()).then(|| stored.coded());
        let reader = Self { blocks: Vec::new(), ..self.clone() };
        let of_file = move |file: DumpFile| {
            let mut is_selected = reader.dump_filter();
            let rules = has_rules.then(|| ThreadRules::new(reader.selector.clone(), &file));
            let name_bytes = vec![None; if shows_names { file.stacks.len() } else { 0 }];
            let mut batcher = Batcher { shown: shown.clone(), rules, name_bytes };
            let is_wanted = move |dump: &StoredDump| {
                dump.facts.threads() > 0 && only.is_none_or(|id| id == dump.id) && is_selected(dump)
            };
            let mut dumps = file.rows(is_wanted);
            stream::iter(std::iter::from_fn(move || batcher.next(&mut dumps).transpose()))
        };
        self.dump_files(self.blocks.clone(), DumpColumns { threads, waits: None }).map_ok(of_file).try_flatten().boxed()
    }
}

/// Makes batches of one block's threads.
struct Batcher {
    shown: SchemaRef,
    rules: Option<ThreadRules>,
    /// Of each stack that has been met. Empty unless names are shown.
    name_bytes: Vec<Option<usize>>,
}

impl Batcher {
    fn next(
        &mut self,
        dumps: &mut impl Iterator<Item = Result<DumpRows, StoreError>>,
    ) -> Result<Option<RecordBatch>, QueryError> {
        let (mut taken, mut rows, mut name_bytes) = (Vec::new(), 0, 0);
        while rows < BATCH_ROWS
            && name_bytes < BATCH_NAME_BYTES
            && let Some(dump) = dumps.next().transpose()?
        {
            rows += dump.dump.facts.threads();
            name_bytes += self.name_bytes(&dump)?;
            taken.push(dump);
        }
        Ok(if taken.is_empty() { None } else { Some(self.batch(&taken)?) })
    }

    fn name_bytes(&mut self, dump: &DumpRows) -> Result<usize, ArrowError> {
        if self.name_bytes.is_empty() {
            return Ok(0);
        }
        let bytes = |&number: &i32| {
            let measure = || dump.stacks[number as usize].names().map(|name| name.len() + size_of::<i32>()).sum();
            *self.name_bytes[number as usize].get_or_insert_with(measure)
        };
        Ok(STACK.of(&dump.threads)?.values().iter().map(bytes).sum())
    }

    fn batch(&mut self, all: &[DumpRows]) -> Result<RecordBatch, ArrowError> {
        let stored = concat_batches(all[0].threads.schema_ref(), all.iter().map(|rows| &rows.threads))?;
        let decided = self.rules.as_mut().map(|rules| rules.apply(stored.clone())).transpose()?;
        let (idle, picked) = decided.map(|it| (it.idle, it.picked)).unwrap_or_default();
        let dump_of_row = all.iter().zip(0..).flat_map(|(rows, at)| std::iter::repeat_n(at, rows.dump.facts.threads()));
        let is_picked = |(row, _): &(u32, u32)| picked.as_ref().is_none_or(|picked| picked[*row as usize]);
        let (rows, dump_of_row): (Vec<u32>, Vec<u32>) = (0..).zip(dump_of_row).filter(is_picked).unzip();
        let (rows, dump_of_row) = (UInt32Array::from(rows), UInt32Array::from(dump_of_row));

        let dumps = dump_batch(&Vec::from_iter(all.iter().map(|rows| rows.dump.clone())), 0)?;
        let stacks = || -> Result<Vec<&Stack>, ArrowError> {
            let numbers = STACK.of(&stored)?.values();
            Ok(rows.values().iter().map(|&row| &all[0].stacks[numbers[row as usize] as usize]).collect())
        };
        let column = |field: &FieldRef| -> Result<ArrayRef, ArrowError> {
            let name = field.name();
            if name == STACK.name() {
                Ok(names_array(stacks()?.into_iter().map(Stack::names)))
            } else if name == DEPTH.name() {
                Ok(Arc::new(Int64Array::from_iter_values(stacks()?.iter().map(|stack| stack.frames().len() as i64))))
            } else if name == IDLE.name() {
                Ok(Arc::new(BooleanArray::from_iter(rows.values().iter().map(|&row| idle[row as usize]))))
            } else if let Some(own) = stored.column_by_name(name) {
                cast(&take(own, &rows, None)?, field.data_type())
            } else {
                take(dumps.column(dumps.schema_ref().index_of(name)?), &dump_of_row, None)
            }
        };
        let columns = self.shown.fields().iter().map(column).collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        RecordBatch::try_new_with_options(self.shown.clone(), columns, &options)
    }
}
