//! Google's `generateContent`.

pub mod request;
pub mod stream;
