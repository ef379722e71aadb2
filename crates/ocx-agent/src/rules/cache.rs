//! How long a prompt is kept in a provider's cache, and why a request missed that cache.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;
use ocx_wire::event::Usage;
use ocx_wire::identity::{Identity, Source};
use ocx_wire::item::Item;
use ocx_wire::turn::Turn;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The shortest time for which providers keep a prompt.
pub(crate) const SHORT_LIFETIME_MS: i64 = 5 * 60_000;
const HOUR_MS: i64 = 60 * 60_000;
/// Providers cache no shorter prompt, and round to blocks below this size.
const MIN_MISSED_TOKENS: u64 = 1024;

/// Under `cacheRetention: auto`, only a main agent waits for a person. The benchmark `cache_retention`
/// compares this with other policies.
pub fn is_worth_an_hour(identity: &Identity) -> bool {
    identity.source == Source::Main && identity.thread.is_some() && !identity.compaction
}

/// Hashes of a prompt's parts. A new build may hash otherwise, and so name one wrong cause.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct PromptHashes {
    instructions: u64,
    tools: u64,
    history: u64,
    items: usize,
    /// Whether the history begins with all of the last call's.
    #[serde(skip)]
    is_continued: bool,
}

/// Feeds in what a provider reads of an item, without the ids that clients add and drop.
fn hash_item(item: &Item<'_>, hasher: &mut impl Hasher) {
    match item {
        Item::Message { parts, .. }
        | Item::AgentMessage { parts, .. }
        | Item::Output { parts, .. } => parts.hash(hasher),
        Item::Call(call) => (&call.name, &call.arguments).hash(hasher),
        Item::Compaction(summary) => summary.hash(hasher),
        _ => std::mem::discriminant(item).hash(hasher),
    }
}

impl PromptHashes {
    pub fn of(turn: &Turn<'_>, last: Option<&LastCall>) -> Self {
        let [mut instructions, mut tools, mut history] =
            [(); 3].map(|()| FixedState::default().build_hasher());
        turn.instructions.hash(&mut instructions);
        let preamble = turn.preamble_len();
        turn.items()
            .take(preamble)
            .for_each(|item| hash_item(item, &mut instructions));
        for tool in &turn.tools {
            (&tool.namespace, &tool.name, &tool.description).hash(&mut tools);
            tool.parameters
                .iter()
                .for_each(|schema| schema.write_parts(&mut |part| tools.write(part.as_bytes())));
        }
        let before = last.map(|last| last.prompt).unwrap_or_default();
        let mut is_continued = before.items == 0;
        for (count, item) in (1..).zip(turn.items().skip(preamble)) {
            hash_item(item, &mut history);
            is_continued |= count == before.items && history.finish() == before.history;
        }
        Self {
            instructions: instructions.finish(),
            // Codex asks for a summary without its tools, which ocx puts back.
            tools: if turn.tools.is_empty() {
                before.tools
            } else {
                tools.finish()
            },
            history: history.finish(),
            items: turn.input.len() - preamble,
            is_continued,
        }
    }
}

/// An agent's latest call that a model served.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct LastCall {
    pub at_ms: i64,
    pub model: String,
    /// The key or account, where there is a choice.
    pub credential: Option<String>,
    pub effort: Option<String>,
    pub prompt: PromptHashes,
    pub is_summary: bool,
    pub input_tokens: u64,
    /// The tokens that were read from the cache or written to it.
    pub cached_tokens: u64,
    pub is_kept_for_an_hour: bool,
    /// What another call like it is likely to cost.
    pub next_usd: f64,
}

impl LastCall {
    pub(crate) fn is_cached(&self) -> bool {
        self.cached_tokens >= MIN_MISSED_TOKENS
    }

    pub(crate) fn lifetime_ms(&self) -> i64 {
        if self.is_kept_for_an_hour {
            HOUR_MS
        } else {
            SHORT_LIFETIME_MS
        }
    }
}

/// Why a prompt was not read from the cache.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MissCause {
    FirstRequest,
    Compaction,
    ModelChanged,
    KeyChanged,
    ToolsChanged,
    InstructionsChanged,
    Expired,
    EffortChanged,
    HistoryChanged,
    #[serde(other)]
    Unknown,
}

/// The part of a prompt that a provider read anew, though it had been sent before or had to be sent once.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CacheMiss {
    pub cause: MissCause,
    pub tokens: u64,
    /// Since the agent's last call.
    pub idle_minutes: i64,
    /// What those tokens cost beyond their cached price. Null where prices are not known.
    pub cost_usd: Option<f64>,
}

impl CacheMiss {
    pub fn priced(self, usage: &Usage, cost: impl Fn(&Usage) -> Option<f64>) -> Self {
        let cache_write = usage.cache_write.saturating_sub(self.tokens);
        let as_hit = Usage {
            cached: usage.cached + self.tokens,
            cache_write,
            ..*usage
        };
        let cost_usd = cost(usage)
            .zip(cost(&as_hit))
            .map(|(paid, least)| (paid - least).max(0.0));
        Self { cost_usd, ..self }
    }
}

/// None for a hit, and for a model that shows no sign of having a cache.
pub fn miss(
    last: Option<&LastCall>,
    call: &LastCall,
    usage: &Usage,
    cost: impl Fn(&Usage) -> Option<f64>,
) -> Option<CacheMiss> {
    let idle_ms = last.map_or(0, |last| call.at_ms - last.at_ms);
    let cause = match last {
        None => MissCause::FirstRequest,
        Some(last) if last.is_summary && !call.is_summary => MissCause::Compaction,
        Some(last) if last.model != call.model => MissCause::ModelChanged,
        Some(last) if last.credential != call.credential => MissCause::KeyChanged,
        // A provider that bills its writes keeps to its lifetimes, so the change made no difference.
        Some(last)
            if idle_ms >= last.lifetime_ms() && usage.cache_write > 0 && usage.cached == 0 =>
        {
            MissCause::Expired
        }
        Some(last) if last.prompt.tools != call.prompt.tools => MissCause::ToolsChanged,
        Some(last) if last.prompt.instructions != call.prompt.instructions => {
            MissCause::InstructionsChanged
        }
        Some(last) if idle_ms >= last.lifetime_ms() => MissCause::Expired,
        Some(last) if last.effort != call.effort => MissCause::EffortChanged,
        Some(_) if !call.prompt.is_continued => MissCause::HistoryChanged,
        Some(_) => MissCause::Unknown,
    };
    let expected = last.map_or(usage.input, |last| last.input_tokens.min(usage.input));
    let tokens = expected.saturating_sub(usage.cached);
    if usage.estimated || tokens < MIN_MISSED_TOKENS.max(expected / 10) {
        return None;
    }
    let miss = CacheMiss {
        cause,
        tokens,
        idle_minutes: idle_ms / 60_000,
        cost_usd: None,
    }
    .priced(usage, cost);
    let has_cache = miss.cost_usd > Some(0.0)
        || call.cached_tokens > 0
        || last.is_some_and(|last| last.cached_tokens > 0);
    (has_cache || cause != MissCause::Unknown).then_some(miss)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{turn, user};

    fn call(last: Option<&LastCall>, change: impl FnOnce(&mut Value)) -> LastCall {
        let mut body = json!({
            "model": "m",
            "instructions": "Work.",
            "tools": [{"type": "function", "name": "shell", "parameters": {"type": "object"}}],
            "input": [user("One."), user("Two.")],
        });
        change(&mut body);
        let prompt = PromptHashes::of(&turn(&body.to_string()), last);
        LastCall {
            prompt,
            input_tokens: 10_000,
            cached_tokens: 9000,
            ..LastCall::default()
        }
    }

    /// A token costs a dollar, and a tenth of that from the cache.
    fn cost(usage: &Usage) -> Option<f64> {
        Some(usage.input as f64 - 0.9 * usage.cached as f64)
    }

    #[test]
    fn each_miss_has_its_cause_and_costs_only_what_was_sent_before() {
        let last = call(None, |_| ());
        let with = |key: &str, value: Value| call(Some(&last), |body| body[key] = value);
        let longer = with("input", json!([user("One."), user("Two."), user("Three.")]));
        let usage = Usage {
            input: 12_000,
            ..Usage::default()
        };
        for (next, cause) in [
            (longer.clone(), MissCause::Unknown),
            (
                LastCall {
                    at_ms: 360_000,
                    ..longer.clone()
                },
                MissCause::Expired,
            ),
            (
                LastCall {
                    model: "other".into(),
                    ..longer.clone()
                },
                MissCause::ModelChanged,
            ),
            (
                LastCall {
                    credential: Some("key 2".into()),
                    ..longer.clone()
                },
                MissCause::KeyChanged,
            ),
            (
                with("instructions", json!("Rest.")),
                MissCause::InstructionsChanged,
            ),
            (
                with("tools", json!([{"type": "function", "name": "shell"}])),
                MissCause::ToolsChanged,
            ),
            (
                with("input", json!([user("Uno."), user("Two.")])),
                MissCause::HistoryChanged,
            ),
        ] {
            let found = miss(Some(&last), &next, &usage, cost).unwrap();
            assert_eq!(
                (found.cause, found.tokens, found.cost_usd),
                (cause, 10_000, Some(9000.0))
            );
        }
        let kept_long = LastCall {
            is_kept_for_an_hour: true,
            ..last.clone()
        };
        let later = LastCall {
            at_ms: 360_000,
            ..longer.clone()
        };
        assert_eq!(
            miss(Some(&kept_long), &later, &usage, cost).unwrap().cause,
            MissCause::Unknown
        );
        assert_eq!(
            miss(
                Some(&last),
                &longer,
                &Usage {
                    cached: 9900,
                    ..usage
                },
                cost
            ),
            None
        );
    }
}
