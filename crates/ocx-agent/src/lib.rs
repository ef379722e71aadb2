//! The state of agents and sessions, and the rules that bound them. No I/O happens here.
//!
//! An [`Agent`] and a [`Session`] change only by [`State::apply`], so any process that folds the
//! same events has the same state. [`decide`] runs every rule on a request, and returns a
//! [`Verdict`] with the events that the caller must record.

mod agent;
mod anatomy;
mod check_state;
pub mod clients;
mod context;
mod decide;
mod event;
mod history;
pub mod introduction;
pub mod rules;
mod session;
mod spawn;
mod state;
mod step;
#[cfg(test)]
mod testing;
mod trail;
mod verdict;

pub use self::agent::{Agent, RETRY_WINDOW_MS, TaskSummary};
pub use self::anatomy::{Anatomy, mcp_server};
pub use self::check_state::{CheckEvent, CheckReport, CheckStatus, TaskChecks};
pub use self::context::{Context, Models, Peers};
pub use self::decide::decide;
pub use self::event::{
    AgentEvent, AssignedFolder, Note, Place, SessionEvent, StickyModel, TaskEnd,
};
pub use self::session::Session;
pub use self::spawn::Spawn;
pub use self::state::State;
pub use self::step::{CallOutcome, CallSummary, FinishedCall};
pub use self::verdict::{Effects, LastReport, Refusal, Repeat, Verdict, Warning, WarningKind};
