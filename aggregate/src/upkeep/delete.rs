//! Deletes what a selector matches, by rewriting each block that holds some of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tepui_schemas::{Key, Labels, Matcher, Selector, SeriesKey, Stack, Table, TimeRange, Timestamp};
use tepui_store::{BlockMeta, SampleFile, SampleRow, Snapshot, Store, StoreError};

use super::rewrite::Rewrite;

/// Each further pass means that compaction moved rows from under the last.
const MAX_PASSES: u32 = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deleted {
    /// Blocks that held matching rows.
    pub blocks: u64,
    /// Stored rows, by table.
    pub rows: BTreeMap<Table, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeleteMode {
    /// Count the rows, and change nothing.
    DryRun,
    Commit,
}

/// Decides whether a sample is idle. Pass the rule that queries use, so that `idle=` deletes what they show.
pub type IdleRule = fn(&SeriesKey, &Stack) -> bool;

/// Removes the tenant's matching rows from every table; a selector with a key that only samples have removes only
/// samples. Each block is a commit of its own, so after an error, run it again. The old files stay
/// until a compactor purges them.
pub async fn delete(
    store: &Store,
    selector: &Selector,
    is_idle: IdleRule,
    now: Timestamp,
    mode: DeleteMode,
) -> Result<Deleted, StoreError> {
    let (store, deletion) = (&store.uncached(), Arc::new(Deletion::new(selector, is_idle, now)));
    let (mut deleted, mut done) = (Deleted::default(), HashSet::default());
    for _ in 0..MAX_PASSES {
        let snapshot = store.snapshot().await?;
        let mut is_complete = true;
        for block in &store.blocks(&snapshot, selector, deletion.range).await? {
            if done.contains(&block.id) {
                continue;
            }
            match delete_in(store, &snapshot, block, &deletion, mode).await {
                Ok(rows) => {
                    done.insert(block.id);
                    deleted.blocks += u64::from(!rows.is_empty());
                    for (table, count) in rows {
                        *deleted.rows.entry(table).or_default() += count;
                    }
                }
                Err(error) if error.is_conflict() => is_complete = false,
                Err(error) => return Err(error),
            }
        }
        if is_complete {
            return Ok(deleted);
        }
        if mode == DeleteMode::DryRun {
            (deleted, done) = Default::default();
        }
    }
    Err(StoreError::Contended { attempts: MAX_PASSES })
}

async fn delete_in(
    store: &Store,
    snapshot: &Snapshot,
    block: &Arc<BlockMeta>,
    deletion: &Arc<Deletion>,
    mode: DeleteMode,
) -> Result<BTreeMap<Table, u64>, StoreError> {
    let mut rewrite = Rewrite::without(deletion.clone()).read(store, block).await?;
    let rows = std::mem::take(&mut rewrite.left_out);
    if !rows.is_empty() && mode == DeleteMode::Commit {
        store.commit_or_discard(snapshot, &rewrite.write(store).await?).await?;
    }
    Ok(rows)
}

pub(super) struct Deletion {
    selector: Selector,
    is_idle: IdleRule,
    range: TimeRange,
    /// Whether profiles' ids are deleted too, so that a deleted profile can be sent again. That is safe only if each
    /// profile loses all of its rows or none. Otherwise, sending one again would store its remaining rows twice.
    forgets_ids: bool,
}

impl Deletion {
    fn new(selector: &Selector, is_idle: IdleRule, now: Timestamp) -> Self {
        let range = selector.time_range(now);
        // Where a profile lacks a label, its samples may each have their own.
        let takes_whole_profiles = |matcher: &Matcher| match matcher.key() {
            Key::Label(name) => Labels::COLUMNS.contains(&name.as_str()) || !matcher.matches(""),
            _ => false,
        };
        let forgets_ids = range == TimeRange::ALL && selector.matchers().iter().all(takes_whole_profiles);
        Self { selector: selector.clone(), is_idle, range, forgets_ids }
    }

    pub(super) fn has_row<'a>(&self, table: Table, time: Timestamp, label: impl Fn(&str) -> &'a str) -> bool {
        let holds = |matcher: &Matcher| matches!(matcher.key(), Key::Label(name) if matcher.matches(label(name)));
        (table != Table::Records || self.forgets_ids)
            && self.range.contains(time)
            && self.selector.matchers().iter().all(holds)
    }

    pub(super) fn in_samples<'a>(&'a self, file: &'a SampleFile) -> MatchedSamples<'a> {
        let selector = &self.selector;
        MatchedSamples {
            deletion: self,
            file,
            series: file.series.iter().map(|series| selector.matches_series(&series.labels, &series.key)).collect(),
            stacks: file.stacks.iter().map(|stack| selector.matches_stack(stack.names())).collect(),
            idle: selector.mentions(&Key::Idle).then(HashMap::default),
        }
    }
}

/// A deletion, resolved to one block's numbers.
pub(super) struct MatchedSamples<'a> {
    deletion: &'a Deletion,
    file: &'a SampleFile,
    series: Vec<bool>,
    stacks: Vec<bool>,
    /// Whether the matchers on `idle` hold, by series and stack. `None` if there are no such matchers.
    idle: Option<HashMap<(u32, u32), bool>>,
}

impl MatchedSamples<'_> {
    /// For a series that has no rows, and so no stack to decide `idle` by.
    pub(super) fn has_empty_series(&self, number: usize) -> bool {
        let (Deletion { selector, range, .. }, series) = (self.deletion, &self.file.series[number]);
        self.series[number] && range.contains(series.range.from) && selector.matches_idle(series.key.idle)
    }

    pub(super) fn has(&mut self, row: &SampleRow) -> bool {
        let Deletion { selector, is_idle, range, .. } = self.deletion;
        let (series, stack) = (row.series as usize, row.stack as usize);
        if !self.series[series] || !self.stacks[stack] || !range.contains(row.time) {
            return false;
        }
        let Some(known) = &mut self.idle else { return true };
        let decide = || selector.matches_idle(is_idle(&self.file.series[series].key, &self.file.stacks[stack]));
        *known.entry((row.series, row.stack)).or_insert_with(decide)
    }
}
