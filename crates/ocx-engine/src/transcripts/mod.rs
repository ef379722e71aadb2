//! Reads an agent's whole story from its client's own session file, one line at a time.

mod claude_code;
mod codex;
mod entry;
mod file;

pub use self::entry::{Entry, EntryKind};
pub(crate) use self::file::SessionFile;
