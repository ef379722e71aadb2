//! What the pages' templates share.

use askama::Template;
use ocx_engine::{Error, Result};

pub fn html(view: &impl Template) -> Result<String> {
    view.render()
        .map_err(|error| Error::Failed(error.to_string()))
}

/// An optional setting as a form field holds it.
pub fn field<T: ToString>(value: &Option<T>) -> String {
    value.as_ref().map(T::to_string).unwrap_or_default()
}

/// The style of a status word. Only these fixed names become CSS classes.
pub fn tone(status: impl ToString) -> &'static str {
    match status.to_string().as_str() {
        "active" | "running" => "live",
        "done" | "completed" | "served" | "healthy" => "good",
        "failed" | "interrupted" | "failing" | "unreachable" | "no key" => "bad",
        "budget" | "stopped" | "incomplete" | "cooling down" => "warn",
        _ => "quiet",
    }
}

/// Compares a setting with a choice, whichever of them is a word and whichever is text.
pub fn same(a: impl ToString, b: impl ToString) -> bool {
    let [a, b] = [a.to_string(), b.to_string()];
    a == b
}
