//! Codex's own files, and the reversible edits that ocx makes to them. Nothing here is asynchronous.

pub mod binary;
pub mod document;
pub mod files;
pub mod home;
pub mod journal;
pub mod project;
pub mod roles;
pub mod teams;
pub mod wiring;

use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    /// What was asked for would overwrite or break something.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    pub fn file(path: &Path, cause: impl ToString) -> Self {
        Self::File { path: path.to_owned(), cause: cause.to_string() }
    }
}

pub type Result<T> = std::result::Result<T, Error>;
