//! Every route of the proxy, behind the one check of who may use it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use ocx_wire::protocol::Protocol;
use serde_json::json;

use super::{admission, models, responses, websocket};
use crate::app::{App, Shared};
use crate::web::refusal::refuse;

pub fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .route("/v1/models", get(models::list))
        .route("/v1/models/{*id}", get(models::one))
        .route(
            "/v1/responses",
            responses::create(Protocol::Responses).get(websocket::upgrade),
        )
        .route("/v1/responses/compact", post(responses::compact))
        .route("/v1/messages", responses::create(Protocol::Messages))
        .route("/v1/messages/count_tokens", post(responses::count_tokens))
        .route("/v1/chat/completions", responses::create(Protocol::Chat))
        .route("/v1/{family}/{*rest}", post(responses::side))
        .merge(crate::api::router())
        .merge(crate::dashboard::router())
        .fallback(unknown)
        .layer(middleware::from_fn_with_state(
            app.clone(),
            admission::admit,
        ))
        .with_state(app)
}

async fn unknown(request: axum::extract::Request) -> axum::response::Response {
    let is_for_programs = matches!(
        request.uri().path().split('/').nth(1),
        Some("api" | "v1" | "runs")
    );
    let wants_json = request
        .headers()
        .get(header::ACCEPT)
        .is_some_and(|accepted| accepted.as_bytes().starts_with(b"application/json"));
    if request.method() == axum::http::Method::GET && !is_for_programs && !wants_json {
        return crate::dashboard::problem_page(&ocx_engine::Error::NotFound(
            "There is no page at this address.".to_owned(),
        ));
    }
    refuse(
        "/",
        StatusCode::NOT_FOUND,
        "There is no such route; see /api/openapi.json.",
    )
}

async fn health(State(app): Shared) -> impl IntoResponse {
    Json(json!({
        "status": "ok", "service": "ocx", "version": env!("CARGO_PKG_VERSION"),
        "pid": std::process::id(), "port": app.port, "uptime": app.started.elapsed().as_secs_f64(),
    }))
}

async fn readiness(State(app): Shared) -> impl IntoResponse {
    let is_ready = app.ready.load(Ordering::Relaxed) && app.control.gateway.knows_members();
    let (status, word) = match (app.stop.is_cancelled(), is_ready) {
        (true, _) => (StatusCode::SERVICE_UNAVAILABLE, "stopping"),
        (_, false) => (StatusCode::SERVICE_UNAVAILABLE, "pending"),
        (_, true) => (StatusCode::OK, "ready"),
    };
    (status, Json(json!({"status": word})))
}

async fn metrics(State(app): Shared) -> impl IntoResponse {
    (
        [(
            header::CONTENT_TYPE,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        app.control
            .gateway
            .metrics
            .render(app.control.ledger.database_status()),
    )
}
