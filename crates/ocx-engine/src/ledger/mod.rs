//! The account of every request and agent, in SQLite. A turn never waits for it and never fails
//! with it.

mod database;
mod handle;
mod leases;
mod messages;
mod metrics;
mod prune;
mod read;
mod records;
mod rows;
mod sessions;
mod tree;
mod trouble;
mod write;

pub use self::database::day_of;
pub use self::handle::Ledger;
pub use self::messages::{Introduction, Message, Naming};
pub use self::metrics::Metrics;
pub use self::read::{Grouping, RequestFilter, UsageQuery, UsageRow};
pub use self::records::{AttemptOutcome, AttemptRecord, Outcome, Request, Status, Tokens};
pub use self::sessions::Kept;
pub use self::tree::{Agent, Session, Totals};
