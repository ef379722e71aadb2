//! Checks the whole setup, and gives the fix for each finding. No model is called.

use std::path::Path;

use ocx_codex::binary::{NPM_PACKAGE, is_at_least};
use ocx_codex::home::Login;
use ocx_codex::{Advice, complaints, wiring};
use schemars::JsonSchema;
use serde::Serialize;

use super::status::{Diagnostics, Status};
use crate::base::now_ms;
use crate::control::codex::Daemon;
use crate::control::providers::ProviderState;
use crate::home::environment;
use crate::ledger::{Outcome, RequestFilter};

/// The oldest Codex that ocx is tested with.
const OLDEST_CODEX: u32 = 146;
/// How far back the log is searched for prompts that were cut.
const RECENT_REQUESTS: u32 = 200;
const CODEX_CONFIG: &str = "codex config";
const RECENT_MS: i64 = 86_400_000;

/// How much a finding matters.
#[derive(Clone, Copy, Debug, JsonSchema, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Warning,
    Error,
}

/// What one check found.
#[derive(Debug, JsonSchema, Serialize)]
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
        self.0.push(Finding {
            check: check.to_owned(),
            level: Level::Ok,
            message: message.into(),
            fix: None,
        });
    }

    fn add(
        &mut self,
        level: Level,
        check: &str,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) {
        self.0.push(Finding {
            check: check.to_owned(),
            level,
            message: message.into(),
            fix: Some(fix.into()),
        });
    }

    fn advise(&mut self, level: Level, check: &str, advice: Advice) {
        self.add(level, check, advice.problem, advice.fix);
    }
}

/// Warns if this terminal's proxy variables would keep an attached Codex from reaching ocx.
pub fn outbound_proxy_advice(status: &Status) -> Option<Advice> {
    if !status.attached {
        return None;
    }
    let host = status.proxy.as_ref()?.address.ip().to_string();
    let variable = environment::diverting_variable(&host)?;
    Some(Advice::new(
        format!(
            "{variable} is set and NO_PROXY leaves out {host}, so plain `codex` would not reach \
             ocx"
        ),
        format!("Add {host} to NO_PROXY, or run `ocx codex`, which does."),
    ))
}

impl Diagnostics<'_> {
    /// Runs every check that needs no other program. Pass the running proxy's `status` where there
    /// is one, since only the proxy knows the providers' health.
    pub fn doctor(&self, status: &Status, project: Option<&Path>) -> Vec<Finding> {
        let mut findings = Findings::default();
        self.check_codex(status, &mut findings);
        self.check_proxy(status, &mut findings);
        self.check_providers(status, &mut findings);
        self.check_prompts(&mut findings);
        self.check_settings(status, &mut findings);
        for advice in self.delegation.advice(project) {
            findings.advise(Level::Warning, "sub-agents", advice);
        }
        for row in self
            .delegation
            .roster_status()
            .into_iter()
            .filter(|row| !row.eligible)
        {
            let message = format!("{} is {}", row.model, row.detail.unwrap_or_default());
            findings.add(
                Level::Warning,
                "roster",
                message,
                "Change it with `ocx agent subagents set`.",
            );
        }
        for role in self.roles.list(project).into_iter().map(|view| view.role) {
            for found in &role.problems {
                let effect = if found.skipped {
                    ", so Codex skips this role"
                } else {
                    ""
                };
                let message = format!(
                    "{}: {}{effect}",
                    role.path.display(),
                    found.problem.trim_end_matches('.')
                );
                findings.add(Level::Warning, "roles", message, &found.fix);
            }
        }
        match &self.home.codex.opencodex_leftovers()[..] {
            [] => findings.ok("opencodex", "no leftovers"),
            found => findings.add(
                Level::Warning,
                "opencodex",
                format!(
                    "opencodex left this in {}: {}",
                    self.home.codex.0.display(),
                    found.join(", ")
                ),
                "Run opencodex's own `restore`, or delete them. `ocx import` brings its settings \
                 over.",
            ),
        }
        findings.0
    }

    /// Has Codex itself read its config and our catalog, which takes a moment.
    pub fn ask_codex(&self, project: &Path) -> Vec<Finding> {
        let mut findings = Findings(Vec::from_iter(self.catalog_finding()));
        let home = &self.home.codex;
        let codex = match self.providers.discovery.codex() {
            Some(codex) if home.0.exists() => codex,
            _ => return findings.0,
        };
        match complaints::ask(&codex, &home.0, project) {
            Ok(all) => all
                .iter()
                .for_each(|complaint| self.explain_complaint(complaint, &mut findings)),
            Err(error) => findings.add(
                Level::Warning,
                CODEX_CONFIG,
                format!("Codex could not be asked: {error}"),
                "Run `codex doctor`.",
            ),
        }
        for complaint in home
            .profile_names()
            .iter()
            .filter_map(|name| complaints::ask_about_profile(&codex, home, name))
        {
            self.explain_complaint(&complaint, &mut findings);
        }
        if findings
            .0
            .iter()
            .all(|finding| finding.check != CODEX_CONFIG)
        {
            findings.ok(CODEX_CONFIG, "Codex reads it");
        }
        findings.0
    }

    fn explain_complaint(&self, complaint: &complaints::ConfigDiagnostic, findings: &mut Findings) {
        let usual = self.home.codex.config_path();
        let file = complaint
            .place
            .as_ref()
            .map_or(&usual, |(path, _)| path)
            .display()
            .to_string();
        let text = &complaint.text;
        let message = if text.contains(".toml:") {
            text.clone()
        } else {
            format!("{file}: {text}")
        };
        let key = complaint
            .key()
            .map_or("that setting".to_owned(), |key| format!("`{key}`"));
        let fix = format!("Correct or remove {key} in {file}.");
        if complaint.is_fatal {
            findings.add(
                Level::Error,
                CODEX_CONFIG,
                format!("Codex does not start: {message}"),
                fix,
            );
        } else if text.contains("config") && !text.contains("agent role") {
            // Complaints about roles are left to the role checks, which can name the key.
            findings.add(Level::Warning, CODEX_CONFIG, message, fix);
        }
    }

    fn check_settings(&self, status: &Status, findings: &mut Findings) {
        let keyless = status
            .providers
            .iter()
            .filter(|provider| provider.state == ProviderState::NoKey);
        let keyless: Vec<_> = keyless.map(|provider| provider.name.clone()).collect();
        for advice in self.references.broken(&keyless) {
            findings.advise(Level::Warning, "models", advice);
        }
        for advice in self.sidecars.advice() {
            findings.advise(Level::Warning, "search and vision", advice);
        }
        for warning in self.config.warnings() {
            findings.add(Level::Warning, "config", warning.problem, warning.fix);
        }
        if let Some(advice) = Daemon::of(&self.home.paths, &self.home.codex).advice() {
            findings.advise(Level::Warning, "daemon", advice);
        }
        if let Some(advice) = outbound_proxy_advice(status) {
            findings.advise(Level::Warning, "outbound proxy", advice);
        }
    }

    fn catalog_finding(&self) -> Option<Finding> {
        let state = self.home.state();
        state.offer().default_model()?;
        let error = self
            .attachment
            .check_catalog(
                &self
                    .catalog
                    .render(&state.offer(), &Default::default(), false),
            )
            .err()?;
        let fix = Some(
            "If a file could not be written, free some space. If Codex refused it, upgrade ocx, \
             and until then run `ocx restore`."
                .to_owned(),
        );
        Some(Finding {
            check: "catalog".to_owned(),
            level: Level::Error,
            message: error.to_string(),
            fix,
        })
    }

    fn check_codex(&self, status: &Status, findings: &mut Findings) {
        let install = format!("Run `npm install -g {NPM_PACKAGE}`.");
        match (self.providers.discovery.codex(), &status.codex_version) {
            (None, _) => findings.add(Level::Error, "codex", "Codex is not on PATH", install),
            (_, Some(version)) if !is_at_least(version, OLDEST_CODEX) => {
                findings.add(
                    Level::Warning,
                    "codex",
                    format!("Codex {version} is older than any that ocx is tested with"),
                    install,
                );
            }
            (_, version) => findings.ok(
                "codex",
                format!("Codex {}", version.as_deref().unwrap_or("is installed")),
            ),
        }
        findings.ok(
            "login",
            if status.login == Login::None {
                "not signed in, so only routed models are offered"
            } else {
                status.login.describe()
            },
        );
        let own = self.attachment.own_codex_config();
        match own
            .as_ref()
            .map(|own| (wiring::foreign_routing(own), wiring::refused_limit(own)))
        {
            Err(error) => findings.add(
                Level::Error,
                "wiring",
                error.to_string(),
                "Correct that line; Codex cannot start either.",
            ),
            Ok((_, Some(refused))) => findings.advise(Level::Error, "wiring", refused),
            Ok((Some(conflict), _)) => findings.advise(Level::Warning, "wiring", conflict),
            Ok(_) if status.attached => findings.ok(
                "wiring",
                format!("{} points at ocx", status.codex_config.display()),
            ),
            Ok(_) => findings.ok(
                "wiring",
                "not attached; `ocx codex` works as it is, and `ocx start` attaches",
            ),
        }
    }

    fn check_proxy(&self, status: &Status, findings: &mut Findings) {
        let port = self.home.state().config().port();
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
            findings.add(
                Level::Error,
                "config",
                error,
                "Correct the file. The last good config is in use meanwhile.",
            );
        }
        for warning in &self.home.state().warnings {
            findings.add(
                Level::Warning,
                "config",
                warning,
                format!(
                    "Correct or remove it in {}.",
                    self.home.paths.config().display()
                ),
            );
        }
        if let Some(error) = status
            .ledger_error
            .clone()
            .or_else(|| self.ledger.sessions(1).err().map(|error| error.to_string()))
        {
            findings.add(
                Level::Warning,
                "ledger",
                error,
                if self.ledger.is_shared() {
                    "Check PostgreSQL and OCX_DATABASE_URL. Known members' turns are not affected."
                } else {
                    "Free some disk space, or move the ledger's folder away. Turns are not \
                     affected."
                },
            );
        }
    }

    /// Looks for prompts that a provider truncated. The reply looks fine then, so only the token
    /// counts show it.
    fn check_prompts(&self, findings: &mut Findings) {
        let filter = RequestFilter {
            limit: Some(RECENT_REQUESTS),
            ..RequestFilter::default()
        };
        let mut recent = self.ledger.requests(&filter).unwrap_or_default();
        recent.retain(|request| {
            request.outcome != Outcome::Running && now_ms() - request.started_ms < RECENT_MS
        });
        let mut named = Vec::new();
        for request in &recent {
            if let Some(warning) = &request.warning
                && !named.contains(&&request.served_model)
            {
                named.push(&request.served_model);
                findings.add(
                    Level::Warning,
                    "prompts",
                    format!("in request {}, {warning}", request.id),
                    if warning.contains("probably cut") {
                        "Load the model with a larger window, or state its real one with `ocx \
                         models add MODEL --context-window N`."
                    } else {
                        "If the model does take it, set the key of `ocx provider quirks` that says \
                         so."
                    },
                );
            }
        }
    }

    fn check_providers(&self, status: &Status, findings: &mut Findings) {
        match status.models {
            0 => findings.advise(Level::Error, "catalog", self.catalog.why_no_models()),
            count => findings.ok("catalog", format!("{count} models")),
        }
        for provider in &status.providers {
            let check = format!("provider {}", provider.name);
            let name = &provider.name;
            match (provider.state, &provider.problem) {
                (ProviderState::NoKey, Some(problem)) => findings.add(
                    Level::Error,
                    &check,
                    problem,
                    format!("Set it, or run `ocx account add-key {name}`."),
                ),
                (_, Some(problem)) => findings.add(
                    Level::Warning,
                    &check,
                    problem,
                    format!(
                        "`ocx provider test {name}` shows whether it works now, or what to \
                         correct."
                    ),
                ),
                (ProviderState::Disabled, _) => findings.ok(&check, "disabled"),
                _ if provider.models == 0 => findings.add(
                    Level::Warning,
                    &check,
                    "it has no models",
                    format!("Run `ocx models add {name} ID`."),
                ),
                // Health is held in the proxy's memory, so earlier failures are not known here.
                (ProviderState::Unused, _) => findings.ok(
                    &check,
                    format!(
                        "{} models, not called since ocx started; `--live` tries it",
                        provider.models
                    ),
                ),
                (state, _) => findings.ok(&check, format!("{} models, {state}", provider.models)),
            }
        }
    }
}
