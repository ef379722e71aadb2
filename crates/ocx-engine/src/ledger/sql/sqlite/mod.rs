//! The ledger's file: opening, migrating, querying, and setting a damaged one aside.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use ocx_codex::files;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, ToSql, Transaction, TransactionBehavior, params_from_iter};
use rusqlite_migration::{M, Migrations};

use super::error::{Error, Result};
use super::value::{Row, Value};
use crate::base::now_ms;

const MIGRATIONS: &[M<'static>] = &[
    M::up(include_str!("001-tables.sql")),
    M::up(include_str!("002-rounds.sql")),
    M::up(include_str!("003-sessions.sql")),
    M::up(include_str!("004-steps.sql")),
    M::up(include_str!("005-clients.sql")),
    M::up(include_str!("006-members.sql")),
];
const OWN_NAMES: [(&str, &str); 2] = [("greatest(", "max("), ("strpos(", "instr(")];

pub fn open(path: &Path) -> Result<Connection> {
    // SQLite gives its side files the permissions of this one. Closing any handle would drop this
    // process's locks.
    if !path.exists() {
        drop(files::open_private(path));
    }
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(5))?;
    connection.set_prepared_statement_cache_capacity(32);
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -1024;",
    )?;
    let migrations = Migrations::from_slice(MIGRATIONS);
    // Another process may win the race to migrate a new file.
    let migrated = migrations
        .to_latest(&mut connection)
        .or_else(|_| migrations.to_latest(&mut connection));
    match migrated {
        Ok(()) => Ok(connection),
        Err(rusqlite_migration::Error::RusqliteError { err, .. }) => Err(err.into()),
        Err(other) => Err(Error::Other(other.to_string())),
    }
}

/// Renames the file with its side files, and returns its new path.
pub fn set_aside(path: &Path, why: &str) -> std::io::Result<PathBuf> {
    let kept = path.with_extension(format!("{why}-{}", now_ms()));
    for suffix in ["-wal", "-shm"] {
        let with_suffix = |path: &Path| format!("{}{suffix}", path.display());
        let _ = std::fs::rename(with_suffix(path), with_suffix(&kept));
    }
    std::fs::rename(path, &kept).map(|()| kept)
}

impl ToSql for Value<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        match self {
            Value::Integer(number) => number.to_sql(),
            Value::Real(number) => number.to_sql(),
            Value::Text(text) => text.to_sql(),
        }
    }
}

fn in_own_words(statement: &str) -> Cow<'_, str> {
    let used = OWN_NAMES
        .iter()
        .filter(|(shared, _)| statement.contains(shared));
    used.fold(statement.into(), |text, (shared, own)| {
        text.replace(shared, own).into()
    })
}

pub(super) fn execute(
    connection: &Connection,
    statement: &str,
    params: &[Value<'_>],
) -> Result<u64> {
    let mut statement = connection.prepare_cached(&in_own_words(statement))?;
    Ok(statement.execute(params_from_iter(params))? as u64)
}

pub(super) fn each(
    connection: &Connection,
    query: &str,
    params: &[Value<'_>],
    visit: &mut dyn FnMut(Row) -> Result<()>,
) -> Result<()> {
    let mut statement = connection.prepare_cached(&in_own_words(query))?;
    let names: Rc<[String]> = statement.column_names().map(str::to_owned).collect();
    let mut rows = statement.query(params_from_iter(params))?;
    while let Some(row) = rows.next()? {
        let cell = |index| match row.get_ref_unwrap(index) {
            ValueRef::Null => serde_json::Value::Null,
            ValueRef::Integer(number) => number.into(),
            ValueRef::Real(number) => number.into(),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
        };
        visit(Row {
            names: names.clone(),
            cells: (0..names.len()).map(cell).collect(),
        })?;
    }
    Ok(())
}

pub(super) fn transaction<T>(
    connection: &Connection,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
    let outcome = work()?;
    transaction.commit()?;
    Ok(outcome)
}
