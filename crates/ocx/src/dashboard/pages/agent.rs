//! `/agent`: one agent's work, and the controls that steer it.

use askama::Template;
use ocx_engine::control::Control;
use ocx_engine::control::agents::{DiffView, TranscriptPage, TranscriptQuery};
use ocx_engine::gateway::Principal;
use ocx_engine::ledger::{AgentDetail, Location, Request, RequestFilter};
use serde::Deserialize;

use crate::dashboard::diff::{self, FileDiff};
use crate::dashboard::view::{field, html, tone};
use crate::format;

const REQUESTS_SHOWN: u32 = 20;
const ELSEWHERE: &str = "A transcript is read from the client's own files, so only the proxy's \
                         own user can see it, on its machine.";

/// Which agent to show.
#[derive(Deserialize)]
pub struct PageQuery {
    id: String,
    /// `transcript` for that; anything else shows its work.
    #[serde(default)]
    show: String,
    /// The next two choose a part of the transcript.
    step: Option<i64>,
    from: Option<usize>,
}

#[derive(Template)]
#[template(path = "agent.html")]
struct Page {
    detail: AgentDetail,
    query: PageQuery,
    budget: String,
    models: Vec<String>,
    /// Whether the caller may write into the agent's project.
    may_edit: bool,
    body: Body,
}

/// What stands below the agent's summary. An error is why that cannot be shown.
enum Body {
    Work(Box<Work>),
    Transcript(Result<TranscriptPage, String>),
}

struct Work {
    diff: Option<Result<DiffView, String>>,
    files: Vec<FileDiff>,
    requests: Vec<Request>,
    has_older_requests: bool,
}

fn work(control: &Control, detail: &AgentDetail) -> ocx_engine::Result<Work> {
    let thread = &detail.agent.thread_id;
    let filter = RequestFilter {
        thread: Some(thread.clone()),
        limit: Some(REQUESTS_SHOWN),
        ..RequestFilter::default()
    };
    let page = control.ledger.request_page(&filter)?;
    let diff = detail.agent.changes.as_ref().map(|_| {
        control
            .diffs()
            .of_agent(thread, &Location::default(), None)
            .map_err(|error| error.to_string())
    });
    Ok(Work {
        files: diff.iter().flatten().flat_map(diff::by_file).collect(),
        diff,
        requests: page.requests,
        has_older_requests: page.more,
    })
}

pub fn render(
    control: &Control,
    caller: &Principal,
    query: PageQuery,
) -> ocx_engine::Result<String> {
    let detail = control
        .diffs()
        .agent_detail(&query.id, &Location::default())?;
    let agent = &detail.agent;
    let body = match query.show.as_str() {
        "transcript" if !caller.is_own_user => Body::Transcript(Err(ELSEWHERE.to_owned())),
        "transcript" => {
            let part = TranscriptQuery {
                id: agent.thread_id.clone(),
                location: Location::default(),
                step: query.step,
                from: query.from,
            };
            Body::Transcript(
                control
                    .stories()
                    .page(&part)
                    .map_err(|error| error.to_string()),
            )
        }
        _ => Body::Work(Box::new(work(control, &detail)?)),
    };
    let budget = agent
        .parent
        .as_ref()
        .map(|_| format::budget(&control.state().config().budget_for(Some(&agent.role))));
    html(&Page {
        budget: budget.unwrap_or_default(),
        models: control.catalog().available(),
        may_edit: caller.is_own_user,
        detail,
        query,
        body,
    })
}
