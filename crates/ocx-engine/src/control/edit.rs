//! The one way in which the config is changed, and the reply to a change.

use ocx_codex::{Advice, files};
use ocx_policy::config::CONFIG_VERSION;
use ocx_policy::load::{Loaded, parse_document};
use ocx_policy::offer::Lack;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::attachment::Refresh;
use super::document::invalid;
use super::handle::Control;
use crate::base::Result;
use crate::home::paths::Paths;
use crate::home::{config_text, in_config};

const NEW_SESSIONS: &str = "This applies to new Codex sessions.";

/// The reply to a change: the resulting state, and what the user should know about it.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved<T = Nothing> {
    ok: bool,
    #[serde(flatten)]
    pub state: T,
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalog_refresh: Option<Refresh>,
}

/// An object without fields.
#[derive(Debug, serde::Deserialize, JsonSchema, Serialize)]
pub struct Nothing {}

/// What a removal took away.
#[derive(Debug, JsonSchema, Serialize)]
pub struct Removed {
    pub removed: String,
}

impl Saved {
    pub fn done() -> Self {
        Self {
            ok: true,
            state: Nothing {},
            warnings: Vec::new(),
            note: None,
            catalog_refresh: None,
        }
    }

    pub fn refreshed(refresh: Refresh) -> Self {
        Self {
            catalog_refresh: Some(refresh),
            ..Self::done()
        }
    }

    pub fn for_new_sessions(self) -> Self {
        self.noting(NEW_SESSIONS)
    }

    pub fn noting(self, note: impl Into<String>) -> Self {
        Self {
            note: Some(note.into()),
            ..self
        }
    }

    pub fn warn(mut self, warnings: impl IntoIterator<Item = impl ToString>) -> Self {
        self.warnings
            .extend(warnings.into_iter().map(|warning| warning.to_string()));
        self
    }

    pub fn reply<T>(self, state: T) -> Saved<T> {
        Saved {
            ok: self.ok,
            state,
            warnings: self.warnings,
            note: self.note,
            catalog_refresh: self.catalog_refresh,
        }
    }

    pub(super) fn removed(self, name: impl ToString) -> Saved<Removed> {
        self.reply(Removed {
            removed: name.to_string(),
        })
    }
}

/// The caller holds the config's lock.
pub(super) fn write_config(paths: &Paths, document: &mut Value) -> Result<()> {
    document["configVersion"] = CONFIG_VERSION.into();
    Loaded::new(document).map_err(|error| invalid(error.to_string()))?;
    Ok(files::write_private(
        &paths.config(),
        &format!("{document:#}\n"),
    )?)
}

impl Control {
    /// Locks, edits, validates and writes the config, then brings Codex's side up to date. An error
    /// changes nothing.
    pub(super) fn edit(&self, change: impl FnOnce(&mut Value) -> Result<()>) -> Result<Saved> {
        let known_warnings = self.state().warnings.clone();
        let lock = files::lock(&self.home.paths.config_lock())?;
        let before = self.config_document()?;
        let mut document = before.clone();
        change(&mut document)?;
        if document != before {
            write_config(&self.home.paths, &mut document)?;
        }
        drop(lock);
        let refresh = self.sync().unwrap_or_else(|error| Refresh::Failed {
            reason: format!(
                "Codex was not brought up to date: {error}. A running proxy tries again, and so \
                 does `ocx sync`."
            ),
            retryable: true,
        });
        let state = self.reload();
        let new_warnings = state
            .warnings
            .iter()
            .filter(|warning| !known_warnings.contains(warning));
        let repricing = self.price_earlier_requests(&before, &document);
        let touched = self
            .misfits()
            .into_iter()
            .filter(|misfit| document.get(misfit.key) != before.get(misfit.key));
        Ok(Saved::refreshed(refresh)
            .warn(new_warnings)
            .warn(
                repricing
                    .err()
                    .map(|error| format!("Earlier requests were not priced: {error}")),
            )
            .warn(touched.map(|misfit| Advice::new(misfit.problem, misfit.fix))))
    }

    fn price_earlier_requests(&self, before: &Value, after: &Value) -> Result<()> {
        for (name, provider) in &self.state().config().providers {
            for (id, price) in &provider.model_costs {
                let stated =
                    |document: &Value| document["providers"][name]["modelCosts"][id].clone();
                if stated(before) != stated(after) {
                    self.ledger.reprice(
                        &self.state().snapshot.canonical(&format!("{name}/{id}")),
                        price,
                    )?;
                }
            }
        }
        Ok(())
    }

    /// The file as it stands, if it is valid.
    pub fn config_document(&self) -> Result<Value> {
        let document = parse_document(&config_text(&self.home.paths)?)
            .and_then(|document| Loaded::new(&document).map(|_| document));
        document.map_err(|error| in_config(&self.home.paths, error))
    }

    pub fn nearest_models(&self, name: &str) -> String {
        match self.state().offer().nearest(name)[..] {
            [] => "See `ocx models list`.".to_owned(),
            ref nearest => format!("Nearest: {}.", nearest.join(", ")),
        }
    }

    /// A warning for each name that Codex would not find.
    pub(super) fn unknown_models<'n>(
        &self,
        names: impl IntoIterator<Item = &'n String>,
    ) -> Vec<Advice> {
        let state = self.state();
        let warn = |name: &String| {
            let lack = state.offer().lack(name)?;
            let fix = match lack {
                Lack::Unknown => self.nearest_models(name),
                Lack::Disabled => format!("Run `ocx models enable {name}`."),
            };
            Some(Advice::new(format!("`{name}` {}", lack.explain()), fix))
        };
        names.into_iter().filter_map(warn).collect()
    }
}
