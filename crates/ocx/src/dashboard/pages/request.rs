//! `/request`: one request, with its attempts.

use askama::Template;
use ocx_engine::Result;
use ocx_engine::control::Control;
use ocx_engine::ledger::{Outcome, Request};
use serde::Deserialize;

use crate::dashboard::chart::{Span, Timeline};
use crate::dashboard::view::{field, html, tone};
use crate::format;

/// Which request to show.
#[derive(Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum PageQuery {
    Id {
        id: String,
    },
    /// The one that shows why this thread is on another model.
    Reason {
        reason_of: String,
    },
}

#[derive(Template)]
#[template(path = "request.html")]
struct Page {
    request: Request,
    spans: Vec<Span>,
}

pub fn render(control: &Control, query: PageQuery) -> Result<String> {
    let request = match query {
        PageQuery::Id { id } => control.ledger.find_request(id.trim())?,
        PageQuery::Reason { reason_of } => control.ledger.request_with_reason(&reason_of)?,
    };
    html(&Page {
        spans: Timeline::of(&request).attempts(&request),
        request,
    })
}
