//! Submits exactly one ledger record for a request, however that ends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ocx_wire::failure::{Failure, Kind};
use ocx_wire::identity::Source;
use ocx_wire::reply::Ending;
use ocx_wire::spawn::Spawn;

use super::live::Live;
use super::run::{Bearer, Run};
use crate::health::Subject;
use crate::ledger::{AttemptRecord, Message, Request, Status};
use crate::{Engine, now_ms};

pub(super) struct Recorder {
    pub engine: Arc<Engine>,
    started: Instant,
    /// None once it has been submitted.
    request: Option<Request>,
    thread: Option<String>,
    /// The request is part of an agent's own work, and so belongs in the tree.
    is_agent: bool,
    retention_days: Option<u32>,
    /// The task must not be stored, and a provider that refuses a request may quote it.
    private: bool,
}

fn recordable(failure: &Failure, private: bool) -> String {
    if !private || !matches!(failure.kind, Kind::Rejected | Kind::Refusal | Kind::Overflow | Kind::StaleState) {
        return failure.message.clone();
    }
    format!("{}; the provider's words went only to Codex, since they may quote the task", failure.kind.http().1)
}

impl Recorder {
    pub fn begin(run: &Run<'_>) -> Self {
        let identity = &run.identity;
        let role = match identity.source {
            Source::Child => run.thread.role.clone().unwrap_or_else(|| "default".to_owned()),
            Source::Main => "main".to_owned(),
            _ => identity.kind().to_owned(),
        };
        let request = Request {
            started_ms: now_ms(),
            session_id: identity.session.clone(),
            thread_id: identity.thread.clone(),
            parent_id: identity.parent.clone(),
            kind: identity.kind().to_owned(),
            role,
            requested_model: run.turn.model.clone(),
            requested_effort: identity
                .selected_effort
                .clone()
                .or_else(|| run.turn.effort())
                .filter(|effort| effort.len() < 32),
            ..Request::default()
        };
        let is_agent = identity.thread.is_some() && (!identity.is_helper() || identity.parent.is_some());
        if is_agent {
            run.engine.ledger.send(Message::Begin(Box::new(request.clone()), run.introduction.clone()));
        }
        run.engine.metrics.in_flight.inc();
        let (engine, thread, retention_days) =
            (run.engine.clone(), identity.thread.clone(), run.state.config().ledger_retention_days);
        let private = run.state.config().record_tasks == Some(false) || run.is_sealed();
        Self { engine, started: Instant::now(), request: Some(request), thread, is_agent, retention_days, private }
    }

    pub fn is_stopped(&self) -> bool {
        self.engine.is_stopped(self.thread.as_deref())
    }

    pub fn note_spawn(&self, spawn: Spawn) {
        self.engine.agents.note_spawn(self.thread.as_deref(), spawn);
    }

    fn elapsed_ms(&self) -> i64 {
        self.started.elapsed().as_millis() as i64
    }

    fn push(&mut self, model: &str, outcome: &str, credential: Option<String>, detail: Option<String>) {
        let (model, outcome, started_ms) = (model.to_owned(), outcome.to_owned(), self.elapsed_ms());
        let attempt = AttemptRecord { model, outcome, credential, detail, started_ms, ..AttemptRecord::default() };
        self.request.iter_mut().for_each(|request| request.attempts.push(attempt.clone()));
    }

    pub fn skipped(&mut self, model: &str, why: &str) {
        self.push(model, "skipped", None, Some(why.to_owned()));
    }

    /// The attempt counts as cancelled until it is known to have ended otherwise.
    pub fn trying(&mut self, model: &str, bearer: &Bearer<'_>) {
        let credential = match bearer {
            Bearer::Key(provider, key) => key.filter(|_| provider.keys.len() > 1).map(|key| format!("key {}", key.id)),
            _ => bearer.account().map(|account| format!("account {account}")),
        };
        self.push(model, "cancelled", credential, None);
    }

    pub fn failed(&mut self, failure: &Failure, took: Duration) {
        if let Some(attempt) = self.request.as_mut().and_then(|request| request.attempts.last_mut()) {
            (attempt.outcome, attempt.detail) = ("failed".to_owned(), Some(recordable(failure, self.private)));
            (attempt.status, attempt.duration_ms) = (failure.status, took.as_millis() as i64);
        }
    }

    pub fn served(&mut self, live: &Live, reason: Option<String>) {
        let elapsed = self.elapsed_ms();
        let Some(request) = &mut self.request else { return };
        (request.served_model, request.provider) = (Some(live.target.slug.clone()), Some(live.target.provider.clone()));
        (request.served_effort, request.reason, request.first_content_ms) =
            (live.effort.clone(), reason, Some(elapsed));
        if self.is_agent {
            self.engine.ledger.send(Message::Begin(Box::new(request.clone()), Default::default()));
        }
    }

    /// No model served the request.
    pub fn refused(&mut self, failure: &Failure) {
        self.request.iter_mut().for_each(|request| request.error = Some(recordable(failure, self.private)));
        self.submit("failed", Status::Failed);
    }

    /// ocx answered for a child that was stopped or is over its budget.
    pub fn cut_off(&mut self) {
        let (outcome, status) =
            if self.is_stopped() { ("stopped", Status::Stopped) } else { ("budget", Status::Budget) };
        self.submit(outcome, status);
    }

    pub fn ended(&mut self, live: &Live) {
        let (elapsed, stopped, usage) = (self.elapsed_ms(), self.is_stopped(), live.reply.usage());
        let Some(request) = &mut self.request else { return };
        let (outcome, status) = match &live.reply.progress.ending {
            None => ("cancelled", Status::Cancelled),
            Some(Ending::Failed(failure)) => {
                request.error = Some(live.blame.credential.redact(&recordable(failure, self.private)));
                ("failed", Status::Failed)
            }
            _ if stopped => ("stopped", Status::Stopped),
            _ if live.report => ("budget", Status::Budget),
            Some(Ending::OutputLimit) => ("incomplete", Status::Failed),
            Some(Ending::Answered) if request.kind != "compaction" => ("completed", Status::Done),
            Some(_) => ("completed", Status::Active),
        };
        match (&live.reply.progress.ending, &request.error) {
            (Some(Ending::Failed(failure)), Some(error)) if failure.kind.is_provider_fault() => {
                // Codex asks again, and that request can go to another model.
                self.engine.health.rest(Subject::of(&live.target), failure, live.usual_rest);
                self.engine.health.failed(&live.target.provider, error);
            }
            (Some(_), None) => self.engine.health.succeeded(&live.target.provider),
            _ => {}
        }
        (request.usage, request.estimated, request.cost_usd) =
            ((&usage).into(), usage.estimated, live.tariff.cost(&usage));
        if let Some(attempt) = request.attempts.last_mut() {
            attempt.outcome = if matches!(outcome, "failed" | "cancelled") { outcome } else { "served" }.to_owned();
            (attempt.detail, attempt.duration_ms) = (request.error.clone(), elapsed - attempt.started_ms);
        }
        self.engine.agents.thread(self.thread.as_deref(), |thread| {
            thread.spent.tokens += usage.total();
            thread.spent.usd += request.cost_usd.unwrap_or(0.0);
            thread.spent.requests += 1;
            thread.reported = outcome == "budget";
        });
        self.submit(outcome, status);
    }

    fn submit(&mut self, outcome: &str, status: Status) {
        let Some(mut request) = self.request.take() else { return };
        (request.outcome, request.duration_ms) = (outcome.to_owned(), self.elapsed_ms());
        let (requested, served, ms) = (&request.requested_model, request.served_model.as_deref(), request.duration_ms);
        match &request.error {
            Some(error) => tracing::warn!(requested, served, ms, error, "request failed"),
            None => tracing::debug!(requested, served, ms, outcome, tokens = request.usage.total(), "request"),
        }
        self.engine.metrics.in_flight.dec();
        self.engine.metrics.observe(&request);
        let message = Message::End {
            request: Box::new(request),
            status: self.is_agent.then_some(status),
            retention_days: self.retention_days,
        };
        if !self.engine.ledger.send(message) {
            self.engine.metrics.ledger_dropped.inc();
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.submit("cancelled", Status::Cancelled);
    }
}
