//! Caps on the context windows that routed models advertise.

use indexmap::IndexMap;
use ocx_policy::config::{DEFAULT_CONTEXT_CAP, NATIVE};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lookup::provider_named;
use super::models::Models;
use crate::base::Result;
use crate::control::change::{Field, Saved, invalid, put, within};

/// The largest windows that routed models advertise.
#[derive(Debug, JsonSchema, Serialize)]
pub struct ContextCaps {
    /// The default for `value`.
    pub cap: u64,
    pub value: u64,
    /// The providers that have a cap on.
    pub caps: IndexMap<String, u64>,
    /// The providers that have a figure of their own, which they keep while their cap is off.
    pub values: IndexMap<String, u64>,
}

/// One of `{provider, enabled, value?}`, `{value, setAll?}` and `{setAll}`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ContextCapPatch {
    pub provider: Option<String>,
    pub enabled: Option<bool>,
    pub value: Field<f64>,
    pub set_all: Option<bool>,
    /// With `{setAll: true}`, a provider keeps the cap that it has or last had.
    pub keep_own: bool,
}

impl Models<'_> {
    pub fn context_caps(&self) -> ContextCaps {
        let state = self.home.state();
        let config = state.config();
        ContextCaps {
            cap: DEFAULT_CONTEXT_CAP,
            value: config.context_cap(),
            caps: config.provider_context_caps.clone(),
            values: config.provider_context_cap_values.clone(),
        }
    }

    pub fn set_context_caps(&self, patch: &ContextCapPatch) -> Result<Saved<ContextCaps>> {
        if patch.value.value().is_some_and(|value| *value < 1.0) {
            return Err(invalid("value: must be 1 or more"));
        }
        let state = self.home.reload();
        let value = patch.value.value().map(|value| *value as u64);
        let config = state.config();
        let remembered = |name: &str| {
            config
                .provider_context_cap_values
                .get(name)
                .copied()
                .unwrap_or(config.context_cap())
        };
        let sets_general = patch.provider.is_none() && patch.value.is_given();
        let general = if sets_general {
            value.unwrap_or(DEFAULT_CONTEXT_CAP)
        } else {
            config.context_cap()
        };
        let capped = &config.provider_context_caps;
        let providers = state.snapshot.providers.keys();
        // Each provider's new cap, where none turns it off.
        let changes: IndexMap<&str, Option<u64>> =
            match (patch.provider.as_deref(), patch.enabled, patch.set_all) {
                (Some(NATIVE), ..) => {
                    return Err(invalid("provider: native models keep their real windows"));
                }
                (Some(name), Some(enabled), None) => {
                    let name = provider_named(&state, name)?.name.as_str();
                    [(
                        name,
                        enabled.then(|| value.unwrap_or_else(|| remembered(name))),
                    )]
                    .into()
                }
                (None, None, Some(true)) if patch.value.is_given() => capped
                    .keys()
                    .map(|name| (name.as_str(), Some(general)))
                    .collect(),
                (None, None, _) if patch.value.is_given() => capped
                    .iter()
                    .filter(|(_, cap)| **cap == config.context_cap())
                    .map(|(name, _)| (name.as_str(), Some(general)))
                    .collect(),
                (None, None, Some(true)) if patch.keep_own => providers
                    .filter(|name| !capped.contains_key(*name))
                    .map(|name| (name.as_str(), Some(remembered(name))))
                    .collect(),
                (None, None, Some(true)) => providers
                    .map(|name| (name.as_str(), Some(config.context_cap())))
                    .collect(),
                (None, None, Some(false)) => providers
                    .chain(capped.keys())
                    .map(|name| (name.as_str(), None))
                    .collect(),
                _ => {
                    return Err(invalid(
                        "give {provider, enabled, value?}, {value, setAll?} or {setAll}",
                    ));
                }
            };
        let saved = self.config.edit(|document| {
            if sets_general {
                put(document, "contextCapValue", value);
            }
            // A figure that equals the general one is not a provider's own, and follows it.
            for (name, own) in &config.provider_context_cap_values {
                if *own == config.context_cap() {
                    within(document, "providerContextCapValues", |values| {
                        put(values, name, ())
                    });
                }
            }
            for (name, cap) in changes {
                within(document, "providerContextCaps", |caps| put(caps, name, cap));
                if let Some(cap) = cap {
                    within(document, "providerContextCapValues", |values| {
                        put(values, name, (cap != general).then_some(cap))
                    });
                }
            }
            Ok(())
        })?;
        let caps = self.context_caps();
        let own = caps
            .caps
            .iter()
            .filter(|(_, cap)| sets_general && **cap != general);
        let kept = own.map(|(name, cap)| format!("{name} keeps its own cap of {cap} tokens."));
        Ok(saved.for_new_sessions().warn(kept).reply(caps))
    }
}
