//! The running totals that budgets are held against.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use ocx_agent::rules::budget::{Scope, Spent, Totals};
use parking_lot::Mutex;

use crate::base::{lru, offload};
use crate::ledger::{Ledger, Unreadable};

/// How soon what another proxy has written to the same SQLite file counts here.
const REFRESH: Duration = Duration::from_secs(2);
const MAX_TOTALS: usize = 32_768;

/// Every billed round is added here at once, budget or not. A total that has a budget is also
/// read from the ledger, for what was spent before this process or beside it.
pub struct Meters {
    ledger: Arc<Ledger>,
    meters: Mutex<LruCache<Scope, Meter>>,
    repriced_ms: Mutex<Option<i64>>,
}

#[derive(Clone, Copy, Default)]
struct Meter {
    spent: Spent,
    read_at: Option<Instant>,
}

impl Meters {
    pub fn new(ledger: Arc<Ledger>) -> Self {
        Self {
            ledger,
            meters: lru(MAX_TOTALS),
            repriced_ms: Mutex::default(),
        }
    }

    pub fn add(&self, scopes: &[Scope], more: Spent) {
        let mut meters = self.meters.lock();
        for scope in scopes {
            let spent = &mut meters.get_or_insert_mut_ref(scope, Meter::default).spent;
            spent.tokens += more.tokens;
            spent.usd += more.usd;
            spent.requests += more.requests;
        }
    }

    /// Has every total read anew if past costs were corrected since the last call, as they may have fallen.
    pub fn follow_repricing(&self, repriced_ms: Option<i64>) {
        if std::mem::replace(&mut *self.repriced_ms.lock(), repriced_ms) != repriced_ms {
            self.meters
                .lock()
                .iter_mut()
                .for_each(|(_, meter)| *meter = Meter::default());
        }
    }

    /// Brings a total up to date. Fails only if the ledger has never been read for it.
    pub fn refresh(&self, scope: &Scope) -> Result<(), Unreadable> {
        let known = self.meters.lock().get(scope).copied();
        let read_at = known.and_then(|meter| meter.read_at);
        if !self.ledger.is_shared() && read_at.is_some_and(|at| at.elapsed() < REFRESH) {
            return Ok(());
        }
        if known.is_some() && read_at.is_none() {
            offload(true, || self.ledger.flush());
        }
        match self.ledger.total(scope) {
            Ok(recorded) => self.raise(scope, recorded),
            Err(error) if read_at.is_none() => return Err(error),
            Err(_) => {}
        }
        Ok(())
    }

    /// Takes a total that the ledger gave. The ledger lacks what this process has yet to write,
    /// so a total never falls.
    pub fn raise(&self, scope: &Scope, recorded: Spent) {
        let mut meters = self.meters.lock();
        let Meter { spent, read_at } = meters.get_or_insert_mut_ref(scope, Meter::default);
        spent.tokens = spent.tokens.max(recorded.tokens);
        spent.usd = spent.usd.max(recorded.usd);
        spent.requests = spent.requests.max(recorded.requests);
        *read_at = Some(Instant::now());
    }
}

impl Totals for Meters {
    fn spent(&self, scope: &Scope) -> Spent {
        let known = self.meters.lock().get(scope).copied();
        known.unwrap_or_default().spent
    }
}
