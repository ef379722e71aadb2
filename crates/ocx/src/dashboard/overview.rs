//! `/`: what is happening now, and what needs attention.

use askama::Template;
use ocx_engine::Result;
use ocx_engine::control::{Control, Finding, Level, Status};
use ocx_engine::ledger::{Agent, Grouping, UsageQuery, UsageRow};
use ocx_policy::config::{Config, Effort};

use super::view::{field, tone};
use crate::format;

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    config: &'a Config,
    status: &'a Status,
    models: Vec<String>,
    /// Each with its session's id.
    running: Vec<(&'a str, &'a Agent)>,
    has_run: bool,
    today: UsageRow,
    findings: Vec<Finding>,
}

pub fn render(control: &Control) -> Result<String> {
    let status = control.status();
    let state = control.state();
    // A damaged ledger shows among the findings, and must not take this page with it.
    let sessions = control.ledger.sessions(20).unwrap_or_default();
    let today = control.ledger.usage(&UsageQuery {
        range: Some("today".to_owned()),
        by: Grouping::Day,
    });
    let agents = sessions.iter().flat_map(|session| {
        session
            .root
            .walk()
            .into_iter()
            .map(|(_, agent)| (&*session.id, agent))
    });
    let mut findings = control.doctor(&status, None);
    let is_first_step =
        |finding: &Finding| finding.check == "catalog" && status.providers.is_empty();
    findings.retain(|finding| finding.level != Level::Ok && !is_first_step(finding));
    let mut models = control.available_models();
    models.extend(
        state
            .config()
            .injection_model
            .clone()
            .filter(|chosen| !models.contains(chosen)),
    );
    super::view::html(&Overview {
        config: state.config(),
        status: &status,
        models,
        running: agents.filter(|(_, agent)| agent.is_active()).collect(),
        has_run: !sessions.is_empty(),
        today: UsageRow::total(&today.unwrap_or_default()),
        findings,
    })
}
