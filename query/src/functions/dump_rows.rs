//! Reads the rows of `threads` and `lock_waits` back into whole dumps.

use arrow::array::RecordBatch;
use foldhash::{HashMap, HashSet};
use tepui_analysis::locks::DumpName;
use tepui_schemas::columns::{LabelColumns, TIME};
use tepui_schemas::tables::{RowDecoder, StoredColumn, lock_waits, threads};
use tepui_schemas::{Key, LockWait, Selector, Table, Thread, Timestamp};

use crate::QueryError;
use crate::context::QueryContext;

const BYTES_PER_ROW: usize = 512;

#[derive(Debug)]
pub(super) struct Dump<Row> {
    pub(super) name: DumpName,
    pub(super) rows: Vec<Row>,
}

/// A table whose rows belong to dumps.
struct DumpTable<Row: 'static> {
    table: Table,
    dump_id: StoredColumn<String>,
    decoder: RowDecoder<Row>,
}

/// Hands over each run of rows that are of one dump. A dump may come in several runs.
async fn each_run<Row: Default>(
    context: &QueryContext,
    DumpTable { table, dump_id, mut decoder }: DumpTable<Row>,
    selector: &Selector,
    mut take: impl FnMut(&DumpName, Vec<Row>) -> Result<(), QueryError>,
) -> Result<(), QueryError> {
    let split = |batch: RecordBatch| {
        let (labels, ids) = (LabelColumns::of(&batch)?, dump_id.of(&batch)?);
        let times = TIME.of(&batch)?;
        let (mut rows, mut start) = (decoder.decode(&batch)?.into_iter(), 0);
        while start < batch.num_rows() {
            let length = (start..batch.num_rows()).take_while(|&row| ids.value(row) == ids.value(start)).count();
            let time = Timestamp::from_micros(times.value(start));
            let name = DumpName { id: ids.value(start).into(), time, labels: labels.labels(start) };
            take(&name, rows.by_ref().take(length).collect())?;
            start += length;
        }
        Ok(())
    };
    context.each_batch(table, selector, split).await
}

/// Oldest first. A dump that was stored in parts comes back whole.
async fn dumps<Row: Default>(
    context: &QueryContext,
    table: DumpTable<Row>,
    selector: &Selector,
) -> Result<Vec<Dump<Row>>, QueryError> {
    let mut dumps: Vec<Dump<Row>> = Vec::new();
    let mut positions: HashMap<String, usize> = HashMap::default();
    each_run(context, table, selector, |name, rows| {
        context.reserve(rows.len() * BYTES_PER_ROW)?;
        let position = *positions.entry(name.id.clone()).or_insert(dumps.len());
        if position == dumps.len() {
            dumps.push(Dump { name: name.clone(), rows: Vec::new() });
        }
        dumps[position].rows.extend(rows);
        Ok(())
    })
    .await?;
    dumps.sort_by(|a, b| (a.name.time, &a.name.labels).cmp(&(b.name.time, &b.name.labels)));
    Ok(dumps)
}

pub(super) async fn lock_waits(context: &QueryContext, selector: &Selector) -> Result<Vec<Dump<LockWait>>, QueryError> {
    let table = DumpTable { table: Table::LockWaits, dump_id: lock_waits::DUMP_ID, decoder: lock_waits::decoder() };
    dumps(context, table, selector).await
}

fn thread_table() -> DumpTable<Thread> {
    DumpTable { table: Table::Threads, dump_id: threads::DUMP_ID, decoder: threads::decoder() }
}

/// Streams every thread of the dumps with the selector's labels and times.
pub(super) async fn each_thread(
    context: &QueryContext,
    selector: &Selector,
    take: impl FnMut(&DumpName, Vec<Thread>) -> Result<(), QueryError>,
) -> Result<(), QueryError> {
    each_run(context, thread_table(), selector, take).await
}

/// Only the threads that the selector picks.
pub(super) async fn threads(context: &QueryContext, selector: &Selector) -> Result<Vec<Dump<Thread>>, QueryError> {
    let mut found = dumps(context, thread_table(), selector).await?;
    for dump in &mut found {
        dump.rows.retain(|thread| picks(selector, thread));
    }
    Ok(found)
}

fn picks(selector: &Selector, thread: &Thread) -> bool {
    selector.accepts(&Key::Thread, &thread.name)
        && selector.accepts(&Key::State, thread.state.as_str())
        && selector.matches_idle(thread.idle)
        && selector.matches_stack(thread.stack.names())
}

/// The threads that a selector's `thread`, `state`, `idle` and `stack` pick, by dump; `None` for all of them.
pub(super) struct PickedThreads(Option<HashMap<String, HashSet<i64>>>);

impl PickedThreads {
    pub(super) async fn new(context: &QueryContext, selector: &Selector) -> Result<Self, QueryError> {
        if ![Key::Thread, Key::State, Key::Idle, Key::Stack].iter().any(|key| selector.mentions(key)) {
            return Ok(Self(None));
        }
        let ids = |dump: Dump<Thread>| (dump.name.id, dump.rows.iter().map(|thread| thread.id).collect());
        Ok(Self(Some(threads(context, selector).await?.into_iter().map(ids).collect())))
    }

    pub(super) fn has(&self, dump_id: &str, thread: Option<i64>) -> bool {
        self.0.as_ref().is_none_or(|dumps| dumps.get(dump_id).zip(thread).is_some_and(|(ids, id)| ids.contains(&id)))
    }
}
