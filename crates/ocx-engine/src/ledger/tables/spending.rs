//! The totals that budgets are held against.

use std::sync::LazyLock;

use ocx_agent::rules::budget::{Scope, Spent};

use crate::ledger::records::HELPER_KINDS;
use crate::ledger::sql::{Database, Result, Row, Value, params};

/// [`Request::is_counted`](crate::ledger::Request::is_counted) in SQL, for a request that has ended.
pub static COUNTED: LazyLock<String> = LazyLock::new(|| {
    format!(
        "CASE WHEN lease IS NULL AND (cost IS NOT NULL OR unpriced = 1) AND kind NOT IN ('{}') THEN 1 END",
        HELPER_KINDS.join("', '")
    )
});

pub fn spent(database: &Database, scope: &Scope) -> Result<Spent> {
    let sum = |requests: &str, rows: &str, params: &[Value<'_>]| {
        let query = format!(
            "SELECT coalesce(sum(cost), 0), CAST(coalesce(sum(input + output), 0) AS BIGINT),
                CAST(coalesce(sum({requests}), 0) AS BIGINT) FROM {rows}"
        );
        database.one(&query, params, |row| {
            Ok(Spent {
                usd: row.at(0)?,
                tokens: row.at(1)?,
                requests: row.at(2)?,
            })
        })
    };
    let total = match scope {
        Scope::Agent(thread) => sum("requests", "agents WHERE thread = $1", params![thread]),
        Scope::Session(id) => sum(&COUNTED, "requests WHERE session = $1", params![id]),
        Scope::Run(id) => sum(&COUNTED, "requests WHERE run = $1", params![id]),
        Scope::Project {
            folder,
            member,
            period,
        } => sum(
            "requests - helper_requests",
            &format!(
                "usage WHERE day BETWEEN $1 AND $1 || '-31' AND member = coalesce($2, '') AND {}",
                crate::ledger::scope::is_in_project("$3")
            ),
            params![period, member, folder],
        ),
        Scope::Day(day) => sum(
            "requests - helper_requests",
            "usage WHERE day = $1",
            params![day],
        ),
        Scope::Member { name, period } => {
            let query = "SELECT usd FROM spending WHERE period = $1 AND member = $2";
            database.one(query, params![period, name], dollars)
        }
    };
    Ok(total?.unwrap_or_default())
}

/// The totals of a day, and of every member in that day and in its month.
pub fn of_periods(database: &Database, [day, month]: [String; 2]) -> Result<Vec<(Scope, Spent)>> {
    let query = "SELECT members.id, period, coalesce(usd, 0) AS usd
        FROM members CROSS JOIN (SELECT $1 AS period UNION SELECT $2) AS periods
        LEFT JOIN (SELECT period AS spent_in, member, usd FROM spending) AS spent
        ON spent_in = period AND member = members.id";
    let mut totals = database.all(query, params![day, month], |row| {
        let scope = Scope::Member {
            name: row.get("id")?,
            period: row.get("period")?,
        };
        Ok((scope, dollars(row)?))
    })?;
    let today = Scope::Day(day);
    let spent_today = spent(database, &today)?;
    totals.push((today, spent_today));
    Ok(totals)
}

fn dollars(row: &Row) -> Result<Spent> {
    Ok(Spent {
        usd: row.get("usd")?,
        ..Spent::default()
    })
}
