//! One call to a provider: permit, credential, budget, send, classify, bill.
//!
//! Turns, relays, summaries, helpers, task recovery and probes all come through [`send`].

use std::time::Duration;

use http::HeaderMap;
use http::header::CONTENT_TYPE;
use ocx_wire::dialect::{Dialect, read_responses_usage};
use ocx_wire::event::Usage;
use ocx_wire::json::Object;
use ocx_wire::reply::Reply;
use reqwest::Response;
use tokio::sync::OwnedSemaphorePermit;

use super::encode::{Call, Outbound, Reader};
use super::retry::RetryState;
use crate::base::{SLOW_BYTES, offload};
use crate::gateway::boundary::{Halt, Purpose, REASONING_INCLUDED, RequestFailure, WholeResponse};
use crate::gateway::capture::{CaptureFile, CapturedRound};
use crate::gateway::credentials::CredentialSource;
use crate::gateway::exchange::{Exchange, Round, StallTimer, stalled};
use crate::providers::credentials::returned;
use crate::providers::prices::Pricing;
use crate::providers::upstream;

const MAX_WHOLE_BYTES: usize = 128 << 20;

/// Calls the provider. A streamed reply becomes the exchange's round, which is billed when it
/// ends; any other is billed here. `paused` reads on from a reply that the provider paused.
pub async fn send(
    call: &Call<'_>,
    retry: &mut RetryState,
    paused: Option<Reply>,
    capture: Option<&CaptureFile>,
    exchange: &mut Exchange,
) -> Result<(), Halt> {
    let Call {
        request, candidate, ..
    } = call;
    exchange
        .recorder
        .round_began(&candidate.target, call.source.label());
    let permit = permit(call, exchange).await?;
    let resolving = call.source.resolve(request, retry.rejected.as_ref());
    retry.credential = exchange.client.wait(resolving).await??;
    // Others may have spent the budget, or the user stopped the agent, during those waits.
    let may_send = exchange
        .client
        .check_stop()
        .and_then(|()| exchange.check_budget());
    may_send.inspect_err(|_| exchange.recorder.round_withheld())?;

    let outbound = call.encode(retry)?;
    let captured = capture.map(|file| captured_round(call, retry, &outbound, file));
    let mut captured = captured.transpose()?;
    retry.offered_search = outbound.offers_search;
    retry.refusals.sent = outbound.negotiable;
    retry.was_mirrored = outbound.is_mirrored;
    if let Some(warning) = outbound.warning {
        exchange.recorder.warn_of_round(warning);
    }
    let clients = &request.gateway.providers.http;
    let http = clients.client(request.config(), &outbound.url, retry.connection)?;
    let sending = http
        .post(outbound.url)
        .headers(outbound.headers)
        .body(outbound.body);
    let pricing = request.pricing(&candidate.target);
    let input = outbound.size.map_or_else(
        || request.turn.estimated_tokens(),
        |size| size.total_tokens(),
    );
    exchange.unanswered = Some((input, pricing.clone()));
    let sent = within_stall_limit(call, exchange, sending.send()).await?;
    retry.lost_connection = sent.as_ref().is_err_and(upstream::lost_connection);
    let mut response = sent.map_err(upstream::transport_failure)?;
    let status = response.status();
    let headers = headers_for_client(call, response.headers());
    if let CredentialSource::Key(provider, key) = call.source {
        request.gateway.providers.quotas.note_reply(
            provider,
            *key,
            &candidate.target.model,
            (status.is_success(), response.headers()),
        );
    }
    if let Some(captured) = &mut captured {
        captured.set_status(status.as_u16());
    }
    if !status.is_success() {
        exchange.unanswered = None;
        let refusal = Refusal {
            response,
            headers,
            dialect: outbound.dialect,
        };
        return Err(refusal.classify(call, retry, captured, exchange).await);
    }
    let Reader::Stream(reply) = outbound.reader else {
        let reading = upstream::read_whole(&mut response, MAX_WHOLE_BYTES);
        let body = within_stall_limit(call, exchange, reading).await??;
        if let Some(captured) = &mut captured {
            captured.push(&body);
        }
        bill_whole(call, &body, &pricing, exchange);
        exchange.whole = Some(WholeResponse {
            status,
            headers: with_content_type(headers, &response),
            body,
        });
        return Ok(());
    };
    exchange.client.headers = headers;
    exchange.client.downstream.committed |= outbound.is_relayed && call.is_last_resort;
    exchange.round = Some(Box::new(Round {
        response,
        reply: paused.unwrap_or(*reply),
        target: candidate.target.clone(),
        credential: retry.credential.clone(),
        credential_label: call.source.label(),
        window: request
            .state
            .snapshot
            .entries
            .get(&candidate.target.slug)
            .and_then(|entry| entry.context_window),
        effort: outbound.effort,
        pricing,
        size: outbound.size,
        cooldown: call.cooldown(),
        timer: StallTimer::new(stall_limit(call), exchange.client.waited()),
        captured,
        _permit: permit,
    }));
    Ok(())
}

/// Waits for one of the provider's slots, where it has a limit.
async fn permit(
    call: &Call<'_>,
    exchange: &mut Exchange,
) -> Result<Option<OwnedSemaphorePermit>, Halt> {
    let CredentialSource::Key(provider, _) = call.source else {
        return Ok(None);
    };
    let Some(slots) = call.request.gateway.providers.permits.slots(provider) else {
        return Ok(None);
    };
    if let Ok(permit) = slots.clone().try_acquire_owned() {
        return Ok(Some(permit));
    }
    tracing::debug!(provider = provider.name, "queued");
    Ok(exchange
        .queue(
            format!("waiting in the queue of {}", provider.name),
            slots.acquire_owned(),
        )
        .await?
        .ok())
}

fn stall_limit(call: &Call<'_>) -> Duration {
    Duration::from_secs(call.request.config().stall_seconds())
}

async fn within_stall_limit<T>(
    call: &Call<'_>,
    exchange: &mut Exchange,
    work: impl Future<Output = T>,
) -> Result<T, Halt> {
    let limit = stall_limit(call);
    let deadline = exchange.client.waited() + limit;
    let done = exchange.client.wait_until(deadline, work).await?;
    done.ok_or_else(|| stalled(limit).into())
}

/// A capture is a file, so the plain text of an encrypted task is left out of it.
fn captured_round(
    call: &Call<'_>,
    retry: &RetryState,
    outbound: &Outbound,
    file: &CaptureFile,
) -> Result<CapturedRound, Halt> {
    let positions = call.recovered.iter().map(|(position, _)| *position);
    let withheld: Vec<_> = positions
        .map(|position| (position, "[recovered task]".to_owned()))
        .collect();
    let sent = if withheld.is_empty() {
        outbound.body.clone()
    } else {
        let recovered = &withheld;
        Call { recovered, ..*call }.encode(retry)?.body
    };
    Ok(CapturedRound {
        file: file.clone(),
        request_id: call.request.id.to_owned(),
        request: call.request.incoming.body.clone(),
        target: call.candidate.target.clone(),
        dialect: outbound.dialect,
        sent,
        credential: retry.credential.clone(),
        has_recovered_task: !withheld.is_empty(),
        status: None,
        reply: Vec::new(),
    })
}

/// Also notes what the native backend's headers say about quotas and its catalog.
fn headers_for_client(call: &Call<'_>, upstream: &HeaderMap) -> HeaderMap {
    let request = call.request;
    let Some(account) = call.source.account() else {
        return HeaderMap::from_iter([REASONING_INCLUDED]);
    };
    let providers = &request.gateway.providers;
    let poll = Duration::from_millis(request.config().poll_ms());
    providers.health.note_quota(account, upstream, poll);
    if matches!(call.source, CredentialSource::Caller(_)) {
        providers.discovery.note_upstream_etag(upstream);
    }
    let mut headers = returned(upstream);
    // Codex takes any other name in this header for a safety reroute.
    if request.turn.model != call.candidate.target.model {
        headers.remove("openai-model");
    }
    headers
}

fn with_content_type(mut headers: HeaderMap, response: &Response) -> HeaderMap {
    let kind = response.headers().get(CONTENT_TYPE);
    headers.extend(kind.map(|kind| (CONTENT_TYPE, kind.clone())));
    headers
}

/// A response whose status is no success.
struct Refusal {
    response: Response,
    /// For the client, if it gets the refusal as it is.
    headers: HeaderMap,
    dialect: Dialect,
}

impl Refusal {
    async fn classify(
        mut self,
        call: &Call<'_>,
        retry: &RetryState,
        captured: Option<CapturedRound>,
        exchange: &mut Exchange,
    ) -> Halt {
        let reading = upstream::read_up_to(&mut self.response, upstream::MAX_ERROR_BYTES);
        let body = match within_stall_limit(call, exchange, reading).await {
            Ok(body) => body.unwrap_or_default(),
            Err(halt) => return halt,
        };
        if let Some(mut captured) = captured {
            captured.push(&body);
        }
        let text = String::from_utf8_lossy(&body);
        if let Some(usage) = self.dialect.usage_in_error(&text) {
            let pricing = call.request.pricing(&call.candidate.target);
            exchange.recorder.bill(&usage, &pricing);
        }
        let status = self.response.status();
        let is_verbatim =
            matches!(call.source, CredentialSource::Caller(_)) || call.request.is_tied_to_login();
        Halt::Failed(Box::new(RequestFailure {
            failure: upstream::refusal(status, self.response.headers(), &body),
            verbatim: is_verbatim.then(|| WholeResponse {
                status,
                headers: self.headers,
                body: retry.credential.redact(&text).into(),
            }),
            for_admin: None,
        }))
    }
}

/// Bills a reply that came in one piece. The input of a compaction can be estimated, and the work of
/// another route cannot.
fn bill_whole(call: &Call<'_>, body: &[u8], pricing: &Pricing, exchange: &mut Exchange) {
    let reported = offload(body.len() > SLOW_BYTES, || {
        let fields = Object::parse(std::str::from_utf8(body).ok()?)?;
        read_responses_usage(&fields.get("usage")?.to_value())
    });
    if matches!(call.request.incoming.purpose, Purpose::Relay { .. }) {
        return match reported {
            Some(usage) => exchange.recorder.bill(&usage, pricing),
            None => exchange.recorder.bill(&Usage::default(), &Pricing::Unknown),
        };
    }
    let estimate = || Usage {
        input: call.request.turn.estimated_tokens(),
        estimated: true,
        ..Usage::default()
    };
    exchange
        .recorder
        .bill(&reported.unwrap_or_else(estimate), pricing);
}
