//! The commands about sub-agents.

pub mod agent;
mod budget;
mod changes;
mod detail;
pub mod effort;
mod explain;
pub mod project;
mod role;
mod screen;
mod sidecar;
mod stats;
mod steering;
mod story;
mod teams;
pub mod tree;
pub mod v2;
