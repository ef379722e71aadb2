//! The attempt loop. Fallback chains, combos, key pools and accounts all take their turns here.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ocx_policy::offer::Offer;
use ocx_policy::plan::{self, Ask, Candidate, Conditions, Form, Step};
use ocx_policy::provider::{KeySource, Provider};
use ocx_policy::route::{Resolved, Target};
use ocx_wire::collaboration;
use ocx_wire::emitter::Header;
use ocx_wire::failure::{Failure, Kind};
use ocx_wire::identity::{Identity, Source};
use ocx_wire::turn::Turn;

use super::attempt::Attempt;
use super::briefing::budget_notice;
use super::live::Live;
use super::recorder::Recorder;
use super::{Incoming, Rejection, STOPPED};
use crate::Engine;
use crate::accounts::MAIN;
use crate::agents::{Session, Sticky, Thread};
use crate::credentials::Caller;
use crate::health::{DEFAULT_REST, Subject};
use crate::ledger::Introduction;
use crate::state::State;

pub(super) struct Run<'r> {
    pub engine: &'r Arc<Engine>,
    pub state: Arc<State>,
    pub incoming: &'r Incoming,
    pub turn: &'r Turn<'r>,
    pub header: Header,
    pub identity: Identity,
    pub caller: Option<Caller>,
    pub thread: Thread,
    pub introduction: Introduction,
    session: Session,
    pub guidance: Option<String>,
    /// The notice for a child that has reached its budget.
    pub over_budget: Option<String>,
    /// Plain text for sealed messages, by input position.
    pub recovered: Vec<(usize, String)>,
}

pub(super) enum Opened {
    Live(Box<Live>),
    /// A message of ours, with no model called.
    Notice(String),
    Failed(Fault),
}

pub(super) struct Fault {
    pub failure: Failure,
    /// The native backend's own error, which Codex knows how to act on.
    pub verbatim: Option<Rejection>,
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self { failure, verbatim: None }
    }
}

/// Whose credential an attempt uses.
#[derive(Clone)]
pub(super) enum Bearer<'s> {
    Key(&'s Provider, Option<&'s KeySource>),
    Caller(&'s Caller),
    Account(String),
}

impl Bearer<'_> {
    pub fn subject(&self) -> Subject {
        match self {
            Bearer::Key(provider, key) => {
                Subject::Key(provider.name.clone(), key.map(|key| key.id.clone()).unwrap_or_default())
            }
            Bearer::Caller(_) => Subject::Account(MAIN.to_owned()),
            Bearer::Account(name) => Subject::Account(name.clone()),
        }
    }

    pub fn account(&self) -> Option<&str> {
        match self {
            Bearer::Key(..) => None,
            Bearer::Caller(_) => Some(MAIN),
            Bearer::Account(name) => Some(name),
        }
    }
}

impl<'r> Run<'r> {
    pub async fn new(engine: &'r Arc<Engine>, incoming: &'r Incoming, turn: &'r Turn<'r>, header: Header) -> Self {
        let caller = Caller::from_headers(&incoming.headers);
        let mut state = engine.state();
        let is_native =
            matches!(state.snapshot.resolve(&turn.model), Some(Resolved::Model(target)) if target.is_native());
        if is_native && state.snapshot.known.natives.is_empty() {
            engine.inspect_codex().await;
            state = engine.state();
        }
        let identity =
            Identity::read(turn, |name| Some(String::from_utf8_lossy(incoming.headers.get(name)?.as_bytes()).into()));
        let (thread, introduction) = engine.introduce(&identity, turn, state.config().record_tasks != Some(false));
        let offer = Offer { snapshot: &state.snapshot, signed_in: caller.is_some() || state.offer().signed_in };
        let guidance = engine.guidance(&offer, &identity, turn, &thread);
        let session = engine.agents.session(identity.session.as_deref(), |session| {
            if identity.source == Source::Main {
                session.model = Some(turn.model.clone());
            }
            Session { guidance: None, ..session.clone() }
        });
        let (budget, spent) = (state.config().budget_for(thread.role.as_deref()), thread.spent);
        let reached = budget
            .reached(spent.tokens, spent.usd, spent.requests)
            .filter(|_| identity.is_child() && !identity.compaction);
        let (over_budget, recovered) = (reached.as_deref().map(budget_notice), Vec::new());
        Self {
            engine,
            state,
            incoming,
            turn,
            header,
            identity,
            caller,
            thread,
            introduction,
            session,
            guidance,
            over_budget,
            recovered,
        }
    }

    /// How long to wait before opening the stream, after which an HTTP status or header can no longer be sent.
    pub fn quiet_ticks(&self) -> u32 {
        match self.state.snapshot.resolve(&self.turn.model) {
            Some(Resolved::Model(target)) if !target.is_native() && !self.is_sealed() => 2,
            _ => 120,
        }
    }

    pub fn is_sealed(&self) -> bool {
        self.identity.is_child() && self.turn.items().any(collaboration::is_sealed)
    }

    pub async fn open(mut self, recorder: &mut Recorder) -> Opened {
        if self.thread.stopped && !self.identity.compaction {
            return Opened::Notice(STOPPED.to_owned());
        }
        if let Some(notice) = self.over_budget.clone().filter(|_| self.thread.reported) {
            return Opened::Notice(notice);
        }
        let unreadable = collaboration::unreadable_messages(self.turn);
        self.recovered = self.recover(&unreadable).await;
        let sticky = self.thread.sticky.as_ref().filter(|sticky| sticky.requested == self.turn.model);
        let ask = Ask {
            model: &self.turn.model,
            identity: &self.identity,
            native_access: self.caller.is_some() || self.pools() && !self.state.snapshot.known.accounts.is_empty(),
            sealed: unreadable.iter().any(|needed| self.recovered.iter().all(|(position, _)| position != needed)),
            sticky: sticky.map(|sticky| sticky.served.as_str()),
            session_model: self.session.model.as_deref(),
        };
        let plan = match plan::plan(&self.state.snapshot, &ask, &self) {
            Ok(plan) => plan,
            Err(failure) => return Opened::Failed(failure.into()),
        };

        let (mut passed_over, mut last_fault) = (Vec::new(), None::<Fault>);
        for (index, step) in plan.steps.iter().enumerate() {
            let candidate = match step {
                Step::Try(candidate) => candidate,
                Step::Skip { model, why } => {
                    recorder.skipped(model, why);
                    passed_over.push(format!("{model} was skipped: {why}."));
                    continue;
                }
            };
            match self.try_candidate(candidate, plan.form, recorder).await {
                Ok(mut live) => {
                    let kept = sticky.filter(|sticky| index == 0 && sticky.served == candidate.target.slug);
                    let rule = candidate.via.as_ref().map(|via| match passed_over.is_empty() {
                        true => via.clone(),
                        false => format!("{via}: {}", passed_over.join(" ")),
                    });
                    let reason = kept
                        .map_or(rule.or(Some(passed_over.join(" ")).filter(|why| !why.is_empty())), |kept| {
                            kept.reason.clone()
                        });
                    self.settle_on(&candidate.target, plan.form, &reason);
                    recorder.served(&live, reason);
                    live.report = self.over_budget.is_some();
                    return Opened::Live(live);
                }
                Err(fault) if !fault.failure.kind.is_provider_fault() => return Opened::Failed(fault),
                Err(fault) => {
                    passed_over.push(fault.failure.message.clone());
                    // Codex renews its own login on a 401, so that one outranks any later fault.
                    last_fault = last_fault.filter(Fault::asks_for_refresh).or(Some(fault));
                }
            }
        }
        let tried = passed_over.join(" ");
        Opened::Failed(match (plan.form, last_fault) {
            (form, Some(fault)) if form == Form::Direct || fault.asks_for_refresh() => fault,
            (Form::Direct, _) => Failure::new(Kind::Rejected, tried).into(),
            (Form::Combo, _) => {
                Failure::new(Kind::ComboUnavailable, format!("No target of {} can serve. {tried}", self.turn.model))
                    .into()
            }
            (Form::Chain, _) => {
                Failure::new(Kind::Exhausted, format!("No model could run this sub-agent. {tried}")).into()
            }
        })
    }

    /// A thread stays on what served it, so that its cache stays warm.
    fn settle_on(&self, target: &Target, form: Form, reason: &Option<String>) {
        let sticky = Sticky { requested: self.turn.model.clone(), served: target.slug.clone(), reason: reason.clone() };
        self.engine
            .agents
            .thread(self.identity.thread.as_deref(), |thread| thread.sticky = (form != Form::Direct).then_some(sticky));
    }

    /// Tries one target with each of its keys or accounts in turn.
    async fn try_candidate(
        &self,
        candidate: &Candidate,
        form: Form,
        recorder: &mut Recorder,
    ) -> Result<Box<Live>, Fault> {
        let (health, target) = (&self.engine.health, &candidate.target);
        let model = Subject::of(target);
        let bearers = self.bearers(target);
        let mut fault = Fault::from(Failure::new(Kind::Auth, format!("{} has no usable account.", target.slug)));
        for (index, bearer) in bearers.iter().enumerate() {
            let alone = form == Form::Direct && index + 1 == bearers.len();
            let mut attempt = Attempt::new(self, candidate, bearer, alone);
            fault = loop {
                let started = Instant::now();
                recorder.trying(&target.slug, bearer);
                let fault = match attempt.send().await {
                    Ok(live) => {
                        [&model, &bearer.subject()].into_iter().for_each(|subject| health.wake(subject));
                        if let Some(account) = bearer.account().filter(|_| target.account.is_none()) {
                            self.engine.agents.session(self.identity.session.as_deref(), |own| {
                                own.account = Some(account.to_owned())
                            });
                        }
                        return Ok(Box::new(live));
                    }
                    Err(fault) => fault,
                };
                recorder.failed(&fault.failure, started.elapsed());
                if !attempt.adapt_to(&fault.failure) {
                    break fault;
                }
            };
            if !fault.failure.kind.is_credential_fault() || fault.asks_for_refresh() {
                break;
            }
            let pooled = matches!(bearer, Bearer::Key(provider, _) if provider.keys.len() > 1);
            if pooled || bearer.account().is_some() && fault.failure.kind != Kind::RateLimit || bearers.len() > 1 {
                health.rest(bearer.subject(), &fault.failure, DEFAULT_REST);
            }
        }
        if fault.failure.kind.is_provider_fault() && !fault.asks_for_refresh() {
            health.rest(model, &fault.failure, self.usual_rest(candidate));
            health.failed(&target.provider, &fault.failure.message);
        }
        Err(fault)
    }

    pub fn usual_rest(&self, candidate: &Candidate) -> Duration {
        if candidate.in_combo { DEFAULT_REST } else { Duration::from_millis(self.state.config().poll_ms()) }
    }

    fn pools(&self) -> bool {
        self.state.config().pools_accounts() && self.caller.as_ref().is_none_or(|caller| caller.chatgpt)
    }

    /// The credentials to try, best first. When all of them rest, the one that wakes first is tried.
    fn bearers(&self, target: &Target) -> Vec<Bearer<'_>> {
        let mut bearers: Vec<Bearer<'_>> = match (self.state.snapshot.providers.get(&target.provider), &target.account)
        {
            (Some(provider), _) if provider.keys.len() < 2 => {
                return vec![Bearer::Key(provider, provider.keys.first())];
            }
            (Some(provider), _) => provider.keys.iter().map(|key| Bearer::Key(provider, Some(key))).collect(),
            (None, Some(account)) => return vec![Bearer::Account(account.clone())],
            (None, None) => {
                let pooled = self.state.snapshot.known.accounts.iter().filter(|_| self.pools());
                self.caller.iter().map(Bearer::Caller).chain(pooled.cloned().map(Bearer::Account)).collect()
            }
        };
        let rest = |bearer: &Bearer<'_>| self.engine.health.resting(&bearer.subject()).map(|(seconds, _)| seconds);
        bearers.sort_by_cached_key(|bearer| {
            let is_sessions = bearer.account().is_some() && bearer.account() == self.session.account.as_deref();
            (rest(bearer), !is_sessions, self.over_quota(bearer).is_some())
        });
        bearers.truncate(bearers.iter().filter(|bearer| rest(bearer).is_none()).count().max(1));
        bearers
    }

    fn over_quota(&self, bearer: &Bearer<'_>) -> Option<String> {
        let (account, threshold) = (bearer.account()?, self.state.config().quota_threshold()?);
        let used = self.engine.health.quota(account)?.used_percent;
        (used >= threshold).then(|| format!("account {account} has used {used:.0}% of its quota"))
    }
}

impl Fault {
    fn asks_for_refresh(&self) -> bool {
        self.verbatim.as_ref().is_some_and(|rejection| rejection.status == 401)
    }
}

impl Conditions for Run<'_> {
    fn obstacle(&self, target: &Target) -> Option<String> {
        let resting = |subject| {
            self.engine.health.resting(&subject).map(|(left, why)| format!("cooling down for {left} s ({why})"))
        };
        resting(Subject::of(target)).or_else(|| match self.bearers(target).first() {
            None => Some("no usable account".to_owned()),
            Some(bearer) => {
                resting(bearer.subject()).or_else(|| self.over_quota(bearer).filter(|_| self.identity.is_child()))
            }
        })
    }

    fn asked_to_wait(&self, target: &Target) -> bool {
        self.engine.health.asked_to_wait(&Subject::of(target))
    }

    fn next_turn(&self, combo: &str) -> u64 {
        self.engine.agents.next_turn(combo)
    }
}
