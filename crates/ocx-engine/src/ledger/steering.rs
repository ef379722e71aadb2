//! The user's orders to agents. A command writes them here, and every proxy of the home reads them.

use std::collections::HashSet;

use rusqlite::{Connection, Row, params};
use schemars::JsonSchema;
use serde::Serialize;

use super::handle::Ledger;
use crate::base::{Result, now_ms};

/// A message that ocx adds to an agent's history.
#[derive(Clone, Debug, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Note {
    #[serde(skip)]
    pub thread: String,
    /// A thread gets each id once.
    pub id: String,
    /// Otherwise it is ocx that speaks.
    pub from_user: bool,
    pub text: String,
    pub sent_ms: i64,
    /// Null while it waits for the agent's next request.
    pub delivered_ms: Option<i64>,
    /// Its position in the history, and the landmark of the item before it.
    #[serde(skip)]
    pub place: Option<(u32, String)>,
}

impl Note {
    pub fn new(thread: &str, id: String, from_user: bool, text: String) -> Self {
        Self {
            thread: thread.to_owned(),
            id,
            from_user,
            text,
            sent_ms: now_ms(),
            delivered_ms: None,
            place: None,
        }
    }
}

/// Every order that is in force.
#[derive(Default)]
pub struct Steering {
    pub halted: HashSet<String>,
    pub waiting_notes: Vec<Note>,
    /// The threads that have ever had a note.
    pub noted: HashSet<String>,
}

fn note(row: &Row<'_>) -> rusqlite::Result<Note> {
    let position: Option<u32> = row.get("position")?;
    Ok(Note {
        thread: row.get("thread")?,
        id: row.get("id")?,
        from_user: row.get("from_user")?,
        text: row.get("text")?,
        sent_ms: row.get("sent_ms")?,
        delivered_ms: row.get("delivered_ms")?,
        place: position.zip(row.get("landmark")?),
    })
}

pub(super) fn notes(database: &Connection, thread: &str) -> rusqlite::Result<Vec<Note>> {
    database
        .prepare(
            "SELECT * FROM notes WHERE thread = ? ORDER BY delivered_ms IS NULL, position, rowid",
        )?
        .query_map([thread], note)?
        .collect()
}

pub(super) fn save_note(database: &Connection, note: &Note) -> rusqlite::Result<usize> {
    let (position, landmark) = note.place.clone().unzip();
    database.execute(
        "REPLACE INTO notes VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            note.thread,
            note.id,
            note.from_user,
            note.text,
            note.sent_ms,
            note.delivered_ms,
            position,
            landmark
        ],
    )
}

impl Ledger {
    pub fn recall_steering(&self) -> Option<Steering> {
        self.recall(|database| {
            let threads = |query| {
                database
                    .prepare(query)?
                    .query_map([], |row| row.get(0))?
                    .collect::<rusqlite::Result<_>>()
            };
            Ok(Some(Steering {
                halted: threads("SELECT thread FROM agents WHERE halted")?,
                noted: threads("SELECT DISTINCT thread FROM notes")?,
                waiting_notes: database
                    .prepare("SELECT * FROM notes WHERE delivered_ms IS NULL ORDER BY rowid")?
                    .query_map([], note)?
                    .collect::<rusqlite::Result<_>>()?,
            }))
        })
    }

    pub fn recall_notes(&self, thread: &str) -> Vec<Note> {
        self.recall(|database| notes(database, thread).map(Some))
            .unwrap_or_default()
    }

    pub fn add_note(&self, note: &Note) -> Result<()> {
        self.change(|database| save_note(database, note).map(drop))
    }

    pub fn set_halted(&self, threads: &[&str], is_halted: bool) -> Result<()> {
        self.change(|database| {
            let mut update = database.prepare("UPDATE agents SET halted = ? WHERE thread = ?")?;
            threads
                .iter()
                .try_for_each(|thread| update.execute(params![is_halted, thread]).map(drop))
        })
    }
}
