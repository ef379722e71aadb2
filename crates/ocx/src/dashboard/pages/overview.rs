//! `/`: what is happening now, and what needs attention.

use askama::Template;
use ocx_engine::Result;
use ocx_engine::control::Control;
use ocx_engine::control::diagnostics::{Finding, Level, Status};
use ocx_engine::ledger::{Agent, Grouping, UsageQuery, UsageRow};
use ocx_policy::config::{Config, Effort};

use crate::dashboard::view::{ShownSettings, field, html, tone};
use crate::format;

const SESSIONS: usize = 20;

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    config: &'a Config,
    status: &'a Status,
    models: Vec<String>,
    seen: ShownSettings,
    running: Vec<&'a Agent>,
    /// Whether sessions older than the listed ones may be at work too.
    may_run_more: bool,
    has_run: bool,
    today: UsageRow,
    findings: Vec<Finding>,
}

pub fn render(control: &Control) -> Result<String> {
    let status = control.diagnostics().status();
    let state = control.state();
    // A damaged ledger shows among the findings, and must not take this page with it.
    let sessions = control.ledger.sessions(SESSIONS).unwrap_or_default();
    let today = control.ledger.usage(&UsageQuery {
        range: Some("today".to_owned()),
        by: Grouping::Day,
        ..UsageQuery::default()
    });
    let agents = sessions
        .iter()
        .flat_map(|session| session.root.walk().into_iter().map(|(_, agent)| agent));
    let mut findings = control.diagnostics().doctor(&status, None);
    let is_first_step =
        |finding: &Finding| finding.check == "catalog" && status.providers.is_empty();
    findings.retain(|finding| finding.level != Level::Ok && !is_first_step(finding));
    html(&Overview {
        config: state.config(),
        status: &status,
        models: control.catalog().available(),
        seen: ShownSettings(control.revisions().current()),
        may_run_more: sessions
            .get(SESSIONS - 1)
            .is_some_and(|oldest| oldest.totals.active > 0),
        running: agents.filter(|agent| agent.is_active()).collect(),
        has_run: !sessions.is_empty(),
        today: UsageRow::total(&today.unwrap_or_default()),
        findings,
    })
}
