//! `tepui agent`

mod targets;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use tepui_agent::{MAX_CAPTURE_BYTES, Network, SendError, Spool, SymbolServer, SymbolUploads, TargetKind};
use tepui_ingest::Charset;
use tepui_log::Record;
use tepui_schemas::{Tenant, units};
use tepui_symbols::{Detail, SymbolTable};

use super::options;
use super::options::LabelArgs;
use crate::client::{Client, Failure};
use crate::config::ConfigFile;
use crate::exit::{Status, usage};
use crate::process::{on_signal, start_logging};
use crate::remote::{Remote, RemoteArgs};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Take thread dumps of the local JVMs whose command line matches
    #[arg(long, value_name = "REGEX")]
    jvm: Vec<String>,
    /// Also profile those JVMs continuously, with Flight Recorder
    #[arg(long)]
    jvm_profile: bool,
    /// Send the dumps and recordings that appear under a folder
    #[arg(long, value_name = "FOLDER")]
    watch: Vec<PathBuf>,
    /// Follow a GC log as it grows and rotates
    #[arg(long, value_name = "FILE")]
    follow: Vec<PathBuf>,
    /// Scrape a Go program, as in http://localhost:6060
    #[arg(long, value_name = "URL")]
    scrape: Vec<String>,
    /// Run a shell command that prints a format that tepui reads
    #[arg(long, value_name = "COMMAND")]
    exec: Vec<String>,
    /// Do not send the server the symbols of the binaries that perf has sampled
    #[arg(long)]
    no_symbol_upload: bool,
    /// How often to collect [default: 5s for --watch, 30s for the others]
    #[arg(long, value_name = "SPAN", value_parser = targets::interval)]
    interval: Option<Duration>,
    /// The encoding of text files, such as latin1 or utf-16le [default: guessed]
    #[arg(long, value_name = "NAME")]
    encoding: Option<Charset>,
    /// Where data waits while the server is away
    #[arg(long, value_name = "FOLDER", default_value = "tepui-spool")]
    spool: PathBuf,
    /// The most that the spool may hold
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = options::size)]
    spool_size: u64,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: String,
    #[command(flatten)]
    remote: RemoteArgs,
    #[command(flatten)]
    labels: LabelArgs,
}

struct HostNetwork {
    remote: Remote,
    http: reqwest::Client,
}

impl HostNetwork {
    async fn get(&self, url: &str) -> anyhow::Result<Vec<u8>> {
        // The address may hold a password.
        let sent = self.http.get(url).send().await.and_then(reqwest::Response::error_for_status);
        let (mut response, mut body) = (sent.map_err(reqwest::Error::without_url)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            anyhow::ensure!(
                body.len() + chunk.len() <= MAX_CAPTURE_BYTES,
                "the profile is over {}",
                units::bytes(MAX_CAPTURE_BYTES as f64)
            );
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

fn send_error(failure: Failure) -> SendError {
    if failure.blames_content() { SendError::Refused(failure.text) } else { SendError::Failed(failure.text) }
}

impl SymbolServer for Client {
    fn detail<'a>(&'a self, build_id: &'a str) -> BoxFuture<'a, Result<Option<Detail>, SendError>> {
        self.symbols_detail(build_id).map_err(send_error).boxed()
    }

    fn send_table<'a>(&'a self, table: &'a SymbolTable) -> BoxFuture<'a, Result<(), SendError>> {
        self.send_symbols(table.encode()).map_ok(drop).map_err(send_error).boxed()
    }
}

impl Network for HostNetwork {
    fn send<'a>(&'a self, tenant: Option<&'a Tenant>, records: &'a [Record]) -> BoxFuture<'a, Result<(), SendError>> {
        self.remote.send(tenant, records).map_err(send_error).boxed()
    }

    fn fetch<'a>(&'a self, url: &'a str) -> BoxFuture<'a, Result<Vec<u8>, String>> {
        self.get(url).map_err(|error| format!("{error:#}")).boxed()
    }
}

pub(crate) async fn run(args: Args, file: &ConfigFile) -> anyhow::Result<Status> {
    let targets = targets::all(&args, file)?;
    start_logging(&args.log_level, false)?;
    let stop = on_signal()?;
    let remote = args.remote.open()?.ok_or_else(|| usage("give --server or --kafka"))?;
    let needs_certificates =
        targets.iter().any(|target| matches!(&target.kind, TargetKind::Scrape { url, .. } if url.starts_with("https")));
    let http = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tls_built_in_root_certs(needs_certificates);
    let symbols = match &remote {
        _ if args.no_symbol_upload => SymbolUploads::Off,
        Remote::Server(client) => SymbolUploads::To(Arc::new(client.for_tenant(args.remote.tenant.tenant.as_ref()))),
        Remote::Kafka(_) => SymbolUploads::Impossible,
    };
    let network = Arc::new(HostNetwork { remote, http: http.build()? });
    let spool = Spool::open(&args.spool, args.spool_size, args.remote.tenant.tenant)?;
    tracing::info!(targets = targets.len(), "started");
    tepui_agent::run(targets, spool, network, symbols, stop).await?;
    Ok(Status::Done)
}
