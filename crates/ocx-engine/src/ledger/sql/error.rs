//! Why a statement failed.

use rusqlite::ErrorCode;

/// None of these holds a password.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("{}", postgres_cause(.0))]
    Postgres(#[from] tokio_postgres::Error),
    #[error("no answer came in time")]
    Timeout,
    #[error("{0}")]
    Other(String),
}

/// The outcome of a statement.
pub type Result<T> = std::result::Result<T, Error>;

fn postgres_cause(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error} ({cause})"),
        (None, None) => error.to_string(),
    }
}

impl Error {
    /// Whether the SQLite file is beyond use.
    pub fn is_damage(&self) -> bool {
        let Self::Sqlite(error) = self else {
            return false;
        };
        matches!(
            error.sqlite_error_code(),
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt)
        )
    }

    /// Whether PostgreSQL refuses these values, and would again.
    pub fn is_about_values(&self) -> bool {
        // Bad data, a broken constraint, and a value past a limit.
        const CLASSES: [&str; 3] = ["22", "23", "54"];
        let Self::Postgres(error) = self else {
            return false;
        };
        error
            .code()
            .is_some_and(|state| CLASSES.iter().any(|class| state.code().starts_with(class)))
    }
}
