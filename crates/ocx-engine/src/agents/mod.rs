//! What the proxy remembers about the agents that are at work.

mod loops;
mod memory;
mod meters;
mod orders;
pub mod recovered;
mod writes;

pub use self::loops::{Repetition, Trail};
pub use self::memory::{Agents, Session, Sticky, Thread, Toolbox};
pub use self::meters::Meters;
pub use self::orders::Orders;
pub use self::writes::{Writes, normalised};
