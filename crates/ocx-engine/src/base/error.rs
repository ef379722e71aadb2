//! Why a management operation failed.

/// A failure of ours. Each variant has its own HTTP status and exit code.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller gave a wrong value.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    /// The change would lose something, and is made only if the caller confirms it.
    #[error("{0}")]
    Unconfirmed(String),
    #[error("{0}")]
    Failed(String),
}

impl From<ocx_codex::Error> for Error {
    fn from(error: ocx_codex::Error) -> Self {
        match error {
            ocx_codex::Error::Refused(cause) => Error::Invalid(cause),
            other => Error::Failed(other.to_string()),
        }
    }
}

impl From<ocx_workspace::Error> for Error {
    fn from(error: ocx_workspace::Error) -> Self {
        match error {
            ocx_workspace::Error::NotCovered(cause) => Error::Conflict(cause),
            other => Error::Failed(other.to_string()),
        }
    }
}

/// The outcome of a management operation.
pub type Result<T> = std::result::Result<T, Error>;
