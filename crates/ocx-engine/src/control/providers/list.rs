//! Providers and presets as the user sees them.

use std::fmt;

use indexmap::IndexMap;
use ocx_policy::config::Adapter;
use ocx_policy::presets::{PRESETS, Preset};
use ocx_policy::provider::Provider;
use ocx_wire::failure::Kind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::keys::{KeyView, Keys};
use super::references::References;
use crate::control::config::ConfigFile;
use crate::home::Home;
use crate::providers::Providers;
use crate::providers::health::Record;

/// A service that ocx knows.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PresetView {
    pub name: &'static str,
    pub label: &'static str,
    pub adapter: Adapter,
    pub base_url: &'static str,
    pub key_env: Option<&'static str>,
    pub local: bool,
    /// Where its settings come from.
    pub source: &'static str,
}

/// Whether a provider can be expected to serve.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ProviderState {
    Disabled,
    #[serde(rename = "no key")]
    NoKey,
    #[serde(rename = "cooling down")]
    CoolingDown,
    Failing,
    Healthy,
    Unreachable,
    #[serde(rename = "not used yet")]
    Unused,
}

impl fmt::Display for ProviderState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// The setting to correct when a provider fails.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FaultySetting {
    Key,
    Address,
    Server,
    Model,
}

impl FaultySetting {
    pub(crate) fn of(kind: Kind) -> Option<Self> {
        match kind {
            Kind::Auth | Kind::Quota => Some(FaultySetting::Key),
            Kind::Unreachable | Kind::NotFound => Some(FaultySetting::Address),
            Kind::Stall | Kind::Unavailable => Some(FaultySetting::Server),
            _ => None,
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            FaultySetting::Key => "Give it a key that works.",
            FaultySetting::Address => {
                "Correct the base URL or the kind of API, or start the server."
            }
            FaultySetting::Server => {
                "Check that the base URL is the right server's, or restart that, and test again."
            }
            FaultySetting::Model => "Name one of its models as the default model.",
        }
    }
}

/// One provider, with its keys and health.
#[derive(Debug, Deserialize, JsonSchema, Serialize)]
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
    /// How the provider was detected, when it is not in the config.
    pub detected: Option<String>,
    pub state: ProviderState,
    pub problem: Option<String>,
    #[serde(rename = "mend")]
    pub faulty_setting: Option<FaultySetting>,
    pub health: Record,
    /// The quirks that the config sets for it.
    #[serde(default)]
    pub quirks: IndexMap<String, Value>,
    #[serde(default)]
    pub model_quirks: IndexMap<String, IndexMap<String, Value>>,
}

impl ProviderView {
    /// Its problem and the fix, for the reply to a change.
    pub(super) fn warning(&self) -> Option<String> {
        let Self { name, problem, .. } = self;
        let problem = problem.as_ref()?.trim_end_matches('.');
        let fix = match self.state {
            ProviderState::NoKey => format!("Set it, or run `ocx account add-key {name}`."),
            _ => self
                .faulty_setting
                .map(FaultySetting::advice)
                .unwrap_or_default()
                .to_owned(),
        };
        Some(
            format!("{name} cannot serve yet: {problem}. {fix}")
                .trim_end()
                .to_owned(),
        )
    }
}

pub fn presets() -> Vec<PresetView> {
    let view = |preset: &Preset| PresetView {
        name: preset.name,
        label: preset.label,
        adapter: preset.adapter,
        base_url: preset.base_url,
        key_env: preset.key_env.first().copied(),
        local: preset.local,
        source: preset.source,
    };
    PRESETS.iter().map(view).collect()
}

/// Lists, adds, changes and removes providers.
pub struct ProviderSettings<'a> {
    pub(crate) home: &'a Home,
    pub(crate) providers: &'a Providers,
    pub(crate) config: ConfigFile<'a>,
    pub(crate) references: References<'a>,
    pub(crate) keys: Keys<'a>,
}

impl ProviderSettings<'_> {
    pub fn list(&self) -> Vec<ProviderView> {
        let state = self.home.state();
        let view = |provider: &Provider| {
            let name = &provider.name;
            let health = self.providers.health.record(name);
            let keys = self.keys.list(provider);
            let (condition, problem) = self.condition(provider, &keys, &health);
            ProviderView {
                name: name.clone(),
                adapter: provider.adapter.to_string(),
                base_url: provider.shown_url(),
                default_model: provider.config.default_model.clone(),
                models: state
                    .snapshot
                    .entries
                    .values()
                    .filter(|entry| entry.provider == *name)
                    .count(),
                keys,
                disabled: provider.config.disabled,
                is_default: state.config().default_provider.as_ref() == Some(name),
                detected: state
                    .detected
                    .iter()
                    .find(|(found, _)| found == name)
                    .map(|(_, how)| how.clone()),
                state: condition,
                faulty_setting: match problem {
                    Some(_) => self.faulty_setting(provider, condition, &health),
                    None => None,
                },
                problem,
                health,
                quirks: provider.config.quirks.stated(),
                model_quirks: (provider.config.model_quirks.iter())
                    .map(|(model, quirks)| (model.clone(), quirks.stated()))
                    .collect(),
            }
        };
        state.snapshot.providers.values().map(view).collect()
    }

    fn faulty_setting(
        &self,
        provider: &Provider,
        condition: ProviderState,
        health: &Record,
    ) -> Option<FaultySetting> {
        match condition {
            ProviderState::NoKey => Some(FaultySetting::Key),
            _ if health.failures_in_a_row > 0 => FaultySetting::of(health.last_kind?),
            _ => FaultySetting::of(self.providers.discovery.failure(&provider.name)?.kind)
                .or(Some(FaultySetting::Address)),
        }
    }

    /// A provider's state, with the problem behind it.
    fn condition(
        &self,
        provider: &Provider,
        keys: &[KeyView],
        health: &Record,
    ) -> (ProviderState, Option<String>) {
        if provider.config.disabled {
            return (ProviderState::Disabled, None);
        }
        let wants_key = provider.needs_key() || !keys.is_empty();
        if wants_key && keys.iter().all(|key| !key.resolves) {
            let problem = keys.first().map_or("it has no key".into(), |key| {
                if key.source == "command" {
                    "the program that prints its key is not installed".to_owned()
                } else {
                    format!("{} is not set", key.source)
                }
            });
            return (ProviderState::NoKey, Some(problem));
        }
        let last_kind = match health.failures_in_a_row {
            0 if health.last_success_ms.is_some() => None,
            0 => self
                .providers
                .discovery
                .failure(&provider.name)
                .map(|own| own.kind),
            _ => health.last_kind,
        };
        if keys.is_empty() && last_kind == Some(Kind::Auth) {
            return (
                ProviderState::NoKey,
                Some("it has no key, and its server asks for one".to_owned()),
            );
        }
        if health.failures_in_a_row > 0 {
            let state = if health.cooldown_seconds.is_some() {
                ProviderState::CoolingDown
            } else {
                ProviderState::Failing
            };
            return (state, health.last_error.clone());
        }
        if health.last_success_ms.is_some() {
            return (ProviderState::Healthy, None);
        }
        match self.providers.discovery.failure(&provider.name) {
            Some(failure) if failure.kind == Kind::Auth => (
                ProviderState::Failing,
                Some(format!("its key does not work: {}", failure.message)),
            ),
            Some(failure) if matches!(failure.kind, Kind::Unreachable | Kind::Stall) => {
                (ProviderState::Unreachable, Some(failure.message))
            }
            failure => (
                ProviderState::Unused,
                failure.map(|failure| format!("its models were not listed: {}", failure.message)),
            ),
        }
    }
}
