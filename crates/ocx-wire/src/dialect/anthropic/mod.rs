//! Anthropic's Messages API.

pub mod request;
mod search;
pub mod stream;
