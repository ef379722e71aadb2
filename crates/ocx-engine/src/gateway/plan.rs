//! The stage that settles the order in which targets are tried, by the policy's rules and how providers
//! have fared.

use ocx_policy::plan::{self, Ask, Conditions, Plan, Step};
use ocx_policy::route::Target;
use ocx_wire::failure::{Failure, Kind};

use super::admit::Request;
use super::bearers;
use super::brief::Briefing;
use crate::agents::Sticky;
use crate::providers::health::Subject;

/// The target that last served this thread for the model that it asks for now.
pub fn sticky<'r>(request: &'r Request<'_>) -> Option<&'r Sticky> {
    request
        .thread
        .sticky
        .as_ref()
        .filter(|sticky| sticky.requested == request.turn.model)
}

pub fn plan(request: &Request<'_>, briefing: &Briefing) -> Result<Plan, Failure> {
    let snapshot = &request.state.snapshot;
    let has_pooled_account =
        bearers::pools_accounts(request) && !snapshot.known.accounts.is_empty();
    let ask = Ask {
        model: &request.turn.model,
        identity: &request.identity,
        native_access: request.caller.is_some() || has_pooled_account,
        sealed: briefing.sealed,
        sticky: sticky(request).map(|sticky| sticky.served.as_str()),
        session_model: request.session.model.as_deref(),
    };
    let principal = &request.incoming.principal;
    let mut plan = plan::plan(snapshot, &ask, request).map_err(|failure| {
        // The nearest names may be of models that a member is not offered.
        if failure.kind == Kind::UnknownModel && !principal.may_use(ask.model) {
            principal.refusal_of(ask.model)
        } else {
            failure
        }
    })?;
    keep_to_allowed(request, &mut plan)?;
    Ok(plan)
}

/// A member who may use a combo may use its targets. The helpers are the admin's choice.
fn keep_to_allowed(request: &Request<'_>, plan: &mut Plan) -> Result<(), Failure> {
    let principal = &request.incoming.principal;
    if principal.member.is_none() || request.incoming.errand.is_some() {
        return Ok(());
    }
    let requested = request.state.snapshot.canonical(&request.turn.model);
    let has_combo = request.named.is_none() && principal.may_use(&requested);
    let mut has_refused = false;
    for step in &mut plan.steps {
        if let Step::Try(candidate) = step
            && !(has_combo && candidate.in_combo || principal.may_use(&candidate.target.slug))
        {
            has_refused = true;
            *step = Step::Skip {
                model: candidate.target.slug.clone(),
                why: "this member may not use it".to_owned(),
            };
        }
    }
    if has_refused && !plan.steps.iter().any(|step| matches!(step, Step::Try(_))) {
        return Err(principal.refusal_of(&requested));
    }
    Ok(())
}

impl Conditions for Request<'_> {
    fn obstacle(&self, target: &Target) -> Option<String> {
        let cooling = |subject| {
            let (seconds, why) = self.gateway.providers.health.cooldown(&subject)?;
            Some(format!("cooling down for {seconds} s ({why})"))
        };
        cooling(Subject::of(target)).or_else(|| match bearers::for_target(self, target).first() {
            None => Some("no usable account".to_owned()),
            Some(bearer) => cooling(bearer.subject())
                .or_else(|| bearers::over_quota(self, bearer).filter(|_| self.identity.is_child())),
        })
    }

    fn asked_to_wait(&self, target: &Target) -> bool {
        self.gateway
            .providers
            .health
            .asked_to_wait(&Subject::of(target))
    }

    fn was_busy(&self, target: &Target) -> bool {
        self.turn.stream
            && self.config().busy_wait_seconds() > 0
            && self.gateway.providers.health.was_busy(&Subject::of(target))
    }

    fn next_turn(&self, combo: &str) -> u64 {
        self.gateway.agents.next_turn(combo)
    }
}
