//! Every refusal is `{"error": "…"}` with a status that says whether to try again.

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tepui_ingest::receivers::Refusal;
use tepui_log::LogError;
use tepui_query::QueryError;
use tepui_store::StoreError;
use tonic::Code;

const RETRY_AFTER_SECONDS: u16 = 1;
const GRPC_MESSAGE_BYTES: usize = 2_048;

#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub(super) struct ApiError {
    pub(super) status: StatusCode,
    pub(super) text: String,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, text: impl ToString) -> Self {
        Self { status, text: text.to_string() }
    }

    pub(super) fn bad_request(text: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, text)
    }

    pub(super) fn too_large(text: impl ToString) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, text)
    }

    pub(super) fn internal(text: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, text)
    }
}

/// The part of the server's state that a handler needs.
pub(super) fn part<Part>(part: &Option<Part>) -> Result<&Part, ApiError> {
    part.as_ref().ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "this process's roles do not serve that"))
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let body = json!({ "error": self.text }).to_string();
        self.with_body("application/json", body)
    }
}

impl From<ApiError> for tonic::Status {
    fn from(error: ApiError) -> Self {
        error.log();
        // The message travels in a header, and clients drop a reply whose headers are long.
        Self::new(error.code(), &error.text[..error.text.floor_char_boundary(GRPC_MESSAGE_BYTES)])
    }
}

impl ApiError {
    fn log(&self) {
        if self.status == StatusCode::INTERNAL_SERVER_ERROR {
            tracing::error!(cause = ?self.text, "a request failed");
        }
    }

    /// The code of gRPC and Connect. A full queue is `Unavailable`, since that is the code that senders retry.
    pub(super) fn code(&self) -> Code {
        match self.status {
            StatusCode::BAD_REQUEST | StatusCode::UNSUPPORTED_MEDIA_TYPE => Code::InvalidArgument,
            StatusCode::UNAUTHORIZED => Code::Unauthenticated,
            StatusCode::FORBIDDEN => Code::PermissionDenied,
            StatusCode::NOT_FOUND | StatusCode::NOT_IMPLEMENTED => Code::Unimplemented,
            StatusCode::REQUEST_TIMEOUT => Code::DeadlineExceeded,
            StatusCode::PAYLOAD_TOO_LARGE | StatusCode::UNPROCESSABLE_ENTITY => Code::ResourceExhausted,
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Code::Unavailable,
            _ => Code::Internal,
        }
    }

    /// The status and headers of this refusal, with the body that some protocol expects.
    pub(super) fn with_body(self, content_type: &'static str, body: impl IntoResponse) -> Response {
        self.log();
        let mut response = (self.status, [(CONTENT_TYPE, content_type)], body).into_response();
        let header = match self.status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((RETRY_AFTER, RETRY_AFTER_SECONDS.into()))
            }
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            _ => None,
        };
        response.headers_mut().extend(header);
        response
    }
}

impl From<QueryError> for ApiError {
    fn from(error: QueryError) -> Self {
        let status = match error {
            QueryError::Invalid(_) => StatusCode::BAD_REQUEST,
            QueryError::OverLimit(_) => StatusCode::UNPROCESSABLE_ENTITY,
            QueryError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            QueryError::Failed(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}

impl From<ApiError> for QueryError {
    fn from(ApiError { status, text }: ApiError) -> Self {
        match status {
            StatusCode::BAD_REQUEST => Self::Invalid(text),
            StatusCode::UNPROCESSABLE_ENTITY | StatusCode::PAYLOAD_TOO_LARGE => Self::OverLimit(text),
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::REQUEST_TIMEOUT => Self::Unavailable(text),
            _ => Self::Failed(text),
        }
    }
}

impl From<tepui_ingest::Error> for ApiError {
    fn from(error: tepui_ingest::Error) -> Self {
        if error.is_limit() { Self::too_large(error) } else { Self::bad_request(error) }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Malformed(_) => Self::bad_request(refusal),
            Refusal::TooLarge(_) => Self::too_large(refusal),
        }
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        QueryError::from(error).into()
    }
}

impl From<LogError> for ApiError {
    fn from(error: LogError) -> Self {
        let status = match error {
            LogError::Behind(_) => StatusCode::TOO_MANY_REQUESTS,
            LogError::Refused(_) => StatusCode::PAYLOAD_TOO_LARGE,
            LogError::Unavailable(_) | LogError::Full(_) | LogError::Config(_) | LogError::Locked(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        Self::new(status, error)
    }
}
