//! `ocx agent tree`, `ocx logs` and `ocx usage`.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use clap::Subcommand;
use ocx_engine::control::Control;
use ocx_engine::ledger::{Agent, Request, RequestFilter, Session, UsageQuery, UsageRow};
use serde_json::json;

use super::output::{Output, note, raw, say, table};
use super::{open, proxy};
use crate::format::{self, or_dash};

const REFRESH: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Tree {
    /// A session's or a thread's id, or its start; by default the latest session
    session: Option<String>,
    /// Redraw as it changes
    #[arg(long)]
    watch: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ocx logs --follow\n  ocx logs --outcome failed\n  ocx logs explain 42")]
pub struct Logs {
    #[command(subcommand)]
    action: Option<LogAction>,
    /// Keep printing new requests
    #[arg(long, short)]
    follow: bool,
    #[arg(long, default_value_t = 30)]
    limit: u32,
    /// Only this requested or served model
    #[arg(long)]
    model: Option<String>,
    /// Only this provider
    #[arg(long)]
    provider: Option<String>,
    /// completed, incomplete, failed, cancelled, stopped or budget
    #[arg(long)]
    outcome: Option<String>,
    /// Only this session
    #[arg(long)]
    session: Option<String>,
}

#[derive(Subcommand)]
enum LogAction {
    /// One request: each attempt, and why it went where it did
    Explain { id: i64 },
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ocx usage --range 30d --by role")]
pub struct Usage {
    /// today, all, or a number of days
    #[arg(long, default_value = "7d")]
    range: String,
    #[arg(long, default_value = "model", value_parser = ["model", "provider", "role", "day"])]
    by: String,
}

/// Has the running proxy write out its ledger first.
async fn catch_up(control: &Control) {
    if ocx_engine::runtime::is_claimed(&control.paths) {
        proxy::status(control).await.ledger_error.inspect(|error| note(format!("warning: {error}")));
    }
}

fn branch(agent: &Agent, lead: &str, indent: &str, rows: &mut Vec<Vec<String>>) {
    let role = if agent.role == agent.name { String::new() } else { format!(" ({})", agent.role) };
    rows.push(vec![
        format!("{lead}{}{role}", agent.name),
        agent.status.clone(),
        format::model(agent).to_owned(),
        or_dash(&agent.effort).to_owned(),
        agent.requests.to_string(),
        format::count(agent.tokens),
        format::cache_rate(&agent.usage),
        format::cost(agent.cost_usd, agent.unpriced_requests),
        format::duration(agent.ended_ms() - agent.started_ms),
        agent.thread_id.clone(),
    ]);
    for (index, child) in agent.children.iter().enumerate() {
        let (fork, line) = if index + 1 == agent.children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        branch(child, &format!("{indent}{fork}"), &format!("{indent}{line}"), rows);
    }
}

pub fn draw(session: &Session) -> String {
    let (mut rows, totals) = (Vec::new(), &session.totals);
    branch(&session.root, "", "", &mut rows);
    rows.push(vec![
        "total".to_owned(),
        format!("{} active", totals.active),
        String::new(),
        String::new(),
        totals.requests.to_string(),
        format::count(totals.tokens),
        format::cache_rate(&totals.usage),
        format::cost(totals.cost_usd, totals.unpriced_requests),
        format::duration(totals.ended_ms - totals.started_ms),
    ]);
    let reasons = session.root.walk().into_iter().filter_map(|(_, agent)| {
        Some(format!("\n{} asked for {}; {}", agent.name, or_dash(&agent.requested_model), agent.reason.as_ref()?))
    });
    table(&["AGENT", "STATUS", "MODEL", "EFFORT", "REQS", "TOKENS", "CACHE", "COST", "TIME", "THREAD"], rows)
        + &reasons.collect::<String>()
}

pub async fn tree(control: &Control, args: Tree, out: Output) -> Result<()> {
    catch_up(control).await;
    let mut shown = String::new();
    loop {
        let sessions = match &args.session {
            Some(id) => vec![control.ledger.session(id)?],
            None => control.ledger.sessions(if out.json { 20 } else { 1 })?,
        };
        let drawn = || sessions.first().map_or("No agent has run yet. Start one with `ocx codex`.".to_owned(), draw);
        let text = if out.json { json!({"sessions": sessions}).to_string() } else { drawn() };
        if text != shown {
            if args.watch && !out.json && std::io::stdout().is_terminal() {
                raw("\x1b[2J\x1b[H");
            }
            say(&text);
        }
        if !args.watch {
            return Ok(());
        }
        shown = text;
        tokio::time::sleep(REFRESH).await;
    }
}

fn log_line(request: &Request) -> String {
    let model = format::route(request);
    format!(
        "{:>6}  {}  {:<10} {:<10} {:>7} tokens {:>9} {:>8}  {model}",
        request.id,
        format::time(request.started_ms),
        request.kind,
        request.outcome,
        format::count(request.usage.total()),
        format::request_cost(request),
        format::duration(request.duration_ms),
    )
    .replace('\n', " ")
}

fn explanation(request: &Request) -> String {
    let first = request
        .first_content_ms
        .map(|ms| format!(", first content after {}", format::duration(ms)))
        .unwrap_or_default();
    let lines = [
        ("request", format!("{} ({}, role {}), {}", request.id, request.kind, request.role, request.outcome)),
        ("thread", or_dash(&request.thread_id).to_owned()),
        ("requested", format!("{}, effort {}", request.requested_model, or_dash(&request.requested_effort))),
        ("served", format!("{}, effort {}", or_dash(&request.served_model), or_dash(&request.served_effort))),
        ("reason", or_dash(&request.reason).to_owned()),
        ("error", or_dash(&request.error).to_owned()),
        ("tokens", format::tokens(request)),
        ("cost", format::request_cost(request)),
        (
            "time",
            format!("{}, took {}{first}", format::time(request.started_ms), format::duration(request.duration_ms)),
        ),
    ];
    let attempts = request.attempts.iter().map(|own| {
        let (credential, detail) = (or_dash(&own.credential).to_owned(), own.detail.clone().unwrap_or_default());
        vec![own.model.clone(), own.outcome.clone(), credential, format::duration(own.duration_ms), detail]
    });
    let attempts = table(&["ATTEMPT", "OUTCOME", "WITH", "TIME", "DETAIL"], attempts);
    format!("{}\n\n{attempts}", table(&[], lines.map(|(label, text)| vec![label.to_owned(), text])))
}

pub async fn logs(args: Logs, out: Output) -> Result<()> {
    let control = open()?;
    catch_up(&control).await;
    if let Some(LogAction::Explain { id }) = args.action {
        let request = control.ledger.request(id)?;
        out.show(&request, || explanation(&request));
        return Ok(());
    }
    let Logs { model, provider, outcome, session, .. } = args;
    let mut filter = RequestFilter { model, provider, outcome, session, limit: Some(args.limit), ..Default::default() };
    loop {
        let requests = control.ledger.requests(&filter)?;
        if !args.follow {
            let lines = || requests.iter().rev().map(log_line).reduce(|all, line| all + "\n" + &line);
            out.show(&json!({"requests": requests}), || {
                lines().unwrap_or_else(|| "No request has been recorded.".to_owned())
            });
            return Ok(());
        }
        requests
            .iter()
            .rev()
            .for_each(|request| say(if out.json { json!(request).to_string() } else { log_line(request) }));
        (filter.after, filter.limit) = (requests.first().map(|newest| newest.id).or(filter.after), Some(u32::MAX));
        tokio::time::sleep(REFRESH).await;
    }
}

pub async fn usage(args: Usage, out: Output) -> Result<()> {
    let control = open()?;
    catch_up(&control).await;
    let query = UsageQuery { range: Some(args.range), by: serde_json::from_value(json!(args.by))? };
    let rows = control.ledger.usage(&query)?;
    let line = |row: &UsageRow| {
        let counts =
            [row.requests, row.usage.input_tokens, row.usage.cached_tokens, row.usage.output_tokens].map(format::count);
        [row.key.clone()].into_iter().chain(counts).chain([format::cost(row.cost_usd, row.unpriced_requests)]).collect()
    };
    let header = [&args.by.to_uppercase(), "REQUESTS", "INPUT", "CACHED", "OUTPUT", "COST"];
    out.show(&crate::api::usage_report(&query, &rows), || {
        table(&header, rows.iter().chain([&UsageRow::total(&rows)]).map(line))
    });
    Ok(())
}
