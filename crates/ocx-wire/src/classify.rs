//! Reads a provider's error, whatever its shape and wording.

use std::time::Duration;

use serde_json::Value;

use crate::failure::{Failure, Kind};

const MAX_MESSAGE_CHARS: usize = 1000;
/// A longer wait is reported to the user instead of being sat out.
const MAX_WAIT: Duration = Duration::from_secs(600);

const QUOTA: &[&str] = &[
    "insufficient_quota",
    "usage_limit_reached",
    "usage_not_included",
    "spend_limit_reached",
    "billing_error",
    "credit balance is too low",
    "insufficient balance",
    "insufficient credits",
    "exceeded_current_quota",
    // More tokens than a minute allows, which no wait cures.
    "request too large for",
];
const MODERATION: &[&str] = &["flagged", "moderation", "content_policy"];
const RATE_LIMIT: &[&str] =
    &["rate_limit", "rate limit", "too many requests", "resource_exhausted", "tokens per min", "slow_down"];
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "context_window_exceeded",
    "exceed_context_size",
    "request_too_large",
    "exceeds the context window",
    "exceeds the available context",
    "context window exceeds limit",
    "exceed context limit",
    "maximum context length",
    "than the context length",
    "than the model's context length",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "prompt exceeds max length",
    "maximum prompt length",
    "maximum allowed input length",
    "input token count",
    "exceeded model token limit",
    "range of input length should be",
    "reduce the length of the messages",
    "too large for model with",
    "max_seq_len",
    "too many tokens",
    "loaded with context length",
    "context size has been exceeded",
    "exceeds the context length",
    "maximum model length",
    "prompt token count",
];
const AUTH: &[&str] = &[
    "api_key_invalid",
    "invalid_api_key",
    "api key not valid",
    "incorrect api key",
    "invalid api key",
    "authentication_error",
    "permission_error",
];
const STALE_STATE: &[&str] = &[
    "bound to a different conversation",
    "invalid `signature`",
    "cannot be modified",
    "expected `thinking`",
    "corrupted thought signature",
    "invalid thought signature",
    "invalid_encrypted_content",
    "items are not persisted",
];
/// Local servers answer 500 to requests that can never succeed.
const PERMANENT: &[&str] = &["--jinja", "mmproj", "image input is not supported"];

/// `status` is none for an error inside a 200 stream.
pub fn classify(status: Option<u16>, retry_after: Option<Duration>, body: &str) -> Failure {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let root = parsed.get(0).unwrap_or(&parsed);
    let error = ["/error", "/response/error", "/x_groq/error", "/base_resp"]
        .iter()
        .find_map(|pointer| root.pointer(pointer).filter(|error| !error.is_null()))
        .unwrap_or(root);
    let message = message(error, body);
    let haystack = if error.is_object() { error.to_string() } else { body.to_owned() }.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| haystack.contains(phrase));
    let inner = ["code", "status_code", "status"].iter().find_map(|key| error[key].as_u64().filter(|n| *n < 600));
    let retry_after = retry_after.or_else(|| delay_in(error, &message));
    let code = status.map(u64::from).or(inner);
    let names_rate_limit = match code {
        // A 400 may quote the request, so there only its labels count.
        Some(400 | 422) => {
            let labels =
                ["code", "type", "status"].map(|key| error[key].as_str().unwrap_or_default()).join(" ").to_lowercase();
            RATE_LIMIT.iter().any(|phrase| labels.contains(phrase))
        }
        _ => says(RATE_LIMIT),
    };
    let kind = match code {
        Some(402) => Kind::Quota,
        _ if says(QUOTA) => Kind::Quota,
        Some(401) => Kind::Auth,
        Some(429) if says(&["perday"]) => Kind::Quota,
        Some(429) => Kind::RateLimit,
        None | Some(..500) if names_rate_limit => Kind::RateLimit,
        Some(413) => Kind::Overflow,
        _ if says(OVERFLOW) || error["code"] == "1261" => Kind::Overflow,
        _ if says(STALE_STATE) => Kind::StaleState,
        Some(403) if says(MODERATION) => Kind::Refusal,
        Some(403) => Kind::Auth,
        _ if says(AUTH) => Kind::Auth,
        _ if says(PERMANENT) => Kind::Rejected,
        // The model, not the request, was at fault: another sample may pass.
        _ if says(&["tool_use_failed"]) => Kind::Unavailable,
        Some(404) => Kind::NotFound,
        Some(408 | 409 | 500..) => Kind::Unavailable,
        Some(300..) => Kind::Rejected,
        _ if says(&["invalid_request", "invalid_prompt", "cyber_policy"]) => Kind::Rejected,
        _ => Kind::Unavailable,
    };
    let kind = if kind == Kind::RateLimit && retry_after > Some(MAX_WAIT) { Kind::Quota } else { kind };
    Failure { kind, message, retry_after, status }
}

fn message(error: &Value, body: &str) -> String {
    let field = ["message", "detail", "status_msg", "msg"].iter().map(|key| &error[key]).find(|value| !value.is_null());
    let mut text = match field.unwrap_or(error) {
        Value::String(text) => text.clone(),
        Value::Null if body.trim_start().starts_with('<') => {
            let title = body.split_once("<title>").and_then(|(_, rest)| rest.split_once('<'));
            title.map_or("an HTML page".into(), |(title, _)| format!("an HTML page titled \"{}\"", title.trim()))
        }
        Value::Null => body.trim().to_owned(),
        other => other.to_string(),
    };
    if let Some(upstream) = error.pointer("/metadata/raw").and_then(Value::as_str) {
        text = format!("{text}: {upstream}");
    }
    if text.is_empty() {
        return "no reason given".into();
    }
    // Cut between words, so that no part of an echoed key is left to escape redaction.
    if let Some((limit, _)) = text.char_indices().nth(MAX_MESSAGE_CHARS) {
        text.truncate(text[..limit].rfind(|c: char| !c.is_ascii_graphic()).unwrap_or(0));
        text.push('…');
    }
    text
}

fn delay_in(error: &Value, message: &str) -> Option<Duration> {
    let details = error["details"].as_array().into_iter().flatten();
    let stated = details.filter_map(|detail| detail["retryDelay"].as_str()).next();
    let mut text = stated.or_else(|| Some(message.split_once("try again in ")?.1))?;
    // Such as `250ms`, `20 seconds` or `2h14m3.5s`.
    let mut seconds = None;
    while let Some(digits @ 1..) = text.find(|c: char| !c.is_ascii_digit() && c != '.') {
        let (number, unit) = (text[..digits].parse::<f64>(), text[digits..].trim_start());
        let scales = [("ms", 0.001), ("milli", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
        let Some((number, (_, scale))) = number.ok().zip(scales.iter().find(|(name, _)| unit.starts_with(name))) else {
            break;
        };
        *seconds.get_or_insert(0.0) += number * scale;
        text = unit.trim_start_matches(char::is_alphabetic).trim_start();
    }
    Duration::try_from_secs_f64(seconds?).ok()
}
