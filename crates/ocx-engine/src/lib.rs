//! The running part of ocx: the request path, discovery, the ledger and the control layer.

mod accounts;
mod agents;
pub mod control;
mod credentials;
mod discovery;
pub mod gateway;
pub mod health;
mod learned;
pub mod ledger;
mod metrics;
pub mod paths;
mod prices;
pub mod runtime;
pub mod state;
mod upstream;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ocx_codex::home::CodexHome;

pub use crate::credentials::variable;
pub use crate::discovery::Freshness;
use crate::paths::Paths;
pub use crate::upstream::loopback_client;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller gave a wrong value.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Failed(String),
}

impl From<ocx_codex::Error> for Error {
    fn from(error: ocx_codex::Error) -> Self {
        match error {
            ocx_codex::Error::Refused(cause) => Error::Invalid(cause),
            other => Error::Failed(other.to_string()),
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

pub struct Engine {
    pub paths: Paths,
    pub codex_home: CodexHome,
    pub health: health::Health,
    pub ledger: ledger::Ledger,
    pub metrics: metrics::Metrics,
    /// Set when a shutdown has waited long enough. Open streams then end with a failure that Codex retries.
    pub closing: AtomicBool,
    states: state::States,
    learned: learned::Store,
    discovery: discovery::Discovery,
    http: upstream::Clients,
    agents: agents::Agents,
    accounts: accounts::Accounts,
    recovered: gateway::recovery::Cache,
}

impl Engine {
    /// Fails on a bad config. Nothing here touches the network.
    pub fn open(paths: Paths, codex_home: CodexHome) -> Result<Arc<Self>> {
        let learned = learned::Store::new(&paths);
        Ok(Arc::new(Self {
            states: state::States::open(&paths, &codex_home, &learned)?,
            ledger: ledger::Ledger::new(paths.ledger()),
            accounts: accounts::Accounts::new(&paths),
            health: Default::default(),
            metrics: Default::default(),
            closing: Default::default(),
            discovery: Default::default(),
            http: Default::default(),
            agents: Default::default(),
            recovered: Default::default(),
            learned,
            paths,
            codex_home,
        }))
    }
}

pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// Runs file or process work off the thread that serves requests.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Failed(error.to_string()))?
}

fn lru<K: std::hash::Hash + Eq, V>(capacity: usize) -> parking_lot::Mutex<lru::LruCache<K, V>> {
    // An unbounded cache starts empty, and keeps its small table when it is given a bound.
    let mut cache = lru::LruCache::unbounded();
    cache.resize(std::num::NonZeroUsize::MIN.saturating_add(capacity.saturating_sub(1)));
    parking_lot::Mutex::new(cache)
}
