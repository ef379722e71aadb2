//! Takes a request through its rounds' streams to its end, whatever that is.

use std::sync::Arc;

use async_fn_stream::StreamEmitter;
use ocx_agent::rules::budget::Budgets;
use ocx_agent::rules::{backoff, check, stop};
use ocx_agent::{Agent, AgentEvent, CallSummary, Refusal, TaskEnd, Warning, WarningKind};
use ocx_policy::config::CheckRules;
use ocx_wire::event::{Finish, Usage};
use ocx_wire::failure::{Failure, Kind};
use ocx_wire::protocol::Protocol;
use ocx_wire::reply::{Downstream, Ending, Reply};

use super::client::{ClientStream, Output};
use super::explain::explain;
use super::prompt::Prompt;
use super::recorder::Recorder;
use super::round::Round;
use crate::agents::Handle;
use crate::base::now_ms;
use crate::gateway::boundary::{Halt, RequestFailure, WholeResponse};
use crate::gateway::cut_short::changed_files_line;
use crate::gateway::request::Request;
use crate::gateway::shared::Gateway;
use crate::ledger::{AttemptOutcome, Introduction, Outcome, StepOutcome};
use crate::providers::health::CooldownKey;
use crate::providers::prices::Pricing;

/// One request's reply and record. Dropping it cancels the call, and records what that was billed.
pub struct Exchange {
    pub client: ClientStream,
    pub recorder: Recorder,
    pub round: Option<Box<Round>>,
    /// The estimated input of a call that the provider has, and has not yet refused or billed.
    pub unanswered: Option<(u64, Pricing)>,
    /// The provider's reply, on a route that is not streamed.
    pub whole: Option<WholeResponse>,
    /// How the agent's task ends, if the reply is its last report.
    pub last_report: Option<TaskEnd>,
    /// The only round that has been billed gave a reply that could not be used.
    is_report_unusable: bool,
    /// How the task ends, where it was ocx that ended the reply.
    pub own_end: Option<TaskEnd>,
    pub is_for_member: bool,
    /// An agent's prompt, until a model has served it.
    pub prompt: Option<Prompt>,
    checks: Option<CheckRules>,
    gateway: Arc<Gateway>,
    agent: Handle<Agent>,
    budgets: Arc<Budgets>,
    /// Set where the request is an agent's own work.
    thread: Option<String>,
    is_compaction: bool,
    paces_retries: bool,
    affects_health: bool,
    /// The usage of the latest round.
    usage: Usage,
}

impl Exchange {
    pub fn begin(
        request: &Request<'_>,
        introduction: Introduction,
        sender: StreamEmitter<Output>,
    ) -> Self {
        Self {
            client: ClientStream::new(request, sender),
            recorder: Recorder::begin(request, introduction),
            round: None,
            unanswered: None,
            whole: None,
            last_report: None,
            is_report_unusable: false,
            own_end: None,
            prompt: None,
            checks: request.checks().filter(CheckRules::holds_answers),
            is_for_member: request.incoming.principal.member.is_some(),
            gateway: request.gateway.clone(),
            agent: request.agent.clone(),
            budgets: request.budgets.clone(),
            thread: request.identity.agent_thread().map(str::to_owned),
            is_compaction: request.identity.compaction,
            paces_retries: request.config().busy_wait_seconds() > 0
                && !request.incoming.is_from_sdk(),
            affects_health: !request.is_tied_to_login(),
            usage: Usage::default(),
        }
    }

    /// Fails if a budget forbids another call, by what has been billed up to now.
    pub fn check_budget(&self) -> Result<(), Halt> {
        // A model that answered with a call is asked for its report once more, with calls forbidden.
        let may_repeat =
            self.is_report_unusable && self.budgets.has_dollars_left(&self.gateway.meters);
        let is_first_report =
            self.last_report.is_some() && (!self.recorder.is_billed() || may_repeat);
        let refusal = self
            .budgets
            .check_call(&self.gateway.meters, is_first_report);
        refusal.map_or(Ok(()), |refusal| Err(Halt::Refused(refusal)))
    }

    /// Waits for the provider to have room, with heartbeats. The wait is recorded, even if it is
    /// cancelled.
    pub async fn queue<T>(
        &mut self,
        reason: String,
        room: impl Future<Output = T>,
    ) -> Result<T, Halt> {
        self.client.expect_long_wait();
        self.recorder.wait_began(reason);
        let outcome = self.client.wait(room).await;
        self.recorder.wait_ended();
        outcome
    }

    /// Reads the round under way until it ends or `is_enough`, passing on whatever is committed.
    pub async fn stream_until(
        &mut self,
        is_enough: impl Fn(&Reply, &Downstream) -> bool,
    ) -> Result<(), Halt> {
        let Some(round) = &mut self.round else {
            return Ok(());
        };
        while round.reply.ending.is_none() && !is_enough(&round.reply, &self.client.downstream) {
            self.client.flush().await;
            round.read(&mut self.client).await?;
        }
        Ok(())
    }

    /// Records the round under way, and lets go of its provider. Returns its reply if that was read
    /// to its end.
    pub fn end_round(
        &mut self,
        outcome: AttemptOutcome,
        failure: Option<&Failure>,
    ) -> Option<Reply> {
        self.is_report_unusable = !self.recorder.is_billed()
            && failure.is_some_and(|own| own.kind == ocx_wire::failure::Kind::Unusable);
        let round = self.round.take();
        let unanswered = self.unanswered.take();
        if let Some(round) = &round
            && let Some(usage) = round.reply.billed()
        {
            self.recorder.bill(&usage, &round.pricing);
            self.usage = usage;
            if outcome == AttemptOutcome::Served
                && let Some(prompt) = self.prompt.take()
            {
                let (miss, anatomy) = prompt.billed(&self.agent, round, &usage);
                self.recorder.note_prompt(miss, anatomy);
            }
        } else if outcome == AttemptOutcome::Cancelled
            && let Some((input, pricing)) = unanswered
        {
            // A provider bills the prompt of a call that is abandoned while its model thinks.
            let usage = Usage {
                input,
                estimated: true,
                ..Usage::default()
            };
            self.recorder.bill(&usage, &pricing);
        }
        self.recorder.round_ended(outcome, failure);
        let round = round?;
        if outcome != AttemptOutcome::Served {
            return None;
        }
        if let Some(warning) = round.cut_warning() {
            self.recorder.warn(warning);
        }
        self.gateway
            .providers
            .health
            .succeeded(&round.target.provider);
        Some(round.release())
    }

    /// Ends a reply whose remaining calls are the client's to run.
    pub fn hand_over(&mut self) {
        self.client
            .downstream
            .emitter
            .complete(Finish::Stop, &self.usage);
    }

    /// Streams the rest of the last round, and ends the client's stream and the record.
    pub async fn finish(mut self, opened: Result<(), Halt>) {
        let streamed = match opened {
            Ok(()) => self.stream_until(|_, _| false).await,
            halted => halted,
        };
        if let Ok(watch) = &mut self.client.watch {
            watch.await_results().await;
        }
        match streamed {
            Ok(()) => self.complete().await,
            Err(Halt::Failed(failed)) => self.fail(*failed).await,
            Err(Halt::Refused(refusal)) => self.refuse(refusal).await,
            Err(Halt::Waiting(call)) => {
                self.client.downstream.call(call);
                self.reply_without_model("ocx waited again for this agent", None)
                    .await;
            }
            Err(Halt::Checking(call)) => {
                self.client.downstream.call(call);
                self.reply_without_model("ocx waited for this agent's check", None)
                    .await;
            }
            Err(Halt::Answered(text)) => {
                self.client.downstream.emitter.message(&text);
                let end = Some(TaskEnd::Answered);
                self.reply_without_model("ocx gave the answer that was held for its check", end)
                    .await;
            }
            Err(Halt::ShuttingDown) => {
                let message = "ocx was stopped before the reply was complete.";
                self.end_round(AttemptOutcome::Cancelled, None);
                self.fail(Failure::new(Kind::Unavailable, message).into())
                    .await;
            }
        }
    }

    async fn reply_without_model(&mut self, what: &str, end: Option<TaskEnd>) {
        self.hand_over();
        self.recorder
            .explain(&format!("{what}, and called no model"));
        self.send_reply(Outcome::Completed, end).await;
    }

    async fn complete(&mut self) {
        let ending = self
            .round
            .as_ref()
            .and_then(|round| round.reply.ending.clone());
        let (outcome, end) = match (ending, self.last_report) {
            (Some(Ending::Failed(failure)), _) => return self.pass_on_failure(failure).await,
            // Reasoning that was taken for the answer can leave a reply silent after the request's
            // body has gone.
            (Some(Ending::Unfinished(_)), _) => {
                let empty = Failure::new(Kind::Unavailable, "the model's answer was empty");
                return self.fail(empty.into()).await;
            }
            (_, Some(TaskEnd::OverBudget)) => (Outcome::Budget, self.last_report),
            (_, Some(_)) => (Outcome::Stopped, self.last_report),
            (Some(Ending::OutputLimit), _) => (Outcome::Incomplete, Some(TaskEnd::Failed)),
            (Some(Ending::Answered), _) if !self.is_compaction => {
                (Outcome::Completed, Some(TaskEnd::Answered))
            }
            _ => (Outcome::Completed, self.own_end),
        };
        self.end_round(AttemptOutcome::Served, None);
        match self.whole.take() {
            Some(response) => {
                self.close(outcome, end, None);
                self.client.send_whole(response).await;
            }
            None => self.send_reply(outcome, end).await,
        }
    }

    /// Records a reply that was written whole, and sends what is left of it.
    async fn send_reply(&mut self, outcome: Outcome, end: Option<TaskEnd>) {
        let events = self.client.take_events();
        let work = &mut self.recorder.work;
        for (query, failure) in self.client.downstream.searches.drain(..) {
            let outcome = match failure {
                Some(_) => StepOutcome::Failed,
                None => StepOutcome::Done,
            };
            work.calls
                .push((CallSummary::hosted_search(query), outcome));
            if let (Some(thread), Some(cause)) = (&self.thread, failure) {
                let message = format!("A search failed: {cause}");
                self.gateway
                    .warn(Warning::new(thread, WarningKind::Sidecar, &cause, message));
            }
        }
        let calls = self.client.take_calls().into_iter();
        work.calls
            .extend(calls.map(|call| (call, StepOutcome::Pending)));
        if let (Some(end), Ok(watch)) = (end, &mut self.client.watch)
            && !self.is_compaction
        {
            watch.end_task(end).await;
        }
        if end.is_some() {
            work.answer = Some(
                self.client
                    .downstream
                    .emitter
                    .last_message
                    .decode()
                    .into_owned(),
            );
        }
        self.close(outcome, end, None);
        self.client.send(events).await;
    }

    /// An agent's state and a budget's total must outlast a crash, and the next request may go to
    /// another replica. So the reply ends only when the ledger holds its record.
    fn close(&mut self, outcome: Outcome, end: Option<TaskEnd>, failure: Option<&Failure>) {
        if let (Some(rules), Some(thread)) = (&self.checks, &self.thread)
            && end.is_some_and(|end| end != TaskEnd::Answered)
        {
            let event = check::on_unfinished(self.agent.get().check(), rules);
            if let Some(event) = event {
                self.gateway
                    .record_event(thread, &self.agent, AgentEvent::Check { event });
            }
        }
        self.recorder.close(outcome, end, failure);
        self.client.needs_commit |=
            self.thread.is_some() || self.budgets.limited_scopes().next().is_some();
    }

    /// The native backend's own failure event has been written.
    async fn pass_on_failure(&mut self, mut failure: Failure) {
        let mut events = self.client.take_events();
        if let Some(round) = &self.round {
            events = round.credential.redact(&events);
            failure.message = round.credential.redact(&failure.message);
        }
        self.fail_round(&failure.clone().into());
        self.close(Outcome::Failed, Some(TaskEnd::Failed), Some(&failure));
        self.client.send(events).await;
    }

    /// Codex asks again after a reply that broke off, and the cooldown sends that request to
    /// another model.
    fn fail_round(&mut self, failed: &RequestFailure) {
        let failure = &failed.failure;
        if self.affects_health
            && failure.kind.is_provider_fault()
            && let Some(round) = &self.round
        {
            let health = &self.gateway.providers.health;
            health.start_cooldown(CooldownKey::of(&round.target), failure, round.cooldown);
            let words = self.recorder.recordable(failed.whole());
            health.failed(&round.target.provider, failure.kind, &words);
        }
        self.end_round(AttemptOutcome::Failed, Some(failure));
    }

    async fn fail(&mut self, mut failed: RequestFailure) {
        // A round that is still open broke off after its first content, and nothing has worded that
        // yet.
        if let Some(round) = &self.round {
            failed = explain(failed, &round.target, &round.credential, self.is_for_member);
            self.fail_round(&failed);
        }
        if let Ok(watch) = &mut self.client.watch {
            watch.end_task(TaskEnd::Failed).await;
        }
        if failed.failure.is_busy() && self.paces_retries {
            failed.failure.retry_after = backoff::retry_after(&self.agent.get(), now_ms());
            self.agent.record(AgentEvent::FoundBusy { at_ms: now_ms() });
        }
        self.close(
            Outcome::Failed,
            Some(TaskEnd::Failed),
            Some(&failed.failure),
        );
        self.send_failure(&failed).await;
    }

    /// Ends the reply with ocx's own notice in place of the rest, or else with an error.
    async fn refuse(&mut self, refusal: Refusal) {
        self.end_round(AttemptOutcome::Cancelled, None);
        let (notice, outcome, end) = match refusal {
            Refusal::BudgetError(message) => {
                let failure = Failure::new(Kind::OverBudget, message);
                self.close(Outcome::Budget, Some(TaskEnd::OverBudget), Some(&failure));
                return self.send_failure(&failure.into()).await;
            }
            // The client would take a message for the summary, or for what a helper found.
            Refusal::Stopped(_) if self.is_compaction || self.thread.is_none() => {
                self.close(Outcome::Stopped, Some(TaskEnd::Stopped), None);
                let failure =
                    Failure::new(Kind::Rejected, stop::notice(&self.agent.get(), None, &[]));
                return self.send_failure(&failure.into()).await;
            }
            Refusal::Stopped(reason) => {
                let orders = self.gateway.orders.current();
                let waiting = self
                    .thread
                    .as_ref()
                    .and_then(|thread| orders.waiting_notes.get(thread));
                let notice = stop::notice(
                    &self.agent.get(),
                    reason.as_deref(),
                    waiting.map_or(&[], Vec::as_slice),
                );
                (notice, Outcome::Stopped, TaskEnd::Stopped)
            }
            Refusal::BudgetNotice(notice) => (notice, Outcome::Budget, TaskEnd::OverBudget),
        };
        let notice = notice + &changed_files_line(&self.gateway, self.thread.clone()).await;
        self.client.start_over();
        self.client.downstream.emitter.message(&notice);
        self.hand_over();
        self.send_reply(outcome, Some(end)).await;
    }

    async fn send_failure(&mut self, failed: &RequestFailure) {
        let client = &mut self.client;
        client.start_over();
        if !client.downstream.committed
            && !client.has_begun()
            && let Some(mut response) = failed.as_http_error(client.streamed && !client.is_sdk)
        {
            // Anthropic's own status, on which Claude Code turns to its fallback model.
            if failed.failure.kind == Kind::Overloaded && client.protocol == Protocol::Messages {
                response.status = http::StatusCode::from_u16(529).unwrap_or(response.status);
            }
            return client.send_whole(response).await;
        }
        client.downstream.emitter.fail(&failed.failure);
        let events = client.take_events();
        client.send(events).await;
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.end_round(AttemptOutcome::Cancelled, None);
    }
}
