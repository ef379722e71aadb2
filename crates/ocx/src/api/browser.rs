//! The routes that only the dashboard calls: signing in, and a stream of change events.

use std::convert::Infallible;
use std::time::Duration;

use async_fn_stream::fn_stream;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::SET_COOKIE;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::json;

use crate::access::session_cookie;
use crate::app::Shared;
use crate::web::refusal::refuse;

const EVENT_POLL: Duration = Duration::from_millis(400);

#[derive(Deserialize)]
pub struct SignIn {
    token: String,
}

pub async fn sign_in(
    State(app): Shared,
    headers: axum::http::HeaderMap,
    Json(SignIn { token }): Json<SignIn>,
) -> Response {
    if !app.access.signs_in(token.trim()) {
        return refuse(
            "/api",
            StatusCode::UNAUTHORIZED,
            "That is not the admin token, or the sign-in link is used up or has expired. Run `ocx \
             gui` for a new link, or paste the token from the file admin-api-token in ocx's \
             folder.",
        );
    }
    let cookie = format!(
        "{}={}; Path=/; HttpOnly; SameSite=Strict",
        session_cookie(&headers),
        app.access.session
    );
    ([(SET_COOKIE, cookie)], Json(json!({"ok": true}))).into_response()
}

/// Sends an event without data whenever the ledger or the config has changed.
pub async fn events(State(app): Shared) -> impl IntoResponse {
    let notices = fn_stream(async move |sender| {
        let mut changes = app.control.ledger.changes();
        let mut digest = app.control.version();
        sender.emit(Event::default().comment("open")).await;
        let pause = || app.stop.run_until_cancelled(tokio::time::sleep(EVENT_POLL));
        while pause().await.is_some() {
            let earlier = std::mem::replace(&mut digest, app.control.version());
            if changes.borrow_and_update().has_changed() || earlier != digest {
                sender.emit(Event::default().data("changed")).await;
            }
        }
    });
    Sse::new(notices.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default())
}
