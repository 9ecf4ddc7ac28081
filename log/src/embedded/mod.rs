//! A log of one partition in a local folder, with one owner.
//!
//! One thread does all the writing. Appends that arrive while it syncs share the next `fsync`.

mod frame;
mod reader;
mod segments;

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use async_trait::async_trait;
use bytes::Bytes;
use tepui_schemas::{limits, units};
use tokio::sync::{oneshot, watch};

use self::frame::Framing;
use self::segments::{Extent, Segments};
use crate::{Log, LogError, LogId, Reader, Record, Result};

const QUEUED_REQUESTS: usize = 1_024;

#[derive(Clone, Debug)]
pub struct EmbeddedConfig {
    /// A segment is closed once it is this long.
    pub segment_bytes: u64,
    /// While this much awaits the aggregator, appends are refused as [`LogError::Behind`].
    pub max_untrimmed_bytes: u64,
}

impl Default for EmbeddedConfig {
    fn default() -> Self {
        Self { segment_bytes: 4 << 20, max_untrimmed_bytes: 1 << 30 }
    }
}

/// Creates the folder if need be, takes its lock, and cuts off a torn tail.
pub fn open_embedded(folder: impl AsRef<Path>) -> Result<Arc<dyn Log>> {
    open_embedded_with(folder, EmbeddedConfig::default())
}

pub fn open_embedded_with(folder: impl AsRef<Path>, config: EmbeddedConfig) -> Result<Arc<dyn Log>> {
    let folder = folder.as_ref();
    let segments = Segments::open(folder, config.segment_bytes)?;
    let (id, framing) = (segments.id.clone(), segments.framing);
    let (published, extent) = watch::channel(segments.extent.clone());
    let (requests, inbox) = mpsc::sync_channel(QUEUED_REQUESTS);
    let limit = config.max_untrimmed_bytes;
    let writer = Writer { folder: folder.into(), segments, published, limit };
    let thread = std::thread::Builder::new().name("log-writer".into()).spawn(move || writer.run(&inbox));
    let _writer = WriterThread(Some(thread.map_err(|cause| LogError::io(folder, &cause))?));
    Ok(Arc::new(Embedded(Arc::new(LogHandle { id, folder: folder.into(), framing, limit, extent, requests, _writer }))))
}

struct Embedded(Arc<LogHandle>);

struct LogHandle {
    id: LogId,
    folder: PathBuf,
    framing: Framing,
    limit: u64,
    extent: watch::Receiver<Extent>,
    // Dropped before `_writer`, which ends the thread that it then waits for.
    requests: mpsc::SyncSender<(Request, Reply)>,
    _writer: WriterThread,
}

/// Waits for the writer when dropped, so that the folder's lock is free by then.
struct WriterThread(Option<JoinHandle<()>>);

impl Drop for WriterThread {
    fn drop(&mut self) {
        if self.0.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the log's writer panicked");
        }
    }
}

enum Request {
    Append(Vec<Bytes>),
    Trim(i64),
    CheckSpace,
}

type Reply = oneshot::Sender<Result<()>>;

impl LogHandle {
    async fn request(&self, request: Request) -> Result<()> {
        let (reply, answer) = oneshot::channel();
        match self.requests.try_send((request, reply)) {
            Ok(()) => answer.await.map_err(|_| writer_stopped())?,
            Err(mpsc::TrySendError::Full(_)) => {
                Err(LogError::Behind(format!("{QUEUED_REQUESTS} appends are waiting for the disk")))
            }
            Err(mpsc::TrySendError::Disconnected(_)) => Err(writer_stopped()),
        }
    }
}

fn writer_stopped() -> LogError {
    LogError::Unavailable("its writer has stopped".into())
}

fn check_room(untrimmed: u64, limit: u64) -> Result<()> {
    if untrimmed >= limit {
        let [waiting, limit] = [untrimmed, limit].map(|size| units::bytes(size as f64));
        return Err(LogError::Behind(format!("{waiting} await the aggregator, and the limit is {limit}")));
    }
    Ok(())
}

#[async_trait]
impl Log for Embedded {
    async fn append(&self, records: Vec<Record>) -> Result<()> {
        if let Some(bytes) = records.iter().map(|record| record.bytes.len()).find(|&n| n > limits::RECORD_BYTES) {
            let [size, limit] = [bytes, limits::RECORD_BYTES].map(|size| units::bytes(size as f64));
            return Err(LogError::Refused(format!("{size} is over the limit of {limit}")));
        }
        self.0.request(Request::Append(records.into_iter().map(|record| record.bytes).collect())).await
    }

    async fn ready(&self) -> Result<()> {
        check_room(self.0.extent.borrow().bytes(), self.0.limit)?;
        self.0.request(Request::CheckSpace).await
    }

    async fn reader(&self) -> Result<Box<dyn Reader>> {
        Ok(Box::new(reader::EmbeddedReader::new(Arc::clone(&self.0))))
    }
}

struct Writer {
    folder: PathBuf,
    segments: Segments,
    published: watch::Sender<Extent>,
    limit: u64,
}

impl Writer {
    fn run(mut self, inbox: &mpsc::Receiver<(Request, Reply)>) {
        while let Ok(first) = inbox.recv() {
            let (mut payloads, mut waiting, mut queued) = (Vec::new(), Vec::new(), 0);
            for (request, reply) in std::iter::once(first).chain(inbox.try_iter().take(QUEUED_REQUESTS)) {
                match request {
                    Request::Append(more) => match check_room(self.segments.extent.bytes() + queued, self.limit) {
                        Ok(()) => {
                            queued += more.iter().map(|payload| payload.len() as u64).sum::<u64>();
                            payloads.extend(more);
                            waiting.push(reply);
                        }
                        behind => answer([reply], &behind),
                    },
                    Request::Trim(offset) => answer([reply], &self.change(|segments| segments.trim(offset))),
                    Request::CheckSpace => answer([reply], &self.change(|segments| segments.check_space())),
                }
            }
            answer(waiting, &self.change(|segments| segments.append(&payloads)));
        }
    }

    fn change(&mut self, change: impl FnOnce(&mut Segments) -> std::io::Result<()>) -> Result<()> {
        let outcome = change(&mut self.segments);
        self.published.send_replace(self.segments.extent.clone());
        outcome.map_err(|cause| LogError::io(&self.folder, &cause))
    }
}

fn answer(replies: impl IntoIterator<Item = Reply>, outcome: &Result<()>) {
    for reply in replies {
        // A caller that went away was never told its records are durable.
        let _ = reply.send(outcome.clone());
    }
}
