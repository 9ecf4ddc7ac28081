//! `/healthz` says that the process is alive; `/readyz` that it can do its roles' work.
//!
//! Anyone may ask. So the answer gives the kind of failure and the server's log the details, and the checks, which
//! write to disk, run at most once a second however many ask.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State as Shared;
use tepui_aggregate::{AggregatorStats, CompactorStats};
use tepui_log::LogError;
use tepui_schemas::ErrorKind;
use tepui_store::StoreError;
use tokio::sync::Mutex;

use crate::State;
use crate::error::ApiError;

const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_LIFETIME: Duration = Duration::from_secs(1);

/// The error is the reason to give.
type CheckResult = Result<(), String>;

/// The background work of this process's roles, and the last answer.
#[derive(Default)]
pub(crate) struct Readiness {
    pub(crate) aggregator: Option<Arc<AggregatorStats>>,
    pub(crate) compactor: Option<Arc<CompactorStats>>,
    last: Mutex<Option<(Instant, CheckResult)>>,
}

pub(crate) async fn alive() -> &'static str {
    "ok\n"
}

async fn check<Ok, Error: std::fmt::Display>(
    name: &str,
    check: impl Future<Output = Result<Ok, Error>>,
    summary: fn(&Error) -> &'static str,
) -> CheckResult {
    let (reason, cause) = match tokio::time::timeout(CHECK_TIMEOUT, check).await {
        Ok(Ok(_)) => return Ok(()),
        Ok(Err(error)) => (summary(&error), error.to_string()),
        Err(elapsed) => ("it does not answer in time", elapsed.to_string()),
    };
    tracing::warn!(%cause, "the {name} is not ready");
    Err(format!("the {name} is not ready: {reason}"))
}

async fn check_all(state: &State) -> CheckResult {
    let Readiness { aggregator, compactor, .. } = &state.readiness;
    if let Some(log) = &state.log {
        check("log", log.ready(), LogError::summary).await?;
    }
    if let Some(store) = &state.store {
        let usable = async {
            store.snapshot().await?;
            // Queries alone need no room.
            if aggregator.is_some() || compactor.is_some() { store.check_space().await } else { Ok(()) }
        };
        check("store", usable, StoreError::summary).await?;
    }
    if let Some(stall) = aggregator.as_ref().and_then(|stats| stats.flushes.stall()) {
        return Err(format!("commits keep failing: {}", stall.reason));
    }
    if let Some(stall) = compactor.as_ref().and_then(|stats| stats.passes.stall()) {
        return Err(format!("upkeep keeps failing: {}", stall.reason));
    }
    Ok(())
}

pub(crate) async fn ready(state: Shared<Arc<State>>) -> Result<&'static str, ApiError> {
    let unavailable = |reason: String| ApiError::new(ErrorKind::Unavailable, reason);
    if state.draining.is_cancelled() {
        return Err(unavailable("the server is stopping".into()));
    }
    // In a task, so that a caller who hangs up does not leave a probe's file behind.
    let result = tokio::spawn(async move {
        let mut last = state.readiness.last.lock().await;
        if let Some((_, result)) = last.as_ref().filter(|(time, _)| time.elapsed() < ANSWER_LIFETIME) {
            return result.clone();
        }
        let result = check_all(&state).await;
        *last = Some((Instant::now(), result.clone()));
        result
    });
    result.await.map_err(ApiError::internal)?.map(|()| "ok\n").map_err(unavailable)
}
