//! Tells a request that is running from one whose process has died. A running request's row names
//! its writer's lease.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use ocx_codex::files;

use super::{requests, totals};
use crate::ledger::records::{AttemptOutcome, Outcome, Request, Status};
use crate::ledger::spool;
use crate::ledger::sql::{Database, Result, params};

const PROCESS_ENDED: &str =
    "ocx ended while this request was running, so what its last round was billed is not known.";
const END_LOST: &str = "The end of this request could not be recorded, so its outcome and what \
                        its last round was billed are not known.";

/// A locked file, which shows other processes that this writer is alive.
pub struct Lease {
    _lock: Option<File>,
}

fn folder(database: &Path) -> PathBuf {
    database.with_file_name("leases")
}

impl Lease {
    pub fn take(database: &Path, name: &str) -> Self {
        let folder = folder(database);
        // Without this lock, another writer could clear the new file away before it is held.
        let _turn = files::lock(&database.with_file_name("leases.lock"));
        for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
            if !files::is_locked(&entry.path()) {
                let _ = std::fs::remove_file(entry.path());
            }
        }
        Self {
            _lock: files::lock(&folder.join(name)).ok(),
        }
    }
}

/// Whether a process that is alive has written to this file.
pub fn has_writer(path: &Path) -> bool {
    let mut leases = std::fs::read_dir(folder(path))
        .into_iter()
        .flatten()
        .flatten();
    leases.any(|lease| files::is_locked(&lease.path()))
}

/// Whether a writer is gone, and has left no record that is still to be written.
fn has_ended(path: &Path, lease: &str) -> bool {
    !files::is_locked(&folder(path).join(lease)) && !spool::holds_records_of(path, lease)
}

/// Stores the number of a writer's last record in SQLite. Returns the number that was stored before.
pub fn advance(database: &Database, lease: &str, last: i64) -> Result<i64> {
    let query = "SELECT written FROM writers WHERE lease = $1";
    let stored = database.column(query, params![lease])?.pop().unwrap_or(0);
    if last > stored {
        let upsert =
            "INSERT INTO writers VALUES ($1, $2) ON CONFLICT (lease) DO UPDATE SET written = $2";
        database.run(upsert, params![lease, last])?;
    }
    Ok(stored)
}

/// Deletes the numbers that no record will be held against again.
pub fn forget_ended(database: &Database, path: &Path) -> Result<()> {
    for lease in database.column::<String>("SELECT lease FROM writers", &[])? {
        if has_ended(path, &lease) {
            database.run("DELETE FROM writers WHERE lease = $1", params![lease])?;
        }
    }
    Ok(())
}

/// The ids of a writer's requests whose rows say that they are running.
pub fn running_ids(database: &Database, lease: &str) -> Result<HashSet<String>> {
    let query = "SELECT request_id FROM requests WHERE lease = $1 AND request_id IS NOT NULL";
    Ok(HashSet::from_iter(database.column(query, params![lease])?))
}

/// Closes the requests of this machine's processes that are gone.
pub fn close_orphans(database: &Database, path: &Path) -> Result<()> {
    let running = "SELECT DISTINCT lease FROM requests WHERE lease IS NOT NULL";
    for lease in database.column::<String>(running, &[])? {
        if has_ended(path, &lease) {
            database.transaction(|| close_requests(database, &lease))?;
        }
    }
    Ok(())
}

/// Closes the running requests of a writer that has died.
pub fn close_requests(database: &Database, lease: &str) -> Result<()> {
    let running = "SELECT * FROM requests WHERE lease = $1";
    for request in database.all(running, params![lease], requests::from_row)? {
        interrupt(database, request, PROCESS_ENDED)?;
    }
    Ok(())
}

/// Closes a finished request whose last record was lost, if its row is still running.
pub fn close_unrecorded(database: &Database, request_id: &str) -> Result<()> {
    let running = "SELECT * FROM requests WHERE request_id = $1 AND lease IS NOT NULL";
    match database.one(running, params![request_id], requests::from_row)? {
        Some(request) => interrupt(database, request, END_LOST),
        None => Ok(()),
    }
}

/// Ends a request's row, and adds what it is known to have been billed to the totals.
fn interrupt(database: &Database, mut request: Request, cause: &str) -> Result<()> {
    request.outcome = Outcome::Interrupted;
    request.error = Some(cause.to_owned());
    for attempt in &mut request.attempts {
        if attempt.outcome == AttemptOutcome::Running {
            attempt.outcome = AttemptOutcome::Interrupted;
            attempt.unpriced = true;
            request.unpriced = true;
        }
    }
    requests::update(database, &request, None)?;
    totals::add(database, &request, Some(Status::Failed))
}
