//! The helpers that search and see for a model which cannot.

use serde::{Deserialize, Serialize};

use super::choices::{Backend, PinnedEffort};
use indexmap::IndexMap;

/// The settings of either helper. Vision uses no service, and so no address or key.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sidecar {
    pub enabled: Option<bool>,
    pub backend: Option<Backend>,
    pub model: Option<String>,
    pub reasoning: Option<PinnedEffort>,
    /// The address of the service that `backend` names.
    pub url: Option<String>,
    /// The address of each other service, for when it is chosen again.
    pub other_urls: IndexMap<String, String>,
    pub exa_api_key: Option<String>,
    pub max_searches_per_turn: Option<u32>,
    pub max_descriptions_per_turn: Option<u32>,
    pub timeout_ms: Option<u64>,
}

/// The model or service that does a helper's work.
#[derive(Clone, Debug, PartialEq)]
pub enum Helper {
    Model(String),
    Searxng,
    Exa,
}

impl Sidecar {
    /// The configured helper. None when it is off, or not set up.
    pub fn helper(&self) -> Option<Helper> {
        // opencodex names a model without its provider, which `backend` then supplies.
        let provider = match self.backend {
            _ if self.enabled == Some(false) => return None,
            Some(Backend::Searxng) => return Some(Helper::Searxng),
            Some(Backend::Exa) => return Some(Helper::Exa),
            Some(Backend::Anthropic) => "anthropic/",
            Some(Backend::Xai) => "xai/",
            Some(Backend::Gemini) => "google/",
            Some(Backend::OpenAi | Backend::Routed) | None => "",
        };
        let model = self.model.as_deref().filter(|model| !model.is_empty())?;
        Some(Helper::Model(if model.contains('/') {
            model.to_owned()
        } else {
            format!("{provider}{model}")
        }))
    }

    pub fn helper_model(&self) -> Option<String> {
        if let Helper::Model(model) = self.helper()? {
            Some(model)
        } else {
            None
        }
    }

    pub fn max_searches(&self) -> u32 {
        self.max_searches_per_turn.unwrap_or(5)
    }

    pub fn max_descriptions(&self) -> u32 {
        self.max_descriptions_per_turn.unwrap_or(20)
    }

    pub fn timeout(&self) -> std::time::Duration {
        std::time::Duration::from_millis(self.timeout_ms.unwrap_or(90_000))
    }
}
