//! What the proxy remembers about the agents that are at work.

mod memory;
pub mod recovered;

pub use self::memory::{Agents, Session, Spent, Sticky, Thread, Toolbox};
