//! Runs every rule on a request, in the order in which they outrank each other.

use crate::context::Context;
use crate::event::AgentEvent;
use crate::rules::budget::{Budgets, Totals};
use crate::rules::stop::Stops;
use crate::rules::{check, loops, notes, progress, prompts, tools, waits, workspace};
use crate::verdict::{Effects, Verdict};

/// Says what becomes of a request. The caller records the effects, and then has
/// [`notes::insert`] and [`tools::restrict`] amend the turn.
pub fn decide(
    context: &Context<'_>,
    stops: &Stops,
    budgets: &Budgets,
    totals: &dyn Totals,
) -> (Verdict, Effects) {
    let mut effects = Effects::default();
    let mut is_stuck = false;
    if let Some(thread) = context.identity.agent_thread() {
        let replies = progress::read(context, thread, &mut effects);
        is_stuck = loops::observe(context, thread, &replies, &mut effects);
        prompts::observe(context, &mut effects);
        tools::warn_of_gaps(context, thread, &mut effects);
        check::observe(context, thread, &mut effects);
        workspace::assign(context, thread, &mut effects);
    }
    // A stopped main agent is free again with its user's next prompt, or request for a summary.
    let is_prompt = |event: &AgentEvent| matches!(event, AgentEvent::Prompted { .. });
    let is_freed = !context.agent.has_parent()
        && (context.identity.compaction || effects.events.iter().any(is_prompt));
    let thread = if is_freed {
        None
    } else {
        context.identity.thread.as_deref()
    };
    let verdict = stops
        .check(thread, context.agent)
        .map(Verdict::Refuse)
        .or_else(|| {
            let (next, answer) = check::on_result(context, &mut effects)?;
            next.into_verdict(answer, &mut effects)
        })
        .or_else(|| budgets.check(context, totals, &mut effects))
        .or_else(|| is_stuck.then(|| loops::end(context, &mut effects))?)
        .or_else(|| {
            if notes::any_waiting(context, &effects) {
                None
            } else {
                waits::check(context)
            }
        });
    (verdict.unwrap_or(Verdict::Proceed), effects)
}
