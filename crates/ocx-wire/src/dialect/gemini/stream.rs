//! Gemini `streamGenerateContent` streams.

use serde_json::{Value, json};

use crate::classify::classify;
use crate::dialect::{Decoder, Sink};
use crate::event::{Event, Finish, ToolCall, Usage, count};
use crate::failure::{Failure, Kind};

#[derive(Default)]
pub struct Stream {
    /// Bytes of the open message, and where its signed parts lie. They are sent when it ends, to keep it one item.
    said: usize,
    spans: Vec<Value>,
    usage: Option<Value>,
    finish_reason: Option<String>,
    finish_message: String,
}

impl Stream {
    fn part(&mut self, part: &Value, sink: &mut Sink<'_>) {
        let signature = part["thoughtSignature"].as_str();
        let left_out = part.get("inlineData").map(|_| "[The model sent an image or a file, which Codex cannot take.]");
        let text = part["text"].as_str().or(left_out).unwrap_or_default();
        if let Some(call) = part.get("functionCall") {
            self.end_message(sink);
            if let Some(signature) = signature {
                sink(Event::State(json!({"call": signature})));
            }
            let field = |key: &str| call[key].as_str().unwrap_or_default().to_owned();
            sink(Event::Call(ToolCall { id: field("id"), name: field("name"), arguments: call["args"].to_string() }));
        } else if part["thought"] == true {
            self.end_message(sink);
            sink(Event::Reasoning(text.into()));
            if signature.is_some() {
                sink(Event::State(json!({"part": part})));
            }
        } else {
            self.spans.extend(signature.map(|signature| json!([self.said, self.said + text.len(), signature])));
            self.said += text.len();
            sink(Event::Text(text.into()));
        }
    }

    fn end_message(&mut self, sink: &mut Sink<'_>) {
        self.said = 0;
        if !self.spans.is_empty() {
            sink(Event::State(json!({"spans": std::mem::take(&mut self.spans)})));
        }
    }
}

impl Decoder for Stream {
    fn event(&mut self, payload: &str, sink: &mut Sink<'_>) -> Result<(), Failure> {
        if payload == "[DONE]" {
            return Ok(());
        }
        let chunk: Value = serde_json::from_str(payload).map_err(Failure::unreadable)?;
        if !chunk["error"].is_null() || !chunk[0]["error"].is_null() {
            return Err(classify(None, None, payload));
        }
        if let Some(usage) = chunk.get("usageMetadata") {
            self.usage = Some(usage.clone());
        }
        if let Some(reason) = chunk["promptFeedback"]["blockReason"].as_str() {
            return Err(Failure::new(Kind::Refusal, format!("the prompt was blocked ({reason})")));
        }
        let candidate = &chunk["candidates"][0];
        candidate["content"]["parts"].as_array().into_iter().flatten().for_each(|part| self.part(part, sink));
        if let Some(reason) = candidate["finishReason"].as_str().filter(|r| *r != "FINISH_REASON_UNSPECIFIED") {
            self.finish_reason = Some(reason.to_owned());
            self.finish_message = candidate["finishMessage"].as_str().unwrap_or_default().chars().take(300).collect();
        }
        Ok(())
    }

    /// There is no closing event, and usage can follow the finish reason.
    fn is_done(&self) -> bool {
        false
    }

    fn finish(&mut self, sink: &mut Sink<'_>) -> Result<Finish, Failure> {
        let reason = self.finish_reason.clone().ok_or_else(Failure::cut)?;
        let message = format!("the provider ended the reply with `{reason}` {}", self.finish_message);
        let finish = match reason.as_str() {
            "STOP" => Finish::Stop,
            "MAX_TOKENS" => Finish::OutputLimit,
            "CONTINUATION" => Finish::Continue,
            "MISSING_THOUGHT_SIGNATURE" => return Err(Failure::new(Kind::StaleState, message.trim())),
            "SAFETY" | "RECITATION" | "LANGUAGE" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" | "ESCALATION" => {
                return Err(Failure::new(Kind::Refusal, message.trim()));
            }
            other if other.starts_with("IMAGE_") => return Err(Failure::new(Kind::Refusal, message.trim())),
            _ => return Err(Failure::new(Kind::Unavailable, message.trim())),
        };
        self.end_message(sink);
        Ok(finish)
    }

    fn usage(&self) -> Option<Usage> {
        let usage = self.usage.as_ref()?;
        let reasoning = count(usage, &["/thoughtsTokenCount"]);
        Some(Usage {
            input: count(usage, &["/promptTokenCount"]) + count(usage, &["/toolUsePromptTokenCount"]),
            cached: count(usage, &["/cachedContentTokenCount"]),
            output: count(usage, &["/candidatesTokenCount"]) + reasoning,
            reasoning,
            ..Usage::default()
        })
    }
}
