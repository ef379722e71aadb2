//! The lines of Codex's rollouts.

use std::collections::HashMap;

use ocx_wire::client::responses::read_item;
use ocx_wire::envelope;
use ocx_wire::item::{Item, Part, Role};
use ocx_wire::json::{Json, Object};

use super::entry::{Entry, EntryKind};

/// The commands of one reply end before their results are written, and no reply has more than this.
const MAX_HELD_COMMANDS: usize = 64;

/// What carries over from one line to the next.
#[derive(Default)]
pub struct Reader {
    /// The lines before this one are the history that a child took over from its parent.
    own_from: i64,
    /// The script that was called last.
    script: Option<String>,
    /// The ended commands whose calls' results have yet to come.
    commands: HashMap<String, Entry>,
}

fn number(object: &Object<'_>, key: &str) -> Option<i64> {
    object.get(key)?.encoded().parse().ok()
}

fn part_text(part: &Part<'_>) -> String {
    match part {
        Part::Text(text) => text.decode().into_owned(),
        Part::Image(_) => "[an image]".to_owned(),
        Part::File(_) => "[a file]".to_owned(),
        Part::Sealed(_) => "[encrypted by ChatGPT]".to_owned(),
        Part::Unsupported(kind) => format!("[content of the type {kind}]"),
    }
}

fn joined(parts: &[Part<'_>]) -> String {
    let texts: Vec<_> = parts.iter().map(part_text).collect();
    texts.join("\n")
}

impl Reader {
    pub fn read(&mut self, record: &Object<'_>, entries: &mut Vec<Entry>) {
        let kind = record.word("type");
        if !matches!(
            kind,
            "session_meta" | "response_item" | "compacted" | "event_msg"
        ) {
            return;
        }
        let Some(payload) = record.object("payload") else {
            return;
        };
        match (kind, payload.word("type")) {
            ("session_meta", _) => {
                self.own_from = self
                    .own_from
                    .max(number(&payload, "subagent_history_start_ordinal").unwrap_or(0))
            }
            _ if number(record, "ordinal").is_some_and(|ordinal| ordinal < self.own_from) => {}
            ("response_item", _) => self.read_item(&payload, entries),
            ("compacted", _) => {
                let sealed = || {
                    payload
                        .objects("replacement_history")
                        .iter()
                        .rev()
                        .find_map(|item| envelope::summary_text(&item.text("encrypted_content")?))
                };
                let text = payload
                    .string("message")
                    .filter(|text| !text.is_empty())
                    .or_else(sealed);
                entries.push(Entry::new(
                    EntryKind::Summary,
                    text.unwrap_or_else(|| "[encrypted by ChatGPT]".to_owned()),
                ));
            }
            (_, "item_completed") => {
                if let Some(item) = payload
                    .object("item")
                    .filter(|item| item.word("type") == "CommandExecution")
                {
                    self.read_command(&item, item.word("id"), entries);
                }
            }
            // Older versions of Codex write this instead.
            (_, "exec_command_end") => {
                self.read_command(&payload, payload.word("call_id"), entries)
            }
            (_, "turn_aborted") => {
                entries.push(Entry::new(EntryKind::Notice, "The turn was interrupted."))
            }
            _ => {}
        }
    }

    fn read_command(&mut self, item: &Object<'_>, id: &str, entries: &mut Vec<Entry>) {
        let words = item
            .get("command")
            .and_then(Json::array)
            .unwrap_or_default();
        let command = words
            .last()
            .and_then(|word| Some(word.text()?.decode().into_owned()));
        let output = item.string("aggregated_output").unwrap_or_default();
        let entry = |call_id| Entry {
            exit_code: number(item, "exit_code"),
            ..Entry::of_call(EntryKind::Command, call_id, command, output)
        };
        match &self.script {
            Some(script) if id.starts_with("exec-") => entries.push(entry(script)),
            _ => {
                if self.commands.len() == MAX_HELD_COMMANDS {
                    self.commands.clear();
                }
                self.commands.insert(id.to_owned(), entry(id));
            }
        }
    }

    fn read_item(&mut self, raw: &Object<'_>, entries: &mut Vec<Entry>) {
        match read_item(raw) {
            Item::Message { role, parts } => {
                let kind = match role {
                    Role::User => EntryKind::User,
                    Role::Assistant => EntryKind::Assistant,
                    Role::Developer => EntryKind::Notice,
                };
                entries.extend(
                    parts
                        .iter()
                        .filter_map(|part| Entry::message(kind, &part_text(part))),
                );
            }
            Item::AgentMessage { parts, .. } => {
                entries.push(Entry::new(EntryKind::User, joined(&parts)))
            }
            // A call that ocx answered itself is kept as reasoning.
            Item::Reasoning {
                opaque: Some(opaque),
            } if let Some(hidden) = envelope::open_item(&opaque) => {
                self.read_item(&hidden, entries)
            }
            Item::Reasoning { .. } => {
                let parts = raw
                    .objects("summary")
                    .into_iter()
                    .chain(raw.objects("content"));
                entries.extend(
                    parts.filter_map(|part| {
                        Entry::message(EntryKind::Reasoning, &part.str("text")?)
                    }),
                );
            }
            Item::Call(call) => {
                if call.name.escaped() == "exec" {
                    self.script = Some(call.id.escaped().to_owned());
                }
                let name = ocx_policy::config::flat_name(
                    call.namespace.as_ref().map(|own| own.escaped()),
                    call.name.escaped(),
                );
                entries.push(Entry::of_call(
                    EntryKind::Call,
                    call.id.escaped(),
                    Some(name),
                    call.arguments.decode(),
                ));
            }
            Item::Output { call_id, parts } => {
                let result =
                    Entry::of_call(EntryKind::Result, call_id.escaped(), None, joined(&parts));
                let command = self.commands.remove(call_id.escaped());
                let exit_code = command.as_ref().and_then(|command| command.exit_code);
                let whole = command
                    .filter(|command| !result.text.trim_end().ends_with(command.text.trim_end()));
                entries.push(Entry {
                    exit_code,
                    ..result
                });
                entries.extend(whole);
            }
            Item::ToolSearchOutput { call_id, found } => {
                let names: Vec<_> = found.iter().map(|tool| tool.name.as_str()).collect();
                entries.push(Entry::of_call(
                    EntryKind::Result,
                    call_id.escaped(),
                    None,
                    names.join("\n"),
                ));
            }
            Item::Hosted => {
                let action = raw.get("action").map(Json::encoded).unwrap_or_default();
                entries.push(Entry {
                    name: Some(raw.word("type").to_owned()),
                    ..Entry::new(EntryKind::Call, action)
                });
            }
            _ => {}
        }
    }
}
