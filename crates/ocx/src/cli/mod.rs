//! The command line. Each command is a thin call into the control layer.

mod account;
mod agent;
mod combo;
mod commands;
mod config;
mod connect;
mod debug;
mod effort;
mod history;
mod launcher;
mod ledger;
mod lifecycle;
mod logs;
mod member;
mod models;
mod open;
pub mod output;
mod probe;
mod provider;
mod proxy;
mod records;
mod remote;
mod role;
mod service;
mod setup;
mod sidecar;
mod source;
mod status;
mod steering;
mod tour;
mod tree;
mod v2;
mod values;

pub use self::commands::{exit_code, run};
