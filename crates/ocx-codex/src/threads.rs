//! Codex's thread files. ocx writes them only to free them of itself.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use crate::home::CodexHome;
use crate::wiring::{BUILT_IN_PROVIDER, PROVIDER_ID};
use crate::{Error, Result, files};

const ID_BYTES: usize = 36;
/// Codex may compress a thread that is not in use, and adds this to its file's name.
const COMPRESSED: &str = "zst";

/// One thread's record, with a line for each thing that happened.
pub struct ThreadFile {
    pub id: String,
    pub path: PathBuf,
}

/// Every thread, archived ones too.
pub fn all(home: &CodexHome) -> Vec<ThreadFile> {
    let paths = ["sessions", "archived_sessions"]
        .into_iter()
        .flat_map(|folder| {
            ["jsonl", COMPRESSED].map(|kind| files::under(&home.0.join(folder), kind))
        })
        .flatten();
    let read = |path: PathBuf| {
        let (stem, _) = path.file_name()?.to_str()?.rsplit_once(".jsonl")?;
        let file = ThreadFile {
            id: stem.get(stem.len().checked_sub(ID_BYTES)?..)?.to_owned(),
            path,
        };
        // Where a thread has both files, Codex reads the plain one.
        let is_superseded = file.is_compressed() && file.path.with_extension("").exists();
        (!is_superseded).then_some(file)
    };
    paths.filter_map(read).collect()
}

fn locks(home: &CodexHome) -> PathBuf {
    home.0.join("thread-writer-locks")
}

/// The file that Codex keeps locked while it has a thread open. None for an id that is not Codex's.
pub fn writer_lock(home: &CodexHome, id: &str) -> Option<PathBuf> {
    let is_uuid = id.len() == ID_BYTES && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    is_uuid.then(|| locks(home).join(format!("{id}.lock")))
}

/// Takes the lock that makes Codex wait before it opens a thread.
pub fn hold_writers(home: &CodexHome) -> Result<File> {
    files::lock(&locks(home).join(".coordination.lock"))
}

/// Whether any process has the file open, for older Codex versions that take no lock. Only Linux
/// shows this.
fn is_open_in_a_process(path: &Path) -> bool {
    let Ok(path) = path.canonicalize() else {
        return false;
    };
    let listed = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut descriptors =
        listed("/proc".into()).flat_map(|process| listed(process.path().join("fd")));
    descriptors
        .any(|descriptor| std::fs::read_link(descriptor.path()).is_ok_and(|open| open == path))
}

/// Names Codex's built-in provider wherever a thread file names ocx's. Codex indexes the file by
/// byte, so the longer name takes the room of the milliseconds in its record's time.
pub fn with_built_in_provider(file: &str) -> String {
    let rewrite = |line: &str| {
        let (start, rest) = line.split_once("Z\",")?;
        let seconds = start.strip_prefix("{\"timestamp\":\"")?.split_once('.')?.0;
        let key = if rest.contains("\"type\":\"session_meta\"") {
            "model_provider"
        } else if rest.contains("\"type\":\"thread_settings_applied\"") {
            "model_provider_id"
        } else {
            return None;
        };
        let (before, after) = rest.split_once(&format!("\"{key}\":\"{PROVIDER_ID}\""))?;
        let new =
            format!("{{\"timestamp\":\"{seconds}Z\",{before}\"{key}\":\"{BUILT_IN_PROVIDER}\"");
        let padding = " ".repeat(line.len().checked_sub(new.len() + after.len())?);
        Some(new + &padding + after)
    };
    file.split_inclusive('\n')
        .map(|line| rewrite(line).unwrap_or_else(|| line.to_owned()))
        .collect()
}

impl ThreadFile {
    fn is_compressed(&self) -> bool {
        self.path.extension().is_some_and(|own| own == COMPRESSED)
    }

    pub fn open(&self) -> std::io::Result<Box<dyn Read>> {
        let file = File::open(&self.path)?;
        Ok(if self.is_compressed() {
            Box::new(zstd::Decoder::new(file)?)
        } else {
            Box::new(file)
        })
    }

    /// A file that has gone is an error: Codex may have compressed it since it was listed.
    pub fn read(&self) -> Result<String> {
        self.open()
            .and_then(std::io::read_to_string)
            .map_err(|error| Error::file(&self.path, error))
    }

    /// The thread that this one was forked from. A fork reads the start of its history from there.
    pub fn base_id(&self) -> Option<String> {
        let first_line = BufReader::new(self.open().ok()?).lines().next()?.ok()?;
        let record: serde_json::Value = serde_json::from_str(&first_line).ok()?;
        record["payload"]["history_base"]["thread_id"]
            .as_str()
            .map(str::to_owned)
    }

    pub fn is_open(&self, home: &CodexHome) -> bool {
        files::is_locked(&locks(home).join(format!("{}.lock", self.id)))
            || is_open_in_a_process(&self.path)
    }

    /// Copies the file to a backup whose name ends in `label`, then writes `new`. Returns the
    /// backup.
    pub fn replace(&self, home: &CodexHome, new: &str, label: &str) -> Result<PathBuf> {
        let failed = |error| Error::file(&self.path, error);
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let backup = home
            .0
            .join("ocx-history-backups")
            .join(format!("{name}.{label}"));
        files::replace(&backup, &std::fs::read(&self.path).map_err(failed)?, false)?;
        let modified = self
            .path
            .metadata()
            .and_then(|file| file.modified())
            .map_err(failed)?;
        if self.is_compressed() {
            let packed = zstd::bulk::compress(new.as_bytes(), zstd::DEFAULT_COMPRESSION_LEVEL);
            files::replace(&self.path, &packed.map_err(failed)?, true)?;
        } else {
            files::write(&self.path, new)?;
        }
        // Codex sorts its lists of threads by modification time, so that time is put back.
        File::options()
            .write(true)
            .open(&self.path)
            .and_then(|file| file.set_modified(modified))
            .map_err(failed)?;
        Ok(backup)
    }
}
