//! One agent: finding it by what a user calls it, and all that is known of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::handle::Ledger;
use super::scope::past_prefix;
use super::sql::{Value, params};
use super::steering::{self, Note};
use super::steps::{self, Step};
use super::tree::{Agent, Session};
use crate::base::{Error, Result};

const MAX_MATCHES: usize = 20;

/// An agent with its work. Its children are in the session's tree.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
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
    /// The one that its user last prompted. Unlike the one that last made a request, that holds still.
    fn latest_session_query(&self) -> String {
        format!(
        "SELECT session FROM (SELECT * FROM agents WHERE {} ORDER BY updated_ms DESC LIMIT 500) AS recent
         GROUP BY session
         ORDER BY greatest(
             min(started_ms), coalesce(max(CASE WHEN thread = session THEN prompted_ms END), 0)
         ) DESC LIMIT 1",
        self.scope.condition()
    )
    }

    pub fn latest_session(&self) -> Result<Option<Session>> {
        self.read(|database| {
            let id = database.column(&self.latest_session_query(), &[])?.pop();
            id.map(|id| self.read_session(database, id)).transpose()
        })
    }

    /// `wanted` is a thread's id, a name in the latest session, or the start of an id.
    pub fn find_agent(&self, wanted: &str) -> Result<Agent> {
        let text = wanted.trim();
        let id = self.scope.stored(text);
        let past = past_prefix(text);
        let in_latest = format!("session = ({})", self.latest_session_query());
        let by_name = format!(
            "{in_latest} AND lower(?) IN (lower(coalesce(name, role)), '/root/' || lower(name))"
        );
        let searches: [(&str, &[Value<'_>]); 4] = [
            ("thread = ?", params![id]),
            (&by_name, params![text]),
            (
                "?1 != '' AND thread >= ?1 AND thread < ?2",
                params![text, past],
            ),
            (&format!("{in_latest} AND role = ?"), params![text]),
        ];
        let mut found = self.read(|database| {
            for (condition, params) in searches {
                let selection = format!("{condition} ORDER BY started_ms LIMIT {MAX_MATCHES}");
                let found = self.read_agents(database, &selection, params)?;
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
        let thread = self.scope.stored(&agent.thread_id);
        let detail = self.read(|database| {
            let texts = |query| database.column::<Option<String>>(query, params![thread]);
            Ok(Some(AgentDetail {
                agent,
                steps: steps::steps(database, &thread)?,
                files: database.column(
                    "SELECT path FROM changed_files WHERE thread = ? ORDER BY path",
                    params![thread],
                )?,
                result: texts("SELECT result FROM agents WHERE thread = ?")?
                    .pop()
                    .flatten(),
                notes: steering::notes(database, &thread)?,
                error: texts(
                    "SELECT error FROM requests WHERE thread = ? ORDER BY id DESC LIMIT 1",
                )?
                .pop()
                .flatten(),
            }))
        })?;
        detail.ok_or_else(|| Error::NotFound(format!("there is no agent `{wanted}`")))
    }
}
