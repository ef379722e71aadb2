//! Keeps a request that is under a limit in dollars to the models whose cost can be counted.

use ocx_agent::rules::models;
use ocx_policy::plan::{Candidate, Plan, Step};
use ocx_wire::event::ServiceTier;
use ocx_wire::failure::{Failure, Kind};

use crate::gateway::request::Request;
use crate::providers::prices::is_subscription;

pub fn keep_to_priced(request: &Request<'_>, plan: &mut Plan) -> Result<(), Failure> {
    if !request.budgets.limits_dollars() {
        return Ok(());
    }
    let first = plan.steps.iter().find_map(|step| match step {
        Step::Try(candidate) => Some(candidate.clone()),
        Step::Skip { .. } => None,
    });
    let why = "a limit in dollars applies, and it has no price (`ocx models set-price`)";
    let is_allowed =
        |candidate: &Candidate| is_countable(request, candidate, tier(request, candidate));
    if models::restrict(plan, why, is_allowed) {
        return Ok(());
    }
    let Some(first) = first else {
        return Ok(());
    };
    let model = match &first.target {
        target if target.is_native() => format!("openai/{}", target.model),
        target => target.slug.clone(),
    };
    let (lack, fix) = match tier(request, &first) {
        Some(tier) if is_countable(request, &first, None) => (
            format!("no price on the {} tier", tier.as_str()),
            format!(
                "Ask for the standard tier, or give `ocx models set-price {model}` a `--tier {}=FACTOR`",
                tier.as_str()
            ),
        ),
        _ => (
            "no known price".to_owned(),
            format!("`ocx models set-price {model} --input N --output N` gives it one"),
        ),
    };
    let message =
        format!("A limit in dollars applies, and {model} has {lack}, so it was not called. {fix}.");
    Err(Failure::new(Kind::Unpriced, message))
}

/// The tier that the candidate would be asked for.
fn tier(request: &Request<'_>, candidate: &Candidate) -> Option<ServiceTier> {
    let target = &candidate.target;
    let Some(provider) = request.state.snapshot.providers.get(&target.provider) else {
        return ServiceTier::named(request.turn.sampling.word("service_tier"));
    };
    let provider = provider.for_model(&target.model);
    let caps = provider.quirks(&target.model).caps();
    provider.dialect().service_tier(request.turn, &caps)
}

fn is_countable(request: &Request<'_>, candidate: &Candidate, tier: Option<ServiceTier>) -> bool {
    let target = &candidate.target;
    let has_chatgpt = request.caller.as_ref().is_none_or(|caller| caller.chatgpt);
    is_subscription(&request.state.snapshot, target, has_chatgpt)
        || request.pricing(target).is_known(tier)
}
