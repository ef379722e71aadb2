//! Listing models, adding them, and showing or hiding them.

use ocx_policy::config::{Price, ToolProfile};
use ocx_policy::route::Resolved;
use ocx_policy::snapshot::{Entry, Kind, Visibility};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::references::{References, Removal, dependents_warning};
use crate::base::{Error, Result};
use crate::control::change::{Field, Removed, Saved, invalid, put, put_list, within};
use crate::control::codex::Catalog;
use crate::control::config::ConfigFile;
use crate::home::Home;
use crate::providers::prices::Pricing;

/// One model of the catalog, with its prices.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelView {
    #[serde(flatten)]
    pub entry: Entry,
    pub disabled: bool,
    /// The config names it, so it can be removed.
    pub added: bool,
    /// The efforts that the model's provider accepts.
    pub own_efforts: Vec<String>,
    /// US dollars per million tokens.
    pub input_price: Option<f64>,
    pub output_price: Option<f64>,
}

/// The model that a change was made to.
#[derive(Debug, JsonSchema, Serialize)]
pub struct ChangedModel {
    pub model: Option<Entry>,
}

/// Shows, hides or describes one model.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ModelPatch {
    /// The model's name, as `provider/model`.
    pub id: String,
    pub enabled: Option<bool>,
    pub display_name: Field<String>,
    pub context_window: Field<u64>,
    pub modalities: Field<Vec<String>>,
    pub efforts: Field<Vec<String>>,
    pub price: Field<Price>,
    /// Also correct the costs of past requests to `price`.
    pub reprice: bool,
    pub tool_profile: Field<ToolProfile>,
}

/// A price that names no tiers keeps those that the model has, since no form shows them.
fn write_price(provider: &mut Value, id: &str, price: &Field<Price>) {
    within(provider, "modelCosts", |all| {
        let before = all.get(id).cloned().unwrap_or_default();
        price.write(all, id);
        if let Some(Value::Object(after)) = all.get_mut(id) {
            for key in ["tiers", "serviceTiers"] {
                if let Some(kept) = before.get(key) {
                    after.entry(key).or_insert_with(|| kept.clone());
                }
            }
        }
    });
}

fn strings(list: Option<&Value>) -> Vec<String> {
    list.and_then(|list| serde_json::from_value(list.clone()).ok())
        .unwrap_or_default()
}

fn add_to(object: &mut Value, key: &str, item: &str) {
    let mut list = strings(object.get(key));
    if !list.iter().any(|known| known == item) {
        list.push(item.to_owned());
    }
    put_list(object, key, &list);
}

/// Lists and describes models, and caps their context windows.
pub struct Models<'a> {
    pub(crate) home: &'a Home,
    pub(crate) catalog: Catalog<'a>,
    pub(crate) config: ConfigFile<'a>,
    pub(crate) references: References<'a>,
}

impl Models<'_> {
    pub fn list(&self) -> Vec<ModelView> {
        let state = self.home.state();
        let snapshot = &state.snapshot;
        let view = |entry: &Entry| {
            let prices = match snapshot.resolve(&entry.slug) {
                Some(Resolved::Model(target)) => Pricing::of(snapshot, &target).per_million(),
                _ => None,
            };
            let provider = snapshot.providers.get(&entry.provider);
            ModelView {
                entry: entry.clone(),
                disabled: entry.visibility == Visibility::Disabled,
                added: provider.is_some_and(|own| snapshot.is_added_by_user(own, &entry.model)),
                own_efforts: provider.map_or(entry.efforts.clone(), |provider| {
                    snapshot.model(provider, &entry.model).efforts
                }),
                input_price: prices.map(|(input, _)| input),
                output_price: prices.map(|(_, output)| output),
            }
        };
        state.offer().entries().map(view).collect()
    }

    /// Changes a model. With `create`, a model that its provider does not list is added.
    pub fn set(&self, patch: &ModelPatch, create: bool) -> Result<Saved<ChangedModel>> {
        let state = self.home.reload();
        let snapshot = &state.snapshot;
        let slug = state.snapshot.canonical(&patch.id);
        let entry = match snapshot.resolve(&patch.id) {
            Some(Resolved::Model(target)) if create && !target.is_native() => {
                snapshot.entry_for(&target)
            }
            _ => snapshot.entries.get(&slug).cloned(),
        };
        if create && entry.is_none() {
            return Err(Error::NotFound(format!(
                "`{}` names no provider of yours. Write provider/model.",
                patch.id
            )));
        }
        // OpenAI's image models are in no catalog.
        if entry.is_none()
            && patch.price.is_given()
            && let Some(id) = patch.id.strip_prefix("openai/")
        {
            let saved = self.config.edit_providers(|document| {
                write_price(
                    &mut document["providers"][ocx_policy::config::NATIVE],
                    id,
                    &patch.price,
                );
                Ok(())
            })?;
            return Ok(self
                .correct_costs(saved, patch, id)?
                .reply(ChangedModel { model: None }));
        }
        let entry = entry.ok_or_else(|| {
            Error::NotFound(
                self.catalog
                    .warn_of_unknown([&patch.id])
                    .iter()
                    .map(ToString::to_string)
                    .collect(),
            )
        })?;
        if let Some(kind) = patch
            .modalities
            .value()
            .into_iter()
            .flatten()
            .find(|kind| !matches!(kind.as_str(), "text" | "image"))
        {
            return Err(invalid(format!(
                "modalities: `{kind}` is neither text nor image"
            )));
        }
        let describes = [
            patch.display_name.is_given(),
            patch.context_window.is_given(),
            patch.modalities.is_given(),
            patch.efforts.is_given(),
            patch.tool_profile.is_given(),
        ];
        if entry.kind != Kind::Routed
            && (describes.contains(&true) || patch.price.is_given() && entry.kind != Kind::Native)
        {
            return Err(invalid(format!(
                "the facts of {slug} cannot be changed here"
            )));
        }
        let saved = self.config.edit_providers(|document| {
            if let Some(enabled) = patch.enabled.or(create.then_some(true)) {
                let mut disabled = strings(document.get("disabledModels"));
                disabled.retain(|name| snapshot.canonical(name) != slug);
                disabled.extend((!enabled).then(|| slug.clone()));
                put_list(document, "disabledModels", &disabled);
            }
            if entry.kind != Kind::Routed && !patch.price.is_given() {
                return Ok(());
            }
            let own = &mut document["providers"][&entry.provider];
            let id = entry.model.as_str();
            let crowded = snapshot.entries.values().any(|other| {
                other.provider == entry.provider && other.visibility == Visibility::Hidden
            });
            if entry.kind == Kind::Routed && (create || patch.enabled == Some(true) && crowded) {
                let selects = !strings(own.get("selectedModels")).is_empty();
                // Naming one model of a long list would hide the few that were shown by default.
                let shown = snapshot.entries.values().filter(|other| {
                    other.provider == entry.provider && other.visibility == Visibility::Listed
                });
                if crowded && !selects {
                    shown.for_each(|other| add_to(own, "models", &other.model));
                }
                if create || !selects {
                    add_to(own, "models", id);
                }
                if selects {
                    add_to(own, "selectedModels", id);
                }
            }
            within(own, "modelDisplayNames", |all| {
                patch.display_name.write(all, id)
            });
            within(own, "modelContextWindows", |all| {
                patch.context_window.write(all, id)
            });
            within(own, "modelInputModalities", |all| {
                patch.modalities.write(all, id)
            });
            within(own, "modelReasoningEfforts", |all| {
                patch.efforts.write(all, id)
            });
            within(own, "modelToolProfiles", |all| {
                patch.tool_profile.write(all, id)
            });
            write_price(own, id, &patch.price);
            Ok(())
        })?;
        let had_price = snapshot
            .config
            .providers
            .get(&entry.provider)
            .is_some_and(|own| own.model_costs.contains_key(&entry.model));
        let saved = saved.warn(
            (had_price && patch.price.value().is_some() && !patch.reprice)
                .then_some("Requests that already have a cost keep it, unless they are repriced."),
        );
        let saved = self.correct_costs(saved.for_new_sessions(), patch, &slug)?;
        let dependents = (patch.enabled == Some(false))
            .then(|| self.references.dependents(&Removal::Hidden(slug.clone())));
        Ok(saved
            .warn(dependents_warning(&dependents.unwrap_or_default()))
            .reply(ChangedModel {
                model: self.home.state().snapshot.entries.get(&slug).cloned(),
            }))
    }

    fn correct_costs(&self, saved: Saved, patch: &ModelPatch, slug: &str) -> Result<Saved> {
        let state = self.home.state();
        let (true, Some(given)) = (patch.reprice, patch.price.value()) else {
            return Ok(saved);
        };
        // The stored price also has the tiers that the patch left as they were.
        let pricing = match state.snapshot.resolve(slug) {
            Some(Resolved::Model(target)) => Pricing::of(&state.snapshot, &target),
            _ => Pricing::Unknown,
        };
        let price = match &pricing {
            Pricing::Stated(stored) => stored,
            _ => given,
        };
        let count = self.config.ledger.reprice(slug, price, true)?;
        crate::home::runtime::leave_mark(&self.home.paths.orders_mark());
        Ok(saved.noting(format!(
            "Past requests that were repriced: {count}. A cost that the provider stated stays, \
             and so do the daily totals of requests that are no longer kept."
        )))
    }

    /// Removes a model that the user added. A model that its provider lists can only be disabled.
    pub fn remove(&self, name: &str) -> Result<Saved<Removed>> {
        let state = self.home.reload();
        let entry = state
            .offer()
            .find(name)
            .filter(|entry| entry.kind == Kind::Routed);
        let entry =
            entry.ok_or_else(|| Error::NotFound(format!("`{name}` is not a routed model")))?;
        let dependents = self
            .references
            .dependents(&Removal::Model(entry.slug.clone()));
        let saved = self.config.edit_providers(|document| {
            let is_it = |model: &Value| {
                model["provider"] == entry.provider && model["modelId"] == entry.model
            };
            document
                .get_mut("customModels")
                .and_then(Value::as_array_mut)
                .into_iter()
                .for_each(|all| all.retain(|model| !is_it(model)));
            let own = &mut document["providers"][&entry.provider];
            let rest: Vec<_> = strings(own.get("models"))
                .into_iter()
                .filter(|id| *id != entry.model)
                .collect();
            put_list(own, "models", &rest);
            if own.get("defaultModel").is_some_and(|id| *id == entry.model) {
                put(own, "defaultModel", ());
            }
            Ok(())
        })?;
        let stays =
            self.home.state().offer().find(name).map(|_| {
                format!("Its provider still lists it; `ocx models disable {name}` hides it.")
            });
        Ok(saved
            .warn(stays)
            .warn(dependents_warning(&dependents))
            .removed(&entry.slug))
    }
}
