//! `maxConcurrentRequests`: a provider's slots, given out in the order in which they were asked
//! for.

use std::collections::HashMap;
use std::sync::Arc;

use ocx_policy::provider::Provider;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

/// Each limited provider's slots, beside the limit that they were made for.
#[derive(Default)]
pub struct Permits(Mutex<HashMap<String, (u32, Arc<Semaphore>)>>);

impl Permits {
    /// None for a provider without a limit. A changed limit holds for the requests that come after
    /// it.
    pub fn slots(&self, provider: &Provider) -> Option<Arc<Semaphore>> {
        let limit = provider.config.max_concurrent_requests?;
        let fresh = || (limit, Arc::new(Semaphore::new(limit as usize)));
        let mut all = self.0.lock();
        let own = all.entry(provider.name.clone()).or_insert_with(fresh);
        if own.0 != limit {
            *own = fresh();
        }
        Some(own.1.clone())
    }
}
