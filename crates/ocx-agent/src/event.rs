//! What happens to agents and sessions.
//!
//! The ledger stores these events as JSON, so their names and fields are a stored format: add to
//! them freely, and change one only with a migration of the ledger.

use ocx_wire::collaboration::Surface;
use serde::{Deserialize, Serialize};

use crate::check_state::CheckEvent;
use crate::spawn::Spawn;

/// One change to an agent.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum AgentEvent {
    /// The agent made its first request.
    Introduced {
        name: Option<String>,
        role: Option<String>,
        /// Its parent first, and the session's main agent last.
        ancestors: Vec<String>,
        spawned_ms: Option<i64>,
    },
    /// The result of its parent's spawn gave the agent's nickname.
    Named {
        name: Option<String>,
        role: Option<String>,
    },
    /// `None` when it works outside a run of `ocx codex` or `ocx claude`.
    RunJoined {
        run: Option<String>,
    },
    SurfaceSeen {
        surface: Surface,
    },
    TaskBegan {
        at_ms: i64,
    },
    TaskEnded {
        at_ms: i64,
        end: TaskEnd,
    },
    /// The history was read up to `length`. Each new reply has the fingerprint of its calls and
    /// their results, or `None` if it cannot be part of a loop.
    HistoryRead {
        length: usize,
        replies: Vec<Option<u64>>,
    },
    LoopNoticed,
    Spawned {
        spawn: Spawn,
        at_ms: i64,
    },
    /// `child` began to work. `spawn` is the call that made it, where that is known.
    ChildJoined {
        child: String,
        spawn: Option<Spawn>,
    },
    /// The client did not carry out the spawn that this call asked for.
    SpawnRefused {
        call_id: String,
    },
    /// The result of `spawn` gave its child's thread.
    SpawnAnswered {
        spawn: Spawn,
        child: String,
    },
    /// A model served a request. `sticky` is set when a combo or a fallback chain chose it.
    Served {
        sticky: Option<StickyModel>,
    },
    /// A request ended on a provider that was busy.
    FoundBusy {
        at_ms: i64,
    },
    /// A provider refused the signatures before this position of the history.
    SignaturesVoided {
        before: usize,
    },
    /// A provider refused the client's own request, and took it translated.
    TranslationNeeded,
    /// The budget that ended the agent has room again.
    BudgetRestored,
    /// A note waits for the agent, or was delivered if it has a place.
    Noted {
        note: Note,
    },
    Warned {
        key: u64,
    },
    /// The agent's client has named its folder, which later requests need not repeat.
    FolderNamed,
    /// The own folders of its ancestors and of itself, outermost first. It works in the last.
    FoldersAssigned {
        folders: Vec<AssignedFolder>,
    },
    /// The agent has begun to work in the last of its folders.
    FolderEntered,
    Check {
        event: CheckEvent,
    },
    /// Another model serves the agent from now on, until its client asks for a third.
    Moved {
        to: StickyModel,
    },
    /// Only the first of these in a task counts.
    TaskServed {
        model: String,
    },
    /// The agent changed a file, or tried to.
    Edited,
    /// Its user, or its parent, has given it a further prompt.
    Prompted {
        at_ms: i64,
    },
    /// A provider has billed a call of its own.
    Called {
        call: crate::rules::cache::LastCall,
    },
    /// Whether its latest request was for a summary.
    Summarising {
        is_summary: bool,
    },
    /// An event that a later version wrote.
    #[serde(other)]
    Unknown,
}

/// One change to a session.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum SessionEvent {
    MainModelChosen {
        model: String,
    },
    /// Where the main agent works. It is not stored under `recordTasks: false`.
    FolderNamed {
        folder: String,
    },
    /// The session has worked in this project, whose rules hold for its history from now on.
    /// `rules` are those that a launcher on another machine sent.
    ProjectJoined {
        project: String,
        rules: Option<Box<ocx_policy::config::Project>>,
    },
    RunJoined {
        run: Option<String>,
    },
    /// Only the first of these counts, so that caches and signatures hold.
    GuidanceSwitched {
        enabled: bool,
    },
    /// Only the first of these counts.
    GuidanceWritten {
        text: Option<String>,
    },
    AccountChosen {
        account: String,
    },
    /// `file` is a hash of the path, which is not stored under `recordTasks: false`.
    FileChanged {
        file: u64,
        thread: String,
        at_ms: i64,
    },
    /// An event that a later version wrote.
    #[serde(other)]
    Unknown,
}

/// How an agent's task ended.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskEnd {
    Answered,
    Failed,
    Cancelled,
    /// By the user's order.
    Stopped,
    Looped,
    OverBudget,
}

/// The model that took an agent over. The agent stays on it, so that its prompt cache stays warm.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct StickyModel {
    pub requested: String,
    pub served: String,
    pub reason: Option<String>,
}

/// A copy of the project that one agent has to itself and its children.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct AssignedFolder {
    pub owner: String,
    /// Ignored paths that the copy shares with the project.
    pub links: Vec<String>,
}

/// A message that ocx adds to an agent's history.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Note {
    /// An agent gets each id once.
    pub id: String,
    /// Otherwise it is ocx that speaks.
    pub from_user: bool,
    pub text: String,
    /// `None` until the note is delivered.
    pub place: Option<Place>,
}

impl Note {
    /// An agent is told once for each `key`.
    pub fn from_ocx(key: &str, text: &str) -> Self {
        Self {
            id: ocx_wire::digest(key, 16),
            from_user: false,
            text: text.into(),
            place: None,
        }
    }
}

/// Where a note stands in a history.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Place {
    pub position: usize,
    /// The landmark of the item before the note, which shows whether the history was rewritten.
    pub landmark: String,
}
