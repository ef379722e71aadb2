//! `ocx usage`, and what every command that reads the ledger needs.

use std::time::Duration;

use anyhow::Result;
use ocx_engine::control::Control;
use ocx_engine::ledger::{UsageQuery, UsageRow};
use serde_json::json;

use super::open::open;
use super::output::{Output, note, table};
use super::proxy;
use crate::api::replies::UsageReport;
use crate::format::{self};

pub const REFRESH: Duration = Duration::from_millis(500);

/// The arguments of `ocx usage`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ocx usage --range 30d --by role")]
pub struct Usage {
    /// today, all, or a number of days
    #[arg(long, default_value = "7d")]
    range: String,
    #[arg(long, default_value = "model", value_parser = ["model", "provider", "role", "day"])]
    by: String,
    /// What puts a row first
    #[arg(long, default_value = "tokens", value_parser = ["tokens", "cost"])]
    sort: String,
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

pub async fn usage(args: Usage, out: Output) -> Result<()> {
    let control = open()?;
    catch_up(&control).await;
    let query = UsageQuery {
        range: Some(args.range),
        sort: serde_json::from_value(json!(args.sort))?,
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
