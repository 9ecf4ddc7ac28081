//! One tenant's limits, and what it has used.
//!
//! A process has so much memory for uploads, so many parsers, appends and query slots. A tenant takes from its own
//! share of each before it takes from the whole, so it waits behind its own requests and leaves the rest to others.
//! Unless a share is configured, it applies only once the process knows of a second tenant.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use tepui_query::WAITING_PER_SLOT;
use tepui_schemas::{ErrorKind, units, words};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::rate::Rate;
use crate::config::{TenantConfig, TenantLimits};
use crate::error::ApiError;
use crate::intake::{BODIES_HELD, LANE_COUNT, parsers_per_lane};
use crate::upload_memory::{UploadMemory, WAIT_FOR_ROOM};

const DEFAULT_SHARE: f64 = 0.5;
/// What the log lets wait for Kafka.
const APPEND_BYTES: usize = 64 << 20;

words! {
    /// What a request was refused for.
    Limit {
        Tenants = "tenants",
        UploadSize = "upload_size",
        UploadRate = "upload_rate",
        UploadMemory = "upload_memory",
        Appends = "appends",
        Queries = "queries",
    }
}

/// What the whole process has.
#[derive(Clone, Copy)]
pub(super) struct Capacity {
    /// That any tenant may send.
    pub(super) largest_body: u64,
    queries: tepui_query::Limits,
}

impl Capacity {
    pub(super) fn new(config: &TenantConfig, queries: tepui_query::Limits) -> Self {
        let bodies = config.overrides.values().map(|limits| limits.max_body);
        Self { largest_body: bodies.fold(config.defaults.max_body, u64::max), queries }
    }
}

/// Never nothing, or the tenant could do no work.
fn part_of(whole: usize, share: f64) -> usize {
    ((whole as f64 * share) as usize).clamp(1, Semaphore::MAX_PERMITS / (1 + WAITING_PER_SLOT))
}

/// Holds a part of a tenant's share until it is dropped. `None` where no share applies.
pub(crate) type Turn = Option<OwnedSemaphorePermit>;

struct UploadShare {
    memory: UploadMemory,
    parsers: [Arc<Semaphore>; LANE_COUNT],
    appends: Arc<Semaphore>,
    append_bytes: usize,
}

struct QueryShare {
    slots: usize,
    running: Arc<Semaphore>,
    /// Running or waiting to.
    admitted: Arc<Semaphore>,
    memory_bytes: usize,
    /// Dropped files are read or queried one at a time.
    scratch: Arc<Semaphore>,
    longest_wait: Duration,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) profiles: Counter,
    pub(crate) bytes: Counter,
    pub(super) queries: Counter,
    pub(super) refusals: [Counter; Limit::ALL.len()],
}

pub(crate) struct Account {
    pub(crate) limits: TenantLimits,
    pub(crate) counts: Counts,
    is_kept: AtomicBool,
    has_company: Arc<AtomicBool>,
    rate: Option<Rate>,
    uploads: UploadShare,
    queries: QueryShare,
}

impl Account {
    pub(super) fn new(limits: TenantLimits, capacity: Capacity, has_company: Arc<AtomicBool>) -> Self {
        let permits = |count| Arc::new(Semaphore::new(count));
        let [uploads, queries] = [limits.upload_share, limits.query_share].map(|share| share.unwrap_or(DEFAULT_SHARE));
        let (append_bytes, slots) = (part_of(APPEND_BYTES, uploads), part_of(capacity.queries.concurrency, queries));
        Self {
            limits,
            counts: Counts::default(),
            is_kept: AtomicBool::new(false),
            has_company,
            rate: limits.upload_rate.map(|rate| Rate::new(rate, Instant::now())),
            uploads: UploadShare {
                memory: UploadMemory::new(capacity.largest_body, BODIES_HELD).share(uploads, limits.max_body),
                parsers: std::array::from_fn(|_| permits(part_of(parsers_per_lane(), uploads))),
                appends: permits(append_bytes),
                append_bytes,
            },
            queries: QueryShare {
                slots,
                running: permits(slots),
                admitted: permits(slots * (1 + WAITING_PER_SLOT)),
                memory_bytes: part_of(capacity.queries.memory_bytes, queries),
                scratch: permits(1),
                longest_wait: capacity.queries.time,
            },
        }
    }

    pub(super) fn is_kept(&self) -> bool {
        self.is_kept.load(Ordering::Relaxed)
    }

    pub(super) fn keep(&self) {
        self.is_kept.store(true, Ordering::Relaxed);
    }

    fn applies(&self, share: Option<f64>) -> bool {
        share.map_or_else(|| self.has_company.load(Ordering::Relaxed), |share| share < 1.0)
    }

    fn upload_share(&self) -> Option<&UploadShare> {
        self.applies(self.limits.upload_share).then_some(&self.uploads)
    }

    fn query_share(&self) -> Option<&QueryShare> {
        self.applies(self.limits.query_share).then_some(&self.queries)
    }

    pub(super) fn count_refusal(&self, limit: Limit) {
        self.counts.refusals[limit as usize].inc();
    }

    /// Counts `error` if it refuses an upload for its size, or for `when_busy`.
    pub(crate) fn note_refusal(&self, error: &ApiError, when_busy: Limit) {
        match error.kind {
            ErrorKind::TooLarge => self.count_refusal(Limit::UploadSize),
            ErrorKind::Busy => self.count_refusal(when_busy),
            _ => {}
        }
    }

    /// Charges the bytes that an upload says it has, unless the tenant is over its rate.
    pub(crate) fn admit_bytes(&self, bytes: u64) -> Result<(), ApiError> {
        let Some(rate) = &self.rate else { return Ok(()) };
        rate.admit(bytes, Instant::now()).map_err(|wait| {
            self.count_refusal(Limit::UploadRate);
            let limit = units::bytes(rate.bytes_per_second as f64);
            let cause = format!("the tenant's uploads are over the limit of {limit} a second (--upload-rate)");
            ApiError::new(ErrorKind::Busy, cause).retry_after(wait)
        })
    }

    pub(crate) fn charge_bytes(&self, bytes: u64) {
        if let Some(rate) = &self.rate {
            rate.charge(bytes, Instant::now());
        }
    }

    pub(crate) fn upload_memory(&self) -> Option<&UploadMemory> {
        self.upload_share().map(|share| &share.memory)
    }

    /// The wait is bounded by the tenant's memory for uploads, which each waiting upload holds.
    pub(crate) async fn parser_turn(&self, lane: usize) -> Turn {
        self.upload_share()?.parsers[lane].clone().acquire_owned().await.ok()
    }

    /// An append that is larger than the tenant's share takes all of that.
    pub(crate) async fn append_turn(&self, bytes: usize) -> Result<Turn, ApiError> {
        let Some(share) = self.upload_share() else { return Ok(None) };
        let room = share.appends.clone().acquire_many_owned(bytes.min(share.append_bytes) as u32);
        let cause = "too many of the tenant's uploads are waiting for the log (--upload-share)";
        timeout(WAIT_FOR_ROOM, room).await.map(Result::ok).map_err(|_| ApiError::new(ErrorKind::Busy, cause))
    }

    /// A place in the tenant's queue, and then one of its slots.
    pub(crate) async fn query_turn(&self) -> Result<[Turn; 2], ApiError> {
        let mut turns = [None, None];
        if let Some(share) = self.query_share() {
            turns = self.wait_for(&share.running).await?;
        }
        self.counts.queries.inc();
        Ok(turns)
    }

    pub(crate) async fn scratch_turn(&self) -> Result<[Turn; 2], ApiError> {
        match self.query_share() {
            Some(share) => self.wait_for(&share.scratch).await,
            None => Ok([None, None]),
        }
    }

    async fn wait_for(&self, slots: &Arc<Semaphore>) -> Result<[Turn; 2], ApiError> {
        let busy = || {
            self.count_refusal(Limit::Queries);
            let limit = self.queries.slots;
            let cause = format!("the tenant's limit of {limit} queries at once is reached, and more are waiting");
            ApiError::new(ErrorKind::Busy, format!("{cause} (--query-share)"))
        };
        let place = self.queries.admitted.clone().try_acquire_owned().map_err(|_| busy())?;
        let slot = timeout(self.queries.longest_wait, slots.clone().acquire_owned()).await.map_err(|_| busy())?;
        Ok([Some(place), slot.ok()])
    }

    /// Of all its running queries together.
    pub(crate) fn query_memory(&self) -> Option<usize> {
        self.query_share().map(|share| share.memory_bytes)
    }
}
