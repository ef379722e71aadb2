//! Codex's database of threads. Codex takes a thread's provider and model from it on resuming.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags, Row};

use crate::home::CodexHome;
use crate::{Error, Result};

/// What Codex's database says of one thread.
pub struct IndexedThread {
    pub id: String,
    pub provider: String,
    pub model: Option<String>,
    pub folder: PathBuf,
    /// `cli`, `vscode` or `exec` for a thread that a user started.
    pub source: String,
    pub title: String,
    /// The name that the user gave it.
    pub name: Option<String>,
    pub is_archived: bool,
}

/// An open database.
pub struct ThreadIndex {
    path: PathBuf,
    connection: Connection,
}

/// The newest of the files `state_N.sqlite`. Codex raises the number when it starts anew.
fn newest(folder: &Path) -> Option<PathBuf> {
    let numbered = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let number = name.strip_prefix("state_")?.strip_suffix(".sqlite")?;
        Some((number.parse::<u32>().ok()?, entry.path()))
    };
    let files = std::fs::read_dir(folder).ok()?.flatten();
    files.filter_map(numbered).max().map(|(_, path)| path)
}

fn read_thread(row: &Row<'_>) -> rusqlite::Result<IndexedThread> {
    Ok(IndexedThread {
        id: row.get("id")?,
        provider: row.get("model_provider")?,
        model: row.get("model")?,
        folder: row.get::<_, String>("cwd")?.into(),
        source: row.get("source")?,
        title: row.get("title")?,
        name: row.get("name")?,
        is_archived: row.get("archived")?,
    })
}

impl ThreadIndex {
    /// None if Codex has made no database yet.
    pub fn open(home: &CodexHome) -> Result<Option<Self>> {
        let configured = home
            .config()
            .ok()
            .and_then(|config| Some(home.0.join(config.str("sqlite_home")?)));
        let folder = configured
            .or_else(|| std::env::var_os("CODEX_SQLITE_HOME").map(PathBuf::from))
            .unwrap_or_else(|| home.0.clone());
        let Some(path) = newest(&folder) else {
            return Ok(None);
        };
        let connection = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)
            .map_err(|error| Error::file(&path, error))?;
        Ok(Some(Self { path, connection }))
    }

    /// Every thread, the latest first.
    pub fn threads(&self) -> Result<Vec<IndexedThread>> {
        let query =
            "SELECT id, model_provider, model, cwd, source, title, name, archived FROM threads
            ORDER BY updated_at_ms DESC, id DESC";
        let read = || -> rusqlite::Result<_> {
            self.connection
                .prepare(query)?
                .query_map([], read_thread)?
                .collect()
        };
        read().map_err(|error| Error::file(&self.path, error))
    }

    /// The folder that a thread works in.
    pub fn folder(&self, thread: &str) -> Option<String> {
        self.connection
            .query_row("SELECT cwd FROM threads WHERE id = ?1", [thread], |row| {
                row.get(0)
            })
            .ok()
    }

    /// Gives a thread to `provider`, to resume on Codex's default model.
    pub fn reassign(&self, thread: &str, provider: &str) -> Result<()> {
        let update = "UPDATE threads SET model_provider = ?2, model = NULL, reasoning_effort = NULL WHERE id = ?1";
        self.connection
            .execute(update, [thread, provider])
            .map(drop)
            .map_err(|error| Error::file(&self.path, error))
    }
}
