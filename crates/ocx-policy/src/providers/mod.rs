//! Providers: the known services, and one as a user has configured it.

pub mod clouds;
mod layers;
pub mod presets;
pub mod provider;
pub mod quotas;
