//! The types that the ledger stores and reports.

mod agent;
mod calendar;
mod changes;
mod estimated;
mod folder;
mod member;
mod note;
mod request;
mod states;
mod step;

pub use self::agent::{
    Agent, AgentDetail, AgentState, ENCRYPTED_TASK, Introduction, ModelShare, ModelSwitch, Naming,
    Session, Totals,
};
pub use self::calendar::{day_of, periods_of};
pub use self::changes::{Changes, NotCovered};
pub use self::estimated::Estimated;
pub use self::folder::{Location, folder_digest};
pub(crate) use self::member::spent_period;
pub use self::member::{Member, MemberView, Spending, TOKEN_PREFIX, token_hash};
pub use self::note::Note;
pub use self::request::{AttemptRecord, HELPER_KINDS, PriceSource, Rates, Request, Tokens};
pub use self::states::{AttemptOutcome, Outcome, Status, StepOutcome};
pub use self::step::{Progress, Step, Warning, Work};
