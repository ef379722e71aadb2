//! The management API. One table of routes gives both the router and its OpenAPI description.

mod members;
mod openapi;
pub mod replies;
mod routes;
mod table;

pub use self::routes::router;
