//! A report of usage for a spreadsheet.

use ocx_engine::ledger::UsageRow;

const COLUMNS: [&str; 10] = [
    "requests",
    "inputTokens",
    "cachedTokens",
    "cacheWriteTokens",
    "outputTokens",
    "reasoningTokens",
    "costUsd",
    "unpricedRequests",
    "estimatedTokens",
    "estimatedCostUsd",
];

/// A spreadsheet would run a cell that begins with one of these characters.
fn as_text(key: &str) -> String {
    let is_formula = key.trim_start().starts_with(['=', '+', '-', '@']);
    ocx_engine::base::text::one_line(&format!("{}{key}", if is_formula { "'" } else { "" }))
}

/// `by` names the first column. A cost that is not known is empty, and there is no row of totals.
pub fn write(by: &str, rows: &[UsageRow]) -> anyhow::Result<String> {
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record([by].into_iter().chain(COLUMNS))?;
    for row in rows {
        let usage = &row.usage;
        let usd = |usd: f64| format!("{usd:.8}");
        table.serialize((
            as_text(&row.key),
            row.requests,
            usage.input_tokens,
            usage.cached_tokens,
            usage.cache_write_tokens,
            usage.output_tokens,
            usage.reasoning_tokens,
            row.cost_usd.map(usd),
            row.unpriced_requests,
            row.estimated.tokens,
            usd(row.estimated.cost_usd),
        ))?;
    }
    Ok(String::from_utf8(table.into_inner()?)?)
}
