//! How agents' tasks came out, their checks, and their changes of model.

use ocx_agent::{CheckReport, TaskSummary};

use super::masking::{WARNING_CHARS, mask_report, masked};
use crate::ledger::records::{ModelSwitch, Request};
use crate::ledger::sql::{Database, Result, Row, params};

const MAX_SWITCHES: i64 = 50;

/// Runs after the request has been added to its agent's totals. A task that is taken up again keeps
/// its row.
pub fn save(database: &Database, request: &Request, task: &TaskSummary) -> Result<()> {
    let upsert = "INSERT INTO tasks (thread, given_ms, ended_ms, model, check_status, sent_back, rescued,
            undone, total_cost, total_unpriced)
        SELECT thread, $2, $3, $4, $5, $6, $7, 0, coalesce(cost, 0), unpriced FROM agents WHERE thread = $1
        ON CONFLICT (thread, given_ms) DO UPDATE SET ended_ms = $3, check_status = $5, sent_back = $6,
            rescued = $7, total_cost = excluded.total_cost, total_unpriced = excluded.total_unpriced";
    database.run(
        upsert,
        params![
            request.agent_thread(),
            task.given_ms,
            request.started_ms + request.duration_ms,
            task.model,
            task.checks.status.map(|status| status.as_str()),
            i64::from(task.checks.sent_back),
            task.checks.is_rescued
        ],
    )
}

/// Marks the agent's tasks that ended at or after `since_ms`.
pub fn set_undone(
    database: &Database,
    thread: &str,
    since_ms: i64,
    is_undone: bool,
    is_whole: bool,
) -> Result<()> {
    // After a partial undo, no request is known to have been in vain.
    let from_ms = if is_whole { since_ms } else { i64::MAX };
    let update =
        "UPDATE tasks SET undone = $3, undone_from_ms = $4 WHERE thread = $1 AND ended_ms >= $2";
    database.run(update, params![thread, since_ms, is_undone, from_ms])
}

pub fn save_check(database: &Database, thread: &str, report: &CheckReport) -> Result<()> {
    let mut report = report.clone();
    mask_report(&mut report);
    let json = serde_json::to_string(&report).unwrap_or_default();
    database.run(
        "UPDATE agents SET check_report = $1 WHERE thread = $2",
        params![json, thread],
    )
}

/// Runs before the agent's row is given the model that serves `request`.
pub fn note_switch(database: &Database, request: &Request) -> Result<()> {
    let insert = "INSERT INTO switches SELECT thread, $2, served_model, $3, $4 FROM agents
        WHERE thread = $1 AND served_model != $3
        AND (SELECT count(*) FROM switches WHERE thread = $1) < $5 ON CONFLICT DO NOTHING";
    let reason = request
        .reason
        .as_deref()
        .map(|own| masked(own, WARNING_CHARS));
    let values = params![
        request.thread_id,
        request.started_ms,
        request.served_model,
        reason,
        MAX_SWITCHES
    ];
    database.run(insert, values)
}

pub fn switch(row: &Row) -> Result<ModelSwitch> {
    Ok(ModelSwitch {
        from: row.get("from_model")?,
        to: row.get("to_model")?,
        reason: row.get("reason")?,
        at_ms: row.get("at_ms")?,
    })
}
