//! `POST /api/v1/sql`

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::State as Shared;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tepui_query::{Answer, Sql};
use tepui_report::rows::Format;
use tepui_schemas::Selector;

use super::State;
use super::error::{ApiError, part};
use crate::output::rows;

pub(super) const QUERY_EXAMPLE: &str = r#"{"sql": "SELECT 1"}"#;
const MAX_REQUEST_BYTES: usize = 1 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Shape {
    /// An array of row objects.
    #[default]
    Json,
    /// Columns, rows as arrays, and notes.
    Full,
    Csv,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    sql: String,
    #[serde(default, rename = "where")]
    selector: String,
    #[serde(default)]
    format: Shape,
}

/// Reads a small JSON body whatever its content type, since `curl -d` sends the wrong one.
pub(super) async fn json_body<Request: DeserializeOwned>(body: Body, example: &str) -> Result<Request, ApiError> {
    let bytes = tokio::time::timeout(REQUEST_TIMEOUT, axum::body::to_bytes(body, MAX_REQUEST_BYTES)).await;
    let bytes = bytes.map_err(|_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time"))?;
    let bytes =
        bytes.map_err(|_| ApiError::too_large(format!("the body is over the limit of {MAX_REQUEST_BYTES} bytes")))?;
    serde_json::from_slice(&bytes)
        .map_err(|cause| ApiError::bad_request(format!("the body is not JSON like {example}: {cause}")))
}

impl State {
    /// Runs a query within the server's limits, and times it.
    pub(super) async fn answer(&self, scope: &Selector, sql: &str) -> Result<Answer, ApiError> {
        let (engine, started) = (part(&self.engine)?.within(scope), Instant::now());
        let _running = self.metrics.query_started();
        let answer = engine.query(sql).await;
        self.metrics.time_query(started.elapsed());
        Ok(answer?)
    }
}

pub(super) async fn query(state: Shared<Arc<State>>, body: Body) -> Result<Response, ApiError> {
    let request: Request = json_body(body, QUERY_EXAMPLE).await?;
    let scope = Selector::parse(&request.selector).map_err(ApiError::bad_request)?;
    let answer = state.answer(&scope, &request.sql).await?;
    tokio::task::spawn_blocking(move || render(answer, request.format))
        .await
        .map_err(ApiError::internal)?
        .map_err(ApiError::internal)
}

fn render(answer: Answer, shape: Shape) -> std::io::Result<Response> {
    let mut body = Vec::new();
    let content_type = match shape {
        Shape::Json => rows(answer).write(Format::Json, &mut body).map(|()| "application/json")?,
        Shape::Full => serde_json::to_writer(&mut body, &answer).map(|()| "application/json")?,
        Shape::Csv => rows(answer).write(Format::Csv, &mut body).map(|()| "text/csv; charset=utf-8")?,
    };
    Ok(([(CONTENT_TYPE, content_type)], body).into_response())
}
