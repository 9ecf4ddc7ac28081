//! Moves records from the log into the store, each exactly once.
//!
//! There is one way to recover from a refusal, a rebalance or a failing store: drop the buffer,
//! load the newest commit, and read again from its offsets. A crash does the same.

mod buffer;
mod log_ends;
mod pace;
mod session;
mod stats;

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::FutureExt;
use tepui_log::{Log, LogError};
use tepui_store::{Store, StoreError, WINDOW};
use tokio_util::sync::CancellationToken;

use self::session::Session;
pub use self::stats::AggregatorStats;

const LONGEST_DELAY: Duration = Duration::from_millis(2_500);
/// Between tries at a log or a store that fails. They never end, since the records are safe in the log meanwhile.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(25))
    .with_max_delay(LONGEST_DELAY)
    .without_max_times()
    .with_jitter();

#[derive(Clone, Debug)]
pub struct AggregatorConfig {
    /// Samples are merged into windows of this length.
    pub window: Duration,
    /// The least time between two flushes. A record that finds the aggregator idle is flushed at once.
    pub flush_interval: Duration,
    /// The time between flushes that have had only a few records each for a while.
    pub trickle_interval: Duration,
    /// Decoded profiles of about this size are flushed early. Flushing takes about twice this again.
    pub flush_bytes: usize,
    /// How long to go on storing what the log holds after being told to stop.
    pub drain_timeout: Duration,
}

impl AggregatorConfig {
    /// For one process on a local disk, where a commit is cheap.
    pub fn embedded() -> Self {
        Self { flush_interval: Duration::from_millis(400), ..Self::kafka() }
    }

    /// For several aggregators that take turns at one commit log.
    pub fn kafka() -> Self {
        let (flush_interval, drain_timeout) = (Duration::from_secs(2), Duration::from_secs(10));
        Self { window: WINDOW, flush_interval, trickle_interval: Duration::ZERO, flush_bytes: 64 << 20, drain_timeout }
    }

    /// For a store that charges by the request.
    pub fn bucket() -> Self {
        Self { trickle_interval: Duration::from_secs(10), ..Self::kafka() }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum AggregatorError {
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl AggregatorError {
    fn summary(&self) -> &'static str {
        match self {
            Self::Log(error) => error.summary(),
            Self::Store(error) => error.summary(),
        }
    }
}

pub struct Aggregator {
    log: Arc<dyn Log>,
    store: Store,
    config: AggregatorConfig,
    stats: Arc<AggregatorStats>,
}

impl Aggregator {
    pub fn new(log: Arc<dyn Log>, store: Store, config: AggregatorConfig) -> Self {
        Self { log, store, config, stats: Arc::default() }
    }

    pub fn stats(&self) -> Arc<AggregatorStats> {
        Arc::clone(&self.stats)
    }

    /// Runs until `shutdown`, then drains. It outlasts a log or store that is down, and fails only
    /// where waiting cannot help: wrong settings, or a store that needs a newer build.
    pub async fn run(self, shutdown: CancellationToken) -> Result<(), AggregatorError> {
        let is_retryable =
            |error: &AggregatorError| matches!(error, AggregatorError::Log(error) if error.is_retryable());
        let outcome = (|| self.read(&shutdown))
            .retry(RETRIES)
            .sleep({
                let shutdown = shutdown.clone();
                move |delay| tokio::time::timeout(delay, shutdown.clone().cancelled_owned()).map(drop)
            })
            .when(|error| is_retryable(error) && !shutdown.is_cancelled())
            .notify(|error, _| {
                self.stats.note_failure(error);
                self.stats.flushes.note_failure(error.summary());
            })
            .await;
        // What could not be drained is stored after the next start.
        outcome.or_else(|error| if is_retryable(&error) { Ok(()) } else { Err(error) })
    }

    async fn read(&self, shutdown: &CancellationToken) -> Result<(), AggregatorError> {
        let mut reader = self.log.reader().await?;
        let out_of_time = async {
            shutdown.cancelled().await;
            tokio::time::sleep(self.config.drain_timeout).await;
        };
        let outcome = tokio::select! {
            outcome = Session::new(self, &mut *reader).run(shutdown) => outcome,
            () = out_of_time => {
                tracing::warn!("stopping before the log is drained; the rest is stored after the next start");
                Ok(())
            }
        };
        reader.close().await;
        self.stats.assigned_partitions.set(0);
        outcome
    }
}
