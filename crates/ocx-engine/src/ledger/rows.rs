//! Records as rows, and the totals that a finished request adds to.

use rusqlite::types::ValueRef;
use rusqlite::{Row, Transaction, params};

use super::database::day_of;
use super::masking::storable;
use super::messages::{Introduction, Naming};
use super::records::{
    AttemptOutcome, AttemptRecord, HELPING_KINDS, Outcome, Request, Status, Tokens,
};

const TASK_CHARS: usize = 200;

/// An unknown cost stays null, and never counts as zero.
const ADD: &str = "input = input + ?1, cached = cached + ?2, cache_write = cache_write + ?3, output = output + ?4,
    reasoning = reasoning + ?5, cost = coalesce(cost + ?6, cost, ?6), unpriced = unpriced + ?7, requests = requests + ?8";

pub fn request(row: &Row<'_>) -> rusqlite::Result<Request> {
    // The first format had no column for this.
    let was_served_unpriced = row.get_ref("cost")? == ValueRef::Null
        && row.get_ref("served_model")? != ValueRef::Null
        && row.get_ref("request_id")? == ValueRef::Null;
    Ok(Request {
        id: row.get("id")?,
        request_id: row.get("request_id")?,
        warning: row.get("warning")?,
        waited_ms: row.get("waited_ms")?,
        unpriced: row.get::<_, bool>("unpriced")? || was_served_unpriced,
        is_agent: row.get("is_agent")?,
        started_ms: row.get("started_ms")?,
        session_id: row.get("session")?,
        thread_id: row.get("thread")?,
        parent_id: row.get("parent")?,
        kind: row.get("kind")?,
        role: row.get("role")?,
        requested_model: row.get("requested_model")?,
        served_model: row.get("served_model")?,
        provider: row.get("provider")?,
        requested_effort: row.get("requested_effort")?,
        served_effort: row.get("served_effort")?,
        reason: row.get("reason")?,
        outcome: row.get("outcome")?,
        error: row.get("error")?,
        first_content_ms: row.get("first_content_ms")?,
        duration_ms: row.get("duration_ms")?,
        usage: Tokens::from_row(row)?,
        estimated: row.get("estimated")?,
        cost_usd: row.get("cost")?,
        attempts: serde_json::from_str(&row.get::<_, String>("attempts")?).unwrap_or_default(),
    })
}

pub fn name_agent(transaction: &Transaction<'_>, naming: &Naming) -> rusqlite::Result<usize> {
    let update =
        "UPDATE agents SET name = coalesce(name, ?2), role = coalesce(?3, role) WHERE thread = ?1";
    transaction.execute(update, params![naming.thread, naming.nickname, naming.role])
}

pub fn cancel_agent(
    transaction: &Transaction<'_>,
    parent: &str,
    target: &str,
) -> rusqlite::Result<usize> {
    let update = "UPDATE agents SET status = 'cancelled', witness = NULL
        WHERE status IN ('active', 'cancelled') AND session = (SELECT session FROM agents WHERE thread = ?1)
        AND (?2 IN (thread, '/root/' || name) OR parent = ?1 AND substr('/' || name, -length(?2) - 1) = '/' || ?2)";
    transaction.execute(update, [parent, target])
}

pub fn begin_agent(
    transaction: &Transaction<'_>,
    request: &Request,
    introduction: &Introduction,
) -> rusqlite::Result<usize> {
    let mut upsert = transaction.prepare_cached(
        "INSERT INTO agents (thread, session, parent, name, role, task, status, requested_model, served_model, reason,
                             effort, started_ms, updated_ms, witness, client)
         VALUES (?1, coalesce(?2, ?1), ?3, ?4, ?5, ?6, 'active', ?7, ?8, ?9, ?10, ?11, ?11, ?12,
             coalesce(?13, 'codex'))
         ON CONFLICT DO UPDATE SET
             status = 'active', updated_ms = ?11, requested_model = ?7, name = coalesce(name, ?4),
             task = coalesce(task, ?6), role = iif(?5 = 'default', role, ?5), served_model = coalesce(?8, served_model),
             reason = iif(?8 IS NULL, reason, ?9), effort = iif(?8 IS NULL, effort, ?10),
             prompted_ms = iif(status = 'active', prompted_ms, ?11),
             activity = NULL, waiting = 0, witness = coalesce(?12, witness)",
    )?;
    let Request {
        thread_id,
        session_id,
        parent_id,
        role,
        requested_model,
        served_model,
        reason,
        served_effort,
        ..
    } = request;
    upsert.execute(params![
        thread_id,
        session_id,
        parent_id,
        introduction.name,
        role,
        introduction
            .task
            .as_deref()
            .map(|task| storable(task, TASK_CHARS)),
        requested_model,
        served_model,
        reason,
        served_effort,
        request.started_ms,
        introduction.witness,
        introduction.client
    ])
}

/// What `pick` gives for each round that did not serve, between line breaks.
fn tried(request: &Request, pick: fn(&AttemptRecord) -> &str) -> Option<String> {
    let called = request.attempts.iter().filter(|attempt| {
        !matches!(
            attempt.outcome,
            AttemptOutcome::Served | AttemptOutcome::Skipped
        )
    });
    let names: Vec<_> = called.map(pick).collect();
    (!names.is_empty()).then(|| format!("\n{}\n", names.join("\n")))
}

/// Writes a request over row `id`, or as a new row. `lease` marks it as running. Returns the row's
/// id.
pub fn save(
    transaction: &Transaction<'_>,
    id: Option<i64>,
    request: &Request,
    lease: Option<&str>,
) -> rusqlite::Result<i64> {
    let mut replace = transaction.prepare_cached(
        "REPLACE INTO requests VALUES (?,?,?,?,?,?,?, ?,?,?,?,?,?, ?,?,?,?, ?,?,?,?,?, ?,?,?, \
         ?,?,?,?,?,?,?,?)",
    )?;
    replace.insert(params![
        id,
        request.started_ms,
        request.session_id,
        request.thread_id,
        request.parent_id,
        request.kind,
        request.role,
        request.requested_model,
        request.served_model,
        request.provider,
        request.requested_effort,
        request.served_effort,
        request.reason,
        request.outcome,
        request.error,
        request.first_content_ms,
        request.duration_ms,
        request.usage.input_tokens,
        request.usage.cached_tokens,
        request.usage.cache_write_tokens,
        request.usage.output_tokens,
        request.usage.reasoning_tokens,
        request.estimated,
        request.cost_usd,
        serde_json::to_string(&request.attempts).unwrap_or_default(),
        request.request_id,
        request.warning,
        request.waited_ms,
        request.unpriced,
        lease,
        request.is_agent,
        tried(request, |attempt| &attempt.model),
        tried(request, |attempt| attempt
            .provider
            .as_deref()
            .unwrap_or_default()),
    ])
}

pub fn add_to_totals(
    transaction: &Transaction<'_>,
    request: &Request,
    status: Status,
) -> rusqlite::Result<()> {
    if request.is_agent {
        add_to_agent(transaction, request, 1)?;
        update_status(transaction, request, status)?;
    } else if HELPING_KINDS.contains(&&*request.kind) {
        add_to_agent(transaction, request, 0)?;
    }
    add_to_usage(transaction, request, 1)
}

/// `requests` is what it counts as among the agent's own.
fn add_to_agent(
    transaction: &Transaction<'_>,
    request: &Request,
    requests: i64,
) -> rusqlite::Result<usize> {
    let update = format!("UPDATE agents SET {ADD} WHERE thread = ?9");
    let usage = &request.usage;
    transaction.prepare_cached(&update)?.execute(params![
        usage.input_tokens,
        usage.cached_tokens,
        usage.cache_write_tokens,
        usage.output_tokens,
        usage.reasoning_tokens,
        request.cost_usd,
        request.unpriced,
        requests,
        request.thread_id
    ])
}

/// A request that a crash cut short is closed late, and must not undo what the agent has done
/// since.
fn update_status(
    transaction: &Transaction<'_>,
    request: &Request,
    status: Status,
) -> rusqlite::Result<usize> {
    let update = "UPDATE agents SET status = iif(updated_ms > ?2 AND ?5, status, ?1),
            updated_ms = max(updated_ms, ?2), reason = coalesce(?3, reason)
        WHERE thread = ?4";
    let why_unserved = request
        .error
        .as_ref()
        .filter(|_| request.served_model.is_none());
    transaction.prepare_cached(update)?.execute(params![
        status,
        request.started_ms + request.duration_ms,
        why_unserved,
        request.thread_id,
        request.outcome == Outcome::Interrupted
    ])
}

/// Each round's tokens go to its own model. The request itself counts once, for the last model that
/// was billed. A `sign` of -1 takes it out again.
pub fn add_to_usage(
    transaction: &Transaction<'_>,
    request: &Request,
    sign: i64,
) -> rusqlite::Result<()> {
    let upsert = format!(
        "INSERT INTO usage VALUES (?9, ?10, ?11, ?12, ?8, ?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT \
         DO UPDATE SET {ADD}"
    );
    let mut upsert = transaction.prepare_cached(&upsert)?;
    let day = day_of(request.started_ms);
    let mut is_first_unpriced = true;
    for (index, attempt) in request
        .attempts
        .iter()
        .rev()
        .filter(|attempt| attempt.is_billed())
        .enumerate()
    {
        let Tokens {
            input_tokens,
            cached_tokens,
            cache_write_tokens,
            output_tokens,
            reasoning_tokens,
        } = attempt.usage;
        let unpriced = attempt.unpriced && std::mem::take(&mut is_first_unpriced);
        upsert.execute(params![
            sign * input_tokens,
            sign * cached_tokens,
            sign * cache_write_tokens,
            sign * output_tokens,
            sign * reasoning_tokens,
            attempt.cost_usd.map(|cost| sign as f64 * cost),
            sign * i64::from(unpriced),
            sign * i64::from(index == 0),
            day,
            attempt.provider,
            attempt.model,
            request.role
        ])?;
    }
    Ok(())
}
