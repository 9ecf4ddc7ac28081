//! Sends the server the symbols of the binaries that recordings have samples of, unless it has as good already.
//!
//! This has a task of its own, so samples never wait for it. Nothing of it is kept on disk: a restarted agent asks again
//! about the binaries of its next recording.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use foldhash::HashMap;
use futures::future::BoxFuture;
use tepui_ingest::{HostBinary, available_memory};
use tepui_schemas::units;
use tepui_symbols::{Binary, Detail, Fault, SymbolTable};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use crate::{SendError, jittered};

/// A server's tables expire with its retention, so it is asked again after about this long.
const REMEMBERED_FOR: Duration = Duration::from_secs(86_400);
const MOST_REMEMBERED: usize = 65_536;
/// Each holds up to three files open. A binary that finds no room is offered again by the next recording that has it.
const MOST_WAITING: usize = 128;
/// After these, a binary goes to the back of the queue, so that one which always fails holds up no other.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new().with_min_delay(Duration::from_secs(1)).with_max_times(5);
const BETWEEN_TURNS: Duration = Duration::from_secs(60);

/// The part of a server that keeps the symbols of the agent's tenant.
pub trait SymbolServer: Send + Sync {
    /// `None` if it has no symbols of that build.
    fn detail<'a>(&'a self, build_id: &'a str) -> BoxFuture<'a, Result<Option<Detail>, SendError>>;
    fn send_table<'a>(&'a self, table: &'a SymbolTable) -> BoxFuture<'a, Result<(), SendError>>;
}

#[derive(Clone)]
pub enum SymbolUploads {
    To(Arc<dyn SymbolServer>),
    /// The agent writes to Kafka, which takes no symbols.
    Impossible,
    Off,
}

/// A build id, and the files that have it. A copy that is not stripped, or a new debug file, may say more.
type Files = (String, PathBuf, Option<PathBuf>);

#[derive(Default)]
struct Queue {
    /// They stay open, so that a deployment may remove them while the server is away.
    waiting: VecDeque<(Files, Arc<Binary>)>,
    /// When each is to be asked about again. `None` while it is waiting.
    due: HashMap<Files, Option<Instant>>,
}

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Uploads {
    destination: SymbolUploads,
    queue: Arc<Mutex<Queue>>,
    arrived: Arc<Notify>,
}

fn open((build_id, path, debug_file): &Files) -> Result<Binary, String> {
    let open = |path| match Binary::open(path) {
        Ok(binary) if binary.build_id() == build_id => Ok(binary),
        Ok(_) => Err(format!("{} has been replaced by another build", path.display())),
        Err(error) => Err(error.to_string()),
    };
    let binary = match debug_file {
        Some(debug_file) => open(path)?.with_debug_file(open(debug_file)?),
        None => open(path)?,
    };
    Ok(binary.with_local_supplement())
}

/// `None` if it would name no more than the functions that the binary exports. The reader has named those already.
fn table_of(binary: &Binary) -> Result<Option<SymbolTable>, String> {
    let needed = binary.memory_for_names();
    // The other half is left to the services on the host.
    if available_memory().is_some_and(|free| needed > free / 2) {
        let needed = units::bytes(needed as f64);
        return Err(format!("reading them could take {needed}, over half the free memory; use `tepui symbols add`"));
    }
    match SymbolTable::of(binary) {
        Ok(table) => Ok(Some(table).filter(|table| table.detail() > Detail::Exported)),
        Err(error) if matches!(error.fault, Fault::NoSymbols) => Ok(None),
        Err(error) => Err(error.to_string()),
    }
}

/// Says whether anything was sent.
async fn upload(server: &dyn SymbolServer, binary: &Arc<Binary>) -> Result<bool, SendError> {
    let theirs = server.detail(binary.build_id()).await?;
    if theirs == Some(Detail::Lines) {
        return Ok(false);
    }
    let binary = binary.clone();
    let table = spawn_blocking(move || table_of(&binary)).await.unwrap_or_else(|error| Err(error.to_string()));
    match table.map_err(SendError::Refused)?.filter(|table| Some(table.detail()) > theirs) {
        Some(table) => server.send_table(&table).await.map(|()| true),
        None => Ok(false),
    }
}

impl Uploads {
    pub(crate) fn new(destination: SymbolUploads) -> Self {
        Self { destination, queue: Arc::default(), arrived: Arc::default() }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Opens the files at once, and so with the ids of the calling thread.
    pub(crate) fn offer(&self, binaries: &[HostBinary]) {
        static SAID: Once = Once::new();
        match self.destination {
            SymbolUploads::To(_) => {}
            SymbolUploads::Impossible if !binaries.is_empty() => {
                let advice = "frames are named from this host's files, and `tepui symbols add` can name the rest";
                return SAID.call_once(|| tracing::info!("symbols are not uploaded through Kafka; {advice}"));
            }
            _ => return,
        }
        let now = Instant::now();
        self.queue().due.retain(|_, due| due.is_none_or(|due| due > now));
        for binary in binaries {
            let files = (binary.build_id.clone(), binary.path.clone(), binary.debug_path.clone());
            let is_wanted = |queue: &Queue| {
                !queue.due.contains_key(&files)
                    && queue.waiting.len() < MOST_WAITING
                    && queue.due.len() < MOST_REMEMBERED
            };
            if !is_wanted(&self.queue()) {
                continue;
            }
            match open(&files) {
                Ok(opened) => {
                    let mut queue = self.queue();
                    queue.due.insert(files.clone(), None);
                    queue.waiting.push_back((files, opened.into()));
                    self.arrived.notify_one();
                }
                Err(cause) => tracing::warn!(%cause, "a binary's symbols are not uploaded"),
            }
        }
    }

    pub(crate) async fn run(self) {
        let SymbolUploads::To(server) = &self.destination else { return };
        loop {
            let Some((files, binary)) = self.queue().waiting.pop_front() else {
                self.arrived.notified().await;
                continue;
            };
            let (build_id, path) = (&files.0, files.1.display());
            let tries = (|| upload(&**server, &binary)).retry(RETRIES).adjust(|_, wait| wait.map(jittered));
            match tries.when(|error| matches!(error, SendError::Failed(_))).await {
                Ok(true) => tracing::info!(%path, build_id, "uploaded symbols"),
                Ok(false) => tracing::debug!(%path, build_id, "there are no better symbols to upload"),
                Err(SendError::Refused(cause)) => tracing::warn!(%path, %cause, "its symbols are not uploaded"),
                Err(SendError::Failed(cause)) => {
                    tracing::warn!(%path, %cause, "could not upload symbols; trying again later");
                    self.queue().waiting.push_back((files, binary));
                    sleep(jittered(BETWEEN_TURNS)).await;
                    continue;
                }
            }
            self.queue().due.insert(files, Some(Instant::now() + jittered(REMEMBERED_FOR)));
        }
    }
}
