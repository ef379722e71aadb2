//! `/projects`: each project's rules, spending and sessions.

use askama::Template;
use ocx_engine::Result;
use ocx_engine::control::Control;
use ocx_engine::control::agents::ProjectView;
use ocx_engine::ledger::{Grouping, Session, SessionOrder, UsageQuery, UsageRow};
use ocx_policy::config::{Project, dollars};

use crate::dashboard::view::{ShownSettings, field, html, project_query, tone};
use crate::format;

const SESSIONS: usize = 5;

#[derive(Template)]
#[template(path = "projects.html")]
struct Projects {
    projects: Vec<(ProjectView, Vec<Session>)>,
    /// The folders that agents have worked in, and that have no rules of their own.
    folders: Vec<String>,
    models: Vec<String>,
    blank: Project,
    seen: ShownSettings,
}

fn spending(spent: &UsageRow, limit: &Option<f64>) -> String {
    let known = spent
        .cost_usd
        .or((spent.unpriced_requests == 0).then_some(0.0));
    let limit = limit.map(|usd| format!(" of {}", dollars(usd)));
    format::total_cost(known, spent.unpriced_requests, &spent.estimated)
        + &limit.unwrap_or_default()
}

pub fn render(control: &Control) -> Result<String> {
    let with_sessions = |view: ProjectView| {
        let sessions =
            control
                .ledger
                .sessions_in(Some(&view.path), SessionOrder::default(), SESSIONS)?;
        Ok((view, sessions))
    };
    let used = control.ledger.usage(&UsageQuery {
        range: Some("90d".to_owned()),
        by: Grouping::Project,
        ..UsageQuery::default()
    })?;
    let state = control.state();
    let is_new = |folder: &String| {
        std::path::Path::new(folder).is_absolute() && !state.config().projects.contains_key(folder)
    };
    html(&Projects {
        projects: control
            .projects()
            .list()?
            .into_iter()
            .map(with_sessions)
            .collect::<Result<_>>()?,
        folders: used.into_iter().map(|row| row.key).filter(is_new).collect(),
        models: control.catalog().available(),
        blank: Project::default(),
        seen: ShownSettings(control.revisions().current()),
    })
}
