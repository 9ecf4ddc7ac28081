//! The listener of `--grpc-listen`. It has the HTTP listener's certificate, tokens and limits.

mod flight;
mod otlp;

use std::sync::Arc;

use arrow_flight::flight_service_server::FlightServiceServer;
use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Request, State as Shared};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::post;
use tepui_query::Engine;
use tonic::Status;

use crate::access::Access;
use crate::config::{Config, Role};
use crate::error::{ApiError, part};
use crate::listener::Listener;
use crate::routes::Routes;
use crate::{ServerError, State, Tasks};

pub(crate) async fn start(config: &Config, state: &Arc<State>, listeners: &mut Tasks) -> Result<(), ServerError> {
    let Some(address) = config.grpc_listen else { return Ok(()) };
    let listener = Listener::bind(address, config.tls.as_ref()).await?;
    let mut routes = Routes::new();
    if config.has(Role::Ingest) {
        routes = routes.route(otlp::PATH, post(otlp::export));
    }
    if config.has(Role::Query) {
        let queries = Routes::new().route(flight::PATH, post(flight_call));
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

/// Only these two calls run a query. The others may stream their requests, so they cannot be held whole.
async fn flight_call(state: Shared<Arc<State>>, Path(call): Path<String>, request: Request) -> Response {
    let answer = async {
        let workers = part(&state.workers)?;
        match call.as_str() {
            "DoGet" | "DoAction" => state.timed(workers.ask(request)).await,
            _ => workers.relay(request).await,
        }
    };
    answer.await.unwrap_or_else(|refusal| Status::from(refusal).into_http())
}

/// The worker's side of [`flight_call`].
pub(crate) fn flight_answers(engine: &Engine) -> Router<Engine> {
    Router::new().route_service(flight::PATH, FlightServiceServer::new(flight::Flight(engine.clone())))
}

async fn readers_only(state: Shared<Arc<State>>, request: Request, next: Next) -> Response {
    pass(state.access_control.admit(Access::Read, request.headers()), request, next).await
}

async fn guard(state: Shared<Arc<State>>, request: Request, next: Next) -> Response {
    pass(state.access_control.check_origin(request.headers(), request.uri()), request, next).await
}

async fn pass(checked: Result<(), ApiError>, request: Request, next: Next) -> Response {
    match checked {
        Ok(()) => next.run(request).await,
        Err(refusal) => Status::from(refusal).into_http(),
    }
}
