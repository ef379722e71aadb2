//! What every encoding of a round starts from, and what it gives.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use ocx_agent::rules::models;
use ocx_policy::config::{Effort, Retention, ToolProfile};
use ocx_policy::model::Model;
use ocx_policy::plan::Candidate;
use ocx_policy::provider::Provider;
use ocx_wire::caps::{CacheRetention, Caps, Options, Toolset};
use ocx_wire::dialect::Dialect;
use ocx_wire::envelope::NUDGE;
use ocx_wire::output_range::Bound;
use ocx_wire::reply::{FollowUp, Reply, ReplyKind};
use ocx_wire::size::PromptSize;
use url::Url;

use crate::base::pdf_process;
use crate::gateway::credentials::CredentialSource;
use crate::gateway::request::Request;
use crate::gateway::stages::Briefing;
use crate::gateway::upstream::refusals::Negotiable;
use crate::gateway::upstream::retry::RetryState;
use crate::providers::health::DEFAULT_COOLDOWN;
use crate::providers::payload::Payload;
use ocx_agent::rules::cache;

/// A request to a provider, and how to read its reply.
pub struct Outbound {
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Payload,
    pub dialect: Dialect,
    pub reader: Reader,
    pub effort: Option<String>,
    /// Known only for a translated request.
    pub size: Option<PromptSize>,
    /// The native backend's events pass through as they are.
    pub is_relayed: bool,
    pub offers_search: bool,
    /// The body is the client's own Messages or Chat request.
    pub is_mirrored: bool,
    /// What of the client's request the body lacks.
    pub warning: Option<String>,
    pub negotiable: Negotiable,
}

/// How a provider's reply reaches the client.
pub enum Reader {
    Stream(Box<Reply>),
    /// In one piece, as it came.
    Whole,
}

impl Outbound {
    pub(super) fn new(url: Url, headers: HeaderMap, body: Payload, dialect: Dialect) -> Self {
        Self {
            url,
            headers,
            body,
            dialect,
            reader: Reader::Whole,
            effort: None,
            size: None,
            is_relayed: false,
            offers_search: false,
            is_mirrored: false,
            warning: None,
            negotiable: Negotiable::default(),
        }
    }
}

/// Everything that decides what one round sends.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub request: &'a Request<'a>,
    pub briefing: &'a Briefing,
    pub candidate: &'a Candidate,
    pub source: &'a CredentialSource<'a>,
    /// The plain text of encrypted messages, by their positions.
    pub recovered: &'a [(usize, String)],
    /// Nothing comes after this candidate and credential, so a native reply need not be held back.
    pub is_last_resort: bool,
}

impl Call<'_> {
    /// How long the target is passed over after a failure that names no wait.
    pub fn cooldown(&self) -> Duration {
        if self.candidate.in_combo {
            DEFAULT_COOLDOWN
        } else {
            Duration::from_millis(self.request.config().poll_ms())
        }
    }

    pub(super) fn asked_effort(&self) -> Option<&str> {
        let Request {
            state,
            identity,
            agent,
            turn,
            ..
        } = self.request;
        let own = models::of_role(&state.snapshot, identity, &agent.get())
            .effort
            .or(turn.effort.as_deref());
        self.pinned_effort()
            .or(own)
            .or(self.candidate.default_effort.map(Effort::as_str))
    }

    pub(super) fn pinned_effort(&self) -> Option<&'static str> {
        self.request
            .config()
            .pinned_effort(&self.request.turn.model, &self.candidate.target)
    }

    pub(super) fn effort_cap(&self) -> Option<Effort> {
        self.request
            .config()
            .effort_cap_for(self.request.identity.is_child())
    }

    /// The header that names the thread, for a host that routes by one. Some refuse a request
    /// without it, so a client that names no thread gets a new name each time.
    pub(super) fn cache_header(&self, caps: &Caps) -> Option<(HeaderName, HeaderValue)> {
        let name = HeaderName::try_from(&*caps.cache_key_header).ok()?;
        let thread = self.request.identity.thread.as_deref();
        let key = ocx_wire::dialect::cache_key(self.request.turn)
            .or_else(|| Some(ocx_wire::digest(thread?, 32)))
            .unwrap_or_else(|| ocx_wire::mint("request"));
        Some((name, key.try_into().ok()?))
    }

    fn cache_retention(&self, model: &Model) -> CacheRetention {
        let Request {
            identity, gateway, ..
        } = self.request;
        let takes_an_hour = || {
            model.needs_cache_marks
                && !gateway
                    .providers
                    .health
                    .refuses_optional_fields(&self.candidate.target.slug)
        };
        match self
            .request
            .config()
            .cache_retention
            .unwrap_or(Retention::Auto)
        {
            Retention::None => CacheRetention::None,
            Retention::Long => CacheRetention::Long,
            Retention::Auto if cache::is_worth_an_hour(identity) && takes_an_hour() => {
                CacheRetention::Long
            }
            Retention::Auto | Retention::Short => CacheRetention::Short,
        }
    }

    fn output_limit(&self, model: &Model, retry: &RetryState) -> Option<u64> {
        let limit = model.output_limit(self.request.turn.max_output);
        let health = &self.request.gateway.providers.health;
        let remembered = health.output_bound(&self.candidate.target.slug);
        let bounds = remembered.into_iter().chain(retry.refusals.output_bound);
        // Messages needs a limit, so its encoder sends one of its own where there is none.
        bounds.fold(limit, |limit, bound| match (limit, bound) {
            (None, Bound::AtMost(most)) if model.sends_output_limit => Some(most),
            _ => Some(bound.fit(limit?)),
        })
    }

    pub(super) fn options<'o>(
        &'o self,
        provider: &'o Provider,
        model: &Model,
        caps: &'o Caps,
        retry: &'o RetryState,
    ) -> Options<'o> {
        let Call {
            request,
            briefing,
            candidate,
            ..
        } = self;
        let delegation =
            request.state.snapshot.known.delegates || request.config().sets_up_delegation();
        // Claude takes any output limit, and a change of its `tool_choice` voids the cache.
        let is_claude = model.needs_cache_marks || provider.dialect() == Dialect::Anthropic;
        let fits_limit_itself = model.needs_cache_marks && provider.dialect() == Dialect::Anthropic;
        Options {
            thinking: model.thinking,
            max_output: self.output_limit(model, retry),
            window: (!fits_limit_itself).then_some(model.context_window),
            toolset: match model.tool_profile {
                ToolProfile::Full => Toolset::Full,
                ToolProfile::Lean => Toolset::Lean { delegation },
            },
            images: model.images,
            pdfs: model.pdfs == Some(true) && !retry.refusals.refuses_files,
            refused_sampling: &retry.refused_sampling,
            media_cache: Some(&request.gateway.media),
            pdf_reader: Some(pdf_process::reader()),
            needs_cache_marks: model.needs_cache_marks,
            cache: self.cache_retention(model),
            guidance: briefing.guidance.as_deref(),
            closing: if retry.follow_up == Some(FollowUp::Nudge) {
                Some(NUDGE)
            } else {
                briefing.closing
            },
            forbids_calls: match briefing.reply_kind {
                ReplyKind::Turn => retry.forbids_calls(),
                ReplyKind::Summary | ReplyKind::SummaryMessage => !is_claude || retry.resampled,
                ReplyKind::Report(_) => {
                    !is_claude || retry.resampled || !request.agent.get().has_warm_cache()
                }
            },
            continuation: match &retry.follow_up {
                Some(FollowUp::Continuation(token)) => Some(token),
                _ => None,
            },
            // Signatures are bound to the history before them, so a trimmed one keeps none.
            state_from: if retry.trim_before > 0 {
                request.turn.input.len()
            } else {
                retry.state_from
            },
            trim_before: retry.trim_before,
            reads_ciphertext: provider.reads_ciphertext(),
            recovered: self.recovered,
            ..Options::new(&candidate.target.model, &provider.issuer, caps)
        }
    }
}
