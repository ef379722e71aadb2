//! The ledger's queries.

mod detail;
mod locate;
mod log;
mod poller;
mod search;
mod sessions;
mod state;
mod stats;
mod tree;
mod usage;
mod waste;

pub use self::log::{RequestFilter, Requests};
pub use self::poller::Poller;
pub use self::search::FoundAgent;
pub use self::sessions::{RunUsage, SessionOrder};
pub use self::stats::{Stats, StatsQuery, TaskStats};
pub use self::usage::{Grouping, UsageOrder, UsageQuery, UsageRow};
pub use self::waste::{Waste, WasteRow};
