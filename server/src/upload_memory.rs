//! Reads uploads' bodies into a bounded amount of memory, which no sender can keep from the others.
//!
//! Small bodies have a pool of their own, so large ones never crowd them out. A body may arrive as slowly as it
//! likes while its pool has room. Once another waits for that room, the slow body is refused and its memory freed.
//!
//! A tenant's share is a second pair of pools, from which its bodies take as much again.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use futures::TryStreamExt;
use futures::future::select_all;
use hyper::body::Body as _;
use tepui_schemas::{ErrorKind, units};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, sleep_until, timeout};

use crate::error::ApiError;

const BODY_TIMEOUT: Duration = Duration::from_secs(300);
const SMALL_BODY_BYTES: usize = 1 << 20;
const SMALL_POOL_BYTES: usize = 64 << 20;
/// A body is slow once it has taken longer than `STRIDE_TIME` over `STRIDE_BYTES`.
const STRIDE_BYTES: usize = 256 << 10;
const STRIDE_TIME: Duration = Duration::from_secs(2);
/// Long enough for the bodies that have stalled to be found out.
pub(crate) const WAIT_FOR_ROOM: Duration = Duration::from_secs(5);

/// A request's body, which counts against the memory for uploads until it is dropped.
pub(crate) struct Upload {
    pub(crate) bytes: Vec<u8>,
    /// One for each pool that it takes from.
    held: Vec<OwnedSemaphorePermit>,
}

impl Upload {
    pub(crate) fn is_small(&self) -> bool {
        self.bytes.len() <= SMALL_BODY_BYTES
    }
}

struct Pool {
    size: usize,
    bytes: Arc<Semaphore>,
    /// How many bodies are waiting for room.
    waiting: watch::Sender<usize>,
}

/// Counts one body as waiting until it is dropped.
struct Waiting<'a>(&'a Pool);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.send_modify(|waiting| *waiting -= 1);
    }
}

impl Pool {
    fn new(bytes: usize) -> Self {
        Self { size: bytes, bytes: Arc::new(Semaphore::new(bytes)), waiting: watch::Sender::new(0) }
    }

    async fn take(&self, bytes: usize) -> Result<OwnedSemaphorePermit, ApiError> {
        if let Ok(room) = self.bytes.clone().try_acquire_many_owned(bytes as u32) {
            return Ok(room);
        }
        self.waiting.send_modify(|waiting| *waiting += 1);
        let _waiting = Waiting(self);
        let room = timeout(WAIT_FOR_ROOM, self.bytes.clone().acquire_many_owned(bytes as u32)).await;
        let busy = || ApiError::new(ErrorKind::Busy, "too many uploads are under way");
        room.ok().and_then(Result::ok).ok_or_else(busy)
    }

    /// Returns once `time` has passed and some body is waiting for room.
    async fn wanted_after(&self, time: Instant) {
        sleep_until(time).await;
        // This fails only without a sender, and the pool is one.
        let _ = self.waiting.subscribe().wait_for(|waiting| *waiting > 0).await;
    }
}

pub(crate) struct UploadMemory {
    small: Pool,
    large: Pool,
}

/// A semaphore gives at most this many permits at once.
fn countable(bytes: u64) -> usize {
    bytes.min(u32::MAX.into()) as usize
}

pub(crate) fn check_size(bytes: u64, max_body: u64) -> Result<(), ApiError> {
    let limit = countable(max_body);
    if bytes > limit as u64 {
        let limit = units::bytes(limit as f64);
        return Err(ApiError::too_large(format!(
            "the body is over the limit of {limit} (--max-body); compress it, or give it to tepui ingest --server, which is also how to send the summary of a heap dump"
        )));
    }
    Ok(())
}

impl UploadMemory {
    /// Holds `largest_bodies` of `max_body` bytes at once, besides the small ones.
    pub(crate) fn new(max_body: u64, largest_bodies: usize) -> Self {
        let large = Pool::new((countable(max_body) * largest_bodies).max(SMALL_POOL_BYTES));
        Self { small: Pool::new(SMALL_POOL_BYTES), large }
    }

    /// Pools that are `share` of the size of these, but hold at least one body of `max_body` bytes.
    pub(crate) fn share(&self, share: f64, max_body: u64) -> Self {
        let part = |pool: &Pool, least: usize| Pool::new(((pool.size as f64 * share) as usize).max(least));
        Self { small: part(&self.small, SMALL_BODY_BYTES), large: part(&self.large, countable(max_body)) }
    }

    /// The body takes room in `share` first, so that it holds nothing more of these pools while it waits for that.
    pub(crate) async fn receive(&self, body: Body, max_body: u64, share: Option<&Self>) -> Result<Upload, ApiError> {
        let late = format!("the body is over the limit of {BODY_TIMEOUT:?} to arrive");
        let memories: Vec<&Self> = share.into_iter().chain([self]).collect();
        let collected = timeout(BODY_TIMEOUT, collect(body, max_body, &memories)).await;
        collected.map_err(|_| ApiError::new(ErrorKind::TimedOut, late))?
    }

    fn pool(&self, is_small: bool) -> &Pool {
        if is_small { &self.small } else { &self.large }
    }
}

async fn collect(body: Body, max_body: u64, memories: &[&UploadMemory]) -> Result<Upload, ApiError> {
    let declared = body.size_hint().lower();
    check_size(declared, max_body)?;
    let mut is_small = declared <= SMALL_BODY_BYTES as u64;
    let mut upload = Upload { bytes: Vec::new(), held: Vec::new() };
    let mut chunks = body.into_data_stream();
    let (mut slow_at, mut stride_end) = (Instant::now() + STRIDE_TIME, STRIDE_BYTES);
    loop {
        let wanted = async move {
            select_all(memories.iter().map(|memory| Box::pin(memory.pool(is_small).wanted_after(slow_at)))).await;
        };
        let chunk = tokio::select! {
            biased;
            chunk = chunks.try_next() => chunk.map_err(ApiError::invalid)?,
            () = wanted, if !upload.held.is_empty() => {
                let cause = "the body arrived too slowly while other uploads waited for its memory";
                return Err(ApiError::new(ErrorKind::Busy, cause));
            }
        };
        let Some(chunk) = chunk else { return Ok(upload) };
        let (length, asked) = (upload.bytes.len() + chunk.len(), Instant::now());
        check_size(length as u64, max_body)?;
        let has_outgrown = is_small && length > SMALL_BODY_BYTES;
        is_small &= !has_outgrown;
        for (place, memory) in memories.iter().enumerate() {
            let room = memory.pool(is_small).take(if has_outgrown { length } else { chunk.len() }).await?;
            match upload.held.get_mut(place) {
                Some(held) if has_outgrown => *held = room,
                Some(held) => held.merge(room),
                None => upload.held.push(room),
            }
        }
        upload.bytes.extend_from_slice(&chunk);
        // A wait for room is not the sender's slowness.
        slow_at += asked.elapsed();
        if length >= stride_end {
            (slow_at, stride_end) = (Instant::now() + STRIDE_TIME, length + STRIDE_BYTES);
        }
    }
}
