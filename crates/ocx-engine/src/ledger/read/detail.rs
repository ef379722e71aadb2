//! One agent: finding it by what a user calls it, and all that is known of it.

use super::locate::sql_list;
use crate::base::text::one_line;
use crate::base::{Error, Result};
use crate::ledger::handle::Ledger;
use crate::ledger::records::{Agent, AgentDetail, AttemptRecord, Location, Step};
use crate::ledger::scope::past_prefix;
use crate::ledger::sql::{self, Database, Value, params};
use crate::ledger::tables;

const MAX_MATCHES: usize = 20;
/// A shorter start of an id, such as `db`, could be meant as a name. It finds no agent of another
/// folder.
const MIN_FOREIGN_PREFIX: usize = 8;
const HAS_NAME: &str = "lower($1) IN (lower(coalesce(name, role)), '/root/' || lower(name))";

impl Ledger {
    /// The agents of the first search that finds any.
    fn matches(
        &self,
        database: &Database,
        text: &str,
        location: &Location,
    ) -> sql::Result<Vec<Agent>> {
        let id = self.scope.stored(text);
        let by_id = self.read_agents(database, "thread = $1", params![id])?;
        if !by_id.is_empty() {
            return Ok(by_id);
        }
        let candidates = self.candidates(database, location)?;
        let live = sql_list(&candidates.live);
        let latest = sql_list(&candidates.all[..candidates.all.len().min(1)]);
        let mut by_start = "$1 != '' AND thread >= $1 AND thread < $2".to_owned();
        if text.len() < MIN_FOREIGN_PREFIX {
            by_start += &format!(" AND session IN {}", sql_list(&candidates.all));
        }
        let past = past_prefix(text);
        let searches: [(String, &[Value<'_>]); 5] = [
            (format!("session IN {live} AND {HAS_NAME}"), params![text]),
            (format!("session IN {live} AND role = $1"), params![text]),
            (format!("session IN {latest} AND {HAS_NAME}"), params![text]),
            (format!("session IN {latest} AND role = $1"), params![text]),
            (by_start, params![text, past]),
        ];
        for (condition, params) in searches {
            let selection = format!("{condition} ORDER BY started_ms LIMIT {MAX_MATCHES}");
            let found = self.read_agents(database, &selection, params)?;
            if !found.is_empty() {
                return Ok(found);
            }
        }
        Ok(Vec::new())
    }

    /// Lists agents for the user to choose from, each with its session's task.
    fn choices(&self, agents: &[Agent]) -> Result<String> {
        let mut lines = String::new();
        for agent in agents {
            let session = self.scope.stored(&agent.session_id);
            let query = "SELECT task FROM agents WHERE thread = $1 AND task IS NOT NULL";
            let tasks = self.read(|database| database.column::<String>(query, params![session]))?;
            let task = tasks.first().map(|task| format!(": {task}"));
            lines += "\n  ";
            lines += &one_line(&format!(
                "{}  {} ({}), of session {}{}",
                agent.thread_id,
                agent.name,
                agent.state,
                agent.session_id,
                task.unwrap_or_default()
            ));
        }
        if agents.len() == MAX_MATCHES {
            lines += "\n  and maybe more";
        }
        Ok(lines)
    }

    /// `wanted` is a thread's id, the start of one, or a name or role in the session at `location`.
    pub fn find_agent(&self, wanted: &str, location: &Location) -> Result<Agent> {
        let text = wanted.trim();
        let mut found = self.read(|database| self.matches(database, text, location))?;
        if found.len() > 1 {
            return Err(Error::Invalid(format!(
                "`{wanted}` fits several agents; give one's id:{}",
                self.choices(&found)?
            )));
        }
        if let Some(agent) = found.pop() {
            return Ok(agent);
        }
        let anywhere = Location::default();
        let elsewhere = self.read(|database| self.matches(database, text, &anywhere))?;
        Err(Error::NotFound(if elsewhere.is_empty() {
            format!("there is no agent `{wanted}`; see `ocx agent tree`")
        } else {
            format!(
                "there is no agent `{wanted}` in this folder's session. For one elsewhere, give its id:{}",
                self.choices(&elsewhere)?
            )
        }))
    }

    /// The size of an agent's history: what its last billed request read and wrote.
    pub fn last_prompt_tokens(&self, thread: &str) -> Result<u64> {
        let query = "SELECT attempts FROM requests WHERE thread = $1 AND is_agent = 1 AND input > 0
            ORDER BY id DESC LIMIT 1";
        let thread = self.scope.stored(thread);
        let stored = self.read(|database| database.column::<String>(query, params![thread]))?;
        let attempts = stored
            .first()
            .and_then(|json| serde_json::from_str::<Vec<AttemptRecord>>(json).ok());
        let mut sizes = attempts.iter().flatten().map(|round| round.usage.total());
        Ok(sizes.rfind(|size| *size > 0).unwrap_or(0) as u64)
    }

    /// The launcher's run that the agent's last request belonged to, by its stored id.
    pub fn last_run(&self, thread: &str) -> Result<Option<String>> {
        let query = "SELECT run FROM requests WHERE thread = $1 ORDER BY id DESC LIMIT 1";
        let thread = self.scope.stored(thread);
        let runs =
            self.read(|database| database.column::<Option<String>>(query, params![thread]))?;
        Ok(runs.into_iter().flatten().next())
    }

    /// The files that an agent's patches named.
    pub fn patched_files(&self, thread: &str) -> Result<Vec<String>> {
        let query = "SELECT path FROM changed_files WHERE thread = $1 ORDER BY path";
        self.read(|database| database.column(query, params![self.scope.stored(thread)]))
    }

    pub fn agent_steps(&self, thread: &str) -> Result<Vec<Step>> {
        self.read(|database| tables::steps::steps(database, &self.scope.stored(thread)))
    }

    pub fn agent_detail(&self, wanted: &str, location: &Location) -> Result<AgentDetail> {
        let mut agent = self.find_agent(wanted, location)?;
        let thread = self.scope.stored(&agent.thread_id);
        let files = self.patched_files(&agent.thread_id)?;
        let detail = self.read(|database| {
            let texts = |query| database.column::<Option<String>>(query, params![thread]);
            let steps = tables::steps::steps(database, &thread)?;
for result in agent.context.iter_mut().flat_map(|own| &mut own.largest_results) {
result.step = steps.iter().rfind(|step| step.call_id == result.call_id).map(|step| step.number); }
let missed = r#"SELECT * FROM requests WHERE thread = $1 AND prompt LIKE '%"cause"%' ORDER BY id DESC LIMIT 200"#;
let missed = database.all(missed, params![thread], tables::requests::from_row)?;
Ok(Some(AgentDetail { agent, steps, cache_misses: missed.iter().rev().filter_map(|own| own.cache_miss).collect(),
                files,
                commands: Vec::new(),
                result: texts("SELECT result FROM agents WHERE thread = $1")?
                    .pop()
                    .flatten(),
                notes: tables::orders::notes(database, &thread)?,
                error: texts(
                    "SELECT error FROM requests WHERE thread = $1 ORDER BY id DESC LIMIT 1",
                )?
                .pop()
                .flatten(),
            }))
        })?;
        detail.ok_or_else(|| Error::NotFound(format!("there is no agent `{wanted}`")))
    }
}
