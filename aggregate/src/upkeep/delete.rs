//! Deletes what a selector matches, by rewriting each block that holds some of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use tepui_schemas::{Key, Labels, Matcher, Selector, Table, TimeRange, Timestamp};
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

/// Removes matching rows from every table; a selector with a key that only samples have removes only
/// samples. Each block is a commit of its own, so after an error, run it again. The old files stay
/// until a compactor purges them.
pub async fn delete(
    store: &Store,
    selector: &Selector,
    now: Timestamp,
    mode: DeleteMode,
) -> Result<Deleted, StoreError> {
    let (store, deletion) = (&store.uncached(), Arc::new(Deletion::new(selector, now)));
    let (mut deleted, mut done) = (Deleted::default(), HashSet::default());
    for _ in 0..MAX_PASSES {
        let snapshot = store.snapshot().await?;
        let mut is_complete = true;
        for block in snapshot.blocks().filter(|block| block.may_match(selector, deletion.range)) {
            if done.contains(&block.id) {
                continue;
            }
            match delete_in(store, &snapshot, block, &deletion, mode).await {
                Ok(rows) => {
                    done.insert(block.id);
                    deleted.blocks += u64::from(!rows.is_empty());
                    rows.into_iter().for_each(|(table, rows)| *deleted.rows.entry(table).or_default() += rows);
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
    range: TimeRange,
    /// No profile loses only some of its rows, so a deleted one may be sent again. Otherwise its id
    /// must stay, or sending it again would double the rows that were spared.
    forgets_ids: bool,
}

impl Deletion {
    fn new(selector: &Selector, now: Timestamp) -> Self {
        let range = selector.time_range(now);
        // Where a profile lacks a label, its samples may each have their own.
        let takes_whole_profiles = |matcher: &Matcher| match matcher.key() {
            Key::Label(name) => Labels::COLUMNS.contains(&name.as_str()) || !matcher.matches(""),
            _ => false,
        };
        let forgets_ids = range == TimeRange::ALL && selector.matchers().iter().all(takes_whole_profiles);
        Self { selector: selector.clone(), range, forgets_ids }
    }

    pub(super) fn has_row<'a>(&self, table: Table, time: Timestamp, label: impl Fn(&str) -> &'a str) -> bool {
        let holds = |matcher: &Matcher| matches!(matcher.key(), Key::Label(name) if matcher.matches(label(name)));
        (table != Table::Records || self.forgets_ids)
            && self.range.contains(time)
            && self.selector.matchers().iter().all(holds)
    }

    pub(super) fn in_samples(&self, file: &SampleFile) -> MatchedSamples {
        MatchedSamples {
            range: self.range,
            series: file
                .series
                .iter()
                .map(|series| self.selector.matches_series(&series.labels, &series.key))
                .collect(),
            stacks: file.stacks.iter().map(|stack| self.selector.matches_stack(stack.names())).collect(),
        }
    }
}

/// A deletion, resolved to one block's numbers.
pub(super) struct MatchedSamples {
    range: TimeRange,
    series: Vec<bool>,
    stacks: Vec<bool>,
}

impl MatchedSamples {
    pub(super) fn has_series(&self, series: usize, time: Timestamp) -> bool {
        self.series[series] && self.range.contains(time)
    }

    pub(super) fn has(&self, row: &SampleRow) -> bool {
        self.has_series(row.series as usize, row.time) && self.stacks[row.stack as usize]
    }
}
