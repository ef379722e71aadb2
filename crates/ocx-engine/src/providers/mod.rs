//! Everything about reaching providers: connections, credentials, model lists, health and prices.

pub(crate) mod accounts;
mod all;
pub(crate) mod credentials;
mod discovery;
pub mod health;
mod key_commands;
mod listings;
pub(crate) mod payload;
pub(crate) mod permits;
pub(crate) mod prices;
pub mod quotas;
pub(crate) mod search_services;
pub(crate) mod secrets;
pub(crate) mod upstream;

pub use self::all::Providers;
pub use self::discovery::{Discovery, Freshness};
pub use self::upstream::{loopback_client, transport_failure};
