//! A request, from its body to its last event.

use std::sync::Arc;

use async_fn_stream::{StreamEmitter, fn_stream};
use futures_util::StreamExt;
use http::HeaderValue;
use ocx_wire::failure::{Failure, Kind};
use tracing::Instrument;

use super::boundary::{Answer, Halt, Incoming, WholeResponse};
use super::exchange::{Exchange, Output, Prompt};
use super::request::Request;
use super::shared::Gateway;
use super::stages::{self, Admitted};
use super::upstream;
use crate::base::{now_ms, offload};
use crate::ledger::Unreadable;

async fn serve(
    gateway: Arc<Gateway>,
    id: String,
    incoming: Incoming,
    sender: StreamEmitter<Output>,
) {
    let turn = match offload(incoming.is_slow(), || stages::parse(&incoming)) {
        Ok(turn) => turn,
        Err(failure) => {
            tracing::debug!("{}", failure.message);
            return sender.emit(Output::Whole((&failure).into())).await;
        }
    };
    let Admitted {
        request,
        introduction,
        unreadable,
    } = stages::admit(&gateway, &id, &incoming, &turn).await;
    let mut exchange = Exchange::begin(&request, introduction, sender);
    // Boxed, so that its memory goes with the body and is not held while the rest streams.
    let opened = Box::pin(open_reply(&request, unreadable, &mut exchange)).await;
    drop(request);
    drop(turn);
    drop(incoming);
    exchange.finish(opened).await;
}

/// Succeeds once the round that is under way is sure to be the request's last.
async fn open_reply(
    request: &Request<'_>,
    unreadable: Option<Unreadable>,
    exchange: &mut Exchange,
) -> Result<(), Halt> {
    let report = stages::decide(request, unreadable, exchange).await?;
    stages::enter_folder(request, exchange).await?;
    stages::settle_phase(request, exchange).await;
    let turn = stages::amend(request, exchange);
    let request = &Request {
        turn: &turn,
        ..request.clone()
    };
    exchange.last_report = report.as_ref().map(|report| report.end);
    exchange.prompt = Prompt::of(request);
    let briefing = stages::brief(request, report);
    let plan = stages::plan(request, &briefing)?;
    let served = upstream::run_rounds(request, &briefing, &plan, exchange).await;
    if let Err(Halt::Failed(failed)) = &served
        && !exchange.client.downstream.committed
        && stages::give_up_rescue(request, &exchange.recorder.recordable(&failed.failure))
    {
        let plan = stages::plan(request, &briefing)?;
        return upstream::run_rounds(request, &briefing, &plan, exchange).await;
    }
    served
}

impl Gateway {
    /// Returns once the reply's head is settled.
    pub async fn respond(self: &Arc<Self>, incoming: Incoming) -> Answer {
        // Ids rise with time, which keeps the ledger's index cheap.
        let id = format!("req_{:x}{:08x}", now_ms(), fastrand::u32(..));
        let protocol = incoming.protocol;
        // The span has the highest level, so that a line of any level names its request.
        let span = tracing::error_span!("request", request = id);
        let mut outputs = Box::pin(fn_stream(|sender| {
            serve(self.clone(), id.clone(), incoming, sender).instrument(span)
        }));
        let mut answer = match outputs.next().await {
            Some(Output::Head {
                mut headers,
                streamed,
            }) => {
                let etag = self.providers.discovery.catalog_etag(&self.home.state());
                if let Ok(etag) = HeaderValue::from_str(&etag) {
                    headers.insert("x-models-etag", etag);
                }
                let events = outputs.map(|output| match output {
                    Output::Events(events) => events,
                    _ => String::new(),
                });
                Answer::Events {
                    headers,
                    streamed,
                    events: events.boxed(),
                }
            }
            Some(Output::Whole(response)) => Answer::Whole(response.for_client(protocol)),
            _ => Answer::Whole(
                (&Failure::new(Kind::Unavailable, "The request ended without a reply.")).into(),
            ),
        };
        let (Answer::Events { headers, .. } | Answer::Whole(WholeResponse { headers, .. })) =
            &mut answer;
        if let Ok(id) = HeaderValue::from_str(&id) {
            // OpenAI's support asks for the backend's own id, so that one stays.
            headers.entry("x-request-id").or_insert_with(|| id.clone());
            headers.insert("x-ocx-request-id", id);
        }
        answer
    }
}
