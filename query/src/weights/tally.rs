//! Adds up samples by cell and stack, block by block. Tallies of any blocks merge into one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use datafusion::execution::memory_pool::MemoryReservation;
use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tepui_analysis::idle::{self, IdleStacks};
use tepui_schemas::{Key, Selector, Stack, Temporality, TimeRange, Timestamp};
use tepui_store::{BlockMeta, Grain, SampleFile, SampleRow, StoredSeries};

use super::Grouping;
use crate::QueryError;
use crate::cluster::note_fallback;
use crate::context::{NodeResources, QueryContext};
use crate::error::compute;

const BYTES_PER_CELL: usize = 256;
const BYTES_PER_AMOUNT: usize = 64;

/// Whether an answer must say how much a matcher on `key` left out.
pub(crate) fn is_filter(key: &Key) -> bool {
    matches!(key, Key::State | Key::Idle | Key::Stack)
}

#[derive(Clone, Debug)]
pub(crate) struct TallyJob {
    pub(crate) selector: Selector,
    pub(crate) range: TimeRange,
    pub(crate) grouping: Grouping,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ValueAndCount {
    pub(super) value: f64,
    pub(super) count: Option<i64>,
}

impl Default for ValueAndCount {
    fn default() -> Self {
        Self { value: 0.0, count: Some(0) }
    }
}

impl std::ops::AddAssign for ValueAndCount {
    fn add_assign(&mut self, other: Self) {
        self.value += other.value;
        self.count = self.count.zip(other.count).map(|(sum, count)| sum.saturating_add(count));
    }
}

/// One profile of a gauge or a cumulative series, which must not be added to the process's others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct ProcessReading {
    pub(super) process: Vec<(String, String)>,
    pub(super) is_gauge: bool,
    pub(super) time: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct TallyKey {
    pub(super) values: Vec<String>,
    pub(super) bucket: Option<Timestamp>,
    pub(super) reading: Option<ProcessReading>,
    /// Kept apart until it is known whether values are to be turned into time.
    #[serde(default)]
    pub(super) nanos_per_value: Option<u64>,
}

/// Numbers stacks in the order first seen.
#[derive(Debug, Default)]
pub(crate) struct NumberedStacks {
    list: Vec<Stack>,
    numbers: HashMap<Stack, u32>,
}

impl NumberedStacks {
    pub(crate) fn number(&mut self, stack: &Stack) -> u32 {
        self.numbers.get(stack).copied().unwrap_or_else(|| {
            self.numbers.insert(stack.clone(), self.list.len() as u32);
            self.list.push(stack.clone());
            self.list.len() as u32 - 1
        })
    }

    /// The number of the [`Stack::plain`] form of the stack that has `number`.
    pub(super) fn number_of_plain(&mut self, number: u32) -> u32 {
        self.number(&self.list[number as usize].plain())
    }

    pub(crate) fn into_list(self) -> Vec<Stack> {
        self.list
    }
}

#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub(super) stacks: NumberedStacks,
    pub(super) cells: BTreeMap<TallyKey, HashMap<u32, ValueAndCount>>,
    /// Every reading in range, even those of which the filters left nothing.
    pub(super) readings: BTreeSet<ProcessReading>,
    pub(super) set_aside: f64,
    pub(super) set_aside_nanos: f64,
}

impl Tally {
    fn bytes(&self) -> usize {
        let amounts: usize = self.cells.values().map(HashMap::len).sum();
        let frames: usize = self.stacks.list.iter().map(|stack| BYTES_PER_AMOUNT + size_of_val(stack.frames())).sum();
        (self.cells.len() + self.readings.len()) * BYTES_PER_CELL + amounts * BYTES_PER_AMOUNT + frames
    }

    /// Adds `other`, reserving what that takes.
    pub(crate) fn merge(&mut self, other: Self, memory: &MemoryReservation) -> Result<(), QueryError> {
        let known = self.stacks.list.len();
        let numbers: Vec<u32> = other.stacks.list.iter().map(|stack| self.stacks.number(stack)).collect();
        let new_stacks = self.stacks.list[known..].iter();
        let mut grown: usize = new_stacks.map(|stack| BYTES_PER_AMOUNT + size_of_val(stack.frames())).sum();
        for (cell, amounts) in other.cells {
            let sums = self.cells.entry(cell).or_default();
            let before = sums.len();
            for (stack, amount) in amounts {
                *sums.entry(numbers[stack as usize]).or_default() += amount;
            }
            grown += (sums.len() - before) * BYTES_PER_AMOUNT + if before == 0 { BYTES_PER_CELL } else { 0 };
        }
        grown += other.readings.len() * BYTES_PER_CELL;
        self.readings.extend(other.readings);
        self.set_aside += other.set_aside;
        self.set_aside_nanos += other.set_aside_nanos;
        Ok(memory.try_grow(grown)?)
    }
}

pub(super) async fn run(
    context: &QueryContext,
    job: TallyJob,
    blocks: Vec<Arc<BlockMeta>>,
) -> Result<Tally, QueryError> {
    let shared = super::remote::run(context, &job, &blocks).await.inspect_err(|error| note_fallback(context, error));
    let tally = match shared {
        Ok(Some(tally)) => tally,
        _ => tally_here(context.node.clone(), Arc::new(job), blocks).await?,
    };
    context.reserve(tally.bytes())?;
    Ok(tally)
}

/// Blocks are read in parallel but merged in order, so fractions add up the same way every time.
pub(crate) async fn tally_here(
    node: NodeResources,
    job: Arc<TallyJob>,
    blocks: Vec<Arc<BlockMeta>>,
) -> Result<Tally, QueryError> {
    node.count_scanned(blocks.len());
    let memory = node.reservation("stack totals");
    let reads: Vec<_> = blocks.into_iter().map(|block| tally_block(node.clone(), job.clone(), block)).collect();
    let mut parts = stream::iter(reads).buffered(node.parallelism * 2);
    let mut whole = Tally::default();
    while let Some(part) = parts.try_next().await? {
        whole.merge(part, &memory)?;
    }
    Ok(whole)
}

async fn tally_block(node: NodeResources, job: Arc<TallyJob>, block: Arc<BlockMeta>) -> Result<Tally, QueryError> {
    let unfiltered = job.selector.clone().without(is_filter);
    let parts = node.select_samples(&block, &unfiltered, job.range, Grain::Sums(&job.grouping.keys)).await?;
    compute(move || {
        let (numbers, tally) = (vec![StackNumber::Unseen; parts.stacks.len()], Tally::default());
        let mut counter = BlockCounter { numbers, tally, idle_stacks: IdleStacks::default() };
        for file in parts {
            counter.add_file(&job, &unfiltered, &file?)?;
        }
        counter.tally.cells.retain(|_, amounts| !amounts.is_empty());
        Ok(counter.tally)
    })
    .await?
}

/// What one of the block's stacks is in the tally.
#[derive(Clone, Copy)]
enum StackNumber {
    Unseen,
    FilteredOut,
    Is(u32),
}

struct BlockCounter {
    tally: Tally,
    numbers: Vec<StackNumber>,
    idle_stacks: IdleStacks,
}

impl BlockCounter {
    fn add_file(&mut self, job: &TallyJob, unfiltered: &Selector, file: &SampleFile) -> Result<(), QueryError> {
        let is_wanted = |series: &StoredSeries| {
            series.range.overlaps(job.range) && unfiltered.matches_series(&series.labels, &series.key)
        };
        let asks_idle = job.selector.mentions(&Key::Idle) || job.grouping.keys.contains(&Key::Idle);
        for rows in file.rows(file.series.iter().map(is_wanted).collect(), job.range)? {
            for run in rows?.chunk_by(|a, b| a.series == b.series && a.time == b.time) {
                let key = &file.series[run[0].series as usize].key;
                if !asks_idle || !idle::depends_on_stack(&key.sample_type) {
                    self.add(job, file, run, key.idle);
                    continue;
                }
                let (idle_rows, busy_rows): (Vec<SampleRow>, Vec<SampleRow>) =
                    run.iter().partition(|row| self.idle_stacks.is_idle(key, &file.stacks[row.stack as usize]));
                self.add(job, file, &idle_rows, true);
                self.add(job, file, &busy_rows, false);
            }
        }
        Ok(())
    }

    /// Takes rows of one series at one time. `is_idle` must hold for all of them if the job asks about it.
    fn add(&mut self, job: &TallyJob, file: &SampleFile, rows: &[SampleRow], is_idle: bool) {
        let Some(first) = rows.first() else { return };
        let (series, time) = (&file.series[first.series as usize], first.time);
        let reading = (series.key.temporality != Temporality::Delta).then(|| ProcessReading {
            process: series.labels.iter().map(|(name, value)| (name.into(), value.into())).collect(),
            is_gauge: series.key.temporality == Temporality::Gauge,
            time,
        });
        let is_delta = reading.is_none();
        self.tally.readings.extend(reading.clone());
        let value_of = |key: &Key| match key {
            Key::Idle => is_idle.to_string(),
            _ => key.value_in(&series.labels, &series.key).unwrap_or("").to_owned(),
        };
        let values = job.grouping.keys.iter().map(value_of).collect();
        let (bucket, nanos_per_value) = (job.grouping.step.map(|step| time.floor(step)), series.key.nanos_per_value());
        let cell = TallyKey { values, bucket, reading, nanos_per_value };
        let amounts = self.tally.cells.entry(cell).or_default();
        let is_kept = job.selector.matches_series(&series.labels, &series.key) && job.selector.matches_idle(is_idle);

        for row in rows {
            let number = &mut self.numbers[row.stack as usize];
            if is_kept && matches!(number, StackNumber::Unseen) {
                let stack = &file.stacks[row.stack as usize];
                *number = match (job.selector.matches_stack(stack.names()), job.grouping.totals_only) {
                    (false, _) => StackNumber::FilteredOut,
                    (true, false) => StackNumber::Is(self.tally.stacks.number(stack)),
                    (true, true) => StackNumber::Is(self.tally.stacks.number(&Stack::default())),
                };
            }
            match *number {
                StackNumber::Is(stack) if is_kept => {
                    *amounts.entry(stack).or_default() += ValueAndCount { value: row.value, count: row.count }
                }
                _ if is_delta => {
                    self.tally.set_aside += row.value;
                    self.tally.set_aside_nanos += row.value * nanos_per_value.unwrap_or(0) as f64;
                }
                _ => {}
            }
        }
    }
}
