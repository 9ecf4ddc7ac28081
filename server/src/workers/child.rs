//! The worker process: the query engine, behind the routes that the server hands on. The server has checked
//! each request's token already.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{fs, io, thread};

use axum::routing::{get, post};
use axum::{Json, Router};
use hyper::server::conn::http2::Builder;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde::{Deserialize, Serialize};
use tepui_analysis::app_frames::AppFrames;
use tepui_query::{Engine, EngineConfig, Limits, Peers};
use tepui_store::Store;
use tokio::runtime::{self, Handle};

use super::Engines;
use super::process::{CONNECTION_WINDOW, STREAM_WINDOW};
use crate::{LogSettings, ServerError, grpc, peers, protocols, sql, web};

pub(super) const SCANNED_PATH: &str = "/scanned-blocks";
pub(crate) const SCRATCH_PATH: &str = "/scratch";

/// What the server tells a worker when it starts it.
#[derive(Clone, Serialize, Deserialize)]
pub struct WorkerSettings {
    pub(crate) store: String,
    pub(crate) window: Duration,
    pub(crate) limits: Limits,
    pub(crate) app_frames: AppFrames,
    pub(crate) peers: Option<Peers>,
    pub logging: Option<LogSettings>,
}

impl WorkerSettings {
    /// Reads the line that the server writes to a new worker's standard input.
    pub fn from_stdin() -> io::Result<Self> {
        let mut line = String::new();
        io::stdin().read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    /// A query that is run alone must not be shared, or it would end the peers' workers again.
    pub(super) fn without_peers(&self) -> Self {
        Self { peers: None, ..self.clone() }
    }
}

/// Runs each request on the main runtime, away from the thread that carries the connection.
#[derive(Clone)]
struct OnRuntime(Handle);

impl<Work: Future<Output: Send> + Send + 'static> hyper::rt::Executor<Work> for OnRuntime {
    fn execute(&self, work: Work) {
        self.0.spawn(work);
    }
}

async fn routes(settings: WorkerSettings) -> Result<Router, ServerError> {
    let WorkerSettings { store, window, limits, app_frames, peers, .. } = settings;
    let mut engine = Engine::new(Store::open_lazily(&store).await?, EngineConfig { limits, app_frames })?;
    if let Some(peers) = &peers {
        engine = engine.with_peers(peers)?;
    }
    let counted = engine.clone();
    Ok(Router::new()
        .route(SCANNED_PATH, get(async move || Json(counted.blocks_scanned())))
        .route(sql::PATH, post(sql::answer))
        .route(SCRATCH_PATH, web::scratch_answers())
        .merge(protocols::querier_answers(window))
        .merge(grpc::flight_answers())
        .merge(peers::answers(&engine))
        .with_state(Engines::new(engine)))
}

fn serve_connection(routes: Router, requests: Handle) -> Result<(), ServerError> {
    let socket = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let connection = Builder::new(OnRuntime(requests))
            .max_concurrent_streams(None)
            .max_pending_accept_reset_streams(usize::MAX)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .serve_connection(
                TokioIo::new(tokio::net::UnixStream::from_std(socket)?),
                TowerToHyperService::new(routes),
            );
        if let Err(error) = connection.await {
            tracing::debug!(%error, "the connection to the server ended");
        }
        Ok(())
    })
}

/// Answers the server's requests, and returns when the server has gone.
///
/// The caller should ignore SIGINT and SIGTERM. A terminal and systemd send those to the server's children too, while
/// the server may still need its worker to finish the requests under way.
pub async fn run(settings: WorkerSettings) -> Result<(), ServerError> {
    thread::spawn(|| std::process::exit(io::copy(&mut io::stdin(), &mut io::sink()).is_err().into()));

    // The name is for `top`. The score has the kernel end this process first when the machine runs out of memory.
    for (file, value) in [("/proc/self/comm", "tepui-query"), ("/proc/self/oom_score_adj", "1000")] {
        if let Err(error) = fs::write(file, value) {
            tracing::debug!(%error, "could not set {file}");
        }
    }
    let (routes, requests) = (routes(settings).await?, Handle::current());
    tokio::task::spawn_blocking(|| serve_connection(routes, requests)).await?
}
