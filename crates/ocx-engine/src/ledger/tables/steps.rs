//! The tables of what each agent did: `steps`, `changed_files` and `warnings`.

use ocx_agent::{CallSummary, FinishedCall};

use super::masking::{ARGUMENTS_CHARS, RESULT_CHARS, WARNING_CHARS, masked};
use crate::base::now_ms;
use crate::ledger::records::Progress;
use crate::ledger::records::{Request, Step, StepOutcome, Warning, Work};
use crate::ledger::sql::{Database, Result, Row, params};

const MAX_STEPS: i64 = 1000;
/// How many of an agent's changed files are kept.
pub const MAX_FILES: usize = 1000;
const MAX_WARNINGS: i64 = 50;

/// Adds a step after the agent's last. Under `unless_known`, a call that has a step gets no other.
fn add(
    database: &Database,
    thread: &str,
    call: &CallSummary,
    outcome: StepOutcome,
    cost: Option<f64>,
    at_ms: i64,
    unless_known: bool,
) -> Result<()> {
    let insert =
        "INSERT INTO steps (thread, number, call_id, tool, arguments, outcome, started_ms, cost)
        SELECT $1, coalesce((SELECT max(number) FROM steps WHERE thread = $1), 0) + 1,
            $2, $3, nullif($4, ''), $5, $6, $7
        WHERE $8 = 0 OR NOT EXISTS (SELECT 1 FROM steps WHERE thread = $1 AND call_id = $2)";
    let arguments = masked(&call.arguments, ARGUMENTS_CHARS);
    database.run(
        insert,
        params![
            thread,
            call.call_id,
            call.tool,
            arguments,
            outcome,
            at_ms,
            cost,
            unless_known
        ],
    )
}

pub fn save_calls(database: &Database, request: &Request, work: &Work) -> Result<()> {
    let Some(thread) = request.agent_thread() else {
        return Ok(());
    };
    let share = request.cost_usd.map(|cost| cost / work.calls.len() as f64);
    let ended_ms = request.started_ms + request.duration_ms;
    for (call, outcome) in &work.calls {
        add(database, thread, call, *outcome, share, ended_ms, false)?;
    }
    if !work.calls.is_empty() {
        let trim = "DELETE FROM steps WHERE thread = $1
            AND number <= (SELECT max(number) FROM steps WHERE thread = $1) - $2";
        database.run(trim, params![thread, MAX_STEPS])?;
    }
    Ok(())
}

/// Stores what the agent is doing after this request, and its answer.
pub fn save_activity(database: &Database, request: &Request, work: &Work) -> Result<()> {
    let Some(thread) = request.agent_thread() else {
        return Ok(());
    };
    let pending = || {
        work.calls
            .iter()
            .filter(|(_, outcome)| *outcome == StepOutcome::Pending)
            .map(|(call, _)| call)
    };
    let doing: Vec<_> = pending()
        .map(|call| format!("{} {}", call.tool, call.arguments))
        .collect();
    let activity = masked(doing.join("; ").trim_end(), ARGUMENTS_CHARS);
    let is_waiting = !doing.is_empty() && pending().all(|call| call.is_wait);
    let result = work.answer.as_deref().map(|answer| {
        let start = masked(answer, RESULT_CHARS);
        if start.chars().count() < RESULT_CHARS {
            start
        } else {
            format!("{start}\n[Only the first {RESULT_CHARS} characters are kept.]")
        }
    });
    let anatomy = work
        .anatomy
        .as_ref()
        .map(|anatomy| serde_json::json!(anatomy).to_string());
    let update =
        "UPDATE agents SET activity = nullif($1, ''), waiting = $2, result = coalesce($3, result),
        anatomy = coalesce($5, anatomy) WHERE thread = $4";
    database.run(
        update,
        params![activity, is_waiting, result, thread, anatomy],
    )
}

pub fn save_finished(
    database: &Database,
    thread: &str,
    finished: &FinishedCall,
    at_ms: i64,
) -> Result<()> {
    let FinishedCall {
        summary: call,
        outcome: effect,
    } = finished;
    add(
        database,
        thread,
        call,
        StepOutcome::Pending,
        None,
        at_ms,
        true,
    )?;

    let outcome = if effect.started_process.is_some() {
        StepOutcome::Running
    } else if effect.has_failed {
        StepOutcome::Failed
    } else {
        StepOutcome::Done
    };
    let error = effect
        .error
        .as_deref()
        .map(|line| masked(line, ARGUMENTS_CHARS));
    let update = "UPDATE steps SET outcome = $1, exit_code = $2, process = $3, error = $8,
            duration_ms = coalesce($4, greatest($5 - started_ms, 0))
        WHERE thread = $6 AND outcome = 'pending'
        AND number = (SELECT max(number) FROM steps WHERE thread = $6 AND call_id = $7)";
    database.run(
        update,
        params![
            outcome,
            effect.exit_code,
            effect.started_process,
            effect.duration_ms,
            at_ms,
            thread,
            call.call_id,
            error
        ],
    )?;
    if effect.polled_process.is_some() && effect.exit_code.is_some() {
        let end_command =
            "UPDATE steps SET outcome = $1, exit_code = $2, duration_ms = $3 - started_ms, error = $6
            WHERE thread = $4 AND process = $5 AND outcome = 'running'";
        database.run(
            end_command,
            params![
                outcome,
                effect.exit_code,
                at_ms,
                thread,
                effect.polled_process,
                error
            ],
        )?;
    }
    for path in &effect.changed_files {
        let insert = "INSERT INTO changed_files SELECT $1, $2
            WHERE (SELECT count(*) FROM changed_files WHERE thread = $1) < $3 ON CONFLICT DO NOTHING";
        database.run(insert, params![thread, path, MAX_FILES as i64])?;
    }
    Ok(())
}

pub fn save_warning(database: &Database, warning: &ocx_agent::Warning) -> Result<()> {
    let insert = "INSERT INTO warnings SELECT $1, $2, $3, $4
        WHERE (SELECT count(*) FROM warnings WHERE thread = $1 AND kind = $2) < $5 ON CONFLICT DO NOTHING";
    database.run(
        insert,
        params![
            warning.thread,
            warning.kind.as_str(),
            masked(&warning.message, WARNING_CHARS),
            now_ms(),
            MAX_WARNINGS
        ],
    )
}

pub fn warning(row: &Row) -> Result<Warning> {
    Ok(Warning {
        kind: row.get("kind")?,
        message: row.get("message")?,
        at_ms: row.get("at_ms")?,
    })
}

fn step(row: &Row) -> Result<Step> {
    Ok(Step {
        number: row.get("number")?,
        call_id: row.get("call_id")?,
        tool: row.get("tool")?,
        arguments: row.get("arguments")?,
        outcome: row.get("outcome")?,
        exit_code: row.get("exit_code")?,
        error: row.get("error")?,
        started_ms: row.get("started_ms")?,
        duration_ms: row.get("duration_ms")?,
        cost_usd: row.get("cost")?,
    })
}

pub fn steps(database: &Database, thread: &str) -> Result<Vec<Step>> {
    database.all(
        "SELECT * FROM steps WHERE thread = $1 ORDER BY number",
        params![thread],
        step,
    )
}

/// The query whose rows [`progress`] reads, for the threads that the query `threads` selects.
pub fn progress_query(threads: &str) -> String {
    const FAILED: &str = "outcome IN ('failed', 'denied')";
    format!(
        "SELECT steps.*, step_count, failed_steps,
            (SELECT count(*) FROM steps AS later WHERE later.thread = owner AND later.number > last_done
                AND later.{FAILED}) AS in_a_row
        FROM (
            SELECT thread AS owner, count(*) AS step_count, count(*) FILTER (WHERE {FAILED}) AS failed_steps,
                coalesce(max(number) FILTER (WHERE outcome = 'done'), 0) AS last_done,
                coalesce(max(number) FILTER (WHERE outcome != 'pending'), max(number)) AS last_number
            FROM steps WHERE thread IN ({threads}) GROUP BY thread
        ) AS sums JOIN steps ON thread = owner AND number = last_number"
    )
}

pub fn progress(row: &Row) -> Result<Progress> {
    Ok(Progress {
        step_count: row.get("step_count")?,
        failed_steps: row.get("failed_steps")?,
        failures_in_a_row: row.get("in_a_row")?,
        last_step: Some(step(row)?),
    })
}
