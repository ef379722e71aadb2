//! The pages and assets, with their security headers.

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use ocx_engine::control::Control;
use ocx_engine::{Error, Result, blocking};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::pages::{
    agent, agents, guide, members, models, overview, projects, providers, request, requests,
    settings, subagents, usage,
};
use super::view::html;
use crate::app::{App, Shared};
use crate::web::refusal::status_of;
use axum::Extension;
use axum::http::header::CONTENT_DISPOSITION;
use ocx_engine::gateway::Principal;
use ocx_engine::ledger::UsageQuery;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors \
                      'none'";
const ASSETS: [(&str, &str, &str); 8] = [
    (
        "/assets/results.js",
        "text/javascript",
        include_str!("../../assets/results.js"),
    ),
    (
        "/assets/fields.js",
        "text/javascript",
        include_str!("../../assets/fields.js"),
    ),
    (
        "/assets/live.js",
        "text/javascript",
        include_str!("../../assets/live.js"),
    ),
    (
        "/assets/app.js",
        "text/javascript",
        include_str!("../../assets/app.js"),
    ),
    (
        "/assets/forms.js",
        "text/javascript",
        include_str!("../../assets/forms.js"),
    ),
    (
        "/assets/refresh.js",
        "text/javascript",
        include_str!("../../assets/refresh.js"),
    ),
    (
        "/assets/style.css",
        "text/css",
        include_str!("../../assets/style.css"),
    ),
    (
        "/assets/icon.svg",
        "image/svg+xml",
        include_str!("../../assets/icon.svg"),
    ),
];

#[derive(Template)]
#[template(path = "problem.html")]
struct Problem {
    message: String,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn;

pub fn router() -> Router<Arc<App>> {
    let pages = Router::new()
        .route(
            "/",
            page(|control, _: IgnoredAny| overview::render(control)),
        )
        .route("/agents", page(agents::render))
        .route("/agent", page_for_caller(agent::render))
        .route(
            "/settings",
            page(|control, _: IgnoredAny| settings::render(control)),
        )
        .route(
            "/providers",
            page(|control, _: IgnoredAny| providers::render(control)),
        )
        .route("/models", page(models::render))
        .route(
            "/subagents",
            page(|control, _: IgnoredAny| subagents::render(control)),
        )
        .route("/requests", page(requests::render))
        .route(
            "/members",
            page(|control, _: IgnoredAny| members::render(control)),
        )
        .route("/usage", page(usage::render))
        .route("/guide", page(guide::render))
        .route(
            "/projects",
            page(|control, _: IgnoredAny| projects::render(control)),
        )
        .route("/request", page(request::render))
        .route("/usage.csv", get(download_usage));
    ASSETS
        .into_iter()
        .fold(pages, |router, (path, kind, text)| {
            router.route(
                path,
                get(async move || ([(CONTENT_TYPE, kind), (CACHE_CONTROL, "no-cache")], text)),
            )
        })
}

pub fn problem_page(error: &Error) -> Response {
    let explained = html(&Problem {
        message: error.to_string(),
    })
    .unwrap_or_default();
    (status_of(error), respond(explained)).into_response()
}

pub fn sign_in_page() -> Response {
    respond(html(&SignIn).unwrap_or_default())
}

type GivenQuery<Q> = std::result::Result<Query<Q>, QueryRejection>;

fn read_query<Q>(query: GivenQuery<Q>) -> Result<Q> {
    query.map(|query| query.0).map_err(|_| {
        Error::Invalid(
            "This address cannot be read: a part after its `?` is missing or wrong.".to_owned(),
        )
    })
}

fn page<Q: DeserializeOwned + Send + 'static>(
    render: fn(&Control, Q) -> Result<String>,
) -> MethodRouter<Arc<App>> {
    page_for_caller(move |control, _, query| render(control, query))
}

fn page_for_caller<Q: DeserializeOwned + Send + 'static>(
    render: impl Fn(&Control, &Principal, Q) -> Result<String> + Copy + Send + Sync + 'static,
) -> MethodRouter<Arc<App>> {
    get(
        async move |State(app): Shared,
                    Extension(caller): Extension<Principal>,
                    query: GivenQuery<Q>| {
            blocking(move || render(&app.control, &caller, read_query(query)?))
                .await
                .map(respond)
                .map_err(|error| problem_page(&error))
        },
    )
}

async fn download_usage(State(app): Shared, query: GivenQuery<UsageQuery>) -> Response {
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8"),
        (CONTENT_DISPOSITION, "attachment; filename=ocx-usage.csv"),
        (CACHE_CONTROL, "no-store"),
    ];
    match blocking(move || usage::csv(&app.control, &read_query(query)?)).await {
        Ok(table) => (headers, table).into_response(),
        Err(error) => problem_page(&error),
    }
}

fn respond(page: String) -> Response {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, Html(page)).into_response()
}
