//! Converts the dumps of a block of format version 1, so that nothing else needs to know of that version.
//!
//! Such a block has no `dumps` file. It stores `threads` as SQL shows it, with each thread's labels and the names of its
//! frames, and a dump's format is only in `profiles`.

use std::sync::Arc;

use arrow::array::{Array, ArrayAccessor, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use tepui_schemas::columns::{LabelColumns, TIME, names_in};
use tepui_schemas::tables::{Projection, lock_waits, profiles, records, threads};
use tepui_schemas::{Frame, Part, Profile, ProfileId, Stack, Table, Thread, ThreadState, Timestamp};

use super::StoredDump;
use super::dump_list::{decode_dumps, parse_id};
use super::dump_tables::DumpTables;
use super::parquet::{self, Batches};
use super::row_groups::GROUP_ROWS;
use crate::{BlockMeta, Store, StoreError};

/// The list of dumps, their stacks, and the files of `threads` and `lock_waits` as they would be stored today.
type Converted = (Vec<StoredDump>, Arc<[Stack]>, Option<Bytes>, Option<Bytes>);

impl BlockMeta {
    /// Whether its dumps are stored as format version 1 stored them. Reading those is slow, so they are worth rewriting.
    pub fn has_old_dumps(&self) -> bool {
        self.has_dumps() && !self.files.contains_key(&Table::Dumps)
    }

    /// The schema to read one of its files with.
    pub(crate) fn schema_of(&self, table: Table) -> SchemaRef {
        if table == Table::Threads && self.has_old_dumps() { table.sql_schema() } else { table.stored_schema() }
    }
}

pub(super) async fn convert(store: &Store, block: &BlockMeta) -> Result<Converted, StoreError> {
    let read = |Projection { table, schema }| store.batches(block, table, schema);
    let (threads, waits, formats, parts) = tokio::try_join!(
        read(Projection { table: Table::Threads, schema: block.schema_of(Table::Threads) }),
        read(Table::LockWaits.into()),
        read(Projection::only(Table::Profiles, &[&profiles::PROFILE_ID, &profiles::FORMAT])),
        read(Projection::only(Table::Records, &[&records::PROFILE_ID, &records::PARTS])),
    )?;
    let convert = || {
        let mut conversion = Conversion::new(formats, parts)?;
        conversion.read_waits(waits)?;
        conversion.read_threads(threads)?;
        conversion.finish()
    };
    tokio::task::spawn_blocking(convert).await?.map_err(|cause| StoreError::damaged(&block.path(Table::Threads), cause))
}

#[derive(Default)]
struct Conversion {
    formats: HashMap<ProfileId, String>,
    in_parts: HashSet<ProfileId>,
    /// Dumps with their waits, until their threads come. Some have none.
    waiting: HashMap<ProfileId, Profile>,
    /// Dumps with their threads. More may come for the last.
    read: Vec<Profile>,
    threads_read: usize,
    frames: HashMap<String, Frame>,
    tables: DumpTables,
}

impl Conversion {
    fn new(formats: Batches, parts: Batches) -> Result<Self, ArrowError> {
        let mut conversion = Self::default();
        for batch in formats {
            let batch = batch?;
            let (ids, formats) = (profiles::PROFILE_ID.of(&batch)?, profiles::FORMAT.of(&batch)?);
            for row in 0..batch.num_rows() {
                conversion.formats.insert(parse_id(ids.value(row))?, formats.value(row).into());
            }
        }
        for batch in parts {
            let batch = batch?;
            let (ids, parts) = (records::PROFILE_ID.of(&batch)?, records::PARTS.of(&batch)?);
            for row in (0..batch.num_rows()).filter(|&row| parts.value(row) > 1) {
                conversion.in_parts.insert(parse_id(ids.value(row))?);
            }
        }
        Ok(conversion)
    }

    /// The dump that a row is of, with no rows yet.
    fn take_dump(&mut self, id: ProfileId, batch: &RecordBatch, row: usize) -> Result<Profile, ArrowError> {
        if let Some(dump) = self.waiting.remove(&id) {
            return Ok(dump);
        }
        Ok(Profile {
            id,
            part: Part { number: 0, of: if self.in_parts.contains(&id) { 2 } else { 1 } },
            time: Timestamp::from_micros(TIME.of(batch)?.value(row)),
            labels: LabelColumns::of(batch)?.labels(row),
            format: self.formats.get(&id).cloned().unwrap_or_default(),
            ..Profile::default()
        })
    }

    fn read_waits(&mut self, batches: Batches) -> Result<(), ArrowError> {
        for batch in batches {
            let batch = batch?;
            let ids = lock_waits::DUMP_ID.of(&batch)?;
            for (row, wait) in lock_waits::decode(&batch)?.into_iter().enumerate() {
                let mut dump = self.take_dump(parse_id(ids.value(row))?, &batch, row)?;
                dump.lock_waits.push(wait);
                self.waiting.insert(dump.id, dump);
            }
        }
        Ok(())
    }

    fn read_threads(&mut self, batches: Batches) -> Result<(), ArrowError> {
        for batch in batches {
            let batch = batch?;
            let ids = threads::DUMP_ID.of(&batch)?;
            for (row, thread) in self.threads(&batch)?.into_iter().enumerate() {
                let id = parse_id(ids.value(row))?;
                if self.read.last().is_none_or(|last| last.id != id) {
                    if self.threads_read >= GROUP_ROWS {
                        self.hand_over()?;
                    }
                    let dump = self.take_dump(id, &batch, row)?;
                    self.read.push(dump);
                }
                self.threads_read += 1;
                if let Some(dump) = self.read.last_mut() {
                    dump.threads.push(thread);
                }
            }
        }
        Ok(())
    }

    fn threads(&mut self, batch: &RecordBatch) -> Result<Vec<Thread>, ArrowError> {
        fn optional<Values: ArrayAccessor + Array>(values: Values, row: usize) -> Option<Values::Item> {
            values.is_valid(row).then(|| values.value(row))
        }
        let (ids, names, states) = (threads::THREAD_ID.of(batch)?, threads::NAME.of(batch)?, threads::STATE.of(batch)?);
        let (daemons, idle, stacks) =
            (threads::DAEMON.of(batch)?, threads::IDLE.of(batch)?, threads::STACK_NAMES.of(batch)?);
        let (native_ids, details) = (threads::NATIVE_ID.of(batch)?, threads::DETAIL.of(batch)?);
        let (cpu, ages) = (threads::CPU_SECONDS.of(batch)?, threads::ELAPSED_SECONDS.of(batch)?);
        let waits = threads::WAIT_SECONDS.of(batch)?;
        let thread = |row| Thread {
            id: ids.value(row),
            native_id: optional(native_ids, row),
            name: names.value(row).into(),
            state: ThreadState::parse(states.value(row)).unwrap_or_default(),
            detail: optional(details, row).map(String::from),
            daemon: optional(daemons, row),
            idle: idle.value(row),
            cpu_seconds: optional(cpu, row),
            elapsed_seconds: optional(ages, row),
            wait_seconds: optional(waits, row),
            stack: Stack::new(names_in(stacks, row).map(|name| self.frame(name)).collect()),
            ..Thread::default()
        };
        Ok((0..batch.num_rows()).map(thread).collect())
    }

    fn frame(&mut self, name: &str) -> Frame {
        match self.frames.get(name) {
            Some(known) => known.clone(),
            None => self.frames.entry(name.into()).or_insert(Frame::named(name)).clone(),
        }
    }

    fn hand_over(&mut self) -> Result<(), ArrowError> {
        self.threads_read = 0;
        self.tables.add_profiles(&std::mem::take(&mut self.read).iter().collect::<Vec<_>>())
    }

    fn finish(mut self) -> Result<Converted, ArrowError> {
        let mut only_waits: Vec<Profile> = std::mem::take(&mut self.waiting).into_values().collect();
        only_waits.sort_by_key(|dump| dump.id);
        self.read.extend(only_waits);
        self.hand_over()?;
        let stacks: Arc<[Stack]> = self.tables.stacks().into();
        let (mut dumps, mut threads, mut waits) = (Vec::new(), None, None);
        for (table, batches) in self.tables.finish(&Vec::from_iter(0..stacks.len() as i32))? {
            match table {
                Table::Dumps => dumps = decode_dumps(Box::new(batches.into_iter().map(Ok)))?,
                Table::Threads => threads = Some(parquet::encode(table, &batches)?),
                _ => waits = Some(parquet::encode(table, &batches)?),
            }
        }
        Ok((dumps, stacks, threads, waits))
    }
}
