//! What an agent did in one call of a tool, in no client's terms.

use serde::{Deserialize, Serialize};

/// A call, in short.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct CallSummary {
    pub call_id: String,
    pub tool: String,
    /// The argument that says most about the call.
    pub arguments: String,
    /// The agent does nothing but wait for others, or for the user.
    pub is_wait: bool,
}

impl CallSummary {
    /// A search that the provider made by itself.
    pub fn hosted_search(query: String) -> Self {
        Self {
            call_id: String::new(),
            tool: ocx_wire::search::FUNCTION.to_owned(),
            arguments: query,
            is_wait: false,
        }
    }
}

/// What a call's result says of how it went.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct CallOutcome {
    pub has_failed: bool,
    pub exit_code: Option<i64>,
    /// The line of a failed call's result that says most.
    pub error: Option<String>,
    pub duration_ms: Option<i64>,
    /// The client's number for a command that this call started, and that still runs.
    pub started_process: Option<i64>,
    /// The client's number for a running command that this call read from.
    pub polled_process: Option<i64>,
    /// The call was a patch or a replacement, whether it worked or not.
    pub is_edit: bool,
    /// The call was that, or a command that does more than read.
    pub can_write: bool,
    /// Its command may go on writing after the call, without the client knowing.
    pub may_detach: bool,
    /// The user broke the call off, or refused it.
    pub is_interrupted: bool,
    /// A name for the command or script that the call left running.
    pub left_running: Option<String>,
    /// The name of what an earlier call left running, if this one saw it end.
    pub saw_ending: Option<String>,
    /// The call only let time pass, so making it again is no loop.
    pub is_poll: bool,
    pub changed_files: Vec<String>,
    /// The child whose work this call ended, by its name, path or id.
    pub interrupted_agent: Option<String>,
    /// Why the client refused the spawn that this call asked for.
    pub spawn_refusal: Option<String>,
}

/// A call whose result has come back.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct FinishedCall {
    pub summary: CallSummary,
    pub outcome: CallOutcome,
}
