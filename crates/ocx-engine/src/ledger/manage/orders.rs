//! Gives the user's orders to agents. Threads are named as this reader's scope shows them.

use ocx_agent::{Agent, AgentEvent, State, Warning, WarningKind};

use crate::base::Result;
use crate::ledger::handle::Ledger;
use crate::ledger::tables::{events, orders, steps, tasks};

impl Ledger {
    pub fn add_note(&self, thread: &str, note: &ocx_agent::Note) -> Result<()> {
        self.change(|database| orders::save_note(database, &self.scope.stored(thread), note))
    }

    pub fn add_warning(&self, thread: &str, kind: WarningKind, message: &str) -> Result<()> {
        let warning = Warning::new(
            &self.scope.stored(thread),
            kind,
            message,
            message.to_owned(),
        );
        self.change(|database| steps::save_warning(database, &warning))
    }

    /// Returns how many of the user's unread notes were removed.
    pub fn withdraw_notes(&self, thread: &str, note: Option<&str>) -> Result<usize> {
        let mut count = 0;
        self.change(|database| {
            count = orders::withdraw_notes(database, &self.scope.stored(thread), note)?;
            Ok(())
        })?;
        Ok(count)
    }

    /// Stops every task below `root`, whether the ledger knows of it or not. The agents in `held`
    /// take no further work until they are resumed.
    /// A main agent among them is not held, and stops until its next prompt.
    pub fn stop_subtree(
        &self,
        session: &str,
        root: &str,
        held: &[&str],
        reason: Option<&str>,
    ) -> Result<()> {
        self.change(|database| {
            orders::stop(database, &self.scope.stored(root), false, reason)?;
            held.iter()
                .try_for_each(|thread| match self.scope.stored(thread) {
                    stored if *thread == session => orders::stop_itself(database, &stored),
                    stored => orders::stop(database, &stored, true, reason),
                })
        })
    }

    pub fn set_run_budget(&self, run: &str, usd: f64) -> Result<()> {
        self.change(|database| orders::set_run_budget(database, &self.scope.stored(run), usd))
    }

    /// Every proxy reads an agent's new events before its next request.
    pub fn add_event(&self, thread: &str, event: &AgentEvent) -> Result<()> {
        let json = serde_json::json!(event).to_string();
        let thread = self.scope.stored(thread);
        self.change(|database| events::append(database, Agent::KIND, &thread, 0, &json))
    }

    /// Marks the agent's tasks that ended at or after `since_ms`, for its stats.
    pub fn set_undone(
        &self,
        thread: &str,
        since_ms: i64,
        is_undone: bool,
        is_whole: bool,
    ) -> Result<()> {
        let thread = self.scope.stored(thread);
        self.change(|database| tasks::set_undone(database, &thread, since_ms, is_undone, is_whole))
    }

    /// Takes a pass from an agent whose files the user has changed.
    pub fn void_check(&self, agent: &crate::ledger::records::Agent) -> Result<()> {
        let Some(mut report) = agent.check.clone() else {
            return Ok(());
        };
        report.void_by_undo();
        self.add_event(
            &agent.thread_id,
            &AgentEvent::Check {
                event: ocx_agent::CheckEvent::FilesChanged,
            },
        )?;
        self.change(|database| {
            tasks::save_check(database, &self.scope.stored(&agent.thread_id), &report)
        })
    }

    pub fn resume(&self, thread: &str) -> Result<()> {
        self.change(|database| orders::resume(database, &self.scope.stored(thread)))
    }
}
