//! Reads of the request log and of usage.

use rusqlite::{Row, ToSql};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::database::day_of;
use super::handle::Ledger;
use super::records::{Request, Tokens};
use super::rows::request;
use crate::base::{Error, Result, now_ms};

const MAX_ROWS: u32 = 1000;
const AFTER: &str = "id > ?N AND id < coalesce(
    (SELECT min(id) FROM requests INDEXED BY requests_running WHERE lease IS NOT NULL AND id > ?N), 1 << 62)";

/// Which requests to list.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RequestFilter {
    /// The requested model, or any that was tried.
    pub model: Option<String>,
    /// Any provider that was tried.
    pub provider: Option<String>,
    pub outcome: Option<String>,
    pub kind: Option<String>,
    pub role: Option<String>,
    /// Words in its error, in any letter case.
    pub error: Option<String>,
    /// A time ago such as `2h`, or a local date with or without a time.
    pub since: Option<String>,
    pub until: Option<String>,
    /// The page of requests just above this id.
    pub newer: Option<i64>,
    pub session: Option<String>,
    pub thread: Option<String>,
    /// Only ids below this one.
    pub before: Option<i64>,
    /// Only ids above this one, and below the first that is still running, so that a poller gets
    /// each request once.
    pub after: Option<i64>,
    /// Only this id and those above it, running or not.
    #[serde(skip)]
    pub from: Option<i64>,
    /// As in the reply's `x-ocx-request-id` header.
    #[serde(rename = "requestId")]
    pub request_id: Option<String>,
    pub limit: Option<u32>,
}

/// What the rows of a usage report are.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    #[default]
    Model,
    Provider,
    Role,
    Day,
}

/// What puts a row of a usage report first.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum UsageOrder {
    #[default]
    Tokens,
    Cost,
}

fn moment_ms(name: &str, given: &Option<String>) -> Result<Option<i64>> {
    let Some(text) = given
        .as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
    else {
        return Ok(None);
    };
    let ago = || {
        Some(
            jiff::ZonedDateTime::now()
                .checked_sub(text.parse::<jiff::Span>().ok()?.abs())
                .ok()?
                .timestamp(),
        )
    };
    let local = || {
        jiff::tz::TimeZone::system()
            .to_timestamp(text.parse().ok()?)
            .ok()
    };
    let moment = text
        .parse::<jiff::Timestamp>()
        .ok()
        .or_else(ago)
        .or_else(local);
    moment.map(|at| Some(at.as_millisecond())).ok_or_else(|| {
        Error::Invalid(format!(
            "{name}: `{text}` is neither a time ago such as 2h, nor a date such as 2026-05-01 \
             14:00"
        ))
    })
}

/// Which usage to report.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct UsageQuery {
    /// `today`, `all`, or a number of days such as `7d`, which is the default.
    pub range: Option<String>,
    pub by: Grouping,
    pub sort: UsageOrder,
}

impl UsageQuery {
    /// The days in the range, today among them; none for all.
    pub fn days(&self) -> Result<Option<i64>> {
        match self.range.as_deref().unwrap_or("7d") {
            "all" => Ok(None),
            "today" => Ok(Some(1)),
            other => match other.strip_suffix('d').and_then(|days| days.parse().ok()) {
                Some(days @ 1..=3650) => Ok(Some(days)),
                _ => Err(Error::Invalid(format!(
                    "range: `{other}` is not today, all, or a number of days such as 7d"
                ))),
            },
        }
    }
}

/// The totals of one model, provider, role or day.
#[derive(Clone, Debug, Default, JsonSchema, Serialize)]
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
        let mut total = Self {
            key: "total".to_owned(),
            ..Self::default()
        };
        for row in rows {
            total.usage.add(&row.usage);
            total.requests += row.requests;
            total.tokens += row.tokens;
            total.unpriced_requests += row.unpriced_requests;
        }
        Self {
            cost_usd: rows
                .iter()
                .filter_map(|row| row.cost_usd)
                .reduce(|a, b| a + b),
            ..total
        }
    }
}

impl Ledger {
    /// Newest first.
    pub fn requests(&self, filter: &RequestFilter) -> Result<Vec<Request>> {
        let texts = [
            (
                "(?N IN (served_model, requested_model) OR instr(tried_models, char(10) || ?N || \
                 char(10)))",
                &filter.model,
            ),
            (
                "(provider = ?N OR instr(tried_providers, char(10) || ?N || char(10)))",
                &filter.provider,
            ),
            ("outcome = ?N", &filter.outcome),
            ("kind = ?N", &filter.kind),
            ("role = ?N", &filter.role),
            ("instr(lower(error), lower(?N))", &filter.error),
            ("session = ?N", &filter.session),
            ("thread = ?N", &filter.thread),
            ("request_id = ?N", &filter.request_id),
        ];
        let since = moment_ms("since", &filter.since)?;
        let until = moment_ms("until", &filter.until)?;
        let ids = [
            ("started_ms >= ?N", &since),
            ("started_ms <= ?N", &until),
            ("id > ?N", &filter.newer),
            ("id < ?N", &filter.before),
            ("id >= ?N", &filter.from),
            (AFTER, &filter.after),
        ];
        let given = |text: &&String| !text.is_empty();
        let texts = texts
            .into_iter()
            .filter_map(|(test, value)| Some((test, value.as_ref().filter(given)? as &dyn ToSql)));
        let ids = ids
            .into_iter()
            .filter_map(|(test, value)| Some((test, value.as_ref()? as &dyn ToSql)));
        let mut tests = "1".to_owned();
        let mut values = Vec::new();
        for (test, value) in texts.chain(ids) {
            values.push(value);
            tests = format!(
                "{tests} AND {}",
                test.replace("?N", &format!("?{}", values.len()))
            );
        }
        let has_own_index = [&filter.session, &filter.thread, &filter.request_id]
            .into_iter()
            .flatten()
            .any(|text| !text.is_empty());
        let index = if has_own_index {
            ""
        } else {
            "INDEXED BY requests_by_filter"
        };
        let direction = if filter.newer.is_some() {
            "ASC"
        } else {
            "DESC"
        };
        let limit = filter.limit.unwrap_or(50).min(MAX_ROWS);
        let query = format!(
            "SELECT * FROM requests
            WHERE id IN (SELECT id FROM requests {index} WHERE {tests} ORDER BY id {direction} LIMIT {limit})
            ORDER BY id DESC"
        );
        self.read(|database| {
            database
                .prepare(&query)?
                .query_map(&*values, request)?
                .collect()
        })
    }

    pub fn request(&self, id: i64) -> Result<Request> {
        let found: Vec<_> = self.read(|database| {
            database
                .prepare("SELECT * FROM requests WHERE id = ?")?
                .query_map([id], request)?
                .collect()
        })?;
        found
            .into_iter()
            .next()
            .ok_or_else(|| Error::NotFound(format!("there is no request {id}; see `ocx logs`")))
    }

    /// By its number, or by the id in its reply's headers.
    pub fn find_request(&self, id: &str) -> Result<Request> {
        if let Ok(number) = id.parse() {
            return self.request(number);
        }
        let filter = RequestFilter {
            request_id: Some(id.to_owned()),
            ..RequestFilter::default()
        };
        let found = self.requests(&filter)?.pop().filter(|_| !id.is_empty());
        found.ok_or_else(|| Error::NotFound(format!("there is no request {id}; see `ocx logs`")))
    }

    /// Days come oldest first; anything else, largest first.
    pub fn usage(&self, query: &UsageQuery) -> Result<Vec<UsageRow>> {
        let from = query
            .days()?
            .map(|days| day_of(now_ms() - (days - 1) * 86_400_000))
            .unwrap_or_default();
        let key = match query.by {
            Grouping::Day => "day",
            Grouping::Model => "model",
            Grouping::Provider => "provider",
            Grouping::Role => "role",
        };
        let order = match (query.by, query.sort) {
            (Grouping::Day, _) => "day",
            (_, UsageOrder::Tokens) => "sum(input + output) DESC",
            (_, UsageOrder::Cost) => "sum(cost) DESC, sum(input + output) DESC",
        };
        let sums = Tokens::COLUMNS
            .split(", ")
            .chain(["requests", "cost", "unpriced"])
            .map(|name| format!("sum({name}) AS {name}"));
        let sums = sums.collect::<Vec<_>>().join(", ");
        let query = format!(
            "SELECT {key} AS key, {sums} FROM usage WHERE day >= ? GROUP BY {key} ORDER BY {order}"
        );
        let row = |row: &Row<'_>| {
            let usage = Tokens::from_row(row)?;

            Ok(UsageRow {
                key: row.get("key")?,
                requests: row.get("requests")?,
                tokens: usage.total(),
                usage,
                cost_usd: row.get("cost")?,
                unpriced_requests: row.get("unpriced")?,
            })
        };
        self.read(|database| database.prepare(&query)?.query_map([from], row)?.collect())
    }
}
