//! The account of every request and agent, in SQLite or PostgreSQL. Records are written in the
//! background, and a failed write never fails a turn.
//!
//! Each module imports only from those after it: `manage`, `read`, `handle`, `write`, `store`,
//! `losses`, `tables`, `spool`, `scope`, `records`, `sql`.

mod handle;
mod losses;
mod manage;
mod read;
mod records;
mod scope;
mod spool;
mod sql;
mod store;
mod tables;
mod write;

pub use ocx_agent::rules::budget::{Scope, Spent};
pub use ocx_agent::{CheckReport, WarningKind};

pub use self::handle::{DatabaseStatus, Ledger, Unreadable};
pub use self::manage::Moved;
pub use self::read::{
    FoundAgent, Grouping, Poller, RequestFilter, Requests, RunUsage, SessionOrder, Stats,
    StatsQuery, TaskStats, UsageOrder, UsageQuery, UsageRow, Waste, WasteRow,
};
pub(crate) use self::records::spent_period;
pub use self::records::{
    Agent, AgentDetail, AgentState, AttemptOutcome, AttemptRecord, Changes, ENCRYPTED_TASK,
    Estimated, Introduction, Location, Member, MemberView, ModelShare, ModelSwitch, Naming,
    NotCovered, Note, Outcome, PriceSource, Progress, Rates, Request, Session, Spending, Status,
    Step, StepOutcome, TOKEN_PREFIX, Tokens, Totals, Warning, Work, day_of, folder_digest,
    periods_of, token_hash,
};
pub use self::scope::scoped_id;
pub use self::tables::events::StoredEvent;
pub use self::tables::masking::{masked_command, masked_whole};
pub use self::tables::orders::Orders;
pub use self::tables::steps::MAX_FILES;
pub use self::write::Message;
