//! `/requests`: the log, each request with its attempts.

use askama::Template;
use ocx_engine::Result;
use ocx_engine::control::Control;
use ocx_engine::ledger::{Request, RequestFilter};

use super::chart::{Span, Timeline};
use super::view::{field, tone};
use crate::format;

const PAGE: usize = 50;
const OUTCOMES: [&str; 8] = [
    "completed",
    "failed",
    "incomplete",
    "cancelled",
    "stopped",
    "budget",
    "running",
    "interrupted",
];
const KINDS: [&str; 8] = [
    "main",
    "subagent",
    "compaction",
    "review",
    "approval",
    "title",
    "memory",
    "recovery",
];

#[derive(Template)]
#[template(path = "requests.html")]
struct Requests {
    filter: RequestFilter,
    models: Vec<String>,
    providers: Vec<String>,
    rows: Vec<(Request, Vec<Span>)>,
    /// The id that the next page begins below.
    older: Option<i64>,
}

pub fn render(control: &Control, filter: RequestFilter) -> Result<String> {
    let mut requests = control.ledger.requests(&RequestFilter {
        limit: Some(PAGE as u32 + 1),
        ..filter.clone()
    })?;
    let older = (requests.len() > PAGE).then(|| requests[PAGE - 1].id);
    requests.truncate(PAGE);
    let row = |request: Request| {
        let spans = Timeline {
            start_ms: request.started_ms,
            length_ms: request.duration_ms,
        }
        .attempts(&request);
        (request, spans)
    };
    let mut providers: Vec<_> = control.state().snapshot.providers.keys().cloned().collect();
    providers.push(ocx_policy::config::NATIVE.to_owned());
    let rows = requests.into_iter().map(row).collect();
    super::view::html(&Requests {
        filter,
        models: control.available_models(),
        providers,
        rows,
        older,
    })
}
