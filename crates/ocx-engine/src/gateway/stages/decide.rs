//! Has the agent's rules judge the request, records what they found, and amends the turn.

use std::borrow::Cow;

use ocx_agent::rules::{notes, tools, workspace};
use ocx_agent::{Effects, FinishedCall, LastReport, Verdict};
use ocx_wire::failure::{Failure, Kind};
use ocx_wire::turn::Turn;

use crate::base::now_ms;
use crate::gateway::boundary::Halt;
use crate::gateway::exchange::Exchange;
use crate::gateway::helpers::answers;
use crate::gateway::request::Request;
use crate::gateway::watch::Watch;
use crate::ledger::{Message, Unreadable};

/// Fails if no model is to be called. Returns the terms of the reply if it is the agent's last.
pub async fn decide(
    request: &Request<'_>,
    unreadable: Option<Unreadable>,
    exchange: &mut Exchange,
) -> Result<Option<LastReport>, Halt> {
    let gateway = request.gateway;
    if let Some(Unreadable(cause)) = unreadable {
        tracing::warn!("the ledger cannot be read: {cause}");
        let message = "ocx cannot read its ledger, so it cannot hold this request to its budgets \
                       and its role's tools, and called no model. Try again shortly; `ocx status` \
                       on the proxy's machine gives the cause.";
        return Err(Failure::new(Kind::StateUnavailable, message).into());
    }

    let (mut verdict, mut effects) = request.with_context(request, |context| {
        ocx_agent::decide(
            context,
            &gateway.orders.current().stops,
            &request.budgets,
            &gateway.meters,
        )
    });
    exchange.recorder.note_repeat(effects.repeat);
    let finished = std::mem::take(&mut effects.finished_calls);
    request.record(effects);
    exchange.client.watch = Watch::start(request, &finished);
    if let Some(thread) = request.identity.agent_thread()
        && !finished.is_empty()
    {
        record_calls(request, thread, finished);
    }
    // An answer that comes as a call is held back or not as soon as it is written.
    let answer_tool = request.client().answer_tool();
    if request.holds_answers()
        && request
            .turn
            .tools
            .iter()
            .any(|tool| Some(&*tool.name) == answer_tool)
        && let Ok(watch) = &mut exchange.client.watch
    {
        watch.await_results().await;
    }
    if let Verdict::Review(answer) = verdict {
        let next = answers::after_review(request, request, &answer, exchange).await?;
        let mut effects = Effects::default();
        verdict = next
            .into_verdict(answer, &mut effects)
            .unwrap_or(Verdict::Proceed);
        request.record(effects);
    }
    match verdict {
        Verdict::Proceed | Verdict::Review(_) => Ok(None),
        Verdict::Check(call) => Err(Halt::Checking(call)),
        Verdict::Answer(text) => Err(Halt::Answered(text)),
        Verdict::LastReport(report) => Ok(Some(report)),
        Verdict::Wait(call) => Err(Halt::Waiting(call)),
        Verdict::Refuse(refusal) => Err(Halt::Refused(refusal)),
    }
}

fn record_calls(request: &Request<'_>, thread: &str, mut calls: Vec<FinishedCall>) {
    let gateway = request.gateway;
    let ledger = &gateway.ledger;
    let changed: Vec<_> = calls
        .iter()
        .flat_map(|call| call.outcome.changed_files.clone())
        .collect();
    gateway.record_changes(&changed, thread, &request.agent, &request.session);
    for call in &mut calls {
        if !request.config().records_text() {
            call.summary.arguments.clear();
            call.outcome.changed_files.clear();
            call.outcome.error = None;
        }
        if let Some(target) = call.outcome.interrupted_agent.take() {
            ledger.send(Message::Interrupted {
                parent: thread.to_owned(),
                target_as_id: request.incoming.principal.scoped(&target),
                target,
            });
        }
    }
    ledger.send(Message::Finished {
        thread: thread.to_owned(),
        steps: calls,
        at_ms: now_ms(),
    });
}

/// The turn to send: with the agent's notes, and without its denied tools.
pub fn amend<'r>(request: &Request<'r>, exchange: &mut Exchange) -> Cow<'r, Turn<'r>> {
    let mut turn = Cow::Borrowed(request.turn);
    if request.identity.agent_thread().is_some() {
        let inserted = request.with_context(request, |context| notes::insert(context, &mut turn));
        exchange.client.carry(inserted);
    }
    if request.has_own_folder() {
        workspace::restore_calls(request.client(), &mut turn);
    }
    if let Some(rules) = request.tool_rules() {
        tools::restrict(turn.to_mut(), rules);
    }
    turn
}
