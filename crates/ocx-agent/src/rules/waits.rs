//! Makes the next wait for a parent that only polls its children, so that no model is called.

use ocx_wire::item::Call;

use crate::context::Context;
use crate::history::{Reply, latest_replies};
use crate::verdict::Verdict;

const ID_PREFIX: &str = "call_ocxwait";
/// The client ends a wait as soon as a child answers or the user interrupts, however long it is.
const WAIT_MS: u64 = 60_000;
/// After this many of ocx's waits in a row, the model gets to decide again.
const MAX_OWN_WAITS: usize = 10;
/// The model is called this long before its cached prompt would expire.
const CACHE_MARGIN_MS: i64 = 30_000;

/// A wait, if the last two replies were waits that brought nothing and a child is still at work.
pub fn check(context: &Context<'_>) -> Option<Verdict> {
    if context.config.cheap_waits == Some(false) || context.identity.compaction {
        return None;
    }
    let waits: Vec<_> = latest_replies(context.turn)
        .map_while(|reply| idle_wait(context, reply))
        .take(MAX_OWN_WAITS)
        .collect();
    let [last, _, ..] = waits[..] else {
        return None;
    };
    let own_waits = waits
        .iter()
        .take_while(|call| call.id.escaped().starts_with(ID_PREFIX));
    let own_waits = own_waits.count();
    // One call at the cached price costs less than a prompt that is read anew.
    let outlasts_cache = context
        .agent
        .last_call()
        .filter(|call| call.is_cached())
        .is_some_and(|call| {
            let waited_ms = (context.now_ms - call.at_ms).max(own_waits as i64 * WAIT_MS as i64);
            waited_ms + WAIT_MS as i64 + CACHE_MARGIN_MS > call.lifetime_ms()
        });
    let mut children = context.agent.children().iter().rev();
    if own_waits == MAX_OWN_WAITS
        || outlasts_cache
        || !children.any(|child| context.peers.agent(child).is_at_work())
    {
        return None;
    }
    let mut call = context.client().longer_wait(last, WAIT_MS)?;
    call.set("call_id", ocx_wire::mint(ID_PREFIX));
    Some(Verdict::Wait(call))
}

fn idle_wait<'t>(context: &Context<'_>, reply: Reply<'t>) -> Option<&'t Call<'t>> {
    let [(call, Some(result))] = &reply.calls[..] else {
        return None;
    };
    (context.client().is_idle_wait(call, result) && !reply.is_followed_by_message).then_some(*call)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::event::AgentEvent;
    use crate::state::State;
    use crate::testing::Scene;
    use crate::verdict::Verdict;

    /// For each of three waits that time out, whether ocx makes the next one.
    fn taken_over(timeout_ms: u64, is_child_at_work: bool) -> [bool; 3] {
        let mut scene = Scene::codex();
        scene.agent.apply(&AgentEvent::ChildJoined {
            child: "grandchild".into(),
            spawn: None,
        });
        if is_child_at_work {
            scene.peer.apply(&AgentEvent::TaskBegan { at_ms: 0 });
        }
        [(); 3].map(|()| {
            let result = json!(r#"{"timed_out":true}"#);
            scene.run_tool("wait_agent", json!({"timeout_ms": timeout_ms}), result);
            matches!(scene.decide().0, Verdict::Wait(_))
        })
    }

    #[test]
    fn the_model_is_called_before_its_cache_expires() {
        for (is_kept_for_an_hour, expected) in [(false, false), (true, true)] {
            let mut scene = Scene::codex();
            let call = crate::rules::cache::LastCall {
                is_kept_for_an_hour,
                cached_tokens: 5000,
                ..Default::default()
            };
            scene.agent.apply(&AgentEvent::Called { call });
            scene.agent.apply(&AgentEvent::ChildJoined {
                child: "grandchild".into(),
                spawn: None,
            });
            scene.peer.apply(&AgentEvent::TaskBegan { at_ms: 0 });
            for _ in 0..2 {
                scene.run_tool("wait_agent", json!({}), json!(r#"{"timed_out":true}"#));
            }
            let waits = [200_000, 220_000].map(|now_ms| {
                scene.now_ms = now_ms;
                matches!(scene.decide().0, Verdict::Wait(_))
            });
            assert_eq!(waits, [true, expected]);
        }
    }

    #[test]
    fn short_waits_are_taken_over_after_the_second_while_a_child_works() {
        assert_eq!(taken_over(10_000, true), [false, true, true]);
        assert_eq!(taken_over(10_000, false), [false; 3]);
        assert_eq!(taken_over(300_000, true), [false; 3]);
    }
}
