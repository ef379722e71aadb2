//! What Codex skips or ignores in a role's file.

use toml_edit::{Item, Value};

use super::role::{LEGACY_FALLBACK, Role, given};
use crate::document::Document;

pub(super) const REQUIRED: [&str; 3] = ["name", "description", "developer_instructions"];
const TEXTS: [&str; 6] = [
    "model",
    "model_reasoning_effort",
    "model_reasoning_summary",
    "model_verbosity",
    "personality",
    "service_tier",
];
const CHOICES: [(&str, &[&str]); 5] = [
    (
        "model_reasoning_summary",
        &["auto", "concise", "detailed", "none"],
    ),
    ("model_verbosity", &["low", "medium", "high"]),
    ("personality", &["none", "friendly", "pragmatic"]),
    (
        "sandbox_mode",
        &["read-only", "workspace-write", "danger-full-access"],
    ),
    (
        "approval_policy",
        &["untrusted", "on-failure", "on-request", "granular", "never"],
    ),
];
/// Codex loads these without a word, and the child keeps its parent's.
const INHERITED: [&str; 4] = [
    "sandbox_mode",
    "approval_policy",
    "model_provider",
    "mcp_servers",
];
/// Further keys of `config.toml`, which a role may hold without being skipped.
const TOLERATED: &str = "\
    agents allow_login_shell analytics approvals_reviewer apps apps_mcp_product_sku audio \
     auto_review background_terminal_max_timeout browser_use chatgpt_base_url \
     check_for_update_on_startup cli_auth_credentials_store compact_prompt computer_use \
     default_permissions desktop disable_paste_burst experimental_compact_prompt_file \
     experimental_use_unified_exec_tool feedback file_opener forced_chatgpt_workspace_id \
     forced_login_method ghost_snapshot goals hide_agent_reasoning history hooks \
     include_apps_instructions include_collaboration_mode_instructions \
     include_environment_context include_permissions_instructions instructions log_dir \
     marketplaces mcp_oauth_callback_port mcp_oauth_callback_url mcp_oauth_credentials_store \
     memories model_auto_compact_token_limit model_auto_compact_token_limit_scope \
     model_catalog_json model_context_window model_instructions_file model_providers \
     model_post_turn_compact_threshold_percent notice notify openai_base_url orchestrator \
     oss_provider otel permissions plan_mode_reasoning_effort plugins profile profiles \
     project_doc_fallback_filenames project_doc_max_bytes project_root_markers projects realtime \
     review_model sandbox_workspace_write shell_environment_policy show_raw_agent_reasoning \
     sqlite_home suppress_unstable_features_warning tool_output_token_limit tool_suggest tools \
     tui web_search windows";

pub(super) fn wrong_choice(key: &str, text: &str) -> Option<String> {
    let (_, choices) = CHOICES
        .iter()
        .find(|(own, choices)| *own == key && !choices.contains(&text))?;
    Some(format!(
        "{key}: `{text}` is not one of {}",
        choices.join(", ")
    ))
}

/// Why Codex cannot read the value of `key`.
fn malformed(key: &str, item: &Item) -> Option<String> {
    let is_switch = |item: &Item| item.is_bool() || item.is_table_like();
    let not_bool = |item: Option<&Item>| item.is_some_and(|item| !item.is_bool());
    let cause = match key {
        _ if TEXTS.contains(&key) && !item.is_str() => "is not text in quotes",
        "nickname_candidates"
            if item
                .as_array()
                .is_none_or(|names| names.is_empty() || !names.iter().all(Value::is_str)) =>
        {
            "is not a list of one or more names"
        }
        "features"
            if item
                .as_table_like()
                .is_none_or(|all| !all.iter().all(|(_, own)| is_switch(own))) =>
        {
            "holds a value that is not true or false"
        }
        "skills" => {
            let mut listed = item
                .get("config")
                .and_then(Item::as_array_of_tables)
                .into_iter()
                .flatten();
            let switches = [
                item.get("include_instructions"),
                item.get("bundled").and_then(|own| own.get("enabled")),
            ];
            let sound = listed.all(|skill| skill.get("enabled").is_some_and(Item::is_bool))
                && !switches.into_iter().any(not_bool);
            (!sound).then_some(
                "has a switch, such as `enabled`, that is missing or not true or false",
            )?
        }
        _ => return wrong_choice(key, item.as_str()?),
    };
    Some(format!("`{key}` {cause}"))
}

impl Role {
    /// A role that `config.toml` declares has its name and description there, and needs no
    /// instructions.
    pub(super) fn check(&mut self, file: &Document, declared: bool) {
        for key in REQUIRED
            .into_iter()
            .filter(|key| !declared && given(file, key).is_none())
        {
            self.flag(
                true,
                format!("`{key}` is missing"),
                format!("Add `{key}`, or run `ocx agent role set`."),
            );
        }
        for (key, item) in file.root() {
            match (key, malformed(key, item)) {
                (_, Some(cause)) => self.flag(true, cause, "Correct it, or remove it.".into()),
                (LEGACY_FALLBACK, _) => {
                    let first = if self.model.is_none() {
                        "A chain belongs to a model, so name one. Then "
                    } else {
                        ""
                    };
                    let fix =
                        format!("{first}`ocx agent role check --fix` moves it into ocx's config.");
                    self.flag(true, format!("`{key}` is unknown to Codex"), fix);
                }
                _ if INHERITED.contains(&key) => {
                    let fix = "Remove it, and set it for the parent session instead.";
                    self.flag(
                        false,
                        format!("`{key}` is ignored: a child keeps its parent's"),
                        fix.into(),
                    );
                }
                ("nickname_candidates" | "features" | "skills", _) => {}
                _ if REQUIRED
                    .into_iter()
                    .chain(TEXTS)
                    .chain(TOLERATED.split(' '))
                    .any(|known| known == key) => {}
                _ => self.flag(
                    true,
                    format!("`{key}` is unknown to Codex"),
                    "Remove it, or correct its spelling.".into(),
                ),
            }
        }
    }
}
