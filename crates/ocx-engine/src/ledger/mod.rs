//! The account of every request and agent, in SQLite. A turn never waits for it and never fails with it.

mod read;
mod records;
mod tree;
mod write;

use std::path::PathBuf;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

pub use self::read::{Grouping, RequestFilter, UsageQuery, UsageRow};
pub use self::records::{AttemptRecord, Request, Status, Tokens};
pub use self::tree::{Agent, Session, Totals};
pub use self::write::day_of;
use crate::agents::Naming;

const QUEUE_CAPACITY: usize = 8192;

/// What only an agent's first request tells.
#[derive(Clone, Default)]
pub struct Introduction {
    pub name: Option<String>,
    pub task: Option<String>,
}

pub enum Message {
    /// An agent is at work on this request.
    Begin(Box<Request>, Introduction),
    /// `status` is the agent's, when the request is an agent's.
    End {
        request: Box<Request>,
        status: Option<Status>,
        retention_days: Option<u32>,
    },
    Name(Naming),
    Stopped(String),
    Flush(SyncSender<()>),
}

struct Shared {
    path: PathBuf,
    trouble: Mutex<Option<String>>,
    changes: watch::Sender<()>,
}

pub struct Ledger {
    shared: Arc<Shared>,
    writer: OnceLock<(SyncSender<Message>, std::thread::Thread)>,
}

impl Ledger {
    pub fn new(path: PathBuf) -> Self {
        Self {
            shared: Arc::new(Shared { path, trouble: Mutex::default(), changes: watch::Sender::new(()) }),
            writer: OnceLock::new(),
        }
    }

    /// False when the queue is full and the message was dropped.
    pub fn send(&self, message: Message) -> bool {
        let (queue, _) = self.writer.get_or_init(|| {
            let ((queue, messages), shared) = (sync_channel(QUEUE_CAPACITY), self.shared.clone());
            (queue, std::thread::spawn(move || write::run(&shared, &messages)).thread().clone())
        });
        let sent = queue.try_send(message).is_ok();
        if !sent {
            *self.shared.trouble.lock() = Some("records were dropped, because the disk could not keep up".to_owned());
        }
        sent
    }

    /// Waits until what this process has sent is in the database.
    pub fn flush(&self) {
        let Some((queue, writer)) = self.writer.get() else { return };
        let (done, wait) = sync_channel(1);
        writer.unpark();
        if queue.send(Message::Flush(done)).is_ok() {
            writer.unpark();
            let _ = wait.recv_timeout(Duration::from_secs(10));
        }
    }

    /// The last thing that went wrong with writing.
    pub fn trouble(&self) -> Option<String> {
        self.shared.trouble.lock().clone()
    }

    /// Wakes after each write.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.shared.changes.subscribe()
    }
}
