//! Reads a provider's error, whatever its shape and wording.

mod echo;
mod kinds;
mod phrases;

use std::time::Duration;

use serde_json::Value;

use crate::failure::{ErrorDetails, Failure, Kind};
use crate::json::has_too_many_values;
use crate::turn::Turn;

const MAX_MESSAGE_CHARS: usize = 1000;
/// How much of a message is classified. This is more than is shown, since an echo may come before
/// the cause.
const MAX_READ_CHARS: usize = 16_000;
const MESSAGE_FIELDS: [&str; 5] = ["message", "detail", "status_msg", "msg", "title"];
/// Fields whose values a provider picks from its own list, so they never echo the request.
const LABEL_FIELDS: [&str; 9] = [
    "code",
    "type",
    "status",
    "status_code",
    "error_code",
    "error_type",
    "reason",
    "quotaId",
    "limit_source",
];
/// Fields that hold further labels.
const NESTED_LABEL_FIELDS: [&str; 5] = [
    "details",
    "violations",
    "metadata",
    "innererror",
    "inner_error",
];

/// Turns an error body into a failure. `status` is none for an error inside a 200 stream.
pub fn classify(status: Option<u16>, retry_after: Option<Duration>, body: &str) -> Failure {
    if has_too_many_values(body) {
        return Failure::crowded();
    }
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let root = parsed.get(0).unwrap_or(&parsed);
    let error = ["/error", "/response/error", "/x_groq/error", "/base_resp"]
        .iter()
        .find_map(|pointer| root.pointer(pointer).filter(|error| !error.is_null()))
        .unwrap_or(root);

    let mut labels = Vec::new();
    collect_labels(if error.is_object() { error } else { root }, &mut labels);
    let status_in_body = ["code", "status_code", "status"]
        .iter()
        .find_map(|key| error[key].as_u64().filter(|code| (300..600).contains(code)));
    let message = shortened(
        echo::without_quoted_structure(&message(error, body)),
        MAX_READ_CHARS,
    );
    let details = ErrorDetails {
        code: status.map(u64::from).or(status_in_body),
        wait: retry_after.or_else(|| delay_in(error, &message)),
        labels,
        message,
    };
    failure_of(details, status)
}

/// Classifies an error again without the words that it repeats from `turn`. An echo must not decide
/// the kind of failure, and must not be stored.
pub fn without_echo(failure: Failure, turn: &Turn<'_>) -> Failure {
    let Some(details) = &failure.complaint else {
        return failure;
    };
    let message = echo::without_quoted_words(&details.message, &turn.texts());
    failure_of(
        ErrorDetails {
            message,
            ..(**details).clone()
        },
        failure.status,
    )
}

fn failure_of(details: ErrorDetails, status: Option<u16>) -> Failure {
    let kind: Kind = details.kind();
    let message = match details.message.trim() {
        "" if details.labels.is_empty() => "no reason given".to_owned(),
        "" => details.labels.join(" "),
        message => message.to_owned(),
    };
    Failure {
        kind,
        message: shortened(message, MAX_MESSAGE_CHARS),
        retry_after: details.wait,
        status,
        complaint: Some(Box::new(details)),
    }
}

fn collect_labels(holder: &Value, labels: &mut Vec<String>) {
    match holder {
        Value::Array(items) => items.iter().for_each(|item| collect_labels(item, labels)),
        Value::Object(fields) => {
            for value in LABEL_FIELDS.iter().filter_map(|key| fields.get(*key)) {
                match value {
                    Value::String(label) if label.len() <= 128 => labels.push(label.to_lowercase()),
                    Value::Number(label) => labels.push(label.to_string()),
                    _ => {}
                }
            }
            for inner in NESTED_LABEL_FIELDS
                .iter()
                .filter_map(|key| fields.get(*key))
            {
                collect_labels(inner, labels);
            }
        }
        _ => {}
    }
}

fn message(error: &Value, body: &str) -> String {
    let own = match error {
        Value::Null if body.trim_start().starts_with('<') => describe_page(body),
        Value::Null => body.trim().to_owned(),
        _ => words_of(error),
    };
    // A gateway passes on its upstream provider's error in `metadata.raw`.
    match error.pointer("/metadata/raw").and_then(Value::as_str) {
        Some(raw) => format!("{own}: {raw}"),
        None => own,
    }
}

/// The prose of an error. A list is one of validation errors, each with the place that it is about.
fn words_of(error: &Value) -> String {
    match error {
        Value::String(text) => text.clone(),
        Value::Object(fields) if fields.is_empty() => String::new(),
        Value::Array(problems) => problems.iter().map(words_of).collect::<Vec<_>>().join("; "),
        _ => {
            let Some(prose) = MESSAGE_FIELDS
                .iter()
                .map(|key| &error[key])
                .find(|value| !value.is_null())
            else {
                return error.to_string();
            };
            match &error["loc"] {
                Value::Null => words_of(prose),
                place => format!("{} at {place}", words_of(prose)),
            }
        }
    }
}

fn describe_page(html: &str) -> String {
    match html
        .split_once("<title>")
        .and_then(|(_, rest)| rest.split_once('<'))
    {
        Some((title, _)) => format!("an HTML page titled \"{}\"", title.trim()),
        None => "an HTML page".to_owned(),
    }
}

/// Shortens text at a word boundary. A key that was cut in half would escape redaction.
fn shortened(mut text: String, max_chars: usize) -> String {
    if let Some((limit, _)) = text.char_indices().nth(max_chars) {
        text.truncate(
            text[..limit]
                .rfind(|c: char| !c.is_ascii_graphic())
                .unwrap_or(0),
        );
        text.push('…');
    }
    text
}

/// A wait that the body names, such as `250ms`, `20 seconds` or `2h14m3.5s`.
fn delay_in(error: &Value, message: &str) -> Option<Duration> {
    const UNITS: [(&str, f64); 5] = [
        ("ms", 0.001),
        ("milli", 0.001),
        ("s", 1.0),
        ("m", 60.0),
        ("h", 3600.0),
    ];
    let mut details = error["details"].as_array().into_iter().flatten();
    let in_prose = || {
        ["try again in ", "retry after "]
            .iter()
            .find_map(|lead| Some(message.split_once(lead)?.1))
    };
    let mut text = details
        .find_map(|detail| detail["retryDelay"].as_str())
        .or_else(in_prose)?;
    let mut seconds = None;
    while let Some(digits @ 1..) = text.find(|c: char| !c.is_ascii_digit() && c != '.') {
        let unit = text[digits..].trim_start();
        let scale = UNITS.iter().find(|(name, _)| unit.starts_with(name));
        let (Ok(number), Some((_, scale))) = (text[..digits].parse::<f64>(), scale) else {
            break;
        };
        *seconds.get_or_insert(0.0) += number * scale;
        text = unit.trim_start_matches(char::is_alphabetic).trim_start();
    }
    Duration::try_from_secs_f64(seconds?).ok()
}
