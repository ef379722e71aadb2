//! The command line. Each command is a thin call into the control layer.

mod account;
mod agent;

mod combo;
mod commands;
mod config;
mod debug;
mod effort;
mod history;
mod launcher;
mod lifecycle;
mod logs;
mod models;
mod open;
pub mod output;
mod probe;
mod provider;
mod proxy;
mod records;
mod role;
mod service;
mod setup;
mod sidecar;
mod status;
mod steering;
mod tree;
mod v2;
mod values;

pub use self::commands::{exit_code, run};
