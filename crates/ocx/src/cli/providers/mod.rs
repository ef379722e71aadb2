//! The commands about providers, keys, models and combos.

pub mod account;
pub mod combo;
pub mod models;
pub mod probe;
pub mod provider;
mod quirks;
mod quota;
