//! OpenTelemetry's `Export` call. It is framed here, and not by tonic, so that its body counts against the same
//! memory as every other upload.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State as Shared;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::StreamBody;
use hyper::body::Frame;
use tepui_ingest::receivers::{Encoding, Refusal};
use tonic::Status;

use crate::State;

pub(super) const PATH: &str = "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export";
const EMPTY_MESSAGE: [u8; 5] = [0; 5];

/// A flag for compression, a length, and the message.
fn only_message(body: &[u8]) -> Result<&[u8], Refusal> {
    match body {
        [0 | 1, a, b, c, d, message @ ..] if u32::from_be_bytes([*a, *b, *c, *d]) as usize == message.len() => {
            Ok(message)
        }
        _ => Err(Refusal::Malformed("the body is not one gRPC message".into())),
    }
}

pub(super) async fn export(state: Shared<Arc<State>>, headers: HeaderMap, body: Body) -> Response {
    if headers.get("grpc-encoding").is_some_and(|name| name != "identity" && name != "gzip" && name != "zstd") {
        let refusal = Status::unimplemented("compress with gzip or zstd, or not at all").into_http::<Body>();
        return ([("grpc-accept-encoding", "identity,gzip,zstd")], refusal).into_response();
    }
    let received =
        state.receive(&headers, body, |body, receiver| receiver.otlp_export(only_message(body)?, Encoding::Binary));
    if let Err(error) = received.await {
        return Status::from(error).into_http();
    }
    let trailers = HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), HeaderValue::from(0))]);
    let frames = [Frame::data(Bytes::from_static(&EMPTY_MESSAGE)), Frame::trailers(trailers)];
    let body = Body::new(StreamBody::new(futures::stream::iter(frames.map(Ok::<_, Infallible>))));
    ([(CONTENT_TYPE, "application/grpc")], body).into_response()
}
