//! What serves a run: a proxy on this machine, or the gateway that it is connected to.

use std::convert::Infallible;

use anyhow::Result;
use axum::http::Method;
use ocx_engine::control::Control;
use ocx_engine::control::agents::SessionQuery;
use ocx_engine::control::team::GatewayInfo;
use ocx_engine::home::runs::Run;
use ocx_engine::ledger::Session;
use tokio::process::Command;

use super::local_proxy::LocalProxy;
use super::process::{Cause, Exit};
use super::report::Ended;
use super::terms::Terms;
use crate::cli::agents::tree::draw;
use crate::cli::client::remote::Remote;
use crate::cli::client::source::Source;
use crate::cli::terminal::output::note;
use ocx_engine::control::agents::RunReport;

const RECORDS_PATIENCE: std::time::Duration = std::time::Duration::from_secs(3);

/// A gateway that has accepted this machine's token.
pub struct GatewayLink {
    pub remote: Remote,
    pub info: GatewayInfo,
}

impl GatewayLink {
    pub async fn find(control: &Control) -> Result<Option<Self>> {
        let Some(remote) = Remote::find(control)? else {
            return Ok(None);
        };
        Ok(Some(Self {
            info: remote.gateway_info().await?,
            remote,
        }))
    }
}

/// Where a run's requests go.
pub enum Backend {
    Local(LocalProxy),
    Gateway(GatewayLink),
}

impl Backend {
    /// `program` is the client that `run` starts.
    pub async fn start(
        control: &Control,
        connected: Option<GatewayLink>,
        run: &Run,
        program: &str,
    ) -> Result<Self> {
        if let Some(connected) = connected {
            return Ok(Self::Gateway(connected));
        }
        let server = LocalProxy::start(control, &run.id).await?;
        let description = format!(
            "ocx {program} in {} (pid {})",
            std::env::current_dir().unwrap_or_default().display(),
            std::process::id()
        );
        let own_proxy = (!server.is_shared()).then(|| server.proxy.running.clone());
        run.note_proxy(&control.home.paths, description, own_proxy)?;
        Ok(Self::Local(server))
    }

    pub fn url(&self) -> String {
        match self {
            Self::Local(server) => server.proxy.running.url(""),
            Self::Gateway(connected) => connected.remote.connection.url.clone(),
        }
    }

    /// Adds the proxy's host to `NO_PROXY`, or `HTTP_PROXY` would also take the program's requests
    /// to this machine.
    pub fn bypass_outbound_proxy(&self, program: &mut Command) {
        let url = url::Url::parse(&self.url())
            .ok()
            .filter(|url| matches!(self, Self::Local(_)) || ocx_policy::provider::is_loopback(url));
        let Some(host) = url.as_ref().and_then(|url| url.host_str()) else {
            return;
        };
        let mut hosts: Vec<_> = ["NO_PROXY", "no_proxy"]
            .into_iter()
            .filter_map(ocx_engine::variable)
            .collect();
        hosts.dedup();
        hosts.push(host.trim_matches(['[', ']']).to_owned());
        program
            .env("NO_PROXY", hosts.join(","))
            .env("no_proxy", hosts.join(","));
    }

    pub async fn keep_running(&mut self) -> Infallible {
        match self {
            Self::Local(server) => server.keep_running().await,
            Self::Gateway(_) => std::future::pending().await,
        }
    }

    /// Ends the run, and draws each of its sessions that has children, warnings or a check. Returns all the
    /// run's sessions, and how it ended.
    pub async fn conclude(
        &self,
        control: &Control,
        run: Run,
        terms: &Terms,
        exit: Exit,
    ) -> (Vec<Session>, Ended) {
        let source = match self {
            Self::Local(server) if server.is_purged() => {
                return (Vec::new(), Ended::without_run(exit));
            }
            Self::Local(_) => Source::Local(control.clone()),
            Self::Gateway(connected) => Source::Remote(connected.remote.clone()),
        };
        let query = SessionQuery {
            run: Some(run.id.clone()),
            ..SessionQuery::default()
        };
        // Once the run has ended, children that are still at work show as abandoned.
        let id = run.id.clone();
        drop(run);
        let report = self.report(&source, &id).await;
        if let (Some(Cause::TimeLimit), Ok(report), Source::Local(control)) =
            (exit.cause, &report, &source)
        {
            // A stop of an agent that has ended only ends the commands that have outlived it.
            for main in report
                .agents
                .iter()
                .filter(|agent| agent.parent_id.is_none())
            {
                let _ = control
                    .orders()
                    .stop_agent(&main.thread_id, &Default::default(), None);
            }
        }
        let sessions = source.sessions(&query).await.unwrap_or_default().sessions;
        let is_notable = |session: &&Session| {
            let root = &session.root;
            !root.children.is_empty() || !root.warnings.is_empty() || root.check.is_some()
        };
        sessions
            .iter()
            .filter(is_notable)
            .for_each(|session| note(format!("\n{}", draw(session))));
        (
            sessions,
            Ended {
                exit,
                report,
                has_check: terms.checks.holds_answers(),
            },
        )
    }

    /// Waits a moment for the requests that the program's end has cut off, which are billed too.
    async fn report(&self, source: &Source, run: &str) -> Result<RunReport> {
        let started = std::time::Instant::now();
        loop {
            if let Self::Local(server) = self {
                // A request for the status makes the proxy flush its ledger.
                let _ = server.proxy.text(Method::GET, "/api/status").await;
            }
            let read = |control: &Control| control.diffs().run_report(run);
            let report = source
                .act(
                    read,
                    Method::GET,
                    &["agents", "runs", run],
                    serde_json::Value::Null,
                )
                .await;
            let report: RunReport = match report {
                Err(error)
                    if matches!(error.downcast_ref(), Some(ocx_engine::Error::NotFound(_))) =>
                {
                    RunReport::without_requests(run)
                }
                report => serde_json::from_value(report?)?,
            };
            if report.running_requests == 0 || started.elapsed() > RECORDS_PATIENCE {
                return Ok(report);
            }
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    }
}
