//! Effort caps and context caps.

use indexmap::IndexMap;
use ocx_policy::config::{DEFAULT_CONTEXT_CAP, Effort, NATIVE, PinnedEffort};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::document::{invalid, put, within};
use super::edit::Saved;
use super::field::Field;
use super::handle::Control;
use crate::base::Result;

/// The highest efforts that agents may use.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EffortCaps {
    pub effort_cap: Option<Effort>,
    pub subagent_effort_cap: Option<Effort>,
    /// By model: the effort that replaces the one asked for, before the caps.
    pub model_pinned_efforts: IndexMap<String, PinnedEffort>,
    pub efforts: &'static [&'static str],
}

/// The largest windows that routed models advertise.
#[derive(Debug, JsonSchema, Serialize)]
pub struct ContextCaps {
    /// The default for `value`.
    pub cap: u64,
    pub value: u64,
    /// The providers that have a cap on.
    pub caps: IndexMap<String, u64>,
    /// What each provider's cap was when it was last on.
    pub values: IndexMap<String, u64>,
}

/// Changes the effort caps.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct EffortPatch {
    pub effort_cap: Field<Effort>,
    pub subagent_effort_cap: Field<Effort>,
    /// They merge into the stored ones, and null removes one.
    pub model_pinned_efforts: Field<IndexMap<String, Field<PinnedEffort>>>,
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

impl Control {
    pub fn effort_caps(&self) -> EffortCaps {
        let state = self.state();
        let config = state.config();
        EffortCaps {
            effort_cap: config.effort_cap,
            subagent_effort_cap: config.subagent_effort_cap,
            model_pinned_efforts: config.model_pinned_efforts.clone(),
            efforts: Effort::WORDS,
        }
    }

    pub fn set_effort_caps(&self, patch: &EffortPatch) -> Result<Saved<EffortCaps>> {
        let saved = self.edit(|document| {
            patch.effort_cap.write(document, "effortCap");
            patch
                .subagent_effort_cap
                .write(document, "subagentEffortCap");
            if patch.model_pinned_efforts == Field::Clear {
                put(document, "modelPinnedEfforts", ());
            }
            for (model, pin) in patch.model_pinned_efforts.value().into_iter().flatten() {
                within(document, "modelPinnedEfforts", |pins| {
                    pin.write(pins, model.trim())
                });
            }
            Ok(())
        })?;
        Ok(saved.reply(self.effort_caps()))
    }

    pub fn context_caps(&self) -> ContextCaps {
        let state = self.state();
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
        let state = self.reload();
        let value = patch.value.value().map(|value| *value as u64);
        let config = state.config();
        let remembered = |name: &str| {
            config
                .provider_context_cap_values
                .get(name)
                .copied()
                .unwrap_or(config.context_cap())
        };
        // Each provider's new cap, where none turns it off.
        let changes: IndexMap<&str, Option<u64>> =
            match (patch.provider.as_deref(), patch.enabled, patch.set_all) {
                (Some(NATIVE), ..) => {
                    return Err(invalid("provider: native models keep their real windows"));
                }
                (Some(name), Some(enabled), None) => {
                    let name = self.provider_named(&state, name)?.name.as_str();
                    [(
                        name,
                        enabled.then(|| value.unwrap_or_else(|| remembered(name))),
                    )]
                    .into()
                }
                (None, None, all) if patch.value.is_given() => {
                    let repointed = config
                        .provider_context_caps
                        .keys()
                        .filter(|_| all == Some(true));
                    repointed
                        .map(|name| (name.as_str(), Some(value.unwrap_or(DEFAULT_CONTEXT_CAP))))
                        .collect()
                }
                (None, None, Some(on)) => {
                    let names = state
                        .snapshot
                        .providers
                        .keys()
                        .chain(config.provider_context_caps.keys().filter(|_| !on));
                    let is_kept = |name: &String| {
                        on && patch.keep_own && config.provider_context_caps.contains_key(name)
                    };
                    names
                        .filter(|name| !is_kept(name))
                        .map(|name| {
                            (
                                name.as_str(),
                                on.then(|| {
                                    if patch.keep_own {
                                        remembered(name)
                                    } else {
                                        config.context_cap()
                                    }
                                }),
                            )
                        })
                        .collect()
                }
                _ => {
                    return Err(invalid(
                        "give {provider, enabled, value?}, {value, setAll?} or {setAll}",
                    ));
                }
            };
        let saved = self.edit(|document| {
            if patch.provider.is_none() && patch.value.is_given() {
                put(document, "contextCapValue", value);
            }
            for (name, cap) in changes {
                within(document, "providerContextCaps", |caps| put(caps, name, cap));
                cap.into_iter().for_each(|cap| {
                    within(document, "providerContextCapValues", |values| {
                        put(values, name, cap)
                    })
                });
            }
            Ok(())
        })?;
        Ok(saved.for_new_sessions().reply(self.context_caps()))
    }
}
