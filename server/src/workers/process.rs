//! One worker, as the server sees it.
//!
//! Its standard output is one end of a socket pair that carries HTTP/2, so it has no address that anyone else could
//! reach. Its standard input brings its settings and then stays open. When the server ends, in any way, the kernel
//! closes that pipe and the worker exits.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{Uri, Version};
use axum::response::Response;
use http_body_util::BodyExt;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tepui_schemas::ErrorKind;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::WorkerSettings;
use super::supervisor::{Supervisor, WorkerProcess};
use crate::error::ApiError;

/// The argument with which the server runs its own program as a query worker.
pub const WORKER_COMMAND: &str = "query-worker";
/// The most of one answer that waits in the server for a slow client.
pub(super) const STREAM_WINDOW: u32 = 1 << 20;
/// The largest that HTTP/2 allows, so that slow clients together never hold up the others.
pub(super) const CONNECTION_WINDOW: u32 = (1 << 31) - 1;
/// A request fails a moment before its connection is seen to close.
const CLOSING_TIME: Duration = Duration::from_secs(1);
/// From the supervisor, or from the kernel when the machine has less memory than the limit.
const SIGKILL: i32 = 9;
/// How Rust ends a process that cannot have an allocation, or that overflows a stack.
const SIGABRT: i32 = 6;

pub(super) enum Unanswered {
    OutOfMemory,
    /// The process ended for another reason.
    Ended(String),
    /// The process lives, but dropped this request.
    Reset(String),
}

/// Dropping it ends the process.
pub(super) struct Worker {
    process: Arc<WorkerProcess>,
    sender: SendRequest<Body>,
    closed: CancellationToken,
    blocks_scanned: AtomicU64,
}

fn spawn(settings: &WorkerSettings) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    // This path is the running program, even after an upgrade has replaced the file.
    let mut child = Command::new("/proc/self/exe")
        .arg0("tepui")
        .arg(WORKER_COMMAND)
        .env_remove("TEPUI_CONFIG")
        .stdin(Stdio::piped())
        .stdout(OwnedFd::from(theirs))
        .spawn()?;
    let line = serde_json::to_string(settings)? + "\n";
    child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(line.as_bytes())?;
    ours.set_nonblocking(true)?;
    Ok((child, ours))
}

impl Worker {
    pub(super) async fn start(settings: &WorkerSettings, supervisor: &Supervisor) -> Result<Arc<Self>, ApiError> {
        let failed = |cause: &dyn std::fmt::Display| {
            ApiError::new(ErrorKind::Unavailable, format!("cannot start a query worker: {cause}"))
        };
        let (child, socket) = spawn(settings).map_err(|cause| failed(&cause))?;
        let process = supervisor.watch(child);
        let socket = tokio::net::UnixStream::from_std(socket).map_err(|cause| failed(&cause))?;
        let (sender, connection) = Builder::new(TokioExecutor::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .handshake(TokioIo::new(socket))
            .await
            .map_err(|cause| failed(&cause))?;
        let closed = CancellationToken::new();
        let closing = closed.clone().drop_guard();
        tokio::spawn(async move {
            let ended = connection.await;
            tracing::debug!(?ended, "a query worker's connection closed");
            drop(closing);
        });
        Ok(Arc::new(Self { process, sender, closed, blocks_scanned: AtomicU64::new(0) }))
    }

    pub(super) fn is_alive(&self) -> bool {
        !self.closed.is_cancelled() && !self.process.is_killed()
    }

    pub(super) fn end(&self) {
        self.process.kill();
    }

    /// How far `total` is past the last total that the worker gave.
    pub(super) fn newly_scanned(&self, total: u64) -> u64 {
        total.saturating_sub(self.blocks_scanned.fetch_max(total, Ordering::Relaxed))
    }

    /// The response's body keeps the worker alive. Dropping the future cancels the query.
    pub(super) async fn send(self: &Arc<Self>, mut request: Request) -> Result<Response, Unanswered> {
        let address = Uri::builder().scheme("http").authority("worker").path_and_query(request.uri().path()).build();
        *request.uri_mut() = address.map_err(|cause| Unanswered::Reset(cause.to_string()))?;
        *request.version_mut() = Version::HTTP_2;
        match self.sender.clone().send_request(request).await {
            Ok(response) => {
                let worker = self.clone();
                let (mut head, body) = response.into_parts();
                head.version = Version::default();
                let body = body.map_err(move |error| {
                    tracing::warn!(%error, alive = worker.is_alive(), "a query worker's answer broke off");
                    error
                });
                Ok(Response::from_parts(head, Body::new(body)))
            }
            Err(error) => Err(self.explain(&error).await),
        }
    }

    async fn explain(&self, error: &hyper::Error) -> Unanswered {
        if timeout(CLOSING_TIME, self.closed.cancelled()).await.is_err() && !self.process.is_killed() {
            return Unanswered::Reset(format!("the query worker dropped the request: {error}"));
        }
        match self.process.ended().await {
            Some(status) if matches!(status.signal(), Some(SIGKILL | SIGABRT)) => Unanswered::OutOfMemory,
            Some(status) => Unanswered::Ended(format!("the query worker ended with {status}")),
            None => Unanswered::Ended("the query worker ended".into()),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.end();
    }
}
