//! `POST /api/v1/sql`

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{RawQuery, State as Shared};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tepui_query::{Answer, Engine, Sql};
use tepui_report::rows::Format;
use tepui_schemas::Selector;

use super::error::{ApiError, part};
use super::{State, body};
use crate::output::rows;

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
pub(super) struct Request {
    sql: String,
    #[serde(default, rename = "where")]
    selector: String,
    #[serde(default)]
    format: Shape,
}

impl Request {
    pub(super) async fn read(query: RawQuery, body: Body) -> Result<Self, ApiError> {
        body::no_parameters(query)?;
        body::json(body, r#"{"sql": "SELECT 1"}"#).await
    }

    pub(super) async fn answer(self, engine: &Engine) -> Result<Response, ApiError> {
        let scope = Selector::parse(&self.selector).map_err(ApiError::bad_request)?;
        let answer = engine.within(&scope).query(&self.sql).await?;
        let rendered = tokio::task::spawn_blocking(move || render(answer, self.format)).await;
        rendered.map_err(ApiError::internal)?.map_err(ApiError::internal)
    }
}

pub(super) async fn query(state: Shared<Arc<State>>, query: RawQuery, body: Body) -> Result<Response, ApiError> {
    let request = Request::read(query, body).await?;
    state.timed(request.answer(part(&state.engine)?)).await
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
