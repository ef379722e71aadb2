//! Bounds the bytes that all requests hold together.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::refusal::Refusal;

const ROOM_BYTES: usize = 256 << 20;
/// Large bodies leave this much free, so that ordinary turns never wait behind them.
const KEPT_FOR_SMALL_BYTES: usize = 32 << 20;
const SMALL_BYTES: usize = 2 << 20;
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(25);

/// The memory for request bodies.
pub struct Room(Arc<Semaphore>);

/// A body's bytes, which give their room back when the last user drops them.
#[derive(Default)]
pub struct Held {
    pub bytes: Vec<u8>,
    permits: Vec<OwnedSemaphorePermit>,
}

impl Default for Room {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(ROOM_BYTES)))
    }
}

impl Room {
    /// Lets `held` grow to `capacity`, waiting for others to finish if it must.
    pub async fn reserve(&self, held: &mut Held, capacity: usize) -> Result<(), Refusal> {
        let more = capacity.saturating_sub(held.bytes.capacity());
        let kept_free = if capacity > SMALL_BYTES {
            KEPT_FOR_SMALL_BYTES
        } else {
            0
        };
        let started = Instant::now();
        // The semaphore's own queue would keep a small body waiting behind a large one.
        loop {
            if self.0.available_permits() >= more + kept_free
                && let Ok(permit) = self.0.clone().try_acquire_many_owned(more as u32)
            {
                held.permits.push(permit);
                held.bytes
                    .reserve_exact(capacity.saturating_sub(held.bytes.len()));
                return Ok(());
            }
            if started.elapsed() > PATIENCE {
                let cause = format!(
                    "ocx holds its limit of {} MiB of requests. Try again shortly.",
                    ROOM_BYTES >> 20
                );
                return Err((StatusCode::SERVICE_UNAVAILABLE, cause));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    pub async fn hold(&self, capacity: usize) -> Result<Held, Refusal> {
        let mut held = Held::default();
        self.reserve(&mut held, capacity).await?;
        Ok(held)
    }
}

impl Held {
    /// The body, and the same bytes to keep after it has given its room back.
    pub fn share(self) -> (Bytes, Bytes) {
        let kept = Bytes::from(self.bytes);
        let body = Counted {
            bytes: kept.clone(),
            _permits: self.permits,
        };
        (Bytes::from_owner(body), kept)
    }
}

struct Counted {
    bytes: Bytes,
    _permits: Vec<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl From<Held> for Bytes {
    fn from(held: Held) -> Self {
        held.share().0
    }
}
