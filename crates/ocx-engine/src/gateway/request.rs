//! A request that has been admitted.

use std::sync::Arc;

use ocx_agent::clients::{self, Client};
use ocx_agent::rules::budget::Budgets;
use ocx_agent::rules::model_lists::{self, ModelList};
use ocx_agent::rules::tools;
use ocx_agent::{Agent, Context, Effects, Models, Session, Warning, WarningKind};
use ocx_policy::config::{CheckRules, Config, ToolRules};
use ocx_policy::route::Target;
use ocx_wire::collaboration;
use ocx_wire::identity::{Identity, Source};
use ocx_wire::turn::Turn;

use super::boundary::{Incoming, Purpose};
use super::shared::Gateway;
use crate::agents::Handle;
use crate::base::now_ms;
use crate::home::State;
use crate::home::runs::RunSettings;
use crate::providers::credentials::Caller;
use crate::providers::prices::Pricing;

/// A request with its sender, its agent and its budgets.
#[derive(Clone)]
pub struct Request<'r> {
    pub id: &'r str,
    pub gateway: &'r Arc<Gateway>,
    pub state: Arc<State>,
    pub incoming: &'r Incoming,
    pub turn: &'r Turn<'r>,
    pub identity: Identity,
    pub caller: Option<Caller>,
    /// Detached, unless the request is the agent's own work.
    pub agent: Handle<Agent>,
    pub session: Handle<Session>,
    /// The settings of the run of `ocx codex` or `ocx claude` that the request belongs to.
    pub run: Arc<RunSettings>,
    pub run_id: Option<String>,
    pub placement: Arc<crate::home::Placement>,
    pub budgets: Arc<Budgets>,
    /// Signatures before this position of the history must be left out.
    pub signatures_from: usize,
    /// What the requested name stands for, unless it is a combo or unknown. Another model may
    /// serve, so no rule may depend on this.
    pub named: Option<Target>,
}

impl Request<'_> {
    pub fn config(&self) -> &Config {
        self.state.config()
    }

    pub fn client(&self) -> &'static dyn Client {
        clients::of(self.identity.client)
    }

    /// The role under which the request's cost is reported.
    pub fn role(&self) -> String {
        match (&self.incoming.purpose, self.identity.source) {
            (Purpose::Helper(helper), _) => helper.role.clone(),
            (_, Source::Child) => self.agent.get().role().unwrap_or("default").to_owned(),
            (_, Source::Main) => "main".to_owned(),
            _ => self.identity.kind().to_owned(),
        }
    }

    /// Whether the sender may use a model or a combo in its project, by any of its names.
    pub fn may_use(&self, model: &str) -> bool {
        self.lists_for(false)
            .iter()
            .all(|list| list.allows(&self.state.snapshot, model))
    }

    /// Images are not priced like text, so only the user can say what they cost.
    pub fn pricing(&self, target: &Target) -> Pricing {
        match (
            Pricing::of(&self.state.snapshot, target),
            &self.incoming.purpose,
        ) {
            (Pricing::Published { .. }, Purpose::Relay { path }) if path.starts_with("images/") => {
                Pricing::Unknown
            }
            (pricing, _) => pricing,
        }
    }

    /// Warns that a helper failed. Its words may quote the query or the task, so they are kept
    /// only where those are.
    pub fn warn_of_helper(&self, what: &str, cause: &str) {
        let message = if self.may_store_words() {
            format!("{what}: {cause}")
        } else {
            format!("{what}.")
        };
        self.warn(WarningKind::Sidecar, &message.clone(), message);
    }

    /// Whether text that may quote the request can be stored.
    pub fn may_store_words(&self) -> bool {
        match &self.incoming.purpose {
            Purpose::Helper(helper) => helper.may_store_words,
            _ => self.config().records_text() && !self.is_sealed(),
        }
    }

    pub fn tool_rules(&self) -> Option<&ToolRules> {
        tools::rules_for(self.config(), &self.identity, &self.agent.get())
    }

    /// Whether the agent works in a copy of the project, so that its calls have to be rewritten.
    pub fn has_own_folder(&self) -> bool {
        self.identity.agent_thread().is_some() && !self.agent.get().folders().is_empty()
    }

    /// Those of a child's role, or of a main agent's run or project. A gateway's own commands are not for a
    /// member's machine to run.
    pub fn checks(&self) -> Option<CheckRules> {
        let mut rules = match self.identity.source {
            Source::Child => self.config().checks(self.agent.get().role())?.clone(),
            Source::Main if self.run.checks.holds_answers() => self.run.checks.clone(),
            Source::Main => self
                .placement
                .innermost(|own| own.check.holds_answers().then(|| own.check.clone()))?,
            _ => return None,
        };
        if self.identity.is_child()
            && self.incoming.principal.member.is_some()
            && rules.command.take().is_some()
        {
            let message =
                "Its role's check is the gateway's, and is not run on a member's machine.";
            self.warn(
                WarningKind::Unenforced,
                "member's check",
                message.to_owned(),
            );
        }
        (rules != CheckRules::default() && self.identity.agent_thread().is_some()).then_some(rules)
    }

    pub fn holds_answers(&self) -> bool {
        self.checks().is_some_and(|rules| rules.holds_answers())
    }

    /// Whether ocx rewrites the reply's calls or adds its own, so that it cannot pass as it comes.
    pub fn amends_reply(&self) -> bool {
        self.has_own_folder() || self.holds_answers()
    }

    /// The lists that the request's model must be on.
    pub fn model_lists(&self) -> Vec<ModelList<'_>> {
        self.lists_for(self.identity.is_child())
    }

    pub fn lists_for(&self, is_child: bool) -> Vec<ModelList<'_>> {
        let of_member = self
            .incoming
            .principal
            .member
            .as_ref()
            .map(|member| &member.models[..]);
        let for_children = is_child.then_some(&self.config().subagent_allowed_models[..]);
        model_lists::all(of_member, &self.placement.projects, for_children)
    }

    /// Lets a rule read the request, with its agent and session as they are now.
    pub fn with_context<T>(&self, models: &dyn Models, rule: impl FnOnce(&Context<'_>) -> T) -> T {
        let orders = self.gateway.orders.current();
        let thread = self.identity.agent_thread();
        let user_notes = thread.and_then(|thread| orders.waiting_notes.get(thread));
        rule(&Context {
            turn: self.turn,
            identity: &self.identity,
            config: self.config(),
            agent: &self.agent.get(),
            session: &self.session.get(),
            peers: &self.gateway.agents,
            models,
            checks: self.checks().as_ref(),
            user_notes: user_notes.map_or(&[], Vec::as_slice),
            now_ms: now_ms(),
        })
    }

    /// Records what the rules have found.
    pub fn record(&self, effects: Effects) {
        let thread = self.identity.agent_thread().unwrap_or_default();
        self.gateway
            .record_effects(effects, thread, &self.agent, &self.session);
    }

    /// Gives the agent a warning, once for each `key`. A request that is no agent's gets none.
    pub fn warn(&self, kind: WarningKind, key: &str, message: String) {
        if let Some(thread) = self.identity.agent_thread() {
            self.gateway.warn(Warning::new(thread, kind, key, message));
        }
    }

    /// Whether the request holds an encrypted task, whose plain text must never be stored.
    pub fn is_sealed(&self) -> bool {
        self.identity.is_child() && self.turn.items().any(collaboration::is_sealed)
    }

    /// Whether only one login at OpenAI can serve the request. It then has no fallback and no pool
    /// of accounts, and its failures say nothing of how the models for turns are doing.
    pub fn is_tied_to_login(&self) -> bool {
        matches!(self.identity.source, Source::Relay | Source::Recovery)
    }
}
