//! `ocx sessions`.

use anyhow::Result;
use ocx_engine::control::agents::SessionQuery;
use ocx_engine::ledger::Session;

use crate::cli::client::source::{Source, project_of};
use crate::cli::terminal::output::{Output, clipped, note, table, terminal_width};
use crate::format;

/// The arguments of `ocx sessions`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ocx sessions --project . --sort cost")]
pub struct Args {
    /// Only this folder's project
    #[arg(long, value_name = "DIR")]
    project: Option<std::path::PathBuf>,
    /// What puts a session first
    #[arg(long, default_value = "time", value_parser = ["time", "cost", "tokens"])]
    sort: String,
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u8).range(1..=200))]
    limit: u8,
}

fn row(session: &Session) -> Vec<String> {
    let totals = &session.totals;
    vec![
        session.id.clone(),
        format::time(totals.ended_ms),
        session.root.state.to_string(),
        totals.agents.to_string(),
        format::total_tokens(totals.tokens, &totals.estimated),
        format::total_cost(totals.cost_usd, totals.unpriced_requests, &totals.estimated),
        format::or_dash(&session.project).to_owned(),
        format::or_dash(&session.root.task).to_owned(),
    ]
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let query = SessionQuery {
        within: project_of(args.project)?,
        sort: serde_json::from_value(args.sort.into())?,
        limit: Some(args.limit.into()),
        ..SessionQuery::default()
    };
    let found = Source::open().await?.sessions(&query).await?;
    out.show(&found, || {
        if found.sessions.is_empty() {
            return "No session was found.".to_owned();
        }
        let header = [
            "SESSION", "LAST", "STATUS", "AGENTS", "TOKENS", "COST", "PROJECT", "TASK",
        ];
        let text = table(&header, found.sessions.iter().map(row));
        let lines: Vec<_> = text
            .lines()
            .map(|line| clipped(line, terminal_width()))
            .collect();
        lines.join("\n")
    });
    if found.more && !out.json {
        note("There are more; --limit lists them.");
    }
    Ok(())
}
