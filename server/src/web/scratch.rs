//! Files dropped on the UI. Each drop gets a store of its own in memory, so it never enters the fleet's
//! data or sets off a report. It is found only by the tenant that dropped it. When there are too many, the tenant that has
//! most loses its least recently used.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, RawQuery, State as Shared};
use axum::response::Response;
use axum::routing::post;
use axum::{Extension, Json, Router};
use tepui_aggregate::DirectWriter;
use tepui_ingest::{Options, Outcome, Reader};
use tepui_schemas::{ErrorKind, Profile, Tenant, Timestamp, row, units};
use tepui_store::{Store, WINDOW};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;

use super::scratch_files::Scratch;
use crate::config::Config;
use crate::error::{ApiError, part};
use crate::routes::Routes;
use crate::tenants::{Limit, Tenants};
use crate::upload_memory::UploadMemory;
use crate::workers::{SCRATCH_PATH, Workers};
use crate::{State, body};

const MAX_SCRATCHES: usize = 16;
/// Of Parquet, in one scratch store.
const MAX_STORED_BYTES: u64 = 32 << 20;
const UPLOADS_AT_ONCE: usize = 2;
const QUERIES_AT_ONCE: usize = 2;
const QUEUED_PROFILES: usize = 16;

row! {
    /// The answer to a dropped file. [`Outcome`] explains the fields after `id`.
    pub struct ScratchReply {
        /// Of the scratch store that has the file.
        id: String,
        profiles: usize,
        formats: Vec<String>,
        skipped_lines: usize,
        first_skipped: Option<String>,
        warnings: Vec<String>,
        unknown_files: Vec<String>,
    }
}

struct Kept {
    tenant: Tenant,
    id: String,
    store: Scratch,
}

struct Scratches {
    /// Most recently used last.
    stores: Mutex<VecDeque<Kept>>,
    /// Turns at reading: for large files, and for small ones.
    uploads: [Arc<Semaphore>; 2],
    queries: Semaphore,
    memory: UploadMemory,
    query_timeout: Duration,
    workers: Option<Arc<Workers>>,
    tenants: Arc<Tenants>,
}

pub(super) fn routes(config: &Config, state: &State) -> Routes {
    let scratches = Scratches {
        stores: Mutex::default(),
        uploads: [(); 2].map(|()| Arc::new(Semaphore::new(UPLOADS_AT_ONCE))),
        queries: Semaphore::new(QUERIES_AT_ONCE),
        memory: UploadMemory::new(state.tenants.largest_body(), UPLOADS_AT_ONCE),
        query_timeout: config.query_limits.time,
        workers: state.workers.clone(),
        tenants: state.tenants.clone(),
    };
    Router::new()
        .route("/api/v1/scratch", post(add))
        .route("/api/v1/scratch/{id}/sql", post(query))
        .with_state(Arc::new(scratches))
}

impl Scratches {
    fn stores(&self) -> MutexGuard<'_, VecDeque<Kept>> {
        self.stores.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn find(&self, tenant: &Tenant, id: &str) -> Result<Scratch, ApiError> {
        let is_wanted = |kept: &&Kept| kept.id == id && kept.tenant == *tenant;
        let found = self.stores().iter().find(is_wanted).map(|kept| kept.store.clone());
        let cause = "these files are no longer in the server's memory; drop them again";
        let store = found.ok_or_else(|| ApiError::new(ErrorKind::Gone, cause))?;
        self.keep(tenant, id, &store);
        Ok(store)
    }

    fn keep(&self, tenant: &Tenant, id: &str, store: &Scratch) {
        let mut stores = self.stores();
        stores.retain(|kept| kept.id != id);
        stores.push_back(Kept { tenant: tenant.clone(), id: id.into(), store: store.clone() });
        if stores.len() > MAX_SCRATCHES {
            let held_by_its_tenant =
                |place: &usize| stores.iter().filter(|kept| kept.tenant == stores[*place].tenant).count();
            let oldest_of_most = (0..stores.len()).rev().max_by_key(held_by_its_tenant);
            stores.remove(oldest_of_most.unwrap_or_default());
        }
    }
}

#[derive(Default)]
struct ScratchUpload {
    /// Of the scratch store to add to.
    id: Option<String>,
    name: String,
    options: Options,
}

impl ScratchUpload {
    fn parse(query: &str) -> Result<Self, String> {
        let mut upload = Self { name: "upload".into(), ..Self::default() };
        for (key, value) in url::form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty()) {
            match key.as_ref() {
                "id" => upload.id = Some(value.into()),
                "name" => upload.name = value.into(),
                "encoding" => upload.options.encoding = Some(value.parse()?),
                "type" => upload.options.sample_type = Some(value.into()),
                "timezone" => {
                    upload.options.timezone = Some(value.parse().map_err(|_| format!("{value:?} is not a time zone"))?);
                }
                other => {
                    return Err(format!("{other:?} is not a parameter; use id, name, type, timezone and encoding"));
                }
            }
        }
        Ok(upload)
    }

    fn read(&self, bytes: &[u8], profiles: &mpsc::Sender<Profile>) -> Result<Outcome, ApiError> {
        let read = Reader::new().read_stream(&self.name, bytes, &self.options, &mut |mut profile: Profile| {
            // On the profile, this label would make each file a process, and part a GC log from its histograms.
            for series in &mut profile.series {
                series.key.labels.set("file", self.name.as_str());
            }
            profiles.blocking_send(profile).map_or(ControlFlow::Break(()), ControlFlow::Continue)
        });
        Ok(read?)
    }
}

async fn check_size(store: &Store) -> Result<(), ApiError> {
    if store.snapshot().await?.bytes() > MAX_STORED_BYTES {
        return Err(ApiError::too_large(format!(
            "dropped files are over the limit of {} once stored; use tepui ingest",
            units::bytes(MAX_STORED_BYTES as f64)
        )));
    }
    Ok(())
}

/// The writer is left unfinished, so that a file which then turns out bad can be given up.
async fn write(store: &Store, mut profiles: mpsc::Receiver<Profile>) -> Result<DirectWriter, ApiError> {
    let mut writer = DirectWriter::new(store.clone(), WINDOW);
    while let Some(profile) = profiles.recv().await {
        profile.validate(Timestamp::now()).map_err(ApiError::invalid)?;
        check_size(store).await?;
        writer.push(profile).await?;
    }
    Ok(writer)
}

async fn add(
    scratches: Shared<Arc<Scratches>>,
    Extension(tenant): Extension<Tenant>,
    query: RawQuery,
    body: Body,
) -> Result<Json<ScratchReply>, ApiError> {
    let mut upload = ScratchUpload::parse(&query.0.unwrap_or_default()).map_err(ApiError::invalid)?;
    let caller = scratches.tenants.reader(tenant);
    upload.options.limits.expanded_bytes = caller.limits.max_expanded;
    let (id, scratch) = match upload.id.take() {
        Some(id) => scratches.find(&caller.tenant, &id).map(|store| (id, store))?,
        None => (format!("{:032x}", rand::random::<u128>()), Scratch::new()),
    };
    let own_turn = caller.scratch_turn().await?;
    let body = scratches.memory.receive(body, caller.limits.max_body, None).await;
    let body = body.inspect_err(|error| caller.note_refusal(error, Limit::UploadMemory))?;
    let turn =
        scratches.uploads[usize::from(body.is_small())].clone().acquire_owned().await.map_err(ApiError::internal)?;

    let (sender, profiles) = mpsc::channel(QUEUED_PROFILES);
    let reading = tokio::task::spawn_blocking(move || (upload.read(&body.bytes, &sender), turn, own_turn, body));
    let writer = write(&scratch.store, profiles).await?;
    let outcome = reading.await.map_err(ApiError::internal)?.0?;
    writer.finish().await?;
    scratches.keep(&caller.tenant, &id, &scratch);
    let Outcome { profiles, formats, skipped_lines, first_skipped, warnings, unknown, .. } = outcome;
    let (profiles, skipped_lines) = (profiles as usize, skipped_lines as usize);
    Ok(Json(ScratchReply { id, profiles, formats, skipped_lines, first_skipped, warnings, unknown_files: unknown }))
}

async fn query(
    scratches: Shared<Arc<Scratches>>,
    Extension(tenant): Extension<Tenant>,
    id: Result<Path<String>, PathRejection>,
    query: RawQuery,
    body: Body,
) -> Result<Response, ApiError> {
    let Path(id) = id.map_err(ApiError::invalid)?;
    body::no_parameters(query)?;
    let (request, scratch) = (body::small(body).await?, scratches.find(&tenant, &id)?);
    let caller = scratches.tenants.reader(tenant);
    let _own_turn = caller.scratch_turn().await?;
    let busy = |_| ApiError::new(ErrorKind::Unavailable, "too many queries of dropped files are waiting");
    let _turn = timeout(scratches.query_timeout, scratches.queries.acquire()).await.map_err(busy)?;
    let query = scratch.query(&id, request).await.map_err(ApiError::internal)?;
    part(&scratches.workers)?.post(&caller, SCRATCH_PATH, query).await
}
