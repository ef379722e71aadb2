//! Keeps the record of one request from its start, and closes it exactly once, however the request
//! ends.

use std::sync::Arc;
use std::time::Instant;

use ocx_agent::rules::budget::{Budgets, Spent};
use ocx_agent::{Agent, AgentEvent, TaskEnd};
use ocx_policy::route::Target;
use ocx_wire::event::Usage;
use ocx_wire::failure::{Failure, Kind};

use crate::agents::Handle;
use crate::base::now_ms;
use crate::gateway::request::Request;
use crate::gateway::shared::Gateway;
use crate::ledger::{
    self, AttemptOutcome, AttemptRecord, Introduction, Message, Outcome, Status, Tokens, Work,
};
use crate::providers::prices::Pricing;
use crate::providers::secrets::Secrets;

/// A request's record, while the request runs.
pub struct Recorder {
    gateway: Arc<Gateway>,
    agent: Handle<Agent>,
    budgets: Arc<Budgets>,
    started: Instant,
    record: ledger::Request,
    retention_days: Option<u32>,
    privacy: Privacy,
    records_text: bool,
    closed: bool,
    pub work: Work,
    waiting_since: Option<Instant>,
}

/// Which of a provider's errors are stored without their words, since they may quote the task.
#[derive(Clone, Copy)]
enum Privacy {
    None,
    Refusals,
    AllErrors,
}

impl Recorder {
    pub fn begin(request: &Request<'_>, introduction: Introduction) -> Self {
        Self::start(request, Self::blank_record(request), introduction)
    }

    /// For a call to a search service, which the request's agent pays for.
    pub fn begin_search(request: &Request<'_>, service: &str) -> Self {
        let record = ledger::Request {
            request_id: Some(format!("{}_{:08x}", request.id, fastrand::u32(..))),
            kind: "search".to_owned(),
            requested_model: service.to_owned(),
            requested_effort: None,
            is_agent: false,
            ..Self::blank_record(request)
        };
        Self::start(request, record, Introduction::default())
    }

    fn blank_record(request: &Request<'_>) -> ledger::Request {
        let identity = &request.identity;
        let effort = identity
            .selected_effort
            .as_ref()
            .or(request.turn.effort.as_ref());
        ledger::Request {
            request_id: Some(request.id.to_owned()),
            started_ms: now_ms(),
            session_id: identity.session.clone(),
            thread_id: identity.thread.clone(),
            parent_id: identity.parent.clone(),
            member: request.incoming.principal.member_id().map(str::to_owned),
            project: request.placement.name.clone(),
            run_id: request.run_id.clone(),
            kind: identity.kind().to_owned(),
            role: request.role(),
            requested_model: request.turn.model.clone(),
            requested_effort: effort.filter(|effort| effort.len() < 32).cloned(),
            is_agent: identity.agent_thread().is_some(),
            ..ledger::Request::default()
        }
    }

    fn start(request: &Request<'_>, record: ledger::Request, introduction: Introduction) -> Self {
        let gateway = request.gateway;
        gateway
            .ledger
            .send(Message::Begin(Box::new(record.clone()), introduction));
        gateway.traces().inspect(|traces| traces.begin(&record));
        gateway.metrics.in_flight.inc();
        let records_text = request.config().records_text();
        let privacy = if request.may_store_words() {
            Privacy::None
        } else if record.is_helper() {
            Privacy::AllErrors
        } else {
            Privacy::Refusals
        };
        Self {
            gateway: gateway.clone(),
            agent: request.agent.clone(),
            budgets: request.budgets.clone(),
            started: Instant::now(),
            record,
            retention_days: request.config().ledger_retention_days,
            privacy,
            records_text,
            closed: false,
            work: Work::default(),
            waiting_since: None,
        }
    }

    fn elapsed_ms(&self) -> i64 {
        self.started.elapsed().as_millis() as i64
    }

    /// Puts what is known so far where a crash cannot take it.
    fn save(&mut self) {
        self.record.duration_ms = self.elapsed_ms();
        self.gateway
            .ledger
            .send(Message::Progress(Box::new(self.record.clone())));
    }

    /// A failure's message, as far as it may be stored.
    pub fn recordable(&self, failure: &Failure) -> String {
        let is_refusal = matches!(
            failure.kind,
            Kind::Rejected | Kind::Refusal | Kind::Overflow | Kind::StaleState
        );
        match self.privacy {
            Privacy::AllErrors => {}
            Privacy::Refusals if is_refusal => {}
            _ => return failure.message.clone(),
        }
        format!(
            "{}; the provider's words were not stored, since they may quote the task",
            failure.kind.http().1
        )
    }

    pub fn skipped(&mut self, model: &str, why: &str) {
        tracing::debug!(model, why, "skipped");
        self.record.attempts.push(AttemptRecord {
            model: model.to_owned(),
            outcome: AttemptOutcome::Skipped,
            detail: Some(why.to_owned()),
            started_ms: self.elapsed_ms(),
            ..AttemptRecord::default()
        });
    }

    fn show_wait(&self, reason: Option<String>) {
        if let Some(thread) = self.record.agent_thread() {
            self.gateway.ledger.send(Message::Waiting {
                thread: thread.to_owned(),
                reason,
            });
        }
    }

    pub fn wait_began(&mut self, reason: String) {
        self.waiting_since = Some(Instant::now());
        self.save();
        self.show_wait(Some(reason));
    }

    pub fn wait_ended(&mut self) {
        if let Some(since) = self.waiting_since.take() {
            let waited = since.elapsed().as_millis() as i64;
            self.record.waited_ms += waited;
            self.show_wait(None);
            if let Some(queued) = self.running_round() {
                queued.started_ms += waited;
            }
        }
    }

    pub fn round_began(&mut self, target: &Target, credential: Option<String>) {
        tracing::debug!(model = target.slug, credential, "calling");
        self.record.attempts.push(AttemptRecord {
            model: target.slug.clone(),
            provider: Some(target.provider.clone()),
            credential,
            started_ms: self.elapsed_ms(),
            ..AttemptRecord::default()
        });
        self.save();
    }

    /// The round under way has produced the first content.
    pub fn served(&mut self, target: &Target, effort: Option<String>, reason: Option<String>) {
        if self.record.served_model.is_some() {
            return;
        }
        self.record.served_model = Some(target.slug.clone());
        self.record.provider = Some(target.provider.clone());
        self.record.served_effort = effort;
        // A reason holds the words of the targets that failed.
        if !matches!(self.privacy, Privacy::AllErrors) {
            self.record.reason = reason;
        }
        self.record.first_content_ms = Some(self.elapsed_ms());
        self.save();
    }

    /// Adds what the round under way was billed, to the request and to its budgets.
    pub fn bill(&mut self, usage: &Usage, pricing: &Pricing) {
        let Some(attempt) = self.record.attempts.last_mut() else {
            return;
        };
        let known = pricing.cost(usage);
        // A tier of unknown rate costs at least the standard price, which a budget must count.
        let cost = known.or_else(|| pricing.listed_cost(usage));
        attempt.usage = Tokens::from(usage);
        attempt.service_tier = usage.tier.map(|tier| tier.as_str().to_owned());
        attempt.cost_usd = cost;
        let source = match pricing {
            Pricing::Published { .. } => ledger::PriceSource::Published,
            _ => ledger::PriceSource::Stated,
        };
        attempt.rates = ledger::Rates::of(source, usage, |own| pricing.listed_cost(own));
        attempt.cache_write_1h_tokens = usage.cache_write_1h;
        attempt.searches = usage.searches;
        attempt.unpriced = known.is_none();
        attempt.estimated = usage.estimated;
        let record = &mut self.record;
        record.usage.add(&Tokens::from(usage));
        record.estimated |= usage.estimated;
        record.unpriced |= known.is_none();
        record.cost_usd = record.cost_usd.into_iter().chain(cost).reduce(|a, b| a + b);
        self.spend(Spent {
            tokens: usage.total(),
            usd: cost.unwrap_or(0.0),
            requests: 0,
        });
    }

    fn spend(&self, spent: Spent) {
        self.gateway.meters.add(self.budgets.scopes(), spent);
    }

    pub fn note_repeat(&mut self, repeat: Option<ocx_agent::Repeat>) {
        self.record.repeat = repeat;
    }

    /// Notes what the round that was billed last shows of the agent's prompt.
    pub fn note_prompt(
        &mut self,
        miss: Option<ocx_agent::rules::cache::CacheMiss>,
        anatomy: Option<ocx_agent::Anatomy>,
    ) {
        self.record.cache_miss = miss;
        let groups = anatomy.iter().flat_map(|anatomy| &anatomy.tools);
        self.record.mcp_tool_tokens = groups
            .filter_map(|group| Some((group.server.clone()?, group.tokens)))
            .collect();
        self.work.anatomy = anatomy;
    }

    pub fn explain(&mut self, reason: &str) {
        self.record.reason = Some(reason.to_owned());
    }

    pub fn is_billed(&self) -> bool {
        self.record.attempts.iter().any(AttemptRecord::is_billed)
    }

    /// Notes what a round goes without. It replaces the warnings of earlier rounds.
    pub fn warn_of_round(&mut self, warning: String) {
        self.record.warning = None;
        self.warn(warning);
    }

    pub fn warn(&mut self, warning: String) {
        tracing::warn!("{warning}");
        self.record.warning = Some(match self.record.warning.take() {
            Some(earlier) if earlier.contains(&warning) => earlier,
            Some(earlier) => format!("{earlier}; {warning}"),
            None => warning,
        });
    }

    fn running_round(&mut self) -> Option<&mut AttemptRecord> {
        self.record
            .attempts
            .last_mut()
            .filter(|attempt| attempt.outcome == AttemptOutcome::Running)
    }

    /// The round under way was never sent, because a rule forbade it at the last moment.
    pub fn round_withheld(&mut self) {
        if let Some(attempt) = self.running_round() {
            attempt.detail = Some("a budget or a stop held the call back".to_owned());
            attempt.outcome = AttemptOutcome::Skipped;
        }
    }

    /// Does nothing when no round is under way.
    pub fn round_ended(&mut self, outcome: AttemptOutcome, failure: Option<&Failure>) {
        let now = self.elapsed_ms();
        let detail = failure.map(|failure| self.recordable(failure));
        let Some(attempt) = self.running_round() else {
            return;
        };
        attempt.outcome = outcome;
        attempt.status = failure.and_then(|failure| failure.status);
        attempt.detail = detail;
        attempt.duration_ms = now - attempt.started_ms;
    }

    /// `end` is set when this request ends its agent's task.
    pub fn close(&mut self, outcome: Outcome, end: Option<TaskEnd>, failure: Option<&Failure>) {
        if std::mem::replace(&mut self.closed, true) {
            return;
        }
        self.wait_ended();
        self.round_ended(AttemptOutcome::Cancelled, None);
        self.record.error = failure.map(|failure| self.recordable(failure));
        self.record.outcome = outcome;
        self.record.duration_ms = self.elapsed_ms();
        self.spend(Spent {
            requests: self.record.is_counted().into(),
            ..Spent::default()
        });
        let gateway = &self.gateway;
        let unpriced = self.record.attempts.iter().find(|attempt| attempt.unpriced);
        let unpriced = unpriced.map(|attempt| match &attempt.service_tier {
            Some(tier) => format!("{} on the {tier} tier", attempt.model),
            None => attempt.model.clone(),
        });
        for warning in self.budgets.warnings(&gateway.meters, unpriced.as_deref()) {
            gateway.warn(warning);
        }
        if self.record.is_agent
            && let Some(end) = end
        {
            self.work.task = self.agent.get().task_summary();
            self.agent.record(AgentEvent::TaskEnded {
                at_ms: now_ms(),
                end,
            });
        }
        self.log();
        let status = status_after(end);
        gateway.metrics.observe(&self.record);
        gateway
            .traces()
            .inspect(|traces| traces.end(&self.record, status));
        let mut work = std::mem::take(&mut self.work);
        if !self.records_text {
            work.answer = None;
            work.calls
                .iter_mut()
                .for_each(|(call, _)| call.arguments.clear());
        } else if work.answer.is_some() || !work.calls.is_empty() {
            let secrets = Secrets::of_config(&gateway.home.state().snapshot);
            let arguments = work.calls.iter_mut().map(|(call, _)| &mut call.arguments);
            arguments
                .chain(&mut work.answer)
                .for_each(|text| secrets.redact(text));
        }
        let message = Message::End {
            request: Box::new(std::mem::take(&mut self.record)),
            status,
            is_stopped_by_order: end == Some(TaskEnd::Stopped),
            work,
            retention_days: self.retention_days,
        };
        if !gateway.ledger.send(message) {
            gateway.metrics.ledger_dropped.inc();
        }
    }

    fn log(&self) {
        let requested = &self.record.requested_model;
        let served = self.record.served_model.as_deref();
        let ms = self.record.duration_ms;
        match &self.record.error {
            Some(error) => tracing::warn!(requested, served, ms, error, "request failed"),
            None => tracing::debug!(
                requested,
                served,
                ms,
                outcome = self.record.outcome.as_str(),
                tokens = self.record.usage.total(),
                "request"
            ),
        }
    }
}

fn status_after(end: Option<TaskEnd>) -> Status {
    match end {
        None => Status::Active,
        Some(TaskEnd::Answered) => Status::Done,
        Some(TaskEnd::Failed) => Status::Failed,
        Some(TaskEnd::Cancelled) => Status::Cancelled,
        Some(TaskEnd::Stopped | TaskEnd::Looped) => Status::Stopped,
        Some(TaskEnd::OverBudget) => Status::Budget,
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.close(Outcome::Cancelled, Some(TaskEnd::Cancelled), None);
        // A shutdown waits for this, so it falls only once the last event has been handed over.
        self.gateway.metrics.in_flight.dec();
    }
}
