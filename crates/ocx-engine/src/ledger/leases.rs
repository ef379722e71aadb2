//! Tells a request that is running from one whose process has died. Each writer holds a file lock
//! while it lives.

use std::fs::File;
use std::path::{Path, PathBuf};

use ocx_codex::files;
use rusqlite::{Connection, TransactionBehavior};

use super::records::{AttemptOutcome, Outcome, Status};
use super::rows;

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

/// Closes the requests of processes that are gone, and adds what they are known to have been billed
/// to the totals.
pub fn close_orphans(database: &mut Connection, path: &Path) -> rusqlite::Result<()> {
    let running = "SELECT DISTINCT lease FROM requests WHERE lease IS NOT NULL";
    let mut leases: Vec<String> = database
        .prepare(running)?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    leases.retain(|lease| !files::is_locked(&folder(path).join(lease)));
    for lease in leases {
        let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let orphans: Vec<_> = transaction
            .prepare("SELECT * FROM requests WHERE lease = ?")?
            .query_map([lease], rows::request)?
            .collect::<Result<_, _>>()?;
        for mut request in orphans {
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
            rows::save(&transaction, Some(request.id), &request, None)?;
            rows::add_to_totals(&transaction, &request, Status::Failed)?;
        }
        transaction.commit()?;
    }
    Ok(())
}
