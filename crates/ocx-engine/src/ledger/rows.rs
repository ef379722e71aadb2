//! Requests and agents as rows.

use std::sync::LazyLock;

use super::masking::storable;
use super::messages::{Introduction, Naming};
use super::records::{AttemptOutcome, AttemptRecord, Request, Tokens};
use super::sql::{Database, Result, Row, params};

const TASK_CHARS: usize = 200;
/// In the order in which `save` gives their values.
const COLUMNS: &str = "request_id, started_ms, session, thread, parent, member, kind, role,
    requested_model, served_model, provider, requested_effort, served_effort, reason, outcome, error,
    warning, waited_ms, first_content_ms, duration_ms, input, cached, cache_write, output, reasoning,
    estimated, cost, unpriced, attempts, lease, is_agent, tried_models, tried_providers";

/// `?2` and onward, one for each column.
static PLACES: LazyLock<String> = LazyLock::new(|| {
    let places: Vec<_> = (2..)
        .zip(COLUMNS.split(','))
        .map(|(number, _)| format!("?{number}"))
        .collect();
    places.join(", ")
});

pub fn request(row: &Row) -> Result<Request> {
    let mut request = Request {
        id: row.get("id")?,
        request_id: row.get("request_id")?,
        started_ms: row.get("started_ms")?,
        session_id: row.get("session")?,
        thread_id: row.get("thread")?,
        parent_id: row.get("parent")?,
        member: row.get("member")?,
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
        warning: row.get("warning")?,
        waited_ms: row.get("waited_ms")?,
        first_content_ms: row.get("first_content_ms")?,
        duration_ms: row.get("duration_ms")?,
        usage: Tokens::from_row(row)?,
        estimated: row.flag("estimated")?,
        cost_usd: row.get("cost")?,
        unpriced: row.flag("unpriced")?,
        attempts: serde_json::from_str(&row.get::<String>("attempts")?).unwrap_or_default(),
        is_agent: row.flag("is_agent")?,
    };
    // The first format had no column for this, and no ids.
    request.unpriced |= request.request_id.is_none()
        && request.served_model.is_some()
        && request.cost_usd.is_none();
    Ok(request)
}

/// False if the agent has no row yet.
pub fn name_agent(database: &Database, naming: &Naming) -> Result<bool> {
    let update =
        "UPDATE agents SET name = coalesce(name, ?2), role = coalesce(?3, role) WHERE thread = ?1";
    Ok(database.execute(update, params![naming.thread, naming.nickname, naming.role])? > 0)
}

pub fn cancel_agent(
    database: &Database,
    parent: &str,
    target: &str,
    target_as_id: &str,
) -> Result<()> {
    let update = "UPDATE agents SET status = 'cancelled', witness = NULL
        WHERE status IN ('active', 'cancelled')
        AND session = (SELECT session FROM agents WHERE thread = ?1)
        AND (thread = ?3 OR ?2 = '/root/' || name
            OR parent = ?1 AND substr('/' || name, length(name) - length(?2) + 1) = '/' || ?2)";
    database.run(update, params![parent, target, target_as_id])
}

pub fn begin_agent(
    database: &Database,
    request: &Request,
    introduction: &Introduction,
) -> Result<()> {
    let upsert = "INSERT INTO agents (thread, session, parent, name, role, task, status, requested_model,
            started_ms, updated_ms, witness, client, member)
        VALUES (?1, coalesce(?2, ?1), ?3, ?4, ?5, ?6, 'active', ?7, ?8, ?8, ?9, coalesce(?10, 'codex'), ?11)
        ON CONFLICT (thread) DO UPDATE SET
            status = 'active', updated_ms = ?8, requested_model = ?7, activity = NULL, waiting = 0,
            name = coalesce(agents.name, ?4), task = coalesce(agents.task, ?6),
            role = coalesce(nullif(?5, 'default'), agents.role),
            prompted_ms = CASE WHEN agents.status = 'active' THEN agents.prompted_ms ELSE ?8 END,
            witness = coalesce(?9, agents.witness)";
    let task = introduction
        .task
        .as_deref()
        .map(|task| storable(task, TASK_CHARS));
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
            introduction.client,
            request.member
        ],
    )
}

/// Gives an agent the model that serves this request of its own.
pub fn note_served(database: &Database, request: &Request) -> Result<()> {
    if !request.is_agent || request.served_model.is_none() {
        return Ok(());
    }
    database.run(
        "UPDATE agents SET served_model = ?, reason = ?, effort = ? WHERE thread = ?",
        params![
            request.served_model,
            request.reason,
            request.served_effort,
            request.thread_id
        ],
    )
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

/// `lease` marks it as running.
pub fn insert(database: &Database, request: &Request, lease: Option<&str>) -> Result<()> {
    static INSERT: LazyLock<String> = LazyLock::new(|| {
        format!(
            "INSERT INTO requests (id, {COLUMNS}) VALUES (coalesce((SELECT max(id) FROM requests), ?1) + 1, {})",
            *PLACES
        )
    });
    save(database, &INSERT, request, lease)
}

/// The writer knows a request by its id alone, and the first format had only numbers.
pub fn update(database: &Database, request: &Request, lease: Option<&str>) -> Result<()> {
    let row = if request.id == 0 {
        "request_id = ?2"
    } else {
        "id = ?1"
    };
    save(
        database,
        &format!(
            "UPDATE requests SET ({COLUMNS}) = ({}) WHERE {row}",
            *PLACES
        ),
        request,
        lease,
    )
}

fn save(
    database: &Database,
    statement: &str,
    request: &Request,
    lease: Option<&str>,
) -> Result<()> {
    let usage = &request.usage;
    database.run(
        statement,
        params![
            request.id,
            request.request_id,
            request.started_ms,
            request.session_id,
            request.thread_id,
            request.parent_id,
            request.member,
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
            request.warning,
            request.waited_ms,
            request.first_content_ms,
            request.duration_ms,
            usage.input_tokens,
            usage.cached_tokens,
            usage.cache_write_tokens,
            usage.output_tokens,
            usage.reasoning_tokens,
            request.estimated,
            request.cost_usd,
            request.unpriced,
            serde_json::to_string(&request.attempts).unwrap_or_default(),
            lease,
            request.is_agent,
            tried(request, |attempt| &attempt.model),
            tried(request, |attempt| attempt
                .provider
                .as_deref()
                .unwrap_or_default()),
        ],
    )
}
