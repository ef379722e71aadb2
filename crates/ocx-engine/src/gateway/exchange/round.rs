//! A provider's streamed reply, from its first byte to its last.

use std::task::Poll;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::FutureExt;
use ocx_policy::route::Target;
use ocx_wire::failure::{Failure, Kind};
use ocx_wire::reply::{Downstream, Reply};
use ocx_wire::size::PromptSize;
use tokio::sync::OwnedSemaphorePermit;

use super::client::ClientStream;
use crate::base::{SLOW_BYTES, offload};
use crate::gateway::boundary::Halt;
use crate::gateway::capture::CapturedRound;
use crate::providers::credentials::Credential;
use crate::providers::prices::Pricing;
use crate::providers::upstream;

/// Chunks this close together are a burst, where looking for the next one before writing is worth
/// its cost.
const BURST_GAP: Duration = Duration::from_millis(1);
const BATCH_BYTES: usize = 16 << 10;
/// More than this at once is far beyond the pace at which a model writes.
const FLOOD_BYTES: usize = 8 << 10;
/// A provider that pings while its model thinks is alive, and gets this many times as long as a
/// silent one.
const PINGS_PATIENCE: u32 = 4;

/// A reply that is under way.
pub struct Round {
    pub response: reqwest::Response,
    pub reply: Reply,
    pub target: Target,
    pub credential: Credential,
    /// The key or account, where there is a choice.
    pub credential_label: Option<String>,
    /// The model's window.
    pub window: Option<u64>,
    pub effort: Option<String>,
    pub pricing: Pricing,
    pub size: Option<PromptSize>,
    /// How long the target cools down if this reply breaks off.
    pub cooldown: Duration,
    pub timer: StallTimer,
    pub captured: Option<CapturedRound>,
    /// The provider's slot, which is given back with the round.
    pub _permit: Option<OwnedSemaphorePermit>,
}

/// Notices a stall, by the time of [`ClientStream::waited`].
pub struct StallTimer {
    limit: Duration,
    last_byte: Duration,
    last_output: Duration,
    last_chunk: Instant,
}

impl StallTimer {
    pub fn new(limit: Duration, now: Duration) -> Self {
        Self {
            limit,
            last_byte: now,
            last_output: now,
            last_chunk: Instant::now(),
        }
    }

    fn silence_deadline(&self) -> Duration {
        self.last_byte + self.limit
    }

    fn pings_deadline(&self) -> Duration {
        self.last_output + self.limit * PINGS_PATIENCE
    }

    fn failure(&self) -> Failure {
        if self.silence_deadline() <= self.pings_deadline() {
            return stalled(self.limit);
        }
        let seconds = (self.limit * PINGS_PATIENCE).as_secs();
        Failure::new(
            Kind::Stall,
            format!("it stalled, with only keep-alives for {seconds} s"),
        )
    }
}

pub fn stalled(limit: Duration) -> Failure {
    Failure::new(
        Kind::Stall,
        format!("it stalled, with no output for {} s", limit.as_secs()),
    )
}

impl Round {
    /// Waits for more of the reply, and writes what it holds to the client's downstream.
    pub async fn read(&mut self, client: &mut ClientStream) -> Result<(), Halt> {
        let deadline = self
            .timer
            .silence_deadline()
            .min(self.timer.pings_deadline());
        let chunk = client
            .wait_until(deadline, self.response.chunk())
            .await?
            .ok_or_else(|| self.timer.failure())?;
        let activity = self.reply.activity();
        self.feed(chunk, &mut client.downstream).await?;
        if std::mem::replace(&mut self.timer.last_chunk, Instant::now()).elapsed() < BURST_GAP {
            self.read_what_has_arrived(&mut client.downstream).await?;
        }
        self.timer.last_byte = client.waited();
        if self.reply.activity() != activity {
            self.timer.last_output = client.waited();
        }
        Ok(())
    }

    /// Chunks that came in one packet leave in one write. Nothing is waited for but the task that
    /// hands them over.
    async fn read_what_has_arrived(&mut self, downstream: &mut Downstream) -> Result<(), Failure> {
        let until = self.reply.received + BATCH_BYTES;
        while self.reply.ending.is_none() && self.reply.received < until {
            let_others_run().await;
            let Some(chunk) = self.response.chunk().now_or_never() else {
                break;
            };
            self.feed(chunk, downstream).await?;
        }
        Ok(())
    }

    async fn feed(
        &mut self,
        chunk: reqwest::Result<Option<Bytes>>,
        downstream: &mut Downstream,
    ) -> Result<(), Failure> {
        let chunk = chunk.map_err(upstream::transport_failure)?;
        if let (Some(captured), Some(chunk)) = (&mut self.captured, &chunk) {
            captured.push(chunk);
        }
        let Some(chunk) = chunk else {
            return offload(self.reply.backlog() > SLOW_BYTES, || {
                self.reply.end(downstream)
            });
        };
        for piece in chunk.chunks(BATCH_BYTES) {
            offload(self.reply.backlog() > SLOW_BYTES, || {
                self.reply.feed(piece, downstream)
            })?;
            // Only this kind of yield lets sockets be looked at before the next piece.
            if piece.len() > FLOOD_BYTES {
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    /// Says so if the provider seems to have read only part of the prompt.
    pub fn cut_warning(&self) -> Option<String> {
        let reported = self.reply.reported_input()?;
        let size = self.size.filter(|size| size.seems_cut_to(reported))?;
        Some(format!(
            "the prompt was probably cut: about {} tokens were sent, and {} counted {reported}",
            size.text_tokens(),
            self.target.slug
        ))
    }

    /// Lets go of the provider. Reading to the end of the body lets the connection be used again.
    pub fn release(self) -> Reply {
        let mut response = self.response;
        let drain = async move { upstream::read_up_to(&mut response, 1 << 16).await };
        tokio::spawn(tokio::time::timeout(Duration::from_millis(500), drain));
        self.reply
    }
}

/// Unlike `tokio::task::yield_now`, this costs no system call.
async fn let_others_run() {
    let mut polled = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut polled, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
