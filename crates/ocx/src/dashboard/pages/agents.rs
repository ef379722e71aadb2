//! `/agents`: the sessions, and one session's tree on a timeline.

use askama::Template;
use ocx_engine::Result;
use ocx_engine::control::Control;
use ocx_engine::ledger::{Agent, RequestFilter, Session, Spent};
use ocx_policy::config::Budget;
use serde::Deserialize;

use crate::dashboard::chart::{Span, Timeline};
use crate::dashboard::view::project_query;
use crate::dashboard::view::{field, html, tone};
use crate::format;
use ocx_engine::ledger::{Location, SessionOrder};

const USUAL_SESSIONS: usize = 30;
const MOST_SESSIONS: usize = 199;
const MOST_REQUESTS: u32 = 1000;

/// Which session to show, and which of its agents.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PageQuery {
    /// The default is the one that was prompted last.
    session: Option<String>,
    /// Lists only the sessions in this folder.
    project: Option<String>,
    /// `active` or `ended`; anything else shows all.
    show: String,
    /// How many sessions to list.
    limit: Option<usize>,
}

struct Row<'a> {
    agent: &'a Agent,
    depth: usize,
    budget: String,
    life: Span,
    attempts: Vec<Span>,
}

struct Trace<'a> {
    session: &'a Session,
    ticks: [String; 3],
    /// The tabs, each with its `show` value, label and count.
    tabs: [(&'static str, &'static str, usize); 3],
    rows: Vec<Row<'a>>,
    budget: Budget,
    spent: Spent,
    /// Whether the timeline leaves out its oldest requests.
    is_cut: bool,
}

#[derive(Template)]
#[template(path = "agents.html")]
struct Agents<'a> {
    sessions: &'a [Session],
    trace: Option<Trace<'a>>,
    query: &'a PageQuery,
    /// What a link adds to its query to stay in the project.
    in_project: String,
    has_more_sessions: bool,
    can_list_more: bool,
}

fn trace<'a>(control: &Control, session: &'a Session, show: &str) -> Result<Trace<'a>> {
    let state = control.state();
    let totals = &session.totals;
    let line = Timeline {
        start_ms: totals.started_ms,
        length_ms: totals.ended_ms - totals.started_ms,
    };
    let filter = RequestFilter {
        session: Some(session.id.clone()),
        limit: Some(MOST_REQUESTS),
        ..Default::default()
    };
    let requests = control.ledger.requests(&filter)?;
    let row = |(depth, agent): (usize, &'a Agent)| {
        let own = requests
            .iter()
            .filter(|request| request.thread_id.as_ref() == Some(&agent.thread_id));
        let lived = agent.ended_ms() - agent.started_ms;
        let budget = state.config().budget_for(Some(&agent.role));
        Row {
            agent,
            depth,
            budget: if depth == 0 {
                String::new()
            } else {
                format::budget(&budget)
            },
            life: line.span(
                agent.started_ms,
                lived,
                tone(agent.status),
                format::duration(lived),
            ),
            attempts: own.flat_map(|request| line.attempts(request)).collect(),
        }
    };
    let shown =
        |(_, agent): &(usize, &Agent)| show != if agent.is_active() { "ended" } else { "active" };
    let tabs = [
        ("", "All", totals.agents),
        ("active", "Active", totals.active),
        ("ended", "Ended", totals.agents - totals.active),
    ];
    Ok(Trace {
        budget: state.config().session_budget,
        spent: control
            .ledger
            .spent(&ocx_engine::ledger::Scope::Session(session.id.clone()))?,
        is_cut: requests.len() == MOST_REQUESTS as usize,
        session,
        tabs,
        ticks: line.ticks(),
        rows: session
            .root
            .walk()
            .into_iter()
            .filter(shown)
            .map(row)
            .collect(),
    })
}

pub fn render(control: &Control, query: PageQuery) -> Result<String> {
    let limit = query
        .limit
        .unwrap_or(USUAL_SESSIONS)
        .clamp(1, MOST_SESSIONS);
    let mut sessions = match &query.project {
        Some(folder) => {
            control
                .ledger
                .sessions_in(Some(folder), SessionOrder::default(), limit + 1)?
        }
        None => control.ledger.sessions(limit + 1)?,
    };
    let has_more_sessions = sessions.len() > limit;
    sessions.truncate(limit);
    let mut chosen = match (&query.session, &query.project) {
        (Some(id), _) => Some(control.ledger.session(id)?),
        (None, Some(_)) => None,
        (None, None) => control.ledger.latest_session(&Location::default())?,
    }
    .or_else(|| sessions.first().cloned());
    if let Some(session) = &mut chosen {
        control.diffs().add_changes(&mut session.root);
    }
    let trace = chosen
        .as_ref()
        .map(|session| trace(control, session, &query.show));
    html(&Agents {
        sessions: &sessions,
        trace: trace.transpose()?,
        in_project: query
            .project
            .as_deref()
            .map(project_query)
            .unwrap_or_default(),
        query: &query,
        has_more_sessions,
        can_list_more: limit < MOST_SESSIONS,
    })
}
