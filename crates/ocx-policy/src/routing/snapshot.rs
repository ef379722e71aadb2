//! Everything that routing needs, computed once per change of the config or of what was discovered.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{COMBO, Config, ConfigError, NATIVE, ToolProfile};
use crate::effort;
use crate::facts::FactsById;
use crate::model::Model;
use crate::provider::{NativeUrls, Provider};
use crate::routing::target::{Resolved, Target};

/// A provider with more models than this shows only those that the user named, or else its first
/// few.
const PICKER_LIMIT: usize = 20;
const PICKER_SAMPLE: usize = 8;

/// What the rules need from one of Codex's own catalog entries.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Native {
    pub slug: String,
    pub display_name: String,
    pub visibility: String,
    pub priority: i64,
    pub supported_reasoning_levels: Vec<Level>,
    pub default_reasoning_level: Option<String>,
    pub context_window: Option<u64>,
    pub input_modalities: Option<Vec<String>>,
    pub multi_agent_version: Option<String>,
}

/// An effort, as Codex's catalog lists it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Level {
    pub effort: String,
}

/// What was discovered outside the config: from providers, from Codex and from the environment.
#[derive(Clone, Default)]
pub struct Discovered {
    /// The providers' own model lists, by provider name.
    pub listings: HashMap<String, FactsById>,
    /// The lists from models.dev, by the provider's id there.
    pub models_dev: HashMap<String, FactsById>,
    pub natives: Vec<Native>,
    /// The names of the ChatGPT accounts that ocx holds.
    pub accounts: Vec<String>,
    /// The model and the effort that each of the user's roles names, by role.
    pub role_models: HashMap<String, (Option<String>, Option<String>)>,
    /// A role file's model and its `model_fallback`.
    pub legacy_fallbacks: Vec<(String, Vec<String>)>,
    /// Codex has role files, or settings of its own for sub-agents.
    pub delegates: bool,
    /// Codex has MCP servers, plugins or apps.
    pub has_mcp: bool,
    /// The models whose provider has lately refused its hosted search tool, each with the
    /// provider's message.
    pub refused_search: HashMap<String, String>,
    /// The providers that need a key and have none in this process.
    pub keyless: Vec<String>,
    /// The models that have served lately, most requests first.
    pub most_used: Vec<String>,
}

impl Discovered {
    /// A provider's own model list, unless the provider is set not to list its models.
    pub(crate) fn live_listing(&self, provider: &Provider) -> Option<&FactsById> {
        if provider.lists_models() {
            self.listings.get(&provider.name)
        } else {
            None
        }
    }
}

/// Who serves an entry.
#[derive(Clone, Copy, Debug, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Native,
    /// A native model on a named account.
    Account,
    Routed,
    Combo,
}

/// Where an entry shows.
#[derive(Clone, Copy, Debug, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Visibility {
    Listed,
    /// Usable by name, and kept out of the picker.
    Hidden,
    Disabled,
}

/// One name in the catalog.
#[derive(Clone, Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    #[serde(rename = "id")]
    pub slug: String,
    pub provider: String,
    pub model: String,
    pub kind: Kind,
    pub display_name: String,
    pub visibility: Visibility,
    pub context_window: Option<u64>,
    pub images: bool,
    /// The model can search the web without a helper.
    pub searches: bool,
    /// The efforts that Codex is offered.
    pub efforts: Vec<String>,
    pub default_effort: Option<String>,
    /// None for a combo, whose targets each have their own.
    pub tool_profile: Option<ToolProfile>,
    /// The upstream `multi_agent_version`.
    #[serde(skip)]
    pub pin: Option<String>,
}

impl Entry {
    /// Whether Codex lets an agent on this model have `effort`. A routed model without efforts
    /// ignores any.
    pub fn accepts(&self, effort: &str) -> bool {
        if self.efforts.is_empty() && !self.is_native() {
            return effort::all().any(|known| known == effort);
        }
        self.efforts.iter().any(|own| own == effort)
    }

    pub fn is_native(&self) -> bool {
        matches!(self.kind, Kind::Native | Kind::Account)
    }
}

/// The config and what was discovered, at one moment.
pub struct Snapshot {
    pub config: Config,
    /// Every provider but `openai`, disabled ones too.
    pub providers: IndexMap<String, Provider>,
    pub native_urls: NativeUrls,
    pub known: Discovered,
    /// The ids that each provider is known to have.
    pub(crate) ids: HashMap<String, IndexSet<String>>,
    /// The catalog in the picker's order, before the roster is put first.
    pub entries: IndexMap<String, Entry>,
}

impl Snapshot {
    pub fn new(config: Config, known: Discovered) -> Result<Self, ConfigError> {
        let routed = config.providers.iter().filter(|(name, _)| *name != NATIVE);
        let providers: IndexMap<_, _> = routed
            .map(|(name, own)| Ok((name.clone(), Provider::new(name, own)?)))
            .collect::<Result<_, _>>()?;
        let ids = providers
            .values()
            .map(|provider| (provider.name.clone(), model_ids(&config, &known, provider)))
            .collect();
        let native_urls = NativeUrls::new(&config)?;
        let mut snapshot = Self {
            config,
            providers,
            native_urls,
            known,
            ids,
            entries: IndexMap::new(),
        };
        snapshot.add_natives();
        snapshot.add_routed();
        snapshot.add_combos();
        for name in snapshot.config.disabled_models.clone() {
            let slug = snapshot.canonical(&name);
            snapshot
                .entries
                .get_mut(&slug)
                .into_iter()
                .for_each(|entry| entry.visibility = Visibility::Disabled);
        }
        Ok(snapshot)
    }

    pub fn model(&self, provider: &Provider, id: &str) -> Model {
        let listing = self.known.listings.get(&provider.name);
        // Ollama lists a model under a tag that users leave out.
        let listed = listing.and_then(|listing| {
            listing
                .get(id)
                .or_else(|| listing.get(&format!("{id}:latest")))
        });
        let shared = provider
            .preset
            .and_then(|preset| self.known.models_dev.get(preset.models_dev)?.get(id));
        let mut model = Model::merge(&self.config, provider, id, listed, shared);
        model.searches &= self.known.refused_search.is_empty()
            || !self
                .known
                .refused_search
                .contains_key(&format!("{}/{id}", provider.name));
        model
    }

    /// Whether the user has said that this model exists, whatever its provider lists.
    pub fn is_added_by_user(&self, provider: &Provider, id: &str) -> bool {
        let mut custom = self.config.custom_models.iter();
        provider.config.models.iter().any(|own| own == id)
            || custom.any(|own| own.provider == provider.name && own.model_id == id)
    }

    /// The provider's own ids of the models that are known.
    pub fn model_ids(&self, provider: &str) -> impl Iterator<Item = &String> {
        self.ids.get(provider).into_iter().flatten()
    }

    pub fn native_ladder(&self, model: &str) -> &[String] {
        self.entries
            .get(model)
            .filter(|entry| entry.is_native())
            .map_or(&[], |entry| &entry.efforts)
    }

    /// The entry of a routed model, whether or not its provider lists it.
    pub fn routed_entry(&self, provider: &Provider, id: &str, visibility: Visibility) -> Entry {
        let model = self.model(provider, id);
        let cap = self
            .config
            .provider_context_caps
            .get(&provider.name)
            .copied()
            .unwrap_or(u64::MAX);
        let slug = format!("{}/{id}", provider.name);
        Entry {
            display_name: model.display_name.unwrap_or_else(|| id.to_owned()),
            slug,
            provider: provider.name.clone(),
            model: id.to_owned(),
            kind: Kind::Routed,
            // Codex can do nothing with a model that calls no tools.
            visibility: if model.tools {
                visibility
            } else {
                Visibility::Hidden
            },
            tool_profile: Some(model.tool_profile),
            context_window: Some(model.context_window.min(cap)),
            images: model.images,
            searches: model.searches,
            efforts: effort::advertised(&model.efforts),
            default_effort: (!model.efforts.is_empty()).then(|| "medium".to_owned()),
            pin: None,
        }
    }

    pub fn entry_for(&self, target: &Target) -> Option<Entry> {
        let unlisted = || {
            Some(self.routed_entry(
                self.providers.get(&target.provider)?,
                &target.model,
                Visibility::Hidden,
            ))
        };
        self.entries.get(&target.slug).cloned().or_else(unlisted)
    }

    fn add(&mut self, entries: Vec<Entry>) {
        self.entries
            .extend(entries.into_iter().map(|entry| (entry.slug.clone(), entry)));
    }

    fn add_natives(&mut self) {
        if self
            .config
            .providers
            .get(NATIVE)
            .is_some_and(|native| native.disabled)
        {
            return;
        }
        let mut natives = self.known.natives.clone();
        natives.sort_by_key(|native| native.priority);

        let own = natives.into_iter().map(|native| Entry {
            provider: NATIVE.to_owned(),
            model: native.slug.clone(),
            slug: native.slug,
            kind: Kind::Native,
            display_name: native.display_name,
            visibility: if native.visibility == "list" {
                Visibility::Listed
            } else {
                Visibility::Hidden
            },
            context_window: native.context_window,
            images: native
                .input_modalities
                .is_none_or(|kinds| kinds.iter().any(|kind| kind == "image")),
            efforts: native
                .supported_reasoning_levels
                .into_iter()
                .map(|level| level.effort)
                .collect(),
            default_effort: native.default_reasoning_level,
            tool_profile: Some(ToolProfile::Full),
            searches: true,
            pin: native.multi_agent_version,
        });
        let own: Vec<_> = own.collect();
        let on_accounts = self.known.accounts.iter().flat_map(|account| {
            own.iter()
                .filter(|entry| entry.visibility == Visibility::Listed)
                .map(move |entry| Entry {
                    slug: format!("{account}/{}", entry.slug),
                    provider: account.clone(),
                    kind: Kind::Account,
                    ..entry.clone()
                })
        });
        self.add([own.clone(), on_accounts.collect()].concat());
    }

    fn add_routed(&mut self) {
        let config = &self.config;
        let wanted = config
            .subagent_models
            .iter()
            .chain(&config.injection_model)
            .map(|name| self.canonical(name));
        let wanted: Vec<String> = wanted.collect();
        let mut entries = Vec::new();
        for provider in self
            .providers
            .values()
            .filter(|provider| !provider.config.disabled)
        {
            let ids = &self.ids[&provider.name];
            let named = named_ids(config, provider);
            let selected: Vec<_> = provider
                .config
                .selected_models
                .iter()
                .map(|id| self.spelled(provider, id))
                .collect();
            for (position, id) in ids.iter().enumerate() {
                let listed = if selected.is_empty() {
                    ids.len() <= PICKER_LIMIT
                        || named.contains(id)
                        || position < PICKER_SAMPLE && named.is_empty()
                        || wanted.contains(&format!("{}/{id}", provider.name))
                } else {
                    selected.contains(id)
                };
                entries.push(self.routed_entry(
                    provider,
                    id,
                    if listed {
                        Visibility::Listed
                    } else {
                        Visibility::Hidden
                    },
                ));
            }
        }
        self.add(entries);
    }

    /// Adds an entry for each combo, which advertises only what every target can do.
    fn add_combos(&mut self) {
        let entries = self.config.combos.iter().filter_map(|(id, combo)| {
            let targets =
                combo
                    .targets
                    .iter()
                    .filter_map(|target| match self.resolve(&target.name()) {
                        Some(Resolved::Model(target)) => self.entry_for(&target),
                        _ => None,
                    });
            let targets: Vec<Entry> = targets.collect();
            let reasons = targets.iter().any(|target| !target.efforts.is_empty());
            let efforts = effort::advertised(&Vec::from_iter(reasons.then(|| "medium".to_owned())));
            let slug = combo
                .alias
                .clone()
                .unwrap_or_else(|| format!("{COMBO}/{id}"));
            Some(Entry {
                display_name: combo.display_name.clone().unwrap_or_else(|| slug.clone()),
                slug,
                provider: COMBO.to_owned(),
                model: id.clone(),
                kind: Kind::Combo,
                visibility: Visibility::Listed,
                context_window: Some(
                    targets
                        .iter()
                        .filter_map(|target| target.context_window)
                        .min()?,
                ),
                images: targets.iter().all(|target| target.images),
                searches: targets.iter().all(|target| target.searches),
                default_effort: reasons.then(|| {
                    combo
                        .default_effort
                        .map_or("medium", |own| own.as_str())
                        .to_owned()
                }),
                efforts,
                tool_profile: None,
                pin: None,
            })
        });
        self.add(entries.collect());
    }
}

fn named_ids(config: &Config, provider: &Provider) -> IndexSet<String> {
    let custom = config
        .custom_models
        .iter()
        .filter(|model| model.provider == provider.name)
        .map(|model| &model.model_id);
    provider
        .config
        .default_model
        .iter()
        .chain(&provider.config.models)
        .chain(custom)
        .cloned()
        .collect()
}

fn model_ids(config: &Config, known: &Discovered, provider: &Provider) -> IndexSet<String> {
    let listing = known.live_listing(provider);
    let mut ids = named_ids(config, provider);
    let stand_in = ids.is_empty() && listing.is_none();
    let seeds = provider
        .preset
        .map_or(&[][..], |preset| preset.models)
        .iter()
        .map(|id| (*id).to_owned());
    ids.extend(
        seeds.filter(|id| stand_in || listing.is_some_and(|listing| listing.contains_key(id))),
    );
    ids.extend(
        listing
            .into_iter()
            .flat_map(|listing| listing.keys().cloned()),
    );
    let unseen = |id: &&String| {
        !ids.iter()
            .any(|known| known == *id || known.replace('/', "-") == **id)
    };
    let selected: Vec<_> = provider
        .config
        .selected_models
        .iter()
        .filter(unseen)
        .cloned()
        .collect();
    ids.extend(selected);
    ids
}
