//! What only the dashboard calls: signing in, and news of changes.

use std::convert::Infallible;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::SET_COOKIE;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::json;

use crate::access::SESSION_COOKIE;
use crate::app::Shared;
use crate::web::refusal::refuse;

const EVENT_POLL: Duration = Duration::from_millis(400);

#[derive(Deserialize)]
pub struct SignIn {
    token: String,
}

pub async fn sign_in(State(app): Shared, Json(SignIn { token }): Json<SignIn>) -> Response {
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
        "{SESSION_COOKIE}={}; Path=/; HttpOnly; SameSite=Strict",
        app.access.session
    );
    ([(SET_COOKIE, cookie)], Json(json!({"ok": true}))).into_response()
}

/// One event whenever the ledger or the config has changed. It carries no data.
pub async fn events(State(app): Shared) -> impl IntoResponse {
    let notices = async_stream::stream! {
        let mut changes = app.control.ledger.changes();
        let mut digest = app.control.version();
        yield Ok::<_, Infallible>(Event::default().comment("open"));
        let pause = || app.stop.run_until_cancelled(tokio::time::sleep(EVENT_POLL));
        while pause().await.is_some() {
            let earlier = std::mem::replace(&mut digest, app.control.version());
            if changes.borrow_and_update().has_changed() || earlier != digest {
                yield Ok(Event::default().data("changed"));
            }
        }
    };
    Sse::new(notices).keep_alive(KeepAlive::default())
}
