//! What a request is told beyond its own history: guidance, a request for a summary, or that its budget is spent.

use ocx_policy::guidance;
use ocx_policy::offer::Offer;
use ocx_policy::route::Resolved;
use ocx_wire::collaboration::{self, Surface};
use ocx_wire::identity::{Identity, Source};
use ocx_wire::item::Item;
use ocx_wire::turn::Turn;

use super::unhurried;
use crate::Engine;
use crate::agents::{Spent, Sticky, Thread};
use crate::ledger::{Introduction, Message};

const RECORDED_TASK_CHARS: usize = 200;
const ENCRYPTED_TASK: &str = "[encrypted]";

pub const SUMMARY_REQUEST: &str = "Stop here and write a handover note; it will replace this conversation, and \
whoever continues will see nothing else of it. Give the user's goal and constraints, what has been done and learned \
(with file paths, commands and results), the decisions made and why, and exactly what remains. Call no tools.";

pub const LAST_REPORT_REQUEST: &str = "Your budget is spent, and this is your last turn. You cannot call tools. \
Report now to the agent that sent you: what you found or changed, and what is still undone.";

pub fn budget_notice(limit: &str) -> String {
    format!("[Stopped by the budget: this sub-agent reached its limit of {limit}. Its work may be incomplete.]")
}

impl Engine {
    /// Notes who this agent is, and what its history says about its children. Returns what is known of its thread.
    pub(super) fn introduce(&self, identity: &Identity, turn: &Turn<'_>, record_tasks: bool) -> (Thread, Introduction) {
        let id = identity.thread.as_deref();
        for naming in self.agents.read_history(id, turn) {
            self.ledger.send(Message::Name(naming));
        }
        let mut introduction = Introduction::default();
        if !self.agents.thread(id, |thread| std::mem::replace(&mut thread.introduced, true)) {
            let task = collaboration::task_text(turn).filter(|_| !identity.is_helper());
            if identity.is_child() {
                if turn.items().any(Item::is_model_output) {
                    self.resume(id);
                }
                let role = self.agents.claim_spawn(identity, task.as_deref()).and_then(|spawn| spawn.role);
                self.agents.thread(id, |thread| thread.role = role.or(thread.role.take()));
            }
            let encrypted = (identity.is_child() && task.is_none()).then(|| ENCRYPTED_TASK.to_owned());
            let task = task.map(|task| task.chars().take(RECORDED_TASK_CHARS).collect()).or(encrypted);
            introduction.task = task.filter(|_| record_tasks);
            // On v1 every agent's path is `/root`.
            let path = identity.agent_path.as_deref().and_then(|path| path.strip_prefix("/root/"));
            introduction.name =
                path.map(str::to_owned).or((identity.source == Source::Main).then(|| "main".to_owned()));
        }
        let surface = collaboration::surface(turn);
        let thread = self.agents.thread(id, |thread| {
            thread.surface = surface.or(thread.surface);
            // Compaction renumbers the history, and leaves no void state in it.
            let known = thread.clone();
            if identity.compaction || thread.state_from > turn.input.len() {
                thread.state_from = 0;
            }
            Thread { state_from: if known.state_from > turn.input.len() { 0 } else { known.state_from }, ..known }
        });
        (thread, introduction)
    }

    /// A child that began before a restart keeps its role, its spending, its stop and the model that took it over.
    fn resume(&self, id: Option<&str>) {
        let Some(agent) = id.and_then(|id| unhurried(true, || self.ledger.recall(id))) else { return };
        let moved = agent.requested_model.zip(agent.served_model).filter(|(requested, served)| requested != served);
        self.agents.thread(id, |thread| {
            thread.role = Some(agent.role).filter(|role| role != "default");
            thread.sticky = moved.map(|(requested, served)| Sticky { requested, served, reason: agent.reason });
            thread.spent = Spent {
                tokens: agent.tokens as u64,
                usd: agent.cost_usd.unwrap_or(0.0),
                requests: agent.requests as u64,
            };
            thread.reported = agent.status == "budget";
            thread.stopped |= agent.status == "stopped";
        });
    }

    /// A session keeps the text that it began with, so that caches and signatures hold.
    pub(super) fn guidance(
        &self,
        offer: &Offer<'_>,
        identity: &Identity,
        turn: &Turn<'_>,
        thread: &Thread,
    ) -> Option<String> {
        let surface = thread.surface.filter(|_| !identity.is_helper())?;
        self.agents.session(identity.session.as_deref(), |session| {
            let guided = *session.guided.get_or_insert(offer.snapshot.config.guidance_enabled());
            match surface {
                _ if !guided => None,
                Surface::V1 => {
                    let effort = identity.selected_effort.clone().or_else(|| turn.effort());
                    guidance::wants_proactive(effort.as_deref()).then(|| guidance::PROACTIVE.to_owned())
                }
                Surface::V2 => {
                    let write = || match offer.snapshot.resolve(&turn.model) {
                        Some(Resolved::Model(target)) => guidance::for_v2(offer, target.account.as_deref()),
                        _ => guidance::for_v2(offer, None),
                    };
                    session.guidance.get_or_insert_with(write).clone()
                }
            }
        })
    }
}
