//! The rules of ocx: configuration, catalog, routing and delegation. No I/O happens here.

pub mod catalog;
pub mod config;
mod delegation;
mod document;
pub mod effort;
mod models;
mod names;
pub mod plan;
mod providers;
pub mod quirks;
mod routing;

pub use self::catalog::offer;
pub use self::delegation::{guidance, spawn};
pub use self::document::{config_warnings, import, load, secrets};
pub use self::models::{facts, listing, model, ollama};
pub use self::names::{fits, nearest};
pub use self::providers::{clouds, presets, provider, quotas};
pub use self::routing::{route, snapshot, stand_in};
