//! The account of every request and agent, in SQLite or PostgreSQL. A turn never waits for it
//! and never fails with it.

mod batch;
mod calendar;
mod detail;
mod handle;
mod leases;
mod masking;
mod members;
mod messages;
mod metrics;
mod news;
mod otlp;
mod place;
mod prune;
mod queue;
mod read;
mod records;
mod replicas;
mod reprice;
mod rows;
mod scope;
mod sessions;
mod spending;
mod sql;
mod steering;
mod steps;
mod store;
mod totals;
mod traces;
mod transfer;
mod tree;
mod trouble;
mod write;

pub use self::calendar::{day_of, periods_of};
pub use self::detail::AgentDetail;
pub use self::handle::{DatabaseStatus, Ledger};
pub use self::members::{Member, MemberView, Spending, TOKEN_PREFIX, fits, token_hash};
pub use self::messages::{Introduction, Message, Naming};
pub use self::metrics::Metrics;
pub use self::news::News;
pub use self::read::{Grouping, RequestFilter, UsageOrder, UsageQuery, UsageRow};
pub use self::records::{
    AttemptOutcome, AttemptRecord, HELPING_KINDS, Outcome, Request, Status, StepOutcome, Tokens,
    WarningKind,
};
pub use self::scope::scoped_id;
pub use self::sessions::Kept;
pub use self::spending::{Span, Spent};
pub use self::steering::{Note, Steering};
pub use self::steps::{Finished, Step, Warning, Work};
pub use self::traces::Traces;
pub use self::transfer::Moved;
pub use self::tree::{Agent, AgentState, Session, Totals};
