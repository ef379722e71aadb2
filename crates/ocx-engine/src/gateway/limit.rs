//! The stage that decides whether an agent may go on.

use ocx_policy::config::Budget;
use ocx_wire::failure::{Failure, Kind};
use ocx_wire::identity::CLAUDE_CODE;
use ocx_wire::identity::Source;
use ocx_wire::moves;

use super::admit::Request;
use super::boundary::Halt;
use super::shared::Gateway;
use crate::agents::Repetition;
use crate::base::now_ms;
use crate::ledger::{Outcome, Span, Status, WarningKind, day_of, periods_of};

const WARNING_SHARE: f64 = 0.8;
const BUDGET_REQUEST: &str = "Your budget is spent, and this is your last turn. You cannot call \
                              tools. Report now to the agent that sent you: what you found or \
                              changed, and what is still undone.";
const SHARED_BUDGET_REQUEST: &str = "The budget is spent, and this is your last turn. You cannot \
                                     call tools. Report now: what you found or changed, and what \
                                     is still undone.";
const LOOP_REQUEST: &str = "You went on repeating yourself, so this is your last turn. You cannot \
                            call tools. Report now to the agent that sent you: what you found or \
                            changed, and where you are stuck.";
const LOOP_NOTICE: &str = "[Stopped by ocx: this sub-agent was in a loop, repeating the same \
                           calls with the same results. Its work may be incomplete.]";

/// An agent's one last turn, without tools.
pub struct LastReport {
    /// What its reader is told before it.
    pub notice: String,
    /// A last user message, where the request for the report is no note.
    pub closing: Option<&'static str>,
    pub recorded_as: (Outcome, Status),
}

/// One budget that applies to a request.
#[derive(Clone)]
struct Bound {
    /// None for a child's own.
    span: Option<Span>,
    budget: Budget,
    /// The command that raises it, less the flag for the limit.
    command: String,
}

impl Bound {
    fn subject(&self) -> &'static str {
        match self.span {
            None => "this sub-agent",
            Some(Span::Session(_)) => "this session",
            Some(Span::Day(_)) => "today's spending",
            Some(Span::Run { .. }) => "this run",
            Some(Span::Member { ref period, .. }) if period.len() == "2026-05".len() => {
                "your spending this month"
            }
            Some(Span::Member { .. }) => "your spending today",
        }
    }

    fn is_members(&self) -> bool {
        matches!(self.span, Some(Span::Member { .. }))
    }

    fn advice(&self, key: &str) -> String {
        if self.is_members() {
            return format!(
                "The gateway's admin can raise it with `{} N`.",
                self.command
            );
        }
        format!(
            "That is set in ocx, and `{}{key} N` raises it.",
            self.command
        )
    }
}

/// Every budget that applies to a request.
#[derive(Clone, Default)]
pub struct Bounds {
    all: Vec<Bound>,
    thread: Option<String>,
    session: Option<String>,
}

impl Bounds {
    pub fn of(request: &Request<'_>) -> Self {
        let config = request.config();
        let mut all = Vec::new();
        let mut add = |budget: Budget, span: &dyn Fn() -> Option<Span>, command: &str| {
            if budget != Budget::default() {
                all.push(Bound {
                    span: span(),
                    budget,
                    command: command.to_owned(),
                });
            }
        };
        if let Some(member) = &request.incoming.principal.member {
            let [day, month] = periods_of(now_ms());
            for (usd, period, flag) in [
                (member.usd_per_month, month, "month"),
                (member.usd_per_day, day, "day"),
            ] {
                add(
                    Budget {
                        usd,
                        ..Budget::default()
                    },
                    &|| {
                        Some(Span::Member {
                            name: member.name.clone(),
                            period: period.clone(),
                        })
                    },
                    &format!("ocx member set {} --usd-per-{flag}", member.name),
                );
            }
        }
        if request.identity.is_child() {
            let role = request.thread.role.as_deref().unwrap_or("default");
            let flag = if config.subagent_budget_by_role.contains_key(role) {
                format!("--role {role} ")
            } else {
                String::new()
            };
            add(
                config.budget_for(Some(role)),
                &|| None,
                &format!("ocx agent budget set {flag}--"),
            );
        }
        if let Some(id) = &request.identity.session {
            add(
                config.session_budget,
                &|| Some(Span::Session(id.clone())),
                "ocx agent budget set --per session --",
            );
        }
        if let Some(id) = &request.session.kept.run {
            let terms = &request.session.terms;
            add(
                Budget {
                    usd: terms.budget_usd,
                    ..Budget::default()
                },
                &|| {
                    Some(Span::Run {
                        id: id.clone(),
                        started_ms: terms.started_ms,
                    })
                },
                if request.identity.client == CLAUDE_CODE {
                    "ocx claude --budget-"
                } else {
                    "ocx codex --budget-"
                },
            );
        }
        add(
            config.day_budget,
            &|| Some(Span::Day(day_of(now_ms()))),
            "ocx agent budget set --per day --",
        );
        Self {
            all,
            thread: request.identity.thread.clone(),
            session: request.identity.session.clone(),
        }
    }

    pub fn spans(&self) -> Vec<Span> {
        self.all
            .iter()
            .filter_map(|bound| bound.span.clone())
            .collect()
    }

    /// Each bound of which `share` is spent, with its limit in words and by its key.
    fn reached<'s>(
        &'s self,
        gateway: &'s Gateway,
        share: f64,
    ) -> impl Iterator<Item = (&'s Bound, String, &'static str)> {
        self.all.iter().filter_map(move |bound| {
            let spent = match &bound.span {
                Some(span) => gateway.meters.spent(span),
                None => gateway
                    .agents
                    .thread(self.thread.as_deref(), |thread| thread.spent),
            };
            let (limit, key) =
                bound
                    .budget
                    .reached(share, spent.tokens, spent.usd, spent.requests)?;
            Some((bound, limit, key))
        })
    }

    /// The notice for a budget that is spent, and whether that budget is a child's own.
    fn spent(&self, gateway: &Gateway) -> Option<(String, bool)> {
        let (bound, limit, key) = self.reached(gateway, 1.0).next()?;
        let notice = format!(
            "[Stopped by the budget: {} reached its limit of {limit}. {} Its work may be \
             incomplete.]",
            bound.subject(),
            bound.advice(key)
        );
        Some((notice, bound.span.is_none()))
    }

    /// What a request is for is the client's own word, so a member's limit holds for every kind, and
    /// allows no last report.
    pub fn member_refusal(&self, gateway: &Gateway) -> Option<Failure> {
        if !self.all.iter().any(Bound::is_members) {
            return None;
        }
        let (bound, limit, key) = self
            .reached(gateway, 1.0)
            .find(|(bound, ..)| bound.is_members())?;
        let message = format!(
            "Stopped by the budget: {} reached its limit of {limit}. {}",
            bound.subject(),
            bound.advice(key)
        );
        Some(Failure::new(Kind::OverBudget, message))
    }

    /// A shared budget's warning goes on the main agent.
    fn owner(&self, bound: &Bound) -> Option<&str> {
        if bound.span.is_some() {
            &self.session
        } else {
            &self.thread
        }
        .as_deref()
    }

    /// Warns of each budget that is nearly spent, and of one in dollars that a round did not count toward.
    pub fn warn(&self, gateway: &Gateway, unpriced_model: Option<&str>) {
        for (bound, limit, key) in self.reached(gateway, WARNING_SHARE) {
            let Some(owner) = self.owner(bound) else {
                continue;
            };
            let subject = bound.subject();
            let share = if self
                .reached(gateway, 1.0)
                .any(|(spent, ..)| spent.span == bound.span)
            {
                "All"
            } else {
                "80 %"
            };
            gateway.warn(
                owner,
                WarningKind::Budget,
                &format!("{share} {:?} {limit}", bound.span),
                || {
                    format!(
                        "{share} of the budget for {subject} ({limit}) is spent. {}",
                        bound.advice(key)
                    )
                },
            );
        }
        for bound in self.all.iter().filter(|bound| bound.budget.usd.is_some()) {
            if let Some((owner, model)) = self.owner(bound).zip(unpriced_model) {
                gateway.warn(owner, WarningKind::Unenforced, model, || {
                    format!(
                        "{model} has no known price, so it does not count toward a budget in \
                         dollars. `ocx models set-price` gives it one."
                    )
                });
            }
        }
    }
}

/// Codex cannot go on without its summaries, titles and approvals, so they count and are never refused.
fn is_bound(request: &Request<'_>) -> bool {
    !request.identity.compaction
        && matches!(
            request.identity.source,
            Source::Main | Source::Child | Source::Review | Source::Search | Source::Vision
        )
}

/// Ends the request of an agent that was stopped, or that has nothing more to report under a spent
/// budget.
pub fn check(request: &Request<'_>, bounds: &Bounds) -> Result<Option<LastReport>, Halt> {
    let gateway = request.gateway;
    if gateway.orders.is_halted(request.identity.thread.as_deref()) {
        return Err(Halt::Stopped);
    }
    if let Some(refusal) = bounds.member_refusal(gateway) {
        return Err(refusal.into());
    }
    if !is_bound(request) {
        return Ok(None);
    }
    let spent = bounds.spent(gateway);
    // A script cannot tell a notice from an answer.
    let is_script = request.incoming.is_from_sdk() && request.identity.client != CLAUDE_CODE;
    let Some(thread) = request.agent().filter(|_| !is_script || spent.is_none()) else {
        return spent.map_or(Ok(None), |(notice, _)| {
            Err(Failure::new(Kind::OverBudget, notice.trim_matches(['[', ']'])).into())
        });
    };
    let ask_for_report = |text: &str| {
        gateway.tell(
            thread,
            &format!("report {}", request.turn.input.len()),
            || text.to_owned(),
        )
    };
    let is_mid_task = || {
        moves::latest(request.turn)
            .next()
            .is_some_and(|made| !made.calls.is_empty())
    };
    let recorded_as = (Outcome::Budget, Status::Budget);
    match spent {
        Some((notice, is_own)) if request.thread.reported || !is_own && !is_mid_task() => {
            Err(Halt::OverBudget(notice))
        }
        Some((notice, true)) => Ok(Some(LastReport {
            notice,
            closing: Some(BUDGET_REQUEST),
            recorded_as,
        })),
        Some((notice, false)) => {
            ask_for_report(SHARED_BUDGET_REQUEST);
            Ok(Some(LastReport {
                notice,
                closing: None,
                recorded_as,
            }))
        }
        None if is_stuck(request) => {
            ask_for_report(LOOP_REQUEST);
            Ok(Some(LastReport {
                notice: LOOP_NOTICE.to_owned(),
                closing: None,
                recorded_as: (Outcome::Stopped, Status::Stopped),
            }))
        }
        None => {
            for (bound, limit, _) in bounds.reached(gateway, WARNING_SHARE) {
                let subject = bound.subject();
                gateway.tell(thread, &format!("{:?} {limit}", bound.span), || {
                    format!(
                        "80 % of the user's ocx budget for {subject} ({limit}) is used. Finish \
                         what matters most first, and mention the budget in your answer."
                    )
                });
            }
            Ok(None)
        }
    }
}

fn is_stuck(request: &Request<'_>) -> bool {
    let is_watched = request.identity.is_child() && request.config().loop_detection != Some(false);
    is_watched
        && request.with_thread(|thread| thread.trail.repetition() == Some(Repetition::Persisting))
}

/// None while the agent is within its budgets, by what has been billed up to now.
pub fn budget_notice(request: &Request<'_>, bounds: &Bounds) -> Option<String> {
    bounds
        .spent(request.gateway)
        .filter(|_| is_bound(request))
        .map(|(notice, _)| notice)
}
