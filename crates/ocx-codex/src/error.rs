//! What can go wrong with Codex's files.

use std::fmt;
use std::path::{Path, PathBuf};

/// A file that could not be used, or a change that was not made.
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
        Self::File {
            path: path.to_owned(),
            cause: cause.to_string(),
        }
    }
}

/// The outcome of work on Codex's files.
pub type Result<T> = std::result::Result<T, Error>;

/// A problem with the setup, and what the user can do about it.
#[derive(Clone, Debug)]
pub struct Advice {
    pub problem: String,
    pub fix: String,
}

impl Advice {
    pub fn new(problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            problem: problem.into(),
            fix: fix.into(),
        }
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}. {}", self.problem, self.fix)
    }
}
