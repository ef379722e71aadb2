//! Responses streams.

use serde_json::{Value, json};

use crate::classify::classify;
use crate::dialect::{Decoder, Sink};
use crate::event::{Event, Finish, ToolCall, Usage, count};
use crate::failure::{Failure, Kind};
use crate::json::{Json, Object};

#[derive(Default)]
pub struct Stream {
    /// Whether the open message, and the open reasoning, arrived as deltas. If not, the finished item supplies them.
    text_streamed: bool,
    reasoning_streamed: bool,
    items: usize,
    /// Calls announced and not yet finished.
    open_calls: usize,
    called: bool,
    usage: Option<Usage>,
    finish: Option<Finish>,
}

impl Stream {
    fn item(&mut self, item: &Value, sink: &mut Sink<'_>) {
        let field = |key: &str| item[key].as_str().unwrap_or_default().to_owned();
        let texts = |key: &str| -> String {
            let parts = item[key].as_array().into_iter().flatten();
            parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())).collect()
        };
        self.items += 1;
        match item["type"].as_str().unwrap_or_default() {
            "message" if !std::mem::take(&mut self.text_streamed) => {
                sink(Event::Text(texts("content").as_str().into()))
            }
            "reasoning" => {
                if !std::mem::take(&mut self.reasoning_streamed) {
                    sink(Event::Reasoning((texts("summary") + &texts("content")).as_str().into()));
                }
                // An item with nothing to read back would be looked up by its id, which `store: false` forbids.
                let summary = item["summary"].as_array().cloned().unwrap_or_default();
                if !field("encrypted_content").is_empty() {
                    let mut state = json!({"type": "reasoning", "summary": summary});
                    state["encrypted_content"] = item["encrypted_content"].clone();
                    sink(Event::State(state));
                } else if !texts("content").is_empty() {
                    sink(Event::State(json!({"type": "reasoning", "summary": summary, "content": item["content"]})));
                }
            }
            "function_call" | "custom_tool_call" if item["status"] != "incomplete" => {
                (self.open_calls, self.called) = (self.open_calls.saturating_sub(1), true);
                let arguments = match &item["arguments"] {
                    Value::String(text) => text.clone(),
                    Value::Null if item["input"].is_string() => json!({"input": item["input"]}).to_string(),
                    other => other.to_string(),
                };
                sink(Event::Call(ToolCall { id: field("call_id"), name: field("name"), arguments }));
            }
            _ => {}
        }
    }
}

pub fn read_usage(usage: &Value) -> Option<Usage> {
    usage.is_object().then(|| Usage {
        input: count(usage, &["/input_tokens"]),
        cached: count(usage, &["/input_tokens_details/cached_tokens"]),
        cache_write: count(usage, &["/input_tokens_details/cache_write_tokens"]),
        output: count(usage, &["/output_tokens"]),
        reasoning: count(usage, &["/output_tokens_details/reasoning_tokens"]),
        estimated: false,
    })
}

impl Decoder for Stream {
    fn event(&mut self, payload: &str, sink: &mut Sink<'_>) -> Result<(), Failure> {
        if payload == "[DONE]" {
            return Ok(());
        }
        let event: Object = serde_json::from_str(payload).map_err(Failure::unreadable)?;
        let value = |key| event.get(key).map(Json::to_value).unwrap_or_default();
        let delta = || event.text("delta").unwrap_or_default();
        match event.word("type") {
            "response.output_text.delta" | "response.refusal.delta" => {
                self.text_streamed = true;
                sink(Event::Text(delta()));
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                self.reasoning_streamed = true;
                sink(Event::Reasoning(delta()));
            }
            "response.reasoning_summary_part.added" if self.reasoning_streamed => sink(Event::Reasoning("\n\n".into())),
            "response.output_item.added" => self.open_calls += usize::from(value("item")["type"] == "function_call"),
            "response.output_item.done" => self.item(&value("item"), sink),
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                let response = value("response");
                self.usage = read_usage(&response["usage"]);
                if kind == "response.failed" || response["status"] == "failed" {
                    return Err(classify(None, None, payload));
                }
                // Some servers give all their items, or their calls, only here.
                let (none_seen, called) = (self.items == 0, self.called);
                let unseen = |item: &&Value| none_seen || !called && item["call_id"].is_string();
                response["output"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter(unseen)
                    .for_each(|item| self.item(item, sink));
                let whole = kind == "response.completed" && response["status"] != "incomplete";
                self.finish = Some(match response["incomplete_details"]["reason"].as_str() {
                    Some("content_filter") => {
                        return Err(Failure::new(Kind::Refusal, "a content filter ended the reply"));
                    }
                    Some("max_output_tokens" | "max_tokens") => Finish::OutputLimit,
                    None if whole && self.open_calls == 0 => Finish::Stop,
                    _ => return Err(Failure::cut()),
                });
            }
            kind if kind == "error" || event.get("error").is_some() => return Err(classify(None, None, payload)),
            _ => {}
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.finish.is_some()
    }

    fn finish(&mut self, _: &mut Sink<'_>) -> Result<Finish, Failure> {
        self.finish.ok_or_else(Failure::cut)
    }

    fn usage(&self) -> Option<Usage> {
        self.usage
    }
}
