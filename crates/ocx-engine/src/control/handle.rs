//! The parts of one ocx, put together.

use std::sync::Arc;

use lru::LruCache;
use ocx_codex::home::CodexHome;
use parking_lot::Mutex;

use crate::base::Result;
use crate::gateway::Gateway;
use crate::home::paths::Paths;
use crate::home::{Home, State};
use crate::ledger::Ledger;
use crate::providers::Providers;

/// Manages one home. Each file of this folder adds the operations on one subject.
#[derive(Clone)]
pub struct Control {
    pub home: Arc<Home>,
    pub providers: Arc<Providers>,
    pub ledger: Arc<Ledger>,
    pub gateway: Arc<Gateway>,

    /// What Codex said of some role files, by a digest of them and of that Codex.
    pub(super) role_verdicts: Arc<Mutex<LruCache<String, Vec<Vec<ocx_codex::roles::Problem>>>>>,
}

impl Control {
    /// Fails on a bad config. Nothing here touches the network.
    pub fn open(paths: Paths, codex: CodexHome) -> Result<Self> {
        let ledger = Arc::new(Ledger::new(paths.ledger())?);
        let home = Home::open(paths, codex)?;
        let providers = Providers::new(&home);

        let gateway = Gateway::new(
            home.clone(),
            providers.clone(),
            Arc::default(),
            ledger.clone(),
        );
        Ok(Self {
            home,
            providers,
            ledger,
            gateway: Arc::new(gateway),
            role_verdicts: Arc::new(crate::base::lru(8)),
        })
    }

    /// The same, with only one member's agents and records in sight.
    pub fn of_member(&self, name: &str) -> Self {
        Self {
            ledger: Arc::new(self.ledger.of_member(name)),
            ..self.clone()
        }
    }

    pub fn state(&self) -> Arc<State> {
        self.home.state()
    }

    /// Changes whenever something that a page shows may have, whoever changed it.
    pub fn version(&self) -> String {
        let state = self.state();
        let files = [
            self.home.paths.orders_mark(),
            self.home.paths.journal(),
            self.home.codex.config_path(),
            self.home.codex.roles_dir(),
        ];
        format!(
            "{} {:?} {:?}",
            state.digest,
            self.ledger.stamp(),
            files.map(|path| crate::home::learned::stamp(&path))
        )
    }

    pub fn reload(&self) -> Arc<State> {
        self.home.reload()
    }
}
