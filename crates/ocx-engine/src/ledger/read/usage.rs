//! Reports of usage, from the daily totals.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, now_ms};
use crate::ledger::handle::Ledger;
use crate::ledger::records::{Estimated, Tokens, day_of};
use crate::ledger::scope::is_in_project;
use crate::ledger::sql::{self, Database, Value};
use crate::ledger::sql::{Row, params};
use crate::ledger::tables::spending::COUNTED;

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
    Project,
    /// From the requests that are still kept, and not from the daily totals.
    Session,
}

/// What puts a row of a usage report first.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum UsageOrder {
    #[default]
    Tokens,
    Cost,
}

/// Which usage to report.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default)]
pub struct UsageQuery {
    /// `today`, `all`, or a number of days such as `7d`, which is the default.
    pub range: Option<String>,
    /// The first day, such as `2026-05-01`. With this or `until`, the default range is `all`.
    pub since: Option<String>,
    /// The last day, which is included.
    pub until: Option<String>,
    /// A folder, with the projects below it.
    pub project: Option<String>,
    pub by: Grouping,
    pub sort: UsageOrder,
}

fn date(name: &str, given: &Option<String>) -> Result<Option<jiff::civil::Date>> {
    let Some(text) = given
        .as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
    else {
        return Ok(None);
    };
    let date = jiff::civil::Date::strptime("%Y-%m-%d", text);
    date.map(Some).map_err(|_| {
        Error::Invalid(format!(
            "{name}: `{text}` is not a day such as 2026-05-01; usage is kept by the day"
        ))
    })
}

fn start_ms(day: &str) -> Option<i64> {
    let start = jiff::tz::TimeZone::system()
        .to_timestamp(day.parse().ok()?)
        .ok()?;
    Some(start.as_millisecond())
}

impl UsageQuery {
    pub fn range(&self) -> &str {
        let has_days = self.since.is_some() || self.until.is_some();
        self.range
            .as_deref()
            .unwrap_or(if has_days { "all" } else { "7d" })
    }

    /// The first day, and the day after the last.
    pub(super) fn bounds(&self) -> Result<(String, String)> {
        let (since, until) = (date("since", &self.since)?, date("until", &self.until)?);
        if until.is_some() && since > until {
            return Err(Error::Invalid("since: that is after `until`".to_owned()));
        }
        let of_range = self
            .days()?
            .map(|days| day_of(now_ms() - (days - 1) * 86_400_000));
        let first = of_range
            .max(since.map(|day| day.to_string()))
            .unwrap_or_default();
        let end = until.and_then(|day| day.tomorrow().ok());
        Ok((first, end.map_or("9999".to_owned(), |day| day.to_string())))
    }

    /// [`Self::bounds`] as times.
    pub(super) fn bounds_ms(&self) -> Result<(i64, i64)> {
        let (first, end) = self.bounds()?;
        Ok((
            start_ms(&first).unwrap_or(0),
            start_ms(&end).unwrap_or(i64::MAX),
        ))
    }

    /// The days in the range, today among them; none for all.
    pub fn days(&self) -> Result<Option<i64>> {
        match self.range() {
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

/// The totals of one model, provider, role, day, member, project or session.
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
    #[serde(flatten)]
    pub estimated: Estimated,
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
            total.estimated.add(&row.estimated);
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

fn sums(more: &[&str]) -> String {
    let names = Tokens::COLUMNS.split(", ").chain(more.iter().copied());
    let sums: Vec<_> = names
        .map(|name| format!("CAST(sum({name}) AS BIGINT) AS {name}"))
        .collect();
    sums.join(", ") + ", sum(cost) AS cost"
}

fn usage_row(row: &Row) -> sql::Result<UsageRow> {
    let usage = Tokens::from_row(row)?;
    Ok(UsageRow {
        key: row.get("key")?,
        requests: row.get("requests")?,
        tokens: usage.total(),
        usage,
        cost_usd: row.get("cost")?,
        unpriced_requests: row.get("unpriced")?,
        estimated: Estimated::from_row(row)?,
    })
}

impl Ledger {
    /// The totals of the billed requests that pass `test`, by the id in `column`.
    pub(super) fn sum_requests(
        &self,
        database: &Database,
        column: &str,
        test: &str,
        order: &str,
        params: &[Value<'_>],
    ) -> sql::Result<Vec<UsageRow>> {
        let query = format!(
            "SELECT coalesce({column}, '') AS key, {}, count({}) AS requests,
                CAST(sum(estimated * (input + output)) AS BIGINT) AS estimated_tokens,
                coalesce(sum(estimated * cost), 0) AS estimated_cost
            FROM requests WHERE {} AND {test} GROUP BY {column} ORDER BY {order}, 1",
            sums(&["unpriced"]),
            *COUNTED,
            self.scope.condition()
        );
        database.all(&query, params, |row| {
            let row = usage_row(row)?;
            Ok(UsageRow {
                key: self.scope.shown(row.key),
                ..row
            })
        })
    }

    /// How many requests have no known cost because ocx ended while they ran. No price can mend those.
    pub fn interrupted_requests(&self, query: &UsageQuery) -> Result<i64> {
        let (first, end) = query.bounds_ms()?;
        let counts = self.read(|database| {
            let statement = format!(
                "SELECT count(*) FROM requests {} WHERE {} AND outcome = 'interrupted'
                 AND unpriced = 1
                 AND started_ms >= $1 AND started_ms < $2 AND ($3 IS NULL OR {})",
                database.indexed_by("requests_by_filter"),
                self.scope.condition(),
                is_in_project("$3")
            );
            database.column::<i64>(&statement, params![first, end, query.project])
        })?;
        Ok(counts.into_iter().sum())
    }

    /// Days come oldest first; anything else, largest first.
    pub fn usage(&self, query: &UsageQuery) -> Result<Vec<UsageRow>> {
        let order = match (query.by, query.sort) {
            (Grouping::Day, _) => "day",
            (_, UsageOrder::Tokens) => "sum(input + output) DESC",
            (_, UsageOrder::Cost) => "sum(cost) DESC NULLS LAST, sum(input + output) DESC",
        };
        let in_project = format!("($3 IS NULL OR {})", is_in_project("$3"));
        let key = match query.by {
            Grouping::Day => "day",
            Grouping::Model => "model",
            Grouping::Provider => "provider",
            Grouping::Role => "role",
            Grouping::Member => "coalesce(nullif(member, ''), '(no member)')",
            Grouping::Project => "coalesce(nullif(project, ''), '(no project)')",
            Grouping::Session => {
                let (first, end) = query.bounds_ms()?;
                let test = format!(
                    "started_ms >= $1 AND started_ms < $2 AND {in_project}
                     AND (cost IS NOT NULL OR unpriced = 1)"
                );
                let params = params![first, end, query.project];
                let mut rows = self.read(|database| {
                    self.sum_requests(database, "session", &test, order, params)
                })?;
                rows.iter_mut()
                    .filter(|row| row.key.is_empty())
                    .for_each(|row| row.key = "(no session)".to_owned());
                return Ok(rows);
            }
        };
        let (first, end) = query.bounds()?;
        let statement = format!(
            "SELECT {key} AS key, {}, sum(estimated_cost) AS estimated_cost FROM usage
            WHERE {} AND day >= $1 AND day < $2 AND {in_project}
            GROUP BY {key} ORDER BY {order}, 1 DESC",
            sums(&["requests", "unpriced", "estimated_tokens"]),
            self.scope.condition()
        );
        self.read(|database| {
            database.all(&statement, params![first, end, query.project], usage_row)
        })
    }
}
