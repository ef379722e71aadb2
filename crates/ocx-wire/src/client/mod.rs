//! The protocols that clients speak. Each parses a request into a turn, and writes events for its
//! reply.

pub mod responses;
