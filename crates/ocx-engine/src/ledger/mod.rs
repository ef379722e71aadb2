//! The account of every request and agent, in SQLite. A turn never waits for it and never fails
//! with it.

mod database;
mod detail;
mod handle;
mod leases;
mod masking;
mod messages;
mod metrics;
mod prune;
mod read;
mod records;
mod reprice;
mod rows;
mod sessions;
mod spending;
mod steering;
mod steps;
mod tree;
mod trouble;
mod write;

pub use self::database::day_of;
pub use self::detail::AgentDetail;
pub use self::handle::Ledger;
pub use self::messages::{Introduction, Message, Naming};
pub use self::metrics::Metrics;
pub use self::read::{Grouping, RequestFilter, UsageOrder, UsageQuery, UsageRow};
pub use self::records::{
    AttemptOutcome, AttemptRecord, HELPING_KINDS, Outcome, Request, Status, StepOutcome, Tokens,
    WarningKind,
};
pub use self::sessions::Kept;
pub use self::spending::{Span, Spent};
pub use self::steering::{Note, Steering};
pub use self::steps::{Finished, Step, Warning, Work};
pub use self::tree::{Agent, AgentState, Session, Totals};
