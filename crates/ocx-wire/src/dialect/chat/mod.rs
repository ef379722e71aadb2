//! Chat Completions.

mod calls;
pub mod request;
pub mod stream;
