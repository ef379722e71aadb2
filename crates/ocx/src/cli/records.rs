//! `ocx agent tree` and `ocx usage`.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use ocx_engine::control::Control;
use ocx_engine::ledger::{Agent, Session, UsageQuery, UsageRow};
use serde_json::json;

use super::open::open;
use super::output::{Output, note, raw, say, table};
use super::proxy;
use crate::api::replies::UsageReport;
use crate::format::{self, or_dash};

pub const REFRESH: Duration = Duration::from_millis(500);

/// The arguments of `ocx agent tree`.
#[derive(clap::Args)]
pub struct Tree {
    /// A session's or a thread's id, or its start; by default the latest session
    session: Option<String>,
    /// Redraw as it changes
    #[arg(long)]
    watch: bool,
}

/// The arguments of `ocx usage`.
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
pub async fn catch_up(control: &Control) {
    if ocx_engine::home::runtime::is_claimed(&control.home.paths) {
        proxy::status(control)
            .await
            .ledger_error
            .inspect(|error| note(format!("warning: {error}")));
    }
}

fn branch(agent: &Agent, lead: &str, indent: &str, rows: &mut Vec<Vec<String>>) {
    let role = if agent.role == agent.name {
        String::new()
    } else {
        format!(" ({})", agent.role)
    };
    rows.push(vec![
        format!("{lead}{}{role}", agent.name),
        agent.status.to_string(),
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
        let (fork, line) = if index + 1 == agent.children.len() {
            ("└─ ", "   ")
        } else {
            ("├─ ", "│  ")
        };
        branch(
            child,
            &format!("{indent}{fork}"),
            &format!("{indent}{line}"),
            rows,
        );
    }
}

pub fn draw(session: &Session) -> String {
    let mut rows = Vec::new();
    let totals = &session.totals;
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
    let left_out = (totals.agents_not_shown > 0).then(|| {
        format!(
            "\nThe total includes {} that are not listed.",
            format::plural(totals.agents_not_shown, "agent")
        )
    });
    let reasons = session.root.walk().into_iter().filter_map(|(_, agent)| {
        Some(format!(
            "\n{} asked for {}; {}",
            agent.name,
            or_dash(&agent.requested_model),
            agent.reason.as_ref()?
        ))
    });
    table(
        &[
            "AGENT", "STATUS", "MODEL", "EFFORT", "REQS", "TOKENS", "CACHE", "COST", "TIME",
            "THREAD",
        ],
        rows,
    ) + &reasons.chain(left_out).collect::<String>()
}

pub async fn tree(control: &Control, args: Tree, out: Output) -> Result<()> {
    catch_up(control).await;
    let mut shown = String::new();
    loop {
        let sessions = match &args.session {
            Some(id) => vec![control.ledger.session(id)?],
            None => control.ledger.sessions(if out.json { 20 } else { 1 })?,
        };
        let drawn = || {
            sessions.first().map_or(
                "No agent has run yet. Start one with `ocx codex`.".to_owned(),
                draw,
            )
        };
        let text = if out.json {
            json!({"sessions": sessions}).to_string()
        } else {
            drawn()
        };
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

pub async fn usage(args: Usage, out: Output) -> Result<()> {
    let control = open()?;
    catch_up(&control).await;
    let query = UsageQuery {
        range: Some(args.range),
        by: serde_json::from_value(json!(args.by))?,
    };
    let rows = control.ledger.usage(&query)?;
    let line = |row: &UsageRow| {
        let counts = [
            row.requests,
            row.usage.input_tokens,
            row.usage.cached_tokens,
            row.usage.output_tokens,
        ]
        .map(format::count);
        [row.key.clone()]
            .into_iter()
            .chain(counts)
            .chain([format::cost(row.cost_usd, row.unpriced_requests)])
            .collect()
    };
    let header = [
        &args.by.to_uppercase(),
        "REQUESTS",
        "INPUT",
        "CACHED",
        "OUTPUT",
        "COST",
    ];
    let report = UsageReport::new(query, rows);
    out.show(&report, || {
        table(
            &header,
            report.rows.iter().chain([&report.totals]).map(line),
        )
    });
    Ok(())
}
