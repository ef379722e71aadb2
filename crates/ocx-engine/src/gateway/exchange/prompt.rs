//! What is learnt from an agent's prompt once a provider has billed it.

use ocx_agent::rules::cache::{self, CacheMiss, LastCall, PromptHashes};
use ocx_agent::{Agent, AgentEvent, Anatomy};
use ocx_wire::event::Usage;

use super::round::Round;
use crate::agents::Handle;
use crate::base::{now_ms, offload};
use crate::gateway::request::Request;

/// What is kept of a prompt after its body has gone.
pub struct Prompt {
    hashes: PromptHashes,
    anatomy: Anatomy,
    is_summary: bool,
    sent_ms: i64,
}

impl Prompt {
    /// None for a request that is not an agent's own work.
    pub fn of(request: &Request<'_>) -> Option<Self> {
        request.identity.agent_thread()?;
        Some(offload(request.incoming.is_slow(), || Self {
            hashes: PromptHashes::of(request.turn, request.agent.get().last_call()),
            anatomy: Anatomy::of(request.turn),
            is_summary: request.identity.compaction,
            sent_ms: now_ms(),
        }))
    }

    /// Records the call as the agent's last. Returns how it missed the cache, and unless it was for a
    /// summary what filled its window.
    pub fn billed(
        self,
        agent: &Handle<Agent>,
        round: &Round,
        usage: &Usage,
    ) -> (Option<CacheMiss>, Option<Anatomy>) {
        let pricing = &round.pricing;
        // A call that writes all of its prompt to the cache is followed by one that reads it.
        let as_read = Usage {
            cached: usage.cache_write,
            cache_write: 0,
            ..*usage
        };
        let next_usd = if usage.cached == 0 && usage.cache_write > 0 {
            pricing.listed_cost(&as_read)
        } else {
            None
        };
        let call = LastCall {
            at_ms: self.sent_ms,
            model: round.target.slug.clone(),
            credential: round.credential_label.clone(),
            effort: round.effort.clone(),
            prompt: self.hashes,
            is_summary: self.is_summary,
            input_tokens: usage.input,
            cached_tokens: usage.cached + usage.cache_write,
            is_kept_for_an_hour: usage.cache_write_1h > 0,
            next_usd: if self.is_summary {
                0.0
            } else {
                next_usd.or(pricing.cost(usage)).unwrap_or(0.0)
            },
        };
        let miss = cache::miss(agent.get().last_call(), &call, usage, |own| {
            pricing.listed_cost(own)
        });
        agent.record(AgentEvent::Called { call });
        (
            miss,
            (!self.is_summary).then(|| self.anatomy.fit(usage.input, round.window)),
        )
    }
}
