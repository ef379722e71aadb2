//! The model routes over HTTP.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::{Extension, Path, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use ocx_engine::gateway::{Answer, Collected, Incoming, Rejection};
use ocx_wire::protocol::Protocol;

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
    respond(&app, read(&app, headers, body, peer).await?).await
}

/// A Messages client's own key is for Anthropic or for nobody, and must reach no provider.
async fn read_messages(
    app: &App,
    mut headers: HeaderMap,
    body: Body,
    peer: Peer,
) -> Result<Incoming, Response> {
    headers.remove(axum::http::header::AUTHORIZATION);
    let incoming = body::incoming(&app.room, headers, body, peer.local)
        .await
        .map_err(|(status, message)| refuse("/v1/messages", status, &message))?;
    Ok(Incoming {
        protocol: Protocol::Messages,
        ..incoming
    })
}

pub async fn create_message(
    State(app): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Response> {
    respond(&app, read_messages(&app, headers, body, peer).await?).await
}

pub async fn count_tokens(
    State(app): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Response> {
    let incoming = read_messages(&app, headers, body, peer).await?;
    let (count, is_estimate) = app
        .control
        .gateway
        .count_tokens(&incoming)
        .await
        .map_err(|failure| rejected(Rejection::from(&failure).for_client(Protocol::Messages)))?;
    Ok((
        [("x-ocx-estimated", is_estimate.to_string())],
        axum::Json(serde_json::json!({"input_tokens": count})),
    )
        .into_response())
}

pub async fn create_completion(
    State(app): Shared,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Response> {
    let incoming = read(&app, headers, body, peer).await?;
    respond(
        &app,
        Incoming {
            protocol: Protocol::Chat,
            ..incoming
        },
    )
    .await
}

async fn respond(app: &App, incoming: Incoming) -> Result<Response, Response> {
    let protocol = incoming.protocol;
    match app.control.gateway.respond(incoming).await {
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
        Answer::Events {
            headers, events, ..
        } if protocol != Protocol::Responses => {
            let events: String = events.collect().await;
            let (status, body) = ocx_engine::offload(events.len() > 1 << 20, || {
                ocx_wire::client::assemble(protocol, &events)
            });
            Ok((
                StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY),
                JSON,
                headers,
                body,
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
            "ocx serves /v1/responses, /v1/messages and /v1/chat/completions.",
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
