//! Moves a running agent to another model.

use ocx_agent::rules::budget::{Budgets, Payer, RunBudget};
use ocx_agent::rules::model_lists;
use ocx_agent::{AgentEvent, StickyModel};
use ocx_policy::config::Project;
use ocx_policy::route::Resolved;
use ocx_policy::snapshot::{Entry, Snapshot};
use ocx_wire::event::Usage;
use ocx_wire::identity::Identity;
use schemars::JsonSchema;
use serde::Serialize;

use super::orders::{Orders, addressee};
use crate::base::{Error, Result, now_ms};
use crate::control::change::{Saved, invalid};
use crate::home::runs;
use crate::ledger::{Agent, Location, Member, periods_of};
use crate::providers::prices::{Pricing, is_subscription};

/// An agent that was moved.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MovedAgent {
    pub thread_id: String,
    pub session_id: String,
    pub name: String,
    pub model: String,
    /// The size of its history at its last request, which the new model reads without a cache.
    pub prompt_tokens: u64,
    /// Null where the model's price is not known.
    pub reread_usd: Option<f64>,
}

impl Orders<'_> {
    /// The move holds from the agent's next request, until its client asks for another model.
    pub fn move_agent(
        &self,
        wanted: &str,
        location: &Location,
        model: &str,
    ) -> Result<Saved<MovedAgent>> {
        let agent = self.ledger.find_agent(wanted, location)?;
        let state = self.home.reload();
        let snapshot = &state.snapshot;
        let Some(entry) = state.offer().usable(model) else {
            // The nearest names may be of models that a member is not offered.
            let hint = match agent.member {
                Some(_) => String::new(),
                None => format!(". Nearest: {}", state.offer().nearest(model).join(", ")),
            };
            return Err(invalid(format!(
                "model: `{model}` is not in the catalog{hint}"
            )));
        };
        self.check_allowed(snapshot, &agent, entry)?;
        let prompt_tokens = self.ledger.last_prompt_tokens(&agent.thread_id)?;
        if let Some(window) = entry
            .context_window
            .filter(|window| *window <= prompt_tokens)
        {
            return Err(Error::Conflict(format!(
                "{} has a window of {window} tokens, and the history of {} takes {prompt_tokens}",
                entry.slug,
                addressee(&agent)
            )));
        }
        let usage = Usage {
            input: prompt_tokens,
            ..Usage::default()
        };
        let first_target = match snapshot.resolve(&entry.slug) {
            Some(Resolved::Combo(id)) => snapshot.config.combos[&id]
                .targets
                .first()
                .map(|own| own.name()),
            _ => None,
        };
        let model = snapshot.canonical(first_target.as_ref().unwrap_or(&entry.slug));
        let is_there = agent.served_model.as_ref() == Some(&model);
        let reread_usd = match snapshot.resolve(&model) {
            _ if is_there => Some(0.0),
            Some(Resolved::Model(target)) => Pricing::of(snapshot, &target).cost(&usage),
            _ => None,
        };
        let to = StickyModel {
            requested: agent.requested_model.clone().unwrap_or_default(),
            served: entry.slug.clone(),
            reason: Some("moved by the user".to_owned()),
        };
        self.ledger
            .add_event(&agent.thread_id, &AgentEvent::Moved { to })?;
        let cost = match reread_usd {
            _ if is_there => "is not needed, since that model served it last".to_owned(),
            Some(usd) => format!("costs about {}", ocx_policy::config::dollars(usd)),
            None => "has no known price".to_owned(),
        };
        let note = format!(
            "{} runs on {} from its next request. Reading its {prompt_tokens} tokens again there {cost}.",
            addressee(&agent),
            entry.slug
        );
        let idle = (!agent.is_active()).then(|| {
            format!(
                "It is {}, and makes no request until it is given more work.",
                agent.state
            )
        });
        Ok(Saved::done().noting(note).warn(idle).reply(MovedAgent {
            thread_id: agent.thread_id,
            session_id: agent.session_id,
            name: agent.name,
            model: entry.slug.clone(),
            prompt_tokens,
            reread_usd,
        }))
    }

    /// Refuses a model on which the agent's next request would fail, or be moved again.
    fn check_allowed(&self, snapshot: &Snapshot, agent: &Agent, entry: &Entry) -> Result<()> {
        let members = match agent.member {
            Some(_) => self.ledger.members()?,
            None => Vec::new(),
        };
        let member = members
            .iter()
            .map(|own| &own.member)
            .find(|own| Some(&own.id) == agent.member.as_ref());
        let of_member = member.map(|own| &own.models[..]);
        let for_children = agent
            .parent
            .as_ref()
            .map(|_| &snapshot.config.subagent_allowed_models[..]);
        let place = agent
            .project
            .as_deref()
            .filter(|_| agent.member.is_none())
            .map(ocx_workspace::Place::named);
        let placement = crate::home::Placement::of(&snapshot.config, &Vec::from_iter(&place), &[]);
        let lists = model_lists::all(of_member, &placement.projects, for_children);
        if let Some(list) = lists
            .iter()
            .find(|list| !list.allows(snapshot, &entry.slug))
        {
            return Err(Error::Conflict(list.refusal(&entry.slug).message));
        }
        if !is_countable(snapshot, &entry.slug)
            && self
                .budgets(snapshot, agent, member, &placement.projects)?
                .limits_dollars()
        {
            return Err(Error::Conflict(format!(
                "a limit in dollars applies, and {0} has no known price. \
                 `ocx models set-price {0} --input N --output N` gives it one",
                entry.slug
            )));
        }
        let is_sealed = agent.task.as_deref() == Some(crate::ledger::ENCRYPTED_TASK);
        if is_sealed && !entry.is_native() && !snapshot.config.agent_task_recovery.enabled {
            return Err(Error::Conflict(format!(
                "{} cannot read this agent's encrypted task",
                entry.slug
            )));
        }
        Ok(())
    }

    /// The budgets that the agent's next request is held to.
    fn budgets(
        &self,
        snapshot: &Snapshot,
        agent: &Agent,
        member: Option<&Member>,
        projects: &[(String, Project)],
    ) -> Result<Budgets> {
        let run = self.ledger.last_run(&agent.thread_id)?;
        let orders = self
            .ledger
            .orders()
            .map_err(|error| Error::Failed(error.0))?;
        let at_launch = |id| runs::settings(&self.home.paths, id).budget_usd;
        let identity = Identity {
            thread: Some(agent.thread_id.clone()),
            session: Some(agent.session_id.clone()),
            ..Identity::default()
        };
        let payer = Payer {
            role: agent.parent.is_some().then_some(&agent.role),
            run: run.as_deref().map(|id| RunBudget {
                id,
                usd: orders
                    .run_budgets
                    .get(id)
                    .copied()
                    .or_else(|| at_launch(id)),
            }),
            member: member.map(Member::budget),
            projects,
            periods: periods_of(now_ms()),
            is_script: false,
            has_failed_summary: false,
        };
        Ok(Budgets::new(&snapshot.config, &identity, payer))
    }
}

/// Whether a model, or any target of a combo, may serve under a limit in dollars.
fn is_countable(snapshot: &Snapshot, name: &str) -> bool {
    match snapshot.resolve(name) {
        Some(Resolved::Model(target)) => {
            is_subscription(snapshot, &target, true)
                || Pricing::of(snapshot, &target).is_known(None)
        }
        Some(Resolved::Combo(id)) => {
            let mut targets = snapshot.config.combos[&id].targets.iter();
            targets.any(|target| is_countable(snapshot, &target.name()))
        }
        None => false,
    }
}
