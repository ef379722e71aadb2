//! Reads of the request log and of usage.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::calendar::day_of;
use super::handle::Ledger;
use super::records::{Request, Tokens};
use super::rows;
use super::scope::is_id_of_anyone;
use super::sql::{self, Param, Row, Value, params};
use crate::base::{Error, Result, now_ms};

const MAX_ROWS: u32 = 1000;
const TRIED_MODEL: &str =
    "(?N IN (served_model, requested_model) OR strpos(tried_models, '\n' || ?N || '\n') > 0)";
const TRIED_PROVIDER: &str = "(provider = ?N OR strpos(tried_providers, '\n' || ?N || '\n') > 0)";
/// `RUNNING` stands for the index of running requests.
const AFTER: &str = "id > ?N AND id < coalesce(
    (SELECT min(id) FROM requests RUNNING WHERE lease IS NOT NULL AND id > ?N), 9223372036854775807)";

/// Which requests to list.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default)]
pub struct RequestFilter {
    /// The requested model, or any that was tried.
    pub model: Option<String>,
    /// Any provider that was tried.
    pub provider: Option<String>,
    pub outcome: Option<String>,
    pub kind: Option<String>,
    pub role: Option<String>,
    pub member: Option<String>,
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
    Member,
}

/// What puts a row of a usage report first.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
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
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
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

/// The totals of one model, provider, role, day or member.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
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
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());

        let stored = |id: &Option<String>| given(id).map(|id| self.scope.stored(&id));
        let session = is_id_of_anyone("session");
        let thread = is_id_of_anyone("thread");
        let texts = [
            (TRIED_MODEL, given(&filter.model)),
            (TRIED_PROVIDER, given(&filter.provider)),
            ("outcome = ?N", given(&filter.outcome)),
            ("kind = ?N", given(&filter.kind)),
            ("role = ?N", given(&filter.role)),
            ("member = ?N", given(&filter.member)),
            ("strpos(lower(error), lower(?N)) > 0", given(&filter.error)),
            (&session, stored(&filter.session)),
            (&thread, stored(&filter.thread)),
            ("request_id = ?N", given(&filter.request_id)),
        ];
        let numbers = [
            ("started_ms >= ?N", moment_ms("since", &filter.since)?),
            ("started_ms <= ?N", moment_ms("until", &filter.until)?),
            ("id > ?N", filter.newer),
            ("id < ?N", filter.before),
            ("id >= ?N", filter.from),
            (AFTER, filter.after),
        ];
        let texts = texts
            .iter()
            .filter_map(|(test, text)| Some((test, text.as_ref()?.value())));
        let numbers = numbers
            .iter()
            .filter_map(|(test, number)| Some((test, number.as_ref()?.value())));
        let mut tests = self.scope.condition();
        let mut values: Vec<Value<'_>> = Vec::new();
        for (test, value) in texts.chain(numbers) {
            values.push(value);
            tests = format!(
                "{tests} AND {}",
                test.replace("?N", &format!("?{}", values.len()))
            );
        }

        let indexed = [
            &filter.session,
            &filter.thread,
            &filter.request_id,
            &filter.member,
            &self.scope.0,
        ];
        let has_own_index = indexed.into_iter().any(|text| given(text).is_some());
        let direction = if filter.newer.is_some() {
            "ASC"
        } else {
            "DESC"
        };
        let limit = filter.limit.unwrap_or(50).min(MAX_ROWS);
        self.read(|database| {
            let index = if has_own_index {
                String::new()
            } else {
                database.indexed_by("requests_by_filter")
            };
            let tests = tests.replace("RUNNING", &database.indexed_by("requests_running"));
            let query = format!(
                "SELECT * FROM requests WHERE id IN
             (SELECT id FROM requests {index} WHERE {tests} ORDER BY id {direction} LIMIT {limit})
         ORDER BY id DESC"
            );
            database.all(&query, &values, |row| self.read_request(row))
        })
    }

    fn read_request(&self, row: &Row) -> sql::Result<Request> {
        let mut request = rows::request(row)?;
        for id in [
            &mut request.session_id,
            &mut request.thread_id,
            &mut request.parent_id,
        ] {
            *id = id.take().map(|id| self.scope.shown(id));
        }
        Ok(request)
    }

    pub fn request(&self, id: i64) -> Result<Request> {
        let query = format!(
            "SELECT * FROM requests WHERE {} AND id = ?",
            self.scope.condition()
        );
        let found =
            self.read(|database| database.one(&query, params![id], |row| self.read_request(row)))?;
        found.ok_or_else(|| Error::NotFound(format!("there is no request {id}; see `ocx logs`")))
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
            Grouping::Member => "coalesce(nullif(member, ''), '(no member)')",
        };
        let order = match (query.by, query.sort) {
            (Grouping::Day, _) => "day",
            (_, UsageOrder::Tokens) => "sum(input + output) DESC",
            (_, UsageOrder::Cost) => "sum(cost) DESC NULLS LAST, sum(input + output) DESC",
        };
        let sums = Tokens::COLUMNS
            .split(", ")
            .chain(["requests", "unpriced"])
            .map(|name| format!("CAST(sum({name}) AS BIGINT) AS {name}"));
        let sums = sums.collect::<Vec<_>>().join(", ");
        let query = format!(
            "SELECT {key} AS key, {sums}, sum(cost) AS cost FROM usage
             WHERE {} AND day >= ? GROUP BY {key} ORDER BY {order}, 1 DESC",
            self.scope.condition()
        );
        let row = |row: &Row| {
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
        self.read(|database| database.all(&query, params![from], row))
    }
}
