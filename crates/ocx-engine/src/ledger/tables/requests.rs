//! The `requests` table.

use std::sync::LazyLock;

use crate::ledger::records::{AttemptOutcome, AttemptRecord, Request, Tokens};
use crate::ledger::sql::{Database, Result, Row, params};
use ocx_agent::Repeat;
use ocx_agent::rules::cache::CacheMiss;
use std::collections::BTreeMap;

/// The columns, in the order in which `save` gives their values.
const COLUMNS: &str = "request_id, started_ms, session, thread, parent, member, kind, role,
    requested_model, served_model, provider, requested_effort, served_effort, reason, outcome, error,
    warning, waited_ms, first_content_ms, duration_ms, input, cached, cache_write, output, reasoning,
    estimated, cost, unpriced, attempts, lease, is_agent, tried_models, tried_providers, project, run, prompt";

/// `$2` and onward, one for each column.
static PLACEHOLDERS: LazyLock<String> = LazyLock::new(|| {
    let numbers: Vec<_> = (2..)
        .zip(COLUMNS.split(','))
        .map(|(number, _)| format!("${number}"))
        .collect();
    numbers.join(", ")
});

fn attempts(row: &Row) -> Result<Vec<AttemptRecord>> {
    let mut attempts: Vec<AttemptRecord> =
        serde_json::from_str(&row.get::<String>("attempts")?).unwrap_or_default();
    // Earlier releases marked only the request as estimated, which then holds for each billed round.
    if row.flag("estimated")? && !attempts.iter().any(|attempt| attempt.estimated) {
        for attempt in &mut attempts {
            attempt.estimated = attempt.is_billed();
        }
    }
    Ok(attempts)
}

/// The JSON in the column `prompt`.
#[derive(Default, serde::Deserialize, PartialEq, serde::Serialize)]
#[serde(default)]
struct StoredPrompt {
    cache_miss: Option<CacheMiss>,
    repeat: Option<Repeat>,
    mcp_tool_tokens: BTreeMap<String, u64>,
}

fn stored_prompt(request: &Request) -> Option<String> {
    let prompt = StoredPrompt {
        cache_miss: request.cache_miss,
        repeat: request.repeat,
        mcp_tool_tokens: request.mcp_tool_tokens.clone(),
    };
    (prompt != StoredPrompt::default()).then(|| serde_json::json!(prompt).to_string())
}

pub fn from_row(row: &Row) -> Result<Request> {
    let prompt = row
        .get::<Option<String>>("prompt")?
        .and_then(|json| serde_json::from_str(&json).ok());
    let StoredPrompt {
        cache_miss,
        repeat,
        mcp_tool_tokens,
    } = prompt.unwrap_or_default();
    Ok(Request {
        cache_miss,
        repeat,
        mcp_tool_tokens,
        id: row.get("id")?,
        request_id: row.get("request_id")?,
        started_ms: row.get("started_ms")?,
        session_id: row.get("session")?,
        thread_id: row.get("thread")?,
        parent_id: row.get("parent")?,
        member: row.get("member")?,
        project: row.get("project")?,
        run_id: row.get("run")?,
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
        attempts: attempts(row)?,
        is_agent: row.flag("is_agent")?,
    })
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

/// A `lease` marks the request as running.
pub fn insert(database: &Database, request: &Request, lease: Option<&str>) -> Result<()> {
    static INSERT: LazyLock<String> = LazyLock::new(|| {
        format!(
            "INSERT INTO requests (id, {COLUMNS}) VALUES (coalesce((SELECT max(id) FROM requests), $1) + 1, {})",
            *PLACEHOLDERS
        )
    });
    save(database, &INSERT, request, lease)
}

/// A request that was read from its row is found by its number. The writer's own requests have no
/// number yet, and are found by their id.
pub fn update(database: &Database, request: &Request, lease: Option<&str>) -> Result<()> {
    let row = if request.id == 0 {
        "request_id = $2"
    } else {
        "id = $1"
    };
    save(
        database,
        &format!(
            "UPDATE requests SET ({COLUMNS}) = ({}) WHERE {row}",
            *PLACEHOLDERS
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
            request.project,
            request.run_id,
            stored_prompt(request),
        ],
    )
}
