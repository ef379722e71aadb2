//! The user's orders to agents. A command writes them here, and every proxy of the home reads them.

use std::collections::HashMap;
use std::sync::Arc;

use ocx_agent::rules::stop::{StopOrder, Stops};

use super::{members, replicas};
use crate::base::now_ms;
use crate::ledger::records::{Member, Note, Request};
use crate::ledger::sql::{Database, Result, Row, params};

/// Every order that is in force.
#[derive(Default)]
pub struct Orders {
    pub stops: Stops,
    /// The user's notes that are not yet delivered, by thread and oldest first.
    pub waiting_notes: HashMap<String, Vec<ocx_agent::Note>>,
    /// The budgets in dollars that were given to runs after their start.
    pub run_budgets: HashMap<String, f64>,
    /// When past costs were last corrected.
    pub repriced_ms: Option<i64>,
    /// By the hashes of their tokens.
    pub members: HashMap<String, Arc<Member>>,
}

pub fn read(database: &Database) -> Result<Orders> {
    let mut orders = Orders::default();
    database.each("SELECT * FROM stops", &[], &mut |row| {
        let order = StopOrder {
            is_held: false,
            ordered_ms: row.get("ordered_ms")?,
            resumed_ms: row.get("resumed_ms")?,
            own_ms: row.get("own_ms")?,
            reason: row.get("reason")?,
        };
        orders.stops.0.insert(row.get("thread")?, order);
        Ok(())
    })?;
    for thread in database.column("SELECT thread FROM agents WHERE halted = 1", &[])? {
        orders.stops.0.entry(thread).or_default().is_held = true;
    }
    let waiting = "SELECT * FROM notes WHERE delivered_ms IS NULL ORDER BY sent_ms";
    database.each(waiting, &[], &mut |row| {
        let note = ocx_agent::Note {
            id: row.get("id")?,
            from_user: row.flag("from_user")?,
            text: row.get("text")?,
            place: None,
        };
        orders
            .waiting_notes
            .entry(row.get("thread")?)
            .or_default()
            .push(note);
        Ok(())
    })?;
    let budgets = database.all("SELECT * FROM run_budgets", &[], |row| {
        Ok((row.get("run")?, row.get("usd")?))
    })?;
    orders.run_budgets.extend(budgets);
    orders.repriced_ms = database
        .column("SELECT max(at_ms) FROM repricings", &[])?
        .pop()
        .flatten();
    for member in members::all(database)? {
        orders
            .members
            .insert(member.token_hash.clone(), Arc::new(member));
    }
    Ok(orders)
}

/// The version of the orders in PostgreSQL, which rises with each change.
pub fn version(database: &Database) -> Result<i64> {
    let version = database.column("SELECT version FROM orders", &[])?.pop();
    Ok(version.unwrap_or_default())
}

pub fn notes(database: &Database, thread: &str) -> Result<Vec<Note>> {
    let note = |row: &Row| {
        Ok(Note {
            id: row.get("id")?,
            from_user: row.flag("from_user")?,
            text: row.get("text")?,
            sent_ms: row.get("sent_ms")?,
            delivered_ms: row.get("delivered_ms")?,
        })
    };
    let query =
        "SELECT * FROM notes WHERE thread = $1 ORDER BY delivered_ms IS NULL, position, sent_ms";
    database.all(query, params![thread], note)
}

/// A note that has a place is delivered. One without waits.
pub fn save_note(database: &Database, thread: &str, note: &ocx_agent::Note) -> Result<()> {
    let upsert = "INSERT INTO notes (thread, id, from_user, text, sent_ms, delivered_ms, position)
        VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (thread, id) DO UPDATE
        SET delivered_ms = coalesce(notes.delivered_ms, $6), position = $7";
    let now = now_ms();
    let position = note.place.as_ref().map(|place| place.position as i64);
    let delivered_ms = position.map(|_| now);
    let values = params![
        thread,
        note.id,
        note.from_user,
        note.text,
        now,
        delivered_ms,
        position
    ];
    database.run(upsert, values)?;
    if note.from_user {
        replicas::announce_orders(database)?;
    }
    Ok(())
}

pub fn withdraw_notes(database: &Database, thread: &str, note: Option<&str>) -> Result<usize> {
    let delete = "DELETE FROM notes WHERE thread = $1 AND from_user = 1 AND delivered_ms IS NULL \
                  AND id = coalesce($2, id)";
    let count = database.execute(delete, params![thread, note])?;
    replicas::announce_orders(database)?;
    Ok(count as usize)
}

/// Stops the tasks that the agents below `thread` have been given up to now. With `holds`, the
/// agent itself is held too, until it is resumed.
pub fn stop(database: &Database, thread: &str, holds: bool, reason: Option<&str>) -> Result<()> {
    let upsert = "INSERT INTO stops (thread, ordered_ms, reason) VALUES ($1, $2, $3)
        ON CONFLICT (thread) DO UPDATE SET ordered_ms = $2, reason = $3";
    database.run(upsert, params![thread, now_ms(), reason])?;
    if holds {
        database.run(
            "UPDATE agents SET halted = 1 WHERE thread = $1",
            params![thread],
        )?;
    }
    Ok(())
}

/// Makes the latest order on a main agent hold for that agent too.
pub fn stop_itself(database: &Database, thread: &str) -> Result<()> {
    database.run(
        "UPDATE stops SET own_ms = ordered_ms WHERE thread = $1",
        params![thread],
    )
}

pub fn set_run_budget(database: &Database, run: &str, usd: f64) -> Result<()> {
    let upsert = "INSERT INTO run_budgets VALUES ($1, $2, $3)
        ON CONFLICT (run) DO UPDATE SET usd = $2, set_ms = $3";
    database.run(upsert, params![run, usd, now_ms()])
}

pub fn resume(database: &Database, thread: &str) -> Result<()> {
    let upsert = "INSERT INTO stops (thread, ordered_ms, resumed_ms) VALUES ($1, 0, $2)
        ON CONFLICT (thread) DO UPDATE SET resumed_ms = $2";
    database.run(upsert, params![thread, now_ms()])?;
    database.run(
        "UPDATE agents SET halted = 0 WHERE thread = $1",
        params![thread],
    )
}

/// Holds an agent that an order on one of its ancestors has stopped, so that it can be resumed.
pub fn hold_stopped(database: &Database, request: &Request) -> Result<()> {
    let update = "UPDATE agents SET halted = 1 WHERE thread = $1 AND thread != session
        AND NOT EXISTS (SELECT 1 FROM stops WHERE thread = $1 AND resumed_ms >= $2)";
    database.run(update, params![request.agent_thread(), request.started_ms])
}
