//! One run of a coding agent through the proxy, with none of its files edited.

mod arguments;
mod backend;
mod catalog;
pub mod claude;
pub mod codex;
mod process;
mod run;
mod run_proxy;
