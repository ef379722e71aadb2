//! What the ledger's writer is told.

use std::sync::mpsc::SyncSender;

use super::records::{Request, Status};
use super::sessions::Kept;

pub(super) const QUEUE_CAPACITY: usize = 8192;

/// What only an agent's first request tells.
#[derive(Clone, Default)]
pub struct Introduction {
    pub name: Option<String>,
    pub task: Option<String>,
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
    /// A request is under way, and this is what is known of it so far.
    Progress(Box<Request>, Introduction),
    /// `status` becomes the agent's, when the request is an agent's.
    End {
        request: Box<Request>,
        status: Status,
        retention_days: Option<u32>,
    },
    Name(Naming),
    Stopped(String),
    Session(String, Kept),
    Flush(SyncSender<()>),
}
