//! Turns a batch of messages into statements.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use super::entry::Entry;
use super::message::Message;
use crate::base::now_ms;
use crate::ledger::records::{Introduction, Naming, Request};
use crate::ledger::sql::{Database, Result};
use crate::ledger::tables::prune::prune;
use crate::ledger::tables::{
    agents, events, leases, orders, requests, sessions, steps, tasks, totals,
};

const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);
const MAX_EARLY_NAMES: usize = 256;

/// What the writer remembers from one batch to the next.
pub struct BatchWriter {
    pub lease: String,
    /// The running requests that have a row, by their ids.
    pub running: HashSet<String>,
    /// The finished requests whose end was lost, and whose rows still say that they are running.
    unclosed: Vec<String>,
    pruned: Option<Instant>,
    /// Names that arrived before their child's first request.
    early_names: VecDeque<Naming>,
    /// The records are those of a process that has ended, and other processes may have gone on since.
    is_replay: bool,
}

fn messages(batch: &[Entry]) -> impl Iterator<Item = &Message> {
    batch.iter().map(|entry| &*entry.message)
}

/// The ids of the requests that end in a batch.
fn ended(batch: &[Entry]) -> impl Iterator<Item = &str> {
    messages(batch)
        .filter(|message| matches!(message, Message::End { .. }))
        .filter_map(Message::request_id)
}

impl BatchWriter {
    pub fn new(lease: String) -> Self {
        Self {
            lease,
            running: HashSet::new(),
            unclosed: Vec::new(),
            pruned: None,
            early_names: VecDeque::new(),
            is_replay: false,
        }
    }

    pub fn replaying(lease: String) -> Self {
        Self {
            is_replay: true,
            // Pruning is left to the writers that are alive, whose settings are current.
            pruned: Some(Instant::now()),
            ..Self::new(lease)
        }
    }

    /// Writes a batch inside the transaction that the caller holds.
    pub fn write(&mut self, database: &Database, batch: &[Entry]) -> Result<()> {
        if self.is_replay {
            self.running = leases::running_ids(database, &self.lease)?;
        }
        // Most requests begin and end within one batch, and only their last state is written.
        let ids = messages(batch).map(Message::request_id).enumerate();
        let last: HashMap<_, _> = ids.map(|(index, id)| (id, index)).collect();
        for (index, message) in messages(batch).enumerate() {
            let is_last = last[&message.request_id()] == index;
            // A late record adds to an agent's totals and steps, but does not say where it stands.
            let is_current = match message.request() {
                Some(request) if self.is_replay => !agents::has_moved_on(database, request)?,
                _ => true,
            };
            if is_last
                && is_current
                && let Some(request) = message.request()
            {
                agents::note_served(database, request)?;
            }
            match message {
                Message::Begin(request, introduction) => {
                    if is_current {
                        self.note_agent(database, request, introduction)?;
                    }
                    if is_last {
                        self.save(database, request, Some(&self.lease))?;
                    }
                }
                Message::Progress(request) if is_last => {
                    self.save(database, request, Some(&self.lease))?
                }
                Message::End {
                    request,
                    status,
                    is_stopped_by_order,
                    work,
                    retention_days,
                } => {
                    self.save(database, request, None)?;
                    totals::add(database, request, is_current.then_some(*status))?;
                    steps::save_calls(database, request, work)?;
                    if let Some(task) = &work.task {
                        tasks::save(database, request, task)?;
                    }
                    if is_current {
                        steps::save_activity(database, request, work)?;
                    }
                    if *is_stopped_by_order {
                        orders::hold_stopped(database, request)?;
                    }
                    self.prune_if_due(database, *retention_days)?;
                }
                Message::Name(naming) => {
                    if !agents::name(database, naming)? {
                        self.early_names.truncate(MAX_EARLY_NAMES - 1);
                        self.early_names.push_front(naming.clone());
                    }
                }
                Message::Finished {
                    thread,
                    steps,
                    at_ms,
                } => {
                    for finished in steps {
                        steps::save_finished(database, thread, finished, *at_ms)?;
                    }
                }
                Message::Check { thread, report } => tasks::save_check(database, thread, report)?,
                Message::Waiting { thread, reason } if !self.is_replay => {
                    agents::note_wait(database, thread, reason.as_deref())?
                }
                Message::Warning(warning) => steps::save_warning(database, warning)?,
                Message::Interrupted {
                    parent,
                    target,
                    target_as_id,
                } => agents::cancel(database, parent, target, target_as_id)?,
                Message::Delivered { thread, note } => orders::save_note(database, thread, note)?,
                Message::SessionRun { session, run } => {
                    sessions::save_run(database, session, run.as_deref())?
                }
                Message::Event {
                    kind,
                    subject,
                    writer,
                    json,
                } => events::append(database, kind, subject, *writer, json)?,
                Message::Progress(_) | Message::Waiting { .. } => {}
            }
        }
        Ok(())
    }

    pub fn has_unclosed(&self) -> bool {
        !self.unclosed.is_empty()
    }

    /// Closes the rows of requests whose end was lost. A row that stayed running would hold back
    /// every poller of the log.
    pub fn close_unrecorded(&self, database: &Database) -> Result<()> {
        self.unclosed
            .iter()
            .try_for_each(|id| leases::close_unrecorded(database, id))
    }

    /// Takes note of a transaction that has committed. Until then its rows may not exist.
    pub fn note_written(&mut self, batch: &[Entry]) {
        self.unclosed.clear();
        self.running.extend(
            messages(batch)
                .filter_map(Message::request_id)
                .map(str::to_owned),
        );
        for id in ended(batch) {
            self.running.remove(id);
        }
    }

    /// Takes note of a batch that will never be written.
    pub fn note_lost(&mut self, batch: &[Entry]) {
        self.unclosed
            .extend(ended(batch).filter_map(|id| self.running.take(id)));
    }

    fn save(&self, database: &Database, request: &Request, lease: Option<&str>) -> Result<()> {
        if request
            .request_id
            .as_ref()
            .is_some_and(|id| self.running.contains(id))
        {
            requests::update(database, request, lease)
        } else {
            requests::insert(database, request, lease)
        }
    }

    fn note_agent(
        &mut self,
        database: &Database,
        request: &Request,
        introduction: &Introduction,
    ) -> Result<()> {
        if !request.is_agent {
            return Ok(());
        }
        agents::begin(database, request, introduction)?;
        let early = self
            .early_names
            .iter()
            .position(|naming| Some(&naming.thread) == request.thread_id.as_ref());
        if let Some(naming) = early.and_then(|index| self.early_names.remove(index)) {
            agents::name(database, &naming)?;
        }
        Ok(())
    }

    fn prune_if_due(&mut self, database: &Database, retention_days: Option<u32>) -> Result<()> {
        let since = self.pruned.map(|at| at.elapsed());
        if since.is_some_and(|since| since < PRUNE_INTERVAL) {
            return Ok(());
        }
        self.pruned = Some(Instant::now());
        prune(
            database,
            retention_days,
            now_ms(),
            since.unwrap_or_default(),
        )
    }
}
