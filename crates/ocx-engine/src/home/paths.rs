//! The files under `$OCX_HOME`.

use std::path::PathBuf;

use ocx_codex::home::CodexHome;

use crate::base::{Error, Result};

/// The paths of the files in one ocx home.
#[derive(Clone, Debug)]
pub struct Paths {
    pub home: PathBuf,
}

/// The folder that `variable` names, or else `name` in the user's home.
pub fn folder(variable: &str, name: &str) -> Result<PathBuf> {
    let given = std::env::var_os(variable)
        .filter(|path| !path.is_empty())
        .map(PathBuf::from);
    let path = given.or_else(|| Some(std::env::home_dir()?.join(name)));
    let path =
        path.ok_or_else(|| Error::Failed(format!("there is no home folder; set {variable}")))?;
    std::path::absolute(path).map_err(|error| Error::Failed(format!("{variable}: {error}")))
}

pub fn codex_home() -> Result<CodexHome> {
    folder("CODEX_HOME", ".codex").map(CodexHome)
}

macro_rules! files {
    ($($name:ident: $($part:literal)/+,)*) => {
        impl Paths {
            $(pub fn $name(&self) -> PathBuf {
                self.home$(.join($part))+
            })*

            /// Everything that ocx may have put in its folder.
            pub fn all(&self) -> Vec<PathBuf> {
                vec![$(self.home.join([$($part),+][0])),*]
            }
        }
    };
}

files! {
    config: "config.json",
    config_backup: "config.json.before-import",
    catalog: "catalog.json",
    admin_token: "admin-api-token",
    use_token: "api-token",
    service_env: "service-env.json",
    gateway: "gateway.json",
    log: "ocx.log",
    accounts: "accounts",
    captures: "captures",
    snapshots: "snapshots",
    ledger: "ledger" / "ledger.sqlite",
    orders_mark: "ledger" / "orders-changed",
    journal: "attach" / "journal.json",
    profile_journals: "attach" / "profiles",
    claude_journals: "attach" / "claude",
    role_projects: "attach" / "projects",
    npm_prefix: "codex",
    learned: "cache" / "discovery.json",
    quotas: "cache" / "quotas.json",
    native_catalog: "cache" / "native-catalog.json",
    scratch: "cache" / "scratch",
    runtime: "run" / "proxy.json",
    proxy_lock: "run" / "proxy.lock",
    users_lock: "run" / "users.lock",
    config_lock: "run" / "config.lock",
    runs: "run" / "runs",
    stop_mark: "run" / "stopped",
    codex_change_mark: "run" / "codex-changed",
    capture_order: "run" / "capture.json",
    run_catalogs: "run" / "catalogs",
}

impl Paths {
    pub fn from_env() -> Result<Self> {
        Ok(Self {
            home: folder("OCX_HOME", ".ocx")?,
        })
    }
}
