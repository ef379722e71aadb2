//! The user's orders to stop. An order is on a subtree, so it also reaches agents that the ledger
//! did not know when it was given.

use std::collections::HashMap;

use crate::agent::Agent;
use crate::verdict::Refusal;

/// What the reader of a stopped agent's answer is told.
pub fn notice(agent: &Agent, reason: Option<&str>, waiting_notes: &[crate::Note]) -> String {
    let mut text = "[Stopped by the user, through ocx.]".to_owned();
    text += if agent.has_parent() {
        " This sub-agent did not finish its task. Do not start it again unless the user asks."
    } else {
        " The task was not finished."
    };
    text.extend(reason.map(|reason| format!("\nThe user's reason: {reason}")));
    let read = agent.notes();
    let unread = waiting_notes
        .iter()
        .filter(|own| read.iter().all(|other| other.id != own.id));
    let notes = read
        .iter()
        .chain(unread)
        .filter(|note| note.from_user && agent.has_parent());
    text.extend(notes.map(|note| format!("\nThe user had told it: {:.2000}", note.text)));
    text
}

/// The latest orders that named one agent.
#[derive(Clone, Debug, Default)]
pub struct StopOrder {
    /// The agent and all below it are held until it is resumed.
    pub is_held: bool,
    /// Whatever task an agent below it had been given by this time is stopped.
    pub ordered_ms: i64,
    /// The agent and those below it are free of the orders on its ancestors up to this time.
    pub resumed_ms: Option<i64>,
    /// When a main agent was itself told to stop. That holds until its user's next prompt.
    pub own_ms: Option<i64>,
    pub reason: Option<String>,
}

/// Every order to stop, by the thread that it names.
#[derive(Clone, Debug, Default)]
pub struct Stops(pub HashMap<String, StopOrder>);

impl Stops {
    pub fn check(&self, thread: Option<&str>, agent: &Agent) -> Option<Refusal> {
        let own = self.0.get(thread?).cloned().unwrap_or_default();
        if own.is_held || own.own_ms >= Some(agent.prompted_ms()) && !agent.is_summarised() {
            return Some(Refusal::Stopped(own.reason));
        }
        let given_ms = agent.task()?.given_ms;
        let mut resumed_ms = own.resumed_ms;
        for order in agent.ancestors().iter().filter_map(|id| self.0.get(id)) {
            let covers_task = order.is_held || given_ms <= order.ordered_ms;
            if covers_task && Some(order.ordered_ms) > resumed_ms {
                return Some(Refusal::Stopped(order.reason.clone()));
            }
            resumed_ms = resumed_ms.max(order.resumed_ms);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::RETRY_WINDOW_MS;
    use crate::event::{AgentEvent, TaskEnd};
    use crate::state::State;

    const ORDERED_MS: i64 = 1000;

    /// A grandchild of `main` that was spawned at `spawned_ms`, and asks after the order.
    fn grandchild(spawned_ms: i64) -> Agent {
        let mut agent = Agent::default();
        agent.apply(&AgentEvent::Introduced {
            name: None,
            role: None,
            ancestors: vec!["child".into(), "main".into()],
            spawned_ms: Some(spawned_ms),
        });
        agent.apply(&AgentEvent::TaskBegan { at_ms: 2000 });
        agent
    }

    fn is_stopped(orders: &[(&str, bool, Option<i64>)], agent: &Agent) -> bool {
        let orders = orders.iter().map(|(thread, is_held, resumed_ms)| {
            let order = StopOrder {
                is_held: *is_held,
                ordered_ms: ORDERED_MS,
                resumed_ms: *resumed_ms,
                ..StopOrder::default()
            };
            ((*thread).to_owned(), order)
        });
        Stops(orders.collect()).check(Some("own"), agent).is_some()
    }

    #[test]
    fn an_order_on_a_session_covers_what_was_spawned_before_it() {
        let all = [("main", false, None)];
        assert!(is_stopped(&all, &grandchild(999)));
        assert!(!is_stopped(&all, &grandchild(1001)));
    }

    #[test]
    fn a_held_agent_holds_whatever_it_spawns_later() {
        assert!(is_stopped(&[("child", true, None)], &grandchild(1001)));
        let resumed = [("child", false, Some(1500))];
        assert!(!is_stopped(&resumed, &grandchild(1600)));
    }

    #[test]
    fn resuming_frees_an_agent_of_its_ancestors_orders() {
        let orders = [("own", false, Some(1500)), ("child", true, None)];
        assert!(!is_stopped(&orders, &grandchild(999)));
    }

    #[test]
    fn a_retry_is_stopped_and_a_new_task_is_not() {
        for (end, pause_ms, expected) in [
            (TaskEnd::Failed, 30_000, true),
            (TaskEnd::Failed, RETRY_WINDOW_MS, false),
            (TaskEnd::Stopped, RETRY_WINDOW_MS, true),
            (TaskEnd::Answered, 1, false),
        ] {
            let mut agent = grandchild(999);
            agent.apply(&AgentEvent::TaskEnded { at_ms: 3000, end });
            let at_ms = 3000 + pause_ms;
            agent.apply(&AgentEvent::TaskBegan { at_ms });
            assert_eq!(
                is_stopped(&[("main", false, None)], &agent),
                expected,
                "{end:?}"
            );
        }
    }
}
