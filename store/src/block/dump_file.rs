//! Reads a block's dumps back one at a time, as columns.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use tepui_schemas::tables::{AnyColumn, Projection, threads};
use tepui_schemas::{Stack, Table};

use super::dump_list::decode_dumps;
use super::{RowGroups, StoredDump, old_dumps};
use crate::{BlockMeta, Store, StoreError};

/// What to read beside the list of dumps. The default is only the list.
#[derive(Clone, Debug, Default)]
pub struct DumpColumns {
    pub threads: Option<Projection>,
    pub waits: Option<Projection>,
}

impl DumpColumns {
    pub fn all() -> Self {
        Self { threads: Some(Table::Threads.into()), waits: Some(Table::LockWaits.into()) }
    }

    fn has_stacks(&self) -> bool {
        self.threads.as_ref().is_some_and(|it| it.schema.column_with_name(threads::STACK.name()).is_some())
    }

    /// Roughly the memory that the block's [`DumpFile`] takes.
    pub fn bytes_in(&self, block: &BlockMeta) -> u64 {
        let size = |table: Table| match block.files.get(&table) {
            None => 0,
            Some(file) if block.has_old_dumps() || ![Table::Threads, Table::LockWaits].contains(&table) => {
                file.decoded_bytes
            }
            Some(file) => file.bytes,
        };
        let tables = [
            (Table::Dumps, true),
            (Table::Threads, self.threads.is_some() || block.has_old_dumps()),
            (Table::LockWaits, self.waits.is_some() || block.has_old_dumps()),
            (Table::Stacks, self.has_stacks()),
            (Table::Frames, self.has_stacks()),
        ];
        tables.into_iter().filter(|(_, is_read)| *is_read).map(|(table, _)| size(table)).sum()
    }
}

/// One dump, or one part of it. A table that was not asked for has no rows.
#[derive(Clone, Debug)]
pub struct DumpRows {
    pub dump: StoredDump,
    pub threads: RecordBatch,
    pub waits: RecordBatch,
    /// If the threads have the column `stack`, each of its numbers is an index into these.
    pub stacks: Arc<[Stack]>,
}

/// One block's dumps: listed, and with their rows fetched and verified but not yet decoded.
#[derive(Debug)]
pub struct DumpFile {
    /// By service, labels and time.
    pub dumps: Vec<StoredDump>,
    /// Empty unless the column `stack` was asked for.
    pub stacks: Arc<[Stack]>,
    threads: Cursor,
    waits: Cursor,
}

impl BlockMeta {
    pub fn has_dumps(&self) -> bool {
        Table::OF_DUMPS.iter().any(|table| self.files.contains_key(table))
    }
}

impl Store {
    /// The dumps of a block of any format version.
    pub async fn read_dumps(&self, block: &BlockMeta, columns: &DumpColumns) -> Result<DumpFile, StoreError> {
        let fetch = async |table, is_wanted: bool| match is_wanted && block.files.contains_key(&table) {
            true => self.read_file(block, table).await.map(Some),
            false => Ok(None),
        };
        let stacks = async { if columns.has_stacks() { self.read_stacks(block).await } else { Ok(Arc::default()) } };
        let (dumps, stacks, threads, waits) = if block.has_old_dumps() {
            old_dumps::convert(self, block).await?
        } else {
            tokio::try_join!(
                self.decode_table(block, Table::Dumps, decode_dumps),
                stacks,
                fetch(Table::Threads, columns.threads.is_some()),
                fetch(Table::LockWaits, columns.waits.is_some()),
            )?
        };
        let threads = Cursor::new(block, threads, columns.threads.as_ref())?;
        Ok(DumpFile { dumps, stacks, threads, waits: Cursor::new(block, waits, columns.waits.as_ref())? })
    }
}

impl DumpFile {
    /// The rows of each dump that `is_wanted`. A row group with none of them is not decoded. Decoding takes CPU, so keep
    /// it off an async worker.
    pub fn rows<Wanted: FnMut(&StoredDump) -> bool + Send>(
        self,
        mut is_wanted: Wanted,
    ) -> impl Iterator<Item = Result<DumpRows, StoreError>> + Send + use<Wanted> {
        let Self { dumps, stacks, mut threads, mut waits } = self;
        dumps.into_iter().filter_map(move |dump| {
            threads.advance(dump.facts.threads());
            waits.advance(dump.facts.lock_waits);
            is_wanted(&dump).then(|| {
                let rows = DumpRows { dump, threads: threads.rows()?, waits: waits.rows()?, stacks: stacks.clone() };
                threads.check_stacks(&rows).map(|()| rows)
            })
        })
    }
}

/// Stands at one dump's rows in one file.
#[derive(Debug)]
struct Cursor {
    /// `None` if the table was not asked for, or the block has no rows in it.
    file: Option<RowGroups>,
    at: std::ops::Range<usize>,
    no_rows: RecordBatch,
}

impl Cursor {
    fn new(block: &BlockMeta, bytes: Option<Bytes>, projection: Option<&Projection>) -> Result<Self, StoreError> {
        let open = |(bytes, it): (Bytes, &Projection)| RowGroups::open(block.path(it.table), bytes, it.schema.clone());
        let schema: SchemaRef = projection.map_or_else(|| Schema::empty().into(), |it| it.schema.clone());
        Ok(Self {
            file: bytes.zip(projection).map(open).transpose()?,
            at: 0..0,
            no_rows: RecordBatch::new_empty(schema),
        })
    }

    fn advance(&mut self, rows: usize) {
        self.at = self.at.end..self.at.end + rows;
    }

    fn rows(&mut self) -> Result<RecordBatch, StoreError> {
        match &mut self.file {
            Some(file) if !self.at.is_empty() => file.slice(self.at.clone()),
            _ => Ok(self.no_rows.clone()),
        }
    }

    fn check_stacks(&self, rows: &DumpRows) -> Result<(), StoreError> {
        let (Some(file), Ok(numbers)) = (&self.file, threads::STACK.of(&rows.threads)) else { return Ok(()) };
        match numbers.values().iter().map(|&number| number as u32).max() {
            Some(most) if most as usize >= rows.stacks.len() => {
                Err(file.damaged(format!("the block has no stack {most}")))
            }
            _ => Ok(()),
        }
    }
}
