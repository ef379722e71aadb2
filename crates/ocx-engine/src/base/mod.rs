//! What every part of the engine needs.

mod error;
mod system;
mod weight;

pub use self::error::{Error, Result};
pub(crate) use self::system::lru;
pub use self::system::{blocking, is_out_of_descriptors, now_ms, offload, variable};
pub use self::weight::{SLOW_BYTES, is_slow_json};
