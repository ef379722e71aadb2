//! What providers have said of their keys' balances and quotas.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method};
use lru::LruCache;
use ocx_policy::config::Config;
use ocx_policy::provider::{KeySource, Provider, join};
use ocx_policy::quotas::{self, Allowance, QuotaRoute};
use ocx_wire::failure::{Failure, Kind};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::credentials::Credential;
use super::upstream::{self, Clients};
use crate::base::{lru, now_ms, offload};

const TIMEOUT: Duration = Duration::from_secs(8);
/// A balance can be topped up at any time, so a reading with no reset time is believed only this long.
const TRUSTED_MS: i64 = 10 * 60_000;

/// What one key had left at one time.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reading {
    pub read_ms: i64,
    /// Set for rate-limit headers, which are about the model that was called.
    pub model: Option<String>,
    pub allowances: Vec<Allowance>,
    /// Until when the key is taken to be spent.
    pub spent_until_ms: Option<i64>,
}

impl Reading {
    fn new(model: Option<&str>, allowances: Vec<Allowance>, is_spent: bool) -> Self {
        let read_ms = now_ms();
        let reset = allowances
            .iter()
            .filter(|own| own.remaining <= 0.0)
            .filter_map(|own| own.resets_ms)
            .max();
        // A rate limit that names no reset is over within moments.
        let until = reset.or(model.is_none().then_some(read_ms + TRUSTED_MS));
        Self {
            read_ms,
            model: model.map(str::to_owned),
            allowances,
            spent_until_ms: until.filter(|_| is_spent),
        }
    }

    pub fn is_spent(&self) -> bool {
        self.spent_until_ms.is_some_and(|until| until > now_ms())
    }
}

type Stored = Mutex<BTreeMap<String, Reading>>;

/// The latest readings, by key. Those of routes outlast a restart, in a file that may be deleted.
pub struct Quotas {
    path: PathBuf,
    of_routes: LazyLock<Stored, Box<dyn FnOnce() -> Stored + Send>>,
    of_headers: Mutex<LruCache<String, Reading>>,
}

/// A reading holds only for the address and the key that it was taken with.
fn slot(provider: &Provider, key: Option<&KeySource>) -> String {
    format!(
        "{} {} {}",
        provider.name,
        provider.shown_url(),
        key.map_or("", |key| &key.id)
    )
}

/// A provider's keys. One without any uses its usual variable, or none.
pub fn keys_of(provider: &Provider) -> Vec<Option<&KeySource>> {
    if provider.keys.is_empty() {
        vec![None]
    } else {
        provider.keys.iter().map(Some).collect()
    }
}

async fn ask(
    http: &Clients,
    config: &Config,
    provider: &Provider,
    credential: &Credential,
    route: &QuotaRoute,
) -> Result<(Vec<Allowance>, bool), Failure> {
    let mut url = join(&provider.base_url, &route.path);
    if route.path.starts_with('/') {
        url.set_path(&route.path);
    }
    let mut headers = credential.headers.clone();
    if route.bare_key
        && let Some(value) = headers.get_mut(AUTHORIZATION)
        && let Some(key) = value
            .as_bytes()
            .strip_prefix(b"Bearer ")
            .and_then(|key| HeaderValue::from_bytes(key).ok())
    {
        *value = key;
        value.set_sensitive(true);
    }
    let (_, body) = upstream::fetch(
        http.request(config, Method::GET, url)?.headers(headers),
        TIMEOUT,
    )
    .await?;
    let reply = serde_json::from_str(&body)
        .map_err(|_| Failure::new(Kind::Unusable, "its reply was not JSON"))?;
    Ok(route.read(&reply, now_ms()))
}

impl Quotas {
    pub fn new(path: PathBuf) -> Self {
        let file = path.clone();
        let load = move || {
            Mutex::new(
                std::fs::read(file)
                    .ok()
                    .and_then(|text| serde_json::from_slice(&text).ok())
                    .unwrap_or_default(),
            )
        };
        Self {
            path,
            of_routes: LazyLock::new(Box::new(load)),
            of_headers: lru(256),
        }
    }

    /// Asks the provider's own routes, and returns why nothing was learnt if that is so. None if it has none.
    pub async fn refresh(
        &self,
        http: &Clients,
        config: &Config,
        provider: &Provider,
        key: Option<&KeySource>,
    ) -> Option<String> {
        let routes: Vec<_> = quotas::routes(provider.preset?.name).collect();
        routes.first()?;
        let credential = match Credential::for_provider(provider, key, None).await {
            Ok(credential) => credential,
            Err(failure) => return Some(failure.message),
        };
        let (mut allowances, mut is_spent, mut problem) = (Vec::new(), false, None);
        for route in routes {
            match ask(http, config, provider, &credential, route).await {
                Ok((found, spent)) => {
                    allowances.extend(found);
                    is_spent |= spent;
                }
                Err(failure) => _ = problem.get_or_insert(credential.redact(&failure.message)),
            }
        }
        let is_known = is_spent || !allowances.is_empty();
        let text = {
            let mut stored = self.of_routes.lock();
            stored.remove(&slot(provider, key));
            stored.extend(is_known.then(|| {
                (
                    slot(provider, key),
                    Reading::new(None, allowances, is_spent),
                )
            }));
            serde_json::json!(*stored).to_string()
        };
        let _ = offload(true, || ocx_codex::files::write_private(&self.path, &text));
        (!is_known).then(|| {
            problem.unwrap_or_else(|| "its reply named no balance and no limit".to_owned())
        })
    }

    /// A call that was taken shows that its key is not spent, whatever was read before.
    pub(crate) fn note_reply(
        &self,
        provider: &Provider,
        key: Option<&KeySource>,
        model: &str,
        (is_taken, headers): (bool, &HeaderMap),
    ) {
        let slot = slot(provider, key);
        if is_taken && let Some(reading) = self.of_routes.lock().get_mut(&slot) {
            reading.spent_until_ms = None;
        }
        let texts = headers
            .iter()
            .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let allowances = quotas::from_headers(texts, now_ms());
        if !allowances.is_empty() {
            let is_spent = allowances.iter().any(|own| own.remaining <= 0.0);
            self.of_headers
                .lock()
                .put(slot, Reading::new(Some(model), allowances, is_spent));
        }
    }

    /// That of the provider's route, and then that of its latest headers.
    pub fn readings(&self, provider: &Provider, key: Option<&KeySource>) -> Vec<Reading> {
        let slot = slot(provider, key);
        let of_route = self.of_routes.lock().get(&slot).cloned();
        of_route
            .into_iter()
            .chain(self.of_headers.lock().peek(&slot).cloned())
            .collect()
    }

    pub(crate) fn is_spent(
        &self,
        provider: &Provider,
        key: Option<&KeySource>,
        model: &str,
    ) -> bool {
        let holds = |reading: &Reading| {
            reading.is_spent() && reading.model.as_deref().is_none_or(|own| own == model)
        };
        self.readings(provider, key).iter().any(holds)
    }

    /// Why a model is passed over, if every key is known to be spent for it.
    pub(crate) fn obstacle(&self, provider: &Provider, model: &str) -> Option<String> {
        let is_spent = keys_of(provider)
            .into_iter()
            .all(|key| self.is_spent(provider, key, model));
        is_spent.then(|| {
            format!(
                "its quota is spent (`ocx provider quota {}`)",
                provider.name
            )
        })
    }
}
