//! The routes of the sub-agent settings.

use ocx_engine::control::{
    BrakesPatch, BudgetPatch, ContextCapPatch, Control, EffortPatch, FallbackPatch, InjectionPatch,
    RequestSettingsPatch, RosterPatch, SettingsPatch, SidecarsPatch, SurfacePatch, Trust,
};

use super::table::Table;

pub fn routes(table: &mut Table) {
    table.setting(
        "/api/v2",
        "the sub-agent mode",
        |control| control.surface(),
        |control, patch: SurfacePatch| control.set_surface(&patch),
    );
    table.setting(
        "/api/injection-model",
        "the preferred model and guidance",
        |control| Ok(control.injection()),
        |control, patch: InjectionPatch| control.set_injection(&patch),
    );
    table.setting(
        "/api/effort-caps",
        "the effort caps",
        |control| Ok(control.effort_caps()),
        |control, patch: EffortPatch| control.set_effort_caps(&patch),
    );
    table.setting(
        "/api/subagent-models",
        "the roster",
        |control| Ok(control.roster()),
        |control, patch: RosterPatch| control.set_roster(&patch),
    );
    table.setting(
        "/api/subagent-model-fallback",
        "the fallback chains",
        |control| Ok(control.fallback()),
        |control, patch: FallbackPatch| control.set_fallback(&patch),
    );
    table.setting(
        "/api/provider-context-caps",
        "the context caps",
        |control| Ok(control.context_caps()),
        |control, patch: ContextCapPatch| control.set_context_caps(&patch),
    );
    table.setting(
        "/api/subagent-budget",
        "the budgets",
        |control| Ok(control.budgets()),
        |control, patch: BudgetPatch| control.set_budget(&patch),
    );
    table.setting(
        "/api/request-settings",
        "waits, caching and what is recorded",
        |control| Ok(control.request_settings()),
        |control, patch: RequestSettingsPatch| control.set_request_settings(&patch),
    );
    table.setting(
        "/api/sidecar-settings",
        "the helpers for search and vision",
        |control| Ok(control.sidecars()),
        |control, patch: SidecarsPatch| control.set_sidecars(&patch, Trust::Route),
    );
    table.setting(
        "/api/agent-brakes",
        "loop detection and cheap waits",
        |control| Ok(control.brakes()),
        |control, patch: BrakesPatch| control.set_brakes(&patch),
    );
    table.setting(
        "/api/agent-settings",
        "Codex's [agents] settings",
        |control| control.agent_settings(None),
        |control, patch: SettingsPatch| control.set_agent_settings(&patch, None),
    );
    table.setting(
        "/api/codex-auth/features/default-mode-request-user-input",
        "whether agents may ask the user questions",
        Control::asks_user,
        Control::set_asks_user,
    );
}
