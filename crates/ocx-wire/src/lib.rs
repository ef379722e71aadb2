//! Translation between the Responses API that Codex speaks and the providers' dialects. No I/O happens here.

mod arguments;
pub mod caps;
pub mod classify;
pub mod collaboration;
mod conversation;
pub mod dialect;
pub mod emitter;
pub mod envelope;
pub mod event;
pub mod failure;
pub mod identity;
mod ids;
mod image;
pub mod item;
pub mod json;
pub mod relay;
pub mod reply;
mod scan;
mod schema;
pub mod spawn;
pub mod sse;
pub mod tools;
pub mod turn;

pub use ids::{digest, mint};
