//! Translation, without any I/O.
#![allow(clippy::unwrap_used)]

mod errors;
mod lean;
mod markup;
mod recordings;
mod requests;
mod scanning;
mod sloppy;
mod streams;
mod support;
