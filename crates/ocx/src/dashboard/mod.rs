//! The dashboard. Pages are rendered here and only display; their forms send JSON to the management
//! API.

mod agents;
mod chart;
mod models;
mod overview;
mod providers;
mod requests;
mod routes;
mod subagents;
mod usage;
mod view;

pub use self::routes::{router, sign_in_page};
