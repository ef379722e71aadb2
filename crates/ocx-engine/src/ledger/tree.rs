//! Sessions, as trees of agents.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::handle::Ledger;
use super::records::{Status, Tokens};
use super::scope::{Scope, past_prefix};
use super::sql::{self, Database, Row, Value, params};
use super::steps::{self, Warning};
use crate::base::{Error, Result, now_ms};

/// Where nothing shows whether its client lives, an agent this quiet no longer counts as active.
const IDLE_MS: i64 = 30 * 60_000;
const MAX_AGENTS_PER_SESSION: usize = 2000;
const MAX_SESSIONS: usize = 200;

/// A [`Status`] that tells the two ways of being active apart.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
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
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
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
    /// The member whose agent it is.
    pub member: Option<String>,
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
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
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
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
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
        self.recall_row(|database| {
            database.one(
                "SELECT * FROM agents WHERE thread = ?",
                params![thread],
                |row| read_agent(row, &self.scope),
            )
        })
    }

    /// The sessions that were last at work, newest first.
    pub fn sessions(&self, limit: usize) -> Result<Vec<Session>> {
        let limit = limit.min(MAX_SESSIONS);
        let query = format!(
            "SELECT session FROM agents WHERE {} ORDER BY updated_ms DESC LIMIT ?",
            self.scope.condition()
        );
        self.read(|database| {
            // How many agents those sessions have is not known, so more are read until it is enough.
            let mut agents = limit * 8;
            let ids = loop {
                let found = database.column::<String>(&query, params![agents as i64])?;
                let is_all = found.len() < agents;
                let ids = indexmap::IndexSet::<_>::from_iter(found);
                if is_all || ids.len() >= limit {
                    break ids;
                }
                agents *= 8;
            };
            ids.into_iter()
                .take(limit)
                .map(|id| self.read_session(database, id))
                .collect()
        })
    }

    /// The session with this id, or with the thread whose id this is or begins with.
    pub fn session(&self, id: &str) -> Result<Session> {
        let own = self.scope.condition();
        let exact = format!("SELECT session FROM agents WHERE {own} AND session = ? LIMIT 1");
        let by_start = format!(
            "SELECT DISTINCT session FROM agents WHERE {own} AND thread >= ? AND thread < ? LIMIT 2"
        );
        let found: Vec<Session> = self.read(|database| {
            let mut ids = database.column(&exact, params![self.scope.stored(id)])?;
            if ids.is_empty() {
                ids = database.column(&by_start, params![id, past_prefix(id)])?;
            }
            ids.into_iter()
                .map(|id| self.read_session(database, id))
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

    /// The agents in this reader's scope that `selection` picks, with their warnings.
    pub(super) fn read_agents(
        &self,
        database: &Database,
        selection: &str,
        params: &[Value<'_>],
    ) -> sql::Result<Vec<Agent>> {
        let chosen = format!(
            "FROM agents WHERE {} AND {selection}",
            self.scope.condition()
        );
        let mut warnings = HashMap::<String, Vec<Warning>>::new();
        let of_chosen = format!(
            "SELECT * FROM warnings WHERE thread IN (SELECT thread {chosen}) ORDER BY at_ms"
        );
        database.each(&of_chosen, params, &mut |row| {
            warnings
                .entry(row.get("thread")?)
                .or_default()
                .push(steps::warning(&row)?);
            Ok(())
        })?;
        database.all(&format!("SELECT * {chosen}"), params, |row| {
            let own = warnings.get(&row.get::<String>("thread")?);
            Ok(Agent {
                warnings: own.cloned().unwrap_or_default(),
                ..read_agent(row, &self.scope)?
            })
        })
    }

    /// `id` is as it is stored.
    pub(super) fn read_session(&self, database: &Database, id: String) -> sql::Result<Session> {
        let agents = self.read_agents(
            database,
            "session = ? ORDER BY started_ms, thread",
            params![id],
        )?;
        Ok(session(self.scope.shown(id), agents))
    }
}

fn session(id: String, mut agents: Vec<Agent>) -> Session {
    let mut totals = Totals::default();
    agents.iter().for_each(|agent| totals.add(agent));
    agents.truncate(MAX_AGENTS_PER_SESSION);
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
    Session { id, root, totals }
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
fn current_status(row: &Row) -> sql::Result<Status> {
    let stored = row.get("status")?;
    if !matches!(stored, Status::Active | Status::Cancelled) {
        return Ok(stored);
    }
    let witness = row
        .get::<Option<String>>("witness")?
        .filter(|path| !path.is_empty());
    let client_lives = witness.map(|path| ocx_codex::files::is_locked(path.as_ref()));
    let is_quiet = now_ms() - row.get::<i64>("updated_ms")? >= IDLE_MS;
    let live = match client_lives {
        Some(false)
            if stored == Status::Active || row.get::<Option<String>>("parent")?.is_some() =>
        {
            Status::Abandoned
        }
        None if is_quiet && stored == Status::Active => Status::Idle,
        _ => stored,
    };
    Ok(match (row.flag("halted")?, live) {
        (true, Status::Active) => Status::Stopping,
        (true, _) => Status::Stopped,
        (false, _) => live,
    })
}

fn read_agent(row: &Row, scope: &Scope) -> sql::Result<Agent> {
    let usage = Tokens::from_row(row)?;
    let role: String = row.get("role")?;
    let updated_ms: i64 = row.get("updated_ms")?;

    let status = current_status(row)?;
    let state = match status {
        Status::Active if row.flag("waiting")? => AgentState::Waiting,
        Status::Active => AgentState::Working,
        other => AgentState::Other(other),
    };
    let activity = row
        .get::<Option<String>>("activity")?
        .unwrap_or_else(|| "thinking".to_owned());
    Ok(Agent {
        warnings: Vec::new(),
        thread_id: scope.shown(row.get("thread")?),
        session_id: scope.shown(row.get("session")?),
        member: row.get("member")?,
        state,
        activity: matches!(status, Status::Active | Status::Stopping).then_some(activity),
        halted: row.flag("halted")?,
        parent: row
            .get::<Option<String>>("parent")?
            .map(|id| scope.shown(id)),
        name: row
            .get::<Option<String>>("name")?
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
