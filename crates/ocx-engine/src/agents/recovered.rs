//! Tasks that were recovered from their ciphertext. They are held only here, and only while their
//! child works.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, Shared};
use lru::LruCache;
use parking_lot::Mutex;

/// A child that has made no request for this long is taken to have ended.
const IDLE_LIFETIME: Duration = Duration::from_secs(1800);

/// A recovery that is under way or done, which any number of requests can wait for.
pub type Recovery = Shared<BoxFuture<'static, Option<Arc<str>>>>;

/// Recoveries by a digest of account, thread and ciphertext.
pub struct Cache(Mutex<LruCache<String, (Instant, Recovery)>>);

impl Default for Cache {
    fn default() -> Self {
        Self(Mutex::new(LruCache::unbounded()))
    }
}

impl Cache {
    pub fn get_or_start(
        &self,
        key: &str,
        start: impl FnOnce() -> Option<Recovery>,
    ) -> Option<Recovery> {
        let mut entries = self.0.lock();
        let recovery = entries
            .pop(key)
            .map(|(_, recovery)| recovery)
            .or_else(start)?;
        entries.put(key.to_owned(), (Instant::now(), recovery.clone()));
        Some(recovery)
    }

    pub fn forget(&self, key: &str) {
        self.0.lock().pop(key);
    }

    pub fn expire(&self, keep: usize) {
        let mut entries = self.0.lock();
        while entries.len() > keep
            || entries
                .peek_lru()
                .is_some_and(|(_, (used, _))| used.elapsed() > IDLE_LIFETIME)
        {
            entries.pop_lru();
        }
    }
}
