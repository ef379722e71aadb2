//! Providers' keys and the user's ChatGPT accounts. No secret is ever given out.

use std::process::Command;

use ocx_codex::files;
use ocx_codex::home::{CodexHome, Login};
use ocx_policy::config::{COMBO, NATIVE, check_name};
use ocx_policy::provider::{KeySource, Provider, env_reference, key_id, keyring_reference};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Control, Trust, invalid, put};
use crate::accounts::MAIN;
use crate::credentials::{in_keyring, variable};
use crate::health::{Quota, Subject};
use crate::{Error, Result, now_ms};

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyView {
    pub id: String,
    pub label: Option<String>,
    /// A variable's name, `keyring` or `config`.
    pub source: String,
    pub resolves: bool,
    pub resting_seconds: Option<u64>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AccountView {
    pub name: String,
    pub email: Option<String>,
    pub quota: Option<Quota>,
    pub resting_seconds: Option<u64>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NewKey {
    pub key: String,
    pub label: Option<String>,
    /// Keep it in the system keyring, not in the config file.
    pub keyring: bool,
}

/// A warning if a key could not be taken out of the keyring.
pub(super) fn forget_in_keyring(key: &KeySource) -> Option<String> {
    in_keyring(keyring_reference(&key.source)?, |entry| entry.delete_credential()).err()
}

/// Writes a provider's keys back: the first in `apiKey`, and all of them in the pool when there is more to keep.
fn store(own: &mut Value, keys: &[KeySource]) {
    let stored = own.get("apiKeyPool").and_then(Value::as_array).cloned().unwrap_or_default();
    let entry = |key: &KeySource| {
        let known = stored.iter().find(|entry| entry["key"].as_str().map(str::trim) == Some(&key.source)).cloned();
        let mut entry = known.unwrap_or_else(|| json!({"id": key.id, "key": key.source, "addedAt": now_ms()}));
        put(&mut entry, "label", &key.label);
        entry
    };
    let pooled = keys.len() > 1 || keys.iter().any(|key| key.label.is_some());
    put(own, "apiKey", keys.first().map(|key| &key.source));
    put(own, "apiKeyPool", pooled.then(|| keys.iter().map(entry).collect::<Value>()));
}

impl Control {
    pub(super) fn keys_of(&self, provider: &Provider) -> Vec<KeyView> {
        let view = |key: &KeySource| {
            let place = if keyring_reference(&key.source).is_some() { "keyring" } else { "config" };
            KeyView {
                id: key.id.clone(),
                label: key.label.clone(),
                source: env_reference(&key.source).unwrap_or(place).to_owned(),
                resolves: env_reference(&key.source).is_none_or(|name| variable(name).is_some()),
                resting_seconds: self
                    .health
                    .resting(&Subject::Key(provider.name.clone(), key.id.clone()))
                    .map(|(left, _)| left),
            }
        };
        keys_in_use(provider).iter().map(view).collect()
    }

    pub fn add_key(&self, provider: &str, new: &NewKey, trust: Trust) -> Result<Value> {
        let (state, secret) = (self.reload(), new.key.trim());
        let provider = self.provider_named(&state, provider)?;
        if secret.is_empty() || !secret.chars().all(|c| c.is_ascii_graphic()) {
            return Err(invalid("key: must be one word of printable ASCII"));
        }
        trust.check_secret(secret, provider.usual_key_env())?;
        let (id, mut keys) = (key_id(secret), keys_in_use(provider));
        if keys.iter().any(|key| key.id == id || key.source == secret) {
            return Err(Error::Conflict(format!("{} already has this key", provider.name)));
        }
        let mut source = secret.to_owned();
        if new.keyring {
            let entry = format!("{}/{id}", provider.name);
            in_keyring(&entry, |entry| entry.set_password(secret)).map_err(Error::Failed)?;
            source = format!("keychain:{entry}");
        }
        // A preset's variable that was never set is a placeholder, and would only fail first.
        keys.retain(|key| {
            env_reference(&key.source)
                .is_none_or(|name| variable(name).is_some() || !provider.usual_key_env().contains(&name))
        });
        keys.push(KeySource { id: id.clone(), label: new.label.clone().filter(|label| !label.is_empty()), source });
        Ok(self.store_keys(provider, &keys)?.reply(json!({"id": id})))
    }

    pub fn remove_key(&self, provider: &str, id: &str) -> Result<Value> {
        let state = self.reload();
        let provider = self.provider_named(&state, provider)?;
        let mut keys = provider.keys.clone();
        let position = keys.iter().position(|key| key.id == id || key.label.as_deref() == Some(id));
        let removed = keys
            .remove(position.ok_or_else(|| Error::NotFound(format!("{} has no stored key `{id}`", provider.name)))?);
        Ok(self.store_keys(provider, &keys)?.warn(forget_in_keyring(&removed)).reply(json!({"removed": removed.id})))
    }

    /// `keys` were read before the lock was taken, so they are written only if the provider is still the same.
    fn store_keys(&self, provider: &Provider, keys: &[KeySource]) -> Result<super::Saved> {
        self.edit_providers(|document| {
            let now = self.reload();
            let same = now
                .snapshot
                .providers
                .get(&provider.name)
                .is_some_and(|now| now.base_url == provider.base_url && now.keys == provider.keys);
            if !same {
                return Err(Error::Conflict(format!("{} was changed meanwhile; try again", provider.name)));
            }
            store(&mut document["providers"][&provider.name], keys);
            Ok(())
        })
    }

    /// Takes this home's keys out of the system keyring. Returns what could not be.
    pub fn forget_keyring(&self) -> Vec<String> {
        self.state()
            .snapshot
            .providers
            .values()
            .flat_map(|provider| &provider.keys)
            .filter_map(forget_in_keyring)
            .collect()
    }

    pub fn accounts(&self) -> Vec<AccountView> {
        let state = self.state();
        let view = |name: &str, home: &CodexHome| AccountView {
            name: name.to_owned(),
            email: home.auth().email(),
            quota: self.health.quota(name),
            resting_seconds: self.health.resting(&Subject::Account(name.to_owned())).map(|(left, _)| left),
        };
        let main = (state.login == Login::ChatGpt).then(|| view(MAIN, &self.codex_home));
        main.into_iter()
            .chain(state.snapshot.known.accounts.iter().map(|name| view(name, &self.accounts.home(name))))
            .collect()
    }

    /// Runs Codex's own login in a private home. An earlier login of that name stays until this one has succeeded.
    pub fn log_in(&self, name: &str, arguments: &[String]) -> Result<Value> {
        check_name(name).map_err(invalid)?;
        if [MAIN, NATIVE, COMBO].contains(&name) || self.state().snapshot.provider(name).is_some() {
            return Err(Error::Conflict(format!("the name `{name}` is taken")));
        }
        let codex = self
            .codex()
            .ok_or_else(|| Error::Failed("`codex` is not installed; `ocx codex` offers to install it".into()))?;
        let trial = self.accounts.home(&format!(".{name}"));
        files::create_dir(&trial.0)?;
        let mut login = Command::new(&codex.0);
        login.args(["-c", "cli_auth_credentials_store=\"file\"", "login"]).args(arguments).env("CODEX_HOME", &trial.0);
        let (status, auth) = (login.status(), trial.auth());
        let _ = std::fs::remove_dir_all(&trial.0);
        if !status.is_ok_and(|status| status.success()) || auth.login() != Login::ChatGpt {
            return Err(Error::Failed("Codex did not finish a ChatGPT login, so nothing was changed".into()));
        }
        files::write_private(&self.accounts.home(name).auth_path(), &auth.0.to_string())?;
        Ok(self.edit(|_| Ok(()))?.reply(json!({"note": format!("Signed in. Its models are named {name}/gpt-….")})))
    }

    pub fn remove_account(&self, name: &str) -> Result<Value> {
        if !self.reload().snapshot.known.accounts.iter().any(|known| known == name) {
            return Err(Error::NotFound(format!("ocx holds no account `{name}`")));
        }
        std::fs::remove_dir_all(self.accounts.home(name).0).map_err(|error| Error::Failed(error.to_string()))?;
        Ok(self.edit(|_| Ok(()))?.reply(json!({"removed": name})))
    }
}

/// The configured keys, or else the preset's variable that stands in for them.
fn keys_in_use(provider: &Provider) -> Vec<KeySource> {
    let usual = provider.usual_key_env().iter().find(|name| provider.keys.is_empty() && variable(name).is_some());
    let usual =
        usual.map(|name| format!("${{{name}}}")).map(|source| KeySource { id: key_id(&source), label: None, source });
    provider.keys.iter().cloned().chain(usual).collect()
}
