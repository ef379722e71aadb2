//! The lines of Claude Code's transcripts.

use std::io::Read;
use std::path::Path;

use ocx_wire::json::{Json, Object};
use ocx_wire::object;

use super::entry::{Entry, EntryKind};

const MAX_SAVED_OUTPUT_BYTES: u64 = 64 << 20;

/// Content is either a text or a list of blocks.
fn blocks<'a>(holder: &Object<'a>) -> Vec<Object<'a>> {
    match holder.text("content") {
        Some(text) => vec![object! {"type": "text", "text": text}],
        None => holder.objects("content"),
    }
}

fn text_of(block: &Object<'_>) -> String {
    block
        .string("text")
        .unwrap_or_else(|| format!("[{}]", block.word("type")))
}

/// A long output is saved beside the transcript, and the model reads only its start.
fn saved_output(result: &str, session_folder: &Path) -> Option<String> {
    let (_, named) = result
        .strip_prefix("<persisted-output>\n")?
        .lines()
        .next()?
        .split_once("saved to: ")?;
    let path = session_folder
        .join("tool-results")
        .join(Path::new(named).file_name()?);
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .ok()?
        .take(MAX_SAVED_OUTPUT_BYTES)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn read(record: &Object<'_>, session_folder: &Path, entries: &mut Vec<Entry>) {
    let is = |flag| record.get(flag).is_some_and(|own| own.is("true"));
    let speaker = match record.word("type") {
        "user" if is("isCompactSummary") => EntryKind::Summary,
        "user" if is("isMeta") => EntryKind::Notice,
        "user" => EntryKind::User,
        "assistant" => EntryKind::Assistant,
        _ => return,
    };
    for block in blocks(&record.object("message").unwrap_or_default()) {
        match block.word("type") {
            "thinking" => entries.extend(
                block
                    .str("thinking")
                    .and_then(|text| Entry::message(EntryKind::Reasoning, &text)),
            ),
            "redacted_thinking" => {}
            "tool_use" | "server_tool_use" => {
                let input = block.get("input").map(Json::encoded).unwrap_or_default();
                entries.push(Entry::of_call(
                    EntryKind::Call,
                    block.word("id"),
                    block.string("name"),
                    input,
                ));
            }
            "tool_result" => {
                let id = block.word("tool_use_id");
                let texts: Vec<_> = blocks(&block).iter().map(text_of).collect();
                let result = Entry::of_call(EntryKind::Result, id, None, texts.join("\n"));
                let exit_code = result
                    .text
                    .strip_prefix("Exit code ")
                    .and_then(|rest| rest.lines().next()?.parse().ok());
                let saved = saved_output(&result.text, session_folder);
                entries.push(Entry {
                    exit_code,
                    ..result
                });
                entries
                    .extend(saved.map(|text| Entry::of_call(EntryKind::Command, id, None, text)));
            }
            _ => entries.extend(Entry::message(speaker, &text_of(&block))),
        }
    }
}
