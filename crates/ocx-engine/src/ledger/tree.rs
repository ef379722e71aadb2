//! Sessions, as trees of agents.

use rusqlite::{Connection, OptionalExtension, Row};
use schemars::JsonSchema;
use serde::Serialize;

use super::Warning;
use super::handle::Ledger;
use super::records::{Status, Tokens};
use crate::base::{Error, Result, now_ms};

/// Where nothing shows whether its client lives, an agent this quiet no longer counts as active.
const IDLE_MS: i64 = 30 * 60_000;
const MAX_AGENTS_PER_SESSION: usize = 2000;

/// A [`Status`] that tells the two ways of being active apart.
#[derive(Clone, Copy, Debug, Default, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AgentState {
    #[default]
    Working,
    /// For its children, or for the user.
    Waiting,
    #[serde(untagged)]
    Other(Status),
}

impl std::fmt::Display for AgentState {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(match self {
            Self::Working => "working",
            Self::Waiting => "waiting",
            Self::Other(status) => status.as_str(),
        })
    }
}

/// One thread, with those that it spawned.
#[derive(Clone, Debug, Default, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Agent {
    pub thread_id: String,
    pub session_id: String,
    #[serde(rename = "parentId")]
    pub parent: Option<String>,
    pub name: String,
    pub role: String,
    pub task: Option<String>,
    /// `codex`, `claude-code` or `api`.
    pub client: String,
    pub status: Status,
    pub state: AgentState,
    /// What it is doing now.
    pub activity: Option<String>,
    pub warnings: Vec<Warning>,
    /// The user stopped it, and has not resumed it.
    pub halted: bool,
    pub requested_model: Option<String>,
    pub served_model: Option<String>,
    pub reason: Option<String>,
    pub effort: Option<String>,
    pub requests: i64,
    pub tokens: i64,
    #[serde(flatten)]
    pub usage: Tokens,
    /// This agent's own, without its children's.
    pub cost_usd: Option<f64>,
    pub unpriced_requests: i64,
    pub started_ms: i64,
    pub updated_ms: i64,
    pub children: Vec<Agent>,
}

impl Agent {
    pub fn is_active(&self) -> bool {
        matches!(self.status, Status::Active | Status::Stopping)
    }

    pub fn ended_ms(&self) -> i64 {
        if self.is_active() {
            now_ms().max(self.updated_ms)
        } else {
            self.updated_ms
        }
    }

    /// This agent and all below it, each with its depth, parents first.
    pub fn walk(&self) -> Vec<(usize, &Agent)> {
        let below = self
            .children
            .iter()
            .flat_map(Agent::walk)
            .map(|(depth, agent)| (depth + 1, agent));
        std::iter::once((0, self)).chain(below).collect()
    }
}

/// The sums over every agent of a session, shown in its tree or not.
#[derive(Clone, Debug, Default, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub agents: usize,
    /// Agents past the limit, which the tree leaves out.
    pub agents_not_shown: usize,
    pub active: usize,
    pub requests: i64,
    pub tokens: i64,
    #[serde(flatten)]
    pub usage: Tokens,
    pub cost_usd: Option<f64>,
    pub unpriced_requests: i64,
    pub started_ms: i64,
    pub ended_ms: i64,
}

/// A main agent and all below it.
#[derive(Clone, Debug, JsonSchema, Serialize)]
pub struct Session {
    pub id: String,
    pub root: Agent,
    pub totals: Totals,
}

impl Totals {
    fn add(&mut self, agent: &Agent) {
        if self.agents == 0 {
            self.started_ms = agent.started_ms;
        }
        self.agents += 1;
        self.active += usize::from(agent.is_active());
        self.requests += agent.requests;
        self.tokens += agent.tokens;
        self.usage.add(&agent.usage);
        self.cost_usd = self
            .cost_usd
            .into_iter()
            .chain(agent.cost_usd)
            .reduce(|a, b| a + b);
        self.unpriced_requests += agent.unpriced_requests;
        self.ended_ms = self.ended_ms.max(agent.ended_ms());
    }
}

impl Ledger {
    pub fn recall_agent(&self, thread: &str) -> Option<Agent> {
        self.recall(|database| {
            database
                .prepare_cached("SELECT * FROM agents WHERE thread = ?")?
                .query_row([thread], |row| read_agent(database, row))
                .optional()
        })
    }

    /// The sessions that were last at work, newest first.
    pub fn sessions(&self, limit: usize) -> Result<Vec<Session>> {
        self.read(|database| {
            let mut statement =
                database.prepare("SELECT session FROM agents ORDER BY updated_ms DESC")?;
            let mut ids = Vec::new();
            let mut rows = statement.query([])?;
            while ids.len() < limit.min(200)
                && let Some(row) = rows.next()?
            {
                ids.extend(Some(row.get::<_, String>(0)?).filter(|id| !ids.contains(id)));
            }
            ids.into_iter().map(|id| session(database, id)).collect()
        })
    }

    /// The session with this id, or with the thread whose id this is or begins with.
    pub fn session(&self, id: &str) -> Result<Session> {
        let found: Vec<Session> = self.read(|database| {
            let query = "SELECT session FROM agents WHERE session = ?1
                UNION SELECT session FROM agents WHERE thread >= ?1 AND thread < ?1 || char(1114111) LIMIT 20";
            let mut ids: Vec<String> = database
                .prepare(query)?
                .query_map([id], |row| row.get(0))?
                .collect::<rusqlite::Result<_>>()?;
            if ids.iter().any(|known| known == id) {
                ids = vec![id.to_owned()];
            }
            ids.into_iter()
                .take(2)
                .map(|id| session(database, id))
                .collect()
        })?;
        match <[Session; 1]>::try_from(found) {
            Ok([session]) => Ok(session),
            Err(found) if found.is_empty() => Err(Error::NotFound(format!(
                "there is no session or thread `{id}`"
            ))),
            Err(_) => Err(Error::Invalid(format!(
                "several sessions begin with `{id}`; give more of the id"
            ))),
        }
    }
}

fn session(database: &Connection, id: String) -> rusqlite::Result<Session> {
    let mut statement =
        database.prepare_cached("SELECT * FROM agents WHERE session = ? ORDER BY started_ms")?;
    let mut agents = Vec::new();
    let mut totals = Totals::default();
    for agent in statement.query_map([&id], |row| read_agent(database, row))? {
        let agent = agent?;
        totals.add(&agent);
        if agents.len() < MAX_AGENTS_PER_SESSION {
            agents.push(agent);
        }
    }
    totals.agents_not_shown = totals.agents - agents.len();
    // The main agent's own requests may have gone to another replica, or have been pruned.
    let unseen = Agent {
        thread_id: id.clone(),
        session_id: id.clone(),
        state: AgentState::Other(Status::Idle),
        name: "main".to_owned(),
        role: "main".to_owned(),
        started_ms: totals.started_ms,
        updated_ms: totals.started_ms,
        ..Agent::default()
    };
    let mut root = agents
        .iter()
        .position(|agent| agent.thread_id == id)
        .map_or(unseen, |index| agents.remove(index));
    adopt(&mut root, &mut agents, 0);
    root.children.append(&mut agents);
    Ok(Session { id, root, totals })
}

fn adopt(parent: &mut Agent, unplaced: &mut Vec<Agent>, depth: usize) {
    parent.children = unplaced
        .extract_if(.., |agent| {
            depth < 32 && agent.parent.as_ref() == Some(&parent.thread_id)
        })
        .collect();
    parent
        .children
        .iter_mut()
        .for_each(|child| adopt(child, unplaced, depth + 1));
}

/// What was stored at its last request, corrected by what has happened since.
fn current_status(row: &Row<'_>) -> rusqlite::Result<Status> {
    let stored = row.get("status")?;
    if !matches!(stored, Status::Active | Status::Cancelled) {
        return Ok(stored);
    }
    let witness = row
        .get::<_, Option<String>>("witness")?
        .filter(|path| !path.is_empty());
    let client_lives = witness.map(|path| ocx_codex::files::is_locked(path.as_ref()));
    let is_quiet = now_ms() - row.get::<_, i64>("updated_ms")? >= IDLE_MS;
    let live = match client_lives {
        Some(false)
            if stored == Status::Active
                || row.get_ref("parent")? != rusqlite::types::ValueRef::Null =>
        {
            Status::Abandoned
        }
        None if is_quiet && stored == Status::Active => Status::Idle,
        _ => stored,
    };
    Ok(match (row.get("halted")?, live) {
        (true, Status::Active) => Status::Stopping,
        (true, _) => Status::Stopped,
        (false, _) => live,
    })
}

pub(super) fn read_agent(database: &Connection, row: &Row<'_>) -> rusqlite::Result<Agent> {
    let usage = Tokens::from_row(row)?;
    let role: String = row.get("role")?;
    let updated_ms: i64 = row.get("updated_ms")?;
    let thread_id: String = row.get("thread")?;
    let status = current_status(row)?;
    let state = match status {
        Status::Active if row.get("waiting")? => AgentState::Waiting,
        Status::Active => AgentState::Working,
        other => AgentState::Other(other),
    };
    let activity = row
        .get::<_, Option<String>>("activity")?
        .unwrap_or_else(|| "thinking".to_owned());
    Ok(Agent {
        warnings: super::steps::warnings(database, &thread_id)?,
        thread_id,
        session_id: row.get("session")?,
        state,
        activity: matches!(status, Status::Active | Status::Stopping).then_some(activity),
        halted: row.get("halted")?,
        parent: row.get("parent")?,
        name: row
            .get::<_, Option<String>>("name")?
            .unwrap_or_else(|| role.clone()),
        role,
        task: row.get("task")?,
        client: row.get("client")?,
        status,
        requested_model: row.get("requested_model")?,
        served_model: row.get("served_model")?,
        reason: row.get("reason")?,
        effort: row.get("effort")?,
        requests: row.get("requests")?,
        tokens: usage.total(),
        usage,
        cost_usd: row.get("cost")?,
        unpriced_requests: row.get("unpriced")?,
        started_ms: row.get("started_ms")?,
        updated_ms,
        children: Vec::new(),
    })
}
