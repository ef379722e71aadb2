//! The way into the ledger: a queue for writes, and a connection for each read.

use std::path::PathBuf;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::watch;

use super::database::open;
use super::leases::close_orphans;
use super::messages::{Message, QUEUE_CAPACITY};
use super::trouble::Trouble;
use super::write::{self, Shared};
use crate::base::{Error, Result, offload};

/// One home's ledger. Its writer thread starts with the first record.
pub struct Ledger {
    shared: Arc<Shared>,
    /// For the small reads that requests wait on.
    reader: Mutex<Option<Connection>>,
    writer: OnceLock<(SyncSender<Message>, std::thread::Thread)>,
}

impl Ledger {
    pub fn new(path: PathBuf) -> Self {
        let shared = Shared {
            trouble: Trouble::beside(&path),
            changes: watch::Sender::new(()),
            path,
        };
        Self {
            shared: Arc::new(shared),
            reader: Mutex::default(),
            writer: OnceLock::new(),
        }
    }

    /// False when the queue is full and the message was dropped.
    pub fn send(&self, message: Message) -> bool {
        let (queue, _) = self.writer.get_or_init(|| {
            let (queue, messages) = sync_channel(QUEUE_CAPACITY);
            let shared = self.shared.clone();
            (
                queue,
                std::thread::spawn(move || write::run(shared, &messages))
                    .thread()
                    .clone(),
            )
        });
        let sent = queue.try_send(message).is_ok();
        if !sent {
            self.shared
                .trouble
                .note("records were dropped, because the disk could not keep up".to_owned());
        }
        sent
    }

    /// Waits until what this process has sent is in the database.
    pub fn flush(&self) {
        let Some((queue, writer)) = self.writer.get() else {
            return;
        };
        let (done, wait) = sync_channel(1);
        writer.unpark();
        if queue.send(Message::Flush(done)).is_ok() {
            writer.unpark();
            let _ = wait.recv_timeout(Duration::from_secs(10));
        }
    }

    /// How records were last lost, by this process or a recent one.
    pub fn trouble(&self) -> Option<String> {
        self.shared.trouble.describe()
    }

    /// Changes whenever any process has written.
    pub fn stamp(&self) -> crate::home::learned::Stamp {
        crate::home::learned::stamp(&self.shared.path.with_extension("sqlite-wal"))
            .filter(|(length, _)| *length > 0)
    }

    /// Wakes after each write.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.shared.changes.subscribe()
    }

    /// Looks up something that another process wrote, so no write of this one's is waited for.
    pub(super) fn recall<T>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<Option<T>>,
    ) -> Option<T> {
        offload(true, || {
            let mut reader = self.reader.lock();
            if reader.is_none() && self.shared.path.exists() {
                *reader = open(&self.shared.path).ok();
                let _ = close_orphans(reader.as_mut()?, &self.shared.path);
            }
            query(reader.as_ref()?)
                .inspect_err(|_| *reader = None)
                .ok()?
        })
    }

    /// Writes at once, all or nothing, and fails if that is not possible.
    pub(super) fn change(
        &self,
        write: impl FnOnce(&rusqlite::Transaction<'_>) -> rusqlite::Result<()>,
    ) -> Result<()> {
        self.flush();
        let path = &self.shared.path;
        let written = open(path).and_then(|mut database| {
            let transaction =
                database.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
            write(&transaction)?;
            Ok(transaction.commit()?)
        });
        self.shared.changes.send_replace(());
        written.map_err(|error| {
            Error::Failed(format!("{} could not be written: {error}", path.display()))
        })
    }

    /// Runs a query, or gives the default when nothing was ever recorded.
    pub(super) fn read<T: Default>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        self.flush();
        let path = &self.shared.path;
        if !path.exists() {
            return Ok(T::default());
        }
        let read = open(path).and_then(|mut database| {
            // A ledger that cannot be written can still be read.
            if let Err(error) = close_orphans(&mut database, path) {
                tracing::debug!("interrupted requests were not closed: {error}");
            }
            Ok(query(&database)?)
        });
        read.map_err(|error| Error::Failed(format!("{} cannot be read: {error}", path.display())))
    }
}
