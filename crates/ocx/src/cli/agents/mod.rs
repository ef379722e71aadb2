//! The commands about sub-agents.

pub mod agent;
mod budget;
mod changes;
pub mod effort;
mod explain;
pub mod project;
mod role;
mod sidecar;
mod stats;
mod steering;
mod teams;
pub mod tree;
pub mod v2;
