//! `POST /api/v1/delete`

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{RawQuery, State as Shared};
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};
use tepui_aggregate::DeleteMode;
use tepui_schemas::{Selector, Tenant, Timestamp};

use crate::State;
use crate::error::{ApiError, part};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DeleteRequest {
    #[serde(rename = "where")]
    selector: String,
    #[serde(default)]
    dry_run: bool,
}

pub(crate) async fn delete(
    state: Shared<Arc<State>>,
    Extension(tenant): Extension<Tenant>,
    query: RawQuery,
    body: Body,
) -> Result<Json<Value>, ApiError> {
    crate::body::no_parameters(query)?;
    let request: DeleteRequest = crate::body::json(body, r#"{"where": "service=shop"}"#).await?;
    let selector = Selector::parse(&request.selector).map_err(ApiError::invalid)?;
    if selector.is_empty() {
        return Err(ApiError::invalid(
            "an empty selector would remove everything; if you mean that, write service=~.*",
        ));
    }
    let mode = if request.dry_run { DeleteMode::DryRun } else { DeleteMode::Commit };
    let store = part(&state.store)?.for_tenant(&tenant);
    let deleted =
        tepui_aggregate::delete(&store, &selector, tepui_analysis::idle::is_idle, Timestamp::now(), mode).await?;
    tracing::info!(%tenant, selector = ?request.selector, dry_run = request.dry_run, blocks = deleted.blocks, "deleted");
    Ok(Json(json!({ "blocks": deleted.blocks, "rows": deleted.rows })))
}
