//! The calls at the end of a history, each with what came of it.

use crate::item::{Call, Item, Part};
use crate::turn::Turn;

/// The calls of one reply.
pub struct Move<'t, 'a> {
    /// Where the reply ends in the history.
    pub end: usize,
    /// Each with the first text of its result, still escaped. None where no result has come.
    pub calls: Vec<(&'t Call<'a>, Option<&'t str>)>,
    /// A user or another agent spoke before the next reply.
    pub is_followed_by_message: bool,
}

/// Newest first. Only as much of the history is read as is asked for.
pub fn latest<'t, 'a>(turn: &'t Turn<'a>) -> impl Iterator<Item = Move<'t, 'a>> {
    let mut unread = &turn.input[..];
    std::iter::from_fn(move || {
        let end = unread
            .iter()
            .rposition(|entry| entry.item.is_model_output())?
            + 1;
        let (before, after) = unread.split_at(end);
        let length = before
            .iter()
            .rev()
            .take_while(|entry| entry.item.is_model_output() || matches!(entry.item, Item::Hosted))
            .count();
        let (earlier, reply) = before.split_at(end - length);
        unread = earlier;
        let mut results = foldhash::HashMap::default();
        for entry in after {
            match &entry.item {
                Item::Output { call_id, parts } => {
                    results.entry(call_id).or_insert(
                        parts
                            .iter()
                            .find_map(Part::text)
                            .map_or("", |text| text.escaped()),
                    );
                }
                Item::ToolSearchOutput { call_id, .. } => {
                    results.insert(call_id, "");
                }
                _ => {}
            }
        }
        let calls = reply.iter().filter_map(|entry| match &entry.item {
            Item::Call(call) => Some((call, results.get(&call.id).copied())),
            _ => None,
        });
        Some(Move {
            end,
            calls: calls.collect(),
            is_followed_by_message: after.iter().any(|entry| {
                matches!(entry.item, Item::Message { .. } | Item::AgentMessage { .. })
            }),
        })
    })
}

/// The folder that Codex last said it works in.
pub fn working_folder(turn: &Turn<'_>) -> Option<String> {
    let said = turn.items().rev().flat_map(|item| match item {
        Item::Message { parts, .. } => parts.as_slice(),
        _ => &[],
    });
    said.filter_map(Part::text)
        .filter(|text| text.escaped().starts_with("<environment_context>"))
        .find_map(|text| {
            let text = text.decode();
            Some(
                text.split_once("<cwd>")?
                    .1
                    .split_once("</cwd>")?
                    .0
                    .to_owned(),
            )
        })
}
