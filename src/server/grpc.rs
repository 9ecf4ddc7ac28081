//! The listener of `--grpc-listen`. It has the HTTP listener's certificate, tokens and limits.

mod flight;
mod otlp;

use std::sync::Arc;

use arrow_flight::flight_service_server::FlightServiceServer;
use axum::body::Body;
use axum::extract::{Request, State as Shared};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::post;
use tonic::Status;

use super::access::Access;
use super::error::ApiError;
use super::listener::Listener;
use super::routes::Routes;
use super::{State, Tasks};
use crate::commands::serve::{Args, Role};

pub(super) async fn start(args: &Args, state: &Arc<State>, listeners: &mut Tasks) -> anyhow::Result<()> {
    let Some(address) = args.grpc_listen else { return Ok(()) };
    let listener = Listener::bind(address, &args.access).await?;
    let mut routes = Routes::new();
    if args.has(Role::Ingest) {
        routes = routes.route(otlp::PATH, post(otlp::export));
    }
    if args.has(Role::Query) {
        let service = FlightServiceServer::new(flight::Flight(state.clone()));
        let queries = Routes::new().route_service(flight::PATH, service);
        routes = routes.merge(queries.route_layer(middleware::from_fn_with_state(state.clone(), readers_only)));
    }
    let router = routes
        .fallback(async || {
            Status::unimplemented("no such call, or this process's roles do not serve it").into_http::<Body>()
        })
        .layer(middleware::from_fn_with_state(state.clone(), guard))
        .with_state(state.clone());
    tracing::info!("serving gRPC on {}", listener.url());
    listeners.spawn(listener.serve(router, state.draining.clone()));
    Ok(())
}

async fn readers_only(state: Shared<Arc<State>>, request: Request, next: Next) -> Response {
    pass(state.gate.admit(Access::Read, request.headers()), request, next).await
}

async fn guard(state: Shared<Arc<State>>, request: Request, next: Next) -> Response {
    pass(state.gate.check_origin(request.headers(), request.uri()), request, next).await
}

async fn pass(checked: Result<(), ApiError>, request: Request, next: Next) -> Response {
    match checked {
        Ok(()) => next.run(request).await,
        Err(refusal) => Status::from(refusal).into_http(),
    }
}
