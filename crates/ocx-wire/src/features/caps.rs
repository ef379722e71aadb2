//! What a provider and a model accept. Encoders test these, never a vendor's name.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

pub use super::fragment::{Fragment, RESERVED as RESERVED_FIELDS};
pub use crate::ids::IdRule;
use crate::media_cache::MediaCache;
use crate::pdf::PdfReader;

/// Where a Chat request names the effort.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum EffortField {
    Absent,
    /// `reasoning_effort`
    Flat,
    /// `reasoning.effort`
    Nested,
}

/// Where a Chat request names the output limit.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitField {
    MaxTokens,
    MaxCompletionTokens,
}

impl LimitField {
    pub fn name(self) -> &'static str {
        match self {
            LimitField::MaxTokens => "max_tokens",
            LimitField::MaxCompletionTokens => "max_completion_tokens",
        }
    }
}

/// How a provider can be held to a schema.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum StructuredOutput {
    Schema,
    /// JSON mode, with the schema in the prompt.
    JsonMode,
    PromptOnly,
}

/// The form in which a host takes its hosted search tool.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum SearchForm {
    /// The form of the dialect's vendor. Chat Completions and Ollama have none.
    Usual,
    /// The vendor's form without its optional fields and flags.
    Bare,
    Absent,
}

/// Which values of `tool_choice` a model takes.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ChoiceSupport {
    Any,
    /// A call can be forced only while thinking is off.
    WithoutThinking,
    /// Only `auto` and `none`.
    Unforced,
    /// The field is never sent.
    Absent,
}

/// The rules of one model on one host. `Quirks` in `ocx-policy` sets them, and describes each. An
/// empty name means that the host has no such thing.
#[derive(Clone, Debug, PartialEq)]
pub struct Caps {
    pub output_limit_field: LimitField,
    pub min_output_tokens: u64,
    pub effort_field: EffortField,
    pub extra_body: Fragment,
    pub omit_fields: Cow<'static, [String]>,
    pub thinking_on: Fragment,
    pub thinking_off: Fragment,
    pub demands_reasoning: bool,
    pub refuses_user_after_tool: bool,
    pub streams_calls: Fragment,
    pub eager_tools: bool,
    pub cache_key_field: Cow<'static, str>,
    pub cache_key_header: Cow<'static, str>,
    pub long_retention: Fragment,
    pub message_phase: bool,
    pub call_ids: IdRule,
    pub structured_output: StructuredOutput,
    pub strict_tools: bool,
    pub stream_options: bool,
    pub parallel_calls_field: bool,
    pub tier_and_verbosity: bool,
    pub tool_choice: ChoiceSupport,
    pub cache_marks: bool,
    pub search_form: SearchForm,
    pub gateway_search_tool: Cow<'static, str>,
    pub max_tools: Option<usize>,
    pub deferred_tools: bool,
    pub fetches_urls: bool,
    pub model_in_path: bool,
    pub anthropic_version: Cow<'static, str>,
    pub takes_billing_line: bool,
}

impl Caps {
    /// The settings that nearly every compatible server accepts.
    pub const PORTABLE: Caps = Caps {
        output_limit_field: LimitField::MaxTokens,
        min_output_tokens: 0,
        effort_field: EffortField::Flat,
        extra_body: Fragment::EMPTY,
        omit_fields: Cow::Borrowed(&[]),
        thinking_on: Fragment::EMPTY,
        thinking_off: Fragment::EMPTY,
        demands_reasoning: false,
        refuses_user_after_tool: false,
        streams_calls: Fragment::EMPTY,
        eager_tools: false,
        cache_key_field: Cow::Borrowed(""),
        cache_key_header: Cow::Borrowed(""),
        long_retention: Fragment::EMPTY,
        message_phase: false,
        call_ids: IdRule::Portable(40),
        structured_output: StructuredOutput::Schema,
        strict_tools: true,
        stream_options: true,
        parallel_calls_field: false,
        tier_and_verbosity: false,
        tool_choice: ChoiceSupport::Any,
        cache_marks: false,
        search_form: SearchForm::Usual,
        gateway_search_tool: Cow::Borrowed(""),
        max_tools: None,
        deferred_tools: false,
        fetches_urls: true,
        model_in_path: false,
        anthropic_version: Cow::Borrowed("2023-06-01"),
        takes_billing_line: false,
    };

    /// Whether a refusal names a field that only saves time or money, and that some gateways do not
    /// know.
    pub fn blames_optional_field(&self, refusal: &str) -> bool {
        let sent = [
            self.eager_tools.then_some("eager_input_streaming"),
            self.message_phase.then_some("phase"),
            self.deferred_tools.then_some("defer_loading"),
            self.deferred_tools.then_some("tool_reference"),
            self.streams_calls.first_key(),
            self.long_retention.first_key(),
            Some("ttl"),
            Some(&*self.cache_key_field).filter(|name| !name.is_empty()),
        ];
        // A short name must be a word of its own, as `ttl` is not in "throttled".
        let is_named = |field: &str| match field.len() {
            ..4 => refusal
                .split(|c: char| !c.is_alphabetic())
                .any(|word| word == field),
            _ => refusal.contains(field),
        };
        sent.into_iter().flatten().any(is_named)
    }

    pub fn without_optional_fields(self) -> Self {
        Self {
            streams_calls: Fragment::EMPTY,
            eager_tools: false,
            cache_key_field: "".into(),
            long_retention: Fragment::EMPTY,
            message_phase: false,
            deferred_tools: false,
            ..self
        }
    }
}

/// How a model is asked to think, where its dialect has two ways.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Thinking {
    /// By a named level.
    #[default]
    Level,
    /// By a number of tokens.
    Budget,
    /// Thinking is only on or off.
    Switch,
}

pub(crate) fn thinking_budget(effort: &str) -> u64 {
    match effort {
        "none" => 0,
        "minimal" => 1024,
        "low" => 4096,
        "medium" => 10_240,
        "high" => 16_384,
        other => other.parse().unwrap_or(24_576),
    }
}

/// How long a provider is asked to keep a prompt.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum CacheRetention {
    None,
    #[default]
    Short,
    Long,
}

/// Which of Codex's tools a model is offered.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Toolset {
    #[default]
    Full,
    Lean {
        delegation: bool,
    },
}

/// Everything that policy decided about one round.
#[derive(Clone)]
pub struct Options<'a> {
    /// The provider's own id for the model.
    pub model: &'a str,
    /// Tags the opaque state that this provider issues.
    pub issuer: &'a str,
    pub caps: &'a Caps,
    /// The effort as it is sent. None leaves reasoning to the provider.
    pub effort: Option<&'a str>,
    pub thinking: Thinking,
    pub max_output: Option<u64>,
    /// The model's window, which `max_output` is lowered to fit. None where the provider does that
    /// itself.
    pub window: Option<u64>,
    pub toolset: Toolset,
    pub search: crate::search::Offered,
    /// The history ends in a reply that the provider paused, and is sent as it is.
    pub resumes: bool,
    pub images: bool,
    /// The model reads a PDF itself. Any other is given the file's text.
    pub pdfs: bool,
    /// A forced call is sent as `auto`, since the model refuses it.
    pub unforces_call: bool,
    /// Sampling settings that this model has refused.
    pub refused_sampling: &'a [&'static str],
    pub media_cache: Option<&'a MediaCache>,
    /// Without one, a PDF is read in this process.
    pub pdf_reader: Option<PdfReader>,
    /// The model caches only content that is marked with `cache_control`.
    pub needs_cache_marks: bool,
    pub cache: CacheRetention,
    pub guidance: Option<&'a str>,
    /// A user message to append after the history.
    pub closing: Option<&'a str>,
    /// Tools stay declared, but may not be called.
    pub forbids_calls: bool,
    /// The token with which a provider goes on with a reply that it paused.
    pub continuation: Option<&'a str>,
    /// Opaque state before this input position is void and is left out.
    pub state_from: usize,
    /// Model turns before this input position are left out, to make a summary fit.
    pub trim_before: usize,
    /// The provider can read the ChatGPT backend's ciphertext.
    pub reads_ciphertext: bool,
    /// Plain text for sealed agent messages, by input position.
    pub recovered: &'a [(usize, String)],
}

impl<'a> Options<'a> {
    pub fn new(model: &'a str, issuer: &'a str, caps: &'a Caps) -> Self {
        Self {
            model,
            issuer,
            caps,
            effort: None,
            thinking: Thinking::default(),
            max_output: None,
            window: None,
            toolset: Toolset::Full,
            search: Default::default(),
            resumes: false,
            images: true,
            pdfs: false,
            unforces_call: false,
            refused_sampling: &[],
            media_cache: None,
            pdf_reader: None,
            needs_cache_marks: false,
            cache: CacheRetention::default(),
            guidance: None,
            closing: None,
            forbids_calls: false,
            continuation: None,
            state_from: 0,
            trim_before: 0,
            reads_ciphertext: false,
            recovered: &[],
        }
    }
}
