//! Combos: one name over several targets.

use ocx_policy::config::{COMBO, Combo, ComboTarget, Effort, NATIVE, Strategy};
use ocx_policy::route::Resolved;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::references::forget_models;
use super::references::{References, Removal, dependents_warning};
use crate::base::{Error, Result};
use crate::control::change::{Field, Removed, Saved, invalid, put, within};
use crate::control::codex::Catalog;
use crate::control::config::ConfigFile;
use crate::home::{Home, State};
use crate::providers::Providers;
use crate::providers::health::CooldownKey;

/// One target of a combo, as a caller names it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum TargetSpec {
    /// `provider/model`, with `:weight` if it has one.
    Text(String),
    Fields(ComboTarget),
}

/// Creates or changes one combo.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ComboPatch {
    pub id: String,
    pub targets: Option<Vec<TargetSpec>>,
    pub strategy: Field<Strategy>,
    pub sticky_limit: Field<u32>,
    pub alias: Field<String>,
    pub display_name: Field<String>,
    pub default_effort: Field<Effort>,
}

/// A combo with its current settings.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ComboView {
    pub id: String,
    /// The combo's name in the catalog.
    pub model: String,
    pub alias: Option<String>,
    pub strategy: Strategy,
    pub sticky_limit: u32,
    pub default_effort: Option<Effort>,
    pub targets: Vec<TargetView>,
}

/// One target of a combo.
#[derive(Debug, JsonSchema, Serialize)]
pub struct TargetView {
    pub provider: String,
    pub model: String,
    pub weight: u32,
    #[serde(rename = "restingSeconds")]
    pub cooldown_seconds: Option<u64>,
}

/// The combo that a change was made to.
#[derive(Debug, JsonSchema, Serialize)]
pub struct ChangedCombo {
    pub combo: ComboView,
}

fn is_known(state: &State, name: &str) -> bool {
    let mut targets = state
        .config()
        .combos
        .values()
        .flat_map(|combo| &combo.targets);
    state.offer().find(name).is_some() || targets.any(|target| target.name() == name)
}

impl TargetSpec {
    fn stored(&self, state: &State) -> Result<Value> {
        let (name, weight) = match self {
            TargetSpec::Fields(target) => (target.name(), target.weight),
            // An id may itself end in a colon and digits, so a known one is never split.
            TargetSpec::Text(text) => {
                match text
                    .rsplit_once(':')
                    .and_then(|(name, weight)| Some((name, weight.trim().parse().ok()?)))
                {
                    Some((name, weight)) if !is_known(state, text) => {
                        (name.to_owned(), Some(weight))
                    }
                    _ => (text.clone(), None),
                }
            }
        };
        let Some(Resolved::Model(target)) = state.snapshot.resolve(&name) else {
            return Err(invalid(format!(
                "targets: `{name}` is not a model of a known provider; write provider/model"
            )));
        };
        let mut stored =
            json!({"provider": target.account.unwrap_or(target.provider), "model": target.model});
        put(&mut stored, "weight", weight);
        Ok(stored)
    }
}

/// Lists, changes and removes combos.
pub struct Combos<'a> {
    pub(crate) home: &'a Home,
    pub(crate) providers: &'a Providers,
    pub(crate) catalog: Catalog<'a>,
    pub(crate) config: ConfigFile<'a>,
    pub(crate) references: References<'a>,
}

impl Combos<'_> {
    pub fn list(&self) -> Vec<ComboView> {
        let state = self.home.state();
        let view = |(id, combo): (&String, &Combo)| {
            let target = |target: &ComboTarget| {
                let slug = state.snapshot.canonical(&target.name());
                let provider = if state.snapshot.providers.contains_key(&target.provider) {
                    &target.provider
                } else {
                    NATIVE
                };
                let cooldown = self
                    .providers
                    .health
                    .cooldown(&CooldownKey::Model(provider.to_owned(), slug));
                TargetView {
                    provider: target.provider.clone(),
                    model: target.model.clone(),
                    weight: target.weight.unwrap_or(1),
                    cooldown_seconds: cooldown.map(|(left, _)| left),
                }
            };
            ComboView {
                id: id.clone(),
                model: state.snapshot.canonical(&format!("{COMBO}/{id}")),
                alias: combo.alias.clone(),
                strategy: combo.strategy.unwrap_or(Strategy::Failover),
                sticky_limit: combo.sticky_limit.unwrap_or(1),
                default_effort: combo.default_effort,
                targets: combo.targets.iter().map(target).collect(),
            }
        };
        state.config().combos.iter().map(view).collect()
    }

    pub fn find(&self, id: &str) -> Result<ComboView> {
        let found = self.list().into_iter().find(|combo| {
            combo.id == id.trim_start_matches("combo/") || combo.alias.as_deref() == Some(id)
        });
        found.ok_or_else(|| Error::NotFound(format!("there is no combo `{id}`")))
    }

    pub fn set(&self, patch: &ComboPatch) -> Result<Saved<ChangedCombo>> {
        let state = self.home.reload();
        let id = patch.id.trim().trim_start_matches("combo/");
        let targets = patch
            .targets
            .as_ref()
            .map(|all| {
                all.iter()
                    .map(|target| target.stored(&state))
                    .collect::<Result<Vec<_>>>()
            })
            .transpose()?;
        if let Some(alias) = patch
            .alias
            .value()
            .filter(|alias| matches!(state.snapshot.resolve(alias), Some(Resolved::Model(_))))
        {
            return Err(invalid(format!("alias: `{alias}` already names a model")));
        }
        let saved = self.config.edit(|document| {
            let combo = &mut document["combos"][id];
            combo["targets"] = targets.map_or(
                combo.get("targets").cloned().unwrap_or(json!([])),
                Value::from,
            );
            patch.strategy.write(combo, "strategy");
            patch.sticky_limit.write(combo, "stickyLimit");
            patch.alias.write(combo, "alias");
            patch.display_name.write(combo, "displayName");
            patch.default_effort.write(combo, "defaultEffort");
            Ok(())
        })?;
        let named: Vec<_> = self
            .home
            .state()
            .config()
            .combos
            .get(id)
            .into_iter()
            .flat_map(|combo| &combo.targets)
            .map(ComboTarget::name)
            .collect();
        Ok(saved
            .for_new_sessions()
            .warn(self.catalog.warn_of_unknown(&named))
            .reply(ChangedCombo {
                combo: self.find(id)?,
            }))
    }

    pub fn remove(&self, id: &str) -> Result<Saved<Removed>> {
        let id = &self.find(id)?.id;
        let state = self.home.state();
        let dependents = self.references.dependents(&Removal::Combo(id.clone()));
        let saved = self.config.edit(|document| {
            within(document, "combos", |all| put(all, id, ()));
forget_models(document, |name| matches!(state.snapshot.resolve(name), Some(Resolved::Combo(own)) if own == *id));
            Ok(())
        })?;
        Ok(saved.warn(dependents_warning(&dependents)).removed(id))
    }
}
