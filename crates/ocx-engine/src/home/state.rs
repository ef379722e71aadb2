//! The current snapshot, rebuilt when the files behind it change. A bad edit leaves the last good
//! one in place.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use ocx_codex::home::{CodexHome, Login};
use ocx_codex::{files, roles, wiring};
use ocx_policy::config::Adapter;
use ocx_policy::config::{Config, NATIVE, ProviderConfig};
use ocx_policy::facts::{CuttingServer, Facts};
use ocx_policy::load::{Loaded, parse_document};
use ocx_policy::offer::Offer;
use ocx_policy::presets::PRESETS;
use ocx_policy::provider::Provider;
use ocx_policy::provider::parse_url;
use ocx_policy::snapshot::{Discovered, Snapshot};
use parking_lot::Mutex;

use super::environment;
use super::learned::{CacheFile, DiscoveryCache, Stamp, stamp};
use super::paths::Paths;
use crate::base::{Error, Result, offload, variable};

/// How long a provider's search stays off after it was refused.
const REFUSAL_LIFETIME_MS: i64 = 86_400_000;

/// The snapshot that requests and commands read, and what was noticed while building it.
pub struct State {
    pub snapshot: Snapshot,
    pub login: Login,
    pub warnings: Vec<String>,
    /// Providers that are not in the config, each with how it was found.
    pub detected: Vec<(String, String)>,
    /// A digest that changes whenever the catalog may have changed.
    pub digest: String,
}

impl State {
    pub fn offer(&self) -> Offer<'_> {
        Offer {
            snapshot: &self.snapshot,
            signed_in: self.login != Login::None,
        }
    }

    pub fn config(&self) -> &Config {
        &self.snapshot.config
    }
}

/// Everything that a state is built from.
struct Inputs {
    text: String,
    login: Login,
    accounts: Vec<String>,
    role_models: HashMap<String, (Option<String>, Option<String>)>,
    legacy_fallbacks: Vec<(String, Vec<String>)>,
    delegates: bool,
    has_mcp: bool,
    refused_search: HashMap<String, String>,
    learned: Arc<DiscoveryCache>,
}

impl PartialEq for Inputs {
    fn eq(&self, other: &Self) -> bool {
        (
            &self.text,
            self.login,
            &self.accounts,
            &self.role_models,
            &self.legacy_fallbacks,
        ) == (
            &other.text,
            other.login,
            &other.accounts,
            &other.role_models,
            &other.legacy_fallbacks,
        ) && self.delegates == other.delegates
            && self.has_mcp == other.has_mcp
            && self.refused_search == other.refused_search
            && Arc::ptr_eq(&self.learned, &other.learned)
    }
}

struct Current {
    stamps: [Stamp; 3],
    inputs: Inputs,
    state: Arc<State>,
    error: Option<String>,
}

/// Called with the name of a provider whose address or keys were changed.
type EditListener = Box<dyn Fn(&str) + Send + Sync>;

/// ocx's folder and Codex's, with the snapshot that is built from their files.
pub struct Home {
    pub paths: Paths,
    pub codex: CodexHome,
    pub(crate) learned: CacheFile,
    current: Mutex<Current>,
    on_provider_edit: OnceLock<EditListener>,
}

fn account_names(paths: &Paths) -> Vec<String> {
    let folders = std::fs::read_dir(paths.accounts())
        .into_iter()
        .flatten()
        .flatten();
    let signed_in = folders.filter(|folder| CodexHome(folder.path()).auth_path().exists());
    let mut names: Vec<_> = signed_in
        .filter_map(|folder| folder.file_name().into_string().ok())
        .collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    names
}

fn stamps(paths: &Paths, home: &CodexHome) -> [Stamp; 3] {
    [paths.config(), paths.accounts(), home.roles_dir()].map(|path| stamp(&path))
}

pub(crate) fn config_text(paths: &Paths) -> Result<String> {
    Ok(files::read(&paths.config())?.unwrap_or_else(|| "{}".to_owned()))
}

pub(crate) fn in_config(paths: &Paths, cause: impl std::fmt::Display) -> Error {
    Error::Failed(format!("{}: {cause}", paths.config().display()))
}

impl Inputs {
    fn read(
        text: String,
        paths: &Paths,
        home: &CodexHome,
        store: &CacheFile,
        last_login: Login,
    ) -> Self {
        let learned = store.get();
        let auth = home.auth();
        let login = match (auth.login(), learned.keyring_login) {
            // Codex rewrites `auth.json` in place, so it can be caught half written.
            (Login::None, _) if auth.0.is_null() && home.auth_path().exists() => last_login,
            (Login::None, Some(chatgpt)) => {
                if chatgpt {
                    Login::ChatGpt
                } else {
                    Login::ApiKey
                }
            }
            (login, _) => login,
        };
        let roles = roles::find(home, None);
        let codex = home.config().ok();
        let delegates = !roles.is_empty()
            || codex
                .as_ref()
                .is_some_and(|config| config.item("agents").is_some() || wiring::v2_flag(config));
        let recent = learned
            .refused_search
            .iter()
            .filter(|(_, (at_ms, _))| crate::base::now_ms() - at_ms < REFUSAL_LIFETIME_MS);
        let refused_search = recent
            .map(|(model, (_, words))| (model.clone(), words.clone()))
            .collect();
        let role_models = roles
            .iter()
            .map(|role| (role.name.clone(), (role.model.clone(), role.effort.clone())))
            .collect();
        let roles = roles
            .into_iter()
            .filter(|role| !role.legacy_fallback.is_empty());
        let legacy_fallbacks = roles
            .filter_map(|role| Some((role.model?, role.legacy_fallback)))
            .collect();
        Self {
            text,
            login,
            accounts: account_names(paths),
            role_models,
            legacy_fallbacks,
            delegates,
            has_mcp: codex.as_ref().is_some_and(wiring::has_mcp),
            refused_search,
            learned,
        }
    }

    fn build(&self, paths: &Paths) -> Result<State> {
        let loaded = parse_document(&self.text).and_then(|document| Loaded::new(&document));
        let loaded = loaded.map_err(|error| in_config(paths, error))?;
        let mut warnings = loaded.warnings();
        let mut config = loaded.config;
        let detected = detect(&mut config, &self.learned);
        warnings.extend(environment::follow_gateways(&mut config));
        environment::fill_places(&mut config);
        use_ollamas_own_api(&mut config, &self.learned);
        let providers: Vec<_> = config
            .providers
            .iter()
            .filter_map(|(name, own)| Provider::new(name, own).ok())
            .collect();
        let current = providers.iter().filter_map(|provider| {
            let listing = self
                .learned
                .listings
                .get(&provider.name)
                .filter(|listing| listing.source == provider.shown_url())?;
            Some((provider.name.clone(), listing.models.clone()))
        });
        let keyless = providers
            .iter()
            .filter(|provider| environment::lacks_key(provider));
        let models_dev = if config.models_dev == Some(false) {
            HashMap::new()
        } else {
            let listings = self.learned.models_dev.iter();
            listings
                .map(|(id, listing)| (id.clone(), listing.models.clone()))
                .collect()
        };
        let known = Discovered {
            listings: current.collect(),
            models_dev,
            natives: self.learned.natives.clone(),
            accounts: self.accounts.clone(),
            role_models: self.role_models.clone(),
            legacy_fallbacks: self.legacy_fallbacks.clone(),
            delegates: self.delegates,
            has_mcp: self.has_mcp,
            refused_search: self.refused_search.clone(),
            most_used: self.learned.most_used.clone(),
            keyless: keyless.map(|provider| provider.name.clone()).collect(),
        };
        let snapshot = Snapshot::new(config, known).map_err(|error| in_config(paths, error))?;
        let entries = serde_json::to_string(&snapshot.entries).unwrap_or_default();
        let all = format!(
            "{} {} {:?} {} {:?} {entries}",
            self.text,
            self.has_mcp,
            self.login,
            self.learned.natives_digest,
            self.learned.most_used
        );
        Ok(State {
            snapshot,
            login: self.login,
            warnings,
            detected,
            digest: ocx_wire::digest(&all, 16),
        })
    }
}

pub(crate) fn detects(config: &Config) -> bool {
    config.detect_providers != Some(false) && config.providers.keys().all(|name| name == NATIVE)
}

/// With nothing configured, adds the presets whose key is in the environment or whose local server
/// answered.
fn detect(config: &mut Config, learned: &DiscoveryCache) -> Vec<(String, String)> {
    if !detects(config) {
        return Vec::new();
    }
    let mut found = Vec::new();
    for preset in PRESETS.iter().filter(|preset| preset.detected) {
        let gateway = environment::gateway(preset);
        if preset.base_url.is_empty()
            && gateway
                .as_ref()
                .is_none_or(|own| parse_url(&own.url).is_err())
        {
            continue;
        }
        let variable = preset
            .key_env
            .iter()
            .find(|name| !preset.local && variable(name).is_some());
        if let Some(variable) = variable {
            let place = gateway
                .map(|own| format!(", for {}", own.url_variable))
                .unwrap_or_default();
            found.push((preset.name.to_owned(), format!("{variable} is set{place}")));
        } else if learned.local_servers.iter().any(|name| name == preset.name) {
            let other = learned.local_urls.get(preset.name);
            let url = other.map_or(preset.base_url, String::as_str);
            found.push((preset.name.to_owned(), format!("a server answers at {url}")));
        }
    }
    for (name, _) in &found {
        let own = ProviderConfig {
            base_url: learned.local_urls.get(name).cloned(),
            ..ProviderConfig::default()
        };
        config.providers.insert(name.clone(), own);
    }
    found
}

impl Home {
    /// Reads both folders without using the network. Fails on a bad config.
    pub fn open(paths: Paths, codex: CodexHome) -> Result<Arc<Self>> {
        let learned = CacheFile::new(&paths);
        let stamps = stamps(&paths, &codex);
        let inputs = Inputs::read(config_text(&paths)?, &paths, &codex, &learned, Login::None);
        let state = Arc::new(inputs.build(&paths)?);
        let current = Mutex::new(Current {
            stamps,
            inputs,
            state,
            error: None,
        });
        Ok(Arc::new(Self {
            paths,
            codex,
            learned,
            current,
            on_provider_edit: OnceLock::new(),
        }))
    }

    pub(crate) fn on_provider_edit(&self, listener: impl Fn(&str) + Send + Sync + 'static) {
        self.on_provider_edit.get_or_init(|| Box::new(listener));
    }

    /// The current state. Files are read only when their size or time has changed, so every request
    /// can call this.
    pub fn state(&self) -> Arc<State> {
        let now = stamps(&self.paths, &self.codex);
        let current = self.current.lock();
        if current.stamps == now {
            return current.state.clone();
        }
        drop(current);
        offload(true, || self.reload())
    }

    pub fn reload(&self) -> Arc<State> {
        let mut current = self.current.lock();
        current.stamps = stamps(&self.paths, &self.codex);
        let read = |text| {
            Inputs::read(
                text,
                &self.paths,
                &self.codex,
                &self.learned,
                current.inputs.login,
            )
        };
        let rebuilt =
            config_text(&self.paths)
                .map(read)
                .and_then(|inputs| match inputs == current.inputs {
                    true => Ok(None),
                    false => Ok(Some((inputs.build(&self.paths)?, inputs))),
                });
        match rebuilt {
            Ok(changed) => {
                current.error = None;
                if let Some((state, inputs)) = changed {
                    self.announce_edits(&current.state, &state);
                    current.state = Arc::new(state);
                    current.inputs = inputs;
                }
            }
            Err(error) => {
                if current.error.replace(error.to_string()) != Some(error.to_string()) {
                    tracing::error!("{error}. The last good config stays in use.");
                }
            }
        }
        current.state.clone()
    }

    /// Why the config on disk is not the one in use.
    pub fn config_error(&self) -> Option<String> {
        self.current.lock().error.clone()
    }

    fn announce_edits(&self, before: &State, after: &State) {
        for (name, old) in &before.snapshot.providers {
            let same = |new: &ocx_policy::provider::Provider| {
                new.base_url == old.base_url && new.keys == old.keys && new.adapter == old.adapter
            };
            if !after.snapshot.providers.get(name).is_some_and(same)
                && let Some(listener) = self.on_provider_edit.get()
            {
                listener(name);
            }
        }
    }
}

/// Ollama's compatible routes cut a long prompt without saying so, and only its own API can be
/// told not to. So a provider that is recognised as Ollama is spoken to in that API, whatever its
/// adapter says.
fn use_ollamas_own_api(config: &mut Config, learned: &DiscoveryCache) {
    for (name, own) in &mut config.providers {
        let mut native = own.clone();
        native.adapter = Some(Adapter::Ollama);
        let (Ok(provider), Ok(as_ollama)) =
            (Provider::new(name, own), Provider::new(name, &native))
        else {
            continue;
        };
        let has_listed_as_ollama = learned.listings.get(name).is_some_and(|listing| {
            let is_ollamas = |facts: &Facts| facts.server == Some(CuttingServer::Ollama);
            [provider.shown_url(), as_ollama.shown_url()].contains(&listing.source)
                && listing.models.values().any(is_ollamas)
        });
        if has_listed_as_ollama || provider.is_ollama_on_other_route() {
            *own = native;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_server_is_used_with_its_preset_at_the_address_that_answered() {
        let name = "llamacpp";
        let other = ocx_policy::presets::named(name).unwrap().other_urls[0];
        for (local_urls, port) in [
            (HashMap::new(), 8080),
            (HashMap::from([(name.to_owned(), other.to_owned())]), 9931),
        ] {
            let learned = DiscoveryCache {
                local_servers: vec![name.to_owned()],
                local_urls,
                ..DiscoveryCache::default()
            };
            let mut config = Config::default();
            let found = detect(&mut config, &learned);
            let how = format!("a server answers at http://127.0.0.1:{port}/v1");
            assert!(found.contains(&(name.to_owned(), how)));
            let provider = Provider::new(name, &config.providers[name]).unwrap();
            assert_eq!(provider.base_url.port(), Some(port));
            assert_eq!(provider.preset.unwrap().name, name);
        }
    }
}
