//! The commands that read or move what ocx has recorded.

pub mod debug;
pub mod ledger;
pub mod logs;
pub mod sessions;
pub mod usage;
