//! What has been spent against a budget that covers several agents.

use rusqlite::Row;
use schemars::JsonSchema;
use serde::Serialize;

use super::handle::Ledger;

/// What was billed, failed rounds included.
#[derive(Clone, Copy, Debug, Default, JsonSchema, Serialize)]
pub struct Spent {
    pub tokens: u64,
    pub usd: f64,
    pub requests: u64,
}

impl Spent {
    pub fn add(&mut self, more: Self) {
        self.tokens += more.tokens;
        self.usd += more.usd;
        self.requests += more.requests;
    }
}

/// The requests that one budget covers.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Span {
    Session(String),
    /// By its local date.
    Day(String),
    Run {
        id: String,
        started_ms: i64,
    },
}

impl Ledger {
    pub fn recall_spent(&self, span: &Span) -> Spent {
        let of_requests =
            "SELECT total(input + output), total(cost), total(input > 0) FROM requests WHERE";
        let (query, key) = match span {
            Span::Session(id) => (format!("{of_requests} session = ?"), id),
            Span::Day(day) => (
                "SELECT total(input + output), total(cost), total(requests) FROM usage WHERE day \
                 = ?"
                .to_owned(),
                day,
            ),
            Span::Run { id, started_ms } => (
                format!(
                    "{of_requests} session IN (SELECT id FROM sessions WHERE run = ?) AND \
                     started_ms >= {started_ms}"
                ),
                id,
            ),
        };
        let spent = |row: &Row<'_>| {
            Ok(Spent {
                tokens: row.get::<_, f64>(0)? as u64,
                usd: row.get(1)?,
                requests: row.get::<_, f64>(2)? as u64,
            })
        };
        self.recall(|database| database.query_row(&query, [key], spent).map(Some))
            .unwrap_or_default()
    }
}
