//! Anthropic's hosted search: its tool, and the blocks that must be sent back unchanged.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::dialect::conversation::{Block, Step};
use crate::event::{Event, Sink};
use crate::json::{Json, Object, Text};
use crate::object;
use crate::search::{self, Sources};

const MAX_USES: u64 = 8;

pub fn tool<'a>(settings: &Object<'a>) -> Object<'a> {
    let mut tool =
        object! {"type": "web_search_20250305", "name": search::FUNCTION, "max_uses": MAX_USES};
    tool.set_some("allowed_domains", search::domain_list(settings));
    tool.set_some("user_location", settings.get("user_location").cloned());
    tool
}

/// The text blocks of a message, with their citations. Codex gets the blocks as one message, and a
/// state records where each ended.
#[derive(Default)]
pub struct Citations {
    text_bytes: usize,
    /// `[end, citations]` for each block, where `end` is a byte offset.
    ends: Vec<Value>,
    of_open_block: Vec<Value>,
    cited: Sources,
    /// The search results, which are listed as sources when nothing is cited.
    found: Sources,
}

impl Citations {
    pub fn note_text(&mut self, text: &Text<'_>) {
        self.text_bytes += text.decode().len();
    }

    pub fn note_citation(&mut self, citation: Value) {
        self.cited.add(&citation);
        self.found = Sources::default();
        self.of_open_block.push(citation);
    }

    pub fn note_results(&mut self, block: &Value) {
        block["content"]
            .as_array()
            .into_iter()
            .flatten()
            .for_each(|page| self.found.add(page));
    }

    pub fn end_block(&mut self) {
        if self.text_bytes > 0 {
            self.ends.push(json!([
                self.text_bytes,
                std::mem::take(&mut self.of_open_block)
            ]));
        }
    }

    pub fn end_message(&mut self, is_answer: bool, sink: &mut Sink<'_>) {
        if is_answer && self.text_bytes > 0 && self.cited.is_empty() {
            self.found.keep_first_few();
            self.cited = std::mem::take(&mut self.found);
        }
        let ends = std::mem::take(&mut self.ends);
        self.text_bytes = 0;
        if !self.cited.is_empty() {
            self.cited.flush(sink);
            sink(Event::State(json!({"ends": ends})));
        }
    }
}

/// Cuts a message back into its blocks, without the list of sources that ocx added.
pub fn cited_blocks(text: &str, ends: &[Value]) -> Vec<Object<'static>> {
    let mut blocks = Vec::new();
    let mut start = 0;
    for own in ends {
        let end = text
            .floor_char_boundary(own[0].as_u64().unwrap_or(0) as usize)
            .max(start);
        // Anthropic refuses a blank block, so it joins the next.
        if text[start..end].trim().is_empty() {
            continue;
        }
        let mut block = object! {"type": "text", "text": text[start..end].to_owned()};
        block.set_some(
            "citations",
            Some(&own[1])
                .filter(|list| list[0].is_object())
                .map(Json::from),
        );
        blocks.push(block);
        start = end;
    }
    blocks
}

/// Drops searches that were cut off before their result, which Anthropic refuses. A search in the
/// last step stays, since the provider is about to resume it.
pub fn drop_unanswered(steps: &mut [Step<'_>]) {
    let states = steps.iter().flat_map(|step| match step {
        Step::Assistant { blocks, .. } => blocks.as_slice(),
        _ => &[],
    });
    let answered: HashSet<_> = states
        .filter_map(|block| match block {
            Block::State(state) => state["tool_use_id"].as_str().map(str::to_owned),
            _ => None,
        })
        .collect();
    let Some((_, earlier)) = steps.split_last_mut() else {
        return;
    };
    for step in earlier {
        if let Step::Assistant { blocks, .. } = step {
            blocks.retain(|block| match block {
                Block::State(state) if state["type"] == "server_tool_use" => {
                    answered.contains(state["id"].as_str().unwrap_or_default())
                }
                _ => true,
            });
        }
    }
}
