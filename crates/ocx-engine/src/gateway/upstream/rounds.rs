//! Rounds, until one serves. Fallback chains, combos, key pools and accounts all take their turns
//! here.

use std::time::Duration;

use ocx_agent::rules::backoff;
use ocx_agent::{AgentEvent, SessionEvent, StickyModel};
use ocx_policy::plan::{Candidate, Form, Plan, Step, UNREADABLE, plans_first, unreadable_task};
use ocx_wire::failure::{Failure, Kind};

use super::attempt::Attempt;
use super::encode::Call;
use crate::base::now_ms;
use crate::gateway::boundary::{Halt, RequestFailure};
use crate::gateway::capture::CaptureFile;
use crate::gateway::credentials::{self, CredentialSource};
use crate::gateway::exchange::Exchange;
use crate::gateway::helpers::recovery;
use crate::gateway::request::Request;
use crate::gateway::stages::{Briefing, chosen_model};
use crate::providers::health::{CooldownKey, DEFAULT_COOLDOWN};

/// Succeeds with a round under way that is sure to be the last.
pub async fn run_rounds(
    request: &Request<'_>,
    briefing: &Briefing,
    plan: &Plan,
    exchange: &mut Exchange,
) -> Result<(), Halt> {
    let mut rounds = Rounds {
        request,
        briefing,
        form: plan.form,
        capture: if request.is_tied_to_login() {
            None
        } else {
            request.gateway.capture.claim()
        },
        recovered: None,
        is_task_unreadable: false,
        passed_over: Vec::new(),
        busy: Vec::new(),
        last_failure: None,
    };
    for step in &plan.steps {
        match step {
            Step::Try(candidate) => {
                if rounds.try_candidate(candidate, exchange).await? {
                    return Ok(());
                }
            }
            Step::Skip { model, why } => rounds.skip(model, why, exchange),
        }
    }
    if rounds.outwait_busy(exchange).await? {
        Ok(())
    } else {
        Err(rounds.exhausted())
    }
}

struct Rounds<'a> {
    request: &'a Request<'a>,
    briefing: &'a Briefing,
    form: Form,
    capture: Option<CaptureFile>,
    /// The plain text of encrypted messages by their positions, once a candidate has needed it.
    recovered: Option<Vec<(usize, String)>>,
    /// The recovery of an encrypted task has failed, and is not tried again for this request.
    is_task_unreadable: bool,
    /// Each model that did not serve, with the latest reason.
    passed_over: Vec<(&'a str, String)>,
    /// The candidates that are worth another call after a pause.
    busy: Vec<&'a Candidate>,
    last_failure: Option<Box<RequestFailure>>,
}

impl<'a> Rounds<'a> {
    fn skip(&mut self, model: &'a str, why: &str, exchange: &mut Exchange) {
        exchange.recorder.skipped(model, why);
        self.passed_over
            .push((model, format!("{model} was skipped: {why}.")));
    }

    /// Whether the candidate can be given its task, which is recovered if it is encrypted.
    async fn can_read_task(
        &mut self,
        candidate: &Candidate,
        exchange: &mut Exchange,
    ) -> Result<bool, Halt> {
        let request = self.request;
        let provider = request
            .state
            .snapshot
            .providers
            .get(&candidate.target.provider);
        let needs_plain_text =
            provider.is_some_and(|provider| candidate.in_combo || !provider.reads_ciphertext());
        if !needs_plain_text || !recovery::is_available(request) {
            return Ok(true);
        }
        if self.recovered.is_none() && !self.is_task_unreadable {
            let recovering = recovery::recover(request, &self.briefing.sealed);
            self.recovered = exchange.client.wait(recovering).await?;
            self.is_task_unreadable = self.recovered.is_none();
        }
        Ok(!self.is_task_unreadable)
    }

    /// True when the candidate serves, false when the next one may.
    async fn try_candidate(
        &mut self,
        candidate: &'a Candidate,
        exchange: &mut Exchange,
    ) -> Result<bool, Halt> {
        let slug = candidate.target.slug.as_str();
        self.passed_over.retain(|(model, _)| *model != slug);
        if !self.can_read_task(candidate, exchange).await? {
            self.skip(slug, UNREADABLE, exchange);
            return Ok(false);
        }
        let reason = self.reason_for(candidate);
        // The agent's own model stands in for that for titles or summaries, however that one fails.
        let has_stand_in = crate::gateway::stages::side_model(self.request)
            .is_some_and(|(_, setting)| candidate.via.as_deref() == Some(setting));
        let failed = match self.try_credentials(candidate, &reason, exchange).await {
            // The agent stays on its own model.
            Ok(()) if crate::gateway::stages::side_model(self.request).is_some() => {
                return Ok(true);
            }
            Ok(()) => {
                let sticky = (self.form != Form::Direct).then(|| StickyModel {
                    requested: self.request.turn.model.clone(),
                    served: slug.to_owned(),
                    reason,
                });
                self.request.agent.record(AgentEvent::Served { sticky });
                // Both models of a plan-then-execute combo have a part in the task.
                let snapshot = &self.request.state.snapshot;
                let named = snapshot.canonical(&chosen_model(self.request).0);
                let model = if plans_first(snapshot, &named) {
                    named
                } else {
                    slug.to_owned()
                };
                self.request.agent.record(AgentEvent::TaskServed { model });
                return Ok(true);
            }
            Err(Halt::Failed(failed))
                if (has_stand_in || failed.failure.kind.is_provider_fault())
                    && !exchange.client.downstream.committed =>
            {
                failed
            }
            Err(halt) => return Err(halt),
        };
        // An error inside a stream may have been billed, and Codex deals with its own backend's.
        let was_turned_away = failed.failure.status.is_some() && failed.verbatim.is_none();
        if was_turned_away && failed.failure.is_busy() {
            self.busy.push(candidate);
        }
        self.passed_over
            .push((slug, failed.failure.message.clone()));
        // A 401 for Codex outranks any later failure.
        self.last_failure = self
            .last_failure
            .take()
            .filter(|last| last.asks_for_refresh())
            .or(Some(failed));
        Ok(false)
    }

    /// With nothing left to fall back to, calls the busy candidates again after longer and longer
    /// pauses.
    async fn outwait_busy(&mut self, exchange: &mut Exchange) -> Result<bool, Halt> {
        let needs_new_login = self
            .last_failure
            .as_ref()
            .is_some_and(|failed| failed.asks_for_refresh());
        // Without a stream there are no heartbeats, and an SDK has retries of its own.
        if !self.request.turn.stream || self.request.incoming.is_from_sdk() || needs_new_login {
            return Ok(false);
        }
        let patience = Duration::from_secs(self.request.config().busy_wait_seconds());
        let mut pauses = backoff::pauses(&self.request.agent.get(), patience, now_ms());
        while !self.busy.is_empty()
            && let Some(pause) = pauses.next()
        {
            tracing::debug!(?pause, "waiting for a busy provider");
            // The jitter keeps parallel agents from coming back together.
            let pause = pause.mul_f64(1.0 + fastrand::f64() / 10.0);
            let models: Vec<_> = self
                .busy
                .iter()
                .map(|own| own.target.slug.as_str())
                .collect();
            let reason = format!(
                "waiting for {}: its provider is busy or limits the rate",
                models.join(" or ")
            );
            exchange.queue(reason, tokio::time::sleep(pause)).await?;
            for candidate in std::mem::take(&mut self.busy) {
                if self.try_candidate(candidate, exchange).await? {
                    return Ok(true);
                }
            }
        }
        if !self.busy.is_empty() && self.form != Form::Direct {
            self.request
                .agent
                .record(AgentEvent::FoundBusy { at_ms: now_ms() });
        }
        Ok(false)
    }

    /// Tries one target with each of its keys or accounts in turn.
    async fn try_credentials(
        &self,
        candidate: &Candidate,
        reason: &Option<String>,
        exchange: &mut Exchange,
    ) -> Result<(), Halt> {
        let Rounds {
            request, briefing, ..
        } = *self;
        let health = &request.gateway.providers.health;
        let target = &candidate.target;
        let sources = credentials::for_target(request, target);
        for (index, source) in sources.iter().enumerate() {
            let is_last = index + 1 == sources.len();
            let call = Call {
                request,
                briefing,
                candidate,
                source,
                recovered: self.recovered.as_deref().unwrap_or_default(),
                is_last_resort: is_last && self.form == Form::Direct,
            };
            let mut attempt = Attempt::new(call, reason.clone(), self.capture.as_ref());
            let failed = match attempt.run(exchange).await {
                outcome if request.is_tied_to_login() => return outcome,
                Ok(()) => {
                    self.note_success(candidate, source);
                    return Ok(());
                }
                Err(Halt::Failed(failed)) if !failed.asks_for_refresh() => failed,
                Err(halt) => return Err(halt),
            };
            let failure = &failed.failure;
            let is_credential_fault = failure.kind.is_credential_fault();
            let has_others = source.is_pooled_key() || sources.len() > 1;
            let is_spent_account = source.account().is_some() && failure.kind != Kind::RateLimit;
            if is_credential_fault && (has_others || is_spent_account) {
                health.start_cooldown(source.subject(), failure, DEFAULT_COOLDOWN);
            }
            if is_credential_fault && !is_last && !exchange.client.downstream.committed {
                continue;
            }
            if failure.kind.is_provider_fault() {
                health.start_cooldown(CooldownKey::of(target), failure, call.cooldown());
                health.failed(
                    &target.provider,
                    failure.kind,
                    &exchange.recorder.recordable(failed.whole()),
                );
            }
            return Err(Halt::Failed(failed));
        }
        Err(Failure::new(
            Kind::Auth,
            format!("{} has no usable account. Run `codex login`.", target.slug),
        )
        .into())
    }

    fn note_success(&self, candidate: &Candidate, source: &CredentialSource<'_>) {
        let gateway = self.request.gateway;
        gateway
            .providers
            .health
            .end_cooldown(&CooldownKey::of(&candidate.target));
        gateway.providers.health.end_cooldown(&source.subject());
        if candidate.target.account.is_none()
            && let Some(account) = source.account()
        {
            let account = account.to_owned();
            self.request
                .session
                .record(SessionEvent::AccountChosen { account });
        }
    }

    fn causes(&self) -> String {
        self.passed_over
            .iter()
            .map(|(_, cause)| cause.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Why `candidate` would be the one to serve, unless it is simply the one that was named.
    fn reason_for(&self, candidate: &Candidate) -> Option<String> {
        if self.passed_over.is_empty() {
            return match self
                .request
                .agent
                .get()
                .sticky_model(&self.request.turn.model)
            {
                Some(sticky) if sticky.served == candidate.target.slug => sticky.reason.clone(),
                _ => candidate.via.clone(),
            };
        }
        Some(match &candidate.via {
            Some(via) => format!("{via}: {}", self.causes()),
            None => self.causes(),
        })
    }

    fn exhausted(self) -> Halt {
        let causes = self.causes();
        let (kind, message) = match (self.form, self.last_failure) {
            (form, Some(failed)) if form == Form::Direct || failed.asks_for_refresh() => {
                return Halt::Failed(failed);
            }
            (_, None) if self.is_task_unreadable => {
                return unreadable_task(&self.request.turn.model).into();
            }
            (Form::Direct, _) => (Kind::Rejected, causes),
            (Form::Combo, _) => (
                Kind::ComboUnavailable,
                format!(
                    "No target of {} can serve. {causes}",
                    self.request.turn.model
                ),
            ),
            (Form::Chain, _) => (
                Kind::Exhausted,
                format!("No model could run this sub-agent. {causes}"),
            ),
        };
        Failure::new(kind, message).into()
    }
}
