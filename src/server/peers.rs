//! Shares large queries with other query nodes, over gRPC on the HTTP port.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State as Shared};
use axum::routing::post;
use tepui_query::{Engine, Peers};

use super::State;
use super::access::Access;
use super::error::part;
use super::routes::{Routes, needing};
use crate::client::Token;
use crate::commands::serve::Args;
use crate::exit::usage;

const PATH: &str = "/worker.WorkerService/{method}";

pub(super) fn configured(args: &Args) -> anyhow::Result<Option<Peers>> {
    let urls: Vec<String> = args.cluster.query_peers.iter().map(ToString::to_string).collect();
    if urls.is_empty() {
        return Ok(None);
    }
    let Token(token) = args
        .access
        .admin_token
        .first()
        .cloned()
        .ok_or_else(|| usage("--query-peers needs --admin-token, the same on each node"))?;
    Ok(Some(Peers { urls, token, bytes_per_peer: args.cluster.bytes_per_peer }))
}

/// If the worker ends during a peer's share of a query, that peer does the work alone.
pub(super) fn routes(args: &Args, state: &Arc<State>) -> Routes {
    if args.cluster.query_peers.is_empty() {
        return Routes::new();
    }
    let relay = async |state: Shared<Arc<State>>, request: Request| part(&state.workers)?.relay(request).await;
    needing(Access::Admin, state, Routes::new().route(PATH, post(relay)))
}

/// The worker's side of [`routes`].
pub(super) fn answers(engine: &Engine) -> Router<Engine> {
    engine.peer_routes().map_or_else(Router::new, |service| Router::new().route_service(PATH, service))
}
