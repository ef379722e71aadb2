//! Acts on agents that are at work.

use schemars::JsonSchema;
use serde::Serialize;

use super::document::invalid;
use super::edit::Saved;
use super::handle::Control;
use crate::base::{Error, Result};
use crate::ledger::{Message, Status};

/// The child that was told to stop.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stopped {
    pub thread_id: String,
}

impl Control {
    /// Ends a running child. Its open request and any later one get a short final message.
    pub fn stop_agent(&self, thread: &str) -> Result<Saved<Stopped>> {
        let session = self.ledger.session(thread)?;
        let agents = session.root.walk();
        let matching: Vec<_> = agents
            .iter()
            .filter(|(_, agent)| agent.thread_id.starts_with(thread))
            .collect();
        let exact = matching.iter().find(|(_, agent)| agent.thread_id == thread);
        let (depth, agent) = match (exact, &matching[..]) {
            (Some(found), _) | (None, [found]) => **found,
            _ => {
                return Err(invalid(format!(
                    "`{thread}` does not name one thread; see `ocx agent tree`"
                )));
            }
        };
        if depth == 0 {
            return Err(invalid("that is a main agent; interrupt it in Codex"));
        }
        if !matches!(agent.status, Status::Active | Status::Idle) {
            return Err(Error::Conflict(format!(
                "{} is not running: it is {}",
                agent.name, agent.status
            )));
        }
        for (_, running) in agent
            .walk()
            .into_iter()
            .filter(|(depth, below)| *depth == 0 || below.is_active())
        {
            self.agents
                .thread(Some(&running.thread_id), |thread| thread.stopped = true);
            self.ledger
                .send(Message::Stopped(running.thread_id.clone()));
        }
        let saved = Saved::done().noting(format!("Stopped {}.", agent.name));
        Ok(saved.reply(Stopped {
            thread_id: agent.thread_id.clone(),
        }))
    }
}
