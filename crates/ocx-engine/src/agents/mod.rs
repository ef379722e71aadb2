//! This process's copy of what the ledger holds about agents: their state, what they have spent,
//! and the user's orders to them.

mod merges;
mod meters;
mod orders;
mod states;

pub use self::merges::{file_list, listed, merge_note};
pub use self::meters::Meters;
pub use self::orders::OrderCache;
pub use self::states::{Handle, States};
