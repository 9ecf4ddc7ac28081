//! What a process that keeps running needs: a log, and a way to be stopped.

use std::io::{IsTerminal, stderr};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use crate::exit::usage;

static LOG_SETTINGS: OnceLock<LogSettings> = OnceLock::new();

/// Lets a child process log as its parent does.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LogSettings {
    level: String,
    is_json: bool,
}

impl LogSettings {
    pub(crate) fn in_use() -> Option<Self> {
        LOG_SETTINGS.get().cloned()
    }

    pub(crate) fn start(&self) -> anyhow::Result<()> {
        start_logging(&self.level, self.is_json)
    }
}

/// Sends `tracing` events to standard error. `level` is for our own crates; others say only what is wrong.
pub(crate) fn start_logging(level: &str, is_json: bool) -> anyhow::Result<()> {
    let filter =
        EnvFilter::try_new(format!("warn,tepui={level}")).map_err(|cause| usage(format!("--log-level: {cause}")))?;
    let logger =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr).with_ansi(stderr().is_terminal());
    let started = if is_json { logger.json().flatten_event(true).try_init() } else { logger.try_init() };
    LOG_SETTINGS.get_or_init(|| LogSettings { level: level.into(), is_json });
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
