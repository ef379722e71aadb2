//! One run of a coding agent through the proxy, which leaves its files as they were.

mod arguments;
mod backend;
mod catalog;
pub mod claude;
mod claude_models;
mod claude_resume;
pub mod claude_settings;
pub mod codex;
mod codex_overrides;
mod codex_resume;
mod local_proxy;
mod process;
pub mod report;
mod resume;
mod run;
pub mod terms;
