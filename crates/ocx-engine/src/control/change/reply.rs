//! The reply to a change.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const NEW_SESSIONS: &str = "This applies to new Codex sessions.";

/// The reply to a change: the resulting state, and what the user should know about it.
#[derive(Debug, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved<T = Empty> {
    ok: bool,
    #[serde(flatten)]
    pub state: T,
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalog_refresh: Option<CatalogRefresh>,
}

/// An object without fields.
#[derive(Debug, Deserialize, JsonSchema, Serialize)]
pub struct Empty {}

/// The name of what was removed.
#[derive(Debug, JsonSchema, Serialize)]
pub struct Removed {
    pub removed: String,
}

impl Saved {
    pub fn done() -> Self {
        Self {
            ok: true,
            state: Empty {},
            warnings: Vec::new(),
            note: None,
            catalog_refresh: None,
        }
    }

    pub fn refreshed(refresh: CatalogRefresh) -> Self {
        Self {
            catalog_refresh: Some(refresh),
            ..Self::done()
        }
    }

    pub fn reply<T>(self, state: T) -> Saved<T> {
        Saved {
            ok: self.ok,
            state,
            warnings: self.warnings,
            note: self.note,
            catalog_refresh: self.catalog_refresh,
        }
    }

    pub(crate) fn removed(self, name: impl ToString) -> Saved<Removed> {
        self.reply(Removed {
            removed: name.to_string(),
        })
    }
}

impl<T> Saved<T> {
    pub fn for_new_sessions(self) -> Self {
        self.noting(NEW_SESSIONS)
    }

    pub fn noting(self, note: impl Into<String>) -> Self {
        Self {
            note: Some(note.into()),
            ..self
        }
    }

    pub fn warn(mut self, warnings: impl IntoIterator<Item = impl ToString>) -> Self {
        self.warnings
            .extend(warnings.into_iter().map(|warning| warning.to_string()));
        self
    }
}

/// The result of rebuilding the catalog.
#[derive(Debug, Deserialize, JsonSchema, Serialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum CatalogRefresh {
    Committed {
        changed: bool,
        degraded: bool,
        notices: Vec<String>,
    },
    Failed {
        reason: String,
        retryable: bool,
    },
}
