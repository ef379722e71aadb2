//! What a session keeps over a restart of ocx.

use std::sync::Arc;

use rusqlite::{OptionalExtension, Row, Transaction, params};

use super::handle::Ledger;
use super::tree::Session;
use crate::base::{Result, now_ms};

/// The choices that were made for a session, which must not change under it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kept {
    /// The run of `ocx codex` that it last worked in.
    pub run: Option<String>,
    /// Whether guidance was on when the session began, and its v2 text once that was first needed.
    pub guided: Option<bool>,
    pub guidance: Option<Option<Arc<str>>>,
    pub account: Option<String>,
}

pub(super) fn save(
    transaction: &Transaction<'_>,
    id: &str,
    kept: &Kept,
) -> rusqlite::Result<usize> {
    let guidance = kept
        .guidance
        .as_ref()
        .map(|text| text.as_deref().unwrap_or_default());
    transaction
        .prepare_cached("REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?)")?
        .execute(params![
            id,
            kept.run,
            kept.guided,
            guidance,
            kept.account,
            now_ms()
        ])
}

impl Ledger {
    pub fn recall_session(&self, id: &str) -> Option<Kept> {
        self.recall(|database| {
            let read = |row: &Row<'_>| {
                let guidance: Option<String> = row.get("guidance")?;
                Ok(Kept {
                    run: row.get("run")?,
                    guided: row.get("guided")?,
                    guidance: guidance.map(|text| (!text.is_empty()).then(|| text.into())),
                    account: row.get("account")?,
                })
            };
            database
                .prepare_cached("SELECT * FROM sessions WHERE id = ?")?
                .query_row([id], read)
                .optional()
        })
    }

    /// The sessions of a run, newest first.
    pub fn sessions_of_run(&self, run: &str) -> Result<Vec<Session>> {
        let query = "SELECT id FROM sessions WHERE run = ? AND id IN (SELECT session FROM agents) \
                     ORDER BY updated_ms DESC";
        let ids: Vec<String> = self.read(|database| {
            database
                .prepare(query)?
                .query_map([run], |row| row.get(0))?
                .collect()
        })?;
        ids.iter().map(|id| self.session(id)).collect()
    }
}
