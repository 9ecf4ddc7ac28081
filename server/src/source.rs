//! `POST /api/v1/source`

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{RawQuery, State as Shared};
use axum::routing::post;
use axum::{Extension, Json};
use serde::Deserialize;
use tepui_analysis::source::Trace;
use tepui_repo::Repositories;
use tepui_report::Tracer;
use tepui_schemas::{Selector, Tenant};

use crate::config::{Access, Config};
use crate::error::{ApiError, part};
use crate::routes::{Routes, needing};
use crate::workers::TenantSql;
use crate::{State, body};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SourceRequest {
    function: String,
    base: Option<String>,
    #[serde(default)]
    head: String,
}

pub(crate) fn routes(config: &Config, state: &Arc<State>) -> Routes {
    let routes = Routes::new().route("/api/v1/source", post(trace));
    needing(Access::Read, state, routes).layer(Extension(Arc::new(config.repositories.clone())))
}

async fn trace(
    state: Shared<Arc<State>>,
    Extension(tenant): Extension<Tenant>,
    Extension(repositories): Extension<Arc<BTreeMap<Tenant, Repositories>>>,
    query: RawQuery,
    body: Body,
) -> Result<Json<Trace>, ApiError> {
    body::no_parameters(query)?;
    let request: SourceRequest = body::json(body, r#"{"function": "main", "head": "service=checkout"}"#).await?;
    let base = request.base.as_deref().map(Selector::parse).transpose().map_err(ApiError::invalid)?;
    let head = Selector::parse(&request.head).map_err(ApiError::invalid)?;
    let tracer = Tracer { repositories: repositories.get(&tenant).cloned().unwrap_or_default(), ..Tracer::default() };
    let sql = TenantSql { workers: part(&state.workers)?.clone(), caller: state.tenants.reader(tenant) };
    Ok(Json(tracer.trace(&sql, &request.function, base.as_ref(), &head).await?))
}
