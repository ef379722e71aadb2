//! What the reader of an agent's answer is told when the agent could make no report of its own.

use std::sync::Arc;

use super::shared::Gateway;
use crate::agents::listed;
use crate::base::blocking;

/// A line that names the files which the agent has changed. Empty if none is known.
pub async fn changed_files_line(gateway: &Arc<Gateway>, thread: Option<String>) -> String {
    let Some(thread) = thread else {
        return String::new();
    };
    let gateway = gateway.clone();
    let paths = blocking(move || match gateway.snapshots.summary(&thread)? {
        Some(summary) if !summary.files.is_empty() => {
            Ok(summary.files.into_iter().map(|file| file.path).collect())
        }
        _ => gateway.ledger.patched_files(&thread),
    });
    match paths.await {
        Ok(paths) if paths.is_empty() => String::new(),
        Ok(paths) => format!(
            "\nThe files that it has changed: {}.",
            listed(paths.into_iter())
        ),
        Err(_) => "\nWhich files it has changed could not be read.".to_owned(),
    }
}
