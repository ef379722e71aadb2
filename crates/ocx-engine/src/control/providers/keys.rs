//! Providers' keys. No secret is ever given out.

use ocx_policy::provider::{KeySource, Provider, env_reference, key_id, keyring_reference};
use ocx_wire::failure::Kind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::lookup::provider_named;
use crate::base::{Error, Result, now_ms, variable};
use crate::control::change::{Removed, Saved, Trust, invalid, put};
use crate::control::config::ConfigFile;
use crate::home::Home;
use crate::providers::Providers;
use crate::providers::credentials::in_keyring;
use crate::providers::health::CooldownKey;

/// One key, without its value.
#[derive(Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyView {
    pub id: String,
    pub label: Option<String>,
    /// A variable's name, `keyring` or `config`.
    pub source: String,
    pub resolves: bool,
    #[serde(rename = "restingSeconds")]
    pub cooldown_seconds: Option<u64>,
}

/// The id of a key that was stored.
#[derive(Debug, JsonSchema, Serialize)]
pub struct AddedKey {
    pub id: String,
}

/// A key for a provider's pool.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NewKey {
    pub key: String,
    pub label: Option<String>,
    /// Keep the key in the system keyring, not in the config file.
    pub keyring: bool,
}

/// Deletes a key from the system keyring, if it is there. Returns a warning if that fails.
pub(crate) fn forget_in_keyring(key: &KeySource) -> Option<String> {
    in_keyring(keyring_reference(&key.source)?, |entry| {
        entry.delete_credential()
    })
    .err()
}

/// Writes a provider's keys back: the first in `apiKey`, and all of them in the pool when there is
/// more to keep.
fn store(own: &mut Value, keys: &[KeySource]) {
    if keys.iter().all(|key| key.command.is_none()) {
        put(own, "apiKeyCommand", ());
    }
    let keys: Vec<_> = keys.iter().filter(|key| key.command.is_none()).collect();
    let stored = own
        .get("apiKeyPool")
        .and_then(Value::as_array)
        .cloned()
        .unwrap_or_default();
    let entry = |key: &KeySource| {
        let known = stored
            .iter()
            .find(|entry| entry["key"].as_str().map(str::trim) == Some(&key.source))
            .cloned();
        let mut entry =
            known.unwrap_or_else(|| json!({"id": key.id, "key": key.source, "addedAt": now_ms()}));
        put(&mut entry, "label", &key.label);
        entry
    };
    let pooled = keys.len() > 1 || keys.iter().any(|key| key.label.is_some());
    put(own, "apiKey", keys.first().map(|key| &key.source));
    put(
        own,
        "apiKeyPool",
        pooled.then(|| keys.iter().copied().map(entry).collect::<Value>()),
    );
}

/// Adds and removes providers' keys.
pub struct Keys<'a> {
    pub(crate) home: &'a Home,
    pub(crate) providers: &'a Providers,
    pub(crate) config: ConfigFile<'a>,
}

impl Keys<'_> {
    pub(crate) fn list(&self, provider: &Provider) -> Vec<KeyView> {
        let view = |key: &KeySource| {
            let place = if key.command.is_some() {
                "command"
            } else if keyring_reference(&key.source).is_some() {
                "keyring"
            } else {
                "config"
            };
            let program = key.command.as_ref().and_then(|words| words.first());
            KeyView {
                id: key.id.clone(),
                label: key.label.clone(),
                source: env_reference(&key.source).unwrap_or(place).to_owned(),
                resolves: program.is_none_or(|name| which::which(name).is_ok())
                    && env_reference(&key.source).is_none_or(|name| variable(name).is_some()),
                cooldown_seconds: self
                    .providers
                    .health
                    .cooldown(&CooldownKey::Key(provider.name.clone(), key.id.clone()))
                    .map(|(left, _)| left),
            }
        };
        keys_in_use(provider).iter().map(view).collect()
    }

    pub fn add(&self, provider: &str, new: &NewKey, trust: Trust) -> Result<Saved<AddedKey>> {
        let state = self.home.reload();
        let secret = new.key.trim();
        let provider = provider_named(&state, provider)?;
        if secret.is_empty() || !secret.chars().all(|c| c.is_ascii_graphic()) {
            return Err(invalid("key: must be one word of printable ASCII"));
        }
        trust.check_key(secret, provider)?;
        let id = key_id(secret);
        let mut keys = keys_in_use(provider);
        if keys.iter().any(|key| key.id == id || key.source == secret) {
            return Err(Error::Conflict(format!(
                "{} already has this key",
                provider.name
            )));
        }
        let mut source = secret.to_owned();
        if new.keyring {
            let entry = format!("{}/{id}", provider.name);
            in_keyring(&entry, |entry| entry.set_password(secret)).map_err(Error::Failed)?;
            source = format!("keychain:{entry}");
        }
        // A preset's variable that is not set is only a placeholder, and would fail ahead of the
        // new key.
        keys.retain(|key| {
            env_reference(&key.source).is_none_or(|name| {
                variable(name).is_some() || !provider.usual_key_env().contains(&name)
            })
        });
        keys.push(KeySource {
            command: None,
            id: id.clone(),
            label: new.label.clone().filter(|label| !label.is_empty()),
            source,
        });
        Ok(self.store_keys(provider, &keys)?.reply(AddedKey { id }))
    }

    /// Tries a key that was just added on the provider's list of models. Some providers give that
    /// list to anyone, so only a refusal proves anything.
    pub async fn try_added(&self, provider: &str, saved: Saved<AddedKey>) -> Saved<AddedKey> {
        let state = self.home.state();
        let refusal = async {
            let provider = provider_named(&state, provider).ok()?;
            if provider.config.disabled || !provider.lists_models() {
                return None;
            }
            let key = provider
                .keys
                .iter()
                .position(|key| key.id == saved.state.id)?;
            let failure = self
                .providers
                .discovery
                .try_key(provider, key)
                .await
                .err()?;
            (failure.kind == Kind::Auth).then_some(failure.message)
        };
        match refusal.await {
            Some(cause) => {
                saved.warn([format!("The key is stored, but it does not work: {cause}")])
            }
            None => saved.noting("The key is stored. No model has been called with it yet."),
        }
    }

    pub fn remove(&self, provider: &str, id: &str, trust: Trust) -> Result<Saved<Removed>> {
        let state = self.home.reload();
        let provider = provider_named(&state, provider)?;
        let mut keys = provider.keys.clone();
        let position = keys
            .iter()
            .position(|key| key.id == id || key.label.as_deref() == Some(id));
        let removed = keys.remove(position.ok_or_else(|| {
            Error::NotFound(format!("{} has no stored key `{id}`", provider.name))
        })?);
        trust.check_implicit_key(provider, &keys)?;
        Ok(self
            .store_keys(provider, &keys)?
            .warn(forget_in_keyring(&removed))
            .removed(removed.id))
    }

    /// Saves `keys`. They were read before the config's lock was taken, so this fails if the
    /// provider has changed since.
    fn store_keys(&self, provider: &Provider, keys: &[KeySource]) -> Result<Saved> {
        self.config.edit_providers(|document| {
            let now = self.home.reload();
            let same = now
                .snapshot
                .providers
                .get(&provider.name)
                .is_some_and(|now| now.base_url == provider.base_url && now.keys == provider.keys);
            if !same {
                return Err(Error::Conflict(format!(
                    "{} was changed meanwhile; try again",
                    provider.name
                )));
            }
            store(&mut document["providers"][&provider.name], keys);
            Ok(())
        })
    }

    /// Deletes this home's keys from the system keyring. Returns a warning for each that could not
    /// be deleted.
    pub fn forget_keyring(&self) -> Vec<String> {
        self.home
            .state()
            .snapshot
            .providers
            .values()
            .flat_map(|provider| &provider.keys)
            .filter_map(forget_in_keyring)
            .collect()
    }
}

/// The configured keys, or else the preset's variable that stands in for them.
fn keys_in_use(provider: &Provider) -> Vec<KeySource> {
    let usual = provider
        .usual_key_env()
        .iter()
        .find(|name| provider.keys.is_empty() && variable(name).is_some());
    let usual = usual
        .map(|name| format!("${{{name}}}"))
        .map(|source| KeySource {
            id: key_id(&source),
            label: None,
            source,
            command: None,
        });
    provider.keys.iter().cloned().chain(usual).collect()
}
