//! Writes to the `agents` table, other than its totals.

use super::masking::{TASK_CHARS, masked};
use crate::ledger::records::{Introduction, Naming, Request};
use crate::ledger::sql::{Database, Result, params};

/// False if the agent has no row yet.
pub fn name(database: &Database, naming: &Naming) -> Result<bool> {
    let update =
        "UPDATE agents SET name = coalesce(name, $2), role = coalesce($3, role) WHERE thread = $1";
    Ok(database.execute(update, params![naming.thread, naming.nickname, naming.role])? > 0)
}

pub fn cancel(database: &Database, parent: &str, target: &str, target_as_id: &str) -> Result<()> {
    let update = "UPDATE agents SET status = 'cancelled', witness = NULL
        WHERE status IN ('active', 'cancelled')
        AND session = (SELECT session FROM agents WHERE thread = $1)
        AND (thread = $3 OR $2 = '/root/' || name
            OR parent = $1 AND substr('/' || name, length(name) - length($2) + 1) = '/' || $2)";
    database.run(update, params![parent, target, target_as_id])
}

pub fn begin(database: &Database, request: &Request, introduction: &Introduction) -> Result<()> {
    let upsert = "INSERT INTO agents (thread, session, parent, name, role, task, status, requested_model,
            started_ms, updated_ms, witness, client, member, folder, project)
        VALUES ($1, coalesce($2, $1), $3, $4, $5, $6, 'active', $7, $8, $8, $9, coalesce($10, 'codex'), $11, $12, $13)
        ON CONFLICT (thread) DO UPDATE SET
            status = 'active', updated_ms = $8, requested_model = $7, activity = NULL, waiting = 0,
            name = coalesce(agents.name, $4), task = coalesce(agents.task, $6),
            role = coalesce(nullif($5, 'default'), agents.role),
            prompted_ms = CASE WHEN agents.status = 'active' THEN agents.prompted_ms ELSE $8 END,
            witness = coalesce($9, agents.witness), folder = coalesce($12, agents.folder),
            project = coalesce($13, agents.project)";
    let task = introduction
        .task
        .as_deref()
        .map(|task| masked(task, TASK_CHARS));
    database.run(
        upsert,
        params![
            request.thread_id,
            request.session_id,
            request.parent_id,
            introduction.name,
            request.role,
            task,
            request.requested_model,
            request.started_ms,
            introduction.witness,
            introduction.client.as_deref(),
            request.member,
            introduction.folder,
            request.project
        ],
    )
}

/// Stores the model that serves an agent's own request.
pub fn note_served(database: &Database, request: &Request) -> Result<()> {
    // A summary may be written by a model that the agent does not run on.
    if !request.is_agent || request.served_model.is_none() || request.kind == "compaction" {
        return Ok(());
    }
    super::tasks::note_switch(database, request)?;
    database.run(
        "UPDATE agents SET served_model = $1, reason = $2, effort = $3 WHERE thread = $4",
        params![
            request.served_model,
            request.reason,
            request.served_effort,
            request.thread_id
        ],
    )
}

/// Whether the agent has made a later request than this one.
pub fn has_moved_on(database: &Database, request: &Request) -> Result<bool> {
    let later =
        "SELECT id FROM requests WHERE thread = $1 AND is_agent = 1 AND started_ms > $2 LIMIT 1";
    let found =
        database.column::<i64>(later, params![request.agent_thread(), request.started_ms])?;
    Ok(!found.is_empty())
}

pub fn note_wait(database: &Database, thread: &str, reason: Option<&str>) -> Result<()> {
    database.run(
        "UPDATE agents SET activity = $2 WHERE thread = $1",
        params![thread, reason],
    )
}
