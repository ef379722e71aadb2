//! Checks the whole setup, and gives the fix for each finding. No model is called.

use std::path::Path;

use ocx_codex::binary::{NPM_PACKAGE, is_at_least};
use ocx_codex::wiring;
use serde::Serialize;

use super::attachment::NO_MODELS;
use super::{Control, Status};

/// The oldest Codex that ocx is tested with.
const OLDEST_CODEX: u32 = 146;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Warning,
    Error,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: String,
    pub level: Level,
    pub message: String,
    pub fix: Option<String>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn ok(&mut self, check: &str, message: impl Into<String>) {
        self.0.push(Finding { check: check.to_owned(), level: Level::Ok, message: message.into(), fix: None });
    }

    fn add(&mut self, level: Level, check: &str, message: impl Into<String>, fix: impl Into<String>) {
        self.0.push(Finding { check: check.to_owned(), level, message: message.into(), fix: Some(fix.into()) });
    }

    /// For a text whose last sentences are its fix.
    fn advise(&mut self, level: Level, check: &str, text: &str, otherwise: &str) {
        let (message, fix) = text.split_once(". ").unwrap_or((text, otherwise));
        self.add(level, check, message, fix);
    }
}

impl Control {
    /// `status` comes from the running proxy where there is one, since only that knows how providers have fared.
    pub fn doctor(&self, status: &Status, project: Option<&Path>) -> Vec<Finding> {
        let mut findings = Findings::default();
        self.check_codex(status, &mut findings);
        self.check_proxy(status, &mut findings);
        self.check_providers(status, &mut findings);
        for warning in self.delegation_warnings(project) {
            findings.advise(Level::Warning, "sub-agents", &warning, "See `ocx agent status`.");
        }
        for row in self.roster_status().into_iter().filter(|row| !row.eligible) {
            let message = format!("{} is {}", row.model, row.detail.unwrap_or_default());
            findings.add(Level::Warning, "roster", message, "Change it with `ocx agent subagents set`.");
        }
        for role in self.roles(project).into_iter().map(|view| view.role) {
            for found in &role.problems {
                let effect = if found.skipped { ", so Codex skips this role" } else { "" };
                let message = format!("{}: {}{effect}", role.path.display(), found.problem.trim_end_matches('.'));
                findings.add(Level::Warning, "roles", message, &found.fix);
            }
        }
        match &self.codex_home.opencodex_leftovers()[..] {
            [] => findings.ok("opencodex", "no leftovers"),
            found => findings.add(
                Level::Warning,
                "opencodex",
                format!("opencodex left this in {}: {}", self.codex_home.0.display(), found.join(", ")),
                "Run opencodex's own `restore`, or delete them. `ocx import` brings its settings over.",
            ),
        }
        findings.0
    }

    /// Has Codex itself read the catalog, which takes a moment.
    pub fn catalog_finding(&self) -> Option<Finding> {
        let state = self.state();
        state.offer().default_model()?;
        let error = self.check_catalog(&self.catalog(&state.offer(), &[], false)).err()?;
        let fix = Some("Upgrade ocx, and until then run `ocx restore`.".to_owned());
        Some(Finding { check: "catalog".to_owned(), level: Level::Error, message: error.to_string(), fix })
    }

    fn check_codex(&self, status: &Status, findings: &mut Findings) {
        let install = format!("Run `npm install -g {NPM_PACKAGE}`.");
        match (self.codex(), &status.codex_version) {
            (None, _) => findings.add(Level::Error, "codex", "Codex is not on PATH", install),
            (_, Some(version)) if !is_at_least(version, OLDEST_CODEX) => {
                findings.add(
                    Level::Warning,
                    "codex",
                    format!("Codex {version} is older than any that ocx is tested with"),
                    install,
                );
            }
            (_, version) => findings.ok("codex", format!("Codex {}", version.as_deref().unwrap_or("is installed"))),
        }
        findings.ok(
            "login",
            if status.login == "none" { "not signed in, so only routed models are offered" } else { &status.login },
        );
        let own = if status.attached {
            self.journal().and_then(|journal| Ok(journal.base()?))
        } else {
            self.codex_home.config().map_err(Into::into)
        };
        match own.as_ref().map(|own| (wiring::check_unowned(own), wiring::refused_limit(own))) {
            Err(error) => {
                findings.add(Level::Error, "wiring", error.to_string(), "Correct that line; Codex cannot start either.")
            }
            Ok((_, Some(refused))) => findings.advise(Level::Error, "wiring", &refused, ""),
            Ok((Err(conflict), _)) => findings.advise(Level::Warning, "wiring", &conflict.to_string(), ""),
            Ok(_) if status.attached => {
                findings.ok("wiring", format!("{} points at ocx", status.codex_config.display()))
            }
            Ok(_) => findings.ok("wiring", "not attached; `ocx codex` works as it is, and `ocx start` attaches"),
        }
    }

    fn check_proxy(&self, status: &Status, findings: &mut Findings) {
        let port = self.state().config().port();
        match &status.proxy {
            Some(proxy) if proxy.version != env!("CARGO_PKG_VERSION") => {
                findings.add(
                    Level::Warning,
                    "port",
                    format!("the running proxy is version {}", proxy.version),
                    "Run `ocx stop`, and start it again.",
                );
            }
            Some(proxy) => findings.ok("port", format!("ocx answers at {}", proxy.url(""))),
            None if std::net::TcpListener::bind(("127.0.0.1", port)).is_ok() => {
                findings.ok("port", format!("{port} is free"))
            }
            None => findings.add(
                Level::Warning,
                "port",
                format!("another program has port {port}"),
                "Stop it, or set `port` in the config.",
            ),
        }
        if let Some(error) = &status.config_error {
            findings.add(Level::Error, "config", error, "Correct the file. The last good config is in use meanwhile.");
        }
        for warning in &self.state().warnings {
            findings.add(
                Level::Warning,
                "config",
                warning,
                format!("Correct or remove it in {}.", self.paths.config().display()),
            );
        }
        if let Some(error) =
            status.ledger_error.clone().or_else(|| self.ledger.sessions(1).err().map(|error| error.to_string()))
        {
            findings.add(
                Level::Warning,
                "ledger",
                error,
                "Free some disk space, or move the ledger's folder away. Turns are not affected.",
            );
        }
    }

    fn check_providers(&self, status: &Status, findings: &mut Findings) {
        match status.models {
            0 => findings.advise(Level::Error, "catalog", NO_MODELS, ""),
            count => findings.ok("catalog", format!("{count} models")),
        }
        for provider in &status.providers {
            let (check, name) = (format!("provider {}", provider.name), &provider.name);
            match (provider.state.as_str(), &provider.problem) {
                ("no key", Some(problem)) => {
                    findings.add(Level::Error, &check, problem, format!("Set it, or run `ocx account add-key {name}`."))
                }
                (_, Some(problem)) => findings.add(
                    Level::Warning,
                    &check,
                    problem,
                    format!("`ocx provider test {name}` shows whether it works now, or what to correct."),
                ),
                ("disabled", _) => findings.ok(&check, "disabled"),
                _ if provider.models == 0 => {
                    findings.add(Level::Warning, &check, "it has no models", format!("Run `ocx models add {name} ID`."))
                }
                (state, _) => findings.ok(&check, format!("{} models, {state}", provider.models)),
            }
        }
    }
}
