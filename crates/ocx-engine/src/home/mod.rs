//! ocx's folder and Codex's: their files, and the snapshot that is built from them.

pub mod environment;
pub(crate) mod learned;
pub mod paths;
mod projects;
pub mod runs;
pub mod runtime;
mod state;

pub use self::projects::Placement;
pub use self::state::{Home, State};
pub(crate) use self::state::{config_text, detects, in_config};
