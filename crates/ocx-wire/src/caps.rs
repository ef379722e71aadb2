//! What a provider and a model accept. Encoders test these, never a vendor's name.

pub use crate::ids::IdRule;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EffortField {
    Absent,
    /// `reasoning_effort`
    Flat,
    /// `reasoning.effort`
    Nested,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StructuredOutput {
    Schema,
    /// JSON mode, with the schema in the prompt.
    JsonMode,
    PromptOnly,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Caps {
    pub output_limit_field: &'static str,
    pub effort_field: EffortField,
    /// JSON objects merged into a Chat request: always, with thinking on, and with it off.
    pub always: &'static str,
    pub thinking_on: &'static str,
    pub thinking_off: &'static str,
    /// A message with tool calls must carry `reasoning_content`, even when another model wrote it.
    pub demands_reasoning: bool,
    pub call_ids: IdRule,
    pub structured_output: StructuredOutput,
    pub stream_options: bool,
    pub parallel_calls_field: bool,
    /// `tool_choice` may be something other than `auto`.
    pub tool_choice: bool,
    /// Chat requests carry `cache_control` for models that need marks.
    pub cache_marks: bool,
    /// OpenAI's own extras: hosted web search, `prompt_cache_key`, developer messages, encrypted reasoning.
    pub openai_extras: bool,
}

impl Caps {
    /// What nearly every compatible server accepts.
    pub const PORTABLE: Caps = Caps {
        output_limit_field: "max_tokens",
        effort_field: EffortField::Flat,
        always: "{}",
        thinking_on: "{}",
        thinking_off: "{}",
        demands_reasoning: false,
        call_ids: IdRule::Portable(40),
        structured_output: StructuredOutput::Schema,
        stream_options: true,
        parallel_calls_field: false,
        tool_choice: true,
        cache_marks: false,
        openai_extras: false,
    };
}

/// How a model is asked to think, where its dialect has two ways.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Thinking {
    /// By a named level.
    #[default]
    Level,
    /// By a number of tokens.
    Budget,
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

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum CacheRetention {
    None,
    #[default]
    Short,
    Long,
}

/// Everything that policy decided about one attempt.
#[derive(Clone, Debug)]
pub struct Options<'a> {
    /// The provider's own id for the model.
    pub model: &'a str,
    /// Tags the opaque state that this provider issues.
    pub issuer: &'a str,
    pub caps: &'a Caps,
    /// The wire value; none leaves reasoning to the provider.
    pub effort: Option<&'a str>,
    pub thinking: Thinking,
    pub max_output: Option<u64>,
    pub images: bool,
    /// The model caches only what is marked.
    pub needs_cache_marks: bool,
    pub cache: CacheRetention,
    pub guidance: Option<&'a str>,
    /// A last user message. With it, tools stay declared but may not be called.
    pub closing: Option<&'a str>,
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
            images: true,
            needs_cache_marks: false,
            cache: CacheRetention::default(),
            guidance: None,
            closing: None,
            state_from: 0,
            trim_before: 0,
            reads_ciphertext: false,
            recovered: &[],
        }
    }
}
