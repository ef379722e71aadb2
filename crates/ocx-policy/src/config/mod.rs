//! `config.json`, under opencodex's key names.

mod checks;
mod choices;
mod claude_code;
mod error;
mod price;
mod project;
mod sidecars;
mod tools;
mod workspace;

pub use checks::CheckRules;
pub use choices::{
    AccountMode, Adapter, AuthMode, Backend, BudgetScope, Effort, KeyTransport, Mode, PickerOrder,
    PinnedEffort, Retention, Strategy, ToolProfile, WorkspaceMode,
};
pub use claude_code::{ClaudeCode, ClaudeTier};
pub use error::ConfigError;
use indexmap::IndexMap;
pub use price::{Price, Tier, dollars};
pub(crate) use project::is_absolute;
pub use project::{Project, comparable_path, is_within};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use sidecars::{Helper, Sidecar};
pub use tools::{ToolRules, flat_name, names_tool};
pub use workspace::Workspace;

use crate::quirks::Quirks;

pub const CONFIG_VERSION: u32 = 1;
/// The provider that stands for Codex's own login.
pub const NATIVE: &str = "openai";
pub const COMBO: &str = "combo";
pub const DEFAULT_CONTEXT_CAP: u64 = 350_000;
pub const DEFAULT_POLL_MS: u64 = 60_000;
pub const MAX_ROSTER: usize = 5;
/// The kinds of sub-agent that Claude Code has built in.
pub const CLAUDE_CODE_ROLES: [&str; 3] = ["general-purpose", "Explore", "Plan"];

/// The settings as the user wrote them. The methods apply the defaults.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    pub config_version: Option<u32>,
    pub port: Option<u16>,
    pub hostname: Option<String>,
    pub require_token: bool,
    pub providers: IndexMap<String, ProviderConfig>,
    pub default_provider: Option<String>,
    pub disabled_models: Vec<String>,
    pub custom_models: Vec<CustomModel>,
    pub combos: IndexMap<String, Combo>,
    pub stall_timeout_sec: Option<u64>,
    pub busy_wait_sec: Option<u64>,
    pub cache_retention: Option<Retention>,
    pub title_model: Option<String>,
    pub summary_model: Option<String>,
    pub proxy: Option<String>,
    pub detect_providers: Option<bool>,
    pub models_dev: Option<bool>,
    pub models_dev_url: Option<String>,

    pub multi_agent_mode: Option<Mode>,
    #[serde(rename = "keepNativeChatGptOnV1")]
    pub keep_native_on_v1: bool,
    pub multi_agent_guidance_enabled: Option<bool>,
    pub injection_model: Option<String>,
    pub injection_effort: Option<Effort>,
    pub injection_prompt: Option<String>,
    pub sync_codex_subagent_defaults: bool,
    pub subagent_models: Vec<String>,
    pub model_picker_order: Vec<String>,
    pub model_picker_order_mode: Option<PickerOrder>,
    pub subagent_model_fallback: Vec<String>,
    pub subagent_model_fallback_by_model: IndexMap<String, Vec<String>>,
    pub subagent_model_fallback_poll_ms: Option<u64>,
    pub auto_switch_threshold: Option<f64>,
    pub model_pinned_efforts: IndexMap<String, PinnedEffort>,
    pub effort_cap: Option<Effort>,
    pub subagent_effort_cap: Option<Effort>,
    pub context_cap_value: Option<u64>,
    pub provider_context_caps: IndexMap<String, u64>,
    pub provider_context_cap_values: IndexMap<String, u64>,

    pub codex_account_mode: Option<AccountMode>,
    pub plaintext_v2_agent_messages: bool,
    pub agent_task_recovery: Recovery,

    pub subagent_budget: Budget,
    pub subagent_budget_by_role: IndexMap<String, Budget>,
    pub session_budget: Budget,
    pub day_budget: Budget,
    pub subagent_tools_by_role: IndexMap<String, ToolRules>,
    pub subagent_workspace_by_role: IndexMap<String, Workspace>,
    pub subagent_checks_by_role: IndexMap<String, CheckRules>,
    pub subagent_allowed_models: Vec<String>,
    pub projects: IndexMap<String, Project>,
    pub loop_detection: Option<bool>,
    pub cheap_waits: Option<bool>,
    pub web_search_sidecar: Sidecar,
    pub vision_sidecar: Sidecar,
    /// Whether Codex defers tools behind a search. The default is on where Codex has MCP servers.
    pub tool_search: Option<bool>,
    pub claude_code: ClaudeCode,
    /// Further variables that `ocx service install` saves for the service.
    pub service_env: Vec<String>,
    pub record_tasks: Option<bool>,
    pub snapshots: Option<bool>,
    pub ledger_retention_days: Option<u32>,
}

impl Config {
    pub fn port(&self) -> u16 {
        self.port.unwrap_or(10100)
    }

    pub fn mode(&self) -> Mode {
        self.multi_agent_mode.unwrap_or(Mode::Default)
    }

    /// Whether native entries stay on v1 while the rest move to v2.
    pub fn is_hybrid(&self) -> bool {
        self.mode() == Mode::V2 && self.keep_native_on_v1
    }

    /// Codex's `multi_agent_v2` flag overrides pins, so a v1 pin needs it off.
    pub fn needs_v2_flag_off(&self) -> bool {
        self.mode() == Mode::V1 || self.is_hybrid()
    }

    pub fn guidance_enabled(&self) -> bool {
        self.multi_agent_guidance_enabled.unwrap_or(true)
    }

    pub fn stall_seconds(&self) -> u64 {
        self.stall_timeout_sec.unwrap_or(300)
    }

    /// How long a request waits for a busy provider when there is nothing to fall back to.
    pub fn busy_wait_seconds(&self) -> u64 {
        self.busy_wait_sec.unwrap_or(60)
    }

    /// Whether any setting shows that the user wants sub-agents.
    pub fn sets_up_delegation(&self) -> bool {
        let names_models = self.injection_model.is_some() || !self.subagent_models.is_empty();
        let has_chains = !self.subagent_model_fallback.is_empty()
            || !self.subagent_model_fallback_by_model.is_empty();
        let has_limits = self.subagent_budget != Budget::default()
            || !self.subagent_budget_by_role.is_empty()
            || self.subagent_effort_cap.is_some();
        names_models
            || has_chains
            || has_limits
            || self.injection_prompt.is_some()
            || self.mode() != Mode::Default
    }

    pub fn poll_ms(&self) -> u64 {
        self.subagent_model_fallback_poll_ms
            .filter(|ms| *ms >= 1000)
            .unwrap_or(DEFAULT_POLL_MS)
    }

    /// The share of a quota, in percent, from which an account is passed over. Zero turns the rule
    /// off.
    pub fn quota_threshold(&self) -> Option<f64> {
        Some(self.auto_switch_threshold.unwrap_or(80.0)).filter(|threshold| *threshold > 0.0)
    }

    pub fn context_cap(&self) -> u64 {
        self.context_cap_value.unwrap_or(DEFAULT_CONTEXT_CAP)
    }

    pub fn pools_accounts(&self) -> bool {
        let per_provider = self
            .providers
            .get(NATIVE)
            .and_then(|native| native.codex_account_mode);
        self.codex_account_mode.or(per_provider) == Some(AccountMode::Pool)
    }

    /// A child gets the lower of the two caps.
    pub fn effort_cap_for(&self, child: bool) -> Option<Effort> {
        let child_cap = if child {
            self.subagent_effort_cap
        } else {
            None
        };
        self.effort_cap.into_iter().chain(child_cap).min()
    }

    /// Whether what agents and users write may be stored.
    pub fn records_text(&self) -> bool {
        self.record_tasks != Some(false)
    }

    /// Whether the files that agents change may be stored.
    pub fn takes_snapshots(&self) -> bool {
        self.records_text() && self.snapshots != Some(false)
    }

    pub fn checks(&self, role: Option<&str>) -> Option<&CheckRules> {
        for_role(&self.subagent_checks_by_role, role).map(|(_, rules)| rules)
    }

    pub fn workspace(&self, role: Option<&str>) -> Workspace {
        let own = for_role(&self.subagent_workspace_by_role, role);
        own.map(|(_, workspace)| workspace.clone())
            .unwrap_or_default()
    }

    /// Whether a child whose role is not known could escape a rule for roles.
    pub fn has_role_rules(&self) -> bool {
        let with_tools = self.subagent_tools_by_role.keys();
        with_tools
            .chain(self.subagent_budget_by_role.keys())
            .chain(self.subagent_workspace_by_role.keys())
            .chain(self.subagent_checks_by_role.keys())
            .any(|role| role != "default")
    }

    /// None where a role's children may use every tool.
    pub fn tool_rules(&self, role: Option<&str>) -> Option<&ToolRules> {
        for_role(&self.subagent_tools_by_role, role)
            .map(|(_, rules)| rules)
            .filter(|rules| **rules != ToolRules::default())
    }

    /// A role's limits replace the global ones, one by one.
    pub fn budget_for(&self, role: Option<&str>) -> Budget {
        let own = for_role(&self.subagent_budget_by_role, role).map(|(_, budget)| budget);
        let all = self.subagent_budget;
        own.map_or(all, |own| Budget {
            tokens: own.tokens.or(all.tokens),
            usd: own.usd.or(all.usd),
            requests: own.requests.or(all.requests),
        })
    }
}

/// One entry under `providers`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProviderConfig {
    pub adapter: Option<Adapter>,
    pub preset: Option<String>,
    pub base_url: Option<String>,
    pub chat_completions_path: Option<String>,
    pub responses_path: Option<String>,
    pub auth_mode: Option<AuthMode>,
    pub api_key: Option<String>,
    pub api_key_command: Option<Vec<String>>,
    pub api_key_command_ttl_sec: Option<u64>,
    pub region: Option<String>,
    pub project: Option<String>,
    /// Whether the provider's hosted search tool is used. The default depends on its API and the
    /// model.
    pub web_search: Option<bool>,
    pub max_tools: Option<usize>,
    pub api_key_transport: Option<KeyTransport>,
    pub api_key_pool: Vec<PooledKey>,
    pub headers: IndexMap<String, String>,
    pub disabled: bool,
    /// Accepted for opencodex's files. A private address needs no permission here.
    pub allow_private_network: bool,
    pub allow_encrypted_v2_agent_tasks: bool,

    pub alias: Option<String>,
    pub default_model: Option<String>,
    pub models: Vec<String>,
    pub live_models: Option<bool>,
    pub selected_models: Vec<String>,
    pub model_aliases: IndexMap<String, String>,
    pub model_display_names: IndexMap<String, String>,

    pub context_window: Option<u64>,
    pub default_max_output_tokens: Option<u64>,
    pub reasoning_efforts: Option<Vec<String>>,
    pub reasoning_effort_map: IndexMap<String, String>,
    pub model_context_windows: IndexMap<String, u64>,
    pub model_max_output_tokens: IndexMap<String, u64>,
    pub model_input_modalities: IndexMap<String, Vec<String>>,
    pub model_reasoning_efforts: IndexMap<String, Vec<String>>,
    pub model_reasoning_effort_map: IndexMap<String, IndexMap<String, String>>,
    pub pinned_reasoning_effort: Option<PinnedEffort>,
    pub model_pinned_reasoning_efforts: IndexMap<String, PinnedEffort>,
    pub model_costs: IndexMap<String, Price>,
    pub tool_profile: Option<ToolProfile>,
    pub model_tool_profiles: IndexMap<String, ToolProfile>,
    pub max_concurrent_requests: Option<u32>,
    pub no_vision_models: Vec<String>,
    pub no_reasoning_models: Vec<String>,
    pub quirks: Quirks,
    /// By a model's id, or by a pattern with `*`.
    pub model_quirks: IndexMap<String, Quirks>,

    /// This setting and the next two apply only to `openai`, whose `baseUrl` is the ChatGPT
    /// backend.
    pub api_base_url: Option<String>,
    pub token_url: Option<String>,
    pub codex_account_mode: Option<AccountMode>,
}

/// One of a provider's several keys.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PooledKey {
    pub id: Option<String>,
    pub key: String,
    pub label: Option<String>,
    pub added_at: Option<serde_json::Value>,
}

/// A model that the user added, in the form that opencodex writes.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CustomModel {
    pub id: Option<String>,
    pub provider: String,
    pub model_id: String,
    pub display_name: Option<String>,
    pub context_window: Option<u64>,
    pub input_modalities: Option<Vec<String>>,
    pub added_at: Option<serde_json::Value>,
}

/// One name over several models.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Combo {
    pub targets: Vec<ComboTarget>,
    pub strategy: Option<Strategy>,
    /// How many new threads in a row take each turn of a round robin.
    pub sticky_limit: Option<u32>,
    pub alias: Option<String>,
    pub display_name: Option<String>,
    pub default_effort: Option<Effort>,
}

/// One model of a combo.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct ComboTarget {
    pub provider: String,
    pub model: String,
    pub weight: Option<u32>,
}

impl ComboTarget {
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider, self.model)
    }
}

/// The settings for having ChatGPT repeat an encrypted task.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Recovery {
    pub enabled: bool,
    pub model: Option<String>,
    pub timeout_ms: Option<u64>,
    pub cache_entries: Option<usize>,
}

/// Totals for a child, a session or a day. A limit that is left out does not apply.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct Budget {
    pub tokens: Option<u64>,
    pub usd: Option<f64>,
    pub requests: Option<u64>,
}

impl Budget {
    /// The first limit of which these totals have reached `share`: in words, and by its key.
    pub fn reached(
        &self,
        share: f64,
        tokens: u64,
        usd: f64,
        requests: u64,
    ) -> Option<(String, &'static str)> {
        // A sum of prices can fall short of a round limit by a rounding error.
        let is_reached = |spent: f64, limit: f64| spent >= limit * share * (1.0 - 1e-12);
        let tokens = self
            .tokens
            .filter(|limit| is_reached(tokens as f64, *limit as f64))
            .map(|limit| (format!("{limit} tokens"), "tokens"));
        let usd = || {
            self.usd
                .filter(|limit| is_reached(usd, *limit))
                .map(|limit| (dollars(limit), "usd"))
        };
        let requests = || {
            self.requests
                .filter(|limit| is_reached(requests as f64, *limit as f64))
                .map(|limit| (format!("{limit} requests"), "requests"))
        };
        tokens.or_else(usd).or_else(requests)
    }
}

/// The entry for a child's role, with its key. Clients forgive a role's letter case, spaces and
/// punctuation, so a rule must too.
pub fn for_role<'m, T>(
    by_role: impl IntoIterator<Item = (&'m String, &'m T)> + Copy,
    role: Option<&str>,
) -> Option<(&'m String, &'m T)> {
    let role = role.unwrap_or("default");
    let plain = |name: &str| {
        name.to_lowercase()
            .replace(|c: char| !c.is_alphanumeric(), "")
    };
    let exact = by_role.into_iter().find(|(name, _)| *name == role);
    exact.or_else(|| {
        by_role
            .into_iter()
            .find(|(name, _)| plain(name) == plain(role))
    })
}
