//! The loop of one reader: poll, buffer, commit, and only then tell the log.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff};
use tepui_log::{Entry, Event, LogId, Positions, Reader};
use tepui_schemas::{Timestamp, failpoint};
use tepui_store::{Proposal, StoreError};
use tokio_util::sync::CancellationToken;

use super::buffer::Buffer;
use super::log_ends::LogEnds;
use super::pace::Pace;
use super::{Aggregator, AggregatorError, LONGEST_DELAY, RETRIES};
use crate::batch::Layout;

const POLL_WAIT: Duration = Duration::from_millis(50);
const LAG_INTERVAL: Duration = Duration::from_secs(1);
/// A flush of more services or dates than this writes one shared block.
const MAX_BLOCKS: usize = 1;

type Result<T = ()> = std::result::Result<T, AggregatorError>;

pub(super) struct Session<'a> {
    of: &'a Aggregator,
    reader: &'a mut dyn Reader,
    /// Before each reload since the last commit.
    delays: ExponentialBackoff,
    assignment: Option<(LogId, Vec<i32>)>,
    buffer: Buffer,
    /// When to start again from the store's offsets. Until then the reader is paused, but it is
    /// still polled, so that a failing store does not hold up the group's rebalances.
    reload_at: Option<Instant>,
    pace: Pace,
    ends: Positions,
    measure_at: Instant,
    log_ends: LogEnds,
}

impl<'a> Session<'a> {
    pub(super) fn new(of: &'a Aggregator, reader: &'a mut dyn Reader) -> Self {
        let (now, buffer, ends) = (Instant::now(), Buffer::default(), Positions::new());
        Self {
            of,
            reader,
            delays: RETRIES.build(),
            assignment: None,
            buffer,
            reload_at: None,
            pace: Pace::new(of.config.flush_interval, of.config.trickle_interval, now),
            ends,
            measure_at: now,
            log_ends: LogEnds::default(),
        }
    }

    pub(super) async fn run(mut self, shutdown: &CancellationToken) -> Result {
        while !shutdown.is_cancelled() {
            self.step().await?;
        }
        let goal = self.reader.ends().await.unwrap_or_default();
        loop {
            self.pace.hurry(Instant::now());
            self.step().await?;
            if self.has_stored(&goal) {
                return Ok(());
            }
        }
    }

    fn has_stored(&self, goal: &Positions) -> bool {
        let is_done = |(partition, stored)| {
            self.buffer.paused.contains(partition) || goal.get(partition).is_none_or(|end| stored >= end)
        };
        self.reload_at.is_none() && self.buffer.stored.iter().all(is_done)
    }

    async fn step(&mut self) -> Result {
        let error = match self.try_step().await {
            Err(AggregatorError::Store(error))
                if !matches!(error, StoreError::TooNew { .. } | StoreError::NoPutIfAbsent) =>
            {
                error
            }
            settled => return settled,
        };
        if error.is_conflict() {
            self.of.stats.commit_conflicts.add(1);
            tracing::info!(%error, "reading again from the stored offsets");
        } else {
            self.of.stats.note_failure(&error);
        }
        self.of.stats.flushes.note_failure(error.summary());
        self.reload_at = Some(Instant::now() + self.delays.next().unwrap_or(LONGEST_DELAY));
        self.buffer.batch = Default::default();
        Ok(self.reader.seek(Positions::new()).await?)
    }

    async fn try_step(&mut self) -> Result {
        match self.reader.poll(POLL_WAIT).await? {
            Event::Assigned { log, partitions } => self.reassign(log, partitions).await?,
            Event::Entries(entries) => self.decode_entries(entries.into()).await?,
            Event::OutOfRange { partition, wanted, resumed } => {
                self.buffer.jump(partition, wanted, resumed);
                self.log_ends.note_jump(partition);
            }
        }
        let now = Instant::now();
        if now >= self.measure_at {
            self.measure_at = now + LAG_INTERVAL;
            self.measure(now).await;
        }
        match self.reload_at {
            Some(due) if now >= due => self.reload().await,
            None if self.pace.allows(self.buffer.records, now) => self.flush().await,
            _ => Ok(()),
        }
    }

    async fn measure(&mut self, now: Instant) {
        // A log that is down says so when it is polled.
        let ends = self.reader.ends().await.ok();
        if let Some((log, _)) = &self.assignment {
            self.log_ends.note_measurement(log, ends.as_ref().unwrap_or(&Positions::new()), now);
        }
        if let Some(ends) = ends {
            // Another aggregator may have stored what this one kept failing to.
            if self.has_stored(&ends) {
                self.of.stats.flushes.note_success();
            }
            self.ends = ends;
            self.publish();
        }
    }

    async fn reassign(&mut self, log: LogId, partitions: Vec<i32>) -> Result {
        tracing::info!(%log, ?partitions, "assigned");
        self.of.stats.assigned_partitions.set(partitions.len() as u64);
        self.log_ends.note_assignment(&log, Instant::now());
        self.assignment = Some((log, partitions));
        self.ends.clear();
        self.measure_at = Instant::now();
        // If the topic was deleted, the buffer is the only copy. If another aggregator has moved
        // on meanwhile, the offsets fence this commit.
        if self.reload_at.replace(Instant::now()).is_none() {
            self.commit().await?;
        }
        Ok(())
    }

    async fn reload(&mut self) -> Result {
        if let Some((log, partitions)) = &self.assignment {
            let mut snapshot = self.of.store.snapshot().await?;
            if snapshot.has_old_format() {
                // Upkeep waits for this, and must not wait for a record that may never come.
                tracing::info!("moving the store to this build's format; older builds can no longer use it");
                snapshot = self.of.store.commit(&snapshot, &Proposal::default()).await?;
            }
            if let Some(proposal) = self.log_ends.replacement(&snapshot, log, !partitions.is_empty()) {
                snapshot = self.of.store.commit(&snapshot, &proposal).await?;
                self.log_ends.note_replacement_committed();
                self.of.stats.note_losses(&proposal.lost);
            }
            self.buffer = Buffer::at(&snapshot, log.as_str(), partitions);
            self.seek().await?;
            self.of.stats.note_waiting(None);
            self.acknowledge().await;
        }
        self.reload_at = None;
        Ok(())
    }

    async fn seek(&mut self) -> Result {
        Ok(self.reader.seek_after(self.buffer.positions(), self.buffer.last_read.clone()).await?)
    }

    async fn decode_entries(&mut self, mut entries: VecDeque<Entry>) -> Result {
        let (paused, max_bytes) = (self.buffer.paused.len(), self.of.config.flush_bytes);
        while !entries.is_empty() {
            let mut buffer = std::mem::take(&mut self.buffer);
            let decoded = tokio::task::spawn_blocking(move || {
                buffer.decode_entries(&mut entries, max_bytes, Timestamp::now());
                (buffer, entries)
            });
            (self.buffer, entries) = decoded.await.map_err(StoreError::from)?;
            self.of.stats.note_waiting(self.buffer.oldest);
            if self.buffer.bytes() >= max_bytes {
                self.flush().await?;
            }
        }
        if self.buffer.paused.len() != paused {
            self.seek().await?;
            self.publish();
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result {
        if self.commit().await? {
            failpoint::crash("crash.aggregate.committed");
            self.acknowledge().await;
            failpoint::crash("crash.aggregate.acknowledged");
        }
        Ok(())
    }

    /// False if there was nothing to commit.
    async fn commit(&mut self) -> Result<bool> {
        if self.buffer.is_empty() {
            return Ok(false);
        }
        let Aggregator { store, config, stats, .. } = self.of;
        self.pace.note_flush(self.buffer.records, Instant::now());
        self.buffer.claim_offsets();
        let batch = &self.buffer.batch;
        let flushed =
            batch.flush(store, Layout { window: config.window, max_blocks: MAX_BLOCKS, keeps_overflow: true }).await?;
        stats.note_losses(&batch.lost);
        stats.profiles.add(flushed.stored);
        stats.duplicates.add(flushed.duplicates);
        stats.rejects.add(batch.rejects.len() as u64);
        stats.records.add(self.buffer.records);
        stats.note_commit();
        self.buffer.advance();
        self.delays = RETRIES.build();
        Ok(true)
    }

    /// A failure here costs only disk space or a stale lag figure, until the next commit.
    async fn acknowledge(&mut self) {
        self.publish();
        if let Err(error) = self.reader.committed(self.buffer.stored.clone()).await {
            self.of.stats.note_failure(&error);
        }
    }

    fn publish(&self) {
        let behind = |(partition, end): (&i32, &i64)| (end - self.buffer.stored.get(partition).unwrap_or(end)).max(0);
        self.of.stats.lag.set(self.ends.iter().map(behind).sum::<i64>().unsigned_abs());
        self.of.stats.paused_partitions.set(self.buffer.paused.len() as u64);
    }
}
