//! The totals that a finished request adds to: its agent's, the day's and its member's.

use std::sync::LazyLock;

use super::shares;
use crate::ledger::records::{Estimated, ModelShare, Outcome, Request, Status, day_of, periods_of};
use crate::ledger::sql::{Database, Result, params};

/// Adds parameters 1 to 8 to a table's counts. An unknown cost stays null, and never counts as zero.
fn additions(table: &str) -> String {
    format!(
        "input = {table}.input + $1, cached = {table}.cached + $2,
         cache_write = {table}.cache_write + $3,
         output = {table}.output + $4, reasoning = {table}.reasoning + $5,
         cost = coalesce({table}.cost + $6, {table}.cost, $6),
         unpriced = {table}.unpriced + $7, requests = {table}.requests + $8"
    )
}

/// Without a `status`, the agent keeps its own.
pub fn add(database: &Database, request: &Request, status: Option<Status>) -> Result<()> {
    add_to_agent(database, request, 1)?;
    if request.is_agent
        && let Some(status) = status
    {
        update_status(database, request, status)?;
    }
    add_to_usage(database, request, 1)
}

/// Undoes [`add`] for a request that turns out to be still running.
pub fn take_back(database: &Database, request: &Request) -> Result<()> {
    add_to_agent(database, request, -1)?;
    let revive = "UPDATE agents SET status = 'active' WHERE thread = $1 AND status = 'failed'";
    database.run(revive, params![request.thread_id])?;
    add_to_usage(database, request, -1)
}

fn add_to_agent(database: &Database, request: &Request, sign: i64) -> Result<()> {
    static UPDATE: LazyLock<String> = LazyLock::new(|| {
        format!(
            "UPDATE agents SET {} WHERE thread = $9",
            additions("agents")
        )
    });
    if request.thread_id.is_none() {
        return Ok(());
    }
    let usage = &request.usage;
    database.run(
        &UPDATE,
        params![
            sign * usage.input_tokens,
            sign * usage.cached_tokens,
            sign * usage.cache_write_tokens,
            sign * usage.output_tokens,
            sign * usage.reasoning_tokens,
            request.cost_usd.map(|cost| sign as f64 * cost),
            sign * i64::from(request.unpriced),
            sign * i64::from(request.is_counted()),
            request.thread_id,
        ],
    )
}

/// A request that a crash cut short is closed late, and must not undo what the agent has done
/// since.
fn update_status(database: &Database, request: &Request, status: Status) -> Result<()> {
    let update = "UPDATE agents SET
            status = CASE WHEN updated_ms > $2 AND $5 = 1 THEN status ELSE $1 END,
            updated_ms = greatest(updated_ms, $2), reason = coalesce($3, reason)
        WHERE thread = $4";
    let why_unserved = match request.served_model {
        Some(_) => None,
        None => request.error.as_ref(),
    };
    let ended_ms = request.started_ms + request.duration_ms;
    let is_late = request.outcome == Outcome::Interrupted;
    database.run(
        update,
        params![status, ended_ms, why_unserved, request.thread_id, is_late],
    )
}

/// Each round's tokens go to its own model, in the day's totals and in the agent's. The request
/// itself counts once, for the last model that was billed. A `sign` of -1 takes it out again.
pub fn add_to_usage(database: &Database, request: &Request, sign: i64) -> Result<()> {
    static UPSERT: LazyLock<String> = LazyLock::new(|| {
        format!(
            "INSERT INTO usage VALUES ($9, $10, $11, $12, $8, $1, $2, $3, $4, $5, $6, $7,
                 coalesce($13, ''), $14, $15, $16, coalesce($17, ''))
             ON CONFLICT (day, provider, model, role, member, project) DO UPDATE
             SET {}, helper_requests = usage.helper_requests + $14,
                 estimated_tokens = usage.estimated_tokens + $15,
                 estimated_cost = usage.estimated_cost + $16",
            additions("usage")
        )
    });
    let day = day_of(request.started_ms);
    let mut is_first_unpriced = true;
    let billed = request
        .attempts
        .iter()
        .rev()
        .filter(|attempt| attempt.is_billed());
    for (index, attempt) in billed.enumerate() {
        let usage = &attempt.usage;
        let estimated = signed(attempt.estimated_part(), sign);
        let unpriced = attempt.unpriced && std::mem::take(&mut is_first_unpriced);
        database.run(
            &UPSERT,
            params![
                sign * usage.input_tokens,
                sign * usage.cached_tokens,
                sign * usage.cache_write_tokens,
                sign * usage.output_tokens,
                sign * usage.reasoning_tokens,
                attempt.cost_usd.map(|cost| sign as f64 * cost),
                sign * i64::from(unpriced),
                sign * i64::from(index == 0),
                day,
                attempt.provider,
                attempt.model,
                request.role,
                request.member,
                sign * i64::from(index == 0 && request.is_helper()),
                estimated.tokens,
                estimated.cost_usd,
                request.project,
            ],
        )?;
        if let Some(thread) = &request.thread_id {
            let share = ModelShare {
                model: attempt.model.clone(),
                requests: sign * i64::from(index == 0 && request.is_counted()),
                tokens: sign * usage.total(),
                cost_usd: attempt.cost_usd.map(|cost| sign as f64 * cost),
                unpriced_requests: sign * i64::from(unpriced),
                estimated,
            };
            shares::add(database, thread, &share)?;
        }
    }
    add_to_member(database, request, sign)
}

fn signed(estimated: Estimated, sign: i64) -> Estimated {
    Estimated {
        tokens: sign * estimated.tokens,
        cost_usd: sign as f64 * estimated.cost_usd,
    }
}

fn add_to_member(database: &Database, request: &Request, sign: i64) -> Result<()> {
    let upsert = "INSERT INTO spending VALUES ($1, $2, $3, $4, $5, $6)
        ON CONFLICT (period, member) DO UPDATE SET usd = spending.usd + $3,
            unpriced = spending.unpriced + $4,
            estimated_tokens = spending.estimated_tokens + $5,
            estimated_cost = spending.estimated_cost + $6";
    let Some(member) = &request.member else {
        return Ok(());
    };
    let usd = sign as f64 * request.cost_usd.unwrap_or(0.0);
    let estimated = signed(request.estimated_part(), sign);
    for period in periods_of(request.started_ms) {
        database.run(
            upsert,
            params![
                period,
                member,
                usd,
                sign * i64::from(request.unpriced),
                estimated.tokens,
                estimated.cost_usd
            ],
        )?;
    }
    Ok(())
}
