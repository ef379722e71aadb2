//! The HTTP server: its routes, and its life from bind to drain.

pub mod admission;
mod body;
mod connections;
pub mod guard;
mod lifecycle;
mod models;
mod peer;
mod responses;
mod signals;
mod websocket;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use ocx_engine::control::Control;
use serde_json::json;
use tokio_util::sync::CancellationToken;

pub use self::body::read_body;
pub use self::lifecycle::{Options, Tenure, run};

pub struct App {
    pub control: Control,
    pub access: admission::Access,
    pub stop: CancellationToken,
    /// False for a proxy that `ocx codex` started, until something else asks it to stay.
    pub stays: AtomicBool,
    pub guard: guard::Guard,
    /// This is the proxy that the home's commands find, and not a further replica.
    pub primary: bool,
    history_room: Arc<tokio::sync::Semaphore>,
    port: u16,
    ready: AtomicBool,
    started: Instant,
}

pub type Shared = State<Arc<App>>;

fn router(app: Arc<App>) -> Router {
    let unknown =
        async || admission::refuse("/", StatusCode::NOT_FOUND, "There is no such route; see /api/openapi.json.");
    Router::new()
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .route("/v1/models", get(models::list))
        .route("/v1/responses", post(responses::create).get(websocket::upgrade))
        .route("/v1/responses/compact", post(responses::compact))
        .route("/v1/{family}/{*rest}", post(responses::side))
        .merge(crate::api::router())
        .merge(crate::dashboard::router())
        .fallback(unknown)
        .layer(middleware::from_fn_with_state(app.clone(), admission::admit))
        .with_state(app)
}

async fn health(State(app): Shared) -> impl IntoResponse {
    Json(json!({
        "status": "ok", "service": "ocx", "version": env!("CARGO_PKG_VERSION"),
        "pid": std::process::id(), "port": app.port, "uptime": app.started.elapsed().as_secs_f64(),
    }))
}

async fn readiness(State(app): Shared) -> impl IntoResponse {
    let (status, word) = match (app.stop.is_cancelled(), app.ready.load(Ordering::Relaxed)) {
        (true, _) => (StatusCode::SERVICE_UNAVAILABLE, "stopping"),
        (_, false) => (StatusCode::SERVICE_UNAVAILABLE, "pending"),
        (_, true) => (StatusCode::OK, "ready"),
    };
    (status, Json(json!({"status": word})))
}

async fn metrics(State(app): Shared) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        app.control.metrics.render(),
    )
}
