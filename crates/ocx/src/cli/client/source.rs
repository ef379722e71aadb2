//! Where the commands about agents and records act: on this machine's ledger, or on its gateway.

use anyhow::Result;
use axum::http::Method;
use ocx_engine::control::Control;
use ocx_engine::control::agents::{SessionQuery, Sessions};
use ocx_engine::home::runtime::is_claimed;
use ocx_engine::ledger::{AgentDetail, Location, Request, RequestFilter, Requests, UsageQuery};
use serde_json::{Value, json};

use super::open::open;
use super::proxy;
use super::remote::Remote;
use crate::api::replies::UsageReport;
use crate::cli::terminal::output::note;

/// How often a command that follows looks again.
pub const REFRESH: std::time::Duration = std::time::Duration::from_millis(500);

/// The folder that this command runs in. One that was deleted fits no session.
pub fn here() -> Location {
    let folder = std::env::current_dir().unwrap_or_else(|_| "(deleted)".into());
    Location {
        project: Some(
            ocx_codex::project::root(&folder)
                .to_string_lossy()
                .into_owned(),
        ),
        folder: Some(folder.to_string_lossy().into_owned()),
    }
}

/// The project that the ledger records work in `folder` under.
pub fn project_of(folder: Option<std::path::PathBuf>) -> Result<Option<String>> {
    let Some(folder) = folder else {
        return Ok(None);
    };
    let name = open()?
        .projects()
        .placement(&std::path::absolute(&folder)?)
        .name;
    // A folder that is gone may still have records, and one that is misspelt has none.
    if !folder.is_dir() {
        note(format!("warning: there is no folder {}", folder.display()));
        return Ok(Some(
            std::path::absolute(folder)?.to_string_lossy().into_owned(),
        ));
    }
    Ok(name)
}

/// The control layer, either in this process or behind a gateway's routes.
pub enum Source {
    Local(Control),
    Remote(Remote),
}

impl Source {
    pub async fn open() -> Result<Self> {
        Self::of(open()?).await
    }

    pub async fn of(control: Control) -> Result<Self> {
        if let Some(remote) = Remote::find(&control)? {
            return Ok(Self::Remote(remote));
        }
        control
            .ledger
            .check_place(is_claimed(&control.home.paths))?;
        let source = Self::Local(control);
        source.flush_proxy().await;
        Ok(source)
    }

    /// Has the running proxy flush its ledger, and warns if records are missing.
    pub async fn flush_proxy(&self) {
        let Self::Local(control) = self else { return };
        let error = if is_claimed(&control.home.paths) {
            proxy::status(control).await.ledger_error
        } else {
            control.ledger.write_problem()
        };
        if let Some(error) = error {
            note(format!("warning: {error}"));
        }
    }

    pub async fn sessions(&self, query: &SessionQuery) -> Result<Sessions> {
        match self {
            Self::Local(control) => Ok(query.find(control.diffs())?),
            Self::Remote(remote) => remote.call(Method::GET, &["api", "agents"], query).await,
        }
    }

    pub async fn agent(&self, agent: &str) -> Result<AgentDetail> {
        match self {
            Self::Local(control) => Ok(control.diffs().agent_detail(agent, &here())?),
            Self::Remote(remote) => {
                remote
                    .call(Method::GET, &["api", "agents", agent], &here())
                    .await
            }
        }
    }

    pub async fn requests(&self, filter: &RequestFilter) -> Result<Requests> {
        match self {
            Self::Local(control) => Ok(control.ledger.request_page(filter)?),
            Self::Remote(remote) => remote.call(Method::GET, &["api", "logs"], filter).await,
        }
    }

    pub async fn request(&self, id: &str) -> Result<Request> {
        match self {
            Self::Local(control) => Ok(control.ledger.find_request(id)?),
            Self::Remote(remote) => remote.get(&["api", "logs", id]).await,
        }
    }

    pub async fn usage(&self, query: UsageQuery) -> Result<UsageReport> {
        match self {
            Self::Local(control) => Ok(control
                .ledger
                .usage(&query)
                .map(|rows| UsageReport::new(query, rows))?),
            Self::Remote(remote) => remote.call(Method::GET, &["api", "usage"], &query).await,
        }
    }

    /// Runs `local`, or calls the route below `/api` that does the same on the gateway.
    pub async fn act<T: serde::Serialize>(
        &self,
        local: impl FnOnce(&Control) -> ocx_engine::Result<T>,
        method: Method,
        route: &[&str],
        body: Value,
    ) -> Result<Value> {
        match self {
            Self::Local(control) => Ok(json!(local(control)?)),
            Self::Remote(remote) => {
                remote
                    .call(method, &[&["api"], route].concat(), &body)
                    .await
            }
        }
    }
}
