//! Chat Completions streams, in all the shapes that compatible servers give them.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::think_tags::{Split, ThinkTags};
use crate::classify::classify;
use crate::dialect::{Decoder, Sink};
use crate::event::{Event, Finish, ToolCall, Usage, count};
use crate::failure::{Failure, Kind};
use crate::json::{Json, Object, Text};

const MAX_CALLS: usize = 1024;

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Value>,
    x_groq: Option<Value>,
    base_resp: Option<Value>,
    error: Option<IgnoredAny>,
    /// vLLM and others write an error flat, in place of the choices.
    message: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Object<'a>>,
    /// A server that ignores `stream` sends its whole reply here.
    #[serde(borrow)]
    message: Option<Object<'a>>,
    finish_reason: Option<String>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Default)]
struct Partial {
    index: Option<u64>,
    call: ToolCall,
    arguments: Text<'static>,
    extra: Value,
}

#[derive(Default)]
pub struct Stream {
    model: String,
    tags: ThinkTags,
    /// Reasoning not yet put into a state, and the field that it came in.
    reasoning: Option<(&'static str, Text<'static>)>,
    details: Vec<Value>,
    calls: Vec<Partial>,
    usage: Option<Value>,
    finish_reason: Option<String>,
    done: bool,
}

impl Stream {
    pub fn new(model: &str) -> Self {
        Self { model: model.to_owned(), ..Self::default() }
    }

    fn delta(&mut self, delta: &Object<'_>, sink: &mut Sink<'_>) {
        let details = delta.get("reasoning_details").map(Json::to_value).unwrap_or_default();
        let details = details.as_array().map_or(&[][..], Vec::as_slice);
        let plain = ["reasoning_content", "reasoning"]
            .into_iter()
            .find_map(|field| Some((field, delta.text(field).filter(|text| !text.is_empty())?)));
        let (field, thought) = plain.unwrap_or_else(|| {
            let texts = details.iter().filter_map(|detail| detail["text"].as_str().or(detail["summary"].as_str()));
            ("reasoning_details", Text::new(&texts.collect::<String>()))
        });
        self.think(field, thought, sink);
        details.iter().for_each(|detail| self.merge_detail(detail));

        self.say(delta.text("refusal").unwrap_or_default(), sink);
        match delta.get("content") {
            Some(Json::Text(text)) if text.is_empty() => {}
            Some(Json::Text(text)) => {
                let split = self.tags.feed(text.clone());
                self.tagged(split, sink);
            }
            Some(parts) => {
                for part in parts.objects() {
                    for thought in part.objects("thinking").iter().filter_map(|thought| thought.text("text")) {
                        self.think("thinking", thought, sink);
                    }
                    self.say(part.text("text").unwrap_or_default(), sink);
                }
            }
            None => {}
        }
        delta.objects("tool_calls").iter().for_each(|fragment| self.merge_call(fragment));
        if let Some(function) = delta
            .object("function_call")
            .filter(|function| !function.word("name").is_empty() || !function.word("arguments").is_empty())
        {
            self.merge_call(&crate::object! {"function": function});
        }
    }

    fn tagged(&mut self, (thought, answer): Split<'_>, sink: &mut Sink<'_>) {
        self.think("think", thought, sink);
        self.say(answer, sink);
    }

    fn think(&mut self, field: &'static str, text: Text<'_>, sink: &mut Sink<'_>) {
        if !text.is_empty() {
            self.reasoning.get_or_insert((field, Text::default())).1.push(&text);
            sink(Event::Reasoning(text));
        }
    }

    fn say(&mut self, text: Text<'_>, sink: &mut Sink<'_>) {
        if !text.is_empty() {
            if self.reasoning.is_some() {
                self.seal(Vec::new(), sink);
            }
            sink(Event::Text(text));
        }
    }

    fn seal(&mut self, call_extras: Vec<Value>, sink: &mut Sink<'_>) {
        let mut state = json!({});
        if let Some((field, text)) = self.reasoning.take() {
            state = json!({"field": field, "text": text.decode()});
        }
        for (key, signed) in [("details", std::mem::take(&mut self.details)), ("call_extras", call_extras)] {
            if signed.iter().any(|value| !value.is_null()) {
                state[key] = signed.into();
                state["model"] = self.model.as_str().into();
            }
        }
        if state != json!({}) {
            sink(Event::State(state));
        }
    }

    /// Fragments of one reasoning block are joined, since its signature covers the whole.
    fn merge_detail(&mut self, detail: &Value) {
        let same_block = |last: &&mut Value| {
            ["type", "index"].iter().all(|key| last[key] == detail[key]) && detail.get("data").is_none()
        };
        let (Some(Value::Object(last)), Value::Object(more)) = (self.details.last_mut().filter(same_block), detail)
        else {
            return self.details.push(detail.clone());
        };
        for (key, value) in more.iter().filter(|(_, value)| !value.is_null() && *value != "") {
            match (key.as_str(), last.get_mut(key), value) {
                ("text" | "summary", Some(Value::String(all)), Value::String(text)) => all.push_str(text),
                _ => drop(last.insert(key.clone(), value.clone())),
            }
        }
    }

    /// A fragment continues a call with its id or index. A new name under a new id starts one, whatever its index.
    fn merge_call(&mut self, fragment: &Object<'_>) {
        let function = fragment.object("function").unwrap_or_default();
        let index = fragment.get("index").and_then(|index| index.encoded().parse().ok());
        let (id, name) = (fragment.string("id").unwrap_or_default(), function.string("name").unwrap_or_default());
        let continues = |partial: &Partial| {
            let same_id = !id.is_empty() && partial.call.id == id;
            let anonymous = id.is_empty() || partial.call.id.is_empty();
            let whole = || serde_json::from_str::<IgnoredAny>(&partial.arguments.decode()).is_ok();
            let restarts =
                || !name.is_empty() && !partial.call.name.is_empty() && (partial.call.name != name || whole());
            match (index, partial.index) {
                (Some(index), Some(own)) if index != own => false,
                (Some(_), Some(_)) => name.is_empty() || same_id || (anonymous && !restarts()),
                _ => same_id || (anonymous && !restarts()),
            }
        };
        let position = self.calls.iter().rposition(continues).unwrap_or_else(|| {
            self.calls.push(Partial { index, ..Partial::default() });
            self.calls.len() - 1
        });
        let partial = &mut self.calls[position];
        for (own, given) in [(&mut partial.call.id, id), (&mut partial.call.name, name)] {
            if own.is_empty() {
                *own = given;
            }
        }
        match function.get("arguments") {
            // Some servers open a call with `{}` as a placeholder.
            Some(Json::Text(text)) if partial.arguments.escaped() == "{}" && text.escaped().starts_with('{') => {
                partial.arguments = text.clone().into_owned()
            }
            Some(Json::Text(text)) => partial.arguments.push(text),
            Some(object) => partial.arguments = Text::new(&object.encoded()),
            None => {}
        }
        if let Some(extra) = fragment.get("extra_content") {
            partial.extra = extra.to_value();
        }
    }
}

impl Decoder for Stream {
    fn event(&mut self, payload: &str, sink: &mut Sink<'_>) -> Result<(), Failure> {
        if payload == "[DONE]" {
            self.done = true;
            return Ok(());
        }
        let chunk: Chunk = serde_json::from_str(payload).map_err(Failure::unreadable)?;
        let choice = chunk.choices.into_iter().flatten().next();
        let groq = chunk.x_groq.unwrap_or_default();
        let reported = [chunk.usage.as_ref(), choice.as_ref().and_then(|c| c.usage.as_ref()), groq.get("usage")];
        if let Some(usage) = reported.into_iter().flatten().find(|usage| usage.is_object()) {
            self.usage = Some(usage.clone());
        }
        let vendor_status = chunk.base_resp.and_then(|base| base["status_code"].as_i64()).unwrap_or(0);
        if chunk.error.is_some()
            || choice.is_none() && chunk.message.is_some()
            || !groq["error"].is_null()
            || vendor_status != 0
        {
            return Err(classify(None, None, payload));
        }
        let Some(choice) = choice else { return Ok(()) };
        if let Some(error) = choice.error {
            return Err(classify(None, None, &error.to_string()));
        }
        self.delta(&choice.delta.or(choice.message).unwrap_or_default(), sink);
        if self.calls.len() > MAX_CALLS {
            return Err(Failure::new(Kind::Unavailable, format!("the reply made more than {MAX_CALLS} tool calls")));
        }
        if let Some(reason) = choice.finish_reason.filter(|reason| !reason.is_empty()) {
            self.finish_reason = Some(reason);
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.done
    }

    fn finish(&mut self, sink: &mut Sink<'_>) -> Result<Finish, Failure> {
        let ended =
            |kind, reason: &str| Err(Failure::new(kind, format!("the provider ended the reply with `{reason}`")));
        let finish = match self.finish_reason.as_deref() {
            None if !self.done => return Err(Failure::cut()),
            // With no finish reason, a call without arguments may as well be one whose arguments never came.
            None if self.calls.iter().any(|partial| partial.arguments.is_empty()) => return Err(Failure::cut()),
            Some("tool_calls" | "function_call") if self.calls.is_empty() => {
                return Err(Failure::new(Kind::Unavailable, "the reply announced a tool call and held none"));
            }
            Some("length" | "max_tokens" | "model_length") => Finish::OutputLimit,
            Some(reason @ ("content_filter" | "sensitive")) => return ended(Kind::Refusal, reason),
            Some(reason @ "model_context_window_exceeded") => return ended(Kind::Overflow, reason),
            Some(reason @ ("error" | "network_error" | "insufficient_system_resource" | "abort")) => {
                return ended(Kind::Unavailable, reason);
            }
            _ => Finish::Stop,
        };
        let rest = self.tags.flush();
        self.tagged(rest, sink);
        let calls = std::mem::take(&mut self.calls);
        self.seal(calls.iter().map(|partial| partial.extra.clone()).collect(), sink);
        for Partial { call, arguments, .. } in calls {
            sink(Event::Call(ToolCall { arguments: arguments.decode().into_owned(), ..call }));
        }
        Ok(finish)
    }

    fn usage(&self) -> Option<Usage> {
        let usage = self.usage.as_ref()?;
        let (input, completion) = (count(usage, &["/prompt_tokens"]), count(usage, &["/completion_tokens"]));
        let reasoning = count(usage, &["/completion_tokens_details/reasoning_tokens", "/reasoning_tokens"]);
        // Some servers count reasoning outside `completion_tokens`, which the total gives away.
        let outside = count(usage, &["/total_tokens"]) == input + completion + reasoning;
        Some(Usage {
            input,
            cached: count(
                usage,
                &["/prompt_tokens_details/cached_tokens", "/prompt_cache_hit_tokens", "/cached_tokens"],
            ),
            cache_write: count(usage, &["/prompt_tokens_details/cache_write_tokens"]),
            output: completion + if outside { reasoning } else { 0 },
            reasoning,
            estimated: false,
        })
    }
}
