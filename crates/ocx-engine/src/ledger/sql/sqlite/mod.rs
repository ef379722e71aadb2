//! The ledger's file: opening, migrating, querying, and setting a damaged one aside.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use ocx_codex::files;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{CachedStatement, Connection, ToSql, Transaction, TransactionBehavior, ffi};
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
    M::up(include_str!("007-upgrade.sql")),
];

const LOCK_POLL: Duration = Duration::from_millis(2);

/// `patience` is how long a statement waits for a lock that another connection holds.
///
/// Only one connection at a time creates or migrates the file. SQLite would fail one of two at once,
/// without waiting, and the writer would take that for an outage or lose its batch.
pub fn open(path: &Path, patience: Duration) -> Result<Connection> {
    if path.exists() {
        let _shared = lock_setup(path, patience, File::try_lock_shared)?;
        let connection = connect(path, patience)?;
        if is_set_up(&connection)? {
            return Ok(connection);
        }
    }
    let _exclusive = lock_setup(path, patience, File::try_lock)?;
    // SQLite gives its side files the permissions of this one. Closing any handle would drop this
    // process's locks.
    if !path.exists() {
        drop(files::open_private(path));
    }
    let mut connection = connect(path, patience)?;
    connection.execute_batch("PRAGMA journal_mode = WAL")?;
    match Migrations::from_slice(MIGRATIONS).to_latest(&mut connection) {
        Ok(()) => Ok(connection),
        Err(rusqlite_migration::Error::RusqliteError { err, .. }) => Err(err.into()),
        Err(other) => Err(Error::Other(other.to_string())),
    }
}

/// `None` where no lock can be had, as in a read-only folder, whose ledger must still open.
fn lock_setup(
    path: &Path,
    patience: Duration,
    try_lock: fn(&File) -> std::result::Result<(), TryLockError>,
) -> Result<Option<File>> {
    let Ok(file) = files::open_private(&path.with_extension("lock")) else {
        return Ok(None);
    };
    let started = Instant::now();
    loop {
        match try_lock(&file) {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(_)) => return Ok(None),
            Err(TryLockError::WouldBlock) if started.elapsed() < patience => sleep(LOCK_POLL),
            Err(TryLockError::WouldBlock) => {
                let busy = ffi::Error::new(ffi::SQLITE_BUSY);
                let cause = "database is locked while it is set up".to_owned();
                return Err(rusqlite::Error::SqliteFailure(busy, Some(cause)).into());
            }
        }
    }
}

fn connect(path: &Path, patience: Duration) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(patience)?;
    add_functions(&connection)?;
    connection.set_prepared_statement_cache_capacity(32);
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -1024;")?;
    Ok(connection)
}

fn is_set_up(connection: &Connection) -> Result<bool> {
    let version: i64 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let mode: String = connection.pragma_query_value(None, "journal_mode", |row| row.get(0))?;
    Ok(version == MIGRATIONS.len() as i64 && mode == "wal")
}

/// Defines the functions of PostgreSQL that the ledger's statements use. SQLite's own `lower` knows
/// only ASCII.
fn add_functions(connection: &Connection) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    connection.create_scalar_function("greatest", 2, flags, |call| {
        Ok(call.get::<Option<i64>>(0)?.max(call.get(1)?))
    })?;
    connection.create_scalar_function("lower", 1, flags, |call| {
        Ok(call.get_raw(0).as_str_or_null()?.map(str::to_lowercase))
    })?;
    connection.create_scalar_function("strpos", 2, flags, |call| {
        let text = call.get_raw(0).as_str_or_null()?;
        let wanted = call.get_raw(1).as_str_or_null()?;
        Ok(text.zip(wanted).map(|(text, wanted)| {
            text.find(wanted)
                .map_or(0, |at| text[..at].chars().count() as i64 + 1)
        }))
    })
}

/// Renames the file with its side files, and returns its new path.
pub fn set_aside(path: &Path, why: &str) -> std::io::Result<PathBuf> {
    let renamed = path.with_extension(format!("{why}-{}", now_ms()));
    for suffix in ["-wal", "-shm"] {
        let with_suffix = |path: &Path| format!("{}{suffix}", path.display());
        let _ = std::fs::rename(with_suffix(path), with_suffix(&renamed));
    }
    std::fs::rename(path, &renamed).map(|()| renamed)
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

/// SQLite takes `$2` for a name and numbers names as they appear, so each is bound by its name.
fn bound<'c>(
    connection: &'c Connection,
    text: &str,
    params: &[Value<'_>],
) -> Result<CachedStatement<'c>> {
    let mut statement = connection.prepare_cached(text)?;
    for index in 1..=statement.parameter_count() {
        let name = statement.parameter_name(index).unwrap_or("?");
        let number = name[1..].parse::<usize>().ok();
        let value = number.and_then(|number| params.get(number.checked_sub(1)?));
        let value = value.ok_or_else(|| Error::Other(format!("there is no value for `{name}`")))?;
        statement.raw_bind_parameter(index, value)?;
    }
    Ok(statement)
}

pub(super) fn execute(
    connection: &Connection,
    statement: &str,
    params: &[Value<'_>],
) -> Result<u64> {
    Ok(bound(connection, statement, params)?.raw_execute()? as u64)
}

pub(super) fn each(
    connection: &Connection,
    query: &str,
    params: &[Value<'_>],
    visit: &mut dyn FnMut(Row) -> Result<()>,
) -> Result<()> {
    let mut statement = bound(connection, query, params)?;
    let names: Rc<[String]> = statement.column_names().map(str::to_owned).collect();
    let mut rows = statement.raw_query();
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

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn connections_that_open_a_new_file_at_once_all_succeed() {
        for _ in 0..20 {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("ledger.sqlite");
            let start = Barrier::new(6);
            std::thread::scope(|scope| {
                for _ in 0..6 {
                    scope.spawn(|| {
                        start.wait();
                        let connection = open(&path, Duration::from_secs(60)).unwrap();
                        assert!(is_set_up(&connection).unwrap());
                    });
                }
            });
        }
    }

    #[test]
    fn a_file_that_another_is_setting_up_counts_as_locked() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ledger.sqlite");
        let other = lock_setup(&path, Duration::ZERO, File::try_lock).unwrap();
        File::create(&path).unwrap();
        assert!(open(&path, Duration::ZERO).unwrap_err().is_locked());
        assert_eq!(path.metadata().unwrap().len(), 0);
        drop(other);
        open(&path, Duration::from_secs(60)).unwrap();
    }
}
