//! The only code that touches a user's project: snapshots, diffs, undo and agents' own folders.
//!
//! A folder is scanned before an agent's calls reach its client, and again when their results come
//! back. What differs between two scans belongs to the calls that were open in between, and to
//! nobody if there were none. Contents are kept in ocx's own database, so the user's repository is
//! never written to, and nothing that it names is run.
//!
//! Every function here blocks.

mod attribution;
mod deltas;
mod diff;
mod error;
mod folder;
mod git;
mod merge;
mod own_folder;
mod own_merge;
mod patch;
mod path_rules;
mod place;
pub mod processes;
mod prune;
mod recording;
mod repository;
mod scan;
mod snapshots;
mod store;
mod undo;
mod version;
mod walk;
mod write;

pub use self::attribution::{Edit, Reach};
pub use self::diff::{Diff, Summary};
pub use self::error::{Error, Result};
pub use self::own_folder::OwnFolder;
pub use self::patch::{ChangeKind, FileChange, lines_by_file};
pub use self::place::Place;
pub use self::recording::{Call, CallEnd, ReturnedCall, Site, TouchedFile, Visitor};
pub use self::snapshots::Snapshots;
pub use self::store::calls::RecordedCall;
pub use self::store::changes::Selection;
pub use self::version::{Cause, SkippedFile};
pub use self::write::{WriteOptions, WriteReport};
