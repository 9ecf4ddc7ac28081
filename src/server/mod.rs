//! The server: starts each role's work, serves HTTP, and stops them in an order that loses nothing.

mod access;
mod admin;
mod body;
mod error;
mod grpc;
mod health;
mod ingest;
mod intake;
mod listener;
mod metrics;
mod peers;
mod protocols;
mod reports;
mod routes;
mod sql;
mod upload_memory;
mod web;
mod workers;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tepui_aggregate::{Aggregator, AggregatorConfig, Compactor};
use tepui_log::{Log, open_embedded};
use tepui_query::Limits;
use tepui_store::Store;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::access::Gate;
use self::health::Readiness;
use self::intake::Intake;
use self::listener::Listener;
use self::metrics::Metrics;
pub(crate) use self::workers::run as run_worker;
use self::workers::{Settings, Workers};
use crate::commands::serve::{Args, Role};
use crate::config::ConfigFile;
use crate::exit::usage;
use crate::process::LogSettings;

/// How long requests under way may take to finish once the server is told to stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(15);

/// Background work. The first task to fail stops the server.
type Tasks = JoinSet<anyhow::Result<()>>;

/// What request handlers share. A part is `None` when no role of this process needs it.
struct State {
    gate: Gate,
    metrics: Metrics,
    readiness: Readiness,
    log: Option<Arc<dyn Log>>,
    store: Option<Store>,
    intake: Option<Intake>,
    workers: Option<Arc<Workers>>,
    /// Cancelled when the server stops taking requests.
    draining: CancellationToken,
}

pub(crate) struct Server {
    url: String,
    listeners: Tasks,
    workers: Tasks,
    draining: CancellationToken,
    drained: CancellationToken,
}

impl Server {
    /// Returns once the server is taking requests.
    pub(crate) async fn start(args: &Args, file: &ConfigFile) -> anyhow::Result<Self> {
        let gate = Gate::new(args)?;
        let listener = Listener::bind(args.listen, &args.access).await?;
        let needs_store = args.role.iter().any(|role| *role != Role::Ingest);
        let store = if needs_store { Some(Store::create(&args.store).await?) } else { None };
        let log = open_log(args)?;
        let (draining, drained) = (CancellationToken::new(), CancellationToken::new());
        let (mut listeners, mut workers, mut metrics) = (Tasks::new(), Tasks::new(), Metrics::new());
        let mut readiness = Readiness::default();

        if let Some((log, store)) = log.clone().zip(store.clone()).filter(|_| args.has(Role::Aggregate)) {
            let aggregator = Aggregator::new(log, store, aggregator_config(args));
            metrics.watch_aggregator(aggregator.stats());
            readiness.aggregator = Some(aggregator.stats());
            let drained = drained.clone();
            workers.spawn(async move { Ok(aggregator.run(drained).await?) });
        }
        if let Some(store) = store.clone().filter(|_| args.has(Role::Compact)) {
            let compactor = Compactor::new(store, args.upkeep.config());
            metrics.watch_compactor(compactor.stats());
            readiness.compactor = Some(compactor.stats());
            let draining = draining.clone();
            workers.spawn(async move {
                compactor.run(draining).await;
                Ok(())
            });
        }
        let answers = args.has(Role::Query) || args.has(Role::Report);
        let query_workers = if answers { Some(Workers::start(worker_settings(args, file)?).await?) } else { None };
        if let Some(query_workers) = query_workers.clone() {
            metrics.watch_workers(query_workers);
        }
        let intake = log
            .clone()
            .filter(|_| args.has(Role::Ingest))
            .map(|log| Intake::new(log, readiness.aggregator.clone(), &args.limits, metrics.intake()));
        let state = Arc::new(State {
            gate,
            metrics,
            readiness,
            log,
            store,
            intake,
            workers: query_workers,
            draining: draining.clone(),
        });

        let reports = reports::start(args, file, &state, &mut workers).await?;
        grpc::start(args, &state, &mut listeners).await?;
        let url = listener.url();
        listeners.spawn(listener.serve(routes::all(args, &state, reports), draining.clone()));
        tracing::info!(%url, roles = ?args.role, "started");
        Ok(Self { url, listeners, workers, draining, drained })
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// Listeners stop first, so that the aggregator's last flush holds every acknowledged upload.
    pub(crate) async fn run_until(mut self, stop: CancellationToken) -> anyhow::Result<()> {
        let ended = tokio::select! {
            () = stop.cancelled() => Ok(()),
            error = first_failure(&mut self.listeners) => Err(error),
            error = first_failure(&mut self.workers) => Err(error),
        };
        tracing::info!("draining");
        self.draining.cancel();
        if tokio::time::timeout(DRAIN_TIMEOUT, finish(&mut self.listeners)).await.is_err() {
            tracing::warn!("some requests were still running, and were cut off");
            self.listeners.shutdown().await;
        }
        self.drained.cancel();
        ended.and(finish(&mut self.workers).await)
    }
}

async fn first_failure(tasks: &mut Tasks) -> anyhow::Error {
    match finish(tasks).await {
        Err(error) => error,
        Ok(()) => std::future::pending().await,
    }
}

async fn finish(tasks: &mut Tasks) -> anyhow::Result<()> {
    while let Some(finished) = tasks.join_next().await {
        finished??;
    }
    Ok(())
}

fn open_log(args: &Args) -> anyhow::Result<Option<Arc<dyn Log>>> {
    if !args.has(Role::Ingest) && !args.has(Role::Aggregate) {
        return Ok(None);
    }
    if let Some(kafka) = args.kafka.open()? {
        return Ok(Some(kafka));
    }
    if !args.has(Role::Aggregate) {
        return Err(usage(
            "the embedded log has one owner, so the ingest role needs the aggregate role too, or --kafka",
        ));
    }
    let folder = match &args.wal {
        Some(folder) => folder.clone(),
        None if args.store.contains("://") => {
            return Err(usage("a store on S3 needs --kafka, or --wal with a local folder"));
        }
        None => PathBuf::from(&args.store).join("log"),
    };
    Ok(Some(open_embedded(&folder).context("cannot open the embedded log")?))
}

fn aggregator_config(args: &Args) -> AggregatorConfig {
    let is_local = args.kafka.kafka.is_none() && !args.store.contains("://");
    let defaults = if is_local { AggregatorConfig::embedded() } else { AggregatorConfig::kafka() };
    AggregatorConfig {
        window: args.window,
        flush_interval: args.flush_interval.unwrap_or(defaults.flush_interval),
        ..defaults
    }
}

fn worker_settings(args: &Args, file: &ConfigFile) -> anyhow::Result<Settings> {
    let limits = Limits {
        memory_bytes: usize::try_from(args.limits.query_memory).unwrap_or(usize::MAX),
        time: args.limits.query_timeout,
        rows: args.limits.query_rows,
        concurrency: args.limits.query_concurrency,
    };
    Ok(Settings {
        store: args.store.clone(),
        window: args.window,
        limits,
        app_frames: file.app_frames.clone(),
        peers: peers::configured(args)?,
        log: LogSettings::in_use(),
    })
}
