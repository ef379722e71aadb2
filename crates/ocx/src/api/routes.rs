//! The router of the management API. Each route is a call into the control layer.

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};

use super::table::Table;
use super::{agents, browser, delegation, lifecycle, members, providers};
use crate::app::App;

pub fn router() -> Router<Arc<App>> {
    let mut table = Table::default();
    delegation::routes(&mut table);
    providers::routes(&mut table);
    agents::routes(&mut table);
    members::routes(&mut table);
    super::projects::routes(&mut table);
    lifecycle::routes(&mut table);
    table
        .into_router()
        .route("/api/events", get(browser::events))
        .route("/api/session", post(browser::sign_in))
}
