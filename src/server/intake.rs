//! The way in for every upload, whatever its protocol: bounded bodies, bounded parsing, then the log.
//! An upload is stored whole or not at all.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use futures::TryStreamExt;
use hyper::body::Body as _;
use tepui_ingest::receivers::{Receiver, Refusal};
use tepui_ingest::{Emit, Limits, Options, Outcome, Reader};
use tepui_log::{Log, Record};
use tepui_schemas::{Profile, Timestamp};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::ApiError;
use super::metrics::IntakeMetrics;
use crate::commands::serve::LimitArgs;

const BODY_TIMEOUT: Duration = Duration::from_secs(300);
/// How many bodies of the largest size may be in memory at once.
const BODIES_HELD: usize = 4;
const MIN_BYTES_HELD: usize = 64 << 20;
const MAX_PARSERS: usize = 16;
const MAX_ENCODED_BYTES: usize = 256 << 20;

/// A request's body, which counts against the memory for uploads until it is dropped.
pub(super) struct Upload {
    pub(super) bytes: Vec<u8>,
    _held: Option<OwnedSemaphorePermit>,
}

/// Collects one upload's records, on a thread where parsing may take its time.
pub(super) struct Parser {
    reader: Reader,
    limits: Limits,
    records: Vec<Record>,
    encoded_bytes: usize,
    profiles: u64,
}

impl Parser {
    /// Reads a file of any known format, and adds its profiles.
    pub(super) fn add_file(&mut self, name: &str, bytes: &[u8], options: Options) -> Result<Outcome, ApiError> {
        let options = Options { limits: self.limits, ..options };
        let read = self.add_each(|reader, emit| reader.read_stream(name, bytes, &options, emit))?;
        Ok(read?)
    }

    /// Adds the profiles of a request in another tool's protocol.
    pub(super) fn add_request(
        &mut self,
        read: impl FnOnce(&mut Receiver) -> Result<(), Refusal>,
    ) -> Result<(), ApiError> {
        let limits = self.limits;
        Ok(self.add_each(|reader, emit| read(&mut Receiver::new(reader, limits, emit)))??)
    }

    /// Adds each profile that `read` emits, and stops it at the first that is refused.
    fn add_each<Read>(&mut self, read: impl FnOnce(&mut Reader, Emit) -> Read) -> Result<Read, ApiError> {
        let mut reader = std::mem::take(&mut self.reader);
        let mut added = Ok(());
        let read = read(&mut reader, &mut |profile| {
            added = self.add(&profile);
            if added.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        self.reader = reader;
        added.map(|()| read)
    }

    fn add(&mut self, profile: &Profile) -> Result<(), ApiError> {
        profile.validate(Timestamp::now()).map_err(ApiError::bad_request)?;
        self.add_encoded(profile, Record::encode(profile).map_err(ApiError::too_large)?)
    }

    /// Adds the records of a profile that has been validated.
    pub(super) fn add_encoded(&mut self, profile: &Profile, records: Vec<Record>) -> Result<(), ApiError> {
        self.encoded_bytes += records.iter().map(|record| record.bytes.len() + size_of::<Record>()).sum::<usize>();
        if self.encoded_bytes > MAX_ENCODED_BYTES {
            return Err(ApiError::too_large(format!(
                "the upload's profiles are over the limit of {MAX_ENCODED_BYTES} bytes once encoded"
            )));
        }
        self.profiles += u64::from(profile.part.number == 0);
        self.records.extend(records);
        Ok(())
    }
}

pub(super) struct Intake {
    log: Arc<dyn Log>,
    max_body: usize,
    limits: Limits,
    memory: Arc<Semaphore>,
    parsers: Arc<Semaphore>,
    /// Kept between uploads for their caches of stacks.
    readers: Arc<Mutex<Vec<Reader>>>,
    metrics: IntakeMetrics,
}

impl Intake {
    pub(super) fn new(log: Arc<dyn Log>, limits: &LimitArgs, metrics: IntakeMetrics) -> Self {
        let max_body = limits.max_body.min(u32::MAX.into()) as usize;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            log,
            max_body,
            limits: Limits { expanded_bytes: limits.max_expanded, ..Limits::default() },
            memory: Arc::new(Semaphore::new((max_body * BODIES_HELD).max(MIN_BYTES_HELD))),
            parsers: Arc::new(Semaphore::new(cores.min(MAX_PARSERS))),
            readers: Arc::default(),
            metrics,
        }
    }

    pub(super) async fn receive(&self, body: Body) -> Result<Upload, ApiError> {
        let late = |_| {
            ApiError::new(
                StatusCode::REQUEST_TIMEOUT,
                format!("the body is over the limit of {BODY_TIMEOUT:?} to arrive"),
            )
        };
        tokio::time::timeout(BODY_TIMEOUT, self.collect(body)).await.map_err(late)?
    }

    async fn collect(&self, body: Body) -> Result<Upload, ApiError> {
        let too_large = || {
            ApiError::too_large(format!(
                "the body is over the limit of {} bytes (--max-body); compress it",
                self.max_body
            ))
        };
        if body.size_hint().lower() > self.max_body as u64 {
            return Err(too_large());
        }
        let (mut bytes, mut held) = (Vec::new(), None::<OwnedSemaphorePermit>);
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = chunks.try_next().await.map_err(ApiError::bad_request)? {
            if bytes.len() + chunk.len() > self.max_body {
                return Err(too_large());
            }
            let permit = self.memory.clone().try_acquire_many_owned(chunk.len() as u32);
            let permit =
                permit.map_err(|_| ApiError::new(StatusCode::TOO_MANY_REQUESTS, "too many uploads are under way"))?;
            match &mut held {
                Some(held) => held.merge(permit),
                None => held = Some(permit),
            }
            bytes.extend_from_slice(&chunk);
        }
        self.metrics.bytes.inc_by(bytes.len() as u64);
        Ok(Upload { bytes, _held: held })
    }

    /// Runs `parse`, and returns once all that it added is durable.
    pub(super) async fn accept<Parsed: Send + 'static>(
        &self,
        upload: Upload,
        parse: impl FnOnce(&[u8], &mut Parser) -> Result<Parsed, ApiError> + Send + 'static,
    ) -> Result<Parsed, ApiError> {
        let turn = self.parsers.clone().acquire_owned().await.map_err(ApiError::internal)?;
        let (readers, limits) = (self.readers.clone(), self.limits);
        let parsing = tokio::task::spawn_blocking(move || {
            let spare = || readers.lock().unwrap_or_else(PoisonError::into_inner);
            let reader = spare().pop().unwrap_or_default();
            let mut parser = Parser { reader, limits, records: Vec::new(), encoded_bytes: 0, profiles: 0 };
            let parsed = parse(&upload.bytes, &mut parser);
            spare().push(parser.reader);
            drop(turn);
            parsed.map(|parsed| (parsed, parser.records, parser.profiles, upload))
        });
        let (parsed, records, profiles, _upload) = parsing.await.map_err(ApiError::internal)??;
        self.log.append(records).await?;
        self.metrics.profiles.inc_by(profiles);
        Ok(parsed)
    }
}
