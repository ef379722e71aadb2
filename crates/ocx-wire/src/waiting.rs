//! Recognises a parent that only polls its children, and writes its next wait for it.

use crate::activity::has_timed_out;
use crate::item::Call;
use crate::json::Object;
use crate::moves::{self, Move};
use crate::turn::Turn;
use crate::{mint, object};

const ID_PREFIX: &str = "call_ocxwait";
/// Codex ends a wait as soon as a child answers or the user interrupts, however long it is.
const WAIT_MS: u64 = 60_000;
/// After this many of ours in a row, the model gets to decide again.
const MAX_OWN_WAITS: usize = 10;

fn idle_wait<'t, 'a>(made: Move<'t, 'a>) -> Option<&'t Call<'a>> {
    let [(call, Some(result))] = made.calls[..] else {
        return None;
    };
    (call.name.escaped() == "wait_agent" && has_timed_out(result) && !made.is_followed_by_message)
        .then_some(call)
}

/// The call to answer with, if the last two replies were waits that brought nothing.
pub fn next_wait(turn: &Turn<'_>) -> Option<Object<'static>> {
    let waits: Vec<_> = moves::latest(turn)
        .map_while(idle_wait)
        .take(MAX_OWN_WAITS)
        .collect();
    let [last, _, ..] = waits[..] else {
        return None;
    };
    let own = waits
        .iter()
        .filter(|call| call.id.escaped().starts_with(ID_PREFIX))
        .count();
    if own == MAX_OWN_WAITS {
        return None;
    }
    let decoded = last.arguments.decode();
    let mut arguments = Object::parse(&decoded)?;
    let asked = arguments
        .get("timeout_ms")
        .and_then(|ms| ms.encoded().parse().ok());
    // A model that chose a long wait is not polling.
    if asked.is_some_and(|ms: u64| ms > WAIT_MS) {
        return None;
    }
    arguments.set("timeout_ms", WAIT_MS);
    let mut call = object! {"type": "function_call", "id": mint("fc"), "name": "wait_agent"};
    call.set_some(
        "namespace",
        last.namespace.clone().map(|space| space.into_owned()),
    );
    call.set("call_id", mint(ID_PREFIX));
    call.set("arguments", arguments.encoded());
    Some(call)
}
