//! What the ledger's writer is told.

use std::sync::mpsc::SyncSender;

use super::records::{Request, Status, WarningKind};
use super::sessions::Kept;
use super::steering::Note;
use super::steps::{Finished, Work};

/// What only an agent's first request tells.
#[derive(Clone, Default)]
pub struct Introduction {
    pub name: Option<String>,
    pub task: Option<String>,
    /// A file that is locked for as long as its client lives. Empty where there is none.
    pub witness: Option<String>,
    pub client: Option<&'static str>,
}

/// What a v1 parent's history says about one of its children.
#[derive(Clone)]
pub struct Naming {
    pub thread: String,
    pub nickname: Option<String>,
    pub role: Option<String>,
}

/// One thing to write.
pub enum Message {
    Begin(Box<Request>, Introduction),
    /// What is known so far of a request that is under way.
    Progress(Box<Request>),
    /// `status` becomes the agent's, when the request is an agent's.
    End {
        request: Box<Request>,
        status: Status,
        work: Work,
        retention_days: Option<u32>,
    },
    Name(Naming),
    Finished {
        thread: String,
        steps: Vec<Finished>,
        at_ms: i64,
    },
    Warning {
        thread: String,
        kind: WarningKind,
        message: String,
    },
    Delivered(Note),
    /// A parent has interrupted or closed a child, which it names by name or path, or else by id.
    Interrupted {
        parent: String,
        target: String,
        target_as_id: String,
    },
    Session(String, Kept),
    Flush(SyncSender<()>),
}
