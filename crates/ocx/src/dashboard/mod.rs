//! The dashboard. Pages are rendered here and only display; their forms send JSON to the management
//! API.

mod chart;
mod diff;
mod pages;
mod routes;
mod view;

pub use self::routes::{problem_page, router, sign_in_page};
