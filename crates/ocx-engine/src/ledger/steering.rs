//! The user's orders to agents. A command writes them here, and every proxy of the home reads them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::handle::Ledger;
use super::members::{self, Member};
use super::sql::{self, Database, Row, params};
use crate::base::{Result, now_ms};

/// A message that ocx adds to an agent's history.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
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
    /// By the hashes of their tokens.
    pub members: HashMap<String, Arc<Member>>,
}

fn note(row: &Row) -> sql::Result<Note> {
    let position: Option<u32> = row.get("position")?;
    Ok(Note {
        thread: row.get("thread")?,
        id: row.get("id")?,
        from_user: row.flag("from_user")?,
        text: row.get("text")?,
        sent_ms: row.get("sent_ms")?,
        delivered_ms: row.get("delivered_ms")?,
        place: position.zip(row.get("landmark")?),
    })
}

pub(super) fn notes(database: &Database, thread: &str) -> sql::Result<Vec<Note>> {
    let query =
        "SELECT * FROM notes WHERE thread = ? ORDER BY delivered_ms IS NULL, position, sent_ms";
    database.all(query, params![thread], note)
}

pub(super) fn save_note(database: &Database, note: &Note) -> sql::Result<()> {
    let upsert = "INSERT INTO notes VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (thread, id) DO UPDATE
        SET delivered_ms = ?6, position = ?7, landmark = ?8";
    let (position, landmark) = note.place.clone().unzip();
    database.run(
        upsert,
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

pub(super) fn version(database: &Database) -> sql::Result<i64> {
    if !database.is_shared() {
        return Ok(0);
    }
    Ok(database
        .column("SELECT version FROM orders", &[])?
        .pop()
        .unwrap_or_default())
}

pub(super) fn steering(database: &Database) -> sql::Result<Steering> {
    let threads = |query| database.column(query, &[]).map(HashSet::from_iter);

    let members = members::all(database)?.into_iter();
    Ok(Steering {
        halted: threads("SELECT thread FROM agents WHERE halted = 1")?,
        noted: threads("SELECT DISTINCT thread FROM notes")?,
        waiting_notes: database.all(
            "SELECT * FROM notes WHERE delivered_ms IS NULL ORDER BY sent_ms",
            &[],
            note,
        )?,
        members: members
            .map(|member| (member.token_hash.clone(), Arc::new(member)))
            .collect(),
    })
}

impl Ledger {
    pub fn recall_steering(&self) -> Option<Steering> {
        self.recall(|database| steering(database).map(Some))
    }

    pub fn recall_notes(&self, thread: &str) -> Vec<Note> {
        self.recall(|database| notes(database, thread).map(Some))
            .unwrap_or_default()
    }

    pub fn add_note(&self, note: &Note) -> Result<()> {
        let stored = Note {
            thread: self.scope.stored(&note.thread),
            ..note.clone()
        };
        self.change(|database| save_note(database, &stored))
    }

    pub fn set_halted(&self, threads: &[&str], is_halted: bool) -> Result<()> {
        let update = "UPDATE agents SET halted = ? WHERE thread = ?";
        self.change(|database| {
            threads.iter().try_for_each(|thread| {
                database.run(update, params![is_halted, self.scope.stored(thread)])
            })
        })
    }
}
