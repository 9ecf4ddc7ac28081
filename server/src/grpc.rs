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
use tonic::Status;
use tonic::codegen::Service;

use crate::config::{Access, Config, Role};
use crate::error::part;
use crate::listener::Listener;
use crate::routes::Routes;
use crate::workers::{Engines, TenantEngine, address_to};
use crate::{ServerError, State, Tasks};

pub(crate) async fn start(config: &Config, state: &Arc<State>, listeners: &mut Tasks) -> Result<(), ServerError> {
    let Some(address) = config.grpc_listen else { return Ok(()) };
    let listener = Listener::bind(address, config.tls.as_ref()).await?;
    let mut routes = Routes::new();
    if config.has(Role::Ingest) {
        routes = routes.route(otlp::PATH, post(otlp::export));
    }
    if config.has(Role::Query) {
        routes = routes.route(flight::PATH, post(flight_call));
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
async fn flight_call(state: Shared<Arc<State>>, Path(call): Path<String>, mut request: Request) -> Response {
    let answer = async {
        let tenant = state.access_control.admit(Access::Read, request.headers())?;
        if matches!(call.as_str(), "DoGet" | "DoAction") {
            return state.ask(tenant, request).await;
        }
        address_to(&state.tenants.reader(tenant), request.headers_mut())?;
        part(&state.workers)?.relay(request).await
    };
    answer.await.unwrap_or_else(|refusal| Status::from(refusal).into_http())
}

/// The worker's side of [`flight_call`].
pub(crate) fn flight_answers() -> Router<Engines> {
    let answer = async |asked: TenantEngine, request: Request| {
        let Ok(response) = FlightServiceServer::new(flight::Flight(asked)).call(request).await;
        response
    };
    Router::new().route(flight::PATH, post(answer))
}

async fn guard(state: Shared<Arc<State>>, request: Request, next: Next) -> Response {
    match state.access_control.check_origin(request.headers(), request.uri()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => Status::from(refusal).into_http(),
    }
}
