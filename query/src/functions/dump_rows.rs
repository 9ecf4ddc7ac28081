//! Reads the rows of `threads` and `lock_waits` back into whole dumps.

use arrow::array::RecordBatch;
use foldhash::{HashMap, HashSet};
use tepui_analysis::locks::DumpName;
use tepui_schemas::columns::{LabelColumns, TIME};
use tepui_schemas::tables::{Projection, RowDecoder, StoredColumn, lock_waits, threads};
use tepui_schemas::{Key, LockWait, Selector, Table, Thread, Timestamp};

use super::dump_order::DumpList;
use crate::QueryError;
use crate::context::QueryContext;
use crate::scan::picks_threads;

const BYTES_PER_ROW: usize = 512;
const BYTES_PER_LISTED_DUMP: usize = 256;

#[derive(Debug)]
pub(super) struct Dump<Row> {
    pub(super) name: DumpName,
    pub(super) rows: Vec<Row>,
}

/// Each run of rows that are of one dump, with its length. A dump may come in several runs.
fn runs(batch: &RecordBatch, dump_id: StoredColumn<String>) -> Result<Vec<(DumpName, usize)>, QueryError> {
    let (labels, ids, times) = (LabelColumns::of(batch)?, dump_id.of(batch)?, TIME.of(batch)?);
    let (mut runs, mut start) = (Vec::new(), 0);
    while start < batch.num_rows() {
        let length = (start..batch.num_rows()).take_while(|&row| ids.value(row) == ids.value(start)).count();
        let time = Timestamp::from_micros(times.value(start));
        runs.push((DumpName { id: ids.value(start).into(), time, labels: labels.labels(start) }, length));
        start += length;
    }
    Ok(runs)
}

async fn each_run<Row: Default>(
    context: &QueryContext,
    (table, dump_id, mut decoder): (Table, StoredColumn<String>, RowDecoder<Row>),
    selector: &Selector,
    mut take: impl FnMut(&DumpName, Vec<Row>) -> Result<(), QueryError>,
) -> Result<(), QueryError> {
    let split = |batch: RecordBatch| {
        let mut rows = decoder.decode(&batch)?.into_iter();
        for (name, length) in runs(&batch, dump_id)? {
            take(&name, rows.by_ref().take(length).collect())?;
        }
        Ok(())
    };
    context.each_batch(table, selector, split).await
}

/// Oldest first. A dump that was stored in parts comes back whole.
pub(super) async fn lock_waits(context: &QueryContext, selector: &Selector) -> Result<Vec<Dump<LockWait>>, QueryError> {
    let mut dumps: Vec<Dump<LockWait>> = Vec::new();
    let mut positions: HashMap<String, usize> = HashMap::default();
    each_run(context, (Table::LockWaits, lock_waits::DUMP_ID, lock_waits::decoder()), selector, |name, rows| {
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

/// Streams every thread of the dumps with the selector's labels and times. A dump may come in several parts.
pub(super) async fn each_thread(
    context: &QueryContext,
    selector: &Selector,
    take: impl FnMut(&DumpName, Vec<Thread>) -> Result<(), QueryError>,
) -> Result<(), QueryError> {
    each_run(context, (Table::Threads, threads::DUMP_ID, threads::decoder()), selector, take).await
}

/// Streams whole dumps, each process's oldest first, with only the threads that the selector picks.
pub(super) async fn each_dump(
    context: &QueryContext,
    selector: &Selector,
    mut take: impl FnMut(Dump<Thread>) -> Result<(), QueryError>,
) -> Result<(), QueryError> {
    let mut list = DumpList::default();
    let add_to_list = |batch: RecordBatch| {
        for (name, length) in runs(&batch, threads::DUMP_ID)? {
            if list.add(name, length) {
                context.reserve(BYTES_PER_LISTED_DUMP)?;
            }
        }
        Ok(())
    };
    context.each_batch(Projection::new(Table::Threads, &[&threads::DUMP_ID]), selector, add_to_list).await?;

    let (mut order, mut reserve_rows) = (list.into_order(), context.peak_reserver(BYTES_PER_ROW));
    each_thread(context, selector, |name, threads| {
        for mut dump in order.add(name, threads) {
            dump.rows.retain(|thread| picks(selector, thread));
            take(dump)?;
        }
        reserve_rows(order.held_rows())
    })
    .await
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
        if !picks_threads(selector) {
            return Ok(Self(None));
        }
        let mut picked: HashMap<String, HashSet<i64>> = HashMap::default();
        each_thread(context, selector, |name, mut threads| {
            threads.retain(|thread| picks(selector, thread));
            picked.entry(name.id.clone()).or_default().extend(threads.iter().map(|thread| thread.id));
            context.reserve(BYTES_PER_LISTED_DUMP + 2 * threads.len() * size_of::<i64>())
        })
        .await?;
        Ok(Self(Some(picked)))
    }

    pub(super) fn has(&self, dump_id: &str, thread: Option<i64>) -> bool {
        self.0.as_ref().is_none_or(|dumps| dumps.get(dump_id).zip(thread).is_some_and(|(ids, id)| ids.contains(&id)))
    }
}
