//! Replies that wrap a list or a value of the control layer in an object.

use ocx_engine::control::agents::RoleView;
use ocx_engine::control::diagnostics::Finding;
use ocx_engine::control::providers::{AccountView, ComboView, ModelView, PresetView, ProviderView};
use ocx_engine::ledger::{Grouping, MemberView, UsageQuery, UsageRow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The services that ocx knows.
#[derive(JsonSchema, Serialize)]
pub struct Presets {
    pub presets: Vec<PresetView>,
}

/// Every provider.
#[derive(JsonSchema, Serialize)]
pub struct Providers {
    pub providers: Vec<ProviderView>,
}

/// Every ChatGPT login.
#[derive(JsonSchema, Serialize)]
pub struct Accounts {
    pub accounts: Vec<AccountView>,
}

/// The catalog.
#[derive(JsonSchema, Serialize)]
pub struct Models {
    pub models: Vec<ModelView>,
}

/// Every combo.
#[derive(JsonSchema, Serialize)]
pub struct Combos {
    pub combos: Vec<ComboView>,
}

/// The members, ordered by name.
#[derive(Deserialize, JsonSchema, Serialize)]
pub struct Members {
    pub members: Vec<MemberView>,
}

/// The role files.
#[derive(JsonSchema, Serialize)]
pub struct Roles {
    pub roles: Vec<RoleView>,
}

/// The doctor's findings.
#[derive(JsonSchema, Serialize)]
pub struct Findings {
    pub findings: Vec<Finding>,
}

/// What a restore took out of Codex's config and kept for the next start. Null when nothing was
/// attached.
#[derive(JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restored {
    pub set_aside: Option<Vec<String>>,
}

/// A one-time ticket that signs a browser in.
#[derive(JsonSchema, Serialize)]
pub struct Ticket {
    pub ticket: String,
}

/// Tokens and cost over a range of days.
#[derive(Deserialize, JsonSchema, Serialize)]
pub struct UsageReport {
    pub range: String,
    pub since: Option<String>,
    pub until: Option<String>,
    pub project: Option<String>,
    pub by: Grouping,
    pub rows: Vec<UsageRow>,
    pub totals: UsageRow,
}

impl UsageReport {
    pub fn new(query: UsageQuery, rows: Vec<UsageRow>) -> Self {
        Self {
            range: query.range().to_owned(),
            since: query.since,
            until: query.until,
            project: query.project,
            by: query.by,
            totals: UsageRow::total(&rows),
            rows,
        }
    }
}

/// Whether a terminal may share this proxy.
#[derive(JsonSchema, Serialize)]
pub struct KeysMatch {
    pub matches: bool,
}

/// The settings that would stop working.
#[derive(JsonSchema, Serialize)]
pub struct Dependents {
    pub dependents: Vec<ocx_engine::control::providers::Reference>,
}

/// The settings that preconditions refer to.
#[derive(JsonSchema, Serialize)]
pub struct Revisions {
    pub settings: serde_json::Value,
}
