//! Tools on their way to a provider, and calls on their way back.

pub(crate) mod arguments;
pub(crate) mod lean;
mod map;
pub(crate) mod offer;
mod patch;
pub(crate) mod schema;

pub(crate) use self::map::Function;
pub use self::map::ToolMap;
