//! Reads the rows of `threads` and `lock_waits` back into whole dumps.

use arrow::array::{
    Array, AsArray, BooleanArray, Float64Array, Int64Array, ListArray, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use arrow::error::ArrowError;
use foldhash::{HashMap, HashSet};
use tepui_analysis::locks::DumpName;
use tepui_schemas::columns::{LabelColumns, column};
use tepui_schemas::{Frame, Key, LockWait, Selector, Stack, Table, Thread, ThreadState, Timestamp};

use crate::QueryError;
use crate::context::QueryContext;

const BYTES_PER_ROW: usize = 512;

#[derive(Debug)]
pub(super) struct Dump<Row> {
    pub(super) name: DumpName,
    pub(super) rows: Vec<Row>,
}

/// Hands over each run of rows that are of one dump. A dump may come in several runs.
async fn each_run<Row>(
    context: &QueryContext,
    table: Table,
    selector: &Selector,
    mut decode: impl FnMut(&RecordBatch) -> Result<Vec<Row>, ArrowError>,
    mut take: impl FnMut(&DumpName, Vec<Row>) -> Result<(), QueryError>,
) -> Result<(), QueryError> {
    let split = |batch: RecordBatch| {
        let (labels, ids) = (LabelColumns::of(&batch)?, column::<StringArray>(&batch, "dump_id")?);
        let times = column::<TimestampMicrosecondArray>(&batch, "time")?;
        let (mut rows, mut start) = (decode(&batch)?.into_iter(), 0);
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
async fn dumps<Row>(
    context: &QueryContext,
    table: Table,
    selector: &Selector,
    decode: impl FnMut(&RecordBatch) -> Result<Vec<Row>, ArrowError>,
) -> Result<Vec<Dump<Row>>, QueryError> {
    let mut dumps: Vec<Dump<Row>> = Vec::new();
    let mut positions: HashMap<String, usize> = HashMap::default();
    each_run(context, table, selector, decode, |name, rows| {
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

fn text(column: &StringArray, row: usize) -> Option<String> {
    column.is_valid(row).then(|| column.value(row).into())
}

fn integer(column: &Int64Array, row: usize) -> Option<i64> {
    column.is_valid(row).then(|| column.value(row))
}

pub(super) async fn lock_waits(context: &QueryContext, selector: &Selector) -> Result<Vec<Dump<LockWait>>, QueryError> {
    dumps(context, Table::LockWaits, selector, |batch| {
        let texts = |name| column::<StringArray>(batch, name);
        let (waiters, waiter_sites) = (texts("waiter")?, texts("waiter_site")?);
        let (holders, holder_sites) = (texts("holder")?, texts("holder_site")?);
        let (waiter_ids, holder_ids) = (column(batch, "waiter_id")?, column(batch, "holder_id")?);
        let (ids, classes, kinds) = (texts("lock_id")?, texts("lock_class")?, texts("lock_kind")?);
        let wait = |row| LockWait {
            waiter: text(waiters, row),
            waiter_id: integer(waiter_ids, row),
            waiter_site: text(waiter_sites, row),
            holder: text(holders, row),
            holder_id: integer(holder_ids, row),
            holder_site: text(holder_sites, row),
            lock_id: ids.value(row).into(),
            lock_class: classes.value(row).into(),
            lock_kind: kinds.value(row).into(),
        };
        Ok((0..batch.num_rows()).map(wait).collect())
    })
    .await
}

/// Reads the fields that analyses use. Equal stacks are shared.
fn thread_decoder() -> impl FnMut(&RecordBatch) -> Result<Vec<Thread>, ArrowError> {
    let mut frames: HashMap<String, Frame> = HashMap::default();
    let mut stacks: HashSet<Stack> = HashSet::default();
    move |batch| {
        let (details, daemons) = (column::<StringArray>(batch, "detail")?, column::<BooleanArray>(batch, "daemon")?);
        let (names, states) = (column::<StringArray>(batch, "name")?, column::<StringArray>(batch, "state")?);
        let (ids, native_ids) = (column::<Int64Array>(batch, "thread_id")?, column(batch, "native_id")?);
        let (idle, lists) = (column::<BooleanArray>(batch, "idle")?, column::<ListArray>(batch, "stack")?);
        let (cpu, elapsed) =
            (column::<Float64Array>(batch, "cpu_seconds")?, column::<Float64Array>(batch, "elapsed_seconds")?);
        let thread = |row| {
            let frame = |name: &str| {
                frames
                    .get(name)
                    .cloned()
                    .unwrap_or_else(|| frames.entry(name.into()).or_insert(Frame::named(name)).clone())
            };
            let stack = Stack::new(lists.value(row).as_string::<i32>().iter().flatten().map(frame).collect());
            let stack = stacks.get(&stack).cloned().unwrap_or(stack);
            stacks.insert(stack.clone());
            Thread {
                id: ids.value(row),
                native_id: integer(native_ids, row),
                name: names.value(row).into(),
                state: ThreadState::parse(states.value(row)).unwrap_or_default(),
                detail: text(details, row),
                daemon: daemons.is_valid(row).then(|| daemons.value(row)),
                idle: idle.value(row),
                cpu_seconds: cpu.is_valid(row).then(|| cpu.value(row)),
                elapsed_seconds: elapsed.is_valid(row).then(|| elapsed.value(row)),
                stack,
                ..Thread::default()
            }
        };
        Ok((0..batch.num_rows()).map(thread).collect())
    }
}

/// Streams every thread of the dumps with the selector's labels and times.
pub(super) async fn each_thread(
    context: &QueryContext,
    selector: &Selector,
    take: impl FnMut(&DumpName, Vec<Thread>) -> Result<(), QueryError>,
) -> Result<(), QueryError> {
    each_run(context, Table::Threads, selector, thread_decoder(), take).await
}

/// Only the threads that the selector picks.
pub(super) async fn threads(context: &QueryContext, selector: &Selector) -> Result<Vec<Dump<Thread>>, QueryError> {
    let mut found = dumps(context, Table::Threads, selector, thread_decoder()).await?;
    found.iter_mut().for_each(|dump| dump.rows.retain(|thread| picks(selector, thread)));
    Ok(found)
}

fn picks(selector: &Selector, thread: &Thread) -> bool {
    selector.accepts(&Key::Thread, &thread.name)
        && selector.accepts(&Key::State, thread.state.as_str())
        && selector.accepts(&Key::Idle, if thread.idle { "true" } else { "false" })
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
