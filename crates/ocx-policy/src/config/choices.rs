//! Settings that take one of a few words, in any letter case and with stray spaces.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

macro_rules! choices {
    ($($(#[$about:meta])* $name:ident { $($variant:ident = $word:literal $(| $also:literal)*),+ })+) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name {
            $($variant),+
        }

        impl $name {
            pub const WORDS: &[&str] = &[$($word),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),+
                }
            }
        }

        impl FromStr for $name {
            type Err = String;
            fn from_str(text: &str) -> Result<Self, String> {
                match text.trim().to_lowercase().as_str() {
                    $($word $(| $also)* => Ok(Self::$variant),)+
                    _ => Err(format!("`{text}` is not one of {}", Self::WORDS.join(", "))),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(self.as_str())
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }
            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": "string", "enum": [$($word $(, $also)*),+]})
            }
        }
    )+};
}

choices! {
    /// The API that a provider speaks.
    Adapter {
        Chat = "openai-chat",
        Anthropic = "anthropic",
        Google = "google",
        Responses = "openai-responses",
        Azure = "azure-openai" | "azure",
        Ollama = "ollama" | "ollama-native"
    }
    /// How calls to a provider are authenticated.
    AuthMode { Key = "key", Forward = "forward", Local = "local" }
    /// The header that carries a key.
    KeyTransport { ApiKeyHeader = "x-api-key", Bearer = "bearer" }
    /// Which sub-agent surface every model gets.
    Mode { V1 = "v1", Default = "default" | "base", V2 = "v2" }
    /// A reasoning effort that a user may choose.
    Effort { Low = "low", Medium = "medium", High = "high", XHigh = "xhigh", Max = "max", Ultra = "ultra" }
    /// An effort that a model is held to.
    PinnedEffort { None = "none", Minimal = "minimal", Low = "low", Medium = "medium", High = "high", XHigh = "xhigh", Max = "max", Ultra = "ultra" }
    /// How the picker orders the routed models that are not named in its order.
    PickerOrder { Alphabetical = "alphabetical", Provider = "provider", MostUsed = "most-used" }
    /// Where a helper for search or vision runs.
    Backend { Routed = "routed", Searxng = "searxng", Exa = "exa", OpenAi = "openai", Anthropic = "anthropic", Xai = "xai", Gemini = "gemini" }
    /// What a budget covers.
    BudgetScope { Child = "child", Session = "session", Day = "day" }
    /// How a combo orders its targets.
    Strategy { Failover = "failover", RoundRobin = "round-robin", PlanThenExecute = "plan-then-execute" }
    /// Whether further ChatGPT accounts stand in for the main one.
    AccountMode { Direct = "direct", Pool = "pool" }
    /// How long providers are asked to cache a prompt.
    Retention { Auto = "auto", None = "none", Short = "short", Long = "long" }
    /// Whether a child works in its parent's folder, or in a copy of it.
    WorkspaceMode { Shared = "shared", Own = "own" }
    /// Which of Codex's tools a model is offered.
    ToolProfile { Full = "full", Lean = "lean" }
}
