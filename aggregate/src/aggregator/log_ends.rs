//! How far the log reached, remembered so that a topic which is deleted and made again does not take unread records
//! with it unnoticed. No I/O.
//!
//! An aggregator that was watching the old topic knows where its partitions ended, and records exactly what it had
//! not stored: nothing, if it had caught up. One that was down, frozen or cut off cannot know, and records that.

use std::time::{Duration, Instant};

use tepui_log::{LogId, Positions};
use tepui_store::{LogPartition, OffsetRange, Proposal, Snapshot};

/// The ends are measured every second. A longer pause than this means that the aggregator was held up.
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// From the last measurement of a deleted topic until its successor is noticed.
const TIME_TO_NOTICE: Duration = Duration::from_secs(15);

#[derive(Debug)]
struct Watched {
    log: LogId,
    /// Of the partitions that were last assigned. They do not fall, since the successor answers under the same name.
    ends: Positions,
    measured: Instant,
    /// Whether a measurement has been tried since `measured`.
    has_tried: bool,
    /// The end of the last pause, in which records may have come and gone unseen.
    resumed: Option<Instant>,
}

impl Watched {
    fn note_try(&mut self, now: Instant) {
        if !std::mem::replace(&mut self.has_tried, true) && now - self.measured > LONGEST_PAUSE {
            self.resumed = Some(now);
        }
    }

    fn saw_the_end(&self, now: Instant) -> bool {
        now - self.measured < TIME_TO_NOTICE && self.resumed.is_none_or(|resumed| now - resumed >= TIME_TO_NOTICE)
    }
}

#[derive(Debug, Default)]
pub(super) struct LogEnds {
    current: Option<Watched>,
    /// The log that was replaced, until that is in a commit, and whether its `ends` are final.
    replaced: Option<(Watched, bool)>,
}

impl LogEnds {
    pub(super) fn note_assignment(&mut self, log: &LogId, now: Instant) {
        if let Some(mut old) = self.current.take_if(|watched| watched.log != *log) {
            old.note_try(now);
            // After two replacements with no commit between, only the first one's ends are kept.
            let is_final = old.saw_the_end(now) && self.replaced.is_none();
            self.replaced = Some((self.replaced.take().map_or(old, |(first, _)| first), is_final));
        }
    }

    /// `ends` is empty if the log did not answer, or no partition is assigned.
    pub(super) fn note_measurement(&mut self, log: &LogId, ends: &Positions, started: Instant) {
        if let Some(watched) = &mut self.current {
            watched.note_try(started);
        }
        if ends.is_empty() {
            return;
        }
        let (before, resumed) = self.current.take().map(|watched| (watched.ends, watched.resumed)).unwrap_or_default();
        let highest = |(&partition, &end): (&i32, &i64)| (partition, end.max(*before.get(&partition).unwrap_or(&0)));
        let ends = ends.iter().map(highest).collect();
        self.current = Some(Watched { log: log.clone(), ends, measured: started, has_tried: false, resumed });
    }

    /// The partition may have been cut back, so its end is measured anew.
    pub(super) fn note_jump(&mut self, partition: i32) {
        if let Some(watched) = &mut self.current {
            watched.ends.remove(&partition);
        }
    }

    /// The commit to make before reading `log`, if it replaced another. It names `log`, so that no aggregator that
    /// starts later takes the replacement for news.
    pub(super) fn replacement(&self, snapshot: &Snapshot, log: &LogId, has_partitions: bool) -> Option<Proposal> {
        let is_named = snapshot.logs().any(|named| named == log.as_str());
        let mut proposal = Proposal::default();
        let is_final = match &self.replaced {
            Some((old, is_final)) => {
                for (&partition, &to) in &old.ends {
                    let source = LogPartition { log: old.log.as_str().into(), partition };
                    let from = snapshot.next_offset(&source);
                    proposal.lost.extend((from < to).then_some(OffsetRange { source, from, to }));
                }
                *is_final
            }
            None if has_partitions && !is_named && snapshot.logs().any(|named| log.is_namesake_of(named)) => false,
            None => return None,
        };
        proposal.offsets.clone_from(&proposal.lost);
        let start = OffsetRange { source: LogPartition { log: log.as_str().into(), partition: 0 }, from: 0, to: 0 };
        proposal.lost.extend((!is_final).then(|| start.clone()));
        proposal.offsets.extend((!is_named).then_some(start));
        Some(proposal)
    }

    pub(super) fn note_replacement_committed(&mut self) {
        self.replaced = None;
    }
}

#[cfg(test)]
mod tests {
    use tepui_store::Store;

    use super::*;

    const OLD: &str = "kafka:tepui:01";
    const NEW: &str = "kafka:tepui:02";

    /// The losses of an aggregator that stored the old topic up to offset 5, measured it at each `(second, end)`,
    /// and met the new topic at `noticed`. An `end` of `None` is a measurement that failed.
    async fn losses(measurements: &[(u64, Option<i64>)], noticed: u64) -> Vec<(String, i64, i64)> {
        let (store, start, mut log_ends) = (Store::in_memory(), Instant::now(), LogEnds::default());
        let offsets = vec![OffsetRange { source: LogPartition { log: OLD.into(), partition: 0 }, from: 0, to: 5 }];
        let before = store.commit(&Snapshot::default(), &Proposal { offsets, ..Proposal::default() }).await.unwrap();
        for &(second, end) in measurements {
            let ends = end.map(|end| (0, end)).into_iter().collect();
            log_ends.note_measurement(&OLD.into(), &ends, start + Duration::from_secs(second));
        }
        log_ends.note_assignment(&NEW.into(), start + Duration::from_secs(noticed));
        let after = store.commit(&before, &log_ends.replacement(&before, &NEW.into(), true).unwrap()).await.unwrap();
        assert!(LogEnds::default().replacement(&after, &NEW.into(), true).is_none(), "a later start finds no news");
        assert!(LogEnds::default().replacement(&after, &"kafka:other:03".into(), true).is_none());
        after.lost().iter().map(|lost| (lost.source.log.clone(), lost.from, lost.to)).collect()
    }

    #[tokio::test]
    async fn an_aggregator_that_was_watching_records_exactly_what_it_had_not_stored() {
        assert_eq!(losses(&[(0, Some(5)), (1, None)], 6).await, []);
        assert_eq!(losses(&[(0, Some(8)), (1, Some(0))], 2).await, [(OLD.into(), 5, 8)]);
    }

    #[tokio::test]
    async fn one_that_was_down_frozen_or_cut_off_records_that_it_cannot_know() {
        let unknown = [(NEW.to_owned(), 0, 0)];
        assert_eq!(losses(&[], 0).await, unknown);
        assert_eq!(losses(&[(0, Some(5))], 6).await, unknown);
        assert_eq!(losses(&[(0, Some(5)), (60, Some(0))], 61).await, unknown);
        assert_eq!(losses(&[(0, Some(5)), (1, None), (30, None)], 31).await, unknown);
    }
}
