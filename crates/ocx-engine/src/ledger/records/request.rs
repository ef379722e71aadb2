//! What is recorded of a request. A record holds no body and no key.

use ocx_wire::event::Usage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::estimated::Estimated;
use super::states::{AttemptOutcome, Outcome};
use crate::ledger::sql::{self, Row};
use ocx_agent::Repeat;
use ocx_agent::rules::cache::CacheMiss;
use std::collections::BTreeMap;

/// The kinds of request that ocx makes on an agent's behalf.
pub const HELPER_KINDS: [&str; 4] = ["search", "vision", "recovery", "reviewer"];

/// Counts of tokens.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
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
    pub(in crate::ledger) const COLUMNS: &str = "input, cached, cache_write, output, reasoning";

    pub(in crate::ledger) fn from_row(row: &Row) -> sql::Result<Self> {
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

/// Where a cost comes from.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PriceSource {
    /// The provider's reply stated the cost, so there are no rates.
    Reply,
    /// The user's `modelCosts`, or the provider's listing.
    #[default]
    Stated,
    /// The table of prices that ocx is built with.
    Published,
}

/// The dollars for a million tokens of each kind that a round had.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rates {
    pub source: PriceSource,
    pub input: Option<f64>,
    pub output: Option<f64>,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

impl Rates {
    /// Each rate is what the last token of its kind added to `cost`, so tiers are accounted for.
    pub fn of(
        source: PriceSource,
        usage: &Usage,
        cost: impl Fn(&Usage) -> Option<f64>,
    ) -> Option<Self> {
        if usage.cost_usd.is_some() {
            return Some(Self {
                source: PriceSource::Reply,
                ..Self::default()
            });
        }
        let whole = cost(usage)?;
        let per_million = |usd: f64| (usd * 1e11).round().abs() / 1e5;
        let rate = |count: u64, remove_one: fn(&mut Usage)| {
            let mut less = (count > 0).then_some(*usage)?;
            remove_one(&mut less);
            Some(per_million(whole - cost(&less)?))
        };
        Some(Self {
            source,
            input: rate(
                usage.input.saturating_sub(usage.cached + usage.cache_write),
                |own| own.input -= 1,
            ),
            output: rate(usage.output, |own| own.output -= 1),
            // This rate is also given for a round that missed the cache.
            cache_read: cost(&Usage {
                input: usage.input + 1,
                cached: usage.cached + 1,
                ..*usage
            })
            .map(|more| per_million(more - whole)),
            cache_write: rate(usage.cache_write.min(usage.input), |own| {
                own.input -= 1;
                own.cache_write -= 1;
                own.cache_write_1h = own.cache_write_1h.saturating_sub(1);
            }),
        })
    }
}

/// One round of a request, or a model that was passed over.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttemptRecord {
    pub model: String,
    pub provider: Option<String>,
    pub outcome: AttemptOutcome,
    /// Which key or account, by its id.
    pub credential: Option<String>,
    pub status: Option<u16>,
    pub detail: Option<String>,
    /// From the start of the request.
    pub started_ms: i64,
    pub duration_ms: i64,
    /// What this round was billed, however it ended.
    #[serde(flatten)]
    pub usage: Tokens,
    /// The tier that the provider says it served, where that is not the standard one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_tier: Option<String>,
    pub cost_usd: Option<f64>,
    /// What `costUsd` was worked out from. Null in records of 0.1.0.
    pub rates: Option<Rates>,
    /// The part of the cache writes that is kept for an hour.
    pub cache_write_1h_tokens: u64,
    /// The provider's own web searches.
    pub searches: u64,
    /// The round was billed, at a price that is not known.
    pub unpriced: bool,
    /// The provider counted no tokens for this round, so they were estimated.
    pub estimated: bool,
}

impl AttemptRecord {
    pub fn estimated_part(&self) -> Estimated {
        if !self.estimated {
            return Estimated::default();
        }
        Estimated {
            tokens: self.usage.total(),
            cost_usd: self.cost_usd.unwrap_or(0.0),
        }
    }

    /// The round's usage, as far as a price depends on it.
    pub fn billed_usage(&self) -> Usage {
        Usage {
            input: self.usage.input_tokens as u64,
            cached: self.usage.cached_tokens as u64,
            cache_write: self.usage.cache_write_tokens as u64,
            cache_write_1h: self.cache_write_1h_tokens,
            output: self.usage.output_tokens as u64,
            searches: self.searches,
            tier: self
                .service_tier
                .as_deref()
                .and_then(ocx_wire::event::ServiceTier::named),
            ..Usage::default()
        }
    }

    pub fn is_billed(&self) -> bool {
        self.cost_usd.is_some() || self.unpriced
    }
}

/// One request, with the tokens and cost of all its rounds.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub id: i64,
    /// As in the reply's headers and the log.
    pub request_id: Option<String>,
    pub started_ms: i64,
    pub session_id: Option<String>,
    pub thread_id: Option<String>,
    pub parent_id: Option<String>,
    /// The member whose token the request came with.
    pub member: Option<String>,
    /// The folder of its project, or else of its repository.
    pub project: Option<String>,
    /// The run of `ocx codex` or `ocx claude`.
    pub run_id: Option<String>,
    pub kind: String,
    pub role: String,
    pub requested_model: String,
    pub served_model: Option<String>,
    pub provider: Option<String>,
    pub requested_effort: Option<String>,
    pub served_effort: Option<String>,
    /// Why the served model is not simply the requested one.
    pub reason: Option<String>,
    pub outcome: Outcome,
    pub error: Option<String>,
    /// Something that looked wrong in a request that did not fail.
    pub warning: Option<String>,
    /// Time spent in a provider's queue, or waiting for a busy one.
    pub waited_ms: i64,
    pub first_content_ms: Option<i64>,
    pub duration_ms: i64,
    #[serde(flatten)]
    pub usage: Tokens,
    /// The provider counted no tokens, so they were estimated.
    pub estimated: bool,
    pub cost_usd: Option<f64>,
    /// The cost leaves out a round whose price is not known.
    pub unpriced: bool,
    /// Null for a hit, and for a request that is not an agent's own.
    pub cache_miss: Option<CacheMiss>,
    pub repeat: Option<Repeat>,
    /// What the declarations of each MCP server's tools took of the prompt.
    #[serde(default)]
    pub mcp_tool_tokens: BTreeMap<String, u64>,
    pub attempts: Vec<AttemptRecord>,
    /// The request is part of an agent's own work, and so belongs in the tree.
    #[serde(skip)]
    pub is_agent: bool,
}

impl Request {
    pub fn estimated_part(&self) -> Estimated {
        let mut sum = Estimated::default();
        for attempt in &self.attempts {
            sum.add(&attempt.estimated_part());
        }
        sum
    }

    pub(crate) fn is_helper(&self) -> bool {
        HELPER_KINDS.contains(&self.kind.as_str())
    }

    /// Whether this is one of the `requests` that the tree shows and that budgets limit: a client
    /// made it, and a provider billed it.
    pub(crate) fn is_counted(&self) -> bool {
        !self.is_helper() && self.attempts.iter().any(AttemptRecord::is_billed)
    }

    /// The thread of the agent whose own work this request is.
    pub fn agent_thread(&self) -> Option<&str> {
        if self.is_agent {
            self.thread_id.as_deref()
        } else {
            None
        }
    }
}
