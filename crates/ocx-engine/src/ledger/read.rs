//! Reads of the request log and of usage.

use rusqlite::{Connection, Row, ToSql};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::write::{day_of, open};
use super::{Ledger, Request, Tokens};
use crate::{Error, Result, now_ms};

const MAX_ROWS: u32 = 1000;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RequestFilter {
    /// The requested or the served model.
    pub model: Option<String>,
    pub provider: Option<String>,
    pub outcome: Option<String>,
    pub kind: Option<String>,
    pub session: Option<String>,
    pub thread: Option<String>,
    /// Only ids below this one.
    pub before: Option<i64>,
    /// Only ids above this one.
    pub after: Option<i64>,
    pub limit: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    #[default]
    Model,
    Provider,
    Role,
    Day,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct UsageQuery {
    /// `today`, `all`, or a number of days such as `7d`, which is the default.
    pub range: Option<String>,
    pub by: Grouping,
}

impl UsageQuery {
    /// The days in the range, today among them; none for all.
    pub fn days(&self) -> Result<Option<i64>> {
        match self.range.as_deref().unwrap_or("7d") {
            "all" => Ok(None),
            "today" => Ok(Some(1)),
            other => match other.strip_suffix('d').and_then(|days| days.parse().ok()) {
                Some(days @ 1..=3650) => Ok(Some(days)),
                _ => Err(Error::Invalid(format!("range: `{other}` is not today, all, or a number of days such as 7d"))),
            },
        }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UsageRow {
    pub key: String,
    pub requests: i64,
    pub tokens: i64,
    #[serde(flatten)]
    pub usage: Tokens,
    /// The sum of the costs that are known; null when none is.
    pub cost_usd: Option<f64>,
    pub unpriced_requests: i64,
}

impl UsageRow {
    pub fn total(rows: &[Self]) -> Self {
        let mut total = Self { key: "total".to_owned(), ..Self::default() };
        for row in rows {
            total.usage.add(&row.usage);
            (total.requests, total.tokens) = (total.requests + row.requests, total.tokens + row.tokens);
            total.unpriced_requests += row.unpriced_requests;
        }
        Self { cost_usd: rows.iter().filter_map(|row| row.cost_usd).reduce(|a, b| a + b), ..total }
    }
}

impl Ledger {
    /// Runs a query, or gives the default when nothing was ever recorded.
    pub(super) fn read<T: Default>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.flush();
        self.read_as_written(query)
    }

    pub(super) fn read_as_written<T: Default>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let path = &self.shared.path;
        if !path.exists() {
            return Ok(T::default());
        }
        let read = open(path).and_then(|database| Ok(query(&database)?));
        read.map_err(|error| Error::Failed(format!("{} cannot be read: {error}", path.display())))
    }

    /// Newest first.
    pub fn requests(&self, filter: &RequestFilter) -> Result<Vec<Request>> {
        let texts = [
            ("? IN (served_model, requested_model)", &filter.model),
            ("provider = ?", &filter.provider),
            ("outcome = ?", &filter.outcome),
            ("kind = ?", &filter.kind),
            ("session = ?", &filter.session),
            ("thread = ?", &filter.thread),
        ];
        let texts = texts
            .into_iter()
            .filter_map(|(test, value)| Some((test, value.as_ref().filter(|v| !v.is_empty())? as &dyn ToSql)));
        let ids = [("id < ?", &filter.before), ("id > ?", &filter.after)];
        let ids = ids.into_iter().filter_map(|(test, value)| Some((test, value.as_ref()? as &dyn ToSql)));
        let (tests, values): (Vec<_>, Vec<_>) = texts.chain(ids).unzip();
        let by_owner = tests.iter().any(|test| test.starts_with("session") || test.starts_with("thread"));
        let index = if by_owner { "" } else { "INDEXED BY requests_by_filter" };
        let (tests, limit) = ([&["1"], &tests[..]].concat().join(" AND "), filter.limit.unwrap_or(50).min(MAX_ROWS));
        let query = format!(
            "SELECT * FROM requests WHERE id IN (SELECT id FROM requests {index} WHERE {tests} ORDER BY id DESC LIMIT {limit})
             ORDER BY id DESC"
        );
        self.read(|database| database.prepare(&query)?.query_map(&*values, request)?.collect())
    }

    pub fn request(&self, id: i64) -> Result<Request> {
        let found: Vec<_> = self.read(|database| {
            database.prepare("SELECT * FROM requests WHERE id = ?")?.query_map([id], request)?.collect()
        })?;
        found.into_iter().next().ok_or_else(|| Error::NotFound(format!("there is no request {id}; see `ocx logs`")))
    }

    /// Days come oldest first; anything else, largest first.
    pub fn usage(&self, query: &UsageQuery) -> Result<Vec<UsageRow>> {
        let from = query.days()?.map(|days| day_of(now_ms() - (days - 1) * 86_400_000)).unwrap_or_default();
        let (key, order) = match query.by {
            Grouping::Day => ("day", "day"),
            Grouping::Model => ("model", "sum(input + output) DESC"),
            Grouping::Provider => ("provider", "sum(input + output) DESC"),
            Grouping::Role => ("role", "sum(input + output) DESC"),
        };
        let sums = Tokens::COLUMNS
            .split(", ")
            .chain(["requests", "cost", "unpriced"])
            .map(|name| format!("sum({name}) AS {name}"));
        let sums = sums.collect::<Vec<_>>().join(", ");
        let query = format!("SELECT {key} AS key, {sums} FROM usage WHERE day >= ? GROUP BY {key} ORDER BY {order}");
        let row = |row: &Row<'_>| {
            let usage = Tokens::from_row(row)?;
            let (cost_usd, unpriced_requests) = (row.get("cost")?, row.get("unpriced")?);
            Ok(UsageRow {
                key: row.get("key")?,
                requests: row.get("requests")?,
                tokens: usage.total(),
                usage,
                cost_usd,
                unpriced_requests,
            })
        };
        self.read(|database| database.prepare(&query)?.query_map([from], row)?.collect())
    }
}

fn request(row: &Row<'_>) -> rusqlite::Result<Request> {
    Ok(Request {
        id: row.get("id")?,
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
