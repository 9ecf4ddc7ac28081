//! Reads a request's body whole, within limits of size and time.

use std::time::Duration;

use axum::body::Body;
use axum::extract::RawQuery;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use tepui_schemas::{ErrorKind, units};

use crate::error::ApiError;

/// Of a question, as against an upload.
pub(crate) const SMALL_BYTES: usize = 1 << 20;
const SMALL_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) async fn within(body: Body, limit: usize, timeout: Duration) -> Result<Bytes, ApiError> {
    tokio::time::timeout(timeout, axum::body::to_bytes(body, limit))
        .await
        .map_err(|_| ApiError::new(ErrorKind::TimedOut, "the body did not arrive in time"))?
        .map_err(|_| ApiError::too_large(format!("the body is over the limit of {}", units::bytes(limit as f64))))
}

pub(crate) async fn small(body: Body) -> Result<Bytes, ApiError> {
    within(body, SMALL_BYTES, SMALL_TIMEOUT).await
}

/// For a request whose body says it all. A parameter beside it may be meant as a filter, so none is passed over.
pub(crate) fn no_parameters(RawQuery(query): RawQuery) -> Result<(), ApiError> {
    match url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()).next() {
        Some((name, _)) => Err(ApiError::invalid(format!("{name:?} is not a parameter; this URL takes none"))),
        None => Ok(()),
    }
}

/// Whatever its content type, since `curl -d` sends the wrong one.
pub(crate) async fn json<Request: DeserializeOwned>(body: Body, example: &str) -> Result<Request, ApiError> {
    serde_json::from_slice(&small(body).await?)
        .map_err(|cause| ApiError::invalid(format!("the body is not JSON like {example}: {cause}")))
}
