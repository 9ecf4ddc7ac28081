//! Runs queries in a worker process, so that no query can take the server down.
//!
//! DataFusion's memory pool hears only of sorts, joins and groupings. A window function or a nested `replace` can
//! build gigabytes unseen, and Rust cannot recover from a failed allocation. So the server holds no query engine. It
//! hands each request to one long-lived worker, which runs many at once and keeps its caches, and it ends that worker
//! if its resident memory passes the limit.
//!
//! The server cannot tell which of the worker's queries was to blame. Each that was under way is therefore run again,
//! alone, in a spare worker. One that ends the spare too is refused, and the others are answered a little late.

mod child;
mod engines;
mod process;
mod supervisor;

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use async_trait::async_trait;
use axum::body::Body;
use axum::extract::{RawQuery, Request};
use axum::http::Method;
use axum::http::request::Parts;
use axum::response::Response;
use bytes::Bytes;
use serde_json::json;
use tepui_query::{Answer, QueryError, Sql};
use tepui_schemas::ErrorKind;
use tokio::time::timeout;

pub(crate) use self::child::SCRATCH_PATH;
pub use self::child::{WorkerSettings, run};
pub(crate) use self::engines::{Engines, TenantEngine, address_to};
pub use self::process::WORKER_COMMAND;
use self::process::{Unanswered, Worker};
use self::supervisor::Supervisor;
use crate::error::ApiError;
use crate::tenants::Caller;
use crate::{ServerError, body, sql};

/// What a worker holds beside its queries: its caches of decoded blocks, the list of blocks, and its threads.
const OVERHEAD_BYTES: u64 = 256 << 20;
/// A worker times its queries itself. One that is this late in saying so has stopped answering.
const GRACE: Duration = Duration::from_secs(5);
const COUNT_TIMEOUT: Duration = Duration::from_secs(2);
const REMEMBERED_REFUSALS: usize = 256;
/// Of an answer that the server reads itself, for a report.
const MAX_READ_BYTES: usize = 256 << 20;

/// Holds a worker, or none yet. Whoever has the lock may use or replace it.
type Slot = tokio::sync::Mutex<Option<Arc<Worker>>>;

pub(crate) struct Workers {
    settings: WorkerSettings,
    supervisor: Arc<Supervisor>,
    main: Slot,
    /// Lives as long as some request waits to run alone.
    spare: Mutex<Weak<Slot>>,
    /// Hashes of requests that were refused. They go straight to the spare, so a dashboard that repeats one does not
    /// cost the main worker its caches each time.
    refused: Mutex<VecDeque<u64>>,
    hasher: RandomState,
    blocks_scanned: AtomicU64,
}

/// A request that is held whole, so that it can be sent again.
struct HeldRequest {
    head: Parts,
    body: Bytes,
}

impl HeldRequest {
    fn request(&self) -> Request {
        Request::from_parts(self.head.clone(), self.body.clone().into())
    }
}

fn head(method: Method, path: &'static str) -> Parts {
    let (mut head, ()) = Request::new(()).into_parts();
    (head.method, head.uri) = (method, axum::http::Uri::from_static(path));
    head
}

impl Workers {
    /// Returns once a worker answers.
    pub(crate) async fn start(settings: WorkerSettings) -> Result<Arc<Self>, ServerError> {
        let limit = (settings.limits.memory_bytes as u64).saturating_add(OVERHEAD_BYTES);
        let workers = Self {
            settings,
            supervisor: Supervisor::start(limit)?,
            main: Slot::default(),
            spare: Mutex::default(),
            refused: Mutex::default(),
            hasher: RandomState::new(),
            blocks_scanned: AtomicU64::new(0),
        };
        let worker = workers.main().await.map_err(|error| ServerError::Worker(error.text))?;
        if workers.count_blocks_of(&worker).await.is_none() {
            return Err(ServerError::Worker("the query worker did not start".into()));
        }
        Ok(Arc::new(workers))
    }

    async fn main(&self) -> Result<Arc<Worker>, ApiError> {
        let mut slot = self.main.lock().await;
        match slot.as_ref().filter(|worker| worker.is_alive()) {
            Some(worker) => Ok(worker.clone()),
            None => Ok(slot.insert(Worker::start(&self.settings, &self.supervisor).await?).clone()),
        }
    }

    /// Answers a request that has a small body and no parameters, and changes nothing.
    pub(crate) async fn ask(&self, caller: &Caller, request: Request) -> Result<Response, ApiError> {
        let (head, body) = request.into_parts();
        body::no_parameters(RawQuery(head.uri.query().map(String::from)))?;
        self.answer(caller, HeldRequest { head, body: body::small(body).await? }).await
    }

    /// As [`Workers::ask`], for a request of the server's own.
    pub(crate) async fn post(&self, caller: &Caller, path: &'static str, body: Vec<u8>) -> Result<Response, ApiError> {
        self.answer(caller, HeldRequest { head: head(Method::POST, path), body: body.into() }).await
    }

    /// Streams a request to the main worker, once. If the worker ends, the caller has to recover.
    pub(crate) async fn relay(&self, request: Request) -> Result<Response, ApiError> {
        self.main()
            .await?
            .send(request)
            .await
            .map_err(|_| ApiError::new(ErrorKind::Unavailable, "the query worker ended before it answered"))
    }

    async fn answer(&self, caller: &Caller, mut held: HeldRequest) -> Result<Response, ApiError> {
        let _turn = caller.query_turn().await?;
        address_to(caller, &mut held.head.headers)?;
        let hash = self.hasher.hash_one((&caller.tenant, held.head.uri.path(), &held.body));
        let time_limit = self.settings.limits.time.saturating_add(GRACE);
        let too_slow = || ApiError::from(self.settings.limits.too_slow());
        if !self.refused.lock().unwrap_or_else(PoisonError::into_inner).contains(&hash) {
            let worker = self.main().await?;
            match timeout(time_limit, worker.send(held.request())).await {
                Ok(Ok(response)) => return Ok(response),
                Ok(Err(Unanswered::Reset(cause))) => return Err(ApiError::internal(cause)),
                Ok(Err(Unanswered::OutOfMemory | Unanswered::Ended(_))) => {}
                Err(_) => {
                    worker.end();
                    return Err(too_slow());
                }
            }
        }
        timeout(time_limit, self.answer_alone(&held, hash)).await.map_err(|_| too_slow())?
    }

    async fn answer_alone(&self, held: &HeldRequest, hash: u64) -> Result<Response, ApiError> {
        let spare = self.spare();
        let mut slot = spare.lock().await;
        // It stays out of the slot unless it answers, so that no one inherits a query that is still running.
        let worker = match slot.take().filter(|worker| worker.is_alive()) {
            Some(worker) => worker,
            None => Worker::start(&self.settings.without_peers(), &self.supervisor).await?,
        };
        let outcome = worker.send(held.request()).await;
        self.remember(hash, outcome.is_err());
        match outcome {
            Ok(response) => {
                self.count_blocks_of(&worker).await;
                *slot = Some(worker);
                Ok(response)
            }
            Err(Unanswered::OutOfMemory) => Err(self.settings.limits.too_large().into()),
            Err(Unanswered::Ended(cause) | Unanswered::Reset(cause)) => Err(ApiError::internal(cause)),
        }
    }

    fn spare(&self) -> Arc<Slot> {
        let mut spare = self.spare.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = spare.upgrade().unwrap_or_default();
        *spare = Arc::downgrade(&slot);
        slot
    }

    fn remember(&self, hash: u64, is_refused: bool) {
        let mut refused = self.refused.lock().unwrap_or_else(PoisonError::into_inner);
        refused.retain(|known| *known != hash);
        if is_refused {
            refused.push_front(hash);
            refused.truncate(REMEMBERED_REFUSALS);
        }
    }

    async fn count_blocks_of(&self, worker: &Arc<Worker>) -> Option<()> {
        let request = Request::from_parts(head(Method::GET, child::SCANNED_PATH), Body::empty());
        let body = body::small(worker.send(request).await.ok()?.into_body()).await.ok()?;
        let more = worker.newly_scanned(serde_json::from_slice(&body).ok()?);
        self.blocks_scanned.fetch_add(more, Ordering::Relaxed);
        Some(())
    }

    /// Brings [`Workers::blocks_scanned`] up to date, unless the worker is slow to say.
    pub(crate) async fn count_blocks(&self) {
        let count = async { self.count_blocks_of(&self.main().await.ok()?).await };
        if !matches!(timeout(COUNT_TIMEOUT, count).await, Ok(Some(()))) {
            tracing::debug!("the query worker did not give its counts");
        }
    }

    pub(crate) fn blocks_scanned(&self) -> u64 {
        self.blocks_scanned.load(Ordering::Relaxed)
    }

    /// How many workers were ended for their memory.
    pub(crate) fn memory_kills(&self) -> u64 {
        self.supervisor.kills()
    }
}

/// Answers the server's own queries about one tenant, which count against that tenant's share.
pub(crate) struct TenantSql {
    pub(crate) workers: Arc<Workers>,
    pub(crate) caller: Caller,
}

#[async_trait]
impl Sql for TenantSql {
    async fn query(&self, sql: &str) -> Result<Answer, QueryError> {
        let request = serde_json::to_vec(&json!({ "sql": sql, "format": "full" }))?;
        let (head, body) = self.workers.post(&self.caller, sql::PATH, request).await?.into_parts();
        let body = body::within(body, MAX_READ_BYTES, self.workers.settings.limits.time).await?;
        if head.status.is_success() {
            return Ok(serde_json::from_slice(&body)?);
        }
        Err(serde_json::from_slice::<ApiError>(&body)?.into())
    }
}
