//! The management API. One table of routes gives both the router and its OpenAPI description.

mod agents;
mod browser;
mod delegation;
mod lifecycle;
mod members;
mod openapi;
mod parameters;
mod projects;
mod providers;
pub mod replies;
mod routes;
mod table;

pub use self::routes::router;
