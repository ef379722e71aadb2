//! Running totals for the budgets that cover several agents.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

use crate::base::{lru, offload};
use crate::ledger::{Ledger, News, Span, Spent};

/// How soon what another proxy of this home has spent counts here.
const REFRESH: Duration = Duration::from_secs(2);
const MAX_TOTALS: usize = 65_536;

/// A total is read from the ledger when a budget first asks for it, and added to from then on.
pub struct Meters {
    ledger: Arc<Ledger>,
    totals: Mutex<LruCache<Span, (Spent, Instant)>>,
}

impl Meters {
    pub fn new(ledger: Arc<Ledger>) -> Self {
        Self {
            ledger,
            totals: lru(MAX_TOTALS),
        }
    }

    pub fn spent(&self, span: &Span) -> Spent {
        let is_period = matches!(span, Span::Day(_) | Span::Member { .. });
        let is_shared = self.ledger.is_shared();
        let known = self.totals.lock().get(span).copied();
        let recorded = match known {
            Some((spent, read_at)) if is_shared || !is_period || read_at.elapsed() < REFRESH => {
                return spent;
            }
            // The news has told of every period in which something was spent.
            None if is_shared && is_period => Spent::default(),
            None if !is_shared => {
                offload(true, || self.ledger.flush());
                self.ledger.recall_spent(span)
            }
            _ => self.ledger.recall_spent(span),
        };
        self.raise(span.clone(), recorded)
    }

    /// The ledger lacks what this process has not yet written, so a total never falls.
    fn raise(&self, span: Span, recorded: Spent) -> Spent {
        let mut totals = self.totals.lock();
        let (own, read_at) = totals.get_or_insert_mut(span, || (recorded, Instant::now()));
        own.raise_to(recorded);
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

    /// Counts what other replicas have spent.
    pub fn follow(&self, news: &News) {
        for (span, spent) in &news.periods {
            self.raise(span.clone(), *spent);
        }
        let mut runs = Vec::new();
        for (span, (own, _)) in self.totals.lock().iter_mut() {
            match span {
                Span::Session(id) => {
                    own.raise_to(news.sessions.get(id).copied().unwrap_or_default())
                }
                Span::Run { id, .. } if news.runs.contains(id) => runs.push(span.clone()),
                _ => {}
            }
        }
        for run in runs {
            let recorded = self.ledger.recall_spent(&run);
            self.raise(run, recorded);
        }
    }
}
