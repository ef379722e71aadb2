//! What discovery found, shared through a cache file so that a restart or an outage keeps the last
//! good lists.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use ocx_codex::files;
use ocx_policy::facts::FactsById;
use ocx_policy::snapshot::Native;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::paths::Paths;

const VERSION: u32 = 1;

/// The models of one source, and when they were read.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Listing {
    /// The address that the listing was read from. A listing from another address is not used.
    pub source: String,
    pub fetched_ms: i64,
    pub models: FactsById,
}

/// The whole of the cache file.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DiscoveryCache {
    pub version: u32,
    pub listings: HashMap<String, Listing>,
    pub models_dev: HashMap<String, Listing>,
    /// The presets whose local server answered.
    pub local_servers: Vec<String>,
    /// The address of each that answered only at one of its preset's other addresses.
    pub local_urls: HashMap<String, String>,
    pub codex_fingerprint: String,
    pub codex_version: Option<String>,
    pub natives: Vec<Native>,
    /// A digest of the whole native catalog.
    pub natives_digest: String,
    /// The ETag of the account's live list, when the native catalog came from there.
    pub natives_etag: Option<String>,
    pub natives_fetched_ms: i64,
    /// For a login in the keyring, which only Codex can read: whether it is a ChatGPT login.
    pub keyring_login: Option<bool>,
    /// For each model whose provider refused its hosted search tool: when, and the provider's
    /// message.
    pub refused_search: HashMap<String, (i64, String)>,
    /// The models that have served lately, most requests first, while the picker is sorted so.
    pub most_used: Vec<String>,
}

/// A file's size and modification time, to detect a change. None when the file is missing.
pub type Stamp = Option<(u64, SystemTime)>;

pub fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().ok()?;
    Some((file.len(), file.modified().ok()?))
}

/// The cache file, and the copy of it that was last read.
pub struct CacheFile {
    path: PathBuf,
    held: Mutex<(Stamp, Arc<DiscoveryCache>)>,
}

impl CacheFile {
    pub fn new(paths: &Paths) -> Self {
        Self {
            path: paths.learned(),
            held: Mutex::default(),
        }
    }

    /// The cache, read again if another ocx process has written it. A damaged cache counts as
    /// empty.
    pub fn get(&self) -> Arc<DiscoveryCache> {
        let mut held = self.held.lock();
        let now = stamp(&self.path);
        if held.0 != now {
            let read = files::read(&self.path)
                .ok()
                .flatten()
                .and_then(|text| serde_json::from_str::<DiscoveryCache>(&text).ok());
            *held = (
                now,
                Arc::new(
                    read.filter(|learned| learned.version == VERSION)
                        .unwrap_or_default(),
                ),
            );
        }
        held.1.clone()
    }

    pub fn update(&self, change: impl FnOnce(&mut DiscoveryCache)) {
        let _lock = files::lock(&self.path.with_extension("lock"));
        let mut learned = DiscoveryCache {
            version: VERSION,
            ..(*self.get()).clone()
        };
        change(&mut learned);
        if let Err(error) = files::write(
            &self.path,
            &serde_json::to_string(&learned).unwrap_or_default(),
        ) {
            tracing::warn!("the model cache was not saved: {error}");
        }
        *self.held.lock() = (stamp(&self.path), Arc::new(learned));
    }
}
