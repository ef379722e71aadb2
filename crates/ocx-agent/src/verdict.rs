//! What the rules answer.

use std::hash::{DefaultHasher, Hash, Hasher};

use ocx_wire::json::Object;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::event::{AgentEvent, Note, SessionEvent, TaskEnd};
use crate::step::FinishedCall;

/// What becomes of a request.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Proceed,
    /// The model gets one last turn, without tools.
    LastReport(LastReport),
    /// The agent only polls its children. This call does that, and no model is asked.
    Wait(Object<'static>),
    /// This call waits for the agent's check, and no model is asked.
    Check(Object<'static>),
    /// The reviewer is to read this answer, whose check has passed.
    Review(String),
    /// This is the agent's answer, and no model is asked.
    Answer(String),
    Refuse(Refusal),
}

/// An agent's last turn.
#[derive(Clone, Debug, PartialEq)]
pub struct LastReport {
    /// What the report's reader is told before it.
    pub notice: String,
    /// A last user message that asks for the report, unless a note does.
    pub closing: Option<&'static str>,
    pub end: TaskEnd,
}

/// Why no provider may be called.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// The user stopped the agent, maybe giving a reason.
    Stopped(Option<String>),
    /// A budget is spent. The agent's reply is this notice, which its parent or user reads.
    BudgetNotice(String),
    /// A budget is spent, and the client gets this as an error.
    BudgetError(String),
}

/// What the caller must record about a request, whatever the verdict.
#[derive(Debug, Default)]
pub struct Effects {
    pub events: Vec<AgentEvent>,
    pub session_events: Vec<SessionEvent>,
    pub warnings: Vec<Warning>,
    pub finished_calls: Vec<FinishedCall>,
    pub repeat: Option<Repeat>,
}

/// How a request only repeats the agent's last ones.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Repeat {
    /// The agent makes the same calls with the same results.
    Loop,
    /// Its last calls only let time pass.
    Poll,
}

impl Effects {
    /// Has the model read `text` with this request. An agent is told once for each `key`.
    pub fn tell(&mut self, key: &str, text: &str) {
        let note = Note::from_ocx(key, text);
        self.events.push(AgentEvent::Noted { note });
    }

    pub(crate) fn warn(&mut self, thread: &str, kind: WarningKind, key: &str, message: String) {
        self.warnings.push(Warning::new(thread, kind, key, message));
    }
}

/// Something about an agent that its user should know.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Warning {
    pub thread: String,
    pub kind: WarningKind,
    /// An agent gets one warning for each key.
    pub key: u64,
    pub message: String,
}

impl Warning {
    pub fn new(thread: &str, kind: WarningKind, key: &str, message: String) -> Self {
        Self {
            thread: thread.to_owned(),
            kind,
            key: stable_hash(key),
            message,
        }
    }
}

/// What a warning is about.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WarningKind {
    Loop,
    Conflict,
    Budget,
    SpawnRefused,
    DeniedTool,
    /// A search or the description of an image failed.
    Sidecar,
    /// A setting cannot be held to for this agent.
    Unenforced,
    /// Work in the agent's own folder could not be merged.
    Unmerged,
    /// The user deleted that work.
    Discarded,
}

impl WarningKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Loop => "loop",
            Self::Conflict => "conflict",
            Self::Budget => "budget",
            Self::SpawnRefused => "spawn_refused",
            Self::DeniedTool => "denied_tool",
            Self::Sidecar => "sidecar",
            Self::Unenforced => "unenforced",
            Self::Unmerged => "unmerged",
            Self::Discarded => "discarded",
        }
    }
}

impl std::fmt::Display for WarningKind {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(self.as_str())
    }
}

/// The same in every process of one build. A new build may at worst repeat a warning, or notice a
/// loop or a conflict later.
pub(crate) fn stable_hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
