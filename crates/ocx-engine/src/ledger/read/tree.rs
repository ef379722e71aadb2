//! Sessions, as trees of agents.

use std::collections::HashMap;

use crate::base::{Error, Result, now_ms};
use crate::ledger::handle::Ledger;
use crate::ledger::records::{Agent, AgentState, Estimated, Session, Status, Tokens, Totals};
use crate::ledger::scope::{Scope, past_prefix};
use crate::ledger::sql::{self, Database, Row, Value, params};
use crate::ledger::tables;

/// An agent that is quiet for this long counts as idle, unless a lock shows that its client lives.
const IDLE_MS: i64 = 30 * 60_000;
const MAX_AGENTS_PER_SESSION: usize = 2000;
pub(super) const MAX_SESSIONS: usize = 200;

impl Ledger {
    /// Every agent of a session, also those past the limit of a tree. Their `children` are empty.
    pub fn session_agents(&self, session: &str) -> Result<Vec<Agent>> {
        let session = self.scope.stored(session);
        let selection = "session = $1 ORDER BY started_ms, thread";
        self.read(|database| self.read_agents(database, selection, params![session]))
    }

    /// The sessions that were last at work, newest first.
    pub fn sessions(&self, limit: usize) -> Result<Vec<Session>> {
        let limit = limit.min(MAX_SESSIONS);
        let query = format!(
            "SELECT session FROM agents WHERE {} ORDER BY updated_ms DESC LIMIT $1",
            self.scope.condition()
        );
        self.read(|database| {
            // How many agents those sessions have is not known, so read more until enough are found.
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
        let exact = format!("SELECT session FROM agents WHERE {own} AND session = $1 LIMIT 1");
        let by_start = format!(
            "SELECT DISTINCT session FROM agents WHERE {own} AND thread >= $1 AND thread < $2 LIMIT 2"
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

    /// The agents in this reader's scope that `selection` picks, with their warnings and models.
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
        let of_chosen = |table: &str, order: &str| {
            format!(
                "SELECT * FROM {table} WHERE thread IN (SELECT thread {chosen}) ORDER BY {order}"
            )
        };
        let warnings = by_thread(
            database,
            &of_chosen("warnings", "at_ms"),
            params,
            tables::steps::warning,
        )?;
        let switches = by_thread(
            database,
            &of_chosen("switches", "at_ms"),
            params,
            tables::tasks::switch,
        )?;
        let shares = of_chosen("agent_models", "tokens DESC, model");
        let shares = by_thread(database, &shares, params, tables::shares::from_row)?;
        let progress = tables::steps::progress_query(&format!("SELECT thread {chosen}"));
        let progress = by_thread(database, &progress, params, tables::steps::progress)?;
        // A child's own lock is also let go when it is merely closed, so its main agent's decides.
        let witnesses = format!(
            "SELECT thread, witness FROM agents WHERE witness != '' AND thread IN (SELECT session {chosen})"
        );
        let has_ended = by_thread(database, &witnesses, params, |row| {
            Ok(!ocx_codex::files::is_locked(
                row.get::<String>("witness")?.as_ref(),
            ))
        })?;
        database.all(&format!("SELECT * {chosen}"), params, |row| {
            let thread: String = row.get("thread")?;
            let models = shares.get(&thread).cloned().unwrap_or_default();
            let client_ended = has_ended
                .get(&row.get::<String>("session")?)
                .is_some_and(|own| own[0]);
            let mut estimated = Estimated::default();
            models.iter().for_each(|own| estimated.add(&own.estimated));
            Ok(Agent {
                warnings: warnings.get(&thread).cloned().unwrap_or_default(),
                switches: switches.get(&thread).cloned().unwrap_or_default(),
                progress: progress
                    .get(&thread)
                    .and_then(|own| own.first().cloned())
                    .unwrap_or_default(),
                models,
                estimated,
                ..read_agent(row, &self.scope, client_ended)?
            })
        })
    }

    /// `id` is the stored form, with the member's name.
    pub(super) fn read_session(&self, database: &Database, id: String) -> sql::Result<Session> {
        let agents = self.read_agents(
            database,
            "session = $1 ORDER BY started_ms, thread",
            params![id],
        )?;
        Ok(session(self.scope.shown(id), agents))
    }
}

fn by_thread<T>(
    database: &Database,
    query: &str,
    params: &[Value<'_>],
    read: fn(&Row) -> sql::Result<T>,
) -> sql::Result<HashMap<String, Vec<T>>> {
    let mut found = HashMap::<_, Vec<_>>::new();
    database.each(query, params, &mut |row| {
        found
            .entry(row.get("thread")?)
            .or_default()
            .push(read(&row)?);
        Ok(())
    })?;
    Ok(found)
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
    let project = root
        .walk()
        .iter()
        .find_map(|(_, agent)| agent.project.clone());
    Session {
        id,
        project,
        root,
        totals,
    }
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

/// The status stored at the agent's last request, corrected by what has happened since.
fn current_status(row: &Row, client_ended: bool) -> sql::Result<Status> {
    let stored = row.get("status")?;
    // A child that was stopped between two retries still has the status of its last request.
    if stored == Status::Failed && row.flag("halted")? {
        return Ok(Status::Stopped);
    }
    if !matches!(stored, Status::Active | Status::Cancelled) {
        return Ok(stored);
    }
    let witness = row
        .get::<Option<String>>("witness")?
        .filter(|path| !path.is_empty());
    let client_lives = witness
        .map(|path| ocx_codex::files::is_locked(path.as_ref()))
        .or(client_ended.then_some(false));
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

fn read_agent(row: &Row, scope: &Scope, client_ended: bool) -> sql::Result<Agent> {
    let usage = Tokens::from_row(row)?;
    let role: String = row.get("role")?;
    let updated_ms: i64 = row.get("updated_ms")?;

    let status = current_status(row, client_ended)?;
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
        models: Vec::new(),
        estimated: Estimated::default(),
        thread_id: scope.shown(row.get("thread")?),
        session_id: scope.shown(row.get("session")?),
        member: row.get("member")?,
        project: row.get("project")?,
        progress: Default::default(),
        state,
        activity: matches!(status, Status::Active | Status::Stopping).then_some(activity),
        halted: row.flag("halted")?,
        client_ended,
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
        check: row
            .get::<Option<String>>("check_report")?
            .and_then(|json| serde_json::from_str(&json).ok()),
        context: row
            .get::<Option<String>>("anatomy")?
            .and_then(|json| serde_json::from_str(&json).ok()),
        switches: Vec::new(),
        changes: None,
        children: Vec::new(),
    })
}
