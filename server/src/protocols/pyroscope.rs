//! `POST /ingest` and `POST /push.v1.PusherService/Push`, where Pyroscope's agents send their profiles.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{RawQuery, State as Shared};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use bytes::Bytes;
use prost::Message;
use serde::Serialize;
use tepui_ingest::receivers::{Receiver, Refusal, Upload};

use super::connect::{self, ConnectError};
use crate::State;
use crate::error::ApiError;

const PARTS: [&str; 5] = ["profile", "jfr", "labels", "sample_type_config", "prev_profile"];

#[derive(Message, Serialize)]
struct Pushed {}

/// Answers exactly 200, since the Go agent takes any other success for a failure.
pub(super) async fn upload(
    state: Shared<Arc<State>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Body,
) -> Result<(), ApiError> {
    let query: Vec<_> = url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect();
    let boundary = headers.get(CONTENT_TYPE).and_then(|value| multer::parse_boundary(value.to_str().ok()?).ok());
    let read = move |body: &[u8], receiver: &mut Receiver| {
        let Some(boundary) = boundary.clone() else {
            return receiver.pyroscope_upload(&query, Upload { profile: body, ..Upload::default() });
        };
        let body = Bytes::from(receiver.expand("the body", body)?.into_owned());
        let parts = futures::executor::block_on(parts(body, boundary))
            .map_err(|cause| Refusal::Malformed(format!("the multipart body cannot be read: {cause}")))?;
        let part = |name| parts.get(name).map(|bytes| &bytes[..]);
        let upload = Upload {
            profile: part("profile")
                .or(part("jfr"))
                .ok_or_else(|| Refusal::Malformed("the multipart body has no part named profile or jfr".into()))?,
            is_multipart: true,
            labels: part("labels").unwrap_or_default(),
            sample_type_config: part("sample_type_config").unwrap_or_default(),
            has_previous: part("prev_profile").is_some(),
        };
        receiver.pyroscope_upload(&query, upload)
    };
    state.receive(&headers, body, read).await
}

async fn parts(body: Bytes, boundary: String) -> multer::Result<HashMap<&'static str, Bytes>> {
    let mut multipart = multer::Multipart::new(futures::stream::iter([Ok::<_, Infallible>(body)]), boundary);
    let mut parts = HashMap::new();
    while let Some(field) = multipart.next_field().await? {
        if let Some(name) = PARTS.into_iter().find(|name| field.name() == Some(name)) {
            parts.insert(name, field.bytes().await?);
        }
    }
    Ok(parts)
}

pub(super) async fn push(state: Shared<Arc<State>>, headers: HeaderMap, body: Body) -> Result<Response, ConnectError> {
    let encoding = connect::encoding(&headers)?;
    state.receive(&headers, body, move |body, receiver| receiver.pyroscope_push(body, encoding)).await?;
    Ok(connect::reply(encoding, &Pushed {}))
}
