//! Finds sessions and agents in the ledger.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::diffs::Diffs;
use crate::base::Result;
use crate::ledger::FoundAgent;
use crate::ledger::{Location, Session};

const DEFAULT_LIMIT: usize = 20;
const MAX_LIMIT: usize = 200;

/// Which sessions to list. The default is the 20 that were most recently active.
#[derive(Default, Deserialize, JsonSchema, Serialize)]
#[serde(default)]
pub struct SessionQuery {
    /// A session's or a thread's id, or a prefix of one.
    pub session: Option<String>,
    /// The sessions of one run of `ocx codex` or `ocx claude`.
    pub run: Option<String>,
    /// Only the session that the user prompted last, in `folder` if one has run there.
    pub latest: bool,
    #[serde(flatten)]
    pub location: Location,
    /// Only the sessions of this folder's project, and of those below it.
    pub within: Option<String>,
    pub sort: crate::ledger::SessionOrder,
    pub limit: Option<usize>,
}

/// Sessions, newest first.
#[derive(Default, Deserialize, JsonSchema, Serialize)]
pub struct Sessions {
    pub sessions: Vec<Session>,
    /// Whether the limit left older sessions out.
    #[serde(default)]
    pub more: bool,
}

impl SessionQuery {
    pub fn find(&self, diffs: Diffs<'_>) -> Result<Sessions> {
        let ledger = diffs.ledger;
        let mut more = false;
        let mut sessions = match (&self.session, &self.run) {
            (Some(id), _) => vec![ledger.session(id)?],
            (_, Some(run)) => ledger.sessions_of_run(run)?,
            _ if self.latest => Vec::from_iter(ledger.latest_session(&self.location)?),
            _ if self.within.is_some() || self.sort != Default::default() => {
                let limit = self.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT);
                let mut sessions =
                    ledger.sessions_in(self.within.as_deref(), self.sort, limit + 1)?;
                more = sessions.len() > limit;
                sessions.truncate(limit);
                sessions
            }
            _ => {
                let sessions = ledger.sessions(self.limit.unwrap_or(DEFAULT_LIMIT))?;
                more = ledger.has_sessions_besides(&sessions)?;
                sessions
            }
        };
        for session in &mut sessions {
            diffs.add_changes(&mut session.root);
        }
        Ok(Sessions { sessions, more })
    }
}

/// Which agents to find.
#[derive(Deserialize, JsonSchema, Serialize)]
pub struct AgentSearch {
    /// Words of a task, an answer, a command or a changed file's path.
    pub text: String,
    /// Only in this folder's project.
    pub within: Option<String>,
    pub limit: Option<usize>,
}

/// Agents, the latest first.
#[derive(Deserialize, JsonSchema, Serialize)]
pub struct FoundAgents {
    pub agents: Vec<FoundAgent>,
    /// Whether the limit left older ones out.
    pub more: bool,
}

impl AgentSearch {
    pub fn find(&self, diffs: Diffs<'_>) -> Result<FoundAgents> {
        let words = self.text.trim();
        if words.is_empty() || words.len() > 1000 || words.contains('\0') {
            return Err(crate::control::change::invalid(
                "text: must hold some words, and at most 1,000 bytes",
            ));
        }
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT);
        let files = diffs.snapshots.writers_of(words, 1000)?;
        let mut agents =
            diffs
                .ledger
                .search_agents(words, self.within.as_deref(), &files, limit + 1)?;
        let more = agents.len() > limit;
        agents.truncate(limit);
        Ok(FoundAgents { agents, more })
    }
}
