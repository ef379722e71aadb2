//! What happens to a request before any provider is called, in this order.

mod admit;
mod brief;
mod decide;
mod folder;
mod parse;
mod place;
mod plan;
mod prices;

pub use self::admit::{Admitted, admit, identify};
pub use self::brief::{Briefing, brief};
pub use self::decide::{amend, decide};
pub use self::folder::enter_folder;
pub use self::parse::parse;
pub use self::place::{named_run, place, run_settings};
pub use self::plan::{chosen_model, give_up_rescue, plan, settle_phase, side_model};
