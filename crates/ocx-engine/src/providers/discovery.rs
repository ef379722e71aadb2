//! Finds models: in providers' listings, at models.dev, on local ports, and in the installed Codex.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use http::{HeaderMap, Method};
use ocx_codex::binary::Codex;
use ocx_codex::files;
use ocx_codex::home::Login;
use ocx_policy::config::{Config, ProviderConfig};
use ocx_policy::presets::{PRESETS, Preset};
use ocx_policy::provider::{Provider, is_loopback, join, parse_url};
use ocx_policy::{catalog, listing};
use ocx_wire::failure::Failure;
use ocx_wire::json::Object;
use parking_lot::Mutex;

use super::credentials::{Caller, Credential, forwarded};
use super::listings::ModelLister;
use super::upstream::{self, Clients};
use crate::base::{blocking, now_ms};
use crate::home::learned::{DiscoveryCache, Listing};
use crate::home::{Home, State, detects};

const LISTING_LIFETIME_MS: i64 = 3_600_000;
const MODELS_DEV_LIFETIME_MS: i64 = 24 * LISTING_LIFETIME_MS;
const RETRY_AFTER_FAILURE: Duration = Duration::from_secs(60);
const PROBE_TIMEOUT: Duration = Duration::from_millis(500);
const KEY_TIMEOUT: Duration = Duration::from_secs(3);
const TIMEOUT: Duration = Duration::from_secs(10);
/// Codex gives up on its own catalog request after five seconds.
const LIVE_CATALOG_TIMEOUT: Duration = Duration::from_secs(3);

/// Whether a list that is still current is read again.
#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    /// Read only what is missing or old.
    Cached,
    Now,
}

/// Keeps what is known of models up to date.
pub struct Discovery {
    home: Arc<Home>,
    http: Arc<Clients>,
    running: tokio::sync::Mutex<()>,
    inspecting: Mutex<()>,
    /// When each source was last asked, and how that failed.
    asked: Mutex<HashMap<String, (Instant, Option<Failure>)>>,
    /// The backend's catalog version, as its last reply gave it.
    upstream_etag: Mutex<Option<String>>,
}

impl Discovery {
    pub(crate) fn new(home: Arc<Home>, http: Arc<Clients>) -> Self {
        Self {
            home,
            http,
            running: Default::default(),
            inspecting: Mutex::default(),
            asked: Mutex::default(),
            upstream_etag: Mutex::default(),
        }
    }

    fn is_due(&self, source: &str, freshness: Freshness, old: bool) -> bool {
        let mut asked = self.asked.lock();
        let may_retry = asked
            .get(source)
            .is_none_or(|(at, _)| at.elapsed() > RETRY_AFTER_FAILURE);
        let due = freshness == Freshness::Now || old && may_retry;
        if due {
            asked.insert(source.to_owned(), (Instant::now(), None));
        }
        due
    }

    pub fn forget(&self, provider: &str) {
        self.asked.lock().remove(provider);
    }

    pub fn failure(&self, provider: &str) -> Option<Failure> {
        self.asked.lock().get(provider)?.1.clone()
    }

    pub fn note_upstream_etag(&self, headers: &HeaderMap) {
        if let Some(etag) = headers
            .get("x-models-etag")
            .and_then(|etag| etag.to_str().ok())
        {
            *self.upstream_etag.lock() = Some(etag.to_owned());
        }
    }

    /// The catalog's version. It also moves with the backend's own, so that Codex fetches new
    /// native models.
    pub fn catalog_etag(&self, state: &State) -> String {
        let upstream = self
            .upstream_etag
            .lock()
            .as_ref()
            .map(|etag| ocx_wire::digest(etag, 6));
        format!("\"ocx-{}{}\"", state.digest, upstream.unwrap_or_default())
    }

    pub fn codex(&self) -> Option<Codex> {
        Codex::find(&self.home.paths.npm_prefix())
    }

    pub fn codex_version(&self) -> Option<String> {
        self.home.learned.get().codex_version.clone()
    }

    /// Runs discovery and waits for at most `patience`. Slower sources are still read in the
    /// background.
    pub async fn discover_within(self: &Arc<Self>, freshness: Freshness, patience: Duration) {
        let discovery = self.clone();
        let _ = tokio::time::timeout(
            patience,
            tokio::spawn(async move { discovery.discover(freshness).await }),
        )
        .await;
    }

    pub async fn discover(self: &Arc<Self>, freshness: Freshness) {
        let _turn = self.running.lock().await;
        let routed = async {
            self.probe_local_servers(freshness).await;
            let state = self.home.reload();
            let live = |provider: &&Provider| !provider.config.disabled && provider.lists_models();
            let listings = state
                .snapshot
                .providers
                .values()
                .filter(live)
                .map(|p| self.list(state.config(), p, freshness));
            tokio::join!(join_all(listings), self.read_models_dev(&state));
        };
        tokio::join!(routed, self.discover_natives(freshness));
    }

    async fn learn(self: &Arc<Self>, change: impl FnOnce(&mut DiscoveryCache) + Send + 'static) {
        let discovery = self.clone();
        let _ = blocking(move || {
            Ok((
                discovery.home.learned.update(change),
                discovery.home.reload(),
            ))
        })
        .await;
    }

    async fn probe_local_servers(self: &Arc<Self>, freshness: Freshness) {
        let state = self.home.state();
        let unconfigured = !state.detected.is_empty() || detects(state.config());
        if !unconfigured || !self.is_due("/local", freshness, true) {
            return;
        }
        let probes = PRESETS
            .iter()
            .filter(|preset| preset.local && preset.detected)
            .map(|preset| self.find_local_server(state.config(), preset));
        let mut servers = Vec::new();
        let mut urls = HashMap::new();
        for provider in join_all(probes).await.into_iter().flatten() {
            if let Some(url) = &provider.config.base_url {
                urls.insert(provider.name.clone(), url.clone());
            }
            servers.push(provider.name);
        }
        let known = self.home.learned.get();
        if servers != known.local_servers || urls != known.local_urls {
            self.learn(|learned| {
                learned.local_servers = servers;
                learned.local_urls = urls;
            })
            .await;
        }
    }

    /// The provider at the first of a preset's addresses that lists models.
    async fn find_local_server(&self, config: &Config, preset: &Preset) -> Option<Provider> {
        let others = preset.other_urls.iter().map(|url| Some((*url).to_owned()));
        let probes = [None].into_iter().chain(others).map(|base_url| async {
            let own = ProviderConfig {
                base_url,
                ..ProviderConfig::default()
            };
            let provider = Provider::new(preset.name, &own).ok()?;
            let lister = ModelLister::new(&self.http, config, &provider, 0, PROBE_TIMEOUT);
            let has_models = lister.await.ok()?.has_models().await;
            has_models.then_some(provider)
        });
        join_all(probes).await.into_iter().flatten().next()
    }

    /// Turns a model's hosted search off for a day, with the provider's refusal in `words`. Without
    /// `words`, `name` is a provider, and search is turned back on for all its models.
    pub async fn note_refused_search(self: &Arc<Self>, name: String, words: Option<String>) {
        if words.is_none() && self.home.learned.get().refused_search.is_empty() {
            return;
        }
        self.learn(move |learned| match words {
            Some(words) => drop(learned.refused_search.insert(name, (now_ms(), words))),
            None => learned
                .refused_search
                .retain(|model, _| model.split('/').next() != Some(&name)),
        })
        .await;
    }

    /// Asks for the provider's models with its key number `key`, which costs nothing.
    pub async fn try_key(&self, provider: &Provider, key: usize) -> Result<(), Failure> {
        let state = self.home.state();
        let lister =
            ModelLister::new(&self.http, state.config(), provider, key, KEY_TIMEOUT).await?;
        lister.models().await.map(drop)
    }

    /// Reads one provider's model list now, even if the cached list is current.
    pub async fn relist(self: &Arc<Self>, provider: &Provider) {
        if !provider.config.disabled && provider.lists_models() {
            self.list(self.home.state().config(), provider, Freshness::Now)
                .await;
        }
    }

    /// Reads a provider's model list if it is due. A failure keeps the last good list, since old
    /// threads still name those models.
    async fn list(self: &Arc<Self>, config: &Config, provider: &Provider, freshness: Freshness) {
        let name = provider.name.clone();
        let source = provider.shown_url();
        // A local server's models change whenever the user loads another.
        let lifetime = if is_loopback(&provider.base_url) {
            0
        } else {
            LISTING_LIFETIME_MS
        };
        let current = |listing: &Listing| {
            listing.source == source && now_ms() - listing.fetched_ms < lifetime
        };
        if !self.is_due(
            &name,
            freshness,
            !self
                .home
                .learned
                .get()
                .listings
                .get(&name)
                .is_some_and(current),
        ) {
            return;
        }
        let with_key = async |key| {
            ModelLister::new(&self.http, config, provider, key, TIMEOUT)
                .await?
                .models()
                .await
        };
        let mut listed = with_key(0).await;
        for key in 1..provider.keys.len() {
            if listed
                .as_ref()
                .is_err_and(|failure| failure.kind.is_credential_fault())
            {
                listed = with_key(key).await;
            }
        }
        match listed {
            Ok(models) => {
                let unchanged =
                    |old: &Listing| lifetime == 0 && old.source == source && old.models == models;
                if !models.is_empty()
                    && !self
                        .home
                        .learned
                        .get()
                        .listings
                        .get(&name)
                        .is_some_and(unchanged)
                {
                    self.learn(|learned| {
                        drop(learned.listings.insert(
                            name,
                            Listing {
                                source,
                                fetched_ms: now_ms(),
                                models,
                            },
                        ))
                    })
                    .await;
                }
            }
            Err(failure) => {
                tracing::debug!(
                    provider = name,
                    "models were not listed: {}",
                    failure.message
                );
                self.asked
                    .lock()
                    .insert(name, (Instant::now(), Some(failure)));
            }
        }
    }

    async fn read_models_dev(self: &Arc<Self>, state: &State) -> Option<()> {
        let config = state.config();
        // models.dev is not contacted when every provider runs on this machine.
        let hosted = |provider: &&Provider| {
            config.models_dev_url.is_some() || !is_loopback(&provider.base_url)
        };
        let presets = state
            .snapshot
            .providers
            .values()
            .filter(hosted)
            .filter_map(|provider| provider.preset);
        let ids: Vec<_> = presets
            .map(|preset| preset.models_dev)
            .filter(|id| !id.is_empty())
            .collect();
        let learned = self.home.learned.get();
        let old = |id: &&str| {
            learned
                .models_dev
                .get(*id)
                .is_none_or(|own| now_ms() - own.fetched_ms > MODELS_DEV_LIFETIME_MS)
        };
        if config.models_dev == Some(false)
            || !self.is_due("/models.dev", Freshness::Cached, ids.iter().any(old))
        {
            return None;
        }
        let url = parse_url(
            config
                .models_dev_url
                .as_deref()
                .unwrap_or("https://models.dev/api.json"),
        )
        .ok()?;
        let (_, text) = upstream::fetch(self.http.request(config, Method::GET, url).ok()?, TIMEOUT)
            .await
            .ok()?;
        self.learn(move |learned| {
            let Some(document) = Object::parse(&text) else {
                return;
            };
            for id in ids {
                let models = listing::read_models_dev(&document, id);
                learned.models_dev.insert(
                    id.to_owned(),
                    Listing {
                        source: String::new(),
                        fetched_ms: now_ms(),
                        models,
                    },
                );
            }
        })
        .await;
        Some(())
    }

    async fn discover_natives(self: &Arc<Self>, freshness: Freshness) -> Option<()> {
        self.inspect_codex().await;
        let auth = self.home.codex.auth();
        let learned = self.home.learned.get();
        let old = now_ms() - learned.natives_fetched_ms > LISTING_LIFETIME_MS;
        if auth.login() != Login::ChatGpt || !self.is_due("/natives", freshness, old) {
            return None;
        }
        let credential = Credential::for_chatgpt(
            auth.token("access_token")?,
            auth.account_id(),
            String::new(),
        )
        .ok()?;
        self.read_live_natives(&credential.headers, learned.codex_version.as_deref()?)
            .await
    }

    /// Reads the installed Codex's version and bundled catalog, once for each install.
    pub async fn inspect_codex(self: &Arc<Self>) {
        let discovery = self.clone();
        let inspection = blocking(move || {
            let _turn = discovery.inspecting.lock();
            let Some(codex) = discovery.codex() else {
                return Ok(());
            };
            let learned = discovery.home.learned.get();
            let fingerprint = codex.fingerprint();
            let scratch = discovery.home.paths.scratch();
            let hidden = discovery.home.codex.may_use_keyring()
                && !discovery.home.codex.auth_path().exists();
            let login = hidden.then(|| codex.login(&discovery.home.codex));
            let keyring_login = login
                .filter(|login| *login != Login::None)
                .map(|login| login == Login::ChatGpt);
            if keyring_login != learned.keyring_login {
                discovery
                    .home
                    .learned
                    .update(|learned| learned.keyring_login = keyring_login);
            }
            let signed_out =
                learned.natives_etag.is_some() && discovery.home.reload().login == Login::ApiKey;
            if fingerprint != learned.codex_fingerprint || signed_out {
                let version = codex.version(&scratch).ok();
                codex
                    .bundled_catalog(&scratch)
                    .ok()
                    .and_then(|document| discovery.keep_natives(&document, None));
                discovery.home.learned.update(|learned| {
                    (learned.codex_fingerprint, learned.codex_version) = (fingerprint, version)
                });
            }
            discovery.home.reload();
            Ok(())
        });
        let _ = inspection.await;
    }

    /// Fetches the account's own list with the caller's ChatGPT login. A failure keeps the last
    /// list.
    pub async fn read_live_natives(
        self: &Arc<Self>,
        client: &HeaderMap,
        client_version: &str,
    ) -> Option<()> {
        let state = self.home.state();
        let caller = Caller::from_headers(client).filter(|caller| caller.chatgpt)?;
        let mut url = join(&state.snapshot.native_urls.chatgpt, "models");
        url.query_pairs_mut()
            .append_pair("client_version", client_version);
        let request = self
            .http
            .request(state.config(), Method::GET, url)
            .ok()?
            .headers(forwarded(client, &caller.credential));
        let (headers, document) = upstream::fetch(request, LIVE_CATALOG_TIMEOUT).await.ok()?;
        let etag = headers
            .get("etag")
            .and_then(|etag| etag.to_str().ok())
            .map(str::to_owned);
        self.upstream_etag.lock().clone_from(&etag);
        let discovery = self.clone();
        blocking(move || Ok(discovery.keep_natives(&document, Some(etag.unwrap_or_default()))))
            .await
            .ok()?
    }

    fn keep_natives(&self, document: &str, etag: Option<String>) -> Option<()> {
        let natives = catalog::read_natives(document)?;
        let digest = ocx_wire::digest(document, 16);
        files::write(&self.home.paths.native_catalog(), document).ok()?;
        self.home.learned.update(|learned| {
            learned.natives_fetched_ms = if etag.is_some() { now_ms() } else { 0 };
            (
                learned.natives,
                learned.natives_digest,
                learned.natives_etag,
            ) = (natives, digest, etag);
        });
        self.home.reload();
        Some(())
    }
}
