//! Adding, changing and removing providers.

use indexmap::IndexMap;
use ocx_policy::config::{Adapter, NATIVE, ProviderConfig};
use ocx_policy::presets::PRESETS;
use ocx_policy::provider::{Provider, env_reference, keyring_reference};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Control, Field, KeyView, invalid, put, within};
use crate::health::Record;
use crate::state::State;
use crate::{Error, Result};

/// Who asks. A route must not be able to send a stored secret somewhere new.
#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    CommandLine,
    Route,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ProviderPatch {
    pub name: String,
    pub preset: Field<String>,
    pub adapter: Field<Adapter>,
    pub base_url: Field<String>,
    /// Write-only.
    pub api_key: Field<String>,
    pub headers: Field<IndexMap<String, String>>,
    pub default_model: Field<String>,
    pub models: Field<Vec<String>>,
    pub selected_models: Field<Vec<String>>,
    pub live_models: Field<bool>,
    pub disabled: Field<bool>,
    pub allow_encrypted_v2_agent_tasks: Field<bool>,
    /// Whether it takes the model names that nothing else claims.
    pub set_default: Option<bool>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProviderView {
    pub name: String,
    pub adapter: String,
    pub base_url: String,
    pub default_model: Option<String>,
    pub models: usize,
    pub keys: Vec<KeyView>,
    pub disabled: bool,
    pub is_default: bool,
    /// How it was found, when it is not in the config.
    pub detected: Option<String>,
    /// `disabled`, `no key`, `cooling down`, `failing`, `healthy`, `unreachable` or `not used yet`.
    pub state: String,
    pub problem: Option<String>,
    pub health: Record,
}

impl Trust {
    /// Refuses a value that would make ocx read a secret on the caller's behalf.
    pub(super) fn check_secret(self, value: &str, usual: &[&str]) -> Result<()> {
        let reads_secret =
            env_reference(value).is_some_and(|name| !usual.contains(&name)) || keyring_reference(value).is_some();
        if self == Trust::Route && reads_secret {
            return Err(invalid(
                "a reference to a variable or the keyring can be set only in the config file or with the CLI",
            ));
        }
        Ok(())
    }
}

fn parsed(name: &str, own: &Value) -> Result<Provider> {
    let loaded = ocx_policy::config::Loaded::new(&json!({"providers": {name: own}}))
        .map_err(|error| invalid(error.to_string()))?;
    let own = loaded.config.providers.get(name).cloned().unwrap_or_else(ProviderConfig::default);
    Provider::new(name, &own).map_err(|error| invalid(error.to_string()))
}

impl Control {
    pub(super) fn provider_named<'s>(&self, state: &'s State, name: &str) -> Result<&'s Provider> {
        state.snapshot.provider(name).ok_or_else(|| {
            let known: Vec<_> = state.snapshot.providers.keys().map(String::as_str).collect();
            Error::NotFound(format!(
                "no provider is named `{name}` (there are: {})",
                if known.is_empty() { "none".into() } else { known.join(", ") }
            ))
        })
    }

    /// Edits the config once what was only detected has been written into it, since any provider there ends detection.
    pub(super) fn edit_providers(&self, change: impl FnOnce(&mut Value) -> Result<()>) -> Result<super::Saved> {
        let detected = self.reload().detected.clone();
        let saved = self.edit(|document| {
            for (name, _) in &detected {
                document["providers"][name] = json!({});
            }
            change(document)
        })?;
        let state = self.state();
        let kept = detected
            .iter()
            .filter(|(name, _)| state.detected.is_empty() && state.snapshot.providers.contains_key(name));
        Ok(saved.warn(kept.map(|(name, how)| format!("{name} was found ({how}) and is now in the config."))))
    }

    pub fn presets() -> Vec<Value> {
        let row = |preset: &ocx_policy::presets::Preset| {
            json!({
                "name": preset.name, "label": preset.label, "adapter": preset.adapter, "baseUrl": preset.base_url,
                "keyEnv": preset.key_env.first(), "local": preset.local,
            })
        };
        PRESETS.iter().map(row).collect()
    }

    pub fn providers(&self) -> Vec<ProviderView> {
        let state = self.state();
        let view = |provider: &Provider| {
            let (name, health, keys) = (&provider.name, self.health.record(&provider.name), self.keys_of(provider));
            let keyless = (provider.needs_key() || !keys.is_empty()) && keys.iter().all(|key| !key.resolves);
            let listing_error = self.discovery.error(name);
            let (condition, problem) = match () {
                () if provider.config.disabled => ("disabled", None),
                () if keyless => (
                    "no key",
                    Some(keys.first().map_or("it has no key".into(), |key| format!("{} is not set", key.source))),
                ),
                () if health.failures_in_a_row > 0 && health.cooldown_seconds.is_some() => {
                    ("cooling down", health.last_error.clone())
                }
                () if health.failures_in_a_row > 0 => ("failing", health.last_error.clone()),
                () if health.last_success_ms.is_some() => ("healthy", None),
                () if listing_error.as_ref().is_some_and(|error| error.starts_with("cannot connect")) => {
                    ("unreachable", listing_error)
                }
                () => ("not used yet", listing_error.map(|error| format!("its models were not listed: {error}"))),
            };
            ProviderView {
                name: name.clone(),
                adapter: provider.adapter.to_string(),
                base_url: provider.shown_url(),
                default_model: provider.config.default_model.clone(),
                models: state.snapshot.entries.values().filter(|entry| entry.provider == *name).count(),
                keys,
                disabled: provider.config.disabled,
                is_default: state.config().default_provider.as_ref() == Some(name),
                detected: state.detected.iter().find(|(found, _)| found == name).map(|(_, how)| how.clone()),
                state: condition.to_owned(),
                problem,
                health,
            }
        };
        state.snapshot.providers.values().map(view).collect()
    }

    /// With `replace`, a provider of the same name is replaced whole.
    pub fn add_provider(&self, patch: &ProviderPatch, trust: Trust, replace: bool) -> Result<Value> {
        let state = self.reload();
        let configured = state.snapshot.providers.contains_key(&patch.name) && state.detected.is_empty();
        if configured && !replace || state.snapshot.known.accounts.contains(&patch.name) {
            return Err(Error::Conflict(format!("`{}` already exists; edit it, or pick another name", patch.name)));
        }
        if !patch.base_url.is_given()
            && patch.preset.value().is_none()
            && ocx_policy::presets::named(&patch.name).is_none()
            && patch.name != NATIVE
        {
            let nearest = ocx_policy::nearest(&patch.name, PRESETS.iter().map(|preset| preset.name), 3).join(", ");
            return Err(invalid(format!("`{}` is no preset (nearest: {nearest}), so it needs a base URL", patch.name)));
        }
        self.write_provider(patch, trust, true)
    }

    pub fn edit_provider(&self, patch: &ProviderPatch, trust: Trust) -> Result<Value> {
        if patch.name != NATIVE && !self.reload().snapshot.providers.contains_key(&patch.name) {
            return Err(Error::NotFound(format!("no provider is named `{}`", patch.name)));
        }
        self.write_provider(patch, trust, false)
    }

    fn write_provider(&self, patch: &ProviderPatch, trust: Trust, fresh: bool) -> Result<Value> {
        let name = patch.name.as_str();
        if name == NATIVE {
            return self.write_native(patch, trust);
        }
        let mut dropped = false;
        let saved = self.edit_providers(|document| {
            let before = document["providers"].get(name).filter(|_| !fresh).cloned();
            let mut own = before.clone().unwrap_or_else(|| json!({}));
            patch.preset.write(&mut own, "preset");
            patch.adapter.write(&mut own, "adapter");
            // A form sends back the address as it was shown, without its query.
            if before.as_ref().and_then(|before| parsed(name, before).ok()).map(|old| old.shown_url()).as_ref()
                != patch.base_url.value()
                || patch.base_url == Field::Clear
            {
                patch.base_url.write(&mut own, "baseUrl");
            }
            if own.get("adapter").is_none() {
                own["adapter"] = json!(parsed(name, &own).map_or(Adapter::Chat, |provider| provider.adapter));
            }
            let provider = parsed(name, &own)?;
            if own.get("baseUrl").is_none() {
                own["baseUrl"] = provider.shown_url().into();
            }
            let moved =
                before.is_some_and(|before| parsed(name, &before).is_ok_and(|old| old.base_url != provider.base_url));
            if moved && trust == Trust::Route {
                dropped = !provider.keys.is_empty() || !provider.config.headers.is_empty();
                ["apiKey", "apiKeyPool", "headers"].iter().for_each(|key| put(&mut own, key, ()));
            }
            patch.api_key.value().map(|key| trust.check_secret(key, provider.usual_key_env())).transpose()?;
            patch.headers.value().into_iter().flatten().try_for_each(|(_, value)| trust.check_secret(value, &[]))?;
            patch.api_key.write(&mut own, "apiKey");
            if let Some(variable) = provider
                .usual_key_env()
                .iter()
                .find(|name| crate::credentials::variable(name).is_some())
                .or(provider.usual_key_env().first())
                && fresh
                && provider.needs_key()
                && own.get("apiKey").is_none()
            {
                own["apiKey"] = format!("${{{variable}}}").into();
            }
            patch.headers.write(&mut own, "headers");
            patch.default_model.write(&mut own, "defaultModel");
            patch.models.write(&mut own, "models");
            patch.selected_models.write(&mut own, "selectedModels");
            patch.live_models.write(&mut own, "liveModels");
            patch.disabled.write(&mut own, "disabled");
            patch.allow_encrypted_v2_agent_tasks.write(&mut own, "allowEncryptedV2AgentTasks");
            document["providers"][name] = own;
            match patch.set_default {
                Some(true) => put(document, "defaultProvider", name),
                Some(false) if document.get("defaultProvider").is_some_and(|own| own == name) => {
                    put(document, "defaultProvider", ())
                }
                _ => {}
            }
            Ok(())
        })?;
        let view = self.providers().into_iter().find(|view| view.name == name);
        let keyless = view.as_ref().filter(|view| view.state == "no key").and_then(|view| view.problem.clone());
        let keyless = keyless.map(|problem| format!("{problem}. Set it, or run `ocx account add-key {name}`."));
        let dropped = dropped.then(|| "The address changed, so the stored keys and headers were dropped.".to_owned());
        Ok(saved.warn(dropped).warn(keyless).reply(json!({"provider": view})))
    }

    fn write_native(&self, patch: &ProviderPatch, trust: Trust) -> Result<Value> {
        if patch.api_key.is_given() || !patch.base_url.is_given() && !patch.disabled.is_given() {
            return Err(invalid("`openai` names Codex's own login (`codex login`); to use a key, add `openai-apikey`"));
        }
        if patch.base_url.is_given() && trust == Trust::Route {
            return Err(invalid("the addresses of `openai` can be set only in the config file or with the CLI"));
        }
        let saved = self.edit(|document| {
            within(&mut document["providers"], NATIVE, |own| {
                patch.base_url.write(own, "baseUrl");
                patch.disabled.write(own, "disabled");
            });
            Ok(())
        })?;
        Ok(saved.reply(json!({})))
    }

    pub fn remove_provider(&self, name: &str) -> Result<Value> {
        let state = self.reload();
        let provider = self.provider_named(&state, name)?;
        let name = provider.name.as_str();
        if let Some((id, _)) =
            state.config().combos.iter().find(|(_, combo)| combo.targets.iter().any(|target| target.provider == name))
        {
            return Err(Error::Conflict(format!("combo `{id}` uses `{name}`; change or remove the combo first")));
        }
        if let Some((_, how)) = state.detected.iter().find(|(found, _)| found == name) {
            return Err(Error::Conflict(format!(
                "`{name}` is not in the config: it was found because {how}. Disable it instead"
            )));
        }
        let saved = self.edit(|document| {
            put(&mut document["providers"], name, ());
            ["providerContextCaps", "providerContextCapValues"]
                .iter()
                .for_each(|key| within(document, key, |caps| put(caps, name, ())));
            if document.get("defaultProvider").is_some_and(|own| own == name) {
                put(document, "defaultProvider", ());
            }
            document
                .get_mut("customModels")
                .and_then(Value::as_array_mut)
                .into_iter()
                .for_each(|all| all.retain(|model| model["provider"] != name));
            Ok(())
        })?;
        let left = provider.keys.iter().filter_map(super::accounts::forget_in_keyring);
        Ok(saved.warn(left).reply(json!({"removed": name})))
    }
}
