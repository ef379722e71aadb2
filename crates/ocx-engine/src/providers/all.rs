//! The parts that a request and a command both use to reach providers.

use std::sync::Arc;

use super::accounts::Accounts;
use super::discovery::Discovery;
use super::health::Health;
use super::permits::Permits;
use super::upstream::Clients;
use crate::home::Home;

/// What this process knows of its providers, and how it reaches them.
pub struct Providers {
    pub health: Health,
    pub(crate) quotas: super::quotas::Quotas,
    pub discovery: Arc<Discovery>,
    pub(crate) accounts: Arc<Accounts>,
    pub http: Arc<Clients>,
    pub(crate) permits: Permits,
}

impl Providers {
    pub fn new(home: &Arc<Home>) -> Arc<Self> {
        let http = Arc::new(Clients::default());
        let providers = Arc::new(Self {
            health: Health::default(),
            quotas: super::quotas::Quotas::new(home.paths.quotas()),
            discovery: Arc::new(Discovery::new(home.clone(), http.clone())),
            accounts: Arc::new(Accounts::new(home.clone(), http.clone())),
            permits: Permits::default(),
            http,
        });
        // A provider whose address or key was changed loses its cooldowns and its listing failure.
        let edited = Arc::downgrade(&providers);
        home.on_provider_edit(move |name| {
            if let Some(providers) = edited.upgrade() {
                providers.health.reset(name);
                providers.discovery.forget(name);
            }
        });
        providers
    }
}
