//! The parts of one ocx, put together.

use std::sync::Arc;

use ocx_codex::home::CodexHome;

use super::agents::Projects;
use super::agents::Stories;
use super::agents::{CodexSettings, Delegation, Diffs, Edits, Limits, Orders, RoleVerdicts, Roles};
use super::codex::{Attachment, Catalog, Launcher};
use super::config::ConfigFile;
use super::diagnostics::{Captures, Diagnostics};
use super::preconditions::Revisions;
use super::providers::{
    Accounts, Combos, Keys, Models, Prober, ProviderSettings, References, SidecarSettings,
};
use super::team::Members;
use crate::base::Result;
use crate::gateway::Gateway;
use crate::home::paths::Paths;
use crate::home::{Home, State};
use crate::ledger::Ledger;
use crate::providers::Providers;

/// Manages one home. The operations are on the types that the methods below lend out, one for
/// each subject.
#[derive(Clone)]
pub struct Control {
    pub home: Arc<Home>,
    pub providers: Arc<Providers>,
    pub ledger: Arc<Ledger>,
    pub gateway: Arc<Gateway>,
    role_verdicts: Arc<RoleVerdicts>,
}

impl Control {
    /// Opens a home without touching the network. Fails on a bad config.
    pub fn open(paths: Paths, codex: CodexHome) -> Result<Self> {
        let ledger = Arc::new(Ledger::new(paths.ledger())?);
        let home = Home::open(paths, codex)?;
        let providers = Providers::new(&home);

        let gateway = Gateway::new(home.clone(), providers.clone(), ledger.clone());
        Ok(Self {
            home,
            providers,
            ledger,
            gateway: Arc::new(gateway),
            role_verdicts: Arc::new(crate::base::lru(8)),
        })
    }

    /// Returns a `Control` that sees only one member's agents and records.
    pub fn of_member(&self, id: &str) -> Self {
        Self {
            ledger: Arc::new(self.ledger.of_member(id)),
            ..self.clone()
        }
    }

    pub fn state(&self) -> Arc<State> {
        self.home.state()
    }

    /// Returns a value that changes whenever anything on a dashboard page may have changed, in any
    /// process.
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

    pub fn catalog(&self) -> Catalog<'_> {
        Catalog { home: &self.home }
    }

    pub fn attachment(&self) -> Attachment<'_> {
        Attachment {
            home: &self.home,
            providers: &self.providers,
            catalog: self.catalog(),
        }
    }

    pub fn launcher(&self) -> Launcher<'_> {
        Launcher {
            home: &self.home,
            catalog: self.catalog(),
            attachment: self.attachment(),
        }
    }

    pub fn config(&self) -> ConfigFile<'_> {
        ConfigFile {
            home: &self.home,
            ledger: &self.ledger,
            attachment: self.attachment(),
        }
    }

    pub fn references(&self) -> References<'_> {
        References {
            home: &self.home,
            ledger: &self.ledger,
            catalog: self.catalog(),
            attachment: self.attachment(),
        }
    }

    pub fn keys(&self) -> Keys<'_> {
        Keys {
            home: &self.home,
            providers: &self.providers,
            config: self.config(),
        }
    }

    pub fn accounts(&self) -> Accounts<'_> {
        Accounts {
            home: &self.home,
            providers: &self.providers,
            config: self.config(),
        }
    }

    pub fn provider_settings(&self) -> ProviderSettings<'_> {
        ProviderSettings {
            home: &self.home,
            providers: &self.providers,
            config: self.config(),
            references: self.references(),
            keys: self.keys(),
        }
    }

    pub fn models(&self) -> Models<'_> {
        Models {
            home: &self.home,
            catalog: self.catalog(),
            config: self.config(),
            references: self.references(),
        }
    }

    pub fn combos(&self) -> Combos<'_> {
        Combos {
            home: &self.home,
            providers: &self.providers,
            catalog: self.catalog(),
            config: self.config(),
            references: self.references(),
        }
    }

    pub fn sidecars(&self) -> SidecarSettings<'_> {
        SidecarSettings {
            home: &self.home,
            catalog: self.catalog(),
            config: self.config(),
        }
    }

    pub fn prober(&self) -> Prober<'_> {
        Prober {
            home: &self.home,
            providers: &self.providers,
            ledger: &self.ledger,
            gateway: &self.gateway,
        }
    }

    pub fn orders(&self) -> Orders<'_> {
        Orders {
            home: &self.home,
            ledger: &self.ledger,
        }
    }

    pub fn diffs(&self) -> Diffs<'_> {
        Diffs {
            ledger: &self.ledger,
            snapshots: &self.gateway.snapshots,
        }
    }

    pub fn edits(&self) -> Edits<'_> {
        Edits {
            diffs: self.diffs(),
            orders: self.orders(),
        }
    }

    pub fn projects(&self) -> Projects<'_> {
        Projects {
            home: &self.home,
            ledger: &self.ledger,
            config: self.config(),
            knows_models: true,
        }
    }

    pub fn stories(&self) -> Stories<'_> {
        Stories {
            home: &self.home,
            ledger: &self.ledger,
        }
    }

    pub fn limits(&self) -> Limits<'_> {
        Limits {
            home: &self.home,
            catalog: self.catalog(),
            config: self.config(),
        }
    }

    pub fn delegation(&self) -> Delegation<'_> {
        Delegation {
            home: &self.home,
            catalog: self.catalog(),
            attachment: self.attachment(),
            config: self.config(),
        }
    }

    pub fn codex_settings(&self) -> CodexSettings<'_> {
        CodexSettings {
            home: &self.home,
            catalog: self.catalog(),
            attachment: self.attachment(),
            config: self.config(),
            delegation: self.delegation(),
        }
    }

    pub fn roles(&self) -> Roles<'_> {
        Roles {
            home: &self.home,
            providers: &self.providers,
            role_verdicts: &self.role_verdicts,
            catalog: self.catalog(),
            attachment: self.attachment(),
            config: self.config(),
            delegation: self.delegation(),
        }
    }

    pub fn members(&self) -> Members<'_> {
        Members {
            home: &self.home,
            ledger: &self.ledger,
            catalog: self.catalog(),
            models: self.models(),
            orders: self.orders(),
        }
    }

    pub fn captures(&self) -> Captures<'_> {
        Captures {
            home: &self.home,
            gateway: &self.gateway,
        }
    }

    pub fn diagnostics(&self) -> Diagnostics<'_> {
        Diagnostics {
            home: &self.home,
            providers: &self.providers,
            ledger: &self.ledger,
            gateway: &self.gateway,
            catalog: self.catalog(),
            attachment: self.attachment(),
            config: self.config(),
            references: self.references(),
            provider_settings: self.provider_settings(),
            sidecars: self.sidecars(),
            delegation: self.delegation(),
            roles: self.roles(),
        }
    }

    pub fn revisions(&self) -> Revisions<'_> {
        Revisions {
            home: &self.home,
            catalog: self.catalog(),
            config: self.config(),
            codex_settings: self.codex_settings(),
            members: self.members(),
            projects: self.projects(),
        }
    }
}
