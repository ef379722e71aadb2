//! Running totals for the budgets that cover several agents.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

use crate::base::{lru, offload};
use crate::ledger::{Ledger, Span, Spent};

/// How soon what another proxy of this home has spent counts here.
const REFRESH: Duration = Duration::from_secs(2);

/// A total is read from the ledger when a budget first asks for it, and added to from then on.
pub struct Meters {
    ledger: Arc<Ledger>,
    totals: Mutex<LruCache<Span, (Spent, Instant)>>,
}

impl Meters {
    pub fn new(ledger: Arc<Ledger>) -> Self {
        Self {
            ledger,
            totals: lru(4096),
        }
    }

    pub fn spent(&self, span: &Span) -> Spent {
        let known = self.totals.lock().get(span).copied();
        match known {
            Some((spent, read_at))
                if read_at.elapsed() < REFRESH || !matches!(span, Span::Day(_)) =>
            {
                return spent;
            }
            Some(_) => {}
            None => offload(true, || self.ledger.flush()),
        }
        let recorded = self.ledger.recall_spent(span);
        let mut totals = self.totals.lock();
        let (own, read_at) = totals.get_or_insert_mut(span.clone(), || (recorded, Instant::now()));
        *own = Spent {
            tokens: own.tokens.max(recorded.tokens),
            usd: own.usd.max(recorded.usd),
            requests: own.requests.max(recorded.requests),
        };
        *read_at = Instant::now();
        *own
    }

    pub fn add(&self, spans: &[Span], more: Spent) {
        let mut totals = self.totals.lock();
        for span in spans {
            if let Some((spent, _)) = totals.peek_mut(span) {
                spent.add(more);
            }
        }
    }
}
