//! Gets symbols from debuginfod servers, for the build ids that a store has samples of.
//!
//! `DEBUGINFOD_URLS` is never read. Some distributions set it for everyone, and a build id tells what a fleet runs.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use reqwest::StatusCode;
use tepui_schemas::{Selector, Table, Tenant, units};
use tepui_store::{BlockId, Snapshot, Store, StoreError, plain_build_id};
use tepui_symbols::{Binary, Detail, SymbolTable};
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A server may have to unpack a large package before it sends the first byte.
const READ_TIMEOUT: Duration = Duration::from_secs(120);
const DOWNLOAD_BYTES: u64 = 8 << 30;

/// How often a server looks for new build ids, and in about how many of the newest parts of each tenant's catalogue.
const WATCH_INTERVAL: Duration = Duration::from_secs(10);
const WATCHED_PARTS: usize = 16;
const AFTER_A_MISS: Duration = Duration::from_secs(3_600);
const AFTER_A_FAILURE: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("cannot get {file} from debuginfod: {cause}")]
    Download { file: String, cause: String },
    #[error("debuginfod's {0}")]
    Symbols(#[from] tepui_symbols::SymbolError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Clone, Debug)]
pub struct Debuginfod {
    http: reqwest::Client,
    servers: Vec<Url>,
}

impl Debuginfod {
    /// `None` if there is no server.
    pub fn new(servers: &[Url]) -> reqwest::Result<Option<Self>> {
        let http = || reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT).build();
        (!servers.is_empty()).then(|| Ok(Self { http: http()?, servers: servers.into() })).transpose()
    }

    /// Stores the binary's table, and says how much it holds. `None` if no server has the binary.
    pub async fn add(&self, store: &Store, build_id: &str) -> Result<Option<Detail>, FetchError> {
        let debug_file = self.download(build_id, "debuginfo").await?;
        // A debug file does not always say where the code lies, and lacks Go's own table.
        let needs_code = debug_file.as_ref().is_none_or(Binary::is_debug_file);
        let code = if needs_code { self.download(build_id, "executable").await? } else { None };
        let Some(mut binary) = code.into_iter().chain(debug_file).reduce(Binary::with_debug_file) else {
            return Ok(None);
        };
        if let Some((_, shared)) = binary.supplement_link()
            && let Some(supplement) = self.download(&shared, "debuginfo").await?
        {
            binary = binary.with_supplement(supplement);
        }
        let table = tokio::task::spawn_blocking(move || SymbolTable::of(&binary)).await.map_err(StoreError::from)??;
        store.add_symbols(build_id, table.detail(), table.encode()).await?;
        Ok(Some(table.detail()))
    }

    /// From the first server that has it. One that fails is an error only if no other has the file.
    async fn download(&self, build_id: &str, kind: &str) -> Result<Option<Binary>, FetchError> {
        // A build id is a sender's text. Only GNU's, which are hex, mean anything to debuginfod.
        if build_id.is_empty() || !build_id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        let (file, mut failure) = (format!("buildid/{build_id}/{kind}"), None);
        for server in &self.servers {
            match self.download_from(server, &file).await {
                Ok(Some(binary)) if plain_build_id(binary.build_id()) == plain_build_id(build_id) => {
                    return Ok(Some(binary));
                }
                Ok(Some(other)) => failure = Some(format!("it sent a file whose build id is {}", other.build_id())),
                Ok(None) => {}
                Err(cause) => failure = Some(cause),
            }
        }
        failure.map_or(Ok(None), |cause| Err(FetchError::Download { file, cause }))
    }

    async fn download_from(&self, server: &Url, path: &str) -> Result<Option<Binary>, String> {
        // The URL may hold a password.
        let failed = |error: reqwest::Error| {
            let error = error.without_url();
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
            causes.last().map(ToString::to_string).unwrap_or_default()
        };
        let url = format!("{}/{path}", server.as_str().trim_end_matches('/'));
        let response = self.http.get(url).send().await.map_err(failed)?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let mut response = response.error_for_status().map_err(failed)?;
        let (mut file, mut bytes) = (tempfile::tempfile().map_err(|error| error.to_string())?, 0);
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            bytes += chunk.len() as u64;
            if bytes.max(response.content_length().unwrap_or(0)) > DOWNLOAD_BYTES {
                return Err(format!("it is over the limit of {}", units::bytes(DOWNLOAD_BYTES as f64)));
            }
            file.write_all(&chunk).map_err(|error| error.to_string())?;
        }
        Binary::of_file(Path::new(path), file).map(Some).map_err(|fault| fault.to_string())
    }

    /// Keeps asking for the symbols that the newest samples lack. It never returns.
    pub(crate) async fn watch(self, store: Store) {
        let mut watches: HashMap<Tenant, Watch> = HashMap::new();
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            let Ok(snapshot) = store.snapshot().await else { continue };
            for tenant in snapshot.tenants() {
                let watch = watches.entry(tenant.clone()).or_default();
                if let Err(error) = watch.round(&self, &store.for_tenant(tenant), &snapshot).await {
                    tracing::warn!(%tenant, %error, "could not look for missing symbols");
                }
            }
        }
    }
}

/// What is known of one tenant's newest blocks.
#[derive(Default)]
struct Watch {
    build_ids: HashMap<BlockId, BTreeSet<String>>,
    next_try: HashMap<String, Instant>,
}

impl Watch {
    async fn round(&mut self, servers: &Debuginfod, store: &Store, snapshot: &Snapshot) -> Result<(), StoreError> {
        let (range, mut known) = (store.newest_range(snapshot, WATCHED_PARTS), std::mem::take(&mut self.build_ids));
        for block in store.blocks_for(snapshot, Table::Samples, &Selector::default(), range).await? {
            let build_ids = match known.remove(&block.id) {
                Some(build_ids) => build_ids,
                None => store.read_build_ids(&block).await?,
            };
            self.build_ids.insert(block.id, build_ids);
        }
        self.next_try.retain(|_, time| *time > Instant::now());
        for build_id in self.build_ids.values().flatten() {
            if self.next_try.contains_key(build_id) {
                continue;
            }
            let has_lines = store.symbol_detail(build_id).await? == Some(Detail::Lines);
            let outcome = if has_lines { Ok(None) } else { servers.add(store, build_id).await };
            match &outcome {
                Ok(Some(detail)) => {
                    tracing::info!(tenant = %store.tenant(), ?build_id, %detail, "got symbols from debuginfod")
                }
                Ok(None) => {}
                Err(error) => tracing::warn!(tenant = %store.tenant(), %error, "will ask for these symbols again"),
            }
            let wait =
                if matches!(outcome, Ok(_) | Err(FetchError::Symbols(_))) { AFTER_A_MISS } else { AFTER_A_FAILURE };
            self.next_try.insert(build_id.clone(), Instant::now() + wait);
        }
        Ok(())
    }
}
