//! Moves an SQLite ledger into PostgreSQL, beside what that already holds.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::base::{Error, Result};
use crate::ledger::handle::Ledger;
use crate::ledger::spool::{Destination, Spool};
use crate::ledger::sql::{self, Database, Row, params, postgres, sqlite};
use crate::ledger::store::PATIENCE;
use crate::ledger::tables::leases::{self, close_orphans};
use crate::ledger::tables::{members, requests, shares};
use crate::ledger::write::replay;

const CHUNK_ROWS: usize = 1000;
const COUNTS: [&str; 7] = [
    "requests",
    "input",
    "cached",
    "cache_write",
    "output",
    "reasoning",
    "unpriced",
];

/// What was moved.
#[derive(Debug, Default, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Moved {
    pub requests: usize,
    pub agents: usize,
    /// The members whose names were taken. They keep the tokens and limits that PostgreSQL had.
    pub members_not_moved: Vec<String>,
    /// Where the file is now.
    pub kept_as: Option<PathBuf>,
}

/// A conflict clause that adds up the totals of a row that both databases have.
fn adding(table: &str, key: &str) -> String {
    let counts = COUNTS
        .map(|count| format!("{count} = {table}.{count} + excluded.{count}"))
        .join(", ");
    format!(
        "({key}) DO UPDATE SET {counts}, cost = coalesce({table}.cost + excluded.cost, \
         {table}.cost, excluded.cost)"
    )
}

/// Continues a conflict clause, for a table that keeps its estimated part.
fn estimates(table: &str) -> String {
    ["estimated_tokens", "estimated_cost"]
        .map(|part| format!(", {part} = {table}.{part} + excluded.{part}"))
        .concat()
}

fn as_object(row: Row) -> Map<String, Value> {
    let storable = |cell| match cell {
        Value::String(text) => postgres::storable(&text).into(),
        other => other,
    };
    row.names
        .iter()
        .cloned()
        .zip(row.cells.into_iter().map(storable))
        .collect()
}

/// Copies a table, and returns the number of its rows.
fn copy(
    from: &Database,
    to: &Database,
    table: &str,
    on_conflict: &str,
    edit: impl Fn(&mut Map<String, Value>),
) -> sql::Result<usize> {
    let insert = format!(
        "INSERT INTO {table}
         SELECT * FROM json_populate_recordset(NULL::{table}, CAST($1 AS json))
         ON CONFLICT {on_conflict}"
    );
    let send = |chunk: Vec<Value>| to.execute(&insert, params![Value::from(chunk).to_string()]);
    let mut chunk = Vec::new();
    let mut count = 0;
    from.each(&format!("SELECT * FROM {table}"), &[], &mut |row| {
        let mut object = as_object(row);
        edit(&mut object);
        chunk.push(object.into());
        count += 1;
        if chunk.len() == CHUNK_ROWS {
            send(std::mem::take(&mut chunk))?;
        }
        Ok(())
    })?;
    send(chunk)?;
    Ok(count)
}

/// Whether this file, or a copy of it, was moved before, judged by its oldest and newest request.
fn was_moved(from: &Database, to: &Database) -> sql::Result<bool> {
    let ends = "SELECT * FROM requests
        WHERE id IN ((SELECT min(id) FROM requests), (SELECT max(id) FROM requests))";
    let same =
        "SELECT id FROM requests WHERE started_ms = $1 AND duration_ms = $2 AND input = $3 LIMIT 1";
    for request in from.all(ends, &[], requests::from_row)? {
        let params = params![
            request.started_ms,
            request.duration_ms,
            request.usage.input_tokens
        ];
        if !to.column::<i64>(same, params)?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A member of one ledger who has the id of a member whom the other has removed. After a move they
/// would read that member's records.
fn heir(from: &Database, to: &Database) -> sql::Result<Option<String>> {
    for (one, other) in [(from, to), (to, from)] {
        let removed = members::removed_ids(other)?;
        let mut current = members::all(one)?.into_iter();
        if let Some(member) = current.find(|member| removed.contains(&member.id)) {
            return Ok(Some(member.name));
        }
    }
    Ok(None)
}

fn copy_all(from: &Database, to: &Database) -> sql::Result<Moved> {
    let taken: Vec<_> = members::all(to)?
        .into_iter()
        .map(|member| member.name)
        .collect();
    let arriving = members::all(from)?.into_iter().map(|member| member.name);
    let last_id: Option<i64> = to
        .column("SELECT max(id) FROM requests", &[])?
        .pop()
        .flatten();

    let renumber = |request: &mut Map<String, Value>| {
        request["id"] = (request["id"].as_i64().unwrap_or_default() + last_id.unwrap_or(0)).into();
    };
    // A lock file on one machine says nothing to the others.
    let drop_witness = |agent: &mut Map<String, Value>| agent["witness"] = Value::Null;
    let moved = Moved {
        requests: copy(from, to, "requests", "DO NOTHING", renumber)?,
        agents: copy(
            from,
            to,
            "agents",
            &adding("agents", "thread"),
            drop_witness,
        )?,
        members_not_moved: arriving.filter(|name| taken.contains(name)).collect(),
        kept_as: None,
    };
    copy(
        from,
        to,
        "usage",
        &(adding("usage", "day, provider, model, role, member, project")
            + ", helper_requests = usage.helper_requests + excluded.helper_requests"
            + &estimates("usage")),
        |_| (),
    )?;
    let add_spending = "(period, member) DO UPDATE
        SET usd = spending.usd + excluded.usd, unpriced = spending.unpriced + excluded.unpriced"
        .to_owned();
    copy(
        from,
        to,
        "spending",
        &(add_spending + &estimates("spending")),
        |_| (),
    )?;
    let add_shares = format!("(thread, model) DO UPDATE SET {}", shares::ADDITIONS);
    copy(from, to, "agent_models", &add_shares, |_| ())?;
    for table in [
        "sessions",
        "steps",
        "changed_files",
        "warnings",
        "switches",
        "tasks",
        "notes",
        "stops",
        "events",
        "members",
        "member_ids",
    ] {
        copy(from, to, table, "DO NOTHING", |_| ())?;
    }
    Ok(moved)
}

/// Opening a file migrates it, which would make a ledger of any database or empty file.
fn check_is_ledger(path: &Path) -> sql::Result<()> {
    let connection =
        rusqlite::Connection::open_with_flags(path, rusqlite::OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.prepare("SELECT requested_model FROM requests")?;
    Ok(())
}

impl Ledger {
    /// Moves `file`, or else this home's own, all or nothing. The file is kept under another name.
    pub fn move_in(&self, file: Option<&Path>) -> Result<Moved> {
        if !self.is_shared() {
            return Err(Error::Invalid(format!(
                "set {} to the PostgreSQL that the ledger should move into",
                postgres::VARIABLE
            )));
        }
        let path = file.unwrap_or(&self.store.path);
        let shown = path.display();
        if !path.is_file() {
            return Err(Error::NotFound(format!("there is no file {shown}")));
        }
        let unreadable =
            |error| Error::Invalid(format!("{shown} cannot be read as a ledger: {error}"));
        check_is_ledger(path).map_err(unreadable)?;
        if leases::has_writer(path) {
            return Err(Error::Conflict(format!(
                "a running ocx writes to {shown}; stop it first"
            )));
        }
        let from = Database::Sqlite(sqlite::open(path, PATIENCE).map_err(unreadable)?);
        for spool in Spool::stranded(path, Destination::Sqlite) {
            replay(&from, spool, &self.store.losses).map_err(unreadable)?;
        }
        close_orphans(&from, path).map_err(unreadable)?;

        let moved = self.change(|to| {
            if was_moved(&from, to)? {
                return Ok(Err(format!(
                    "the requests of {shown} are in the database already, so nothing was moved"
                )));
            }
            if let Some(name) = heir(&from, to)? {
                return Ok(Err(format!(
                    "`{name}` is a member in one ledger and was removed from the other, so \
                     nothing was moved. Run `ocx member remove {name}` where they are a member, \
                     and add them after the move"
                )));
            }
            copy_all(&from, to).map(Ok)
        })?;
        let moved = moved.map_err(Error::Conflict)?;
        drop(from);
        if file.is_none() {
            self.mark_place();
        }
        Ok(Moved {
            kept_as: sqlite::set_aside(path, "moved").ok(),
            ..moved
        })
    }
}
