//! Which routes each role serves, and the access that each needs.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::header::{CONNECTION, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, StatusCode, Version};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use hyper::body::Body as _;
use tepui_schemas::ErrorKind;
use tower_http::compression::{CompressionLayer, CompressionLevel};

use crate::config::{Access, Config, Role};
use crate::error::ApiError;
use crate::{State, admin, health, ingest, metrics, peers, protocols, source, sql, symbols, tenants, web};

pub(crate) type Routes = Router<Arc<State>>;

/// Puts every route of `routes`, of which there must be some, behind a token that grants `access`. Their handlers
/// get the request's tenant as an `Extension<Tenant>`.
pub(crate) fn needing(access: Access, state: &Arc<State>, routes: Routes) -> Routes {
    let state = state.clone();
    routes.route_layer(middleware::from_fn(move |mut request: Request, next: Next| {
        let admitted = state.access_control.admit(access, request.headers());
        async move {
            request.extensions_mut().insert(admitted?);
            Ok::<_, ApiError>(next.run(request).await)
        }
    }))
}

pub(crate) fn all(config: &Config, state: &Arc<State>, reports: Routes) -> Router {
    let mut routes = Routes::new()
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .route(
            "/api/v1/openapi.json",
            get(async || ([(CONTENT_TYPE, "application/json")], include_str!("openapi.json"))),
        )
        .route("/metrics", get(metrics::serve))
        .merge(protocols::routes(config))
        .merge(reports);
    if config.has(Role::Ingest) {
        let uploads = Routes::new()
            .route("/api/v1/ingest", post(ingest::file))
            .route("/api/v1/records", post(ingest::records))
            .route("/api/v1/symbols", get(symbols::detail).post(symbols::add));
        routes = routes.merge(needing(Access::Ingest, state, uploads));
    }
    if config.has(Role::Query) {
        let queries = needing(Access::Read, state, Routes::new().route(sql::PATH, post(sql::query)));
        let compression = CompressionLayer::new().quality(CompressionLevel::Fastest);
        routes = routes
            .merge(queries.merge(source::routes(config, state)).merge(web::routes(config, state)).layer(compression))
            .route("/api/v1/tenants", get(tenants::list))
            .merge(peers::routes(config));
    }
    if config.has(Role::Compact) {
        routes =
            routes.merge(needing(Access::Admin, state, Routes::new().route("/api/v1/delete", post(admin::delete))));
    }
    routes
        .fallback(async || ApiError::new(ErrorKind::NotFound, "no such route, or this process's roles do not serve it"))
        .method_not_allowed_fallback(async || ApiError::new(ErrorKind::WrongMethod, "this route takes another method"))
        .layer(middleware::from_fn_with_state(state.clone(), guard))
        .with_state(state.clone())
}

async fn guard(state: axum::extract::State<Arc<State>>, request: Request, next: Next) -> Response {
    let has_http1_body = request.version() == Version::HTTP_11 && !request.body().is_end_stream();
    let mut response = match state.access_control.check_origin(request.headers(), request.uri()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    // A refusal may leave the body unread, which ends the connection. A client must not send on it again.
    if has_http1_body && response.status() >= StatusCode::BAD_REQUEST {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    state.metrics.count_response(response.status());
    response
}
