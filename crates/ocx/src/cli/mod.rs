//! The command line. Each command is a thin call into the control layer.

mod agents;
mod client;
mod commands;
mod launcher;
mod process;
mod providers;
mod records;
mod setup;
mod team;
mod terminal;
mod tour;

pub use self::commands::run;
pub use self::terminal::output::{exit_code, note};
