//! The dashboard. Pages are rendered here and only display; their forms send JSON to the management
//! API.

mod agent;
mod agents;
mod chart;
mod members;
mod models;
mod overview;
mod providers;
mod requests;
mod routes;
mod settings;
mod subagents;
mod usage;
mod view;

pub use self::routes::{problem_page, router, sign_in_page};
