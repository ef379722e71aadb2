//! Translation between the protocol that a client speaks and the providers' dialects. No I/O
//! happens here.

pub mod activity;
pub mod caps;
mod ciphertext;
pub mod classify;
pub mod client;
pub mod collaboration;
mod conversation;
pub mod dialect;
pub mod envelope;
pub mod event;
pub mod failure;
pub mod identity;
mod ids;
pub mod image;
pub mod item;
pub mod json;
mod markup;
pub mod moves;
pub mod protocol;
pub mod relay;
pub mod reply;
pub mod rollout;
pub mod sampling;
mod scan;
pub mod search;
pub mod size;
pub mod spawn;
pub mod sse;
pub mod tools;
pub mod turn;
pub mod waiting;

pub use ids::{digest, mint};
