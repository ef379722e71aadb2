//! The model routes over HTTP.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::{Extension, Path, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use ocx_engine::gateway::{Answer, Collected, Incoming, Rejection};

use super::peer::Peer;
use crate::app::{App, Shared};
use crate::web::body;
use crate::web::refusal::refuse;

const JSON: [(axum::http::HeaderName, &str); 1] = [(CONTENT_TYPE, "application/json")];
/// The families of OpenAI's routes that Codex calls beside `/responses`.
const SIDE_ROUTES: [&str; 3] = ["images", "alpha", "memories"];

fn rejected(rejection: Rejection) -> Response {
    (rejection.status, JSON, rejection.headers, rejection.body).into_response()
}

async fn read(app: &App, headers: HeaderMap, body: Body, peer: Peer) -> Result<Incoming, Response> {
    body::incoming(&app.room, headers, body, peer.local)
        .await
        .map_err(|(status, message)| refuse("/v1", status, &message))
}

pub async fn create(
    State(app): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Response> {
    match app
        .control
        .gateway
        .respond(read(&app, headers, body, peer).await?)
        .await
    {
        Answer::Events {
            headers,
            streamed: true,
            events,
        } => {
            let stream = [
                (CONTENT_TYPE.as_str(), "text/event-stream"),
                (CACHE_CONTROL.as_str(), "no-cache"),
                ("x-accel-buffering", "no"),
            ];
            Ok((
                stream,
                headers,
                Body::from_stream(events.map(Ok::<_, Infallible>)),
            )
                .into_response())
        }
        answer => {
            let (headers, response) = Collected::whole(answer).await.map_err(rejected)?;
            Ok((JSON, headers, response.encoded()).into_response())
        }
    }
}

pub async fn compact(
    State(app): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Response> {
    let (status, headers, body) = app
        .control
        .gateway
        .compact(read(&app, headers, body, peer).await?)
        .await
        .map_err(rejected)?;
    Ok((status, JSON, headers, body).into_response())
}

pub async fn side(
    State(app): Shared,
    Extension(peer): Extension<Peer>,
    Path((family, rest)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Response> {
    if !SIDE_ROUTES.contains(&family.as_str())
        || !rest
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "/_-".contains(c))
    {
        return Err(refuse(
            "/v1",
            StatusCode::NOT_FOUND,
            "ocx serves the Responses API, at /v1/responses.",
        ));
    }
    let incoming = read(&app, headers, body, peer).await?;
    let relayed = app
        .control
        .gateway
        .relay_side(
            &format!("{family}/{rest}"),
            &incoming.headers,
            incoming.body,
        )
        .await;
    Ok(relayed
        .map_err(|failure| rejected((&failure).into()))?
        .into_response())
}
