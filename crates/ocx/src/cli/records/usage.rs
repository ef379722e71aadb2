//! `ocx usage`.

use anyhow::Result;
use ocx_engine::ledger::{UsageQuery, UsageRow};
use serde_json::json;

use crate::cli::client::source::Source;
use crate::cli::terminal::output::say;
use crate::cli::terminal::output::{Output, table};
use crate::format;
use ocx_engine::ledger::Waste;

/// The arguments of `ocx usage`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ocx usage --range 30d --by role")]
pub struct Args {
    /// today, all, or a number of days [default: 7d]
    #[arg(long)]
    range: Option<String>,
    /// The first day, such as 2026-05-01
    #[arg(long, conflicts_with = "range")]
    since: Option<String>,
    /// The last day, which is included
    #[arg(long, conflicts_with = "range")]
    until: Option<String>,
    /// Only this folder's project
    #[arg(long, value_name = "DIR")]
    project: Option<std::path::PathBuf>,
    /// Rank what could have been saved, with the setting that would help
    #[arg(long, conflicts_with_all = ["by", "sort", "csv"])]
    waste: bool,
    /// Print comma-separated values
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[arg(long, default_value = "model", value_parser = ["model", "provider", "role", "day", "member", "project", "session"])]
    by: String,
    /// What puts a row first
    #[arg(long, default_value = "tokens", value_parser = ["tokens", "cost"])]
    sort: String,
}

async fn waste(query: UsageQuery, out: Output) -> Result<()> {
    let source = Source::open().await?;
    let found = source
        .act(
            |control| control.ledger.waste(&query),
            axum::http::Method::GET,
            &["usage", "waste"],
            json!(query),
        )
        .await?;
    let waste: Waste = serde_json::from_value(found)?;
    out.show(&waste, || {
        if waste.rows.is_empty() {
            return match waste.spent_usd {
                Some(usd) => format!("No waste was found in {}.", format::cost(Some(usd), 0)),
                None => "No request with a known cost is kept for this range.".to_owned(),
            };
        }
        let rows = waste.rows.iter().map(|row| {
            vec![
                format::waste_cause(row),
                format::cost(row.cost_usd, row.unpriced),
                row.count.to_string(),
                row.advice.clone(),
            ]
        });
        let unpriced: i64 = waste.rows.iter().map(|row| row.unpriced).sum();
        let total = |usd| format::cost(usd, unpriced);
        format!(
            "{}\n{} of {} could have been saved.",
            table(&["CAUSE", "COST", "COUNT", "WHAT WOULD HELP"], rows),
            total(waste.wasted_usd),
            total(waste.spent_usd)
        )
    });
    Ok(())
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let query = UsageQuery {
        range: args.range,
        since: args.since,
        until: args.until,
        project: crate::cli::client::source::project_of(args.project)?,
        sort: serde_json::from_value(json!(args.sort))?,
        by: serde_json::from_value(json!(args.by))?,
    };

    if args.waste {
        return waste(query, out).await;
    }
    let line = |row: &UsageRow| {
        let tokens = |count| format::total_tokens(count, &row.estimated);
        vec![
            row.key.clone(),
            format::count(row.requests),
            tokens(row.usage.input_tokens),
            format::count(row.usage.cached_tokens),
            tokens(row.usage.output_tokens),
            format::total_cost(row.cost_usd, row.unpriced_requests, &row.estimated),
        ]
    };
    let header = [
        &args.by.to_uppercase(),
        "REQUESTS",
        "INPUT",
        "CACHED",
        "OUTPUT",
        "COST",
    ];
    let report = Source::open().await?.usage(query).await?;
    if args.csv {
        say(crate::usage_csv::write(&args.by, &report.rows)?.trim_end());
        return Ok(());
    }
    out.show(&report, || {
        let rows = report.rows.iter().chain([&report.totals]).map(line);
        let mut lines = vec![table(&header, rows)];
        lines.extend(format::estimate_note(&report.totals.estimated));
        lines.join("\n")
    });
    Ok(())
}
