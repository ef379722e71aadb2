//! Finds a client's session file, and reads it in bounded memory.

use std::io::{BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use ocx_codex::home::CodexHome;
use ocx_codex::threads::ThreadFile;
use ocx_wire::json::Object;

use super::entry::{Entry, EntryKind};
use super::{claude_code, codex};
use crate::base::{Error, Result};

const MAX_LINE_BYTES: u64 = 64 << 20;

/// The file in which a client keeps one agent's history.
pub enum SessionFile {
    Codex(ThreadFile),
    ClaudeCode {
        path: PathBuf,
        session_folder: PathBuf,
    },
}

impl SessionFile {
    pub fn of_codex(home: &CodexHome, thread: &str) -> Option<Self> {
        ocx_codex::threads::all(home)
            .into_iter()
            .find(|file| file.id == thread)
            .map(Self::Codex)
    }

    pub fn of_claude_code(home: &Path, session: &str, thread: &str) -> Option<Self> {
        // A client chooses its ids, which must not lead to other files.
        if !session
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-')
        {
            return None;
        }
        let child = format!("agent-{thread}");
        std::fs::read_dir(home.join("projects"))
            .ok()?
            .flatten()
            .find_map(|project| {
                let session_folder = project.path().join(session);
                let path = if thread == session {
                    Some(session_folder.with_extension("jsonl")).filter(|path| path.is_file())?
                } else {
                    let files = ocx_codex::files::under(&session_folder.join("subagents"), "jsonl");
                    files
                        .into_iter()
                        .find(|path| path.file_stem().is_some_and(|stem| *stem == *child))?
                };
                Some(Self::ClaudeCode {
                    path,
                    session_folder,
                })
            })
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Codex(file) => &file.path,
            Self::ClaudeCode { path, .. } => path,
        }
    }

    /// Gives each entry to `visit`, until that breaks off. A line that cannot be read becomes a notice.
    pub fn read(&self, mut visit: impl FnMut(Entry) -> ControlFlow<()>) -> Result<()> {
        let failed =
            |error| Error::Failed(format!("{} cannot be read: {error}", self.path().display()));
        let source = match self {
            Self::Codex(file) => file.open(),
            Self::ClaudeCode { path, .. } => {
                std::fs::File::open(path).map(|file| Box::new(file) as Box<dyn Read>)
            }
        };
        let mut lines = BufReader::with_capacity(1 << 16, source.map_err(failed)?);
        let (mut line, mut entries, mut reader) =
            (Vec::new(), Vec::new(), codex::Reader::default());
        for number in 1.. {
            line.clear();
            let length = lines
                .by_ref()
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut line)
                .map_err(failed)?;
            if length == 0 {
                break;
            }
            let text = String::from_utf8_lossy(&line);
            let text = text.trim_start_matches('\u{feff}').trim();
            match (Object::parse(text), self) {
                (Some(record), Self::Codex(_)) => reader.read(&record, &mut entries),
                (Some(record), Self::ClaudeCode { session_folder, .. }) => {
                    claude_code::read(&record, session_folder, &mut entries)
                }
                (None, _) if text.is_empty() => {}
                (None, _) => {
                    let cause = if length as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
                        lines.skip_until(b'\n').map_err(failed)?;
                        "is longer than 64 MiB"
                    } else {
                        "is damaged, or not yet written to its end"
                    };
                    entries.push(Entry::new(
                        EntryKind::Notice,
                        format!("Line {number} of the session file {cause}, and is left out."),
                    ));
                }
            }
            if entries.drain(..).try_for_each(&mut visit).is_break() {
                break;
            }
        }
        Ok(())
    }
}
