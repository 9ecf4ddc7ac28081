//! The folds over the lock waits in dumps. They read only dumps that have some, and read threads only if the selector
//! names any.

use std::marker::PhantomData;
use std::sync::Arc;

use foldhash::HashSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tepui_analysis::locks::{ChainRow, Contention, DeadlockedDumpRow, DumpName, TreeRow, chains, wait_trees};
use tepui_schemas::{Labels, LockWait, Selector, Table, Timestamp};

use crate::QueryError;
use crate::context::QueryContext;
use crate::scan::{Dump, DumpFold, DumpRead, Fold, Reader, Ties, picks_threads};

const BYTES_PER_NAME: usize = 128;
const BYTES_PER_WAIT: usize = 512;
const WAITS: DumpRead = DumpRead { threads: false, waits: true, process: Labels::clone, ties: Ties::Stored };

/// A dump in parts may have its threads in one block and its waits in another.
fn tables(selector: &Selector) -> &'static [Table] {
    if picks_threads(selector) { &[Table::LockWaits, Table::Threads] } else { &[Table::LockWaits] }
}

#[derive(Serialize, Deserialize)]
pub(in crate::functions) struct CountWaits;

impl Fold for CountWaits {
    const NAME: &str = "contention";
    type Part = Contention;

    fn tables(selector: &Selector) -> &'static [Table] {
        tables(selector)
    }

    async fn run(self, reader: Reader) -> Result<Contention, QueryError> {
        Ok(reader.fold_dumps(WAITS, Counting(Contention::default(), reader.selector.clone())).await?.0)
    }
}

struct Counting(Contention, Arc<Selector>);

impl DumpFold for Counting {
    fn add(&mut self, _: usize, dump: &Dump) -> Result<(), QueryError> {
        let (mut waits, is_picked) = (dump.waits()?, dump.picker(&self.1)?);
        waits.retain(|wait| is_picked(wait.waiter_id));
        self.0.add_dump(dump.stored.labels.get("host"), waits);
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.0.names_kept() * BYTES_PER_NAME
    }
}

/// A row that shows some of one dump's waits.
pub(in crate::functions) trait WaitRow:
    Serialize + DeserializeOwned + Send + Sync + 'static
{
    const FOLD: &str;

    /// They are found in the whole dump. Then those that have a thread which `is_picked` are kept.
    fn all_of(dump: &DumpName, waits: &[LockWait], is_picked: impl Fn(Option<i64>) -> bool) -> Vec<Self>;
}

impl WaitRow for ChainRow {
    const FOLD: &str = "chains";

    fn all_of(dump: &DumpName, waits: &[LockWait], is_picked: impl Fn(Option<i64>) -> bool) -> Vec<Self> {
        let mut rows = chains(dump, waits);
        let kept: HashSet<i64> = rows.iter().filter(|row| is_picked(row.thread_id)).map(|row| row.chain).collect();
        rows.retain(|row| kept.contains(&row.chain));
        rows
    }
}

impl WaitRow for TreeRow {
    const FOLD: &str = "trees";

    fn all_of(dump: &DumpName, waits: &[LockWait], is_picked: impl Fn(Option<i64>) -> bool) -> Vec<Self> {
        let trees = wait_trees(waits).into_iter().filter(|tree| tree.threads.iter().any(|thread| is_picked(thread.id)));
        trees.map(|tree| tree.into_row(dump)).collect()
    }
}

impl WaitRow for DeadlockedDumpRow {
    const FOLD: &str = "deadlocked";

    fn all_of(dump: &DumpName, waits: &[LockWait], is_picked: impl Fn(Option<i64>) -> bool) -> Vec<Self> {
        let mut deadlocks = wait_trees(waits).into_iter().filter(|tree| tree.root.is_deadlock());
        let has_one = deadlocks.any(|tree| tree.threads.iter().any(|thread| is_picked(thread.id)));
        Vec::from_iter(has_one.then(|| Self { dump_id: dump.id.clone() }))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(in crate::functions) struct ListWaits<Row>(PhantomData<Row>);

impl<Row: WaitRow> Fold for ListWaits<Row> {
    const NAME: &str = Row::FOLD;
    /// Each dump's rows.
    type Part = Vec<(Timestamp, Arc<Labels>, Vec<Row>)>;

    fn tables(selector: &Selector) -> &'static [Table] {
        tables(selector)
    }

    async fn run(self, reader: Reader) -> Result<Self::Part, QueryError> {
        let listing = Listing::<Row> { dumps: Vec::new(), waits: 0, selector: reader.selector.clone() };
        Ok(reader.fold_dumps(WAITS, listing).await?.dumps)
    }
}

struct Listing<Row: WaitRow> {
    dumps: <ListWaits<Row> as Fold>::Part,
    waits: usize,
    selector: Arc<Selector>,
}

impl<Row: WaitRow> DumpFold for Listing<Row> {
    fn add(&mut self, _: usize, dump: &Dump) -> Result<(), QueryError> {
        let rows = Row::all_of(&dump.name(), &dump.waits()?, dump.picker(&self.selector)?);
        if !rows.is_empty() {
            self.waits += dump.stored.facts.lock_waits;
            self.dumps.push((dump.stored.time, dump.stored.labels.clone(), rows));
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.waits * BYTES_PER_WAIT
    }
}

/// The rows of every selected dump, oldest first.
pub(super) async fn rows<Row: WaitRow>(context: &QueryContext, selector: &Selector) -> Result<Vec<Row>, QueryError> {
    let mut dumps: Vec<_> =
        context.fold(ListWaits::<Row>(PhantomData), selector).await?.into_iter().flatten().collect();
    dumps.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
    Ok(dumps.into_iter().flat_map(|(.., rows)| rows).collect())
}
