//! What ocx has to say about an agent: warnings for its user, and notices for its model.

use std::sync::Arc;

use super::shared::Gateway;
use crate::ledger::{Message, Note, WarningKind};

const MAX_REMEMBERED: usize = 200;

impl Gateway {
    /// A thread gets one warning for each `key`.
    pub(super) fn warn(
        &self,
        thread: &str,
        kind: WarningKind,
        key: &str,
        message: impl FnOnce() -> String,
    ) {
        let is_new = self.agents.thread(Some(thread), |known| {
            let is_new =
                known.warned.len() < MAX_REMEMBERED && !known.warned.iter().any(|own| own == key);
            known.warned.extend(is_new.then(|| key.to_owned()));
            is_new
        });
        if is_new {
            tracing::info!(
                thread,
                kind = kind.as_str(),
                "an agent has a warning; see `ocx agent tree`"
            );
            self.ledger.send(Message::Warning {
                thread: thread.to_owned(),
                kind,
                message: message(),
            });
        }
    }

    /// The model reads this with its next request. A thread is told once for each `key`.
    pub(super) fn tell(&self, thread: &str, key: &str, text: impl FnOnce() -> String) {
        let id = ocx_wire::digest(key, 16);
        self.agents.thread(Some(thread), |known| {
            if known.notes.iter().all(|note| note.id != id) {
                known
                    .notes
                    .drain(..known.notes.len().saturating_sub(MAX_REMEMBERED));
                known
                    .notes
                    .push(Arc::new(Note::new(thread, id, false, text())));
            }
        });
    }

    /// What users and other agents call a thread.
    pub(super) fn name_of(&self, thread: &str) -> String {
        self.agents
            .thread(Some(thread), |known| known.name.clone())
            .unwrap_or_else(|| thread.to_owned())
    }
}
