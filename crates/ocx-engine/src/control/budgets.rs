//! Budgets, and the brakes on loops and polling.

use indexmap::IndexMap;
use ocx_policy::config::Budget;
use ocx_policy::config::BudgetScope;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::document::{invalid, within};
use super::edit::Saved;
use super::field::Field;
use super::handle::Control;
use crate::base::Result;

/// What one child may spend, and what a session and a day may.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Budgets {
    #[serde(flatten)]
    pub all: Budget,
    pub by_role: IndexMap<String, Budget>,
    pub session: Budget,
    pub day: Budget,
}

/// Changes one budget.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetPatch {
    /// `child` when it is left out.
    pub per: Option<BudgetScope>,
    /// Left out, the patch is for every role.
    pub role: Option<String>,
    pub tokens: Field<u64>,
    pub usd: Field<f64>,
    pub requests: Field<u64>,
}

/// What ocx does by itself about wasted requests.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Brakes {
    pub loop_detection: bool,
    pub cheap_waits: bool,
}

/// Switches the brakes.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BrakesPatch {
    pub loop_detection: Field<bool>,
    pub cheap_waits: Field<bool>,
}

impl Control {
    pub fn budgets(&self) -> Budgets {
        let state = self.state();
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
        let saved = self.edit(|document| {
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
        let unpriced = patch
            .usd
            .value()
            .map(|_| "A limit in dollars holds only on models whose price is known.".to_owned());
        let is_empty =
            !(patch.tokens.is_given() || patch.usd.is_given() || patch.requests.is_given());
        Ok(saved
            .warn(unpriced)
            .warn(is_empty.then_some("No limit was given, so nothing has changed."))
            .reply(self.budgets()))
    }

    pub fn brakes(&self) -> Brakes {
        let state = self.state();
        Brakes {
            loop_detection: state.config().loop_detection != Some(false),
            cheap_waits: state.config().cheap_waits != Some(false),
        }
    }

    pub fn set_brakes(&self, patch: &BrakesPatch) -> Result<Saved<Brakes>> {
        let saved = self.edit(|document| {
            patch.loop_detection.write(document, "loopDetection");
            patch.cheap_waits.write(document, "cheapWaits");
            Ok(())
        })?;
        Ok(saved.reply(self.brakes()))
    }
}
