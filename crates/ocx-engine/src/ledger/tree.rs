//! Sessions, as trees of agents.

use rusqlite::{Connection, OptionalExtension, Row};
use schemars::JsonSchema;
use serde::Serialize;

use super::handle::Ledger;
use super::records::{Status, Tokens};
use crate::base::{Error, Result, now_ms};

/// Codex does not say when it exits, so an agent this quiet is no longer counted as active.
const ABANDONED_MS: i64 = 30 * 60_000;
const MAX_AGENTS_PER_SESSION: usize = 2000;

/// One thread, with those that it spawned.
#[derive(Clone, Debug, Default, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Agent {
    pub thread_id: String,
    #[serde(skip)]
    pub parent: Option<String>,
    pub name: String,
    pub role: String,
    pub task: Option<String>,
    pub status: Status,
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
        self.status == Status::Active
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
                .query_row([thread], agent)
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
    for agent in statement.query_map([&id], agent)? {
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

fn agent(row: &Row<'_>) -> rusqlite::Result<Agent> {
    let usage = Tokens::from_row(row)?;
    let role: String = row.get("role")?;
    let updated_ms: i64 = row.get("updated_ms")?;
    let status = match row.get("status")? {
        Status::Active if now_ms() - updated_ms >= ABANDONED_MS => Status::Idle,
        status => status,
    };
    Ok(Agent {
        thread_id: row.get("thread")?,
        parent: row.get("parent")?,
        name: row
            .get::<_, Option<String>>("name")?
            .unwrap_or_else(|| role.clone()),
        role,
        task: row.get("task")?,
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
