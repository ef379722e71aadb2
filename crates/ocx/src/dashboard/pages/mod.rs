//! One module for each page, which gathers what its template shows.

pub mod agent;
pub mod agents;
pub mod guide;
pub mod members;
pub mod models;
pub mod overview;
pub mod projects;
pub mod providers;
pub mod request;
pub mod requests;
pub mod settings;
pub mod subagents;
pub mod usage;
