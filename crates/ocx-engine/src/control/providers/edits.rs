//! Adding, changing and removing providers.

use indexmap::IndexMap;
use ocx_policy::config::{Adapter, NATIVE, ProviderConfig, ToolProfile};
use ocx_policy::config_warnings::why_unusable;
use ocx_policy::load::Loaded;
use ocx_policy::presets::PRESETS;
use ocx_policy::provider::{Provider, env_reference};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::keys::forget_in_keyring;
use super::list::{ProviderSettings, ProviderState, ProviderView};
use super::lookup::provider_named;
use super::quirks::{self, QuirkChanges};
use super::references::{Reference, forget_models, roster_warning};
use super::references::{ReferenceKind, Removal, dependents_warning, describe_references};
use crate::base::{Error, Result, variable};
use crate::control::change::{Field, Removed, Saved, Trust, invalid, put, within};
use crate::home::environment;
use crate::providers::Freshness;
use ocx_policy::route::Resolved;
use std::time::Duration;

/// The provider that a change was made to.
#[derive(Debug, JsonSchema, Serialize)]
pub struct ChangedProvider {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<ProviderView>,
}

/// Creates or changes one provider.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ProviderPatch {
    pub name: String,
    pub preset: Field<String>,
    pub adapter: Field<Adapter>,
    pub base_url: Field<String>,
    /// Write-only.
    pub api_key: Field<String>,
    /// Only the CLI may set this.
    pub api_key_command: Field<Vec<String>>,
    pub region: Field<String>,
    pub project: Field<String>,
    pub web_search: Field<bool>,
    pub max_tools: Field<u32>,
    pub headers: Field<IndexMap<String, String>>,
    pub default_model: Field<String>,
    pub models: Field<Vec<String>>,
    pub selected_models: Field<Vec<String>>,
    pub live_models: Field<bool>,
    pub disabled: Field<bool>,
    pub tool_profile: Field<ToolProfile>,
    pub max_concurrent_requests: Field<u32>,
    pub allow_encrypted_v2_agent_tasks: Field<bool>,
    /// Quirks to set, by key. A null clears one.
    pub quirks: QuirkChanges,
    /// The same, by a model's id or by a pattern with `*`.
    pub model_quirks: IndexMap<String, QuirkChanges>,
    /// Whether the provider takes the model names that no other provider claims.
    pub set_default: Option<bool>,
    /// Allows a new host to cost the provider its stored keys and headers.
    pub confirmed: bool,
}

fn parsed(name: &str, own: &Value) -> Result<Provider> {
    let loaded = Loaded::new(&json!({"providers": {name: own}}))
        .map_err(|error| invalid(error.to_string()))?;
    let own = loaded
        .config
        .providers
        .get(name)
        .cloned()
        .unwrap_or_else(ProviderConfig::default);
    Provider::new(name, &own).map_err(|error| invalid(error.to_string()))
}

/// Writes down the variable that a new provider's key comes from, so that the user can see it.
fn name_usual_key(own: &mut Value, provider: &Provider, trust: Trust) {
    let usual = provider.usual_key_env();
    let chosen = usual
        .iter()
        .find(|name| variable(name).is_some())
        .or(usual.first());
    let Some(reference) = chosen.map(|name| format!("${{{name}}}")) else {
        return;
    };
    if provider.needs_key()
        && provider.keys.is_empty()
        && trust.check_key(&reference, provider).is_ok()
    {
        own["apiKey"] = reference.into();
    }
}

impl ProviderPatch {
    /// Writes down the preset that a provider is named after, where the name would not imply it
    /// once the address is written too.
    fn name_preset(&self, own: &mut Value) {
        if let Some(preset) = ocx_policy::presets::named(&self.name)
            && !preset.implied
            && (preset.base_url.is_empty() || !self.base_url.is_given())
        {
            own["preset"] = preset.name.into();
        }
    }

    /// Uses the gateway that the environment names for this preset. The preset's variable then
    /// holds the gateway's key, which must not go to the vendor.
    fn follow_gateway(&self, own: &mut Value) {
        let preset = ocx_policy::presets::named(self.preset.value().unwrap_or(&self.name));
        if !self.base_url.is_given()
            && let Some(gateway) = preset.and_then(environment::gateway)
            && self
                .api_key
                .value()
                .is_none_or(|key| env_reference(key) == env_reference(&gateway.key_reference))
        {
            own["baseUrl"] = gateway.url.into();
            own["apiKey"] = gateway.key_reference.into();
        }
    }

    /// Returns the provider at its new address, with the adapter and the URL written out.
    fn write_address(&self, own: &mut Value, old: Option<&Provider>) -> Result<Provider> {
        self.preset.write(own, "preset");
        self.adapter.write(own, "adapter");
        self.region.write(own, "region");
        self.project.write(own, "project");
        // A form sends back the address as it was shown, without its query.
        let is_as_shown = old
            .zip(self.base_url.value())
            .is_some_and(|(old, given)| old.shown_url() == *given);
        if !is_as_shown {
            self.base_url.write(own, "baseUrl");
        }
        if own.get("adapter").is_none() {
            own["adapter"] =
                json!(parsed(&self.name, own).map_or(Adapter::Chat, |provider| provider.adapter));
        }
        let provider = parsed(&self.name, own)?;
        // A cloud's address goes on following its region and project.
        if own.get("baseUrl").is_none() && provider.cloud().is_none() {
            own["baseUrl"] = provider.shown_url().into();
        }
        Ok(provider)
    }

    fn write_secrets(&self, own: &mut Value, provider: &Provider, trust: Trust) -> Result<()> {
        if let Some(key) = self.api_key.value() {
            trust.check_key(key, provider)?;
        }
        for (_, value) in self.headers.value().into_iter().flatten() {
            trust.check_secret(value)?;
        }
        if self.api_key_command.value().is_some() && trust == Trust::Route {
            return Err(invalid(
                "apiKeyCommand can be set only in the config file or with the CLI",
            ));
        }
        // A command would outrank the new key.
        if self.api_key.value().is_some() {
            put(own, "apiKeyCommand", ());
        }
        self.api_key_command.write(own, "apiKeyCommand");
        self.api_key.write(own, "apiKey");
        self.headers.write(own, "headers");
        Ok(())
    }

    fn write_options(&self, own: &mut Value) {
        self.default_model.write(own, "defaultModel");
        self.models.write(own, "models");
        self.selected_models.write(own, "selectedModels");
        self.live_models.write(own, "liveModels");
        self.disabled.write(own, "disabled");
        self.web_search.write(own, "webSearch");
        self.max_tools.write(own, "maxTools");
        self.tool_profile.write(own, "toolProfile");
        self.max_concurrent_requests
            .write(own, "maxConcurrentRequests");
        self.allow_encrypted_v2_agent_tasks
            .write(own, "allowEncryptedV2AgentTasks");
    }
}

impl ProviderSettings<'_> {
    /// Adds a provider. With `replace`, a provider of the same name is replaced whole.
    pub fn add(
        &self,
        patch: &ProviderPatch,
        trust: Trust,
        replace: bool,
    ) -> Result<Saved<ChangedProvider>> {
        let state = self.home.reload();
        let configured =
            state.snapshot.providers.contains_key(&patch.name) && state.detected.is_empty();
        if configured && !replace || state.snapshot.known.accounts.contains(&patch.name) {
            return Err(Error::Conflict(format!(
                "`{}` already exists; edit it, or pick another name",
                patch.name
            )));
        }
        if !patch.base_url.is_given()
            && patch.preset.value().is_none()
            && ocx_policy::presets::named(&patch.name).is_none()
            && patch.name != NATIVE
        {
            let nearest =
                ocx_policy::nearest(&patch.name, PRESETS.iter().map(|preset| preset.name), 3)
                    .join(", ");
            return Err(invalid(format!(
                "`{}` is no preset (nearest: {nearest}), so it needs a base URL",
                patch.name
            )));
        }
        self.write_provider(patch, trust, true)
    }

    pub fn edit(&self, patch: &ProviderPatch, trust: Trust) -> Result<Saved<ChangedProvider>> {
        if patch.name != NATIVE
            && !self
                .home
                .reload()
                .snapshot
                .providers
                .contains_key(&patch.name)
        {
            return Err(Error::NotFound(format!(
                "no provider is named `{}`",
                patch.name
            )));
        }
        self.write_provider(patch, trust, false)
    }

    fn write_provider(
        &self,
        patch: &ProviderPatch,
        trust: Trust,
        fresh: bool,
    ) -> Result<Saved<ChangedProvider>> {
        let name = patch.name.as_str();
        if name == NATIVE {
            return self.write_native(patch, trust);
        }
        let mut dropped = false;
        let saved = self.config.edit_providers(|document| {
            let before = if fresh {
                None
            } else {
                document["providers"].get(name)
            };
            let old = before.and_then(|before| parsed(name, before).ok());
            let mut own = before.cloned().unwrap_or_else(|| json!({}));
            if fresh || own.get("baseUrl").is_none() && own.get("preset").is_none() {
                patch.name_preset(&mut own);
            }
            if fresh {
                patch.follow_gateway(&mut own);
            }
            let provider = patch.write_address(&mut own, old.as_ref())?;
            let is_moved = old
                .as_ref()
                .is_some_and(|old| old.base_url.origin() != provider.base_url.origin())
                && own.get("baseUrl").is_some();
            if is_moved && trust == Trust::Route {
                let replaced_keys = usize::from(patch.api_key.is_given());
                dropped = provider.keys.len() > replaced_keys
                    || !provider.config.headers.is_empty() && !patch.headers.is_given();
                if dropped && !patch.confirmed {
                    return Err(Error::Unconfirmed(format!(
                        "{} is another host, so the stored keys and headers of {name} would be \
                         deleted.",
                        provider.base_url.origin().ascii_serialization()
                    )));
                }
                for key in ["apiKey", "apiKeyPool", "apiKeyCommand", "headers"] {
                    put(&mut own, key, ());
                }
            }
            patch.write_secrets(&mut own, &provider, trust)?;
            patch.write_options(&mut own);
            quirks::write(&mut own, "quirks", &patch.quirks, trust)?;
            quirks::write_by_model(&mut own, &patch.model_quirks, trust)?;
            let provider = parsed(name, &own)?;
            let had_implicit_key =
                old.is_some_and(|old| old.keys.is_empty() && !old.usual_key_env().is_empty());
            if is_moved || !had_implicit_key {
                trust.check_implicit_key(&provider, &provider.keys)?;
            }
            if fresh {
                name_usual_key(&mut own, &provider, trust);
            }
            document["providers"][name] = own;
            match patch.set_default {
                Some(true) => put(document, "defaultProvider", name),
                Some(false)
                    if document
                        .get("defaultProvider")
                        .is_some_and(|own| own == name) =>
                {
                    put(document, "defaultProvider", ())
                }
                _ => {}
            }
            Ok(())
        })?;
        let view = self.list().into_iter().find(|view| view.name == name);
        let keyless = view
            .as_ref()
            .filter(|view| view.state == ProviderState::NoKey)
            .and_then(ProviderView::warning);
        let dropped = dropped
            .then(|| "The host changed, so the stored keys and headers were dropped.".to_owned());
        let dependents = (patch.disabled == Field::Set(true)).then(|| {
            self.references
                .dependents(&Removal::Provider(name.to_owned()))
        });
        let snapshot = &self.home.state().snapshot;
        let unmatched = quirks::unmatched(snapshot, name, &patch.model_quirks);
        let unlisted = patch
            .selected_models
            .value()
            .and_then(|selected| roster_warning(snapshot, name, selected));
        Ok(saved
            .warn(self.default_model_warning(name))
            .warn(unlisted)
            .warn(unmatched)
            .warn(dropped)
            .warn(keyless)
            .warn(dependents_warning(&dependents.unwrap_or_default()))
            .reply(ChangedProvider { provider: view }))
    }

    /// Warns of a default model that the provider's own list lacks.
    fn default_model_warning(&self, name: &str) -> Option<String> {
        let state = self.home.state();
        let provider = state
            .snapshot
            .providers
            .get(name)
            .filter(|own| !own.config.disabled)?;
        let model = format!("{name}/{}", provider.config.default_model.as_ref()?);
        let cause = why_unusable(&state.snapshot, &model, &[])?;
        Some(format!(
            "The default model {model} cannot be served: {cause}. {}",
            self.references.catalog.nearest(&model)
        ))
    }

    /// Lists the models of a provider that was just written, and brings the reply up to date with them.
    pub async fn list_models_of(
        &self,
        mut saved: Saved<ChangedProvider>,
        patience: Duration,
    ) -> Saved<ChangedProvider> {
        let Some(before) = saved.state.provider.take() else {
            return saved;
        };
        let outdated = [before.warning(), self.default_model_warning(&before.name)];
        self.providers
            .discovery
            .discover_within(Freshness::Cached, patience)
            .await;
        let refresh = crate::offload(true, || self.config.attachment.sync());
        saved.catalog_refresh = refresh.ok().or(saved.catalog_refresh);
        let now = self
            .list()
            .into_iter()
            .find(|view| view.name == before.name);
        saved
            .warnings
            .retain(|warning| !outdated.iter().flatten().any(|own| own == warning));
        let mut saved = saved
            .warn(now.as_ref().and_then(ProviderView::warning))
            .warn(self.default_model_warning(&before.name));
        saved.state.provider = now;
        saved
    }

    /// Why a provider with these dependents cannot be removed.
    pub fn why_it_stays(&self, name: &str, dependents: &[Reference]) -> Option<String> {
        if dependents
            .iter()
            .any(|dependent| dependent.kind == ReferenceKind::Combo)
        {
            return Some(format!(
                "`{name}` is used by {}; change or remove each combo first",
                describe_references(dependents)
            ));
        }
        let state = self.home.state();
        let (_, how) = state.detected.iter().find(|(found, _)| found == name)?;
        Some(format!(
            "`{name}` is not in the config: it was found because {how}. Disable it instead"
        ))
    }

    fn write_native(&self, patch: &ProviderPatch, trust: Trust) -> Result<Saved<ChangedProvider>> {
        if !patch.quirks.is_empty() || !patch.model_quirks.is_empty() {
            return Err(invalid("`openai` is relayed as it is, and takes no quirks"));
        }
        if patch.api_key.is_given() || !patch.base_url.is_given() && !patch.disabled.is_given() {
            return Err(invalid(
                "`openai` names Codex's own login (`codex login`); to use a key, add \
                 `openai-apikey`",
            ));
        }
        if patch.base_url.is_given() && trust == Trust::Route {
            return Err(invalid(
                "the addresses of `openai` can be set only in the config file or with the CLI",
            ));
        }
        let saved = self.config.edit(|document| {
            within(&mut document["providers"], NATIVE, |own| {
                patch.base_url.write(own, "baseUrl");
                patch.disabled.write(own, "disabled");
            });
            Ok(())
        })?;
        Ok(saved.reply(ChangedProvider { provider: None }))
    }

    pub fn remove(&self, name: &str) -> Result<Saved<Removed>> {
        let state = self.home.reload();
        let provider = provider_named(&state, name)?;
        let name = provider.name.as_str();
        let dependents = self
            .references
            .dependents(&Removal::Provider(name.to_owned()));
        if let Some(cause) = self.why_it_stays(name, &dependents) {
            return Err(Error::Conflict(cause));
        }
        let saved = self.config.edit(|document| {
            put(&mut document["providers"], name, ());
            let is_its = |model: &str| match state.snapshot.resolve(model) {
                Some(Resolved::Model(own)) => own.provider == name && model.contains('/'),
                _ => false,
            };
            forget_models(document, is_its);
            ["providerContextCaps", "providerContextCapValues"]
                .iter()
                .for_each(|key| within(document, key, |caps| put(caps, name, ())));
            if document
                .get("defaultProvider")
                .is_some_and(|own| own == name)
            {
                put(document, "defaultProvider", ());
            }
            document
                .get_mut("customModels")
                .and_then(Value::as_array_mut)
                .into_iter()
                .for_each(|all| all.retain(|model| model["provider"] != name));
            Ok(())
        })?;
        let left = provider.keys.iter().filter_map(forget_in_keyring);
        Ok(saved
            .warn(left)
            .warn(dependents_warning(&dependents))
            .removed(name))
    }
}
