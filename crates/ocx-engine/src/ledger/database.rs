//! The ledger's file: opening, migrating, and setting a damaged one aside.

use std::path::Path;
use std::time::Duration;

use ocx_codex::files;
use rusqlite::{Connection, ErrorCode};
use rusqlite_migration::{M, Migrations};

use crate::base::now_ms;

const MIGRATIONS: &[M<'static>] = &[
    M::up(include_str!("001-tables.sql")),
    M::up(include_str!("002-rounds.sql")),
    M::up(include_str!("003-sessions.sql")),
    M::up(include_str!("004-steps.sql")),
    M::up(include_str!("005-clients.sql")),
];

pub(super) fn open(path: &Path) -> Result<Connection, rusqlite_migration::Error> {
    // SQLite gives its side files the permissions of this one. Closing any handle would drop this
    // process's locks.
    if !path.exists() {
        drop(files::open_private(path));
    }
    let mut database = Connection::open(path)?;
    database.busy_timeout(Duration::from_secs(5))?;
    database.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -1024;",
    )?;
    let migrations = Migrations::from_slice(MIGRATIONS);
    // Another process may win the race to migrate a new file.
    migrations
        .to_latest(&mut database)
        .or_else(|_| migrations.to_latest(&mut database))?;
    Ok(database)
}

pub fn day_of(ms: i64) -> String {
    jiff::Timestamp::from_millisecond(ms)
        .map(|at| jiff::tz::TimeZone::system().to_datetime(at))
        .unwrap_or_default()
        .date()
        .to_string()
}

pub(super) fn is_damage(error: &rusqlite_migration::Error) -> bool {
    let rusqlite_migration::Error::RusqliteError { err, .. } = error else {
        return false;
    };
    matches!(
        err.sqlite_error_code(),
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt)
    )
}

pub(super) fn set_aside(path: &Path) -> String {
    let kept = path.with_extension(format!("damaged-{}", now_ms()));
    for suffix in ["", "-wal", "-shm"] {
        let with_suffix = |path: &Path| format!("{}{suffix}", path.display());
        let _ = std::fs::rename(with_suffix(path), with_suffix(&kept));
    }
    format!(
        "the ledger was damaged; it is kept as {}, and a new one was begun",
        kept.display()
    )
}
