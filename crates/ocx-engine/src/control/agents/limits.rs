//! Budgets, effort caps, allowed models, and the brakes on loops and polling.

use indexmap::IndexMap;
use ocx_policy::config::{Budget, BudgetScope, Effort, PinnedEffort};
use ocx_policy::fits;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::Result;
use crate::control::change::{Field, Saved, invalid, names, put, put_list, within};
use crate::control::codex::Catalog;
use crate::control::config::ConfigFile;
use crate::home::Home;

/// The budgets for one child, a session and a day.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Budgets {
    #[serde(flatten)]
    pub all: Budget,
    pub by_role: IndexMap<String, Budget>,
    pub session: Budget,
    pub day: Budget,
}

/// The only models that children may run on.
#[derive(Debug, Deserialize, JsonSchema, Serialize)]
pub struct AllowedModels {
    /// Each may end in `*`. An empty list allows any.
    pub allow: Vec<String>,
}

/// Changes one budget.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetPatch {
    /// The budget's scope. The default is `child`.
    pub per: Option<BudgetScope>,
    /// The role whose budget changes. Without one, the patch is for every role.
    pub role: Option<String>,
    pub tokens: Field<u64>,
    pub usd: Field<f64>,
    pub requests: Field<u64>,
}

/// The switches for loop detection and cheap waits, which both prevent wasted requests.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Brakes {
    pub loop_detection: bool,
    pub cheap_waits: bool,
}

/// Turns the brakes on or off.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BrakesPatch {
    pub loop_detection: Field<bool>,
    pub cheap_waits: Field<bool>,
}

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

/// Changes the effort caps.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct EffortPatch {
    pub effort_cap: Field<Effort>,
    pub subagent_effort_cap: Field<Effort>,
    /// Pinned efforts by model, merged into the stored ones. Null removes one.
    pub model_pinned_efforts: Field<IndexMap<String, Field<PinnedEffort>>>,
}

/// A warning for each entry of a list of models that allows nothing.
pub(super) fn unknown_patterns(
    snapshot: &ocx_policy::snapshot::Snapshot,
    patterns: &[String],
) -> Vec<String> {
    let fits_nothing = |pattern: &&String| {
        let is_model = !pattern.ends_with('*') && snapshot.resolve(pattern).is_some();
        !is_model && !snapshot.entries.keys().any(|slug| fits(pattern, slug))
    };
    patterns
        .iter()
        .filter(fits_nothing)
        .map(|pattern| format!("`{pattern}` fits no model in the catalog."))
        .collect()
}

/// Reads and sets the limits on what agents may spend.
pub struct Limits<'a> {
    pub(crate) home: &'a Home,
    pub(crate) catalog: Catalog<'a>,
    pub(crate) config: ConfigFile<'a>,
}

impl Limits<'_> {
    pub fn effort_caps(&self) -> EffortCaps {
        let state = self.home.state();
        let config = state.config();
        EffortCaps {
            effort_cap: config.effort_cap,
            subagent_effort_cap: config.subagent_effort_cap,
            model_pinned_efforts: config.model_pinned_efforts.clone(),
            efforts: Effort::WORDS,
        }
    }

    pub fn set_effort_caps(&self, patch: &EffortPatch) -> Result<Saved<EffortCaps>> {
        let pins = patch.model_pinned_efforts.value().into_iter().flatten();
        let pinned: Vec<_> = pins
            .filter(|(_, pin)| pin.value().is_some())
            .map(|(model, _)| model.trim())
            .collect();
        if pinned.contains(&"") {
            return Err(invalid("A fixed effort needs the name of a model"));
        }
        let saved = self.config.edit(|document| {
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
        let state = self.home.state();
        // A pin may name a model without its provider.
        let is_known = |name: &str| {
            state.offer().find(name).is_some()
                || state
                    .snapshot
                    .entries
                    .values()
                    .any(|entry| entry.model == name)
        };
        let unknown = pinned
            .into_iter()
            .filter(|name| !is_known(name))
            .map(|name| {
                format!(
                    "`{name}` is not in the catalog, so its fixed effort may apply to nothing. {}",
                    self.catalog.nearest(name)
                )
            });
        Ok(saved.warn(unknown).reply(self.effort_caps()))
    }

    pub fn budgets(&self) -> Budgets {
        let state = self.home.state();
        Budgets {
            all: state.config().subagent_budget,
            session: state.config().session_budget,
            day: state.config().day_budget,
            by_role: state.config().subagent_budget_by_role.clone(),
        }
    }

    pub fn set_budget(&self, patch: &BudgetPatch) -> Result<Saved<Budgets>> {
        if patch
            .role
            .as_ref()
            .is_some_and(|role| !role.is_empty() && role.trim().is_empty())
        {
            return Err(invalid("role: give a role's name"));
        }
        let change = |budget: &mut Value| {
            patch.tokens.write(budget, "tokens");
            patch.usd.write(budget, "usd");
            patch.requests.write(budget, "requests");
        };
        let saved = self.config.edit(|document| {
            let role = patch
                .role
                .as_deref()
                .map(str::trim)
                .filter(|role| !role.is_empty());
            match (patch.per.unwrap_or(BudgetScope::Child), role) {
                (BudgetScope::Child, Some(role)) => {
                    within(document, "subagentBudgetByRole", |roles| {
                        within(roles, role, change)
                    })
                }
                (BudgetScope::Child, None) => within(document, "subagentBudget", change),
                (BudgetScope::Session, None) => within(document, "sessionBudget", change),
                (BudgetScope::Day, None) => within(document, "dayBudget", change),
                (per, Some(_)) => {
                    return Err(invalid(format!(
                        "role: a budget per {per} covers every role"
                    )));
                }
            }
            Ok(())
        })?;
        let unpriced = patch.usd.value().map(|_| {
            "Under a limit in dollars, a model with no known price is skipped or refused."
                .to_owned()
        });
        let is_empty =
            !(patch.tokens.is_given() || patch.usd.is_given() || patch.requests.is_given());
        Ok(saved
            .warn(unpriced)
            .warn(is_empty.then_some("No limit was given, so nothing has changed."))
            .reply(self.budgets()))
    }

    pub fn allowed_models(&self) -> AllowedModels {
        AllowedModels {
            allow: self.home.state().config().subagent_allowed_models.clone(),
        }
    }

    pub fn set_allowed_models(&self, given: &AllowedModels) -> Result<Saved<AllowedModels>> {
        let patterns = names("allow", &given.allow)?;
        let saved = self.config.edit(|document| {
            put_list(document, "subagentAllowedModels", &patterns);
            Ok(())
        })?;
        let warnings = unknown_patterns(&self.home.state().snapshot, &patterns);
        Ok(saved.warn(warnings).reply(self.allowed_models()))
    }

    pub fn brakes(&self) -> Brakes {
        let state = self.home.state();
        Brakes {
            loop_detection: state.config().loop_detection != Some(false),
            cheap_waits: state.config().cheap_waits != Some(false),
        }
    }

    pub fn set_brakes(&self, patch: &BrakesPatch) -> Result<Saved<Brakes>> {
        let saved = self.config.edit(|document| {
            patch.loop_detection.write(document, "loopDetection");
            patch.cheap_waits.write(document, "cheapWaits");
            Ok(())
        })?;
        Ok(saved.reply(self.brakes()))
    }
}
