//! Errors, in the shape that each route's clients read.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use ocx_engine::Error;
use serde_json::json;

/// A status, and the cause in words.
pub type Refusal = (StatusCode, String);

pub fn refuse(path: &str, status: StatusCode, message: &str) -> Response {
    if path.starts_with("/v1/messages") {
        let body = ocx_wire::client::error_body(
            ocx_wire::protocol::Protocol::Messages,
            status.as_u16(),
            "refused_by_ocx",
            message,
        );
        return (status, [("content-type", "application/json")], body).into_response();
    }
    let error = if !path.starts_with("/v1") {
        json!(message)
    } else if status == StatusCode::SERVICE_UNAVAILABLE {
        json!({"type": "server_error", "code": "proxy_saturated", "message": message})
    } else {
        let code = status
            .canonical_reason()
            .unwrap_or_default()
            .to_lowercase()
            .replace(' ', "_");
        json!({"type": "invalid_request_error", "code": code, "message": message})
    };
    (status, Json(json!({"error": error}))).into_response()
}

pub fn status_of(error: &Error) -> StatusCode {
    match error {
        Error::Invalid(_) => StatusCode::BAD_REQUEST,
        Error::NotFound(_) => StatusCode::NOT_FOUND,
        Error::Conflict(_) => StatusCode::CONFLICT,
        Error::Unconfirmed(_) => StatusCode::PRECONDITION_REQUIRED,
        Error::Failed(_) => StatusCode::BAD_GATEWAY,
    }
}
