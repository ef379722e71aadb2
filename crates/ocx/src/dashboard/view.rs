//! What the pages' templates share.

use askama::Template;
use ocx_codex::roles::Role;
use ocx_engine::control::pointer;
use ocx_engine::control::providers::{Reference, dependents_warning};
use ocx_engine::ledger::Session;
use ocx_engine::{Error, Result};
use ocx_policy::config::Adapter;
use ocx_policy::snapshot::Entry;
use serde_json::Value;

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
        "active" | "running" | "working" | "waiting" => "live",
        "done" | "passed" | "completed" | "served" | "healthy" => "good",
        "failed" | "interrupted" | "failing" | "unreachable" | "no key" => "bad",
        "budget" | "stopped" | "stopping" | "abandoned" | "denied" | "incomplete"
        | "cooling down" | "not_run" => "warn",
        _ => "quiet",
    }
}

pub fn session_title(session: &Session) -> &str {
    let task = session.root.task.as_deref().filter(|task| !task.is_empty());
    task.unwrap_or("A session whose task is not recorded")
}

/// The question before a removal, with the settings that would stop working.
pub fn removal_question(question: String, dependents: &[Reference]) -> String {
    match dependents_warning(dependents) {
        Some(warning) => format!("{question} {warning}"),
        None => question,
    }
}

/// What a link adds to its query to be about one project.
pub fn project_query(folder: &str) -> String {
    format!(
        "&project={}",
        url::form_urlencoded::byte_serialize(folder.as_bytes()).collect::<String>()
    )
}

/// Compares a setting with a choice, whichever of them is a word and whichever is text.
pub fn same(a: impl ToString, b: impl ToString) -> bool {
    let [a, b] = [a.to_string(), b.to_string()];
    a == b
}

/// A provider's API, in the words that its documentation uses.
pub fn api_label(adapter: impl ToString) -> &'static str {
    match adapter.to_string().parse() {
        Ok(Adapter::Anthropic) => "Anthropic Messages",
        Ok(Adapter::Google) => "Google Gemini",
        Ok(Adapter::Responses) => "OpenAI Responses",
        Ok(Adapter::Azure) => "Azure OpenAI",
        Ok(Adapter::Ollama) => "Ollama",
        Ok(Adapter::Chat) | Err(_) => "OpenAI Chat Completions",
    }
}

/// The settings as a page shows them. A form sends back those that it edits, as its precondition.
pub struct ShownSettings(pub Value);

impl ShownSettings {
    /// Returns the shown values of top-level settings, as JSON. `keys` are separated by spaces.
    pub fn of(&self, keys: &str) -> String {
        self.at(keys.split(' ').map(|key| format!("/{key}")))
    }

    /// Returns the shown value of one entry of `list`, or with `keys` only those settings of the
    /// entry.
    pub fn named(&self, list: &str, name: &str, keys: &str) -> String {
        let own = pointer([list, name]);
        self.at(keys.split(' ').map(|key| {
            if key.is_empty() {
                own.clone()
            } else {
                format!("{own}/{key}")
            }
        }))
    }

    pub fn provider(&self, name: &str, keys: &str) -> String {
        let own = keys.split(' ').map(|key| pointer(["providers", name, key]));
        self.at(own.chain([pointer(["keys", name]), pointer(["defaultProvider"])]))
    }

    pub fn role(&self, role: &Role) -> String {
        let chain = role
            .model
            .iter()
            .map(|model| pointer(["subagentModelFallbackByModel", model]));
        self.at([
            "roles",
            "subagentToolsByRole",
            "subagentChecksByRole",
            "subagentWorkspaceByRole",
        ]
        .map(|list| pointer([list, &role.name]))
        .into_iter()
        .chain(chain))
    }

    pub fn model(&self, entry: &Entry, lists: &str) -> String {
        self.at(lists
            .split(' ')
            .map(|list| pointer(["providers", &entry.provider, list, &entry.model])))
    }

    fn at(&self, pointers: impl Iterator<Item = String>) -> String {
        pointers
            .map(|pointer| (pointer.clone(), self.0.pointer(&pointer).cloned()))
            .collect::<Value>()
            .to_string()
    }
}
