//! Tells a request that is running from one whose process has died. Each writer holds a file lock
//! while it lives.

use std::fs::File;
use std::path::{Path, PathBuf};

use ocx_codex::files;

use super::records::{AttemptOutcome, Outcome, Status};
use super::sql::{Database, Result, params};
use super::{rows, totals};

const CUT_SHORT: &str =
    "ocx ended while this request was running, so what its last round was billed is not known.";

/// Shows that this process is alive.
pub struct Lease {
    pub name: String,
    _lock: Option<File>,
}

fn folder(database: &Path) -> PathBuf {
    database.with_file_name("leases")
}

impl Lease {
    pub fn take(database: &Path) -> Self {
        let folder = folder(database);
        // Without this lock, another writer could clear the new file away before it is held.
        let _turn = files::lock(&database.with_file_name("leases.lock"));
        for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
            if !files::is_locked(&entry.path()) {
                let _ = std::fs::remove_file(entry.path());
            }
        }
        let name = ocx_wire::mint("lease");
        Self {
            _lock: files::lock(&folder.join(&name)).ok(),
            name,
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

/// Closes the requests of this machine's processes that are gone.
pub fn close_orphans(database: &Database, path: &Path) -> Result<()> {
    let running = "SELECT DISTINCT lease FROM requests WHERE lease IS NOT NULL";
    for lease in database.column::<String>(running, &[])? {
        if !files::is_locked(&folder(path).join(&lease)) {
            database.transaction(|| close_requests(database, &lease))?;
        }
    }
    Ok(())
}

/// Adds what a lease's requests are known to have been billed to the totals.
pub fn close_requests(database: &Database, lease: &str) -> Result<()> {
    for mut request in database.all(
        "SELECT * FROM requests WHERE lease = ?",
        params![lease],
        rows::request,
    )? {
        request.outcome = Outcome::Interrupted;
        request.error = Some(CUT_SHORT.to_owned());
        for attempt in request
            .attempts
            .iter_mut()
            .filter(|attempt| attempt.outcome == AttemptOutcome::Running)
        {
            attempt.outcome = AttemptOutcome::Interrupted;
            attempt.unpriced = true;
            request.unpriced = true;
        }
        rows::update(database, &request, None)?;
        totals::add(database, &request, Status::Failed)?;
    }
    Ok(())
}
