//! The dialects that a scripted provider can speak, and a request as it saw it.

use axum::http::HeaderMap;
use serde_json::Value;

use crate::support::each;

/// One provider's API.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wire {
    Chat,
    Anthropic,
    Gemini,
    Responses,
    Ollama,
    /// OpenAI's own backend.
    Native,
}

impl Wire {
    pub const ROUTED: [Wire; 5] = [
        Wire::Chat,
        Wire::Anthropic,
        Wire::Gemini,
        Wire::Responses,
        Wire::Ollama,
    ];

    pub fn adapter(self) -> &'static str {
        match self {
            Wire::Chat => "openai-chat",
            Wire::Anthropic => "anthropic",
            Wire::Gemini => "google",
            Wire::Ollama => "ollama",
            Wire::Responses | Wire::Native => "openai-responses",
        }
    }

    /// A model whose family has reasoning and images.
    pub fn model(self) -> &'static str {
        match self {
            Wire::Chat => "deepseek-flash",
            Wire::Anthropic => "claude-sonnet-5",
            Wire::Gemini => "gemini-3.5-flash",
            Wire::Ollama => "small:3b",
            Wire::Responses | Wire::Native => "gpt-5.5",
        }
    }
}

/// One request that reached a provider.
#[derive(Clone, Debug)]
pub struct Seen {
    pub wire: Wire,
    pub path: String,
    pub headers: HeaderMap,
    /// The body, decompressed.
    pub text: String,
    pub body: Value,
}

impl Seen {
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    }

    pub fn key(&self) -> &str {
        let header = match self.wire {
            // The clouds take a bearer token, whoever made the model.
            _ if self.path.contains("/projects/") || self.path.starts_with("/anthropic/") => {
                "authorization"
            }
            Wire::Anthropic => "x-api-key",
            Wire::Gemini => "x-goog-api-key",
            _ => "authorization",
        };
        self.header(header).trim_start_matches("Bearer ")
    }

    pub fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_else(|| {
            self.path
                .rsplit('/')
                .next()
                .unwrap()
                .split(':')
                .next()
                .unwrap()
        })
    }

    pub fn has(&self, text: &str) -> bool {
        self.text.contains(text)
    }

    /// The tool results in the history, each as JSON text.
    pub fn results(&self) -> Vec<String> {
        let messages = each(&self.body["messages"]).iter();
        let input = each(&self.body["input"]).iter();
        let parts = each(&self.body["contents"])
            .iter()
            .flat_map(|content| each(&content["parts"]));
        let blocks = messages
            .clone()
            .flat_map(|message| each(&message["content"]));
        let is_result = |item: &&Value| {
            item["role"] == "tool"
                || item["type"] == "tool_result"
                || item.get("functionResponse").is_some()
                || item.get("output").is_some()
        };
        messages
            .chain(input)
            .chain(parts)
            .chain(blocks)
            .filter(is_result)
            .map(Value::to_string)
            .collect()
    }

    /// The history as a model reads it: without cache marks, which move with each request, and
    /// without Codex's internal fields.
    pub fn history(&self) -> Vec<Value> {
        let list = ["messages", "input", "contents"]
            .into_iter()
            .find_map(|key| self.body.get(key))
            .unwrap();
        let mut items = each(list).to_vec();
        items.iter_mut().for_each(remove_cache_marks);
        for fields in items.iter_mut().filter_map(Value::as_object_mut) {
            fields.retain(|key, value| !value.is_null() && !key.starts_with("internal_"));
        }
        items
    }

    /// Whether a provider could serve all of `earlier` from its cache.
    pub fn extends(&self, earlier: &Seen) -> bool {
        ["system", "instructions", "systemInstruction"]
            .iter()
            .all(|key| self.body[key] == earlier.body[key])
            && loaded_tools(&self.body) == loaded_tools(&earlier.body)
            && self.history().starts_with(&earlier.history())
    }

    pub fn forbids_calls(&self) -> bool {
        [&self.body["tool_choice"], &self.body["tool_choice"]["type"]]
            .contains(&&Value::from("none"))
    }

    /// The effort as this dialect spells it.
    pub fn effort(&self) -> Option<&str> {
        let places = [
            "/reasoning_effort",
            "/reasoning/effort",
            "/output_config/effort",
            "/generationConfig/thinkingConfig/thinkingLevel",
        ];
        places
            .iter()
            .find_map(|place| self.body.pointer(place)?.as_str())
    }
}

fn remove_cache_marks(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, mark| key != "cache_control" || mark["type"] != "ephemeral");
            fields.values_mut().for_each(remove_cache_marks);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_cache_marks),
        _ => {}
    }
}

/// The tools that are part of the prompt, which deferred tools are not.
pub fn loaded_tools(body: &Value) -> Vec<&Value> {
    each(&body["tools"])
        .iter()
        .filter(|tool| tool["defer_loading"] != true)
        .collect()
}
