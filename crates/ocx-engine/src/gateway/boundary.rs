//! What goes into the gateway, what comes out, and how a request ends early.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use ocx_agent::Refusal;
use ocx_agent::rules::budget::Budgets;
use ocx_wire::failure::Failure;
use ocx_wire::identity::Identity;
use ocx_wire::protocol::Protocol;

use crate::base::is_slow_json;
use crate::ledger::{Member, scoped_id};

/// Tells Codex that input counts include replayed reasoning. Without it Codex adds its own
/// estimate, and compacts early.
pub const REASONING_INCLUDED: (HeaderName, HeaderValue) = (
    HeaderName::from_static("x-reasoning-included"),
    HeaderValue::from_static("true"),
);

/// OpenAI's SDKs send this header.
const SDK_HEADER: &str = "x-stainless-lang";

/// Who sends a request.
#[derive(Clone, Default)]
pub struct Principal {
    /// The client is on this machine, and no member.
    pub local: bool,
    /// The client runs as the proxy's own user, as far as its socket and its headers tell.
    pub is_own_user: bool,
    /// The proxy asks for tokens, so others may be reaching it through a proxy in front.
    pub needs_token: bool,
    pub member: Option<Arc<Member>>,
}

impl Principal {
    /// The id under which the member's records are kept.
    pub fn member_id(&self) -> Option<&str> {
        self.member.as_ref().map(|member| member.id.as_str())
    }

    /// What an id of this sender's is known by here.
    pub(super) fn scoped(&self, id: &str) -> String {
        scoped_id(self.member_id(), id)
    }

    pub fn may_use(&self, model: &str) -> bool {
        self.member
            .as_ref()
            .is_none_or(|member| member.may_use(model))
    }
}

/// A client's request, whole and decompressed.
pub struct Incoming {
    pub protocol: Protocol,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The zstd body as it arrived, which a native request forwards when nothing in it changes.
    pub compressed: Option<Bytes>,
    pub principal: Principal,
    pub purpose: Purpose,
}

impl Incoming {
    pub(super) fn header(&self, name: &str) -> Option<String> {
        Some(String::from_utf8_lossy(self.headers.get(name)?.as_bytes()).into())
    }

    /// Whether it is ocx that asks, and no client.
    pub(super) fn is_internal(&self) -> bool {
        matches!(self.purpose, Purpose::KeyProbe { .. } | Purpose::Helper(_))
    }

    /// Whether other streams should not wait while the body is read or encoded.
    pub(super) fn is_slow(&self) -> bool {
        is_slow_json(&self.body)
    }

    /// Whether an official SDK asks. An SDK checks each event, and acts on an HTTP status where
    /// Codex acts on an event.
    pub(super) fn is_from_sdk(&self) -> bool {
        self.protocol != Protocol::Responses || self.headers.contains_key(SDK_HEADER)
    }

    /// Whether the reply is to follow the Open Responses schema.
    pub(super) fn wants_standard_reply(&self) -> bool {
        self.protocol == Protocol::Responses && !self.is_internal() && !is_from_codex(&self.headers)
    }
}

/// Whether a Responses request is Codex's, which takes events that no schema has.
pub fn is_from_codex(headers: &HeaderMap) -> bool {
    let has = |name| headers.contains_key(name);
    (has("originator") || has("thread-id")) && !has(SDK_HEADER)
}

/// What a request is for.
#[derive(Default)]
pub enum Purpose {
    #[default]
    Turn,
    /// `/responses/compact`.
    Compaction,
    /// One of OpenAI's other routes, such as `images/generations`.
    Relay {
        path: String,
    },
    /// A test of one of a provider's keys.
    KeyProbe {
        key_id: String,
    },
    Helper(Box<HelperRequest>),
}

/// Who pays for a request that ocx makes on an agent's behalf.
pub struct HelperRequest {
    pub(super) identity: Identity,
    pub(super) role: String,
    pub(super) budgets: Budgets,
    pub(super) placement: Arc<crate::home::Placement>,
    pub(super) may_store_words: bool,
}

/// An HTTP response in one piece: an error of ocx's, or whatever OpenAI's backend answered.
#[derive(Clone)]
pub struct WholeResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl From<&Failure> for WholeResponse {
    fn from(failure: &Failure) -> Self {
        let mut headers = HeaderMap::new();
        if let Some(delay) = failure.retry_after {
            headers.insert(RETRY_AFTER, (delay.as_secs_f64().ceil() as u64).into());
        }
        let status = StatusCode::from_u16(failure.kind.http().0).unwrap_or(StatusCode::BAD_GATEWAY);
        Self {
            status,
            headers,
            body: failure.http_body().into(),
        }
    }
}

impl WholeResponse {
    /// The words of an error.
    pub fn message(&self) -> String {
        let body: serde_json::Value = serde_json::from_slice(&self.body).unwrap_or_default();
        match body["error"]["message"].as_str() {
            Some(message) => message.to_owned(),
            None => format!("HTTP {}", self.status),
        }
    }

    /// An error in the shape that `protocol` gives to errors.
    pub fn for_client(self, protocol: Protocol) -> Self {
        if protocol != Protocol::Messages {
            return self;
        }
        let body: serde_json::Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let message = body["error"]["message"]
            .as_str()
            .map_or_else(|| String::from_utf8_lossy(&self.body), Into::into);
        let code = body["error"]["code"].as_str().unwrap_or_default();
        let shaped = ocx_wire::client::error_body(protocol, self.status.as_u16(), code, &message);
        Self {
            body: shaped.into(),
            ..self
        }
    }
}

/// The gateway's reply to a request.
pub enum Answer {
    /// Whole SSE events. Dropping the stream cancels the upstream call.
    Events {
        headers: HeaderMap,
        streamed: bool,
        events: BoxStream<'static, String>,
    },
    Whole(WholeResponse),
}

/// A failure on its way to the client.
pub(super) struct RequestFailure {
    pub failure: Failure,
    /// The native backend's own error, which Codex knows how to act on.
    pub verbatim: Option<WholeResponse>,
    /// The failure with the names of keys and settings, where `failure` is worded for a member.
    pub for_admin: Option<Failure>,
}

impl From<Failure> for RequestFailure {
    fn from(failure: Failure) -> Self {
        Self {
            failure,
            verbatim: None,
            for_admin: None,
        }
    }
}

impl RequestFailure {
    /// What is kept as the provider's last error.
    pub fn whole(&self) -> &Failure {
        self.for_admin.as_ref().unwrap_or(&self.failure)
    }

    /// Codex renews its own login on a 401.
    pub fn asks_for_refresh(&self) -> bool {
        self.verbatim
            .as_ref()
            .is_some_and(|rejection| rejection.status == 401)
    }

    /// `None` where the failure is better told in the stream.
    pub fn as_http_error(&self, streamed: bool) -> Option<WholeResponse> {
        let needs_status = !streamed || self.failure.kind.needs_http_status();
        self.verbatim
            .clone()
            .or_else(|| needs_status.then(|| (&self.failure).into()))
    }
}

/// Why a request, or one of its rounds, ended without the model's whole reply.
pub(super) enum Halt {
    Refused(Refusal),
    /// The agent only polls its children, and this call does that without a model.
    Waiting(ocx_wire::json::Object<'static>),
    /// This call waits for the agent's check.
    Checking(ocx_wire::json::Object<'static>),
    /// The answer that was held back for a check.
    Answered(String),
    ShuttingDown,
    Failed(Box<RequestFailure>),
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Halt::Failed(Box::new(failure.into()))
    }
}
