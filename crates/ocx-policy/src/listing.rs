//! Reads model lists: a provider's own, and the one at models.dev.

use ocx_wire::caps::Thinking;
use ocx_wire::dialect::Dialect;
use ocx_wire::json::Object;
use serde_json::Value;
use url::Url;

use crate::config::Price;
use crate::facts::{Facts, FactsById};
use crate::provider::{Provider, join};

/// Lists mix in models that cannot hold a conversation.
const NOT_CHAT: &[&str] = &[
    "embed",
    "rerank",
    "whisper",
    "tts",
    "dall-e",
    "moderation",
    "transcribe",
    "realtime",
    "imagen",
    "gpt-image",
    "sora",
    "davinci",
    "babbage",
];

pub fn page_url(provider: &Provider, cursor: Option<&str>) -> Url {
    let mut url = join(&provider.base_url, "models");
    let (size, cursor_name) = match provider.dialect() {
        Dialect::Anthropic => (Some("limit"), "after_id"),
        Dialect::Gemini => (Some("pageSize"), "pageToken"),
        _ => (None, "after"),
    };
    for (name, value) in size.map(|name| (name, "1000")).into_iter().chain(cursor.map(|cursor| (cursor_name, cursor))) {
        url.query_pairs_mut().append_pair(name, value);
    }
    url
}

/// The models of one page, and the cursor of the next. None when this is no model list.
pub fn read_page(page: &Value) -> Option<(FactsById, Option<String>)> {
    let rows = page["data"].as_array().or(page["models"].as_array()).or(page.as_array())?;
    let last = page["last_id"].as_str().or(rows.last().and_then(|row| row["id"].as_str()));
    let next = page["nextPageToken"].as_str().or(last.filter(|_| page["has_more"] == true));
    Some((rows.iter().filter_map(read_row).collect(), next.filter(|next| !next.is_empty()).map(str::to_owned)))
}

fn first_number(row: &Value, pointers: &[&str]) -> Option<u64> {
    pointers.iter().find_map(|pointer| row.pointer(pointer)?.as_u64().filter(|n| (1..=1_000_000_000).contains(n)))
}

fn lists(list: &Value, wanted: &str) -> Option<bool> {
    Some(list.as_array()?.iter().any(|item| item == wanted))
}

fn read_row(row: &Value) -> Option<(String, Facts)> {
    let id = row["id"].as_str().or(row["name"].as_str().map(|name| name.trim_start_matches("models/")))?;
    let unusable = NOT_CHAT.iter().any(|mark| id.to_lowercase().contains(mark))
        || !(1..=256).contains(&id.len())
        || id.contains(char::is_control)
        || row["lifecycle"] == "retired"
        || lists(&row["supportedGenerationMethods"], "generateContent") == Some(false);
    if unusable {
        return None;
    }
    let capabilities = &row["capabilities"];
    let supports = |pointer: &str| capabilities.pointer(&format!("{pointer}/supported")).and_then(Value::as_bool);
    let levels = |levels: &[&str]| levels.iter().map(|level| (*level).to_owned()).collect::<Vec<_>>();
    let (efforts, thinking) = match (supports("/thinking/types/adaptive"), supports("/thinking/types/enabled")) {
        (Some(true), _) => {
            let mut efforts = levels(&["low", "medium", "high", "xhigh", "max"]);
            efforts.retain(|level| supports(&format!("/effort/{level}")) == Some(true));
            (Some(efforts), Some(Thinking::Level))
        }
        (_, Some(true)) => (Some(levels(&["none", "low", "medium", "high", "max"])), Some(Thinking::Budget)),
        (Some(false), _) => (Some(Vec::new()), None),
        _ if row["thinking"] == false => (Some(Vec::new()), None),
        _ => {
            let reasons = lists(&row["supported_parameters"], "reasoning");
            (reasons.map(|reasons| levels(if reasons { &["low", "medium", "high"] } else { &[] })), None)
        }
    };
    // Gateways give prices per token, as strings.
    let per_million =
        |key: &str| row["pricing"][key].as_str()?.parse::<f64>().ok().filter(|p| *p >= 0.0).map(|p| p * 1e6);
    let window = [
        "/max_input_tokens",
        "/inputTokenLimit",
        "/context_length",
        "/context_window",
        "/max_model_len",
        "/max_context_length",
        "/meta/n_ctx",
    ];
    let output = ["/max_tokens", "/outputTokenLimit", "/top_provider/max_completion_tokens", "/max_completion_tokens"];
    let facts = Facts {
        display_name: row["display_name"].as_str().or(row["displayName"].as_str()).map(str::to_owned),
        context_window: first_number(row, &window),
        max_output: first_number(row, &output),
        images: supports("/image_input")
            .or(capabilities["vision"].as_bool())
            .or(lists(&row["architecture"]["input_modalities"], "image")),
        efforts,
        thinking,
        price: per_million("prompt").zip(per_million("completion")).map(|(input, output)| Price {
            input,
            output,
            cache_read: per_million("input_cache_read"),
            cache_write: per_million("input_cache_write"),
        }),
    };
    Some((id.to_owned(), facts))
}

/// One provider's models at models.dev. The document is large, so only that part is built.
pub fn read_models_dev(document: &Object<'_>, provider: &str) -> FactsById {
    let models = document.object(provider).and_then(|entry| entry.object("models")).unwrap_or_default();
    let read = |model: Value| {
        let options = model["reasoning_options"].as_array().into_iter().flatten();
        let values = options.filter(|option| option["type"] == "effort").find_map(|option| option["values"].as_array());
        let efforts = values.map(|values| values.iter().filter_map(Value::as_str).map(str::to_owned).collect());
        let cost = |key: &str| model["cost"][key].as_f64();
        Facts {
            display_name: model["name"].as_str().map(str::to_owned),
            context_window: first_number(&model, &["/limit/input", "/limit/context"]),
            max_output: first_number(&model, &["/limit/output"]),
            images: lists(&model["modalities"]["input"], "image"),
            efforts: efforts.or((model["reasoning"] == false).then(Vec::new)),
            thinking: None,
            price: cost("input").zip(cost("output")).map(|(input, output)| Price {
                input,
                output,
                cache_read: cost("cache_read"),
                cache_write: cost("cache_write"),
            }),
        }
    };
    models.0.iter().map(|(id, model)| (id.to_string(), read(model.to_value()))).collect()
}
