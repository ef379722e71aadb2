//! Sessions, as trees of agents.

use rusqlite::{Connection, Row};
use serde::Serialize;

use super::{Ledger, Tokens};
use crate::{Error, Result, now_ms};

/// Codex does not say when it exits, so an agent this quiet is no longer counted as active.
const ABANDONED_MS: i64 = 30 * 60_000;
const MAX_AGENTS_PER_SESSION: u32 = 2000;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Agent {
    pub thread_id: String,
    #[serde(skip)]
    pub parent: Option<String>,
    pub name: String,
    pub role: String,
    pub task: Option<String>,
    /// `active`, `done`, `failed`, `cancelled`, `stopped`, `budget` or `idle`.
    pub status: String,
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
        self.status == "active"
    }

    pub fn ended_ms(&self) -> i64 {
        if self.is_active() { now_ms().max(self.updated_ms) } else { self.updated_ms }
    }

    /// This agent and all below it, each with its depth, parents first.
    pub fn walk(&self) -> Vec<(usize, &Agent)> {
        let below = self.children.iter().flat_map(Agent::walk).map(|(depth, agent)| (depth + 1, agent));
        std::iter::once((0, self)).chain(below).collect()
    }
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub agents: usize,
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

#[derive(Clone, Debug, Serialize)]
pub struct Session {
    pub id: String,
    pub root: Agent,
    pub totals: Totals,
}

impl Ledger {
    /// What is recorded of a thread that this process has not served, so no write is waited for.
    pub fn recall(&self, thread: &str) -> Option<Agent> {
        let row = |database: &Connection| {
            database.query_row("SELECT * FROM agents WHERE thread = ?", [thread], agent).map(Some)
        };
        self.read_as_written(row).ok()?
    }

    /// The sessions that were last at work, newest first.
    pub fn sessions(&self, limit: usize) -> Result<Vec<Session>> {
        self.read(|database| {
            let (mut statement, mut ids) =
                (database.prepare("SELECT session FROM agents ORDER BY updated_ms DESC")?, Vec::new());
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
            let mut ids: Vec<String> =
                database.prepare(query)?.query_map([id], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?;
            if ids.iter().any(|known| known == id) {
                ids = vec![id.to_owned()];
            }
            ids.into_iter().take(2).map(|id| session(database, id)).collect()
        })?;
        match <[Session; 1]>::try_from(found) {
            Ok([session]) => Ok(session),
            Err(found) if found.is_empty() => Err(Error::NotFound(format!("there is no session or thread `{id}`"))),
            Err(_) => Err(Error::Invalid(format!("several sessions begin with `{id}`; give more of the id"))),
        }
    }
}

fn session(database: &Connection, id: String) -> rusqlite::Result<Session> {
    let mut statement =
        database.prepare_cached("SELECT * FROM agents WHERE session = ? ORDER BY started_ms LIMIT ?")?;
    let mut agents: Vec<Agent> =
        statement.query_map((&id, MAX_AGENTS_PER_SESSION), agent)?.collect::<rusqlite::Result<_>>()?;
    let mut totals = Totals {
        agents: agents.len(),
        active: agents.iter().filter(|agent| agent.is_active()).count(),
        cost_usd: agents.iter().filter_map(|agent| agent.cost_usd).reduce(|a, b| a + b),
        started_ms: agents.iter().map(|agent| agent.started_ms).min().unwrap_or(0),
        ended_ms: agents.iter().map(Agent::ended_ms).max().unwrap_or(0),
        ..Totals::default()
    };
    for agent in &agents {
        totals.usage.add(&agent.usage);
        (totals.requests, totals.tokens) = (totals.requests + agent.requests, totals.tokens + agent.tokens);
        totals.unpriced_requests += agent.unpriced_requests;
    }
    // The main agent's own requests may have gone to another replica, or have been pruned.
    let (name, role, status, at) = ("main".to_owned(), "main".to_owned(), "idle".to_owned(), totals.started_ms);
    let unseen =
        Agent { thread_id: id.clone(), name, role, status, started_ms: at, updated_ms: at, ..Agent::default() };
    let mut root = agents.iter().position(|agent| agent.thread_id == id).map_or(unseen, |index| agents.remove(index));
    adopt(&mut root, &mut agents, 0);
    root.children.append(&mut agents);
    Ok(Session { id, root, totals })
}

fn adopt(parent: &mut Agent, unplaced: &mut Vec<Agent>, depth: usize) {
    parent.children =
        unplaced.extract_if(.., |agent| depth < 32 && agent.parent.as_ref() == Some(&parent.thread_id)).collect();
    parent.children.iter_mut().for_each(|child| adopt(child, unplaced, depth + 1));
}

fn agent(row: &Row<'_>) -> rusqlite::Result<Agent> {
    let (usage, role, updated_ms): (_, String, i64) =
        (Tokens::from_row(row)?, row.get("role")?, row.get("updated_ms")?);
    let status = Some(row.get("status")?).filter(|status| status != "active" || now_ms() - updated_ms < ABANDONED_MS);
    Ok(Agent {
        thread_id: row.get("thread")?,
        parent: row.get("parent")?,
        name: row.get::<_, Option<String>>("name")?.unwrap_or_else(|| role.clone()),
        role,
        task: row.get("task")?,
        status: status.unwrap_or_else(|| "idle".to_owned()),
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
