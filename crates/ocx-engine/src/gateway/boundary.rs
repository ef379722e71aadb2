//! What goes into the gateway, what comes out, and how a request ends early.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use ocx_wire::failure::{Failure, Kind};
use ocx_wire::identity::Source;
use ocx_wire::protocol::Protocol;

use crate::base::is_slow_json;
use crate::ledger::{Member, scoped_id};

/// Tells Codex that input counts include replayed reasoning. Without it Codex adds its own
/// estimate, and compacts early.
pub const REASONING_INCLUDED: (HeaderName, HeaderValue) = (
    HeaderName::from_static("x-reasoning-included"),
    HeaderValue::from_static("true"),
);

/// Who sends a request.
#[derive(Clone, Default)]
pub struct Principal {
    /// The client is on this machine, and no member.
    pub local: bool,
    pub member: Option<Arc<Member>>,
}

impl Principal {
    pub fn member_name(&self) -> Option<&str> {
        self.member.as_ref().map(|member| member.name.as_str())
    }

    /// What an id of this sender's is known by here.
    pub(super) fn scoped(&self, id: &str) -> String {
        scoped_id(self.member_name(), id)
    }

    pub fn may_use(&self, model: &str) -> bool {
        self.member
            .as_ref()
            .is_none_or(|member| member.may_use(model))
    }

    pub(super) fn refusal_of(&self, model: &str) -> Failure {
        let allowed = self
            .member
            .iter()
            .map(|member| member.models.join(", "))
            .collect::<String>();
        Failure::new(
            Kind::Forbidden,
            format!("You may not use {model} on this gateway. Pick one of: {allowed}."),
        )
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
    pub errand: Option<Errand>,
}

impl Incoming {
    /// Whether other streams should not wait while it is read or encoded.
    pub(super) fn is_slow(&self) -> bool {
        is_slow_json(&self.body)
    }

    /// Whether an official SDK asks. Those check each event, and act on an HTTP status where Codex acts on an event.
    pub(super) fn is_from_sdk(&self) -> bool {
        self.protocol != Protocol::Responses || self.headers.contains_key("x-stainless-lang")
    }
}

/// Why ocx makes a request of its own.
pub enum Errand {
    /// To test one of a provider's keys, by its id.
    Key(String),
    /// For an agent, whose thread and session are billed.
    Help {
        source: Source,
        thread: Option<String>,
        session: Option<String>,
        role: String,
    },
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

impl Rejection {
    /// In the shape that `protocol` gives to errors.
    pub fn for_client(self, protocol: Protocol) -> Self {
        if protocol != Protocol::Messages {
            return self;
        }
        let body: serde_json::Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let message = body["error"]["message"]
            .as_str()
            .map_or_else(|| String::from_utf8_lossy(&self.body), Into::into);
        let shaped = ocx_wire::client::error_body(
            protocol,
            self.status.as_u16(),
            body["error"]["code"].as_str().unwrap_or_default(),
            &message,
        );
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
    Rejected(Rejection),
}

/// Ids rise with time, which keeps the ledger's index cheap.
pub(super) fn new_request_id() -> String {
    format!("req_{:x}{:08x}", crate::base::now_ms(), fastrand::u32(..))
}

/// `x-request-id` stays the native backend's where it gave one, since OpenAI's support asks for
/// that.
pub(super) fn name_request(headers: &mut HeaderMap, id: &str) {
    let Ok(id) = HeaderValue::from_str(id) else {
        return;
    };
    headers.entry("x-request-id").or_insert_with(|| id.clone());
    headers.insert("x-ocx-request-id", id);
}

/// A failure on its way to the client.
pub(super) struct Fault {
    pub failure: Failure,
    /// The native backend's own error, which Codex knows how to act on.
    pub verbatim: Option<Rejection>,
    /// The same with the keys' and settings' names, where `failure` is worded for a member.
    pub for_admin: Option<Failure>,
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self {
            failure,
            verbatim: None,
            for_admin: None,
        }
    }
}

impl Fault {
    /// What is kept as its provider's last error.
    pub fn whole(&self) -> &Failure {
        self.for_admin.as_ref().unwrap_or(&self.failure)
    }

    /// Codex renews its own login on a 401.
    pub fn asks_for_refresh(&self) -> bool {
        self.verbatim
            .as_ref()
            .is_some_and(|rejection| rejection.status == 401)
    }

    /// None where it is better told in the stream.
    pub fn as_http_error(&self, streamed: bool) -> Option<Rejection> {
        let needs_status = !streamed || self.failure.kind.needs_http_status();
        self.verbatim
            .clone()
            .or_else(|| needs_status.then(|| (&self.failure).into()))
    }
}

/// Why a request, or one of its rounds, ended without the model's whole reply.
pub(super) enum Halt {
    /// The user stopped this agent.
    Stopped,
    /// With the notice for its parent.
    OverBudget(String),
    /// The agent only polls its children, and this call does that without a model.
    Waiting(ocx_wire::json::Object<'static>),
    ShuttingDown,
    Failed(Box<Fault>),
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Halt::Failed(Box::new(failure.into()))
    }
}
