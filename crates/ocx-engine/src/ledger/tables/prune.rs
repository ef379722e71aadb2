//! Deletes old records, by a clock that does not believe a leap forward until it has lasted.

use std::time::Duration;

use crate::ledger::records::day_of;
use crate::ledger::sql::{Database, Result, params};

const DEFAULT_RETENTION_DAYS: u32 = 90;
const USAGE_RETENTION_DAYS: i64 = 1096;
const MAX_REQUESTS: i64 = 2_000_000;
const MAX_SHARED_REQUESTS: i64 = 20_000_000;
const DAY_MS: i64 = 86_400_000;
/// A step of the clock this small is an ordinary correction.
const SLACK_MS: i64 = 600_000;
const PROBATION_MS: i64 = 3 * DAY_MS;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Clock {
    believed_ms: i64,
    doubted_ms: Option<i64>,
}

impl Clock {
    /// A machine that was switched off and a clock that is wrong both show as a leap forward. A
    /// wrong clock is usually corrected within days, so a leap is believed only after it has lasted.
    fn advanced(self, now_ms: i64, witnessed: Duration) -> Self {
        if now_ms <= self.believed_ms + witnessed.as_millis() as i64 + SLACK_MS {
            return Self {
                believed_ms: now_ms,
                doubted_ms: None,
            };
        }
        match self.doubted_ms.filter(|doubted| *doubted <= now_ms) {
            Some(doubted) if now_ms - doubted < PROBATION_MS => self,
            Some(doubted) => Self {
                believed_ms: doubted,
                doubted_ms: Some(now_ms),
            },
            None => Self {
                doubted_ms: Some(now_ms),
                ..self
            },
        }
    }
}

fn believed_time(database: &Database, now_ms: i64, witnessed: Duration) -> Result<i64> {
    let stored = database.one("SELECT * FROM clock", &[], |row| {
        Ok(Clock {
            believed_ms: row.at(0)?,
            doubted_ms: row.at(1)?,
        })
    })?;
    let clock = stored.map_or(
        Clock {
            believed_ms: now_ms,
            doubted_ms: None,
        },
        |clock| clock.advanced(now_ms, witnessed),
    );
    database.run("DELETE FROM clock", &[])?;
    database.run(
        "INSERT INTO clock VALUES ($1, $2)",
        params![clock.believed_ms, clock.doubted_ms],
    )?;
    Ok(clock.believed_ms)
}

/// `witnessed` is how long this process has run since it last pruned.
pub fn prune(
    database: &Database,
    retention_days: Option<u32>,
    now_ms: i64,
    witnessed: Duration,
) -> Result<()> {
    let now_ms = believed_time(database, now_ms, witnessed)?;
    let cutoff = now_ms - i64::from(retention_days.unwrap_or(DEFAULT_RETENTION_DAYS)) * DAY_MS;

    // Ids rise with time, so the first row to keep is found without reading the rest.
    let old = "DELETE FROM requests WHERE started_ms < $1 AND id < coalesce(
        (SELECT id FROM requests WHERE started_ms BETWEEN $1 AND $2 ORDER BY id LIMIT 1),
        (SELECT max(id) FROM requests))";
    database.run(old, params![cutoff, now_ms])?;
    let most = if database.is_shared() {
        MAX_SHARED_REQUESTS
    } else {
        MAX_REQUESTS
    };
    database.run(
        "DELETE FROM requests WHERE id <= (SELECT max(id) FROM requests) - $1",
        params![most],
    )?;

    for table in [
        "steps",
        "changed_files",
        "warnings",
        "notes",
        "agent_models",
        "switches",
        "tasks",
    ] {
        let of_old_agents = format!(
            "DELETE FROM {table} WHERE thread IN (SELECT thread FROM agents WHERE updated_ms < $1)"
        );
        database.run(&of_old_agents, params![cutoff])?;
    }
    for statement in [
        "DELETE FROM steps WHERE started_ms < $1
         AND thread IN (SELECT thread FROM agents WHERE started_ms < $1)",
        "DELETE FROM agents WHERE updated_ms < $1",
        "DELETE FROM run_budgets WHERE set_ms < $1",
        "DELETE FROM sessions WHERE updated_ms < $1
         AND NOT EXISTS (SELECT 1 FROM agents WHERE session = sessions.id)",
        "DELETE FROM stops WHERE ordered_ms < $1
            AND NOT EXISTS (SELECT 1 FROM agents WHERE thread = stops.thread)",
        // A subject's events go together, since a part of them would fold to another state.
        "DELETE FROM events WHERE (kind, subject) IN (
            SELECT kind, subject FROM events AS first WHERE number = 1 AND at_ms < $1
                AND NOT EXISTS (SELECT 1 FROM agents WHERE thread = first.subject)
                AND NOT EXISTS (SELECT 1 FROM agents WHERE session = first.subject))",
    ] {
        database.run(statement, params![cutoff])?;
    }

    let first_day = day_of(now_ms - USAGE_RETENTION_DAYS * DAY_MS);
    database.run("DELETE FROM usage WHERE day < $1", params![first_day])?;
    database.run("DELETE FROM spending WHERE period < $1", params![first_day])
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Clock = Clock {
        believed_ms: 1000 * DAY_MS,
        doubted_ms: None,
    };

    fn believed_days(days: &[i64]) -> Vec<i64> {
        let mut clock = START;
        let step = |day: &i64| {
            clock = clock.advanced(day * DAY_MS, Duration::ZERO);
            clock.believed_ms / DAY_MS
        };
        days.iter().map(step).collect()
    }

    #[test]
    fn a_leap_that_is_taken_back_is_never_believed() {
        assert_eq!(
            believed_days(&[5000, 5001, 1002, 1003, 1006]),
            [1000, 1000, 1000, 1000, 1002]
        );
    }

    #[test]
    fn time_off_is_believed_once_it_has_held_for_three_days() {
        assert_eq!(
            believed_days(&[1200, 1202, 1203, 1206]),
            [1000, 1000, 1200, 1203]
        );
    }

    #[test]
    fn time_that_the_process_saw_pass_is_believed_at_once() {
        let later = START.advanced(1001 * DAY_MS, Duration::from_secs(86_400));
        assert_eq!(
            later,
            Clock {
                believed_ms: 1001 * DAY_MS,
                doubted_ms: None
            }
        );
    }
}
