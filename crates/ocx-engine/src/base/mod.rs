//! What every part of the engine needs.

mod error;
mod system;

pub use self::error::{Error, Result};
pub(crate) use self::system::lru;
pub use self::system::{blocking, is_out_of_descriptors, now_ms, offload, variable};
