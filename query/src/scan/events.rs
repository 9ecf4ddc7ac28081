//! Reads the tables about memory a process at a time.
//!
//! A log that grows or rotates is sent many times over, so its events are stored many times over, and copies may have
//! different times. Keeping one of each takes all of a process's events, which are spread over the blocks. So the labels
//! are read first, to learn which rows are whose. Then the processes are read in passes, each of as many as fit in a fixed
//! amount of memory. A block keeps a process's rows together, so a pass decodes few rows of the others.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, take_record_batch};
use arrow::error::ArrowError;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryReservation};
use foldhash::{HashMap, HashMapExt};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tepui_schemas::columns::{LabelColumns, TIME};
use tepui_schemas::tables::{Projection, StoredColumn};
use tepui_schemas::{Labels, Selector, Table, TimeRange, Timestamp};
use tepui_store::{BlockMeta, RowGroups};

use super::exec::BatchStream;
use super::reader::{Reader, has_labels};
use crate::QueryError;
use crate::error::compute;

/// What one pass holds, unless a single process takes more or the query's limit is under four times this.
const PASS_BYTES: usize = 160 << 20;
const SMALL_PASS_ROWS: usize = 100_000;
const LARGE_FILE_ROWS: usize = 10_000;
/// A row with every column of `gc_events`.
const BYTES_PER_ROW: usize = 128;
const BYTES_PER_LABELS: usize = 1024;

/// The rows of each table that was asked for, by labels, for all labels that agree in [`Labels::COLUMNS`].
pub(crate) type ProcessRows = BTreeMap<Labels, Vec<Vec<RecordBatch>>>;

/// The processes of one pass. Their memory counts until it is dropped.
pub(crate) struct Pass {
    pub(crate) processes: Vec<ProcessRows>,
    _memory: MemoryReservation,
}

/// Rows in a row of one row group that have the same labels.
struct Run {
    group: usize,
    rows: Range<u32>,
    /// The number of its labels, in the [`Plan`].
    labels: usize,
}

/// Where each process's rows are.
struct Plan {
    /// Those of one process are neighbours.
    labels: Vec<Labels>,
    /// For each table, the files that have selected rows.
    files: Vec<Vec<(Arc<BlockMeta>, Vec<Run>)>>,
    /// The labels to read in each pass.
    passes: Vec<Range<usize>>,
    _memory: MemoryReservation,
}

fn process_of(labels: &Labels) -> [&str; Labels::COLUMNS.len()] {
    Labels::COLUMNS.map(|name| labels.get(name))
}

impl Reader {
    /// The selected rows of this reader's share of the processes. An event that was stored several times comes once. The
    /// batches start with the columns that were asked for, and may have more.
    pub(crate) fn by_process(&self, tables: Vec<Projection>) -> BoxStream<'static, Result<Pass, QueryError>> {
        let complete = |asked: Projection| match asked.table.event_id() {
            Some(event_id) => asked.with(&[&TIME, &event_id]),
            None => asked.with(&[&TIME]),
        };
        let job = Arc::new((self.clone(), tables.into_iter().map(complete).collect::<Vec<_>>()));
        let passes = async move {
            let plan = Arc::new(job.0.plan(&job.1).await?);
            Ok::<_, QueryError>(stream::iter(plan.passes.clone()).then(move |labels| {
                let (job, plan) = (job.clone(), plan.clone());
                async move { job.0.pass(&job.1, plan, labels).await }
            }))
        };
        stream::once(passes).try_flatten().boxed()
    }

    /// A table with [`Table::event_id`], as SQL shows it.
    pub(super) fn event_table(&self, shown: Projection) -> BatchStream {
        let columns: Vec<usize> = (0..shown.schema.fields().len()).collect();
        let batches = move |mut pass: Pass| {
            let (columns, processes) = (columns.clone(), std::mem::take(&mut pass.processes));
            stream::iter(processes.into_iter().flat_map(BTreeMap::into_values).flatten().flatten().map(move |batch| {
                let _counted_until_the_last = &pass;
                Ok(batch.project(&columns)?)
            }))
        };
        self.by_process(vec![shown]).map_ok(batches).try_flatten().boxed()
    }

    async fn plan(&self, tables: &[Projection]) -> Result<Plan, QueryError> {
        let (mut seen, mut files) = (HashMap::<Labels, usize>::new(), Vec::new());
        let memory = self.node.reservation("the list of processes");
        for &Projection { table, .. } in tables {
            let blocks: Vec<_> = self.blocks.iter().filter(|block| block.files.contains_key(&table)).cloned().collect();
            let mut fetched = self.table_files(blocks.clone(), Projection::new(table, &[]));
            let (mut own, mut blocks) = (Vec::new(), blocks.into_iter());
            while let Some((file, block)) = fetched.try_next().await?.zip(blocks.next()) {
                let (selector, range, known) = (self.selector.clone(), self.range, seen.len());
                let runs;
                (seen, runs) =
                    compute(move || find_runs(&file, &selector, range, &mut seen).map(|runs| (seen, runs))).await??;
                memory.try_grow(size_of_val(runs.as_slice()) + (seen.len() - known) * BYTES_PER_LABELS)?;
                own.push((block, runs));
            }
            files.push(own);
        }

        let mut labels = Vec::from_iter(seen);
        labels.sort_by(|(a, _), (b, _)| (process_of(a), a).cmp(&(process_of(b), b)));
        let (mut numbers, mut rows) = (vec![0; labels.len()], vec![0; labels.len()]);
        for (number, (_, seen_as)) in labels.iter().enumerate() {
            numbers[*seen_as] = number;
        }
        for run in files.iter_mut().flatten().flat_map(|(_, runs)| runs) {
            run.labels = numbers[run.labels];
            rows[run.labels] += run.rows.len();
        }
        let labels: Vec<Labels> = labels.into_iter().map(|(labels, _)| labels).collect();
        Ok(Plan { passes: self.passes(&labels, &rows, &files), labels, files, _memory: memory })
    }

    /// A small pass uses the same memory as the last, but a file that has rows in two passes is fetched for each. So a
    /// pass ends early only where it cuts no large file.
    fn passes(
        &self,
        labels: &[Labels],
        rows: &[usize],
        files: &[Vec<(Arc<BlockMeta>, Vec<Run>)>],
    ) -> Vec<Range<usize>> {
        let mut cuts_a_file = vec![false; labels.len()];
        for (_, runs) in files.iter().flatten() {
            let own = || runs.iter().map(|run| run.labels);
            if let Some((first, last)) = own().min().zip(own().max())
                && runs.iter().map(|run| run.rows.len()).sum::<usize>() >= LARGE_FILE_ROWS
            {
                cuts_a_file[first + 1..=last].fill(true);
            }
        }
        let most_rows = match self.node.runtime.memory_pool.memory_limit() {
            MemoryLimit::Finite(limit) => PASS_BYTES.min(limit / 4),
            MemoryLimit::Infinite | MemoryLimit::Unknown => PASS_BYTES,
        } / BYTES_PER_ROW;
        let mut processes: Vec<Range<usize>> = Vec::new();
        for alike in labels.chunk_by(|a, b| process_of(a) == process_of(b)) {
            let start = processes.last().map_or(0, |before| before.end);
            processes.push(start..start + alike.len());
        }
        let sizes: Vec<usize> = processes.iter().map(|process| rows[process.clone()].iter().sum()).collect();
        let (mut passes, mut rows_in_last) = (Vec::<Range<usize>>::new(), 0);
        for own in self.share.stretch(&sizes) {
            let ends_early = rows_in_last >= SMALL_PASS_ROWS && !cuts_a_file[processes[own].start];
            rows_in_last += sizes[own];
            match passes.last_mut() {
                Some(pass) if rows_in_last <= most_rows && !ends_early => pass.end = processes[own].end,
                _ => {
                    passes.push(processes[own].clone());
                    rows_in_last = sizes[own];
                }
            }
        }
        passes
    }

    async fn pass(&self, tables: &[Projection], plan: Arc<Plan>, labels: Range<usize>) -> Result<Pass, QueryError> {
        let memory = self.node.reservation("the events of some processes");
        let mut by_labels = vec![vec![Vec::new(); tables.len()]; labels.len()];
        for (table, projection) in tables.iter().enumerate() {
            let has_some = |file: &usize| plan.files[table][*file].1.iter().any(|run| labels.contains(&run.labels));
            let files: Vec<usize> = (0..plan.files[table].len()).filter(has_some).collect();
            let blocks = files.iter().map(|&file| plan.files[table][file].0.clone()).collect();
            let (mut fetched, mut files) = (self.table_files(blocks, projection.clone()), files.into_iter());
            while let Some((groups, file)) = fetched.try_next().await?.zip(files.next()) {
                let (plan, wanted, range) = (plan.clone(), labels.clone(), self.range);
                for (own, batch) in
                    compute(move || take_runs(&groups, &plan.files[table][file].1, &wanted, range)).await??
                {
                    memory.try_grow(batch.num_rows() * BYTES_PER_ROW)?;
                    by_labels[own - labels.start][table].push(batch);
                }
            }
        }
        let tables: Vec<Table> = tables.iter().map(|projection| projection.table).collect();
        let gather = move || {
            let mut processes: Vec<ProcessRows> = Vec::new();
            for (labels, mut rows) in plan.labels[labels].iter().zip(by_labels) {
                for (batches, event_id) in
                    rows.iter_mut().zip(&tables).filter_map(|(it, table)| Some((it, table.event_id()?)))
                {
                    keep_once_each(batches, event_id)?;
                }
                let is_same =
                    |last: &&mut ProcessRows| last.keys().take(1).any(|it| process_of(it) == process_of(labels));
                match processes.last_mut().filter(is_same) {
                    Some(process) => drop(process.insert(labels.clone(), rows)),
                    None => processes.push([(labels.clone(), rows)].into()),
                }
            }
            Ok::<_, ArrowError>(processes)
        };
        Ok(Pass { processes: compute(gather).await??, _memory: memory })
    }
}

/// The file's runs that have a selected row. `seen` numbers labels in the order in which they are first seen.
fn find_runs(
    file: &RowGroups,
    selector: &Selector,
    range: TimeRange,
    seen: &mut HashMap<Labels, usize>,
) -> Result<Vec<Run>, QueryError> {
    let mut runs = Vec::new();
    for group in file.matching(selector, range) {
        let batch = file.whole(group)?;
        let (labels, times) = (LabelColumns::of(&batch)?, TIME.of(&batch)?.values());
        for run in labels.runs() {
            if has_labels(selector, |name| labels.get(run.start, name))
                && times[run.clone()].iter().any(|&micros| range.contains(Timestamp::from_micros(micros)))
            {
                let next = seen.len();
                let labels = *seen.entry(labels.labels(run.start)).or_insert(next);
                runs.push(Run { group, rows: run.start as u32..run.end as u32, labels });
            }
        }
    }
    Ok(runs)
}

/// The rows within `range` of the runs with the `wanted` labels. Unless they are all of a row group, they are
/// copied, so that it does not stay in memory.
fn take_runs(
    file: &RowGroups,
    runs: &[Run],
    wanted: &Range<usize>,
    range: TimeRange,
) -> Result<Vec<(usize, RecordBatch)>, QueryError> {
    let runs: Vec<&Run> = runs.iter().filter(|run| wanted.contains(&run.labels)).collect();
    let mut taken = Vec::new();
    for of_group in runs.chunk_by(|a, b| a.group == b.group) {
        let batch = file.whole(of_group[0].group)?;
        let times = TIME.of(&batch)?.values();
        let is_all = of_group.iter().map(|run| run.rows.len()).sum::<usize>() == batch.num_rows();
        if is_all && times.iter().all(|&micros| range.contains(Timestamp::from_micros(micros))) {
            taken.extend(of_group.iter().map(|run| (run.labels, batch.slice(run.rows.start as usize, run.rows.len()))));
            continue;
        }
        let mut by_labels: BTreeMap<usize, Vec<u32>> = BTreeMap::new();
        for run in of_group {
            let in_range = run.rows.clone().filter(|&row| range.contains(Timestamp::from_micros(times[row as usize])));
            by_labels.entry(run.labels).or_default().extend(in_range);
        }
        for (labels, rows) in by_labels {
            taken.push((labels, take_record_batch(&batch, &UInt32Array::from(rows))?));
        }
    }
    Ok(taken)
}

/// Of rows with the same labels, keeps the earliest for each `event_id`, and every one that has none.
fn keep_once_each(batches: &mut [RecordBatch], event_id: StoredColumn<Option<i64>>) -> Result<(), ArrowError> {
    let mut keep: Vec<Vec<bool>> = batches.iter().map(|batch| vec![true; batch.num_rows()]).collect();
    let mut earliest: HashMap<i64, (i64, u32, u32)> = HashMap::with_capacity(keep.iter().map(Vec::len).sum());
    for (batch, number) in batches.iter().zip(0..) {
        for ((id, &time), row) in event_id.of(batch)?.iter().zip(TIME.of(batch)?.values()).zip(0..) {
            let (Some(id), copy) = (id, (time, number, row)) else { continue };
            let kept = earliest.entry(id).or_insert(copy);
            if *kept != copy {
                let (_, number, row) = std::mem::replace(kept, copy.min(*kept)).max(copy);
                keep[number as usize][row as usize] = false;
            }
        }
    }
    for (batch, keep) in batches.iter_mut().zip(keep).filter(|(_, keep)| keep.contains(&false)) {
        *batch = filter_record_batch(batch, &BooleanArray::from(keep))?;
    }
    Ok(())
}
