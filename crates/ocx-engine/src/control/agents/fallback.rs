//! The chains that a failing child moves along.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::delegation::Delegation;
use crate::base::Result;
use crate::control::change::{Field, Saved, invalid, names, put, put_list, within};

/// The fallback chains for children whose model fails.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fallback {
    pub models: Vec<String>,
    pub poll_ms: u64,
    pub by_model: IndexMap<String, Vec<String>>,
}

/// [`Fallback`], with the available models.
#[derive(Debug, JsonSchema, Serialize)]
pub struct FallbackChoices {
    #[serde(flatten)]
    pub settings: Fallback,
    pub available: Vec<String>,
}

/// Changes the fallback chains.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FallbackPatch {
    pub models: Field<Vec<String>>,
    pub poll_ms: Field<u64>,
    /// Chains by requested model, merged into the stored chains. Null or an empty list removes one.
    pub by_model: Field<IndexMap<String, Option<Vec<String>>>>,
}

impl Delegation<'_> {
    fn fallback_settings(&self) -> Fallback {
        let state = self.home.state();
        let config = state.config();
        Fallback {
            models: config.subagent_model_fallback.clone(),
            poll_ms: config.poll_ms(),
            by_model: config.subagent_model_fallback_by_model.clone(),
        }
    }

    pub fn fallback(&self) -> FallbackChoices {
        FallbackChoices {
            settings: self.fallback_settings(),
            available: self.catalog.available(),
        }
    }

    pub fn set_fallback(&self, patch: &FallbackPatch) -> Result<Saved<Fallback>> {
        if patch
            .poll_ms
            .value()
            .is_some_and(|ms| !(5000..=600_000).contains(ms))
        {
            return Err(invalid("pollMs: must be from 5000 to 600000"));
        }
        let mut named = Vec::new();
        let state = self.home.reload();
        let saved = self.config.edit(|document| {
            if let Some(models) = patch.models.change() {
                named = names("models", models.map_or(&[], |models| models))?;
                put_list(document, "subagentModelFallback", &named);
            }
            patch.poll_ms.write(document, "subagentModelFallbackPollMs");
            if patch.by_model == Field::Clear {
                put(document, "subagentModelFallbackByModel", ());
            }
            for (model, chain) in patch.by_model.value().into_iter().flatten() {
                let model = names("byModel", std::slice::from_ref(model))?.concat();
                let chain = names(
                    &format!("byModel.{model}"),
                    chain.as_deref().unwrap_or_default(),
                )?;
                if chain
                    .iter()
                    .any(|own| state.snapshot.canonical(own) == state.snapshot.canonical(&model))
                {
                    return Err(invalid(format!(
                        "{model} cannot fall back to itself; name another model"
                    )));
                }
                within(document, "subagentModelFallbackByModel", |chains| {
                    put_list(chains, &model, &chain)
                });
                named.extend(
                    (!chain.is_empty())
                        .then_some(model)
                        .into_iter()
                        .chain(chain),
                );
            }
            Ok(())
        })?;
        Ok(saved
            .warn(self.catalog.warn_of_unknown(&named))
            .reply(self.fallback_settings()))
    }
}
