//! Notices a new prompt, and the first edit after it. A `plan-then-execute` combo changes its model
//! at both.

use ocx_wire::item::{Item, Part, Role};
use ocx_wire::turn::Turn;

use crate::context::Context;
use crate::event::{AgentEvent, Note};
use crate::verdict::Effects;

/// How clients begin their own words in a user's message.
const CLIENT_TAGS: [&str; 9] = [
    "# AGENTS.md instructions",
    "<codex_internal_context",
    "<environment_context",
    "<goal_context",
    "<subagent_notification",
    "<system-reminder",
    "<task-notification",
    "<turn_aborted",
    "<user_instructions",
];

/// The messages that a user has written, from this position of the history on.
fn written_after<'t>(turn: &'t Turn<'t>, position: usize) -> impl Iterator<Item = &'t Item<'t>> {
    let entries = turn.input.iter().skip(position);
    // A note of the user's has been read by the time that the client sends it back.
    let entries = entries.filter(|entry| !entry.raw.word("id").starts_with("msg_note_"));
    entries.map(|entry| &entry.item).filter(|item| match item {
        Item::Message {
            role: Role::User,
            parts,
        } => parts.iter().any(is_users),
        _ => false,
    })
}

fn is_users(part: &Part<'_>) -> bool {
    let text = part.text().map_or("", |text| text.escaped());
    !CLIENT_TAGS.iter().any(|tag| text.starts_with(tag))
}

/// Whether a user has written something from this position of the history on.
pub(crate) fn any_after(turn: &Turn<'_>, position: usize) -> bool {
    written_after(turn, position).next().is_some()
}

pub(crate) fn count_after(turn: &Turn<'_>, position: usize) -> usize {
    written_after(turn, position).count()
}

/// All that the agent was asked, oldest first: its tasks, its user's prompts and their notes.
pub fn instructions(turn: &Turn<'_>) -> Vec<String> {
    let parts = turn.items().flat_map(|item| match item {
        Item::Message {
            role: Role::User,
            parts,
        }
        | Item::AgentMessage { parts, .. } => parts.as_slice(),
        _ => &[],
    });
    let texts = parts.filter(|part| is_users(part)).filter_map(Part::text);
    texts.map(|text| text.decode().into_owned()).collect()
}

/// Runs after the finished calls have been read.
pub(crate) fn observe(context: &Context<'_>, effects: &mut Effects) {
    let agent = context.agent;
    if effects
        .finished_calls
        .iter()
        .any(|call| call.outcome.is_edit)
    {
        effects.events.push(AgentEvent::Edited);
    }
    let is_summary = context.identity.compaction;
    effects.events.push(AgentEvent::Summarising { is_summary });
    if is_summary {
        return;
    }
    // A summary is a user's message too, and renumbers the history.
    let read_to = agent.history_length();
    let is_rewritten = agent.is_summarised() || read_to > context.turn.input.len();
    let is_prompted = if is_rewritten || context.identity.is_child() {
        agent.has_answered()
    } else {
        read_to > 0 && any_after(context.turn, read_to)
    };
    if is_prompted {
        effects.events.push(AgentEvent::Prompted {
            at_ms: context.now_ms,
        });
    }
}

/// What the first model of a `plan-then-execute` combo is told, once for each prompt.
pub fn planning_note(prompts: u32) -> Note {
    Note::from_ocx(
        &format!("plan {prompts}"),
        "If this task needs changes to files: read what you need, write out a complete plan in a \
         message, and make the first edit in that same reply. Another model carries on from there, \
         and sees your messages and calls but not your reasoning. Once the first edit has been \
         made, follow the plan to its end.",
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::event::{AgentEvent, TaskEnd};
    use crate::state::State;
    use crate::testing::{Scene, user};

    #[test]
    fn an_edit_holds_across_a_summary_and_until_the_next_prompt() {
        let mut scene = Scene::codex();
        scene.identity.source = ocx_wire::identity::Source::Main;
        let step = |scene: &mut Scene| {
            scene.decide();
            scene.agent.has_edited()
        };
        assert!(!step(&mut scene));
        scene.run_tool("exec_command", json!({"cmd": "ls"}), "Exit code: 0".into());
        assert!(!step(&mut scene));
        scene.run_tool(
            "apply_patch",
            json!({"input": "*** Begin Patch\n*** Update File: a"}),
            "failed".into(),
        );
        scene.history.push(user("<environment_context/>"));
        assert!(step(&mut scene));

        scene.identity.compaction = true;
        step(&mut scene);
        scene.identity.compaction = false;
        scene.history = vec![user("Summary."); 9];
        assert!(step(&mut scene));

        scene.agent.apply(&AgentEvent::TaskEnded {
            at_ms: 0,
            end: TaskEnd::Answered,
        });
        scene.history.push(user("Next."));
        assert!(!step(&mut scene));
    }
}
