//! Responses servers.

pub mod request;
pub mod stream;
