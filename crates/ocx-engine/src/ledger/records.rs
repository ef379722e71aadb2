//! What is recorded of a request. It holds no body and no key.

use ocx_wire::event::Usage;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tokens {
    /// Cached tokens included.
    pub input_tokens: i64,
    pub cached_tokens: i64,
    pub cache_write_tokens: i64,
    /// Reasoning tokens included.
    pub output_tokens: i64,
    pub reasoning_tokens: i64,
}

impl Tokens {
    pub(super) const COLUMNS: &str = "input, cached, cache_write, output, reasoning";

    pub(super) fn from_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            input_tokens: row.get("input")?,
            cached_tokens: row.get("cached")?,
            cache_write_tokens: row.get("cache_write")?,
            output_tokens: row.get("output")?,
            reasoning_tokens: row.get("reasoning")?,
        })
    }

    pub fn total(&self) -> i64 {
        self.input_tokens + self.output_tokens
    }

    pub fn cache_rate(&self) -> Option<f64> {
        (self.input_tokens > 0).then(|| self.cached_tokens as f64 / self.input_tokens as f64)
    }

    pub fn add(&mut self, more: &Self) {
        self.input_tokens += more.input_tokens;
        self.cached_tokens += more.cached_tokens;
        self.cache_write_tokens += more.cache_write_tokens;
        self.output_tokens += more.output_tokens;
        self.reasoning_tokens += more.reasoning_tokens;
    }
}

impl From<&Usage> for Tokens {
    fn from(usage: &Usage) -> Self {
        Self {
            input_tokens: usage.input as i64,
            cached_tokens: usage.cached as i64,
            cache_write_tokens: usage.cache_write as i64,
            output_tokens: usage.output as i64,
            reasoning_tokens: usage.reasoning as i64,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttemptRecord {
    pub model: String,
    /// `served`, `failed`, `skipped` or `cancelled`.
    pub outcome: String,
    /// Which key or account, by its id.
    pub credential: Option<String>,
    pub status: Option<u16>,
    pub detail: Option<String>,
    /// From the start of the request.
    pub started_ms: i64,
    pub duration_ms: i64,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub id: i64,
    pub started_ms: i64,
    pub session_id: Option<String>,
    pub thread_id: Option<String>,
    pub parent_id: Option<String>,
    pub kind: String,
    pub role: String,
    pub requested_model: String,
    pub served_model: Option<String>,
    pub provider: Option<String>,
    pub requested_effort: Option<String>,
    pub served_effort: Option<String>,
    /// Why the served model is not simply the requested one.
    pub reason: Option<String>,
    /// `completed`, `incomplete`, `failed`, `cancelled`, `stopped` or `budget`.
    pub outcome: String,
    pub error: Option<String>,
    pub first_content_ms: Option<i64>,
    pub duration_ms: i64,
    #[serde(flatten)]
    pub usage: Tokens,
    /// The provider counted no tokens, so they were estimated.
    pub estimated: bool,
    pub cost_usd: Option<f64>,
    pub attempts: Vec<AttemptRecord>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Active,
    Done,
    Failed,
    Cancelled,
    Stopped,
    Budget,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Status::Active => "active",
            Status::Done => "done",
            Status::Failed => "failed",
            Status::Cancelled => "cancelled",
            Status::Stopped => "stopped",
            Status::Budget => "budget",
        }
    }
}
