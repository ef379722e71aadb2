//! How much of each budget is spent, and changes to the budget of a live run.

use ocx_policy::config::{Budget, dollars};
use schemars::JsonSchema;
use serde::Serialize;

use super::orders::Orders;
use crate::base::{Error, Result, now_ms};
use crate::control::change::{Saved, invalid};
use crate::home::runs;
use crate::ledger::{Location, Scope, Spent, periods_of};

/// One total, with its limits.
#[derive(Debug, JsonSchema, Serialize)]
pub struct BudgetUse {
    /// `day`, `project`, `run`, `session` or `child`.
    pub per: &'static str,
    /// Which one: a date, a folder with its period, or an id.
    pub subject: String,
    pub limit: Budget,
    pub spent: Spent,
    /// Never below zero, and null where there is no limit.
    pub left: Budget,
}

impl Orders<'_> {
    fn budget_use(
        &self,
        per: &'static str,
        subject: String,
        limit: Budget,
        scope: &Scope,
    ) -> Result<BudgetUse> {
        let spent = self.ledger.spent(scope)?;
        let left = Budget {
            tokens: limit.tokens.map(|all| all.saturating_sub(spent.tokens)),
            usd: limit.usd.map(|all| (all - spent.usd).max(0.0)),
            requests: limit.requests.map(|all| all.saturating_sub(spent.requests)),
        };
        Ok(BudgetUse {
            per,
            subject,
            limit,
            spent,
            left,
        })
    }

    /// Today, the projects that have a limit, the live runs, and the latest session at `location`
    /// with those of its children that have a budget.
    pub fn budget_uses(&self, location: &Location) -> Result<Vec<BudgetUse>> {
        let state = self.home.state();
        let config = state.config();
        let in_dollars = |usd| Budget {
            usd,
            ..Budget::default()
        };
        let [day, month] = periods_of(now_ms());
        let mut totals = vec![(
            "day",
            day.clone(),
            config.day_budget,
            Scope::Day(day.clone()),
        )];
        for (folder, project) in &config.projects {
            for (usd, period) in [(project.usd_per_day, &day), (project.usd_per_month, &month)] {
                let scope = Scope::Project {
                    folder: folder.clone(),
                    member: None,
                    period: period.clone(),
                };
                totals.extend(usd.map(|_| {
                    (
                        "project",
                        format!("{folder} in {period}"),
                        in_dollars(usd),
                        scope,
                    )
                }));
            }
        }
        let changed = self
            .ledger
            .orders()
            .map_err(|error| Error::Failed(error.0))?
            .run_budgets;
        for (id, run) in runs::live(&self.home.paths) {
            let usd = changed.get(&id).copied().or(run.budget_usd);
            totals.push(("run", id.clone(), in_dollars(usd), Scope::Run(id)));
        }
        if let Some(session) = self.ledger.latest_session(location)? {
            totals.push((
                "session",
                session.id.clone(),
                config.session_budget,
                Scope::Session(session.id.clone()),
            ));
            for (_, child) in session.root.walk().into_iter().skip(1) {
                let limit = config.budget_for(Some(&child.role));
                if limit != Budget::default() {
                    let subject = format!("{} ({})", child.name, child.thread_id);
                    totals.push((
                        "child",
                        subject,
                        limit,
                        Scope::Agent(child.thread_id.clone()),
                    ));
                }
            }
        }
        totals
            .into_iter()
            .map(|(per, subject, limit, scope)| self.budget_use(per, subject, limit, &scope))
            .collect()
    }

    /// The new budget holds from the run's next request.
    pub fn set_run_budget(&self, run: &str, usd: f64) -> Result<Saved<BudgetUse>> {
        if !(usd.is_finite() && usd > 0.0) {
            return Err(invalid("usd: must be a number of dollars above zero"));
        }
        // Whether a run on another machine still lasts is known only there.
        let is_known = runs::is_id(run)
            && (runs::is_alive(&self.home.paths, run)
                || !self.ledger.run_usage(run)?.by_thread.is_empty());
        if !is_known {
            return Err(Error::NotFound(format!(
                "there is no run `{run}`; see `ocx agent budget status`"
            )));
        }
        self.ledger.set_run_budget(run, usd)?;
        self.announce()?;
        let limit = Budget {
            usd: Some(usd),
            ..Budget::default()
        };
        let now = self.budget_use(
            "run",
            run.to_owned(),
            limit,
            &Scope::Run(self.ledger.stored_id(run)),
        )?;
        let note = format!(
            "The run {run} has spent {} of {}.",
            dollars(now.spent.usd),
            dollars(usd)
        );
        Ok(Saved::done().noting(note).reply(now))
    }
}
