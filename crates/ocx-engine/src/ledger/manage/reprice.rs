//! Prices the earlier requests of a model that has only now been given a price, or the right one.

use ocx_policy::config::Price;
use ocx_wire::event::Usage;

use crate::base::Result;
use crate::ledger::handle::Ledger;
use crate::ledger::records::{AttemptOutcome, Request, Tokens};
use crate::ledger::records::{AttemptRecord, PriceSource, Rates};
use crate::ledger::sql::{self, Database, Row, params};
use crate::ledger::tables::{requests, totals};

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

/// Returns false if the request has no round of `model` to price. `corrects` also changes the costs
/// that ocx has worked out before, though not one that a provider stated.
fn reprice_one(
    database: &Database,
    old: Request,
    model: &str,
    price: &Price,
    corrects: bool,
) -> sql::Result<bool> {
    let mut new = old.clone();
    let mut added = None;
    let is_due = |attempt: &AttemptRecord| {
        let is_stated = attempt
            .rates
            .is_some_and(|rates| rates.source == PriceSource::Reply);
        let is_open = if attempt.cost_usd.is_none() {
            attempt.unpriced
        } else {
            corrects && !is_stated
        };
        is_open && attempt.model == model && attempt.outcome != AttemptOutcome::Interrupted
    };
    for attempt in new.attempts.iter_mut().filter(|attempt| is_due(attempt)) {
        let usage = attempt.billed_usage();
        let cost = price.cost(&usage);
        *added.get_or_insert(0.0) += cost - attempt.cost_usd.replace(cost).unwrap_or(0.0);
        attempt.rates = Rates::of(PriceSource::Stated, &usage, |own| Some(price.cost(own)));
        if attempt.outcome == AttemptOutcome::Served
            && let Some(miss) = new
                .cache_miss
                .as_mut()
                .filter(|own| own.tokens <= usage.input - usage.cached.min(usage.input))
        {
            *miss = miss.priced(&usage, |own| Some(price.cost(own)));
        }
        // On a tier whose rate is not given, the standard price is only the least that the round cost.
        attempt.unpriced = attempt
            .service_tier
            .as_ref()
            .is_some_and(|tier| !price.service_tiers.contains_key(tier));
    }
    let Some(added) = added else { return Ok(false) };
    new.cost_usd = Some(old.cost_usd.unwrap_or(0.0) + added);
    new.unpriced = new.attempts.iter().any(|attempt| attempt.unpriced);
    requests::update(database, &new, None)?;
    totals::add_to_usage(database, &old, -1)?;
    totals::add_to_usage(database, &new, 1)?;
    if new.thread_id.is_some() {
        let agent =
            "UPDATE agents SET cost = coalesce(cost, 0) + $1, unpriced = greatest(unpriced - $2, 0)
            WHERE thread = $3";
        database.run(
            agent,
            params![
                added,
                i64::from(old.unpriced) - i64::from(new.unpriced),
                new.thread_id
            ],
        )?;
        let tasks = "UPDATE tasks SET total_cost = total_cost + $1, total_unpriced = greatest(total_unpriced - $2, 0)
            WHERE thread = $3 AND ended_ms >= $4";
        database.run(
            tasks,
            params![
                added,
                i64::from(old.unpriced) - i64::from(new.unpriced),
                new.thread_id,
                new.started_ms + new.duration_ms
            ],
        )?;
        let steps = "UPDATE steps
            SET cost = $1 / nullif((SELECT count(*) FROM steps WHERE thread = $2 AND started_ms = $3), 0)
            WHERE thread = $2 AND started_ms = $3";
        database.run(
            steps,
            params![
                new.cost_usd,
                new.thread_id,
                new.started_ms + new.duration_ms
            ],
        )?;
    }
    Ok(true)
}

/// Daily totals outlast their requests. A day that has no cost at all is priced by its average request.
fn reprice_days(database: &Database, model: &str, price: &Price) -> sql::Result<()> {
    let unpriced = "SELECT * FROM usage WHERE model = $1 AND cost IS NULL AND input > 0";
    let update = "UPDATE usage SET cost = $1, unpriced = 0, estimated_cost = $1 * estimated_tokens / (input + output)
        WHERE model = $2 AND day = $3 AND role = $4 AND member = $5 AND project = $6";
    let priced = |row: &Row| {
        let key: [String; 4] = [
            row.get("day")?,
            row.get("role")?,
            row.get("member")?,
            row.get("project")?,
        ];
        let requests = row.get::<i64>("requests")?.max(1);
        Ok((key, cost(price, &Tokens::from_row(row)?, requests)))
    };
    for ([day, role, member, project], cost) in database.all(unpriced, params![model], priced)? {
        database.run(update, params![cost, model, day, role, member, project])?;
    }
    Ok(())
}

impl Ledger {
    /// Returns how many requests were priced. A round that has a cost keeps it, unless `corrects`.
    pub fn reprice(&self, model: &str, price: &Price, corrects: bool) -> Result<usize> {
        let ids: Option<Vec<i64>> = self.read(|database| {
            let unpriced = format!(
                "SELECT id FROM requests {} WHERE (served_model = $1 OR strpos(tried_models, $2) > 0)
                 AND lease IS NULL AND (unpriced = 1 OR $3 = 1)",
                database.indexed_by("requests_by_filter")
            );
            database.column(&unpriced, params![model, format!("\n{model}\n"), corrects]).map(Some)
        })?;
        let Some(ids) = ids else { return Ok(0) };
        let mut priced = 0;
        for batch in ids.chunks(BATCH) {
            let list: Vec<_> = batch.iter().map(i64::to_string).collect();
            let query = format!("SELECT * FROM requests WHERE id IN ({})", list.join(","));
            self.change(|database| {
                for request in database.all(&query, &[], requests::from_row)? {
                    priced += usize::from(reprice_one(database, request, model, price, corrects)?);
                }
                Ok(())
            })?;
        }
        self.change(|database| {
            if corrects {
                database.run(
                    "INSERT INTO repricings VALUES ($1)",
                    params![crate::base::now_ms()],
                )?;
            }
            reprice_days(database, model, price)
        })?;
        Ok(priced)
    }
}
