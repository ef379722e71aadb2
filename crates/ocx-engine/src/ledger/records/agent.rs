//! Agents, and the sessions that they form.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::changes::Changes;
use super::estimated::Estimated;
use super::note::Note;
use super::request::Tokens;
use super::states::Status;
use super::step::{Step, Warning};
use crate::base::now_ms;

/// A [`Status`] that tells the two ways of being active apart.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AgentState {
    #[default]
    Working,
    /// Waiting for its children, or for the user.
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

/// One model's part of an agent's totals.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelShare {
    pub model: String,
    /// The requests whose last billed round was this model's. A helper's model has none.
    pub requests: i64,
    pub tokens: i64,
    pub cost_usd: Option<f64>,
    pub unpriced_requests: i64,
    #[serde(flatten)]
    pub estimated: Estimated,
}

/// Another model began to serve an agent.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelSwitch {
    pub from: String,
    pub to: String,
    /// Null where the client asked for that model.
    pub reason: Option<String>,
    pub at_ms: i64,
}

/// What stands for a task that only OpenAI can read.
pub const ENCRYPTED_TASK: &str = "[encrypted]";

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
    /// The member who runs the agent.
    pub member: Option<String>,
    /// The folder of its project, or else of its repository.
    pub project: Option<String>,
    pub status: Status,
    pub state: AgentState,
    /// What the agent is doing now.
    pub activity: Option<String>,
    #[serde(flatten)]
    pub progress: super::step::Progress,
    pub warnings: Vec<Warning>,
    /// The user stopped the agent, and has not resumed it.
    pub halted: bool,
    /// The program that ran its session is known to have exited.
    #[serde(default)]
    pub client_ended: bool,
    pub requested_model: Option<String>,
    /// The model that served the latest request.
    pub served_model: Option<String>,
    /// Every model that was billed for this agent, most tokens first.
    #[serde(default)]
    pub models: Vec<ModelShare>,
    pub reason: Option<String>,
    pub effort: Option<String>,
    pub requests: i64,
    pub tokens: i64,
    #[serde(flatten)]
    pub usage: Tokens,
    /// This agent's own cost, without its children's.
    pub cost_usd: Option<f64>,
    pub unpriced_requests: i64,
    #[serde(flatten)]
    pub estimated: Estimated,
    pub started_ms: i64,
    pub updated_ms: i64,
    /// How its latest answer stood up to its check. Null for an agent that has none.
    pub check: Option<ocx_agent::CheckReport>,
    /// How full its window is, and with what. Null until a model has served it.
    pub context: Option<ocx_agent::Anatomy>,
    /// Its first 50 changes of model.
    #[serde(default)]
    pub switches: Vec<ModelSwitch>,
    /// Null for an agent that has no snapshots.
    pub changes: Option<Changes>,
    pub children: Vec<Agent>,
}

impl Agent {
    pub fn is_active(&self) -> bool {
        matches!(self.status, Status::Active | Status::Stopping)
    }

    /// Whether nothing more can be asked of it, unless its user starts the client again.
    pub fn is_out_of_reach(&self) -> bool {
        self.status == Status::Abandoned || self.client_ended && !self.is_active()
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
    #[serde(flatten)]
    pub estimated: Estimated,
    pub started_ms: i64,
    pub ended_ms: i64,
}

/// A main agent and all below it.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Session {
    pub id: String,
    pub project: Option<String>,
    pub root: Agent,
    pub totals: Totals,
}

impl Totals {
    pub(in crate::ledger) fn add(&mut self, agent: &Agent) {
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
        self.estimated.add(&agent.estimated);
        self.ended_ms = self.ended_ms.max(agent.ended_ms());
    }
}

/// An agent with its work. Its children are in the session's tree.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct AgentDetail {
    #[serde(flatten)]
    pub agent: Agent,
    pub steps: Vec<Step>,
    /// The files that the agent changed. Without snapshots, only those of its patches are known.
    pub files: Vec<String>,
    /// The processes that it started, and that have outlived it.
    #[serde(default)]
    pub commands: Vec<ocx_workspace::processes::RunningCommand>,
    /// The agent's latest answer.
    pub result: Option<String>,
    pub notes: Vec<Note>,
    /// Its latest 200 requests that missed the prompt cache, oldest first.
    #[serde(default, rename = "cacheMisses")]
    pub cache_misses: Vec<ocx_agent::rules::cache::CacheMiss>,
    /// Why the agent's last request failed.
    pub error: Option<String>,
}

/// What only an agent's first request tells.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Introduction {
    pub name: Option<String>,
    pub task: Option<String>,
    /// A file that is locked for as long as the agent's client lives. Empty where there is none.
    pub witness: Option<String>,
    pub client: Option<Cow<'static, str>>,
    /// The digest of a main agent's folder, at the start of each of its tasks.
    pub folder: Option<String>,
}

/// What a v1 parent's history says about one of its children.
#[derive(Clone, Deserialize, Serialize)]
pub struct Naming {
    pub thread: String,
    pub nickname: Option<String>,
    pub role: Option<String>,
}
