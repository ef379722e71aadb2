//! Changes what ocx's own config holds for a role.

use ocx_policy::config::WorkspaceMode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::role_view::RoleSettings;
use super::roles::Roles;
use crate::base::Result;
use crate::control::change::{Field, Saved, names, put, put_list, within};
use ocx_policy::config::Config;

const TOOLS: &str = "subagentToolsByRole";
const WORKSPACE: &str = "subagentWorkspaceByRole";
const CHECKS: &str = "subagentChecksByRole";

/// Changes the rules for a role's children.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RoleSettingsPatch {
    /// Tools that the role may not use.
    pub deny_tools: Option<Vec<String>>,
    pub allow_tools: Option<Vec<String>>,
    /// Whether each child works in a copy of the project.
    pub workspace: Option<WorkspaceMode>,
    /// Ignored paths that those copies share with the project.
    pub workspace_links: Option<Vec<String>>,
    /// A command that must pass before a child's answer counts.
    pub check: Field<String>,
    pub check_retries: Field<u32>,
    pub check_timeout_sec: Field<u64>,
    pub reviewer: Field<String>,
    pub rescue: Field<String>,
}

impl RoleSettingsPatch {
    pub(super) fn is_empty(&self) -> bool {
        let lists = [&self.deny_tools, &self.allow_tools, &self.workspace_links];
        lists.iter().all(|list| list.is_none())
            && self.workspace.is_none()
            && [&self.check, &self.reviewer, &self.rescue]
                .iter()
                .all(|own| own.is_omitted())
            && self.check_retries.is_omitted()
            && self.check_timeout_sec.is_omitted()
    }

    fn write(&self, document: &mut Value, role: &str) -> Result<()> {
        let mut edit = |key: &str, change: &dyn Fn(&mut Value)| {
            within(document, key, |roles| within(roles, role, change));
        };
        for (table, key, field, given) in [
            (TOOLS, "deny", "denyTools", &self.deny_tools),
            (TOOLS, "allow", "allowTools", &self.allow_tools),
            (WORKSPACE, "links", "workspaceLinks", &self.workspace_links),
        ] {
            if let Some(given) = given {
                let list = names(field, given)?;
                edit(table, &|own| put_list(own, key, &list));
            }
        }
        if let Some(mode) = self.workspace {
            edit(WORKSPACE, &|own| {
                put(own, "mode", (mode == WorkspaceMode::Own).then_some(mode))
            });
        }
        edit(CHECKS, &|own| {
            self.check.write(own, "command");
            self.check_retries.write(own, "retries");
            self.check_timeout_sec.write(own, "timeoutSec");
            self.reviewer.write(own, "reviewer");
            self.rescue.write(own, "rescue");
        });
        Ok(())
    }
}

pub(super) fn has_settings(config: &Config, role: &str) -> bool {
    RoleSettings::of(config, role) != RoleSettings::default()
        || config.subagent_budget_by_role.contains_key(role)
}

/// Warns of a pattern that names none of the clients' own tools, and does not say that it is for MCP.
fn unknown_tool(pattern: &str) -> Option<String> {
    let pattern = pattern.trim();
    let known: Vec<_> = ocx_agent::clients::tool_names().collect();
    let name = pattern
        .rsplit('.')
        .next()
        .and_then(|own| own.rsplit("__").next())?;
    let is_known =
        pattern.starts_with("mcp") || known.iter().any(|tool| ocx_policy::fits(name, tool));
    (!is_known).then(|| {
        format!(
            "`{pattern}` is no tool of Codex or Claude Code, so it counts only as the name of an \
             MCP server or of one of its tools. Nearest: {}.",
            ocx_policy::nearest(name, known.iter().copied(), 3).join(", ")
        )
    })
}

impl Roles<'_> {
    pub(super) fn set_settings(&self, role: &str, patch: &RoleSettingsPatch) -> Result<Saved> {
        let saved = self.config.edit(|document| patch.write(document, role))?;
        let state = self.home.state();
        let RoleSettings {
            tools,
            workspace,
            checks,
        } = RoleSettings::of(state.config(), role);
        let has_shell = tools.permits(None, "exec_command");
        let limits_tools = (patch.deny_tools.is_some() || patch.allow_tools.is_some())
            && tools != Default::default();
        let lacks_snapshots = !state.config().takes_snapshots();
        let warnings = [
            (
                limits_tools && has_shell,
                "This is no sandbox: the role still has the shell, which can write.",
            ),
            (
                workspace.is_own() && lacks_snapshots,
                "Snapshots are off, so its children get no folders of their own.",
            ),
            (
                !workspace.is_own() && !workspace.links.is_empty(),
                "Its links count only in a folder of its own (`--workspace own`).",
            ),
            (
                checks.command.is_some() && !has_shell,
                "In Codex a check needs exec_command, which this role may not use.",
            ),
            (
                checks.reviewer.is_some() && lacks_snapshots,
                "Snapshots are off, so its reviewer has no diff to read.",
            ),
        ];
        let patterns = patch.deny_tools.iter().chain(&patch.allow_tools).flatten();
        let applying = warnings.into_iter().filter(|(applies, _)| *applies);
        let models = [&patch.reviewer, &patch.rescue]
            .into_iter()
            .filter_map(Field::value);
        Ok(saved
            .warn(applying.map(|(_, warning)| warning))
            .warn(self.catalog.warn_of_unknown(models))
            .warn(patterns.filter_map(|own| unknown_tool(own))))
    }

    pub(super) fn remove_settings(&self, role: &str) -> Result<()> {
        let remove = |document: &mut Value| {
            for key in [TOOLS, WORKSPACE, CHECKS, "subagentBudgetByRole"] {
                within(document, key, |roles| put(roles, role, ()));
            }
            Ok(())
        };
        self.config.edit(remove).map(drop)
    }
}
