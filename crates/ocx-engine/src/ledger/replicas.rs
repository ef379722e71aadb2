//! What the writers of one PostgreSQL know of each other.

use std::time::Duration;

use super::records::Outcome;
use super::sql::{Database, Result, params};
use super::{leases, rows, totals};

pub const HEARTBEAT: Duration = Duration::from_secs(5);
/// A replica that has been silent this long is taken for dead.
const SILENCE_MS: i64 = 30_000;
const REMEMBERED_MS: i64 = 30 * 86_400_000;
/// The server's clock, since those of replicas may differ.
const NOW_MS: &str = "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)";

/// Has every replica read members, stops and notes again.
pub fn announce_orders(database: &Database) -> Result<()> {
    if database.is_shared() {
        database.run("UPDATE orders SET version = version + 1", &[])?;
    }
    Ok(())
}

/// Shows that this writer lives and is at `batch`, and closes the requests of those that do not.
/// Returns the batch that it was at before.
pub fn check_in(database: &Database, lease: &str, batch: i64) -> Result<i64> {
    let known = database.one(
        "SELECT * FROM replicas WHERE lease = ?",
        params![lease],
        |row| Ok((row.get("batch")?, row.flag("given_up")?)),
    )?;
    let (stored, was_given_up) = known.unwrap_or((0, false));
    let upsert = format!(
        "INSERT INTO replicas VALUES (?1, ?2, {NOW_MS}, 0)
         ON CONFLICT (lease) DO UPDATE SET batch = ?2, seen_ms = excluded.seen_ms, given_up = 0"
    );
    database.run(&upsert, params![lease, batch])?;
    if was_given_up {
        reopen(database, lease)?;
    }

    let give_up = format!(
        "UPDATE replicas SET given_up = 1 WHERE given_up = 0 AND seen_ms < {NOW_MS} - ? RETURNING lease"
    );
    for silent in database.column::<String>(&give_up, params![SILENCE_MS])? {
        database.run(
            "INSERT INTO given_up SELECT lease, id FROM requests WHERE lease = ?",
            params![silent],
        )?;
        leases::close_requests(database, &silent)?;
        database.run(
            &format!("DELETE FROM replicas WHERE seen_ms < {NOW_MS} - ?"),
            params![REMEMBERED_MS],
        )?;
    }
    Ok(stored)
}

/// This replica was only cut off. What was closed for it is taken out of the totals again, so that
/// its own records count once.
fn reopen(database: &Database, lease: &str) -> Result<()> {
    let closed =
        "SELECT * FROM requests WHERE id IN (SELECT request FROM given_up WHERE lease = ?)";
    for mut request in database.all(closed, params![lease], rows::request)? {
        totals::take_back(database, &request)?;
        request.outcome = Outcome::Running;
        request.error = None;
        rows::update(database, &request, Some(lease))?;
    }
    database.run("DELETE FROM given_up WHERE lease = ?", params![lease])
}
