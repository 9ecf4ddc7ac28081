//! Shares large queries with other query nodes, over gRPC on the HTTP port.

use std::sync::Arc;

use tepui_query::{Engine, Peers};

use super::State;
use super::access::Access;
use super::routes::{Routes, needing};
use crate::client::Token;
use crate::commands::serve::Args;
use crate::exit::usage;

pub(super) fn join(engine: Engine, args: &Args) -> anyhow::Result<Engine> {
    let urls = args.cluster.query_peers.clone();
    if urls.is_empty() {
        return Ok(engine);
    }
    let Token(token) = args
        .access
        .admin_token
        .first()
        .cloned()
        .ok_or_else(|| usage("--query-peers needs --admin-token, the same on each node"))?;
    engine
        .with_peers(&Peers { urls, token, bytes_per_peer: args.cluster.bytes_per_peer })
        .map_err(|error| usage(error.to_string()))
}

pub(super) fn routes(state: &Arc<State>) -> Routes {
    state.engine.as_ref().and_then(Engine::peer_routes).map_or_else(Routes::new, |worker| {
        needing(Access::Admin, state, Routes::new().route_service("/worker.WorkerService/{method}", worker))
    })
}
