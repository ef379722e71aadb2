//! The ledger's one writer thread.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use rusqlite::{Connection, Transaction, TransactionBehavior};
use tokio::sync::watch;

use super::database::{is_damage, open, set_aside};
use super::leases::{Lease, close_orphans};
use super::messages::{Introduction, Message, Naming, QUEUE_CAPACITY};
use super::prune::prune;
use super::records::Request;
use super::trouble::Trouble;
use super::{rows, steering, steps};
use crate::base::now_ms;

/// The pause after a write, which turns a burst of requests into one transaction.
const BATCH_PAUSE: Duration = Duration::from_millis(200);
const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);

/// What the writer shares with those who send to it.
pub struct Shared {
    pub path: PathBuf,
    pub trouble: Trouble,
    pub changes: watch::Sender<()>,
}

struct Writer {
    shared: Arc<Shared>,
    lease: Lease,
    pruned: Option<Instant>,
    /// The row of each running request, by its id.
    rows: HashMap<String, i64>,
    /// Names that arrived before their child's first request.
    early_names: VecDeque<Naming>,
}

pub fn run(shared: Arc<Shared>, messages: &Receiver<Message>) {
    let mut writer = Writer {
        lease: Lease::take(&shared.path),
        shared: shared.clone(),
        pruned: None,
        rows: HashMap::new(),
        early_names: VecDeque::new(),
    };
    let mut database = None;
    while let Ok(first) = messages.recv() {
        let batch: Vec<_> = std::iter::once(first)
            .chain(messages.try_iter().take(QUEUE_CAPACITY))
            .collect();
        let mut outcome = writer.write(&mut database, &batch);
        if outcome.as_ref().is_err_and(is_damage) {
            database = None;
            writer.rows.clear();
            shared.trouble.note(set_aside(&shared.path));
            outcome = writer.write(&mut database, &batch);
        }
        if let Err(error) = outcome {
            database = None;
            shared.trouble.note(format!(
                "{} could not be written, and records were lost: {error}",
                shared.path.display()
            ));
        }
        shared.trouble.persist();
        shared.changes.send_replace(());
        let mut awaited = false;
        for message in batch {
            if let Message::Flush(done) = message {
                awaited |= done.send(()).is_ok();
            }
        }
        if !awaited {
            std::thread::park_timeout(BATCH_PAUSE);
        }
    }
}

impl Writer {
    fn write(
        &mut self,
        database: &mut Option<Connection>,
        batch: &[Message],
    ) -> Result<(), rusqlite_migration::Error> {
        let database = match database {
            Some(database) => database,
            closed => {
                let database = closed.insert(open(&self.shared.path)?);
                close_orphans(database, &self.shared.path)?;
                database
            }
        };
        let ended: HashSet<_> = batch
            .iter()
            .filter_map(|message| match message {
                Message::End { request, .. } => request.request_id.as_deref(),
                _ => None,
            })
            .collect();
        // Rows count as made only once the transaction holds, since SQLite gives their ids out
        // again otherwise.
        let mut known_rows = self.rows.clone();
        self.rows.retain(|id, _| !ended.contains(id.as_str()));

        let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for message in batch {
            match message {
                Message::Progress(request, introduction) => {
                    self.note_agent(&transaction, request, introduction)?;
                    // Most requests begin and end within one batch, and are written once.
                    if let Some(id) = request
                        .request_id
                        .as_ref()
                        .filter(|id| !ended.contains(id.as_str()))
                    {
                        let row = rows::save(
                            &transaction,
                            known_rows.get(id).copied(),
                            request,
                            Some(&self.lease.name),
                        )?;
                        known_rows.insert(id.clone(), row);
                    }
                }
                Message::End {
                    request,
                    status,
                    work,
                    retention_days,
                } => {
                    let row = request
                        .request_id
                        .as_ref()
                        .and_then(|id| known_rows.remove(id));
                    rows::save(&transaction, row, request, None)?;
                    rows::add_to_totals(&transaction, request, *status)?;
                    steps::save_work(&transaction, request, work)?;
                    self.prune_if_due(&transaction, *retention_days)?;
                }
                Message::Name(naming) => {
                    if rows::name_agent(&transaction, naming)? == 0 {
                        self.early_names.truncate(255);
                        self.early_names.push_front(naming.clone());
                    }
                }
                Message::Finished {
                    thread,
                    steps,
                    at_ms,
                } => {
                    for finished in steps {
                        steps::save_finished(&transaction, thread, finished, *at_ms)?;
                    }
                }
                Message::Warning {
                    thread,
                    kind,
                    message,
                } => drop(steps::save_warning(&transaction, thread, *kind, message)?),
                Message::Interrupted { parent, target } => {
                    rows::cancel_agent(&transaction, parent, target)?;
                }
                Message::Delivered(note) => drop(steering::save_note(&transaction, note)?),
                Message::Session(id, kept) => drop(super::sessions::save(&transaction, id, kept)?),
                Message::Flush(_) => {}
            }
        }
        transaction.commit()?;
        self.rows = known_rows;
        Ok(())
    }

    fn note_agent(
        &mut self,
        transaction: &Transaction<'_>,
        request: &Request,
        introduction: &Introduction,
    ) -> rusqlite::Result<()> {
        if !request.is_agent {
            return Ok(());
        }
        rows::begin_agent(transaction, request, introduction)?;
        let early = self
            .early_names
            .iter()
            .position(|naming| Some(&naming.thread) == request.thread_id.as_ref());
        if let Some(naming) = early.and_then(|index| self.early_names.remove(index)) {
            rows::name_agent(transaction, &naming)?;
        }
        Ok(())
    }

    fn prune_if_due(
        &mut self,
        transaction: &Transaction<'_>,
        retention_days: Option<u32>,
    ) -> rusqlite::Result<()> {
        let since = self.pruned.map(|at| at.elapsed());
        if since.is_some_and(|since| since < PRUNE_INTERVAL) {
            return Ok(());
        }
        self.pruned = Some(Instant::now());
        prune(
            transaction,
            retention_days,
            now_ms(),
            since.unwrap_or_default(),
        )
    }
}
