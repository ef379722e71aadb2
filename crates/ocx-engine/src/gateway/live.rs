//! A reply that is under way. The client pulls it, so a slow reader slows the provider and nothing piles up.

use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::FutureExt;
use http::HeaderMap;
use ocx_policy::route::Target;
use ocx_wire::emitter::HEARTBEAT;
use ocx_wire::failure::{Failure, Kind};
use ocx_wire::reply::Reply;
use tokio::time::Interval;

use super::recorder::Recorder;
use super::{STOPPED, TICK, TICKS_PER_HEARTBEAT, shutting_down};
use crate::credentials::Credential;
use crate::prices::Tariff;
use crate::upstream;

/// Chunks this close together are a burst, where looking for the next one before writing is worth its cost.
const BURST_GAP: Duration = Duration::from_millis(1);
const BATCH_BYTES: usize = 16 << 10;

pub(super) struct Live {
    pub response: reqwest::Response,
    pub reply: Reply,
    /// A failure that arrived together with the first content.
    pub pending: Option<Failure>,
    /// For the client.
    pub headers: HeaderMap,
    pub blame: Blame,
    pub target: Target,
    pub effort: Option<String>,
    pub tariff: Tariff,
    pub stall: Duration,
    /// How long the target rests if this reply breaks off.
    pub usual_rest: Duration,
    /// The provider's events pass through, its own `response.created` among them.
    pub relayed: bool,
    /// This is a child's last report under its budget.
    pub report: bool,
}

/// Gives `reply` the provider's next chunk, or its end.
pub(super) fn feed(reply: &mut Reply, chunk: reqwest::Result<Option<Bytes>>) -> Result<(), Failure> {
    match chunk.map_err(upstream::broken)? {
        Some(chunk) => reply.feed(&chunk),
        None => reply.end(),
    }
}

impl Live {
    /// Chunks that came in one packet leave in one write. Nothing is waited for but the task that hands them over.
    async fn read_what_has_arrived(&mut self) {
        let until = self.reply.received + BATCH_BYTES;
        while self.pending.is_none() && self.reply.progress.ending.is_none() && self.reply.received < until {
            let_others_run().await;
            let Some(chunk) = self.response.chunk().now_or_never() else { return };
            self.pending = feed(&mut self.reply, chunk).err();
        }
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

/// Words a provider's failure for the user: who failed, why, and what to do.
pub(super) struct Blame {
    pub model: String,
    pub credential: Credential,
}

impl Blame {
    pub fn explain(&self, failure: Failure) -> Failure {
        let fix = match failure.kind {
            Kind::Auth => &self.credential.fix,
            Kind::Quota => "Add credit, wait for the quota to reset, or pick another model.",
            Kind::NotFound => "Check the model's id (`ocx models list`) and the provider's baseUrl.",
            Kind::Stall => "Raise stallTimeoutSec if it needs longer.",
            _ => "",
        };
        let cause = self.credential.redact(failure.message.trim_end_matches('.')).replace(char::is_control, " ");
        let what = failure.status.map_or("failed".to_owned(), |status| format!("answered HTTP {status}"));
        Failure { message: format!("{} {what}: {cause}. {fix}", self.model).trim_end().to_owned(), ..failure }
    }
}

pub(super) fn stalled(limit: Duration) -> Failure {
    Failure::new(Kind::Stall, format!("it stalled, with no output for {} s", limit.as_secs()))
}

pub(super) struct Pump {
    /// None once the terminal event has been taken.
    live: Option<Box<Live>>,
    recorder: Recorder,
    ticks: Interval,
    /// `response.created`, if it has yet to be sent.
    opening: String,
    last_input: Instant,
    ticks_since_input: u32,
    ticks_since_output: u32,
}

impl Pump {
    pub fn new(live: Box<Live>, recorder: Recorder, ticks: Interval, created: String) -> Self {
        let opening = if live.relayed { String::new() } else { created };
        Self {
            live: Some(live),
            recorder,
            ticks,
            opening,
            last_input: Instant::now(),
            ticks_since_input: 0,
            ticks_since_output: 0,
        }
    }

    pub async fn next(&mut self) -> Option<String> {
        let live = self.live.as_mut()?;
        loop {
            if let Some(failure) = live.pending.take().filter(|_| live.reply.progress.ending.is_none()) {
                live.reply.fail(live.blame.explain(failure));
            }
            // A child may start before its parent's reply ends, and must find the call that made it.
            for spawn in live.reply.progress.spawns.drain(..) {
                self.recorder.note_spawn(spawn);
            }
            let mut events = live.reply.take();
            if !events.is_empty() {
                events.insert_str(0, &std::mem::take(&mut self.opening));
                self.ticks_since_output = 0;
                return Some(if live.reply.progress.ending.is_some() { self.finish(events) } else { events });
            }
            tokio::select! {
                biased;
                _ = self.ticks.tick() => {
                    // Ticks, unlike the clock, stand still while the client is not reading.
                    self.ticks_since_input += 1;
                    self.ticks_since_output += 1;
                    if self.recorder.engine.closing.load(Ordering::Relaxed) {
                        live.reply.fail(shutting_down());
                    } else if self.recorder.is_stopped() {
                        live.reply.conclude(STOPPED);
                    } else if TICK * self.ticks_since_input > live.stall {
                        live.pending = Some(stalled(live.stall));
                    } else if self.ticks_since_output > TICKS_PER_HEARTBEAT {
                        self.ticks_since_output = 1;
                        return Some(HEARTBEAT.to_owned());
                    }
                }
                chunk = live.response.chunk() => {
                    let activity = live.reply.activity();
                    live.pending = feed(&mut live.reply, chunk).err();
                    if std::mem::replace(&mut self.last_input, Instant::now()).elapsed() < BURST_GAP {
                        live.read_what_has_arrived().await;
                    }
                    if live.reply.activity() != activity {
                        self.ticks_since_input = 0;
                    }
                }
            }
        }
    }

    fn finish(&mut self, events: String) -> String {
        let Some(mut live) = self.live.take() else { return events };
        let sound = !matches!(live.reply.progress.ending, Some(ocx_wire::reply::Ending::Failed(_)));
        self.recorder.ended(&live);
        if !sound {
            return live.blame.credential.redact(&events);
        }
        if !self.recorder.is_stopped() {
            // Reading to the end of the body lets the connection be used again.
            tokio::spawn(tokio::time::timeout(
                TICK,
                async move { upstream::read_up_to(&mut live.response, 1 << 16).await },
            ));
        }
        events
    }
}

impl Drop for Pump {
    fn drop(&mut self) {
        if let Some(live) = self.live.take() {
            self.recorder.ended(&live);
        }
    }
}
