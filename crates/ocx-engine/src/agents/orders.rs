//! Members, stops and notes, as this process last read them.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::home::learned::{Stamp, stamp};
use crate::ledger::{Ledger, Steering};

/// Reads a file again only when the mark beside it has been touched. What is in PostgreSQL is
/// brought here in the background.
pub struct Orders {
    mark: PathBuf,
    ledger: Arc<Ledger>,
    held: Mutex<Option<(Stamp, Arc<Steering>)>>,
}

impl Orders {
    pub fn new(mark: PathBuf, ledger: Arc<Ledger>) -> Self {
        Self {
            mark,
            ledger,
            held: Mutex::default(),
        }
    }

    pub fn current(&self) -> Arc<Steering> {
        let held = self.held.lock().clone();
        if self.ledger.is_shared() {
            return held.unwrap_or_default().1;
        }
        let now = stamp(&self.mark);
        if let Some((read_at, steering)) = &held
            && *read_at == now
        {
            return steering.clone();
        }
        match self.ledger.recall_steering() {
            // The orders that are known hold until the ledger can be read again.
            None if now.is_some() => held.unwrap_or_default().1,
            read => self
                .held
                .lock()
                .insert((now, Arc::new(read.unwrap_or_default())))
                .1
                .clone(),
        }
    }

    pub fn adopt(&self, steering: Steering) {
        *self.held.lock() = Some((None, Arc::new(steering)));
    }

    /// False for a replica that has never reached PostgreSQL.
    pub fn are_known(&self) -> bool {
        !self.ledger.is_shared() || self.held.lock().is_some()
    }

    pub fn is_halted(&self, thread: Option<&str>) -> bool {
        thread.is_some_and(|thread| self.current().halted.contains(thread))
    }
}
