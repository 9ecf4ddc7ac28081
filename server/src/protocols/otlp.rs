//! `POST /v1development/profiles`: OpenTelemetry profiles over HTTP. The reply is encoded as the request was.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State as Shared;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use prost::Message;
use serde_json::json;
use tepui_ingest::receivers::Encoding;
use tepui_schemas::ErrorKind;

use super::media_type;
use crate::State;
use crate::error::ApiError;

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";

/// `google.rpc.Status`
#[derive(Message)]
struct RpcStatus {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
}

pub(super) async fn export(state: Shared<Arc<State>>, headers: HeaderMap, body: Body) -> Response {
    let encoding = match media_type(&headers).as_str() {
        PROTOBUF | "application/protobuf" => Encoding::Binary,
        JSON => Encoding::Json,
        _ => {
            let cause = format!("send {PROTOBUF} or {JSON}");
            return refuse(ApiError::new(ErrorKind::WrongContentType, cause), Encoding::Json);
        }
    };
    match (state.receive(&headers, body, move |body, receiver| receiver.otlp_export(body, encoding)).await, encoding) {
        (Ok(()), Encoding::Binary) => ([(CONTENT_TYPE, PROTOBUF)], "").into_response(),
        (Ok(()), Encoding::Json) => ([(CONTENT_TYPE, JSON)], "{}").into_response(),
        (Err(error), _) => refuse(error, encoding),
    }
}

fn refuse(error: ApiError, encoding: Encoding) -> Response {
    let (code, message) = (error.code() as i32, error.text.clone());
    match encoding {
        Encoding::Binary => error.with_body(PROTOBUF, RpcStatus { code, message }.encode_to_vec()),
        Encoding::Json => error.with_body(JSON, json!({ "code": code, "message": message }).to_string()),
    }
}
