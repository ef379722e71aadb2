//! The stage that reads what is new in a history: results, refused spawns, loops and changed files.

use std::hash::{DefaultHasher, Hasher};

use ocx_wire::activity::{self, Action, Effect};
use ocx_wire::item::Call;
use ocx_wire::moves::{self, Move};

use super::admit::Request;
use crate::agents::{Trail, normalised};
use crate::base::now_ms;
use crate::ledger::{Finished, Message, WarningKind};

const MAX_NEW_MOVES: usize = 32;
const LOOP_NOTICE: &str = "You are in a loop: you have repeated the same calls, and got the same \
                           results. Doing so again will show nothing new. Try something else, or \
                           report what you have.";

pub fn watch(request: &Request<'_>) {
    let Some(thread) = request.agent() else {
        return;
    };
    let mut steps = Vec::new();
    for made in new_moves(request) {
        let mut fingerprint = DefaultHasher::new();
        let mut breaks_trail = made.calls.is_empty();
        for (call, result) in made
            .calls
            .iter()
            .filter_map(|(call, result)| Some((*call, (*result)?)))
        {
            let effect = Effect::of(call, result);
            activity::fingerprint(call, result, &mut fingerprint);
            breaks_trail |= effect.is_poll(call, result);
            steps.push(finish(request, thread, call, result, effect));
        }
        request.with_thread(|known| {
            if breaks_trail {
                known.trail = Trail::default()
            } else {
                known.trail.push(fingerprint.finish())
            }
        });
    }
    if let Some(last) = steps.last()
        && request.config().loop_detection != Some(false)
    {
        notice_loop(request, thread, &last.action);
    }
    if !steps.is_empty() {
        request.gateway.ledger.send(Message::Finished {
            thread: thread.to_owned(),
            steps,
            at_ms: now_ms(),
        });
    }
}

/// Oldest first.
fn new_moves<'r>(request: &Request<'r>) -> Vec<Move<'r, 'r>> {
    let length = request.turn.input.len();
    let read_to = request.with_thread(|known| std::mem::replace(&mut known.read_to, length));
    let moves = moves::latest(request.turn);
    let mut new: Vec<_> = if request.is_first || read_to > length {
        // What comes before a forked child's task is its parent's work.
        moves
            .take(1)
            .filter(|made| !(request.identity.is_child() && made.is_followed_by_message))
            .collect()
    } else {
        moves
            .take_while(|made| made.end > read_to)
            .take(MAX_NEW_MOVES)
            .collect()
    };
    new.reverse();
    new
}

fn finish(
    request: &Request<'_>,
    thread: &str,
    call: &Call<'_>,
    result: &str,
    effect: Effect,
) -> Finished {
    let mut action = Action::of(call);
    let mut files = if effect.has_failed {
        Vec::new()
    } else {
        activity::changed_files(call, result)
    };
    if !files.is_empty() {
        let folder = moves::working_folder(request.turn);
        for path in &mut files {
            *path = normalised(path, folder.as_deref());
            notice_conflicts(request, thread, path);
        }
    }
    if !request.records_text() {
        action.summary.clear();
        files.clear();
    }
    if let Some(target) = activity::interrupted_agent(call, result) {
        request.gateway.ledger.send(Message::Interrupted {
            parent: thread.to_owned(),
            target_as_id: request.incoming.principal.scoped(&target),
            target,
        });
    }
    if activity::is_refused_spawn(call, result) {
        request
            .gateway
            .warn(thread, WarningKind::SpawnRefused, &action.call_id, || {
                let reason: String =
                    serde_json::from_str(&format!("\"{result}\"")).unwrap_or_default();
                let task: String = action.summary.chars().take(60).collect();
                let which = if task.is_empty() {
                    task
                } else {
                    format!(" ({task})")
                };
                format!("Codex refused a spawn{which}: {reason}")
            });
    }
    Finished {
        action,
        effect,
        files,
    }
}

fn notice_conflicts(request: &Request<'_>, thread: &str, path: &str) {
    let gateway = request.gateway;
    let session = request.identity.session.as_deref().unwrap_or(thread);
    let shown = if request.records_text() {
        path
    } else {
        "the same file"
    };
    for other in gateway.writes.note(&gateway.agents, session, thread, path) {
        for (warned, about) in [(thread, other.as_str()), (other.as_str(), thread)] {
            let name = gateway.name_of(about);
            gateway.warn(
                warned,
                WarningKind::Conflict,
                &format!("{about} {path}"),
                || format!("{name} also changed {shown} while both were at work."),
            );
        }
        let name = gateway.name_of(&other);
        gateway.tell(thread, &format!("{other} {path}"), || {
            format!(
                "Another agent ({name}) has also changed {path} while you were both at work. Read \
                 it again before you rely on it, keep that agent's changes, and mention the \
                 conflict in your report."
            )
        });
    }
}

fn notice_loop(request: &Request<'_>, thread: &str, last: &Action) {
    let position = request.turn.input.len();
    let is_new = request.with_thread(|known| {
        known.trail.repetition().is_some()
            && *known.trail.noticed_at.get_or_insert(position) == position
    });
    if !is_new {
        return;
    }
    let key = format!("loop {position} {}", last.call_id);
    request.gateway.warn(thread, WarningKind::Loop, &key, || {
        format!(
            "It keeps repeating calls with the same results, such as: {} {}",
            last.tool, last.summary
        )
    });
    if request.identity.is_child() {
        request
            .gateway
            .tell(thread, &key, || LOOP_NOTICE.to_owned());
    }
}
