//! The rules by which real providers refuse a request.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use crate::backend;
use crate::support::each;
use crate::wire::Wire;

pub const GEMINI_SIGNATURE: &str = "Z2VtaW5pLXNpZ25hdHVyZQ==";

type Verdict = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($cause:tt)+) => {
        if !$holds {
            return Err(format!($($cause)+));
        }
    };
}

/// The reasoning blob that a Responses server issues, and the only one that it takes back.
pub fn opaque(wire: Wire) -> &'static str {
    if wire == Wire::Native {
        "opaque-of-openai"
    } else {
        "opaque-of-a-responses-server"
    }
}

/// Also without the mark for eager streaming, which is no part of the prompt either.
pub fn without_cache_marks(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| !matches!(key.as_str(), "cache_control" | "eager_input_streaming"))
            .map(|(key, value)| (key, without_cache_marks(value)))
            .collect(),
        Value::Array(items) => items.iter().map(without_cache_marks).collect(),
        other => other.clone(),
    }
}

/// To Anthropic a text is the same as one block of it.
fn in_blocks(body: &Value) -> Value {
    let mut body = body.clone();
    for message in body["messages"].as_array_mut().into_iter().flatten() {
        if message["content"].is_string() {
            message["content"] = json!([{"type": "text", "text": message["content"]}]);
        }
    }
    body
}

/// A deferred tool is no part of the prompt.
pub fn loaded_tools(body: &Value) -> Vec<&Value> {
    each(&body["tools"])
        .iter()
        .filter(|tool| tool["defer_loading"] != true)
        .collect()
}

/// Binds a thinking block to the system text, the tools and the first `messages` messages.
pub fn signature(body: &Value, messages: usize, thought: &str) -> String {
    let body = &in_blocks(body);
    let mut hasher = DefaultHasher::new();
    without_cache_marks(&json!([
        body["system"],
        loaded_tools(body),
        each(&body["messages"])[..messages],
        thought
    ]))
    .to_string()
    .hash(&mut hasher);
    format!("claude-signature-{:x}", hasher.finish())
}

pub fn check(wire: Wire, body: &Value) -> Verdict {
    match wire {
        Wire::Chat => chat(body),
        Wire::Anthropic => anthropic(&in_blocks(body)),
        Wire::Gemini => gemini(body),
        Wire::Ollama => ollama(body),
        Wire::Responses | Wire::Native => responses(wire, body),
    }
}

fn only(value: &Value, allowed: &str) -> Verdict {
    let stranger = value
        .as_object()
        .into_iter()
        .flatten()
        .find(|(key, _)| !allowed.split(' ').any(|name| name == *key));
    stranger.map_or(Ok(()), |(key, _)| Err(format!("unknown field `{key}`")))
}

fn is_name(name: &Value, limit: usize) -> bool {
    name.as_str().is_some_and(|name| {
        (1..=limit).contains(&name.len())
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    })
}

fn functions<'a>(declared: impl Iterator<Item = &'a Value>, schema_key: &str) -> Verdict {
    let mut names = HashSet::new();
    for tool in declared {
        let name = &tool["name"];
        let schema = &tool[schema_key];
        require!(
            is_name(name, 64) && names.insert(name.to_string()),
            "bad or repeated tool name {name}"
        );
        require!(
            schema["type"] == "object",
            "the schema of {name} is not an object"
        );
        require!(
            ["oneOf", "anyOf", "allOf"]
                .iter()
                .all(|key| schema.get(key).is_none()),
            "{name} has a union at its root"
        );
        require!(
            !schema.to_string().contains("\"encrypted\":true"),
            "{name} has the unknown keyword `encrypted`"
        );
    }
    Ok(())
}

/// Every object in `value`, at any depth.
fn objects(value: &Value) -> Vec<&Value> {
    match value {
        Value::Object(fields) => fields.values().flat_map(objects).chain([value]).collect(),
        Value::Array(items) => items.iter().flat_map(objects).collect(),
        _ => Vec::new(),
    }
}

fn tokens(body: &Value) -> u64 {
    body["messages"].to_string().len() as u64 / 4
}

/// What a family's weights or its maker's API demand. Returns the further fields that its usual
/// host takes.
fn family(body: &Value) -> Result<&'static str, String> {
    let model = body["model"].as_str().unwrap_or_default().to_lowercase();
    let messages = each(&body["messages"]);
    let mut calling = messages
        .iter()
        .filter(|message| message["tool_calls"].is_array());
    if model.contains("deepseek") {
        require!(
            calling.all(|message| message["reasoning_content"].is_string()),
            "reasoning_content must be passed back"
        );
    } else if model.contains("mistral") {
        let follows_tool = |pair: &[Value]| pair[0]["role"] == "tool" && pair[1]["role"] == "user";
        require!(
            !messages.windows(2).any(follows_tool),
            "Unexpected role 'user' after role 'tool'"
        );
        let mut ids = calling
            .flat_map(|message| each(&message["tool_calls"]))
            .filter_map(|call| call["id"].as_str());
        require!(
            ids.all(|id| id.len() == 9),
            "a call's id must be 9 letters and digits"
        );
        return Ok("prompt_cache_key");
    } else if model.contains("kimi") {
        let is_untyped = |schema: &&Value| schema["enum"].is_array() && schema["type"].is_null();
        require!(
            !objects(&body["tools"]).iter().any(is_untyped),
            "an enum has no type"
        );
        require!(
            tokens(body) + body["max_tokens"].as_u64().unwrap_or(0) <= 262_144,
            "max_tokens does not fit the window"
        );
        return Ok("prompt_cache_key");
    }
    Ok(match model {
        _ if model.contains("glm") => "tool_stream",
        _ if model.contains('/') => "session_id",
        _ => "",
    })
}

fn ollama(body: &Value) -> Verdict {
    only(
        body,
        "model stream messages tools options think format truncate shift",
    )?;
    // The real server would answer, from a prompt that it had cut.
    require!(
        body["truncate"] == false && body["options"]["num_ctx"].is_u64(),
        "a long prompt would be cut silently"
    );
    require!(
        tokens(body) <= body["options"]["num_ctx"].as_u64().unwrap(),
        "the input length exceeds the context length"
    );
    functions(
        each(&body["tools"]).iter().map(|tool| &tool["function"]),
        "parameters",
    )?;
    for message in each(&body["messages"]) {
        only(
            message,
            "role content thinking images tool_calls tool_name tool_call_id",
        )?;
        require!(message["content"].is_string(), "content is not a string");
        let mut calls = each(&message["tool_calls"]).iter();
        require!(
            calls.all(|call| call["function"]["arguments"].is_object()),
            "arguments are not an object"
        );
        require!(
            !message["images"].to_string().contains("data:"),
            "an image is not bare base64"
        );
    }
    Ok(())
}

fn chat(body: &Value) -> Verdict {
    let usual = "model stream stream_options messages tools tool_choice parallel_tool_calls \
                 max_tokens max_completion_tokens reasoning_effort reasoning thinking \
                 response_format temperature top_p stop seed";
    only(body, &format!("{usual} {}", family(body)?))?;
    let has_calls = each(&body["messages"])
        .iter()
        .any(|message| message["tool_calls"].is_array());
    require!(
        !has_calls || body["tools"].is_array(),
        "a history of calls needs tool definitions"
    );
    let is_gateway = body["model"]
        .as_str()
        .is_some_and(|model| model.contains('/'));
    let own_tools = || {
        each(&body["tools"])
            .iter()
            .filter(|tool| !is_gateway || tool["type"] != "openrouter:web_search")
    };
    require!(
        own_tools().all(|tool| tool["type"] == "function"),
        "only function tools are supported"
    );
    require!(
        each(&body["tools"]).len() <= 128,
        "'tools' : maximum number of items is 128"
    );
    require!(
        body.get("tool_choice").is_none() || !each(&body["tools"]).is_empty(),
        "tool_choice without tools"
    );
    require!(body["reasoning_effort"] != "ultra", "unknown effort");
    functions(own_tools().map(|tool| &tool["function"]), "parameters")?;
    let mut waiting = Vec::new();
    let mut ids = HashSet::new();
    for (index, message) in each(&body["messages"]).iter().enumerate() {
        let role = message["role"].as_str().unwrap_or_default();
        require!(
            matches!(
                (role, index),
                ("system", 0) | ("user" | "assistant" | "tool", _)
            ),
            "role `{role}` at {index}"
        );
        if role == "tool" {
            require!(
                waiting.contains(&&message["tool_call_id"]) && message["content"].is_string(),
                "a tool message answers no call, or is not text"
            );
            waiting.retain(|id| **id != message["tool_call_id"]);
            continue;
        }
        require!(
            waiting.is_empty(),
            "tool calls must be followed by their results"
        );
        for call in each(&message["tool_calls"]) {
            require!(
                is_name(&call["id"], 40) && ids.insert(&call["id"]),
                "bad or repeated call id {}",
                call["id"]
            );
            require!(is_name(&call["function"]["name"], 64), "bad function name");
            require!(
                serde_json::from_str::<Value>(
                    call["function"]["arguments"].as_str().unwrap_or_default()
                )
                .is_ok(),
                "arguments are not JSON"
            );
            require!(
                body["thinking"]["type"] != "enabled" || message["reasoning_content"].is_string(),
                "reasoning_content must be passed back"
            );
            waiting.push(&call["id"]);
        }
    }
    require!(
        waiting.is_empty()
            && each(&body["messages"])
                .last()
                .is_some_and(|last| last["role"] != "assistant"),
        "the last message must not be the assistant's"
    );
    Ok(())
}

fn anthropic_tools(body: &Value) -> Verdict {
    let tools = each(&body["tools"]);
    functions(
        tools.iter().filter(|tool| tool["type"].is_null()),
        "input_schema",
    )?;
    require!(
        tools.is_empty() || !loaded_tools(body).is_empty(),
        "every tool is deferred"
    );
    require!(
        tools
            .iter()
            .filter(|tool| tool["name"] == "web_search")
            .count()
            < 2,
        "tool names must be unique"
    );
    for tool in tools {
        if tool["type"] == "web_search_20250305" {
            only(
                tool,
                "type name max_uses allowed_domains user_location cache_control",
            )?;
            continue;
        }
        only(
            tool,
            "name description input_schema cache_control eager_input_streaming defer_loading",
        )?;
        require!(
            tool["defer_loading"].is_null() || tool["cache_control"].is_null(),
            "a deferred tool cannot be cached"
        );
    }
    Ok(())
}

fn anthropic(body: &Value) -> Verdict {
    only(
        body,
        "model anthropic_version max_tokens stream system messages tools tool_choice thinking \
         output_config temperature top_p top_k stop_sequences metadata context_management",
    )?;
    require!(
        body["model"].is_string() != body["anthropic_version"].is_string(),
        "the model belongs in either the body or the address"
    );
    require!(
        body["max_tokens"].as_u64() > body["thinking"]["budget_tokens"].as_u64().or(Some(0)),
        "max_tokens is missing or below the budget"
    );
    require!(
        body.to_string().matches("\"cache_control\"").count() <= 4,
        "more than 4 cache marks"
    );
    let effort = body["output_config"]["effort"].as_str().unwrap_or("low");
    require!(
        ["low", "medium", "high", "xhigh", "max"].contains(&effort),
        "does not support effort level {effort}"
    );
    anthropic_tools(body)?;
    let images = objects(&body["messages"])
        .iter()
        .filter(|block| block["type"] == "image")
        .count();
    require!(
        images <= 100,
        "Too much media: 0 document pages + {images} images > 100"
    );
    let messages = each(&body["messages"]);
    let mut waiting = Vec::new();
    let mut ids = HashSet::new();
    require!(
        messages
            .first()
            .zip(messages.last())
            .is_some_and(|(a, z)| a["role"] == "user"
                && (z["role"] != "assistant" || z.to_string().contains("server_tool_use"))),
        "does not support assistant message prefill"
    );
    for (index, message) in messages.iter().enumerate() {
        let blocks = each(&message["content"]);
        require!(
            !blocks.is_empty()
                && ["user", "assistant", "system"]
                    .iter()
                    .any(|role| message["role"] == *role),
            "an empty message, or a bad role"
        );
        let is_before_a_turn = || {
            messages
                .get(index + 1)
                .is_none_or(|next| next["role"] == "assistant")
        };
        require!(
            message["role"] != "system" || is_before_a_turn(),
            "a system message must come just before the model's turn"
        );
        let answers: Vec<_> = blocks
            .iter()
            .take_while(|block| block["type"] == "tool_result")
            .map(|block| &block["tool_use_id"])
            .collect();
        require!(
            answers == std::mem::take(&mut waiting),
            "tool_use ids were found without `tool_result` blocks"
        );
        for block in blocks[answers.len()..]
            .iter()
            .chain(blocks.iter().flat_map(|block| each(&block["content"])))
        {
            match block["type"].as_str().unwrap_or_default() {
                "text" => require!(
                    block["text"]
                        .as_str()
                        .is_some_and(|text| !text.trim().is_empty()),
                    "text blocks must not be blank"
                ),
                "image" => {
                    require!(
                        block["source"]["type"] == "url"
                            || block["source"]["media_type"].is_string(),
                        "bad image"
                    )
                }
                "tool_use" => {
                    require!(
                        is_name(&block["id"], 64)
                            && ids.insert(&block["id"])
                            && block["input"].is_object(),
                        "bad tool_use {}",
                        block["id"]
                    );
                    waiting.push(&block["id"]);
                }
                "thinking" => {
                    let expected =
                        signature(body, index, block["thinking"].as_str().unwrap_or_default());
                    require!(
                        block["signature"] == expected,
                        "a thinking block is bound to a different conversation"
                    );
                }
                "server_tool_use" => {
                    require!(block["input"]["query"].is_string(), "a search has no query")
                }
                "web_search_tool_result" => require!(
                    blocks.iter().any(|call| call["id"] == block["tool_use_id"]),
                    "a result of no search"
                ),
                "web_search_result" => require!(
                    block["encrypted_content"] == crate::searching::PAGE_CONTENT,
                    "invalid encrypted_content"
                ),
                "tool_reference" => require!(
                    each(&body["tools"])
                        .iter()
                        .any(|tool| tool["name"] == block["tool_name"]),
                    "a reference to no tool"
                ),
                other => return Err(format!("unexpected block `{other}`")),
            }
        }
    }
    Ok(())
}

fn gemini(body: &Value) -> Verdict {
    only(
        body,
        "systemInstruction contents tools toolConfig generationConfig continuationToken",
    )?;
    require!(
        body.get("toolConfig").is_none() || body.get("tools").is_some(),
        "toolConfig without declarations"
    );
    functions(
        each(&body["tools"][0]["functionDeclarations"]).iter(),
        "parametersJsonSchema",
    )?;
    let contents = each(&body["contents"]);
    let mut waiting = Vec::new();
    let mut last_role = &Value::Null;
    for content in contents {
        let parts = each(&content["parts"]);
        let named = |key: &str| {
            parts
                .iter()
                .filter_map(|part| part[key].get("name"))
                .collect::<Vec<_>>()
        };
        require!(
            !parts.is_empty() && (content["role"] == "user" || content["role"] == "model"),
            "empty parts, or a bad role"
        );
        require!(
            named("functionResponse") == std::mem::replace(&mut waiting, named("functionCall")),
            "wrong number of function response parts"
        );
        if let Some(first) = parts.iter().find(|part| part.get("functionCall").is_some()) {
            require!(
                last_role == "user" && first["functionCall"]["args"].is_object(),
                "a function call must follow a user turn"
            );
            let signature = first["thoughtSignature"]
                .as_str()
                .ok_or("Function call is missing a thought_signature")?;
            require!(
                [GEMINI_SIGNATURE, "skip_thought_signature_validator"].contains(&signature),
                "Corrupted thought signature"
            );
        }
        last_role = &content["role"];
    }
    require!(
        last_role == "user",
        "Requests ending with a model turn are not supported"
    );
    Ok(())
}

fn responses(wire: Wire, body: &Value) -> Verdict {
    require!(
        body["store"] == false
            && body["stream"] == true
            && body.get("previous_response_id").is_none(),
        "Unsupported parameter"
    );
    require!(body["reasoning"]["effort"] != "ultra", "unknown effort");
    if wire == Wire::Responses {
        only(
            body,
            "model stream store instructions input tools tool_choice parallel_tool_calls \
             reasoning include text max_output_tokens prompt_cache_key prompt_cache_retention \
             temperature top_p",
        )?;
        let own_tools = || {
            each(&body["tools"])
                .iter()
                .filter(|tool| tool["type"] != "web_search")
        };
        require!(
            own_tools().all(|tool| tool["type"] == "function"),
            "'type' of tool must be 'function'"
        );
        functions(own_tools(), "parameters")?;
    }
    let mut waiting = Vec::new();
    for item in each(&body["input"]) {
        match item["type"].as_str().unwrap_or("message") {
            "reasoning" | "compaction" => {
                require!(
                    item["encrypted_content"] == opaque(wire),
                    "invalid_encrypted_content"
                )
            }
            "function_call" => waiting.push(&item["call_id"]),
            "function_call_output" => waiting.retain(|id| **id != item["call_id"]),
            "agent_message" => {
                let slots = each(&item["content"])
                    .iter()
                    .filter_map(|part| part["encrypted_content"].as_str());
                require!(
                    slots.map(backend::decrypt).all(|plain| plain.is_some()),
                    "invalid_encrypted_content"
                );
            }
            "message" => {
                require!(
                    wire == Wire::Native || waiting.is_empty(),
                    "nothing may stand between a call and its output"
                )
            }
            "web_search_call" => require!(
                !item["id"].to_string().contains("ocx"),
                "no item has this id"
            ),
            other => require!(wire == Wire::Native, "unknown item `{other}`"),
        }
    }
    require!(waiting.is_empty(), "No tool output found");
    Ok(())
}
