//! What one run of a launcher did and cost.

use ocx_agent::{CheckReport, CheckStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::diffs::Diffs;
use crate::base::{Error, Result};
use crate::ledger::{
    Agent, Estimated, Location, NotCovered, Progress, Status, Tokens, UsageRow, Warning,
};

/// How a run came out.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RunOutcome {
    /// The run has not ended, or its launcher was killed.
    #[default]
    Unfinished,
    Completed,
    /// The main agent answered, but a child failed, was in a loop or did not pass its check.
    Incomplete,
    Failed,
    Budget,
    CheckFailed,
    TimeLimit,
    /// By `ocx agent stop`.
    Stopped,
    /// By a signal.
    Interrupted,
}

/// What some requests were billed.
#[derive(Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bill {
    pub requests: i64,
    pub tokens: i64,
    #[serde(flatten)]
    pub usage: Tokens,
    /// The sum of the costs that are known. Null if there were only unpriced requests.
    pub cost_usd: Option<f64>,
    pub unpriced_requests: i64,
    #[serde(flatten)]
    pub estimated: Estimated,
}

impl From<&UsageRow> for Bill {
    fn from(row: &UsageRow) -> Self {
        Self {
            requests: row.requests,
            tokens: row.tokens,
            usage: row.usage,
            cost_usd: row.cost_usd.or((row.unpriced_requests == 0).then_some(0.0)),
            unpriced_requests: row.unpriced_requests,
            estimated: row.estimated,
        }
    }
}

/// An agent that worked in a run, with what it was billed in that run.
#[derive(Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunAgent {
    pub thread_id: String,
    pub session_id: String,
    pub parent_id: Option<String>,
    pub name: String,
    pub role: String,
    pub model: Option<String>,
    pub status: Status,
    pub check: Option<CheckReport>,
    /// The files that it has changed, in earlier runs too.
    pub files: Vec<String>,
    /// What `files` may lack.
    pub not_covered: Vec<NotCovered>,
    #[serde(flatten)]
    pub progress: Progress,
    pub warnings: Vec<Warning>,
    #[serde(flatten)]
    pub bill: Bill,
}

/// One run of `ocx codex` or `ocx claude`.
#[derive(Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunReport {
    pub run_id: String,
    /// As far as the ledger tells. The launcher knows of signals, time limits and exit codes too.
    pub outcome: RunOutcome,
    pub error: Option<String>,
    pub project: Option<String>,
    /// Requests that have not ended, whose cost is not yet known.
    pub running_requests: i64,
    #[serde(flatten)]
    pub bill: Bill,
    pub agents: Vec<RunAgent>,
}

impl RunReport {
    /// The report on a run in which no request came.
    pub fn without_requests(run: &str) -> Self {
        Self {
            run_id: run.to_owned(),
            outcome: RunOutcome::Incomplete,
            bill: (&UsageRow::default()).into(),
            ..Self::default()
        }
    }
}

fn outcome(agents: &[Agent]) -> RunOutcome {
    let (mains, children): (Vec<_>, Vec<_>) =
        agents.iter().partition(|agent| agent.parent.is_none());
    let is_wanting = |agent: &&Agent| agent.check.as_ref().is_some_and(CheckReport::is_wanting);
    let has = |agents: &[&Agent], status| agents.iter().any(|agent| agent.status == status);
    // A main agent's own pass outranks whatever became of its children.
    let has_passed = mains.iter().any(|agent| {
        agent
            .check
            .as_ref()
            .is_some_and(|own| own.status == CheckStatus::Passed)
    });
    let children = if has_passed { &[][..] } else { &children };
    match mains
        .iter()
        .max_by_key(|agent| agent.updated_ms)
        .map(|agent| agent.status)
    {
        _ if has(&mains, Status::Budget) => RunOutcome::Budget,
        Some(Status::Active | Status::Stopping) => RunOutcome::Unfinished,
        Some(Status::Failed) => RunOutcome::Failed,
        Some(Status::Stopped) => RunOutcome::Stopped,
        _ if mains.iter().any(is_wanting) => RunOutcome::CheckFailed,
        _ if has(children, Status::Budget) => RunOutcome::Budget,
        Some(Status::Done) | None
            if children
                .iter()
                .all(|own| own.status == Status::Done && !is_wanting(own)) =>
        {
            RunOutcome::Completed
        }
        _ => RunOutcome::Incomplete,
    }
}

impl Diffs<'_> {
    pub fn run_report(&self, run: &str) -> Result<RunReport> {
        let usage = self.ledger.run_usage(run)?;
        if usage.by_thread.is_empty() {
            return Err(Error::NotFound(
                "no request of that run is known".to_owned(),
            ));
        }
        let (mut agents, mut listed) = (Vec::new(), Vec::new());
        for row in usage.by_thread.iter().filter(|row| !row.key.is_empty()) {
            // A title has a thread of its own, and is no agent.
            let detail = match self.agent_detail(&row.key, &Location::default()) {
                Ok(detail) if detail.agent.thread_id == row.key => detail,
                Ok(_) | Err(Error::NotFound(_) | Error::Invalid(_)) => continue,
                Err(error) => return Err(error),
            };
            let agent = detail.agent;
            agents.push(agent.clone());
            listed.push(RunAgent {
                thread_id: agent.thread_id,
                session_id: agent.session_id,
                parent_id: agent.parent,
                name: agent.name,
                role: agent.role,
                model: agent.served_model,
                status: agent.status,
                check: agent.check,
                files: detail.files,
                not_covered: agent.changes.map(|own| own.not_covered).unwrap_or_default(),
                progress: agent.progress,
                warnings: agent.warnings,
                bill: row.into(),
            });
        }
        Ok(RunReport {
            run_id: run.to_owned(),
            outcome: outcome(&agents),
            error: usage.error,
            project: agents.iter().find_map(|agent| agent.project.clone()),
            running_requests: usage.running,
            bill: (&UsageRow::total(&usage.by_thread)).into(),
            agents: listed,
        })
    }
}
