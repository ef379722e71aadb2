//! One call to one target: encode from the untouched turn, send, and read up to the first content.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use ocx_policy::config::Retention;
use ocx_policy::effort;
use ocx_policy::plan::Candidate;
use ocx_policy::provider::{Provider, join};
use ocx_wire::caps::{CacheRetention, Options};
use ocx_wire::dialect::Dialect;
use ocx_wire::failure::{Failure, Kind};
use ocx_wire::relay::{self, Rules};
use ocx_wire::reply::{Relayed, Reply, Shape, Translated};
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

use super::briefing::{LAST_REPORT_REQUEST, SUMMARY_REQUEST};
use super::live::{Blame, Live, feed, stalled};
use super::run::{Bearer, Fault, Run};
use super::{LARGE_BODY_BYTES, Rejection, unhurried};
use crate::credentials::{Credential, forwarded, returned};
use crate::prices::Tariff;
use crate::upstream;

const MAX_TRIMS: u32 = 8;
const MIN_OUTPUT_TOKENS: u64 = 4096;

pub(super) struct Attempt<'a> {
    run: &'a Run<'a>,
    candidate: &'a Candidate,
    bearer: &'a Bearer<'a>,
    /// Nothing comes after this attempt, so a native reply need not be held back.
    alone: bool,
    state_from: usize,
    trim_before: usize,
    trims: u32,
    used: Option<Credential>,
    /// An account's credential that the backend refused.
    rejected: Option<Credential>,
}

struct Outbound {
    url: Url,
    headers: HeaderMap,
    body: Bytes,
    reply: Reply,
    effort: Option<String>,
    relayed: bool,
}

impl<'a> Attempt<'a> {
    pub fn new(run: &'a Run<'a>, candidate: &'a Candidate, bearer: &'a Bearer<'a>, alone: bool) -> Self {
        let state_from = run.thread.state_from;
        Self { run, candidate, bearer, alone, state_from, trim_before: 0, trims: 0, used: None, rejected: None }
    }

    /// Changes the request so that it may pass. False when this failure has no such cure.
    pub fn adapt_to(&mut self, failure: &Failure) -> bool {
        let turn = self.run.turn;
        match (failure.kind, self.bearer) {
            (Kind::StaleState, _) if self.state_from < turn.input.len() => {
                // Later signatures are bound to the history without these, so they stay out for good.
                self.state_from = turn.input.len();
                let from = if self.run.identity.compaction { 0 } else { self.state_from };
                self.run.engine.agents.thread(self.run.identity.thread.as_deref(), |thread| thread.state_from = from);
            }
            (Kind::Overflow, Bearer::Key(..)) if turn.asks_for_compaction() && self.trims < MAX_TRIMS => {
                let kept = &turn.input[self.trim_before..];
                let trimmable =
                    |entry: &ocx_wire::turn::Entry<'_>| entry.item.is_trimmable().then(|| entry.estimated_tokens());
                let mut to_drop = kept.iter().filter_map(trimmable).sum::<u64>().div_ceil(3);
                let dropped = kept.iter().take_while(|entry| {
                    let more = to_drop > 0;
                    to_drop = to_drop.saturating_sub(trimmable(entry).unwrap_or(0));
                    more
                });
                let dropped = dropped.count();
                (self.trim_before, self.trims) = (self.trim_before + dropped, self.trims + 1);
                return dropped > 0;
            }
            (Kind::Auth, Bearer::Account(_)) if failure.status == Some(401) && self.rejected.is_none() => {
                self.rejected = self.used.take();
            }
            _ => return false,
        }
        true
    }

    pub async fn send(&mut self) -> Result<Live, Fault> {
        let (run, target) = (self.run, &self.candidate.target);
        let mut blame = Blame { model: target.slug.clone(), credential: Credential::default() };
        blame.credential = match self.bearer {
            Bearer::Key(provider, key) => Credential::for_provider(provider, *key),
            Bearer::Caller(caller) => Ok(caller.credential.clone()),
            Bearer::Account(name) => run.engine.account_credential(name, self.rejected.as_ref()).await,
        }
        .map_err(|failure| blame.explain(failure))?;
        self.used = matches!(self.bearer, Bearer::Account(_)).then(|| blame.credential.clone());

        let urls = &run.state.snapshot.native_urls;
        let outbound = unhurried(run.incoming.body.len() > LARGE_BODY_BYTES, || match self.bearer {
            Bearer::Key(provider, _) => self.translate(provider, &blame.credential),
            Bearer::Caller(caller) => self.relay(caller.base(urls), &blame.credential),
            Bearer::Account(_) => self.relay(&urls.chatgpt, &blame.credential),
        });
        let Outbound { url, mut headers, body, mut reply, effort, relayed } = outbound;
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        let stall = Duration::from_secs(run.state.config().stall_seconds());
        let request = run.engine.http.request(run.state.config(), Method::POST, url).map_err(|f| blame.explain(f))?;
        let sent = timeout(stall, request.headers(headers).body(body).send()).await;
        let sent = sent.map_or_else(|_| Err(stalled(stall)), |sent| sent.map_err(upstream::broken));
        let mut response = sent.map_err(|failure| blame.explain(failure))?;

        let mut headers = HeaderMap::new();
        if let Some(account) = self.bearer.account() {
            run.engine.health.note_quota(
                account,
                response.headers(),
                Duration::from_millis(run.state.config().poll_ms()),
            );
            headers = returned(response.headers());
            if matches!(self.bearer, Bearer::Caller(_)) {
                run.engine.discovery.note_upstream_etag(response.headers());
            }
            // Codex takes any other name in this header for a safety reroute.
            if run.turn.model != target.model {
                headers.remove("openai-model");
            }
        }
        let status = response.status();
        if !status.is_success() {
            let body = timeout(stall, upstream::read_up_to(&mut response, upstream::MAX_ERROR_BYTES)).await;
            let body = body.ok().and_then(Result::ok).unwrap_or_default();
            let verbatim = matches!(self.bearer, Bearer::Caller(_)).then(|| Rejection {
                status,
                headers,
                body: blame.credential.redact(&String::from_utf8_lossy(&body)).into(),
            });
            return Err(Fault {
                failure: blame.explain(upstream::refusal(status, response.headers(), &body)),
                verbatim,
            });
        }

        let (mut pending, mut deadline) = (None, Instant::now() + stall);
        while !(reply.progress.committed || relayed && self.alone) {
            let activity = reply.activity();
            let read = match timeout_at(deadline, response.chunk()).await {
                Ok(chunk) => feed(&mut reply, chunk),
                Err(_) => Err(stalled(stall)),
            };
            match read {
                Err(failure) if !reply.progress.committed => return Err(blame.explain(failure).into()),
                read => pending = read.err(),
            }
            if reply.activity() != activity {
                deadline = Instant::now() + stall;
            }
        }
        let (tariff, target) = (Tariff::of(&run.state.snapshot, target), target.clone());
        let usual_rest = run.usual_rest(self.candidate);
        Ok(Live {
            response,
            reply,
            pending,
            headers,
            blame,
            target,
            effort,
            tariff,
            stall,
            usual_rest,
            relayed,
            report: false,
        })
    }

    fn asked_effort(&self) -> Option<String> {
        self.run.turn.effort().or(self.candidate.default_effort.map(|effort| effort.to_string()))
    }

    fn translate(&self, provider: &Provider, credential: &Credential) -> Outbound {
        let (run, id) = (self.run, self.candidate.target.model.as_str());
        let (turn, config, model) = (run.turn, run.state.config(), run.state.snapshot.model(provider, id));
        let effort =
            effort::for_routed(self.asked_effort().as_deref(), config.effort_cap_for(run.identity.is_child()), &model);
        let (shape, closing) = match &run.over_budget {
            _ if turn.asks_for_compaction() => (Shape::Summary, Some(SUMMARY_REQUEST)),
            Some(notice) => (Shape::Report(notice.clone()), Some(LAST_REPORT_REQUEST)),
            None => (Shape::Turn, None),
        };
        // Most servers refuse a limit that does not fit in the window beside the input.
        let room = model.context_window.saturating_sub(turn.estimated_tokens * 4 / 3).max(MIN_OUTPUT_TOKENS);
        let limit = model.output_limit.into_iter().chain(turn.number("max_output_tokens")).min();
        let options = Options {
            effort: effort.as_deref(),
            thinking: model.thinking,
            max_output: limit
                .map(|limit| if provider.dialect() == Dialect::Anthropic { limit } else { limit.min(room) }),
            images: model.images,
            needs_cache_marks: model.needs_cache_marks,
            cache: match config.cache_retention {
                Some(Retention::None) => CacheRetention::None,
                Some(Retention::Long) => CacheRetention::Long,
                _ => CacheRetention::Short,
            },
            guidance: run.guidance.as_deref(),
            closing,
            state_from: self.state_from.max(if self.trim_before > 0 { turn.input.len() } else { 0 }),
            trim_before: self.trim_before,
            reads_ciphertext: provider.reads_ciphertext(),
            recovered: &run.recovered,
            ..Options::new(id, &provider.issuer, provider.caps())
        };
        let encoded = provider.dialect().encode(turn, &options);
        let mut headers = credential.headers.clone();
        for (name, value) in encoded.headers {
            headers.append(name, HeaderValue::from_static(value));
        }
        let writer = Translated::new(
            turn,
            run.header.clone(),
            provider.dialect().decoder(id),
            encoded.tools,
            &provider.issuer,
            shape,
        );
        Outbound {
            url: provider.generate_url(id),
            headers,
            body: encoded.body.into(),
            reply: Reply::new(writer),
            effort,
            relayed: false,
        }
    }

    fn relay(&self, base: &Url, credential: &Credential) -> Outbound {
        let (run, model) = (self.run, self.candidate.target.model.as_str());
        let (turn, config, ladder) = (run.turn, run.state.config(), run.state.snapshot.native_ladder(model));
        let allowed = |asked: &str| effort::for_native(asked, config.effort_cap_for(run.identity.is_child()), ladder);
        let effort = self.asked_effort().map(|asked| allowed(&asked));
        let plaintext_messages = config.plaintext_v2_agent_messages;
        let rules = Rules {
            model,
            effort: &allowed,
            default_effort: effort.as_deref().filter(|_| turn.effort().is_none()),
            guidance: run.guidance.as_deref(),
            closing: run.over_budget.as_ref().map(|_| LAST_REPORT_REQUEST),
            state_from: self.state_from,
            plaintext_messages,
            stream: true,
        };
        let mut headers = forwarded(&run.incoming.headers, credential);
        if turn.model != model {
            headers.remove("x-codex-routing-hint");
        }
        let body = match (relay::rewrite(turn, &rules), &run.incoming.compressed) {
            (Some(rewritten), _) => rewritten.into(),
            (None, Some(compressed)) => {
                headers.insert(CONTENT_ENCODING, HeaderValue::from_static("zstd"));
                compressed.clone()
            }
            (None, None) => run.incoming.body.clone(),
        };
        let header = run.header.clone();
        let reply = match run.over_budget.clone().map(Shape::Report) {
            Some(shape) => Reply::new(Translated::new(
                turn,
                header,
                Dialect::Responses.decoder(model),
                Default::default(),
                "",
                shape,
            )),
            None => Reply::new(Relayed::new(turn, header, !self.alone, plaintext_messages)),
        };
        Outbound { url: join(base, "responses"), headers, body, reply, effort, relayed: run.over_budget.is_none() }
    }
}
