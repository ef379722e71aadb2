//! A connection to either database.

use serde::de::DeserializeOwned;

use super::error::Result;
use super::value::{Row, Value};
use super::{postgres, sqlite};

/// One connection, which one thread uses at a time.
pub enum Database {
    Sqlite(rusqlite::Connection),
    Postgres(postgres::Connection),
}

impl Database {
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    /// Returns the number of rows that were changed.
    pub fn execute(&self, statement: &str, params: &[Value<'_>]) -> Result<u64> {
        match self {
            Self::Sqlite(connection) => sqlite::execute(connection, statement, params),
            Self::Postgres(connection) => connection.execute(statement, params),
        }
    }

    /// For a statement of a transaction whose answer is not needed. A failure may show only later.
    pub fn run(&self, statement: &str, params: &[Value<'_>]) -> Result<()> {
        match self {
            Self::Sqlite(_) => self.execute(statement, params).map(drop),
            Self::Postgres(connection) => connection.enqueue(statement, params),
        }
    }

    pub fn each(
        &self,
        query: &str,
        params: &[Value<'_>],
        visit: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Sqlite(connection) => sqlite::each(connection, query, params, visit),
            Self::Postgres(connection) => connection.each(query, params, visit),
        }
    }

    pub fn all<T>(
        &self,
        query: &str,
        params: &[Value<'_>],
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.each(query, params, &mut |row| {
            read(&row).map(|one| found.push(one))
        })?;
        Ok(found)
    }

    /// For a query that gives at most one row.
    pub fn one<T>(
        &self,
        query: &str,
        params: &[Value<'_>],
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(query, params, read)?.pop())
    }

    /// The first column of each row.
    pub fn column<T: DeserializeOwned>(&self, query: &str, params: &[Value<'_>]) -> Result<Vec<T>> {
        self.all(query, params, |row| row.at(0))
    }

    /// Runs `work` as the only writer, all or nothing.
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        match self {
            Self::Sqlite(connection) => sqlite::transaction(connection, work),
            Self::Postgres(connection) => connection.transaction(work),
        }
    }

    /// Holds SQLite to an index that it would not choose.
    pub fn indexed_by(&self, index: &str) -> String {
        if self.is_shared() {
            String::new()
        } else {
            format!("INDEXED BY {index}")
        }
    }
}
