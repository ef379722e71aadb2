//! One way to query both databases.
//!
//! Statements are written once, in what SQLite and PostgreSQL share. Parameters are `?` or `?N`,
//! flags are 0 or 1, and `greatest` and `strpos` have PostgreSQL's names.

mod connection;
mod error;
pub mod postgres;
pub mod sqlite;
mod value;

pub use self::connection::Database;
pub use self::error::{Error, Result};
pub(super) use self::value::params;
pub use self::value::{Param, Row, Value};
