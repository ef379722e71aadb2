//! The running part of ocx. Each folder imports only from those after it:
//! `control`, `gateway`, `agents`, `telemetry`, `ledger`, `providers`, `home`, `base`.

mod agents;
pub mod base;
pub mod control;
pub mod gateway;
pub mod home;
pub mod ledger;
pub mod providers;
pub mod telemetry;
pub mod transcripts;

pub use self::base::{
    Error, Result, SLOW_BYTES, blocking, is_slow_json, now_ms, offload, variable,
};
