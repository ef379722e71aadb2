//! One input item of a Responses request.

use crate::collaboration::holds_ciphertext;
use crate::json::{Json, Object, Text};
use crate::tools::ToolKind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Developer,
    User,
    Assistant,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part<'a> {
    Text(Text<'a>),
    /// A `data:` or web URL.
    Image(Text<'a>),
    /// Ciphertext that only the ChatGPT backend can read.
    Sealed(Text<'a>),
    /// Content that no dialect carries, by its type.
    Unsupported(String),
}

impl<'a> Part<'a> {
    pub fn note(text: &str) -> Self {
        Part::Text(Text::new(text))
    }

    pub fn text(&self) -> Option<&Text<'a>> {
        match self {
            Part::Text(text) => Some(text),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Call<'a> {
    pub kind: ToolKind,
    pub id: Text<'a>,
    pub namespace: Option<Text<'a>>,
    pub name: Text<'a>,
    /// JSON text, or a custom tool's bare input.
    pub arguments: Text<'a>,
}

#[derive(Clone, Debug)]
pub enum Item<'a> {
    Message {
        role: Role,
        parts: Vec<Part<'a>>,
    },
    AgentMessage {
        parts: Vec<Part<'a>>,
    },
    Reasoning {
        opaque: Option<Text<'a>>,
    },
    Call(Call<'a>),
    Output {
        call_id: Text<'a>,
        parts: Vec<Part<'a>>,
    },
    ToolSearchOutput {
        call_id: Text<'a>,
    },
    AdditionalTools,
    EffortUpdate(Option<String>),
    CompactionTrigger,
    Compaction(Text<'a>),
    /// A record of a hosted tool's work, which the reply that followed it already reflects.
    Hosted,
    Unknown,
}

impl<'a> Item<'a> {
    pub fn read(raw: &Object<'a>) -> Self {
        let text = |key| raw.text(key).unwrap_or_default();
        let call = |kind, name, arguments| {
            let arguments = match raw.get(arguments) {
                Some(Json::Text(text)) => text.clone(),
                other => other.map(|json| Text::new(&json.encoded())).unwrap_or_default(),
            };
            Item::Call(Call { kind, id: text("call_id"), namespace: raw.text("namespace"), name, arguments })
        };
        match raw.word("type") {
            "message" | "" if raw.get("role").is_some() => {
                let role = match raw.word("role") {
                    "assistant" => Role::Assistant,
                    "developer" | "system" => Role::Developer,
                    _ => Role::User,
                };
                Item::Message { role, parts: parts(raw.get("content")) }
            }
            "agent_message" => Item::AgentMessage { parts: parts(raw.get("content")) },
            "reasoning" => Item::Reasoning { opaque: raw.text("encrypted_content").filter(|text| !text.is_empty()) },
            "function_call" => call(ToolKind::Function, text("name"), "arguments"),
            "custom_tool_call" => call(ToolKind::Custom, text("name"), "input"),
            "tool_search_call" => call(ToolKind::Search, "tool_search".into(), "arguments"),
            "local_shell_call" => call(ToolKind::Function, "local_shell".into(), "action"),
            "function_call_output" | "custom_tool_call_output" | "local_shell_call_output" => {
                Item::Output { call_id: text("call_id"), parts: parts(raw.get("output")) }
            }
            "tool_search_output" => Item::ToolSearchOutput { call_id: text("call_id") },
            "additional_tools" => Item::AdditionalTools,
            "configuration_update" => Item::EffortUpdate(raw.object("reasoning").and_then(|r| r.string("effort"))),
            "compaction_trigger" => Item::CompactionTrigger,
            "compaction" | "compaction_summary" | "context_compaction" => Item::Compaction(text("encrypted_content")),
            "web_search_call" | "image_generation_call" => Item::Hosted,
            _ => Item::Unknown,
        }
    }

    /// Whether the model wrote this item.
    pub fn is_model_output(&self) -> bool {
        matches!(self, Item::Message { role: Role::Assistant, .. } | Item::Reasoning { .. } | Item::Call(_))
    }

    /// Whether a summary may do without this item. What users and other agents said always stays.
    pub fn is_trimmable(&self) -> bool {
        self.is_model_output() || matches!(self, Item::Output { .. } | Item::ToolSearchOutput { .. })
    }

    /// Whether this can belong to the instructions that open a thread.
    pub fn is_preamble(&self) -> bool {
        matches!(self, Item::Message { role: Role::Developer, .. } | Item::AdditionalTools)
    }
}

fn parts<'a>(content: Option<&Json<'a>>) -> Vec<Part<'a>> {
    let Some(content) = content else { return Vec::new() };
    if let Some(text) = content.text() {
        return vec![Part::Text(text.clone())];
    }
    let objects = content.objects();
    if objects.is_empty() && !content.array().is_some_and(|items| items.is_empty()) {
        return vec![Part::note(&content.encoded())];
    }
    let is_slot = |part: &Object<'_>| part.word("type") == "encrypted_content";
    let runs = objects.chunk_by(|a, b| is_slot(a) && is_slot(b));
    runs.map(|run| {
        let part = &run[0];
        if is_slot(part) {
            // A token may be split over neighbouring parts, and a slot may hold plain text.
            let slots = || run.iter().filter_map(|part| part.text("encrypted_content"));
            let whole = Text::join(slots(), "");
            let sealed = holds_ciphertext(whole.escaped()) || slots().any(|slot| holds_ciphertext(slot.escaped()));
            return if sealed { Part::Sealed(whole) } else { Part::Text(whole) };
        }
        let image = || part.text("image_url").or_else(|| part.object("image_url")?.text("url"));
        match part.text("text").or_else(|| part.text("refusal")) {
            Some(text) => Part::Text(text),
            None => image().map_or_else(|| Part::Unsupported(part.word("type").to_owned()), Part::Image),
        }
    })
    .collect()
}
