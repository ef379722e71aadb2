//! Codex's own files, and the reversible edits that ocx makes to them. Nothing here is
//! asynchronous.

pub mod binary;
pub mod complaints;
pub mod daemon;
pub mod document;
mod error;
pub mod files;
pub mod home;
pub mod journal;
pub mod model_keys;
pub mod project;
pub mod roles;
pub mod setting;
pub mod teams;
pub mod threads;
pub mod wiring;

pub use self::error::{Advice, Error, Result};
