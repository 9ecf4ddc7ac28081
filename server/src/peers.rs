//! Shares large queries with other query nodes, over gRPC on the HTTP port.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State as Shared};
use axum::routing::post;
use tepui_query::{Engine, Peers};

use crate::config::{Access, Config};
use crate::error::part;
use crate::routes::Routes;
use crate::workers::Engines;
use crate::{ServerError, State};

const PATH: &str = "/worker.WorkerService/{method}";

pub(crate) fn configured(config: &Config) -> Result<Option<Peers>, ServerError> {
    let urls: Vec<String> = config.query_peers.iter().map(ToString::to_string).collect();
    if urls.is_empty() {
        return Ok(None);
    }
    let grant = (config.access.grants.iter().find(|grant| grant.access == Access::Admin && grant.tenant.is_none()))
        .ok_or_else(|| ServerError::Config("--query-peers needs --admin-token, the same on each node".into()))?;
    Ok(Some(Peers { urls, token: grant.token.0.clone(), bytes_per_peer: config.bytes_per_peer }))
}

/// If the worker ends during a peer's share of a query, that peer does the work alone.
pub(crate) fn routes(config: &Config) -> Routes {
    if config.query_peers.is_empty() {
        return Routes::new();
    }
    let relay = async |state: Shared<Arc<State>>, request: Request| {
        state.access_control.admit_peer(request.headers())?;
        part(&state.workers)?.relay(request).await
    };
    Routes::new().route(PATH, post(relay))
}

/// The worker's side of [`routes`]. Each scan in a plan names its own tenant.
pub(crate) fn answers(engine: &Engine) -> Router<Engines> {
    engine.peer_routes().map_or_else(Router::new, |service| Router::new().route_service(PATH, service))
}
