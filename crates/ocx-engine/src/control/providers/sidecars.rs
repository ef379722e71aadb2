//! The helpers that search and see for other models, and tool search.

use ocx_policy::config::{Backend, Helper, PinnedEffort, Sidecar};
use ocx_policy::snapshot::Entry;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Error;
use crate::base::{Result, variable};
use crate::control::change::{Field, Saved, Trust, invalid, put, within};
use crate::control::codex::Catalog;
use crate::control::config::ConfigFile;
use crate::home::Home;
use crate::home::environment::EXA_KEY;

/// One helper, without its key.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SidecarView {
    /// Whether the helper is set up and switched on.
    pub enabled: bool,
    pub backend: Option<Backend>,
    pub model: Option<String>,
    pub reasoning: Option<PinnedEffort>,
    pub url: Option<String>,
    pub has_key: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_searches_per_turn: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_descriptions_per_turn: Option<u32>,
}

/// A model that could be a helper.
#[derive(Debug, JsonSchema, Serialize)]
pub struct Candidate {
    pub value: String,
    pub model: String,
    pub backend: Backend,
}

/// Both helpers, with the models that each could use.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sidecars {
    pub web_search: SidecarView,
    pub vision: SidecarView,
    /// Whether tool search is on. Null turns it on where Codex has MCP servers.
    pub tool_search: Option<bool>,
    pub web_search_models: Vec<Candidate>,
    pub vision_models: Vec<Candidate>,
}

/// Changes one helper.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SidecarPatch {
    pub enabled: Field<bool>,
    pub backend: Field<Backend>,
    pub model: Field<String>,
    pub reasoning: Field<PinnedEffort>,
    pub url: Field<String>,
    /// Write-only.
    pub exa_api_key: Field<String>,
    pub max_searches_per_turn: Field<u32>,
    pub max_descriptions_per_turn: Field<u32>,
    pub timeout_ms: Field<u64>,
}

/// Changes either helper, or tool search.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SidecarsPatch {
    pub web_search: Option<SidecarPatch>,
    pub vision: Option<SidecarPatch>,
    pub tool_search: Field<bool>,
    /// Allows a new host for Exa to cost the stored key.
    pub confirmed: bool,
}

/// The search service that a helper's settings name.
fn service(own: &Value) -> Option<String> {
    own["backend"]
        .as_str()
        .filter(|name| matches!(*name, "searxng" | "exa"))
        .map(str::to_owned)
}

/// Where a helper's Exa key would be sent. None for Exa's own host.
fn exa_origin(own: &Value) -> Option<url::Origin> {
    let url = if own["backend"] == "exa" {
        &own["url"]
    } else {
        &own["otherUrls"]["exa"]
    };
    Some(url::Url::parse(url.as_str()?).ok()?.origin())
}

impl SidecarPatch {
    /// `may_drop_key` is the caller's consent, and `None` for a caller that may send a key anywhere.
    fn write(&self, own: &mut Value, may_drop_key: Option<bool>) -> Result<()> {
        let before = own.clone();
        if self.model.value().is_some() && service(&before).is_some() {
            put(own, "backend", ());
        }
        if self.model.value().is_some() || self.backend.value().is_some() {
            put(own, "enabled", ());
        }
        self.backend.write(own, "backend");
        let chosen = service(own);
        if chosen != service(&before) {
            put(
                own,
                "url",
                chosen.as_ref().map(|name| &before["otherUrls"][name]),
            );
            within(own, "otherUrls", |urls| {
                chosen.iter().for_each(|name| put(urls, name, ()));
                service(&before)
                    .iter()
                    .for_each(|name| put(urls, name, &before["url"]));
            });
        }
        if chosen.is_none() && self.url.value().is_some() {
            return Err(invalid(
                "url: only SearXNG and Exa have an address, so choose one of them",
            ));
        }
        self.url.write(own, "url");
        let is_moved = exa_origin(own).is_some_and(|origin| Some(origin) != exa_origin(&before));
        if let Some(is_confirmed) =
            may_drop_key.filter(|_| is_moved && own.get("exaApiKey").is_some())
        {
            if !is_confirmed && !self.exa_api_key.is_given() {
                return Err(Error::Unconfirmed(
                    "That address is on another host, so the stored key for Exa would be deleted."
                        .to_owned(),
                ));
            }
            put(own, "exaApiKey", ());
        }
        self.enabled.write(own, "enabled");
        self.model.write(own, "model");
        self.reasoning.write(own, "reasoning");
        self.exa_api_key.write(own, "exaApiKey");
        self.max_searches_per_turn.write(own, "maxSearchesPerTurn");
        self.max_descriptions_per_turn
            .write(own, "maxDescriptionsPerTurn");
        self.timeout_ms.write(own, "timeoutMs");
        Ok(())
    }
}

fn view(own: &Sidecar) -> SidecarView {
    let shown_url = |url: &str| url.split('?').next().unwrap_or_default().to_owned();
    SidecarView {
        enabled: own.helper().is_some(),
        backend: own.backend,
        model: own.model.clone(),
        reasoning: own.reasoning,
        url: own.url.as_deref().map(shown_url),
        has_key: own.exa_api_key.is_some(),
        max_searches_per_turn: None,
        max_descriptions_per_turn: None,
    }
}

/// Sets up the helpers for web search and vision.
pub struct SidecarSettings<'a> {
    pub(crate) home: &'a Home,
    pub(crate) catalog: Catalog<'a>,
    pub(crate) config: ConfigFile<'a>,
}

impl SidecarSettings<'_> {
    pub fn current(&self) -> Sidecars {
        let state = self.home.state();
        let config = state.config();
        let able = |can: fn(&Entry) -> bool| {
            let candidate = |entry: Entry| Candidate {
                backend: if entry.is_native() {
                    Backend::OpenAi
                } else {
                    Backend::Routed
                },
                value: entry.slug.clone(),
                model: entry.slug,
            };
            self.catalog
                .listed()
                .into_iter()
                .filter(can)
                .map(candidate)
                .collect()
        };
        Sidecars {
            web_search: SidecarView {
                max_searches_per_turn: Some(config.web_search_sidecar.max_searches()),
                ..view(&config.web_search_sidecar)
            },
            vision: SidecarView {
                max_descriptions_per_turn: Some(config.vision_sidecar.max_descriptions()),
                ..view(&config.vision_sidecar)
            },
            tool_search: config.tool_search,
            web_search_models: able(|entry| entry.searches),
            vision_models: able(|entry| entry.images),
        }
    }

    pub fn set(&self, patch: &SidecarsPatch, trust: Trust) -> Result<Saved<Sidecars>> {
        let given = [
            ("webSearchSidecar", &patch.web_search),
            ("visionSidecar", &patch.vision),
        ];
        if given.iter().all(|(_, own)| own.is_none()) && !patch.tool_search.is_given() {
            return Err(invalid("give `webSearch`, `vision` or `toolSearch`"));
        }
        let saved = self.config.edit(|document| {
            for (key, own) in given {
                let Some(own) = own else { continue };
                own.exa_api_key
                    .value()
                    .map(|secret| trust.check_secret(secret))
                    .transpose()?;
                let mut written = Ok(());
                within(document, key, |settings| {
                    written =
                        own.write(settings, (trust == Trust::Route).then_some(patch.confirmed))
                });
                written?;
            }
            patch.tool_search.write(document, "toolSearch");
            Ok(())
        })?;
        let changes_catalog = patch.vision.is_some() || patch.tool_search.is_given();
        let saved = if changes_catalog {
            saved.for_new_sessions()
        } else {
            saved
        };
        Ok(saved.warn(self.advice()).reply(self.current()))
    }

    /// Finds the settings for search and vision that will not work.
    pub(crate) fn advice(&self) -> Vec<ocx_codex::Advice> {
        let state = self.home.state();
        let snapshot = &state.snapshot;
        let search = &snapshot.config.web_search_sidecar;
        let mut found = Vec::new();
        let mut check = |own: &Sidecar, verb: &str, section: &str, can: fn(&Entry) -> bool| {
            let Some(model) = own.helper_model() else {
                return;
            };
            let problem = match snapshot.entry_named(&model) {
                Some(entry) if !can(&entry) => {
                    format!("The {section} helper {model} is not known to {verb}")
                }
                _ if let Some(cause) =
                    ocx_policy::config_warnings::why_unusable(snapshot, &model, &[]) =>
                {
                    format!("The {section} helper {model} cannot be served: {cause}")
                }
                _ => return,
            };
            found.push(ocx_codex::Advice::new(
                problem,
                format!("`ocx agent sidecar {section} --list` names those that can."),
            ));
        };
        check(search, "search", "web", |entry| entry.searches);
        check(
            &snapshot.config.vision_sidecar,
            "read images",
            "vision",
            |entry| entry.images,
        );
        let has_key =
            search.exa_api_key.is_some() || search.url.is_none() && variable(EXA_KEY).is_some();
        if search.helper() == Some(Helper::Exa) && !has_key {
            found.push(ocx_codex::Advice::new(
                "Exa has no key",
                format!("Set {EXA_KEY}, or run `ocx agent sidecar web --api-key -`."),
            ));
        }
        for (model, words) in &snapshot.known.refused_search {
            let provider = model.split('/').next().unwrap_or_default();
            found.push(ocx_codex::Advice::new(
                format!(
                    "Web search is switched off for {model}, whose provider refused it: {}",
                    words.trim_end_matches('.')
                ),
                format!(
                    "Have it switched on there and run `ocx provider test {provider}`, or set up \
                     `ocx agent sidecar web`. ocx tries again after a day."
                ),
            ));
        }
        found
    }
}
