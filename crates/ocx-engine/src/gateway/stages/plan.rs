//! Settles the order in which targets are tried, by the config and by how providers have fared.

use ocx_agent::AgentEvent;
use ocx_agent::rules::{model_lists, models, prompts};
use ocx_policy::config::NATIVE;
use ocx_policy::plan::{self, Ask, Candidate, Conditions, Form, Plan, Step};
use ocx_policy::route::Target;
use ocx_policy::stand_in;
use ocx_wire::collaboration;
use ocx_wire::failure::{Failure, Kind};

use super::brief::Briefing;
use super::prices::keep_to_priced;
use crate::gateway::boundary::Purpose;
use crate::gateway::credentials;
use crate::gateway::exchange::Exchange;
use crate::gateway::helpers::recovery;
use crate::gateway::request::Request;
use crate::providers::health::CooldownKey;
use ocx_wire::identity::Source;
use ocx_wire::item::Item;

/// The model that the agent is to run on, and why, if that is not the one that its client names.
pub fn chosen_model(request: &Request<'_>) -> (String, Option<String>) {
    let requested = &request.turn.model;
    let agent = request.agent.get();
    let roles_model = models::of_role(&request.state.snapshot, &request.identity, &agent).model;
    match (agent.moved_to(requested), roles_model) {
        (Some(moved), _) if request.identity.agent_thread().is_some() => {
            (moved.served.clone(), moved.reason.clone())
        }
        (_, Some(model)) if model != requested => {
            (model.to_owned(), Some(format!("role {}", request.role())))
        }
        _ => (requested.clone(), None),
    }
}

/// Gives an agent back to its own model if its rescue model has failed before serving it. Returns
/// whether it did.
pub fn give_up_rescue(request: &Request<'_>, cause: &str) -> bool {
    if !request.agent.get().check().awaits_rescuer() {
        return false;
    }
    let message = format!(
        "It could not be rescued by {}: {cause}",
        chosen_model(request).0
    );
    request.warn(ocx_agent::WarningKind::Unenforced, "rescue", message);
    request.agent.record(AgentEvent::Check {
        event: ocx_agent::CheckEvent::RescueFailed,
    })
}

/// A `plan-then-execute` combo has to know of an edit by a command before it chooses its model.
pub async fn settle_phase(request: &Request<'_>, exchange: &mut Exchange) {
    let is_planning = || !request.agent.get().has_edited();
    let is_turn = request.identity.agent_thread().is_some() && !request.identity.compaction;
    if !is_turn
        || !is_planning()
        || !plan::plans_first(&request.state.snapshot, &chosen_model(request).0)
    {
        return;
    }
    if let Ok(watch) = &mut exchange.client.watch {
        watch.await_results().await;
    }
    if is_planning() {
        let note = prompts::planning_note(request.agent.get().prompts());
        request.agent.record(AgentEvent::Noted { note });
    }
}

pub fn plan(request: &Request<'_>, briefing: &Briefing) -> Result<Plan, Failure> {
    if request.is_tied_to_login() {
        return native_plan(request);
    }
    let snapshot = &request.state.snapshot;
    let is_sealed = !briefing.sealed.is_empty();
    let (mut model, mut reason) = chosen_model(request);
    let lists = request.model_lists();
    let is_allowed = |model: &str| lists.iter().all(|list| list.allows(snapshot, model));
    let stand_in = with_ask(request, &model, is_sealed, |ask| {
        stand_in::find(snapshot, ask, is_allowed)
    });
    if let Some(stand_in) = stand_in {
        (model, reason) = (stand_in.model, Some(stand_in.reason));
    }
    let can_serve = |model: &str| {
        plan_for(request, model, is_sealed).is_ok_and(|plan| first_obstacle(&plan).is_none())
    };
    // A user who picked the model is told, and no other model can do a helper's own job.
    let source = request.identity.source;
    if source != Source::Main
        && !source.is_internal()
        && let Some((allowed, why)) = model_lists::substitute(snapshot, &lists, &model, can_serve)
    {
        (model, reason) = (allowed, Some(why));
    }
    let mut plan = plan_for(request, &model, is_sealed)?;
    for step in &mut plan.steps {
        if let (Step::Try(Candidate { via, .. }), Some(reason)) = (step, &reason) {
            let then = via.take().map(|via| format!("; {via}")).unwrap_or_default();
            *via = Some(format!("{reason}{then}"));
        }
    }
    Ok(with_side_model(request, plan, is_sealed))
}

/// The model that the user has set for titles or for summaries, with its setting.
pub fn side_model<'r>(request: &'r Request<'_>) -> Option<(&'r str, &'static str)> {
    // Claude Code asks for a title like for any small thing, except for the schema.
    let asks_for_title = || {
        request
            .turn
            .output_schema()
            .is_some_and(|schema| schema.encoded().contains("\"title\":{"))
    };
    match request.identity.source {
        _ if request.identity.compaction => {
            Some((request.config().summary_model.as_deref()?, "summaryModel"))
        }
        Source::Title => Some((request.config().title_model.as_deref()?, "titleModel")),
        Source::Background if asks_for_title() => {
            Some((request.config().title_model.as_deref()?, "titleModel"))
        }
        _ => None,
    }
}

/// Why `target` could not write a summary that the agent can go on from.
fn summary_obstacle(request: &Request<'_>, target: &Target) -> Option<&'static str> {
    let window = request
        .state
        .snapshot
        .entry_for(target)
        .and_then(|entry| entry.context_window);
    let is_foreign = |item: &Item<'_>| matches!(item, Item::Compaction(opaque) if !ocx_wire::envelope::is_ours(opaque));
    if target.is_native() {
        Some("only OpenAI's models can read its summaries")
    } else if request.turn.items().any(is_foreign) || request.is_sealed() {
        Some("the history holds what only OpenAI can read")
    } else {
        window
            .filter(|window| *window < request.turn.estimated_tokens())
            .map(|_| "its window is too small")
    }
}

/// Puts the model for titles or summaries before the request's own, which stands in for it.
fn with_side_model(request: &Request<'_>, own: Plan, is_sealed: bool) -> Plan {
    let Some((model, setting)) = side_model(request) else {
        return own;
    };
    let skip = |why: String| Step::Skip {
        model: model.to_owned(),
        why,
    };
    let mut steps = match plan_for(request, model, is_sealed) {
        Ok(plan) => plan.steps,
        Err(failure) => vec![skip(failure.message.trim_end_matches('.').to_owned())],
    };
    for step in &mut steps {
        let Step::Try(candidate) = step else { continue };
        candidate.via = Some(setting.to_owned());
        if request.identity.compaction
            && let Some(why) = summary_obstacle(request, &candidate.target)
        {
            *step = skip(why.to_owned());
        }
    }
    steps.retain(|step| own.steps.iter().all(|other| other.model() != step.model()));
    if steps.is_empty() {
        return own;
    }
    steps.extend(own.steps);
    Plan {
        form: Form::Combo,
        steps,
    }
}

fn with_ask<T>(
    request: &Request<'_>,
    model: &str,
    is_sealed: bool,
    work: impl FnOnce(&Ask<'_>) -> T,
) -> T {
    let has_pooled_account =
        credentials::pools_accounts(request) && !request.state.snapshot.known.accounts.is_empty();
    let agent = request.agent.get();
    let sticky = agent.sticky_model(&request.turn.model);
    work(&Ask {
        model,
        identity: &request.identity,
        native_access: request.caller.is_some() || has_pooled_account,
        sealed: is_sealed && !recovery::is_available(request),
        sticky: sticky.map(|sticky| sticky.served.as_str()),
        session_model: request.session.get().main_model(),
        has_edited: agent.has_edited(),
    })
}

/// The targets for `model` that every rule allows.
fn plan_for(request: &Request<'_>, model: &str, is_sealed: bool) -> Result<Plan, Failure> {
    let snapshot = &request.state.snapshot;
    let lists = request.model_lists();
    let planned = with_ask(request, model, is_sealed, |ask| {
        plan::plan(snapshot, ask, request)
    });
    let mut plan = planned.map_err(|failure| {
        // The nearest names may be of models that are not allowed.
        match lists.iter().find(|list| !list.allows(snapshot, model)) {
            Some(list) if failure.kind == Kind::UnknownModel => list.refusal(model),
            _ => failure,
        }
    })?;
    model_lists::keep_to(snapshot, &lists, model, &mut plan)?;
    keep_to_priced(request, &mut plan)?;
    Ok(plan)
}

/// Why no step of a plan can be tried.
fn first_obstacle(plan: &Plan) -> Option<String> {
    match plan.steps.first() {
        _ if plan.steps.iter().any(|step| matches!(step, Step::Try(_))) => None,
        Some(Step::Skip { why, .. }) => Some(format!("{why}.")),
        _ => Some("no provider serves it.".to_owned()),
    }
}

impl ocx_agent::Models for Request<'_> {
    fn obstacle(&self, model: &str) -> Option<String> {
        if self
            .budgets
            .check_call(&self.gateway.meters, false)
            .is_some()
        {
            return Some("its budget is spent.".to_owned());
        }
        let snapshot = &self.state.snapshot;
        if let Some(list) = self
            .model_lists()
            .iter()
            .find(|list| !list.allows(snapshot, model))
        {
            return Some(list.refusal(model).message);
        }
        let is_sealed = !collaboration::unreadable_messages(self.turn).is_empty();
        match plan_for(self, model, is_sealed) {
            // A fallback chain would lead to some other model than the one that the user chose.
            Ok(mut plan) => {
                let chain = plan::fallback_chain(snapshot, Some(model));
                plan.steps
                    .retain(|step| chain.iter().all(|other| other != step.model()));
                first_obstacle(&plan)
            }
            Err(failure) => Some(failure.message),
        }
    }
}

/// The one target of a request that only OpenAI can serve: under the account that its model names,
/// or else under the caller's login. The model need not be in the catalog.
fn native_plan(request: &Request<'_>) -> Result<Plan, Failure> {
    let model = &request.turn.model;
    let target = match (&request.named, &request.incoming.purpose) {
        (Some(target), _) if target.account.is_some() => target.clone(),
        (_, Purpose::Relay { path }) if request.caller.is_none() => {
            let message = format!("/{path} is served by OpenAI alone, and needs `codex login`.");
            return Err(Failure::new(Kind::NotFound, message));
        }
        _ => Target {
            slug: model.clone(),
            provider: NATIVE.to_owned(),
            model: model.clone(),
            account: None,
        },
    };
    let candidate = Candidate {
        target,
        via: None,
        in_combo: false,
        default_effort: None,
    };
    let mut plan = Plan {
        form: Form::Direct,
        steps: vec![Step::Try(candidate)],
    };
    model_lists::keep_to(
        &request.state.snapshot,
        &request.model_lists(),
        model,
        &mut plan,
    )?;
    keep_to_priced(request, &mut plan)?;
    Ok(plan)
}

impl Conditions for Request<'_> {
    fn obstacle(&self, target: &Target) -> Option<String> {
        let cooling = |subject| {
            let (seconds, why) = self.gateway.providers.health.cooldown(&subject)?;
            Some(format!("cooling down for {seconds} s ({why})"))
        };
        // A model that costs nothing needs no balance.
        let is_spent = || {
            let provider = self.state.snapshot.providers.get(&target.provider)?;
            let why = self
                .gateway
                .providers
                .quotas
                .obstacle(provider, &target.model)?;
            let is_plan = provider.quirks(&target.model).subscription == Some(true);
            (is_plan || self.pricing(target).per_million() != Some((0.0, 0.0))).then_some(why)
        };
        cooling(CooldownKey::of(target))
            .or_else(is_spent)
            .or_else(|| {
                let sources = credentials::for_target(self, target);
                let Some(source) = sources.first() else {
                    return Some("no usable account".to_owned());
                };
                let over_quota = || {
                    self.identity
                        .is_child()
                        .then(|| credentials::over_quota(self, source))?
                };
                cooling(source.subject()).or_else(over_quota)
            })
    }

    fn asked_to_wait(&self, target: &Target) -> bool {
        let health = &self.gateway.providers.health;
        health.asked_to_wait(&CooldownKey::of(target))
    }

    fn was_busy(&self, target: &Target) -> bool {
        self.turn.stream
            && self.config().busy_wait_seconds() > 0
            && self
                .gateway
                .providers
                .health
                .was_busy(&CooldownKey::of(target))
    }

    fn next_turn(&self, combo: &str) -> u64 {
        let mut turns = self.gateway.combo_turns.lock();
        let turn = turns.get_or_insert_mut_ref(combo, || 0);
        std::mem::replace(turn, *turn + 1)
    }
}
