//! Budgets. They are asked when a request arrives, and again before each call to a provider.

use ocx_policy::config::{Budget, Config, for_role};
use ocx_wire::identity::{Identity, Source};
use schemars::JsonSchema;
use serde::Serialize;

use crate::context::Context;
use crate::event::{AgentEvent, TaskEnd};
use crate::history::latest_replies;
use crate::verdict::{Effects, LastReport, Refusal, Verdict, Warning, WarningKind};
use ocx_policy::config::{Project, dollars};

const WARNING_SHARE: f64 = 0.8;
const ROUNDING_USD: f64 = 1e-12;
const OWN_REPORT_REQUEST: &str = "Your budget is spent, and this is your last turn. You cannot \
                                  call tools. Report now to the agent that sent you: what you \
                                  found or changed, and what is still undone.";
const SHARED_REPORT_REQUEST: &str = "The budget is spent, and this is your last turn. You cannot \
                                     call tools. Report now: what you found or changed, and what \
                                     is still undone.";

/// What was billed, failed rounds included.
#[derive(Clone, Copy, Debug, Default, JsonSchema, PartialEq, Serialize)]
pub struct Spent {
    pub tokens: u64,
    pub usd: f64,
    /// The client's requests that a provider billed. ocx's own helper requests are not counted.
    pub requests: u64,
}

/// The requests that one total covers.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Scope {
    Agent(String),
    Session(String),
    Run(String),
    /// By its local date.
    Day(String),
    /// `period` is a local date, or its year and month.
    Member {
        name: String,
        period: String,
    },
    /// A folder and all below it. Members' projects are their own.
    Project {
        folder: String,
        member: Option<String>,
        period: String,
    },
}

/// What has been spent so far.
pub trait Totals {
    fn spent(&self, scope: &Scope) -> Spent;
}

/// Who pays for a request, beyond the agent and session that its identity names.
pub struct Payer<'a> {
    /// Set for a child, and `default` if it has no role.
    pub role: Option<&'a str>,
    pub run: Option<RunBudget<'a>>,
    pub member: Option<MemberBudget<'a>>,
    pub projects: &'a [(String, Project)],
    /// The local date, and its year and month.
    pub periods: [String; 2],
    /// The client is a script, which cannot tell a notice from an answer.
    pub is_script: bool,
    /// The agent's last request was for a summary, and got none.
    pub has_failed_summary: bool,
}

/// A run of `ocx codex` or `ocx claude`.
pub struct RunBudget<'a> {
    pub id: &'a str,
    pub usd: Option<f64>,
}

/// A member of a team's gateway.
pub struct MemberBudget<'a> {
    pub name: &'a str,
    /// What the member's spending is kept under. A name may have been an earlier member's too.
    pub id: &'a str,
    pub usd_per_day: Option<f64>,
    pub usd_per_month: Option<f64>,
}

/// One budget that applies to a request.
#[derive(Clone, Debug)]
struct Limit {
    scope: Scope,
    budget: Budget,
    /// What the budget covers, in words.
    subject: &'static str,
    /// The command that raises the budget, up to the name of the figure where that can vary.
    command: String,
}

/// A limit of which some share is spent.
struct Reached<'l> {
    limit: &'l Limit,
    /// The figure in words, such as `20 requests`.
    figure: String,
    /// The figure's key, such as `requests`.
    key: &'static str,
    /// The limit is not reached, but what is left does not cover the calls to come.
    is_near: bool,
}

impl Reached<'_> {
    fn is_members(&self) -> bool {
        matches!(self.limit.scope, Scope::Member { .. })
    }

    fn advice(&self) -> String {
        let command = &self.limit.command;
        match self.limit.scope {
            Scope::Member { .. } => format!("The gateway's admin can raise it with `{command} N`."),
            Scope::Project { .. } => format!("That is set in ocx, and `{command} N` raises it."),
            Scope::Run(_) => format!("While the run lasts, `{command} N` raises it."),
            _ => format!(
                "That is set in ocx, and `{command}{} N` raises it.",
                self.key
            ),
        }
    }

    fn message(&self) -> String {
        let how = if self.is_near {
            "has too little left of"
        } else {
            "reached"
        };
        format!(
            "Stopped by the budget: {} {how} its limit of {}. {}",
            self.limit.subject,
            self.figure,
            self.advice()
        )
    }

    fn notice(&self) -> String {
        format!("[{} Its work may be incomplete.]", self.message())
    }
}

/// The totals that a request adds to, and the budgets on them.
#[derive(Clone, Debug, Default)]
pub struct Budgets {
    scopes: Vec<Scope>,
    /// A member's come first.
    limits: Vec<Limit>,
    /// The main agent, which gets the warnings about shared budgets.
    session: Option<String>,
    is_exempt: bool,
    takes_notices: bool,
}

/// The client cannot go on without these requests, so they count and are never refused. What a
/// request is for is the client's own word, so a member's limits allow no such exception.
fn is_exempt(source: Source, is_summary: bool) -> bool {
    is_summary || matches!(source, Source::Title | Source::Approval | Source::Recovery)
}

impl Budgets {
    pub fn new(config: &Config, identity: &Identity, payer: Payer<'_>) -> Self {
        let mut budgets = Self {
            session: identity.session.clone(),
            is_exempt: is_exempt(
                identity.source,
                identity.compaction && !payer.has_failed_summary,
            ),
            takes_notices: identity.agent_thread().is_some()
                && !payer.is_script
                && !identity.compaction,
            ..Self::default()
        };
        let in_dollars = |usd| Budget {
            usd,
            ..Budget::default()
        };
        let [day, month] = payer.periods;
        if let Some(member) = &payer.member {
            for (usd, period, subject, flag) in [
                (
                    member.usd_per_month,
                    month.clone(),
                    "your spending this month",
                    "month",
                ),
                (
                    member.usd_per_day,
                    day.clone(),
                    "your spending today",
                    "day",
                ),
            ] {
                let name = member.id.to_owned();
                let command = || format!("ocx member set {} --usd-per-{flag}", member.name);
                budgets.add(
                    Scope::Member { name, period },
                    in_dollars(usd),
                    subject,
                    command,
                );
            }
        }
        if let Some(thread) = &identity.thread {
            let budget = payer.role.map(|role| config.budget_for(Some(role)));
            let command = || match for_role(&config.subagent_budget_by_role, payer.role) {
                Some((role, _)) => format!("ocx agent budget set --role {role} --"),
                None => "ocx agent budget set --".to_owned(),
            };
            let scope = Scope::Agent(thread.clone());
            budgets.add(scope, budget.unwrap_or_default(), "this sub-agent", command);
        }
        if let Some(session) = &identity.session {
            let command = || "ocx agent budget set --per session --".to_owned();
            let scope = Scope::Session(session.clone());
            budgets.add(scope, config.session_budget, "this session", command);
        }
        if let Some(run) = payer.run {
            let id = run.id.split('@').next().unwrap_or(run.id);
            let command = || format!("ocx agent budget set --run {id} --usd");
            budgets.add(
                Scope::Run(run.id.to_owned()),
                in_dollars(run.usd),
                "this run",
                command,
            );
        }
        for (folder, project) in payer.projects {
            for (usd, period, subject, flag) in [
                (
                    project.usd_per_month,
                    &month,
                    "this project's spending this month",
                    "month",
                ),
                (
                    project.usd_per_day,
                    &day,
                    "this project's spending today",
                    "day",
                ),
            ] {
                let command = || {
                    format!(
                        "ocx project set {} --usd-per-{flag}",
                        shell_words::quote(folder)
                    )
                };
                let scope = Scope::Project {
                    folder: folder.clone(),
                    member: payer.member.as_ref().map(|member| member.id.to_owned()),
                    period: period.clone(),
                };
                budgets.add(scope, in_dollars(usd), subject, command);
            }
        }
        let command = || "ocx agent budget set --per day --".to_owned();
        budgets.add(
            Scope::Day(day),
            config.day_budget,
            "today's spending",
            command,
        );
        budgets
    }

    fn add(
        &mut self,
        scope: Scope,
        budget: Budget,
        subject: &'static str,
        command: impl FnOnce() -> String,
    ) {
        if budget != Budget::default() {
            self.limits.push(Limit {
                scope: scope.clone(),
                budget,
                subject,
                command: command(),
            });
        }
        self.scopes.push(scope);
    }

    /// The same budgets, for a request that ocx makes on the agent's behalf.
    pub fn for_helper(&self, source: Source) -> Self {
        Self {
            is_exempt: is_exempt(source, false),
            takes_notices: false,
            ..self.clone()
        }
    }

    /// Every total that the request adds to, with a budget on it or not. One may be set at any time.
    pub fn scopes(&self) -> &[Scope] {
        &self.scopes
    }

    /// The totals that have a budget on them.
    pub fn limited_scopes(&self) -> impl Iterator<Item = &Scope> {
        self.limits.iter().map(|limit| &limit.scope)
    }

    /// Whether the request may go only to a model whose cost can be counted.
    pub fn limits_dollars(&self) -> bool {
        self.limits.iter().any(|limit| {
            limit.budget.usd.is_some()
                && (!self.is_exempt || matches!(limit.scope, Scope::Member { .. }))
        })
    }

    fn reached<'s>(
        &'s self,
        totals: &'s dyn Totals,
        share: f64,
    ) -> impl Iterator<Item = Reached<'s>> {
        self.limits.iter().filter_map(move |limit| {
            let spent = totals.spent(&limit.scope);
            let (figure, key) =
                limit
                    .budget
                    .reached(share, spent.tokens, spent.usd, spent.requests)?;
            Some(Reached {
                limit,
                figure,
                key,
                is_near: false,
            })
        })
    }

    /// The first limit in dollars that has too little left for `calls` more calls
    /// of the agent. A shared limit also keeps room for `others_usd`. A script or a member gets no
    /// last report, and so no room is kept for them.
    fn short_of<'s>(
        &'s self,
        context: &Context<'_>,
        totals: &dyn Totals,
        calls: f64,
        others_usd: f64,
    ) -> Option<Reached<'s>> {
        if self.is_exempt || !self.takes_notices {
            return None;
        }
        self.limits.iter().find_map(|limit| {
            let needed = calls * context.agent.next_call_usd()
                + match limit.scope {
                    Scope::Member { .. } => return None,
                    Scope::Agent(_) => 0.0,
                    _ => others_usd,
                };
            let all = limit.budget.usd?;
            let left = all - totals.spent(&limit.scope).usd;
            (left < ROUNDING_USD || left + ROUNDING_USD < needed).then(|| Reached {
                limit,
                figure: dollars(all),
                key: "usd",
                is_near: true,
            })
        })
    }

    /// The first spent budget that holds for this request.
    fn spent<'s>(&'s self, totals: &'s dyn Totals) -> Option<Reached<'s>> {
        self.reached(totals, 1.0)
            .find(|reached| reached.is_members() || !self.is_exempt)
    }

    fn refusal(&self, spent: &Reached<'_>) -> Refusal {
        if self.takes_notices && !spent.is_members() {
            Refusal::BudgetNotice(spent.notice())
        } else {
            Refusal::BudgetError(spent.message())
        }
    }

    pub fn has_dollars_left(&self, totals: &dyn Totals) -> bool {
        self.limits.iter().all(|limit| {
            limit
                .budget
                .usd
                .is_none_or(|all| totals.spent(&limit.scope).usd < all)
        })
    }

    /// Asked just before a call is sent, since it may have waited in a queue while others spent.
    /// `is_first_report` lets an agent's last report through, until a provider has billed it.
    pub fn check_call(&self, totals: &dyn Totals, is_first_report: bool) -> Option<Refusal> {
        let spent = self.spent(totals)?;
        (spent.is_members() || !is_first_report).then(|| self.refusal(&spent))
    }

    /// Asked when a request arrives. An agent that is in mid-task gets one last report, for which a
    /// limit in dollars keeps room. A report that would itself pass such a limit is left out.
    pub(crate) fn check(
        &self,
        context: &Context<'_>,
        totals: &dyn Totals,
        effects: &mut Effects,
    ) -> Option<Verdict> {
        let is_mid_task = || {
            let last = latest_replies(context.turn).next();
            last.is_some_and(|reply| !reply.calls.is_empty())
        };
        // Those above the agent report after it.
        let ancestors = if self.limits_dollars() {
            context.agent.ancestors()
        } else {
            &[]
        };
        let theirs: f64 = ancestors
            .iter()
            .map(|id| context.peers.agent(id).next_call_usd())
            .sum();
        let short_of = |calls, others| self.short_of(context, totals, calls, others);
        let spent = self
            .spent(totals)
            .or_else(|| short_of(1.0, 0.0))
            .or_else(|| short_of(2.0, theirs).filter(|_| is_mid_task()));
        let Some(spent) = spent else {
            if !self.is_exempt && context.identity.agent_thread().is_some() {
                effects.events.push(AgentEvent::BudgetRestored);
                self.advise_model(totals, short_of(3.0, theirs), effects);
            }
            return None;
        };
        let is_own = matches!(spent.limit.scope, Scope::Agent(_));
        let notice = match self.refusal(&spent) {
            Refusal::BudgetNotice(notice)
                if !context.agent.has_reported()
                    && (is_own || is_mid_task())
                    && short_of(1.0, 0.0).is_none() =>
            {
                notice
            }
            refusal => return Some(Verdict::Refuse(refusal)),
        };
        if !is_own {
            let key = format!("report {}", context.turn.input.len());
            effects.tell(&key, SHARED_REPORT_REQUEST);
        }
        Some(Verdict::LastReport(LastReport {
            notice,
            closing: is_own.then_some(OWN_REPORT_REQUEST),
            end: TaskEnd::OverBudget,
        }))
    }

    /// `near` is a limit that will soon ask for the report, however much of it is used.
    fn advise_model(&self, totals: &dyn Totals, near: Option<Reached<'_>>, effects: &mut Effects) {
        for Reached {
            limit,
            figure,
            is_near,
            ..
        } in self.reached(totals, WARNING_SHARE).chain(near)
        {
            let share = if is_near { "Most" } else { "80 %" };
            let advice = format!(
                "{share} of the user's ocx budget for {} ({figure}) is used. Finish what matters \
                 most first, and mention the budget in your answer.",
                limit.subject
            );
            effects.tell(&format!("{:?} {figure}", limit.scope), &advice);
        }
    }

    /// Asked when a request ends: warns of each budget that is nearly spent, and of each one in
    /// dollars that `unpriced_model` did not count toward.
    pub fn warnings(&self, totals: &dyn Totals, unpriced_model: Option<&str>) -> Vec<Warning> {
        let nearly_spent = self.reached(totals, WARNING_SHARE).filter_map(|reached| {
            let Reached { limit, figure, .. } = &reached;
            let is_spent = self
                .reached(totals, 1.0)
                .any(|spent| spent.limit.scope == limit.scope);
            let share = if is_spent { "All" } else { "80 %" };
            let message = format!(
                "{share} of the budget for {} ({figure}) is spent. {}",
                limit.subject,
                reached.advice()
            );
            let key = format!("{share} {:?} {figure}", limit.scope);
            Some(Warning::new(
                self.owner(limit)?,
                WarningKind::Budget,
                &key,
                message,
            ))
        });
        let in_dollars = self
            .limits
            .iter()
            .filter(|limit| limit.budget.usd.is_some());
        let unenforced = in_dollars.filter_map(|limit| {
            let model = unpriced_model?;
            let message = format!(
                "{model} has no known price, so a budget in dollars counts too little for it. \
                 `ocx models set-price` gives it one."
            );
            Some(Warning::new(
                self.owner(limit)?,
                WarningKind::Unenforced,
                model,
                message,
            ))
        });
        nearly_spent.chain(unenforced).collect()
    }

    fn owner<'s>(&'s self, limit: &'s Limit) -> Option<&'s str> {
        match &limit.scope {
            Scope::Agent(thread) => Some(thread),
            _ => self.session.as_deref(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::state::State;
    use crate::testing::Scene;

    fn spent_child() -> Scene {
        let mut scene = Scene::codex();
        scene.config.subagent_budget.requests = Some(6);
        scene.spent.requests = 6;
        scene
    }

    fn is_report(verdict: &Verdict) -> bool {
        matches!(verdict, Verdict::LastReport(_))
    }

    #[test]
    fn a_child_gets_one_report_however_often_it_is_summarised() {
        let mut scene = spent_child();
        assert!(is_report(&scene.decide().0));
        let end = TaskEnd::OverBudget;
        scene.agent.apply(&AgentEvent::TaskEnded { at_ms: 0, end });
        scene.identity.compaction = true;
        assert_eq!(scene.decide().0, Verdict::Proceed);
        scene.identity.compaction = false;
        assert!(matches!(
            scene.decide().0,
            Verdict::Refuse(Refusal::BudgetNotice(_))
        ));

        scene.config.subagent_budget.requests = Some(9);
        assert_eq!(scene.decide().0, Verdict::Proceed);
        scene.spent.requests = 9;
        assert!(is_report(&scene.decide().0));
    }

    #[test]
    fn a_shared_budget_asks_for_a_report_only_in_mid_task() {
        let mut scene = Scene::codex();
        scene.config.session_budget.tokens = Some(1);
        scene.spent.tokens = 1;
        assert!(matches!(
            scene.decide().0,
            Verdict::Refuse(Refusal::BudgetNotice(_))
        ));
        scene.run_tool("shell", json!({}), json!("ok"));
        assert!(is_report(&scene.decide().0));
    }

    #[test]
    fn a_limit_in_dollars_keeps_room_for_the_report() {
        for (spent, expected) in [
            (0.08, "proceed"),
            (0.09, "report"),
            (0.14, "report"),
            (0.15, "notice"),
            (0.3, "notice"),
        ] {
            let mut scene = Scene::codex();
            scene.config.subagent_budget.usd = Some(0.2);
            scene.spent.usd = spent;
            scene.agent.apply(&AgentEvent::Called {
                call: crate::rules::cache::LastCall {
                    next_usd: 0.06,
                    ..Default::default()
                },
            });
            scene.run_tool("shell", json!({}), json!("ok"));
            let verdict = match scene.decide().0 {
                Verdict::Proceed => "proceed",
                Verdict::LastReport(_) => "report",
                _ => "notice",
            };
            assert_eq!(verdict, expected, "{spent}");
        }
    }

    #[test]
    fn only_what_the_client_cannot_do_without_passes_a_spent_budget() {
        let mut scene = Scene::codex();
        scene.config.day_budget.usd = Some(1.0);
        scene.spent.usd = 1.0;
        scene.identity.parent = None;
        for (source, passes) in [
            (Source::Title, true),
            (Source::Approval, true),
            (Source::Background, false),
            (Source::Memory, false),
            (Source::Relay, false),
        ] {
            scene.identity.source = source;
            assert_eq!(scene.decide().0 == Verdict::Proceed, passes, "{source:?}");
        }
    }

    #[test]
    fn a_helper_is_held_to_its_agents_own_budget() {
        let scene = spent_child();
        let refusal = scene
            .budgets()
            .for_helper(Source::Vision)
            .check_call(&scene, false);
        assert!(matches!(refusal, Some(Refusal::BudgetError(_))));
    }

    #[test]
    fn a_members_limit_allows_no_summary_and_no_report() {
        let mut scene = spent_child();
        scene.member_usd = Some(1.0);
        scene.spent.usd = 1.0;
        scene.identity.compaction = true;
        assert!(matches!(
            scene.decide().0,
            Verdict::Refuse(Refusal::BudgetError(_))
        ));
        assert!(scene.budgets().check_call(&scene, true).is_some());
    }
}
