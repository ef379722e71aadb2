//! Prices the earlier requests of a model that has only now been given a price.

use ocx_policy::config::Price;
use ocx_wire::event::Usage;
use rusqlite::{Transaction, params};

use super::handle::Ledger;
use super::records::{AttemptOutcome, Request, Tokens};
use super::rows;
use crate::base::Result;

/// A batch is short, so that a proxy's writer is never kept waiting for long.
const BATCH: usize = 500;

fn cost(price: &Price, tokens: &Tokens, requests: i64) -> f64 {
    let each = |count: i64| (count / requests) as u64;
    let average = Usage {
        input: each(tokens.input_tokens),
        cached: each(tokens.cached_tokens),
        cache_write: each(tokens.cache_write_tokens),
        output: each(tokens.output_tokens),
        ..Usage::default()
    };
    price.cost(&average) * requests as f64
}

/// False if it holds nothing to price.
fn reprice_one(
    transaction: &Transaction<'_>,
    mut old: Request,
    model: &str,
    price: &Price,
) -> rusqlite::Result<bool> {
    // The first format kept a request's tokens, and none for its attempts.
    if old.request_id.is_none()
        && let Some(served) = old
            .attempts
            .iter_mut()
            .rfind(|attempt| attempt.model == model && !attempt.is_billed())
    {
        served.provider.clone_from(&old.provider);
        served.usage = old.usage;
        served.unpriced = true;
    }
    let mut new = old.clone();
    let mut added = None;
    for attempt in new.attempts.iter_mut().filter(|attempt| {
        attempt.unpriced && attempt.model == model && attempt.outcome != AttemptOutcome::Interrupted
    }) {
        let cost = cost(price, &attempt.usage, 1);
        attempt.cost_usd = Some(cost);
        attempt.unpriced = false;
        *added.get_or_insert(0.0) += cost;
    }
    let Some(added) = added else { return Ok(false) };
    new.cost_usd = Some(old.cost_usd.unwrap_or(0.0) + added);
    new.unpriced = new.attempts.iter().any(|attempt| attempt.unpriced);
    rows::save(transaction, Some(new.id), &new, None)?;
    rows::add_to_usage(transaction, &old, -1)?;
    rows::add_to_usage(transaction, &new, 1)?;
    if new.is_agent
        || super::records::HELPING_KINDS.contains(&&*new.kind)
        || new.request_id.is_none()
    {
        let agent = "UPDATE agents SET cost = coalesce(cost, 0) + ?, unpriced = max(unpriced - ?, \
                     0) WHERE thread = ?";
        transaction
            .prepare_cached(agent)?
            .execute(params![added, !new.unpriced, new.thread_id])?;
        let steps = "UPDATE steps SET cost = ?1 / (SELECT count(*) FROM steps WHERE thread = ?2 AND started_ms = ?3)
            WHERE thread = ?2 AND started_ms = ?3";
        transaction.prepare_cached(steps)?.execute(params![
            new.cost_usd,
            new.thread_id,
            new.started_ms + new.duration_ms
        ])?;
    }
    Ok(true)
}

/// Daily totals outlast their requests. A day that has no cost at all is priced by its average request.
fn reprice_days(transaction: &Transaction<'_>, model: &str, price: &Price) -> rusqlite::Result<()> {
    let mut query = transaction
        .prepare("SELECT * FROM usage WHERE model = ? AND cost IS NULL AND input > 0")?;
    let days = query.query_map([model], |row| {
        Ok((
            row.get::<_, String>("day")?,
            row.get::<_, String>("role")?,
            cost(
                price,
                &Tokens::from_row(row)?,
                row.get::<_, i64>("requests")?.max(1),
            ),
        ))
    })?;
    for (day, role, cost) in days.collect::<rusqlite::Result<Vec<_>>>()? {
        transaction.execute(
            "UPDATE usage SET cost = ?, unpriced = 0 WHERE model = ? AND day = ? AND role = ?",
            params![cost, model, day, role],
        )?;
    }
    Ok(())
}

impl Ledger {
    /// Returns how many requests were priced. One that has a cost keeps it.
    pub fn reprice(&self, model: &str, price: &Price) -> Result<usize> {
        let unpriced = "SELECT id FROM requests INDEXED BY requests_by_filter
            WHERE (served_model = ?1 OR instr(tried_models, char(10) || ?1 || char(10))) AND lease IS NULL
            AND (unpriced OR cost IS NULL)";
        let ids: Option<Vec<i64>> = self.read(|database| {
            database
                .prepare(unpriced)?
                .query_map([model], |row| row.get(0))?
                .collect::<rusqlite::Result<_>>()
                .map(Some)
        })?;
        let Some(ids) = ids else { return Ok(0) };
        let mut priced = 0;
        for batch in ids.chunks(BATCH) {
            self.change(|transaction| {
                for id in batch {
                    let found: Vec<_> = transaction
                        .prepare_cached("SELECT * FROM requests WHERE id = ?")?
                        .query_map([id], rows::request)?
                        .collect::<rusqlite::Result<_>>()?;
                    for request in found {
                        priced += usize::from(reprice_one(transaction, request, model, price)?);
                    }
                }
                Ok(())
            })?;
        }
        self.change(|transaction| reprice_days(transaction, model, price))?;
        Ok(priced)
    }
}
