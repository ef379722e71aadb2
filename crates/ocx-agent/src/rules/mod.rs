//! One file for each rule. A rule reads state and a turn, and changes neither.

pub mod backoff;
pub mod budget;
pub mod cache;
pub mod check;
pub mod conflicts;
pub(crate) mod loops;
pub mod model_lists;
pub mod models;
pub mod notes;
pub(crate) mod progress;
pub mod prompts;
mod rescue;
pub mod stop;
pub mod tools;
pub(crate) mod waits;
pub mod workspace;
