//! Shares large queries with other query nodes, over gRPC on the HTTP port.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State as Shared};
use axum::routing::post;
use tepui_query::{Engine, Peers};

use crate::access::Access;
use crate::config::{Config, Token};
use crate::error::part;
use crate::routes::{Routes, needing};
use crate::{ServerError, State};

const PATH: &str = "/worker.WorkerService/{method}";

pub(crate) fn configured(config: &Config) -> Result<Option<Peers>, ServerError> {
    let urls: Vec<String> = config.query_peers.iter().map(ToString::to_string).collect();
    if urls.is_empty() {
        return Ok(None);
    }
    let Token(token) = config
        .access
        .admin_tokens
        .first()
        .cloned()
        .ok_or_else(|| ServerError::Config("--query-peers needs --admin-token, the same on each node".into()))?;
    Ok(Some(Peers { urls, token, bytes_per_peer: config.bytes_per_peer }))
}

/// If the worker ends during a peer's share of a query, that peer does the work alone.
pub(crate) fn routes(config: &Config, state: &Arc<State>) -> Routes {
    if config.query_peers.is_empty() {
        return Routes::new();
    }
    let relay = async |state: Shared<Arc<State>>, request: Request| part(&state.workers)?.relay(request).await;
    needing(Access::Admin, state, Routes::new().route(PATH, post(relay)))
}

/// The worker's side of [`routes`].
pub(crate) fn answers(engine: &Engine) -> Router<Engine> {
    engine.peer_routes().map_or_else(Router::new, |service| Router::new().route_service(PATH, service))
}
