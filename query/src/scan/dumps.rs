//! Reads whole dumps, each process's in time order, for the folds; and lists them, for the table `dumps`.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use foldhash::HashMap;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tepui_analysis::dump::{DumpView, GoroutineView, ThreadView, has_goroutines};
use tepui_analysis::locks::DumpName;
use tepui_schemas::tables::{AnyColumn, Projection, lock_waits};
use tepui_schemas::{Labels, LockWait, ProfileId, Selector, Table, TimeRange, Timestamp};
use tepui_store::{BlockMeta, DumpColumns, DumpFile, Store, StoredDump, dump_batch};

use super::dump_order::{DumpOrder, Ties};
use super::exec::BatchStream;
use super::reader::{Reader, has_labels};
use super::threads::{self, ThreadColumns, ThreadRules, Viewer};
use crate::QueryError;
use crate::error::compute;

const BYTES_PER_RUN: usize = 64;
const BYTES_PER_PROCESS: usize = 1024;
const BYTES_PER_HELD_THREAD: usize = 64;
const BYTES_PER_HELD_WAIT: usize = 256;

/// A whole dump, as columns.
pub(crate) struct Dump {
    pub(crate) stored: StoredDump,
    /// One of each for each part that it was stored in.
    pub(super) threads: Vec<ThreadColumns>,
    pub(super) waits: Vec<RecordBatch>,
}

impl Dump {
    pub(crate) fn name(&self) -> DumpName {
        DumpName { id: self.stored.id.to_string(), time: self.stored.time, labels: Labels::clone(&self.stored.labels) }
    }

    /// All of them, in a read with [`DumpRead::threads`].
    fn threads(&self) -> Result<Vec<ThreadView<'_>>, QueryError> {
        let mut views = Vec::with_capacity(self.stored.facts.threads());
        for part in &self.threads {
            let Viewer { ids, view, .. } = part.viewer()?;
            views.extend((0..ids.len()).map(view));
        }
        Ok(views)
    }

    /// Those that the selector's `thread`, `state`, `idle` and `stack` pick.
    pub(crate) fn picked_threads(&self) -> Result<Vec<ThreadView<'_>>, QueryError> {
        let mut views = self.threads()?;
        if self.threads.iter().any(|part| part.picked.is_some()) {
            let mut picked = self.threads.iter().flat_map(|part| part.picked.iter().flatten());
            views.retain(|_| picked.next() == Some(&true));
        }
        Ok(views)
    }

    /// Tells whether the selector picks the thread with an id. One that names no threads picks even those with no id.
    pub(crate) fn picker(&self, selector: &Selector) -> Result<impl Fn(Option<i64>) -> bool + use<>, QueryError> {
        let ids = threads::picks_threads(selector).then(|| self.picked_threads()).transpose()?;
        let ids: Option<foldhash::HashSet<i64>> = ids.map(|all| all.iter().map(|thread| thread.id).collect());
        Ok(move |id: Option<i64>| ids.as_ref().is_none_or(|ids| id.is_some_and(|id| ids.contains(&id))))
    }

    /// All of them, in a read with [`DumpRead::waits`].
    pub(crate) fn waits(&self) -> Result<Vec<LockWait>, QueryError> {
        let mut waits = Vec::new();
        for part in self.waits.iter().filter(|part| part.num_rows() > 0) {
            waits.append(&mut lock_waits::decode(part)?);
        }
        Ok(waits)
    }

    /// None unless it is a Go program's.
    fn goroutines(&self) -> Result<Vec<GoroutineView<'_>>, QueryError> {
        let mut views = Vec::new();
        let mut parts = self.threads.iter().filter(|_| has_goroutines(&self.stored.format));
        parts.try_for_each(|part| part.add_goroutines(&mut views))?;
        Ok(views)
    }

    /// For a read with both [`DumpRead::threads`] and [`DumpRead::waits`].
    pub(crate) fn with_view(&self, read: impl FnOnce(DumpView)) -> Result<(), QueryError> {
        let StoredDump { id, time, labels, format, facts, .. } = &self.stored;
        let viewers = self.threads.iter().map(ThreadColumns::viewer).collect::<Result<Vec<_>, _>>()?;
        let (mut ids, mut busy) = (Vec::with_capacity(facts.threads()), Vec::new());
        for Viewer { ids: own, idle, view } in &viewers {
            let mut rows = Vec::with_capacity(idle.len());
            rows.extend((0..idle.len()).filter(|&row| !idle[row]));
            busy.extend(rows.into_iter().map(|row| (ids.len() + row, view(row))));
            ids.extend_from_slice(own);
        }
        let all = LazyCell::new(|| Vec::from_iter(viewers.iter().flat_map(|it| (0..it.ids.len()).map(&it.view))));
        let (ids, busy, goroutines, waits) = (&ids, &busy, &self.goroutines()?, &self.waits()?);
        read(DumpView {
            id: *id,
            time: *time,
            labels,
            format,
            facts: *facts,
            ids,
            busy,
            threads: &all,
            goroutines,
            waits,
        });
        Ok(())
    }

    pub(super) fn bytes(&self) -> usize {
        self.stored.facts.threads() * BYTES_PER_HELD_THREAD + self.stored.facts.lock_waits * BYTES_PER_HELD_WAIT
    }
}

/// What a fold needs of dumps.
#[derive(Clone, Copy)]
pub(crate) struct DumpRead {
    /// Without this, dumps that have no waits are left out.
    pub(crate) threads: bool,
    /// Also gives each thread its `detail`, which says how it waits, and makes [`Dump::goroutines`] work.
    pub(crate) waits: bool,
    /// Dumps for which this gives the same labels are of one process.
    pub(crate) process: fn(&Labels) -> Labels,
    pub(crate) ties: Ties,
}

impl DumpRead {
    fn columns(self, selector: &Selector, has_goroutines: bool) -> DumpColumns {
        use lock_waits::*;
        let own_columns: &[&dyn AnyColumn] =
            &[&WAITER, &WAITER_ID, &WAITER_SITE, &HOLDER, &HOLDER_ID, &HOLDER_SITE, &LOCK_ID, &LOCK_CLASS, &LOCK_KIND];
        let of_threads = || threads::viewed_columns(self.waits, self.waits && has_goroutines);
        DumpColumns {
            threads: (self.threads || threads::picks_threads(selector)).then(of_threads),
            waits: self.waits.then(|| Projection::only(Table::LockWaits, own_columns)),
        }
    }
}

pub(crate) trait DumpFold: Send + 'static {
    /// `process` counts from 0, in the order of the processes' labels. Each one's dumps come oldest first.
    fn add(&mut self, process: usize, dump: &Dump) -> Result<(), QueryError>;

    /// Roughly the memory that it holds. It is asked after each block.
    fn bytes(&self) -> usize;
}

/// The dumps that are to be read among some in a row of one block that have the same labels.
struct Run {
    /// Of the block's dumps, the first and the one after the last. Not all between need be wanted.
    dumps: std::ops::Range<usize>,
    process: usize,
    first: Timestamp,
    /// The earliest time in the runs of its process that are read after it.
    next: Timestamp,
    /// Unless some run has, the columns that only goroutines need are not read.
    has_goroutines: bool,
}

/// Which dumps a read takes, apart from their labels.
#[derive(Clone, Copy)]
struct Wanted {
    range: TimeRange,
    needs_waits: bool,
}

impl Wanted {
    fn has(self, dump: &StoredDump) -> bool {
        self.range.contains(dump.time) && (!self.needs_waits || dump.in_parts || dump.facts.lock_waits > 0)
    }
}

impl Reader {
    pub(super) fn dump_files(
        &self,
        blocks: Vec<Arc<BlockMeta>>,
        columns: DumpColumns,
    ) -> BoxStream<'static, Result<DumpFile, QueryError>> {
        let sized = columns.clone();
        let fetch = move |store: Store, block: Arc<BlockMeta>| {
            let columns = columns.clone();
            async move { store.read_dumps(&block, &columns).await }
        };
        self.files(blocks, |block| sized.bytes_in(block), fetch)
    }

    /// Tells whether a dump has the selector's labels and times. Neighbours share their labels, which are tried once.
    pub(super) fn dump_filter(&self) -> impl FnMut(&StoredDump) -> bool + Send + use<> {
        let (selector, range) = (self.selector.clone(), self.range);
        let mut last: Option<(Arc<Labels>, bool)> = None;
        move |dump| {
            last.take_if(|(labels, _)| !Arc::ptr_eq(labels, &dump.labels));
            let try_labels = || (dump.labels.clone(), has_labels(&selector, |name| dump.labels.get(name)));
            last.get_or_insert_with(try_labels).1 && range.contains(dump.time)
        }
    }

    /// Hands `fold` each selected dump of this reader's share of the processes.
    ///
    /// The lists of dumps are read first, to learn when each process's dumps in each block begin. A dump is then held
    /// only while a block that is yet to be read may have an earlier one, or another part of it.
    pub(crate) async fn fold_dumps<Fold: DumpFold>(&self, read: DumpRead, fold: Fold) -> Result<Fold, QueryError> {
        let wanted = Wanted { range: self.range, needs_waits: !read.threads };
        let (blocks, runs): (Vec<_>, Vec<_>) = self.plan_runs(read, wanted).await?.into_iter().unzip();
        let columns = read.columns(&self.selector, runs.iter().flatten().any(|run: &Run| run.has_goroutines));
        let (mut files, mut runs) = (self.dump_files(blocks, columns), runs.into_iter());
        let (mut state, memory) = ((fold, DumpOrder::new(read.ties)), self.node.reservation("a fold over dumps"));
        while let Some((file, runs)) = files.try_next().await?.zip(runs.next()) {
            let rules = ThreadRules::new(self.selector.clone(), &file);
            state = compute(move || fold_file(file, &runs, wanted, rules, &mut state).map(|()| state)).await??;
            memory.try_resize(state.0.bytes() + state.1.bytes())?;
        }
        Ok(state.0)
    }

    /// The blocks that have dumps to read, in the order to read them, each with its runs.
    async fn plan_runs(&self, read: DumpRead, wanted: Wanted) -> Result<Vec<(Arc<BlockMeta>, Vec<Run>)>, QueryError> {
        // By service first, as blocks are. Each has its number in the order first seen, and its rows.
        let mut processes: BTreeMap<(String, Labels), (usize, usize)> = BTreeMap::new();
        let (mut plan, memory) = (Vec::new(), self.node.reservation("the list of dumps"));
        let (mut lists, mut blocks) =
            (self.dump_files(self.blocks.clone(), DumpColumns::default()), self.blocks.iter());
        while let Some((list, block)) = lists.try_next().await?.zip(blocks.next()) {
            let (mut runs, mut end, known) = (Vec::new(), 0, processes.len());
            for alike in list.dumps.chunk_by(|a, b| a.labels == b.labels) {
                let (labels, dumps) = (&alike[0].labels, end..end + alike.len());
                end = dumps.end;
                let own = || alike.iter().filter(|dump| wanted.has(dump));
                let first = own().next().filter(|_| has_labels(&self.selector, |name| labels.get(name)));
                let (Some(first), next_number) = (first, processes.len()) else { continue };
                let key = (labels.service().to_owned(), (read.process)(labels));
                let (process, rows) = processes.entry(key).or_insert((next_number, 0));
                *rows += own().map(|dump| dump.facts.threads() + dump.facts.lock_waits).sum::<usize>();
                let has_goroutines = own().any(|dump| has_goroutines(&dump.format));
                runs.push(Run { dumps, process: *process, first: first.time, next: Timestamp::MAX, has_goroutines });
            }
            memory.try_grow(runs.len() * BYTES_PER_RUN + (processes.len() - known) * BYTES_PER_PROCESS)?;
            plan.push((block.clone(), runs));
        }

        let (seen_as, sizes): (Vec<usize>, Vec<usize>) = processes.into_values().unzip();
        let numbers: HashMap<usize, usize> = seen_as[self.share.stretch(&sizes)].iter().copied().zip(0..).collect();
        for (_, runs) in &mut plan {
            runs.retain_mut(|run| numbers.get(&run.process).map(|&number| run.process = number).is_some());
        }
        plan.retain(|(_, runs)| !runs.is_empty());
        plan.sort_by_cached_key(|(_, runs)| runs.iter().map(|run| run.first).min());
        let mut next = vec![Timestamp::MAX; numbers.len()];
        for run in plan.iter_mut().flat_map(|(_, runs)| runs).rev() {
            run.next = next[run.process];
            next[run.process] = run.first.min(run.next);
        }
        Ok(plan)
    }

    /// The selected rows of `dumps`. Those of dumps in parts come last, once their parts are added up.
    pub(super) fn dump_table(&self, shown: SchemaRef, only: Option<ProfileId>) -> BatchStream {
        let (mut is_selected, mut in_parts) = (self.dump_filter(), BTreeMap::<ProfileId, StoredDump>::new());
        let memory = self.node.reservation("dumps in parts");
        let lists = self.dump_files(self.blocks.clone(), DumpColumns::default()).map_ok(|file| Some(file.dumps));
        let to_rows = move |list: Result<Option<Vec<StoredDump>>, QueryError>| {
            let mut whole = Vec::new();
            match list? {
                None => whole.extend(std::mem::take(&mut in_parts).into_values()),
                Some(list) => {
                    for dump in list.into_iter().filter(|dump| only.is_none_or(|id| id == dump.id) && is_selected(dump))
                    {
                        match in_parts.get_mut(&dump.id) {
                            Some(first) => first.add(&dump),
                            None if dump.in_parts => drop(in_parts.insert(dump.id, dump)),
                            None => whole.push(dump),
                        }
                    }
                }
            }
            memory.try_resize(2 * in_parts.len() * size_of::<StoredDump>())?;
            let stored = dump_batch(&whole, 0)?;
            let columns = shown.fields().iter().map(|field| stored.schema_ref().index_of(field.name()));
            Ok(stored.project(&columns.collect::<Result<Vec<_>, _>>()?)?)
        };
        lists.chain(stream::iter([Ok(None)])).map(to_rows).boxed()
    }
}

fn fold_file(
    file: DumpFile,
    runs: &[Run],
    wanted: Wanted,
    mut rules: ThreadRules,
    (fold, order): &mut (impl DumpFold, DumpOrder),
) -> Result<(), QueryError> {
    let mut is_read = vec![false; file.dumps.len()];
    for position in runs.iter().flat_map(|run| run.dumps.clone()) {
        is_read[position] = wanted.has(&file.dumps[position]);
    }
    let mut flags = is_read.iter();
    let mut parts = file.rows(|_| flags.next() == Some(&true));
    for run in runs {
        for part in parts.by_ref().take(is_read[run.dumps.clone()].iter().filter(|is_read| **is_read).count()) {
            let part = part?;
            order.release(run.process, part.dump.time.min(run.next), |dump| fold.add(run.process, &dump))?;
            let threads = (part.threads.num_rows() > 0).then(|| rules.apply(part.threads)).transpose()?;
            order.hold(
                run.process,
                Dump { stored: part.dump, threads: Vec::from_iter(threads), waits: vec![part.waits] },
            );
        }
        order.release(run.process, run.next, |dump| fold.add(run.process, &dump))?;
    }
    Ok(())
}
