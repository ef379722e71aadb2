//! What an agent did, and the warnings about it.

use ocx_agent::{CallSummary, WarningKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::states::StepOutcome;

/// One call of a tool.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// Counts from 1. Only an agent's latest 1,000 are kept.
    pub number: i64,
    /// The id that the model gave the call.
    #[serde(default)]
    pub call_id: String,
    pub tool: String,
    /// A summary of the arguments. Null under `recordTasks: false`.
    pub arguments: Option<String>,
    pub outcome: StepOutcome,
    pub exit_code: Option<i64>,
    /// One line of its result, if it failed. Null under `recordTasks: false`.
    pub error: Option<String>,
    pub started_ms: i64,
    pub duration_ms: Option<i64>,
    /// The step's share of the cost of the request that made it.
    pub cost_usd: Option<f64>,
}

/// How an agent's steps have gone, of those that are kept.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    pub step_count: i64,
    pub failed_steps: i64,
    /// How many have failed since the last that worked.
    pub failures_in_a_row: i64,
    /// The latest step that has a result, or else the latest.
    pub last_step: Option<Step>,
}

/// Something about an agent that its user should know.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Warning {
    pub kind: WarningKind,
    pub message: String,
    pub at_ms: i64,
}

/// The tool calls and the answer in one reply.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Work {
    pub calls: Vec<(CallSummary, StepOutcome)>,
    pub answer: Option<String>,
    /// Set if the reply ends a task.
    #[serde(default)]
    pub task: Option<ocx_agent::TaskSummary>,
    #[serde(default)]
    pub anatomy: Option<ocx_agent::Anatomy>,
}
