//! What each agent did: its steps, the files that it changed, and the warnings about it.

use ocx_wire::activity::{Action, Effect};
use rusqlite::{Connection, OptionalExtension, Row, Transaction, params};
use schemars::JsonSchema;
use serde::Serialize;

use super::masking::storable;
use super::records::{Request, StepOutcome, WarningKind};
use crate::base::now_ms;

const MAX_STEPS: i64 = 1000;
const MAX_FILES: i64 = 1000;
const MAX_WARNINGS: i64 = 50;
const ARGUMENTS_CHARS: usize = 200;
const WARNING_CHARS: usize = 600;
const RESULT_CHARS: usize = 8000;

/// One call of a tool.
#[derive(Clone, Debug, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// From 1. Only an agent's latest 1,000 are kept.
    pub number: i64,
    pub tool: String,
    /// In short. Null under `recordTasks: false`.
    pub arguments: Option<String>,
    pub outcome: StepOutcome,
    pub exit_code: Option<i64>,
    pub started_ms: i64,
    pub duration_ms: Option<i64>,
    /// Its share of the request that made it.
    pub cost_usd: Option<f64>,
}

/// Something about an agent that its user should know.
#[derive(Clone, Debug, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Warning {
    pub kind: WarningKind,
    pub message: String,
    pub at_ms: i64,
}

/// What a reply held.
#[derive(Default)]
pub struct Work {
    pub actions: Vec<(Action, StepOutcome)>,
    pub answer: Option<String>,
}

/// A call whose result has come back.
pub struct Finished {
    pub action: Action,
    pub effect: Effect,
    pub files: Vec<String>,
}

fn add(
    transaction: &Transaction<'_>,
    thread: &str,
    action: &Action,
    outcome: StepOutcome,
    cost: Option<f64>,
    at_ms: i64,
) -> rusqlite::Result<i64> {
    let last = "SELECT coalesce(max(number), 0) FROM steps WHERE thread = ?";
    let number = 1 + transaction
        .prepare_cached(last)?
        .query_row([thread], |row| row.get::<_, i64>(0))?;
    let insert =
        "INSERT INTO steps (thread, number, call_id, tool, arguments, outcome, started_ms, cost)
        VALUES (?, ?, ?, ?, nullif(?, ''), ?, ?, ?)";
    let arguments = storable(&action.summary, ARGUMENTS_CHARS);
    transaction.prepare_cached(insert)?.execute(params![
        thread,
        number,
        action.call_id,
        action.tool,
        arguments,
        outcome,
        at_ms,
        cost
    ])?;
    if number > MAX_STEPS {
        transaction
            .prepare_cached("DELETE FROM steps WHERE thread = ? AND number <= ?")?
            .execute(params![thread, number - MAX_STEPS])?;
    }
    Ok(number)
}

pub(super) fn save_work(
    transaction: &Transaction<'_>,
    request: &Request,
    work: &Work,
) -> rusqlite::Result<()> {
    let Some(thread) = request.thread_id.as_deref().filter(|_| request.is_agent) else {
        return Ok(());
    };
    let share = request
        .cost_usd
        .map(|cost| cost / work.actions.len() as f64);
    for (action, outcome) in &work.actions {
        add(
            transaction,
            thread,
            action,
            *outcome,
            share,
            request.started_ms + request.duration_ms,
        )?;
    }
    let pending = || {
        work.actions
            .iter()
            .filter(|(_, outcome)| *outcome == StepOutcome::Pending)
            .map(|(action, _)| action)
    };
    let doing: Vec<_> = pending()
        .map(|action| format!("{} {}", action.tool, action.summary))
        .collect();
    let activity = storable(doing.join("; ").trim_end(), ARGUMENTS_CHARS);
    let is_waiting = !doing.is_empty() && pending().all(Action::is_wait);
    let result = work.answer.as_deref().map(|answer| {
        let kept = storable(answer, RESULT_CHARS);
        if kept.chars().count() < RESULT_CHARS {
            kept
        } else {
            format!("{kept}\n[Only the first {RESULT_CHARS} characters are kept.]")
        }
    });
    let update = "UPDATE agents SET activity = nullif(?, ''), waiting = ?, result = coalesce(?, \
                  result) WHERE thread = ?";
    transaction
        .prepare_cached(update)?
        .execute(params![activity, is_waiting, result, thread])
        .map(drop)
}

pub(super) fn save_finished(
    transaction: &Transaction<'_>,
    thread: &str,
    finished: &Finished,
    at_ms: i64,
) -> rusqlite::Result<()> {
    let Finished {
        action,
        effect,
        files,
    } = finished;
    let latest =
        "SELECT number FROM steps WHERE thread = ? AND call_id = ? ORDER BY number DESC LIMIT 1";
    let known = transaction
        .prepare_cached(latest)?
        .query_row([thread, &action.call_id], |row| row.get(0))
        .optional()?;
    let number = known.map_or_else(
        || {
            add(
                transaction,
                thread,
                action,
                StepOutcome::Pending,
                None,
                at_ms,
            )
        },
        Ok,
    )?;
    let is_poll = action.tool == "write_stdin";
    let outcome = match effect {
        Effect {
            is_running: true, ..
        } if !is_poll => StepOutcome::Running,
        Effect {
            has_failed: true, ..
        } => StepOutcome::Failed,
        _ => StepOutcome::Done,
    };
    let update = "UPDATE steps SET outcome = ?, exit_code = ?, process = ?, duration_ms = coalesce(?, max(? - started_ms, 0))
        WHERE thread = ? AND number = ? AND outcome = 'pending'";
    transaction.prepare_cached(update)?.execute(params![
        outcome,
        effect.exit_code,
        effect.process,
        effect.duration_ms,
        at_ms,
        thread,
        number
    ])?;
    if is_poll && effect.exit_code.is_some() {
        let end_command =
            "UPDATE steps SET outcome = ?, exit_code = ?, duration_ms = ? - started_ms
            WHERE thread = ? AND process = ? AND outcome = 'running'";
        transaction.execute(
            end_command,
            params![outcome, effect.exit_code, at_ms, thread, effect.process],
        )?;
    }
    for path in files {
        let insert = "INSERT OR IGNORE INTO changed_files SELECT ?1, ?2
            WHERE (SELECT count(*) FROM changed_files WHERE thread = ?1) < ?3";
        transaction
            .prepare_cached(insert)?
            .execute(params![thread, path, MAX_FILES])?;
    }
    Ok(())
}

pub(super) fn save_warning(
    transaction: &Transaction<'_>,
    thread: &str,
    kind: WarningKind,
    message: &str,
) -> rusqlite::Result<usize> {
    let insert = "INSERT OR IGNORE INTO warnings SELECT ?1, ?2, ?3, ?4
        WHERE (SELECT count(*) FROM warnings WHERE thread = ?1 AND kind = ?2) < ?5";
    transaction.execute(
        insert,
        params![
            thread,
            kind,
            storable(message, WARNING_CHARS),
            now_ms(),
            MAX_WARNINGS
        ],
    )
}

pub(super) fn warnings(database: &Connection, thread: &str) -> rusqlite::Result<Vec<Warning>> {
    let warning = |row: &Row<'_>| {
        Ok(Warning {
            kind: row.get("kind")?,
            message: row.get("message")?,
            at_ms: row.get("at_ms")?,
        })
    };
    database
        .prepare_cached("SELECT * FROM warnings WHERE thread = ? ORDER BY at_ms")?
        .query_map([thread], warning)?
        .collect()
}

pub(super) fn steps(database: &Connection, thread: &str) -> rusqlite::Result<Vec<Step>> {
    let step = |row: &Row<'_>| {
        Ok(Step {
            number: row.get("number")?,
            tool: row.get("tool")?,
            arguments: row.get("arguments")?,
            outcome: row.get("outcome")?,
            exit_code: row.get("exit_code")?,
            started_ms: row.get("started_ms")?,
            duration_ms: row.get("duration_ms")?,
            cost_usd: row.get("cost")?,
        })
    };
    database
        .prepare("SELECT * FROM steps WHERE thread = ? ORDER BY number")?
        .query_map([thread], step)?
        .collect()
}
