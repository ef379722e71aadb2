//! The one request path, for HTTP and WebSocket alike: parse, plan, attempt, stream, record.

mod attempt;
mod briefing;
mod collected;
mod live;
mod recorder;
pub(crate) mod recovery;
mod run;
mod side;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::{HeaderMap, HeaderValue, StatusCode};
use ocx_wire::emitter::{Emitter, HEARTBEAT, Header};
use ocx_wire::event::{Finish, Usage};
use ocx_wire::failure::{Failure, Kind};

use ocx_wire::turn::Turn;
use tokio::time::{Instant, Interval, MissedTickBehavior};

pub use self::collected::Collected;
use self::recorder::Recorder;
use self::run::{Opened, Run};
use crate::Engine;

/// How often a waiting request looks up: to send a heartbeat, or to notice a stall, a stop or a shutdown.
const TICK: Duration = Duration::from_millis(500);
const TICKS_PER_HEARTBEAT: u32 = 2;
/// Parsing more than this would hold up other streams for a noticeable time.
const LARGE_BODY_BYTES: usize = 4 << 20;
const STOPPED: &str = "[Stopped by the user with `ocx agent stop`.] This sub-agent did not finish its task. Do not start it again unless the user asks.";

pub struct Incoming {
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The zstd body as it arrived, which a native request forwards when nothing in it changes.
    pub compressed: Option<Bytes>,
    /// The client is on this machine.
    pub local: bool,
}

/// An HTTP error, ours or the native backend's.
#[derive(Clone)]
pub struct Rejection {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl From<&Failure> for Rejection {
    fn from(failure: &Failure) -> Self {
        let mut headers = HeaderMap::new();
        headers.extend(
            failure.retry_after.map(|delay| (http::header::RETRY_AFTER, (delay.as_secs_f64().ceil() as u64).into())),
        );
        let status = StatusCode::from_u16(failure.kind.http().0).unwrap_or(StatusCode::BAD_GATEWAY);
        Self { status, headers, body: failure.http_body().into() }
    }
}

pub enum Answer {
    /// Whole SSE events. Dropping the stream cancels the upstream call.
    Events {
        headers: HeaderMap,
        streamed: bool,
        events: BoxStream<'static, String>,
    },
    Rejected(Rejection),
}

enum Output {
    Head { headers: HeaderMap, streamed: bool },
    Events(String),
    Reject(Rejection),
}

/// Runs slow synchronous work without holding up other streams.
pub fn unhurried<T>(slow: bool, work: impl FnOnce() -> T) -> T {
    let threaded =
        |runtime: tokio::runtime::Handle| runtime.runtime_flavor() == tokio::runtime::RuntimeFlavor::MultiThread;
    if slow && tokio::runtime::Handle::try_current().is_ok_and(threaded) {
        tokio::task::block_in_place(work)
    } else {
        work()
    }
}

fn ticker() -> Interval {
    let mut ticks = tokio::time::interval_at(Instant::now() + TICK, TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

fn shutting_down() -> Failure {
    Failure::new(Kind::Unavailable, "ocx was stopped before the reply was complete.")
}

impl Engine {
    pub async fn respond(self: &Arc<Self>, incoming: Incoming) -> Answer {
        let mut outputs = Box::pin(serve(self.clone(), incoming));
        match outputs.next().await {
            Some(Output::Head { mut headers, streamed }) => {
                headers.extend(
                    HeaderValue::from_str(&self.catalog_etag(&self.state()))
                        .map(|etag| (http::HeaderName::from_static("x-models-etag"), etag)),
                );
                let events =
                    outputs.map(|output| if let Output::Events(events) = output { events } else { String::new() });
                Answer::Events { headers, streamed, events: events.boxed() }
            }
            Some(Output::Reject(rejection)) => Answer::Rejected(rejection),
            _ => Answer::Rejected((&shutting_down()).into()),
        }
    }

    fn is_stopped(&self, thread: Option<&str>) -> bool {
        self.agents.thread(thread, |thread| thread.stopped)
    }
}

fn serve(engine: Arc<Engine>, incoming: Incoming) -> impl futures_util::Stream<Item = Output> + Send {
    async_stream::stream! {
        let turn = match unhurried(incoming.body.len() > LARGE_BODY_BYTES, || Turn::parse(&incoming.body)) {
            Ok(turn) => turn,
            Err(failure) => {
                yield Output::Reject((&failure).into());
                return;
            }
        };
        let (header, streamed) = (Header::new(&turn.model), turn.flag("stream") == Some(true));
        let run = Run::new(&engine, &incoming, &turn, header.clone()).await;
        let (thread, quiet_ticks) = (run.identity.thread.clone(), run.quiet_ticks());
        let mut recorder = Recorder::begin(&run);
        let mut created = String::new();
        header.write_created(&mut created);

        // Until there is content another model may take over, so only heartbeats go out.
        let (mut ticks, mut waited, mut began) = (ticker(), 0, false);
        let opened = {
            let mut opening = Box::pin(run.open(&mut recorder));
            loop {
                tokio::select! {
                    biased;
                    opened = &mut opening => break opened,
                    _ = ticks.tick() => waited += 1,
                }
                if engine.closing.load(Ordering::Relaxed) {
                    break Opened::Failed(shutting_down().into());
                }
                if engine.is_stopped(thread.as_deref()) {
                    break Opened::Notice(STOPPED.to_owned());
                }
                if streamed && waited >= quiet_ticks && waited % TICKS_PER_HEARTBEAT == 0 {
                    if !std::mem::replace(&mut began, true) {
                        yield Output::Head { headers: HeaderMap::new(), streamed };
                    }
                    yield Output::Events(std::mem::take(&mut created) + HEARTBEAT);
                }
            }
        };
        drop(turn);
        drop(incoming);

        let mut emitter = Emitter::new(header);
        let mut live = match opened {
            Opened::Live(live) => Some(live),
            Opened::Notice(text) => {
                emitter.message(&text);
                emitter.complete(Finish::Stop, &Usage::default());
                recorder.cut_off();
                None
            }
            Opened::Failed(fault) => {
                recorder.refused(&fault.failure);
                let as_status = (!streamed || fault.failure.kind.needs_http_status()).then(|| (&fault.failure).into());
                if let Some(rejection) = fault.verbatim.or(as_status).filter(|_| !began) {
                    yield Output::Reject(rejection);
                    return;
                }
                emitter.fail(&fault.failure);
                None
            }
        };
        if !began {
            let headers = live.as_mut().map(|live| std::mem::take(&mut live.headers)).unwrap_or_default();
            yield Output::Head { headers, streamed };
        }
        let Some(live) = live else {
            yield Output::Events(created + &emitter.out);
            return;
        };
        let mut pump = live::Pump::new(live, recorder, ticks, created);
        while let Some(events) = pump.next().await {
            yield Output::Events(events);
        }
    }
}
