//! The second stage: whether this agent may go on.

use super::admit::Request;
use super::boundary::Halt;

/// Ends the request of an agent that was stopped, or that has spent its budget and given its last
/// report. Returns the notice for a child that has yet to give that report.
pub fn check(request: &Request<'_>) -> Result<Option<String>, Halt> {
    if request.thread.stopped {
        return Err(Halt::Stopped);
    }
    match budget_notice(request) {
        Some(notice) if request.thread.reported => Err(Halt::OverBudget(notice)),
        notice => Ok(notice),
    }
}

/// None while the agent is within its budget, by what it has been billed up to now.
pub fn budget_notice(request: &Request<'_>) -> Option<String> {
    if !request.identity.is_child() || request.identity.compaction {
        return None;
    }
    let spent = request.with_thread(|thread| thread.spent);
    let limit = request
        .config()
        .budget_for(request.thread.role.as_deref())
        .reached(spent.tokens, spent.usd, spent.requests)?;
    Some(format!(
        "[Stopped by the budget: this sub-agent reached its limit of {limit}. Its work may be \
         incomplete.]"
    ))
}
