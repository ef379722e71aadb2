//! One thing that was said or done, in no client's terms.

use schemars::JsonSchema;
use serde::Serialize;

/// How clients begin the messages in which they set a model up, which tell nothing of its work.
const SETUP_OPENINGS: [&str; 5] = [
    "# AGENTS.md instructions",
    "<environment_context",
    "<system-reminder",
    "<user_instructions",
    "<codex_internal_context",
];

/// What an entry is.
#[derive(Clone, Copy, Debug, Default, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    /// A task, a prompt, or a message of another agent.
    User,
    Assistant,
    Reasoning,
    Call,
    Result,
    /// A command that a script ran, or one whose result the client cut short, with all of its output.
    Command,
    Summary,
    /// Words of the client's or of ocx's.
    #[default]
    Notice,
}

/// One entry of a transcript.
#[derive(Clone, Debug, Default, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub kind: EntryKind,
    /// As `ocx agent show` numbers it. Null for a message, and for a step that the ledger no longer keeps.
    pub step: Option<i64>,
    #[serde(skip)]
    pub call_id: Option<String>,
    /// A call's tool, or a command's own words.
    pub name: Option<String>,
    pub exit_code: Option<i64>,
    pub text: String,
}

impl Entry {
    pub(super) fn new(kind: EntryKind, text: impl Into<String>) -> Self {
        Self {
            kind,
            text: text.into(),
            ..Self::default()
        }
    }

    pub(super) fn of_call(
        kind: EntryKind,
        call_id: &str,
        name: Option<String>,
        text: impl Into<String>,
    ) -> Self {
        Self {
            call_id: Some(call_id.to_owned()),
            name,
            ..Self::new(kind, text)
        }
    }

    /// None for a text that says nothing of the agent's work.
    pub(super) fn message(kind: EntryKind, text: &str) -> Option<Self> {
        let is_setup = match kind {
            EntryKind::Notice => text.starts_with('<'),
            EntryKind::User => SETUP_OPENINGS
                .iter()
                .any(|opening| text.starts_with(opening)),
            _ => false,
        };
        (!is_setup && !text.trim().is_empty()).then(|| Self::new(kind, text))
    }
}
