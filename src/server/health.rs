//! `/healthz` says that the process is alive; `/readyz` that its log and store answer.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State as Shared;
use axum::http::StatusCode;

use super::State;
use super::error::ApiError;

const CHECK_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn alive() -> &'static str {
    "ok\n"
}

/// Anyone may ask, so the cause goes to the server's log and only the part's name to the caller.
async fn check<Ok, Error: std::fmt::Display>(
    name: &str,
    check: impl Future<Output = Result<Ok, Error>>,
) -> Result<(), ApiError> {
    let cause = match tokio::time::timeout(CHECK_TIMEOUT, check).await {
        Ok(Ok(_)) => return Ok(()),
        Ok(Err(error)) => error.to_string(),
        Err(elapsed) => elapsed.to_string(),
    };
    tracing::warn!(%cause, "the {name} is not ready");
    Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, format!("the {name} is not ready")))
}

pub(super) async fn ready(state: Shared<Arc<State>>) -> Result<&'static str, ApiError> {
    if state.draining.is_cancelled() {
        return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping"));
    }
    if let Some(log) = &state.log {
        check("log", log.ready()).await?;
    }
    if let Some(store) = &state.store {
        check("store", store.snapshot()).await?;
    }
    Ok("ok\n")
}
