//! What all requests share.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lru::LruCache;
use ocx_agent::rules::conflicts;
use ocx_agent::{Agent, AgentEvent, CheckEvent, Effects, Session, Warning};
use ocx_wire::media_cache::MediaCache;
use ocx_workspace::Snapshots;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::caches::{Description, Recoveries, ToolLists};
use super::capture::Capture;
use crate::agents::{Handle, Meters, OrderCache, States};
use crate::base::{lru, now_ms, offload};
use crate::home::Home;
use crate::home::runs::{self, RunSettings};
use crate::ledger::{Ledger, Member, Message, Poller};
use crate::providers::Providers;
use crate::telemetry::{Metrics, Traces};

const SNAPSHOT_SLOTS: usize = 16;
const POLL_INTERVAL: Duration = Duration::from_millis(400);
/// After this long, an order holds on every replica that is well.
pub const ORDER_DELAY: Duration = Duration::from_millis(600);

/// Serves model requests. It reads the config and never changes it.
pub struct Gateway {
    pub metrics: Metrics,
    /// Set when a shutdown has waited long enough. Open streams then end with a failure that Codex
    /// retries.
    pub closing: AtomicBool,
    pub capture: Capture,
    pub(crate) snapshots: Arc<Snapshots>,
    /// Bounds the threads that scan projects or wait for one.
    pub(super) snapshot_slots: Semaphore,
    pub(super) home: Arc<Home>,
    pub(super) providers: Arc<Providers>,
    pub(super) ledger: Arc<Ledger>,
    pub(super) agents: States<Agent>,
    pub(super) sessions: States<Session>,
    pub(super) orders: OrderCache,
    pub(super) meters: Meters,
    pub(super) runs: Mutex<LruCache<String, Arc<RunSettings>>>,
    /// By the folder that a client named, with when it was looked up.
    pub(super) places: Mutex<LruCache<String, (std::time::Instant, Arc<ocx_workspace::Place>)>>,
    /// How many threads each round-robin combo has placed.
    pub(super) combo_turns: Mutex<LruCache<String, u64>>,
    pub(super) tool_lists: ToolLists,
    pub(super) recoveries: Recoveries,
    pub(super) media: MediaCache,
    /// By a digest of the image. A thread's history holds its own descriptions too.
    pub(super) descriptions: Mutex<LruCache<String, Description>>,
    traces: OnceLock<Option<Traces>>,
}

impl Gateway {
    pub(crate) fn new(home: Arc<Home>, providers: Arc<Providers>, ledger: Arc<Ledger>) -> Self {
        Self {
            metrics: Metrics::default(),
            closing: AtomicBool::new(false),
            capture: Capture::new(home.paths.clone()),
            snapshots: Arc::new(Snapshots::new(
                home.paths.snapshots(),
                vec![home.paths.home.clone(), home.codex.0.clone()],
            )),
            snapshot_slots: Semaphore::new(SNAPSHOT_SLOTS),
            agents: States::new(ledger.clone()),
            sessions: States::new(ledger.clone()),
            orders: OrderCache::new(home.paths.orders_mark(), ledger.clone()),
            meters: Meters::new(ledger.clone()),
            runs: lru(4096),
            places: lru(256),
            combo_turns: lru(256),
            tool_lists: ToolLists::default(),
            recoveries: Recoveries::default(),
            media: MediaCache::default(),
            descriptions: lru(512),
            traces: OnceLock::new(),
            home,
            providers,
            ledger,
        }
    }

    /// Starts what only a process that serves has: the export of traces, and polling PostgreSQL.
    pub fn start_serving(self: &Arc<Self>) {
        self.traces
            .get_or_init(|| Traces::from_env(self.home.clone()));
        offload(true, || self.ledger.recover());
        if !self.ledger.is_shared() {
            return;
        }
        // The first poll is waited for, so that the first request finds the orders and a connection.
        let mut poller = self.ledger.poller();
        offload(true, || self.poll(&mut poller));
        let gateway = self.clone();
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(POLL_INTERVAL);
                gateway.poll(&mut poller);
            }
        });
    }

    fn poll(&self, poller: &mut Poller) {
        let Some(changes) = poller.poll() else { return };
        // Spending comes first, so that no member is let in before theirs is known.
        for (scope, spent) in &changes.totals {
            self.meters.raise(scope, *spent);
        }
        if let Some(orders) = changes.orders {
            self.orders.replace(orders);
        }
    }

    /// Records an event of the agent `thread`, and tells the ledger how its check stands.
    pub(super) fn record_event(&self, thread: &str, agent: &Handle<Agent>, event: AgentEvent) {
        let is_check = matches!(event, AgentEvent::Check { .. });
        let names_files = matches!(
            event,
            AgentEvent::Noted { .. }
                | AgentEvent::Check {
                    event: CheckEvent::TestsChanged { .. }
                }
        );
        if names_files && !self.home.state().config().records_text() {
            agent.record_in_memory(event);
        } else if agent.record(event)
            && is_check
            && let Some(report) = agent.get().check().report().cloned()
        {
            let thread = thread.to_owned();
            self.ledger.send(Message::Check { thread, report });
        }
    }

    /// Records the events and the warnings of the rules.
    pub(super) fn record_effects(
        &self,
        effects: Effects,
        thread: &str,
        agent: &Handle<Agent>,
        session: &Handle<Session>,
    ) {
        for event in effects.events {
            self.record_event(thread, agent, event);
        }
        for event in effects.session_events {
            session.record(event);
        }
        effects
            .warnings
            .into_iter()
            .for_each(|warning| self.warn(warning));
    }

    /// Records that the agent `thread` changed `paths`, and warns if another did so meanwhile.
    pub(super) fn record_changes(
        &self,
        paths: &[String],
        thread: &str,
        agent: &Handle<Agent>,
        session: &Handle<Session>,
    ) {
        for path in paths {
            session.record(conflicts::change(thread, path, now_ms()));
        }
        let state = self.home.state();
        let effects = conflicts::check(
            &conflicts::Writer {
                thread,
                agent: &agent.get(),
                session: &session.get(),
                peers: &self.agents,
                config: state.config(),
            },
            paths,
        );
        self.record_effects(effects, thread, agent, session);
    }

    /// A file on this machine that the agent's client holds locked. Codex does not say when it exits,
    /// but it lets go of its locks, and so does the launcher.
    pub(super) fn witness(&self, thread: &str, run: Option<&str>) -> Option<String> {
        let own = ocx_codex::threads::writer_lock(&self.home.codex, thread);
        let launchers = run.map(|id| runs::lock_path(&self.home.paths, id));
        let mut locks = own.into_iter().chain(launchers);
        let held = locks.find(|path| ocx_codex::files::is_locked(path))?;
        Some(held.to_string_lossy().into_owned())
    }

    /// Records a warning, unless its agent has had it.
    pub(super) fn warn(&self, warning: Warning) {
        let (agent, _) = self.agents.open(Some(&warning.thread));
        if agent.record(AgentEvent::Warned { key: warning.key }) {
            tracing::info!(
                thread = warning.thread,
                kind = warning.kind.as_str(),
                "an agent has a warning; see `ocx agent tree`"
            );
            self.ledger.send(Message::Warning(warning));
        }
    }

    /// For a caller that gave up before the gateway's own limit.
    pub(crate) fn note_hang(&self, provider: &str, message: &str) {
        self.providers
            .health
            .failed(provider, ocx_wire::failure::Kind::Stall, message);
    }

    /// Drops what has outlived its use. The proxy calls this now and then.
    pub fn expire_idle(&self) {
        self.recoveries.expire(usize::MAX);
        self.snapshots.expire_idle();
        if self.snapshots.needs_pruning() {
            let snapshots = self.snapshots.clone();
            std::thread::spawn(move || {
                if let Err(error) = snapshots.prune() {
                    tracing::warn!("old snapshots were not removed: {error}");
                }
            });
        }
        self.traces().inspect(|traces| traces.expire_idle());
    }

    /// Writes out what is left, before the process ends.
    pub fn close(&self) {
        self.ledger.close();
        self.traces().inspect(|traces| traces.close());
    }

    pub(super) fn traces(&self) -> Option<&Traces> {
        self.traces.get()?.as_ref()
    }

    /// The member whose token has this hash now.
    pub fn member(&self, token_hash: &str) -> Option<Arc<Member>> {
        self.orders.current().members.get(token_hash).cloned()
    }

    pub fn knows_members(&self) -> bool {
        self.orders.are_known()
    }
}
