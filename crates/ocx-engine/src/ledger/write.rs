//! The ledger's one writer thread.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use ocx_codex::files;
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior, params};
use rusqlite_migration::{M, Migrations};

use super::{Introduction, Message, QUEUE_CAPACITY, Request, Shared, Status, Tokens};
use crate::agents::Naming;
use crate::now_ms;

const MIGRATIONS: &[M<'static>] = &[M::up(include_str!("001-tables.sql"))];
const DEFAULT_RETENTION_DAYS: u32 = 90;
const MAX_REQUESTS: i64 = 2_000_000;
const USAGE_RETENTION_DAYS: i64 = 1096;
const DAY_MS: i64 = 86_400_000;
/// The pause after a write, which turns a burst of requests into one transaction.
const BATCH_PAUSE: Duration = Duration::from_millis(200);
const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);

pub(super) fn open(path: &Path) -> Result<Connection, rusqlite_migration::Error> {
    // SQLite gives its side files the permissions of this one. Closing any handle would drop this process's locks.
    if !path.exists() {
        drop(files::open_private(path));
    }
    let mut database = Connection::open(path)?;
    database.busy_timeout(Duration::from_secs(5))?;
    database.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -1024;")?;
    let migrations = Migrations::from_slice(MIGRATIONS);
    // Another process may win the race to migrate a new file.
    migrations.to_latest(&mut database).or_else(|_| migrations.to_latest(&mut database))?;
    Ok(database)
}

pub fn day_of(ms: i64) -> String {
    jiff::Timestamp::from_millisecond(ms)
        .map(|at| jiff::tz::TimeZone::system().to_datetime(at))
        .unwrap_or_default()
        .date()
        .to_string()
}

#[derive(Default)]
struct Writer {
    database: Option<Connection>,
    pruned: Option<Instant>,
    /// Names that arrived before their child's first request.
    early_names: VecDeque<Naming>,
}

pub(super) fn run(shared: &Shared, messages: &Receiver<Message>) {
    let mut writer = Writer::default();
    while let Ok(first) = messages.recv() {
        let batch: Vec<_> = std::iter::once(first).chain(messages.try_iter().take(QUEUE_CAPACITY)).collect();
        let mut outcome = writer.write(&shared.path, &batch);
        if outcome.as_ref().is_err_and(is_damage) {
            writer.database = None;
            report(shared, set_aside(&shared.path));
            outcome = writer.write(&shared.path, &batch);
        }
        if let Err(error) = outcome {
            writer.database = None;
            report(shared, format!("{} could not be written, and records were lost: {error}", shared.path.display()));
        }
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

fn report(shared: &Shared, trouble: String) {
    if shared.trouble.lock().replace(trouble.clone()).as_ref() != Some(&trouble) {
        tracing::error!("{trouble}");
    }
}

fn is_damage(error: &rusqlite_migration::Error) -> bool {
    let rusqlite_migration::Error::RusqliteError { err, .. } = error else { return false };
    matches!(err.sqlite_error_code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt))
}

fn set_aside(path: &Path) -> String {
    let kept = path.with_extension(format!("damaged-{}", now_ms()));
    for suffix in ["", "-wal", "-shm"] {
        let with_suffix = |path: &Path| format!("{}{suffix}", path.display());
        let _ = std::fs::rename(with_suffix(path), with_suffix(&kept));
    }
    format!("the ledger was damaged; it is kept as {}, and a new one was begun", kept.display())
}

impl Writer {
    fn write(&mut self, path: &Path, batch: &[Message]) -> Result<(), rusqlite_migration::Error> {
        let database = match &mut self.database {
            Some(database) => database,
            closed => closed.insert(open(path)?),
        };
        let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for message in batch {
            match message {
                Message::Begin(request, introduction) => {
                    begin(&transaction, request, introduction)?;
                    let early =
                        self.early_names.iter().position(|naming| Some(&naming.thread) == request.thread_id.as_ref());
                    early
                        .and_then(|index| self.early_names.remove(index))
                        .map(|naming| name(&transaction, &naming))
                        .transpose()?;
                }
                Message::End { request, status, retention_days } => {
                    end(&transaction, request, *status)?;
                    if self.pruned.is_none_or(|at| at.elapsed() > PRUNE_INTERVAL) {
                        self.pruned = Some(Instant::now());
                        prune(&transaction, retention_days.unwrap_or(DEFAULT_RETENTION_DAYS))?;
                    }
                }
                Message::Name(naming) => {
                    if name(&transaction, naming)? == 0 {
                        self.early_names.truncate(255);
                        self.early_names.push_front(naming.clone());
                    }
                }
                Message::Stopped(thread) => {
                    transaction.execute("UPDATE agents SET status = 'stopped' WHERE thread = ?", [thread])?;
                }
                Message::Flush(_) => {}
            }
        }
        Ok(transaction.commit()?)
    }
}

fn name(transaction: &Transaction<'_>, naming: &Naming) -> rusqlite::Result<usize> {
    let update = "UPDATE agents SET name = coalesce(name, ?2), role = coalesce(?3, role) WHERE thread = ?1";
    transaction.execute(update, params![naming.thread, naming.nickname, naming.role])
}

fn begin(transaction: &Transaction<'_>, request: &Request, introduction: &Introduction) -> rusqlite::Result<usize> {
    let mut upsert = transaction.prepare_cached(
        "INSERT INTO agents (thread, session, parent, name, role, task, status, requested_model, served_model, reason,
                             effort, started_ms, updated_ms)
         VALUES (?1, coalesce(?2, ?1), ?3, ?4, ?5, ?6, 'active', ?7, ?8, ?9, ?10, ?11, ?11)
         ON CONFLICT DO UPDATE SET
             status = 'active', updated_ms = ?11, requested_model = ?7, name = coalesce(name, ?4),
             task = coalesce(task, ?6), role = iif(?5 = 'default', role, ?5), served_model = coalesce(?8, served_model),
             reason = iif(?8 IS NULL, reason, ?9), effort = iif(?8 IS NULL, effort, ?10)",
    )?;
    let Request {
        thread_id, session_id, parent_id, role, requested_model, served_model, reason, served_effort, ..
    } = request;
    upsert.execute(params![
        thread_id,
        session_id,
        parent_id,
        introduction.name,
        role,
        introduction.task,
        requested_model,
        served_model,
        reason,
        served_effort,
        request.started_ms,
    ])
}

fn end(transaction: &Transaction<'_>, request: &Request, status: Option<Status>) -> rusqlite::Result<()> {
    let Tokens {
        input_tokens: input,
        cached_tokens: cached,
        cache_write_tokens: written,
        output_tokens: output,
        reasoning_tokens: reasoning,
    } = request.usage;
    let (cost, attempts) = (request.cost_usd, serde_json::to_string(&request.attempts).unwrap_or_default());
    let unpriced = cost.is_none() && request.served_model.is_some();
    transaction
        .prepare_cached("INSERT INTO requests VALUES (NULL, ?,?,?,?,?,?, ?,?,?,?,?,?, ?,?,?,?, ?,?,?,?,?, ?,?,?)")?
        .execute(params![
            request.started_ms,
            request.session_id,
            request.thread_id,
            request.parent_id,
            request.kind,
            request.role,
            request.requested_model,
            request.served_model,
            request.provider,
            request.requested_effort,
            request.served_effort,
            request.reason,
            request.outcome,
            request.error,
            request.first_content_ms,
            request.duration_ms,
            input,
            cached,
            written,
            output,
            reasoning,
            request.estimated,
            cost,
            attempts,
        ])?;
    // An unknown cost stays null, and never counts as zero.
    const ADD: &str = "requests = requests + 1, input = input + ?1, cached = cached + ?2, cache_write = cache_write + ?3,
        output = output + ?4, reasoning = reasoning + ?5, cost = coalesce(cost + ?6, cost, ?6), unpriced = unpriced + ?7";
    if let Some(status) = status {
        let update = format!(
            "UPDATE agents SET {ADD}, status = ?8, updated_ms = ?9, reason = coalesce(?10, reason) WHERE thread = ?11"
        );
        let unserved = request.error.as_ref().filter(|_| request.served_model.is_none());
        transaction.prepare_cached(&update)?.execute(params![
            input,
            cached,
            written,
            output,
            reasoning,
            cost,
            unpriced,
            status.as_str(),
            request.started_ms + request.duration_ms,
            unserved,
            request.thread_id,
        ])?;
    }
    if let Some(model) = &request.served_model {
        let upsert = format!(
            "INSERT INTO usage VALUES (?8, ?9, ?10, ?11, 1, ?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE SET {ADD}"
        );
        transaction.prepare_cached(&upsert)?.execute(params![
            input,
            cached,
            written,
            output,
            reasoning,
            cost,
            unpriced,
            day_of(request.started_ms),
            request.provider,
            model,
            request.role,
        ])?;
    }
    Ok(())
}

fn prune(transaction: &Transaction<'_>, retention_days: u32) -> rusqlite::Result<()> {
    let cutoff = now_ms() - i64::from(retention_days) * DAY_MS;
    // Ids rise with time, so the first row to keep is found without reading the rest.
    let old = "DELETE FROM requests WHERE id < max(
        (SELECT id FROM requests WHERE started_ms >= ?1 ORDER BY id LIMIT 1), (SELECT max(id) FROM requests) - ?2 + 1)";
    transaction.execute(old, [cutoff, MAX_REQUESTS])?;
    transaction.execute(
        "DELETE FROM agents WHERE updated_ms < (SELECT min(?1, started_ms) FROM requests ORDER BY id LIMIT 1)",
        [cutoff],
    )?;
    transaction.execute("DELETE FROM usage WHERE day < ?", [day_of(now_ms() - USAGE_RETENTION_DAYS * DAY_MS)]).map(drop)
}
