//! The protocols that clients speak. Each parses a request into a turn, and writes events for its
//! reply. A turn and a reply are held in the terms of Responses, so that one needs no more.

mod chat;
mod frontend;
mod lowering;
mod messages;
mod rendering;
pub mod responses;

pub use self::frontend::{assemble, error_body, parse, rendering};
pub use self::rendering::{Rendering, VERBATIM};
