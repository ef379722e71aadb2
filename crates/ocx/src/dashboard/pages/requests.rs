//! `/requests`: the log, each request with its attempts.

use askama::Template;
use ocx_engine::Result;
use ocx_engine::control::Control;
use ocx_engine::ledger::{Request, RequestFilter};

use crate::dashboard::chart::{Span, Timeline};
use crate::dashboard::view::{field, html, tone};
use crate::format;
use ocx_engine::ledger::Outcome;

const PAGE: u32 = 50;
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
const KINDS: [&str; 13] = [
    "main",
    "subagent",
    "compaction",
    "review",
    "approval",
    "title",
    "memory",
    "recovery",
    "search",
    "vision",
    "reviewer",
    "background",
    "relay",
];

#[derive(Template)]
#[template(path = "requests.html")]
struct Requests {
    filter: RequestFilter,
    models: Vec<String>,
    providers: Vec<String>,
    rows: Vec<(Request, Vec<Span>)>,
    /// The queries of the pages around this one.
    older: Option<String>,
    newer: Option<String>,
    roles: Vec<String>,
    /// Why the filter cannot be used.
    problem: Option<String>,
}

/// The filter as a query, with one place in the log.
fn query(filter: &RequestFilter, key: &str, id: i64) -> String {
    let texts = [
        ("model", &filter.model),
        ("provider", &filter.provider),
        ("kind", &filter.kind),
        ("outcome", &filter.outcome),
        ("role", &filter.role),
        ("member", &filter.member),
        ("project", &filter.project),
        ("error", &filter.error),
        ("since", &filter.since),
        ("until", &filter.until),
        ("session", &filter.session),
        ("thread", &filter.thread),
    ];
    let given = texts
        .into_iter()
        .filter_map(|(name, text)| Some((name, text.as_ref()?)));
    url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs(given)
        .append_pair(key, &id.to_string())
        .finish()
}

pub fn render(control: &Control, filter: RequestFilter) -> Result<String> {
    let (requests, problem) = match control.ledger.requests(&RequestFilter {
        limit: Some(PAGE),
        ..filter.clone()
    }) {
        Err(ocx_engine::Error::Invalid(problem)) => (Vec::new(), Some(problem)),
        found => (found?, None),
    };
    let has_any = |before, newer| {
        control
            .ledger
            .requests(&RequestFilter {
                before,
                newer,
                limit: Some(1),
                ..filter.clone()
            })
            .is_ok_and(|found| !found.is_empty())
    };
    let is_paged = filter.before.or(filter.newer).is_some();
    let may_have_older = is_paged || requests.len() == PAGE as usize;
    let older = requests
        .last()
        .filter(|last| may_have_older && has_any(Some(last.id), None))
        .map(|last| query(&filter, "before", last.id));
    let newer = requests
        .first()
        .filter(|first| is_paged && has_any(None, Some(first.id)))
        .map(|first| query(&filter, "newer", first.id));
    let built_in = ["main", "default", "worker", "explorer"].map(str::to_owned);
    let roles = built_in
        .into_iter()
        .chain(
            control
                .roles()
                .files(None)
                .into_iter()
                .map(|role| role.name),
        )
        .collect();
    let row = |request: Request| {
        let spans = Timeline::of(&request).attempts(&request);
        (request, spans)
    };
    let mut providers: Vec<_> = control.state().snapshot.providers.keys().cloned().collect();
    providers.push(ocx_policy::config::NATIVE.to_owned());
    let rows = requests.into_iter().map(row).collect();
    html(&Requests {
        filter,
        models: control.catalog().available(),
        providers,
        rows,
        older,
        newer,
        roles,
        problem,
    })
}
