//! Combos: one name over several targets.

use ocx_policy::config::{COMBO, ComboTarget, Effort, NATIVE, Strategy};
use ocx_policy::route::Resolved;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Control, Field, invalid, put, within};
use crate::health::Subject;
use crate::state::State;
use crate::{Error, Result};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum TargetSpec {
    /// `provider/model`, with `:weight` if it has one.
    Text(String),
    Fields(ComboTarget),
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ComboPatch {
    pub id: String,
    pub targets: Option<Vec<TargetSpec>>,
    pub strategy: Field<Strategy>,
    pub sticky_limit: Field<u32>,
    pub alias: Field<String>,
    pub display_name: Field<String>,
    pub default_effort: Field<Effort>,
}

impl TargetSpec {
    fn stored(&self, state: &State) -> Result<Value> {
        let (name, weight) = match self {
            TargetSpec::Fields(target) => (target.name(), target.weight),
            // An id may itself end in a colon and digits, so a known one is never split.
            TargetSpec::Text(text) => {
                match text.rsplit_once(':').and_then(|(name, weight)| Some((name, weight.trim().parse().ok()?))) {
                    Some((name, weight)) if state.offer().find(text).is_none() => (name.to_owned(), Some(weight)),
                    _ => (text.clone(), None),
                }
            }
        };
        let Some(Resolved::Model(target)) = state.snapshot.resolve(&name) else {
            return Err(invalid(format!("targets: `{name}` is not a model of a known provider; write provider/model")));
        };
        let mut stored = json!({"provider": target.account.unwrap_or(target.provider), "model": target.model});
        put(&mut stored, "weight", weight);
        Ok(stored)
    }
}

impl Control {
    pub fn combos(&self) -> Vec<Value> {
        let state = self.state();
        let view = |(id, combo): (&String, &ocx_policy::config::Combo)| {
            let target = |target: &ComboTarget| {
                let slug = state.snapshot.canonical(&target.name());
                let provider =
                    if state.snapshot.providers.contains_key(&target.provider) { &target.provider } else { NATIVE };
                let rest = self.health.resting(&Subject::Model(provider.to_owned(), slug));
                json!({
                    "provider": target.provider, "model": target.model, "weight": target.weight.unwrap_or(1),
                    "restingSeconds": rest.map(|(left, _)| left),
                })
            };
            json!({
                "id": id, "model": state.snapshot.canonical(&format!("{COMBO}/{id}")), "alias": combo.alias,
                "strategy": combo.strategy.unwrap_or(Strategy::Failover), "stickyLimit": combo.sticky_limit.unwrap_or(1),
                "defaultEffort": combo.default_effort, "targets": combo.targets.iter().map(target).collect::<Value>(),
            })
        };
        state.config().combos.iter().map(view).collect()
    }

    pub fn combo(&self, id: &str) -> Result<Value> {
        let found = self
            .combos()
            .into_iter()
            .find(|combo| combo["id"] == id.trim_start_matches("combo/") || combo["alias"] == id);
        found.ok_or_else(|| Error::NotFound(format!("there is no combo `{id}`")))
    }

    pub fn set_combo(&self, patch: &ComboPatch) -> Result<Value> {
        let (state, id) = (self.reload(), patch.id.trim().trim_start_matches("combo/"));
        let targets = patch
            .targets
            .as_ref()
            .map(|all| all.iter().map(|target| target.stored(&state)).collect::<Result<Vec<_>>>())
            .transpose()?;
        if let Some(alias) =
            patch.alias.value().filter(|alias| matches!(state.snapshot.resolve(alias), Some(Resolved::Model(_))))
        {
            return Err(invalid(format!("alias: `{alias}` already names a model")));
        }
        let saved = self.edit(|document| {
            let combo = &mut document["combos"][id];
            combo["targets"] = targets.map_or(combo.get("targets").cloned().unwrap_or(json!([])), Value::from);
            patch.strategy.write(combo, "strategy");
            patch.sticky_limit.write(combo, "stickyLimit");
            patch.alias.write(combo, "alias");
            patch.display_name.write(combo, "displayName");
            patch.default_effort.write(combo, "defaultEffort");
            Ok(())
        })?;
        let named: Vec<_> = self
            .state()
            .config()
            .combos
            .get(id)
            .into_iter()
            .flat_map(|combo| &combo.targets)
            .map(ComboTarget::name)
            .collect();
        Ok(saved.for_new_sessions().warn(self.unknown_models(&named)).reply(json!({"combo": self.combo(id)?})))
    }

    pub fn remove_combo(&self, id: &str) -> Result<Value> {
        let combo = self.combo(id)?;
        let id = combo["id"].as_str().unwrap_or(id);
        let saved = self.edit(|document| {
            within(document, "combos", |all| put(all, id, ()));
            Ok(())
        })?;
        Ok(saved.reply(json!({"removed": id})))
    }
}
