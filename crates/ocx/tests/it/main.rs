//! Tests of the built binary, against scripted providers and the real Codex.
#![allow(clippy::unwrap_used)]

mod accounts;
mod attachment;
mod billing;
mod busy;
mod catalog;
mod combos;
mod config;
mod connections;
mod control;
mod daily;
mod dashboard;
mod deployment;
mod diagnosis;
mod fallback;
mod faults;
mod guards;
mod guidance;
mod history;
mod hosted;
mod journeys;
mod launcher;
mod ledger;
mod limits;
mod local;
mod memory;
mod migrating;
mod misfits;
mod native;
mod native_journeys;
mod real_model;
mod released;
mod roles;
mod setup;
mod soak;
mod world;
