//! The one way in which the config is changed.

use ocx_codex::roles::BUILT_IN;
use ocx_codex::{Advice, files};
use ocx_policy::config::CONFIG_VERSION;
use ocx_policy::config_warnings::{self, ConfigWarning};
use ocx_policy::load::{Loaded, parse_document};
use serde_json::{Value, json};

use crate::base::Result;
use crate::control::change::{CatalogRefresh, Saved, invalid, put};
use crate::control::codex::Attachment;
use crate::home::paths::Paths;
use crate::home::{Home, config_text, in_config};
use crate::ledger::Ledger;
use crate::ledger::UsageQuery;
use ocx_policy::config::PickerOrder;

/// Validates and writes the config. The caller must hold the config's lock.
pub(crate) fn write_config(paths: &Paths, document: &mut Value) -> Result<()> {
    document["configVersion"] = CONFIG_VERSION.into();
    Loaded::new(document).map_err(|error| invalid(error.to_string()))?;
    Ok(files::write_private(
        &paths.config(),
        &format!("{document:#}\n"),
    )?)
}

/// Reads and edits ocx's `config.json`.
pub struct ConfigFile<'a> {
    pub(crate) home: &'a Home,
    pub(crate) ledger: &'a Ledger,
    pub(crate) attachment: Attachment<'a>,
}

impl ConfigFile<'_> {
    /// Locks, edits, validates and writes the config, then brings Codex's side up to date. An error
    /// changes nothing.
    pub(crate) fn edit(&self, change: impl FnOnce(&mut Value) -> Result<()>) -> Result<Saved> {
        let known_warnings = self.home.state().warnings.clone();
        let lock = files::lock(&self.home.paths.config_lock())?;
        let before = self.document()?;
        let mut document = before.clone();
        change(&mut document)?;
        if document != before {
            write_config(&self.home.paths, &mut document)?;
        }
        drop(lock);
        let unranked = self
            .rank_models()
            .err()
            .map(|error| format!("The picker was not sorted by use: {error}"));
        let refresh = self.attachment.sync().unwrap_or_else(|error| CatalogRefresh::Failed {
            reason: format!(
                "Codex was not brought up to date: {error}. A running proxy tries again, and so \
                 does `ocx sync`."
            ),
            retryable: true,
        });
        let state = self.home.reload();
        let new_warnings = state
            .warnings
            .iter()
            .filter(|warning| !known_warnings.contains(warning));
        let repricing = self.price_earlier_requests(&before, &document);
        let touched = self
            .warnings()
            .into_iter()
            .filter(|warning| document.get(warning.key) != before.get(warning.key));
        Ok(Saved::refreshed(refresh)
            .warn(new_warnings)
            .warn(unranked)
            .warn(
                repricing
                    .err()
                    .map(|error| format!("Earlier requests were not priced: {error}")),
            )
            .warn(touched.map(|warning| Advice::new(warning.problem, warning.fix))))
    }

    /// Edits the config after writing the detected providers into it. Any provider in the config
    /// turns detection off, so they would otherwise be lost.
    pub(crate) fn edit_providers(
        &self,
        change: impl FnOnce(&mut Value) -> Result<()>,
    ) -> Result<Saved> {
        let before = self.home.reload();
        let detected = &before.detected;
        let saved = self.edit(|document| {
            for (name, _) in detected {
                // A gateway's address and key are written down together.
                let own = &before.config().providers[name];
                document["providers"][name] = json!({});
                put(&mut document["providers"][name], "baseUrl", &own.base_url);
                put(&mut document["providers"][name], "apiKey", &own.api_key);
            }
            change(document)
        })?;
        let state = self.home.state();
        let kept = detected.iter().filter(|(name, _)| {
            state.detected.is_empty() && state.snapshot.providers.contains_key(name)
        });
        Ok(saved.warn(
            kept.map(|(name, how)| format!("{name} was found ({how}) and is now in the config.")),
        ))
    }

    /// Where the picker is sorted by use, ranks the models by their requests of the last 30 days.
    pub fn rank_models(&self) -> Result<()> {
        if self.home.reload().config().model_picker_order_mode != Some(PickerOrder::MostUsed) {
            return Ok(());
        }
        let mut rows = self.ledger.usage(&UsageQuery {
            range: Some("30d".to_owned()),
            ..UsageQuery::default()
        })?;
        rows.sort_by_key(|row| std::cmp::Reverse(row.requests));
        let ranked: Vec<_> = rows.into_iter().map(|row| row.key).collect();
        if self.home.learned.get().most_used != ranked {
            self.home
                .learned
                .update(|learned| learned.most_used = ranked);
        }
        Ok(())
    }

    pub(crate) fn warnings(&self) -> Vec<ConfigWarning> {
        let built_in = BUILT_IN.iter().map(|role| role.name.to_owned());
        let roles: Vec<_> =
            ocx_codex::roles::find(&self.home.codex, std::env::current_dir().ok().as_deref())
                .into_iter()
                .map(|role| role.name)
                .chain(built_in)
                .collect();
        config_warnings::all(&self.home.state().snapshot, &roles)
    }

    fn price_earlier_requests(&self, before: &Value, after: &Value) -> Result<()> {
        for (name, provider) in &self.home.state().config().providers {
            for (id, price) in &provider.model_costs {
                let stated =
                    |document: &Value| document["providers"][name]["modelCosts"][id].clone();
                if stated(before) != stated(after) {
                    self.ledger.reprice(
                        &self
                            .home
                            .state()
                            .snapshot
                            .canonical(&format!("{name}/{id}")),
                        price,
                        false,
                    )?;
                }
            }
        }
        Ok(())
    }

    /// Reads the config file, and fails if it is not valid.
    pub fn document(&self) -> Result<Value> {
        let document = parse_document(&config_text(&self.home.paths)?)
            .and_then(|document| Loaded::new(&document).map(|_| document));
        document.map_err(|error| in_config(&self.home.paths, error))
    }
}
