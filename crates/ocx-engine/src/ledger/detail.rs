//! One agent: finding it by what a user calls it, and all that is known of it.

use schemars::JsonSchema;
use serde::Serialize;

use super::handle::Ledger;
use super::steering::{self, Note};
use super::steps::{self, Step};
use super::tree::{Agent, Session, read_agent};
use crate::base::{Error, Result};
use rusqlite::OptionalExtension;

/// The one that its user last prompted. Unlike the one that last made a request, that holds still.
const LATEST_SESSION: &str = "SELECT session FROM (SELECT * FROM agents ORDER BY updated_ms DESC LIMIT 500)
    GROUP BY session ORDER BY max(min(started_ms), coalesce(max(iif(thread = session, prompted_ms, NULL)), 0)) DESC LIMIT 1";
const MAX_MATCHES: usize = 20;

/// An agent with its work. Its children are in the session's tree.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct AgentDetail {
    #[serde(flatten)]
    pub agent: Agent,
    pub steps: Vec<Step>,
    /// Those that its patches changed. What a shell command writes is not seen.
    pub files: Vec<String>,
    /// Its latest answer.
    pub result: Option<String>,
    pub notes: Vec<Note>,
    /// Why its last request failed.
    pub error: Option<String>,
}

impl Ledger {
    pub fn latest_session(&self) -> Result<Option<Session>> {
        let id: Option<String> = self.read(|database| {
            database
                .query_row(LATEST_SESSION, [], |row| row.get(0))
                .optional()
        })?;
        id.map(|id| self.session(&id)).transpose()
    }

    /// `wanted` is a thread's id, a name in the latest session, or the start of an id.
    pub fn find_agent(&self, wanted: &str) -> Result<Agent> {
        let mut found = self.read(|database| {
            let queries = [
                "SELECT * FROM agents WHERE thread = ?",
                "SELECT * FROM agents WHERE session = ({LATEST_SESSION})
                 AND lower(?) IN (lower(coalesce(name, role)), '/root/' || lower(name)) ORDER BY started_ms",
                "SELECT * FROM agents WHERE ?1 != '' AND thread >= ?1 AND thread < ?1 || \
                 char(1114111)",
                "SELECT * FROM agents WHERE session = ({LATEST_SESSION})
                 AND role = ? ORDER BY started_ms",
            ];
            for query in queries {
                let found: Vec<_> = database
                    .prepare(&query.replace("{LATEST_SESSION}", LATEST_SESSION))?
                    .query_map([wanted.trim()], |row| read_agent(database, row))?
                    .take(MAX_MATCHES)
                    .collect::<rusqlite::Result<_>>()?;
                if !found.is_empty() {
                    return Ok(found);
                }
            }
            Ok(Vec::new())
        })?;
        if found.len() > 1 {
            let lines: String = found
                .iter()
                .map(|agent| format!("\n  {}  {} ({})", agent.thread_id, agent.name, agent.state))
                .collect();
            let more = if found.len() == MAX_MATCHES {
                "\n  and maybe more"
            } else {
                ""
            };
            return Err(Error::Invalid(format!(
                "`{wanted}` fits several agents; give one's id:{lines}{more}"
            )));
        }
        found.pop().ok_or_else(|| {
            Error::NotFound(format!(
                "there is no agent `{wanted}`; see `ocx agent tree`"
            ))
        })
    }

    pub fn agent_detail(&self, wanted: &str) -> Result<AgentDetail> {
        let agent = self.find_agent(wanted)?;
        let thread = agent.thread_id.clone();
        let detail = self.read(|database| {
            Ok(Some(AgentDetail {
                agent,
                steps: steps::steps(database, &thread)?,
                files: database
                    .prepare("SELECT path FROM changed_files WHERE thread = ?")?
                    .query_map([&thread], |row| row.get(0))?
                    .collect::<rusqlite::Result<_>>()?,
                result: database.query_row(
                    "SELECT result FROM agents WHERE thread = ?",
                    [&thread],
                    |row| row.get(0),
                )?,
                notes: steering::notes(database, &thread)?,
                error: database
                    .query_row(
                        "SELECT error FROM requests WHERE thread = ? ORDER BY id DESC LIMIT 1",
                        [&thread],
                        |row| row.get(0),
                    )
                    .optional()?
                    .flatten(),
            }))
        })?;
        detail.ok_or_else(|| Error::NotFound(format!("there is no agent `{wanted}`")))
    }
}
