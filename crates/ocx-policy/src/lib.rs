//! The rules of ocx: configuration, catalog, routing and delegation. No I/O happens here.

pub mod catalog;
pub mod clouds;
pub mod config;
pub mod effort;
pub mod facts;
mod families;
pub mod guidance;
pub mod import;
pub mod listing;
pub mod load;
pub mod misfits;
pub mod model;
mod names;
pub mod offer;
pub mod ollama;
pub mod plan;
pub mod presets;
pub mod provider;
pub mod route;
pub mod secrets;
pub mod snapshot;
pub mod spawn;
mod target;

pub use self::names::nearest;
