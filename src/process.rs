//! What a process that keeps running needs: a log, and a way to be stopped.

use std::io::{IsTerminal, stderr};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use crate::exit::usage;

/// Sends `tracing` events to standard error. `level` is for our own crates; others say only what is wrong.
pub(crate) fn start_logging(level: &str, is_json: bool) -> anyhow::Result<()> {
    let filter =
        EnvFilter::try_new(format!("warn,tepui={level}")).map_err(|cause| usage(format!("--log-level: {cause}")))?;
    let logger =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr).with_ansi(stderr().is_terminal());
    let started = if is_json { logger.json().flatten_event(true).try_init() } else { logger.try_init() };
    started.map_err(|cause| anyhow::anyhow!(cause))
}

/// Cancelled by the first SIGTERM or SIGINT.
pub(crate) fn on_signal() -> std::io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let guard = stop.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        drop(guard);
    });
    Ok(stop)
}
