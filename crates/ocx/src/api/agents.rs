//! The routes of roles, agents and their records.

use ocx_engine::control::agents::{EditRequest, RolePatch, SessionQuery, SpawnQuery, TeamRequest};
use ocx_engine::control::change::Empty;
use ocx_engine::ledger::{Location, RequestFilter, StatsQuery, UsageQuery};
use schemars::JsonSchema;
use serde::Deserialize;

use super::parameters::ById;
use super::replies::{Roles, UsageReport};
use super::table::Table;
use axum::http::Method;
use ocx_engine::control::agents::{AgentSearch, TranscriptQuery};

#[derive(Deserialize, JsonSchema)]
struct NamedAgent {
    /// A thread's id, its start, or a name or role in the session of `folder`.
    id: String,
    #[serde(flatten)]
    location: Location,
}

#[derive(Deserialize, JsonSchema)]
struct AgentStep {
    id: String,
    #[serde(flatten)]
    location: Location,
    /// Only this step.
    step: Option<i64>,
}

#[derive(Deserialize, JsonSchema)]
struct NewModel {
    id: String,
    #[serde(flatten)]
    location: Location,
    model: String,
}

#[derive(Deserialize, JsonSchema)]
struct NewNote {
    id: String,
    #[serde(flatten)]
    location: Location,
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct UnreadNote {
    id: String,
    #[serde(flatten)]
    location: Location,
    /// A note's id. The default is every unread one.
    note: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct SessionParameter {
    /// The session's id. The default is the session of `folder`.
    session: Option<String>,
    #[serde(flatten)]
    location: Location,
}

#[derive(Deserialize, JsonSchema)]
struct RoleFile {
    name: String,
    /// The role's file, where two roles have this name.
    path: Option<std::path::PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
struct Stop<T> {
    #[serde(flatten)]
    target: T,
    /// What the parent is told.
    reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct RunBudget {
    id: String,
    usd: f64,
}

pub fn routes(table: &mut Table) {
    table.get(
        "/api/agents/find",
        "Find past agents by task, answer, command or file name",
        |control, search: AgentSearch| search.find(control.diffs()),
    );
    table.get(
        "/api/usage/waste",
        "What could have been saved, dearest first",
        |control, query: UsageQuery| control.ledger.waste(&query),
    );
    table.for_own_user(
        Method::GET,
        "/api/agents/{id}/transcript",
        "A page of an agent's whole story, from its client's session file",
        |control, query: TranscriptQuery| control.stories().page(&query),
    );
    table.get(
        "/api/agents/runs/{id}",
        "What one run of a launcher did and cost",
        |control, ById { id }| control.diffs().run_report(&id),
    );
    table.put(
        "/api/agents/runs/{id}",
        "Change the budget of a live run",
        |control, RunBudget { id, usd }| control.orders().set_run_budget(&id, usd),
    );
    table.get(
        "/api/agents",
        "Sessions as trees of agents, newest first",
        |control, query: SessionQuery| query.find(control.diffs()),
    );
    table.post(
        "/api/agents/{id}/stop",
        "End a running agent",
        |control, Stop { target, reason }: Stop<NamedAgent>| {
            control
                .orders()
                .stop_agent(&target.id, &target.location, reason.as_deref())
        },
    );
    table.get(
        "/api/agents/{id}",
        "One agent's steps, files, warnings and answer",
        |control, NamedAgent { id, location }| control.diffs().agent_detail(&id, &location),
    );
    table.post(
        "/api/agents/{id}/say",
        "Add the user's words to an agent's next request",
        |control, NewNote { id, location, text }| {
            control.orders().say_to_agent(&id, &location, &text)
        },
    );
    table.post(
        "/api/agents/{id}/withdraw",
        "Take back notes that an agent has not read",
        |control, UnreadNote { id, location, note }| {
            control
                .orders()
                .withdraw_notes(&id, &location, note.as_deref())
        },
    );
    table.post(
        "/api/agents/{id}/resume",
        "Let a stopped child take a follow-up",
        |control, NamedAgent { id, location }| control.orders().resume_agent(&id, &location),
    );
    table.post(
        "/api/agents/stop-all",
        "End every running child of a session",
        |control, Stop { target, reason }: Stop<SessionParameter>| {
            control.orders().stop_all(
                target.session.as_deref(),
                &target.location,
                reason.as_deref(),
            )
        },
    );
    table.get(
        "/api/agents/{id}/diff",
        "What an agent changed, as a patch",
        |control, AgentStep { id, location, step }| control.diffs().of_agent(&id, &location, step),
    );
    table.get(
        "/api/agents/session-diff",
        "What all agents of a session changed, as a patch",
        |control, SessionParameter { session, location }| {
            control.diffs().of_session(session.as_deref(), &location)
        },
    );
    table.for_own_user(
        Method::POST,
        "/api/agents/{id}/undo",
        "Take an agent's changes back",
        |control, request: EditRequest| control.edits().undo(&request),
    );
    table.for_own_user(
        Method::POST,
        "/api/agents/{id}/redo",
        "Bring back what the last undo took",
        |control, request: EditRequest| control.edits().redo(&request),
    );
    table.for_own_user(
        Method::POST,
        "/api/agents/{id}/merge",
        "Merge a child's own folder into its parent's",
        |control, request: EditRequest| control.edits().merge(&request),
    );
    table.for_own_user(
        Method::POST,
        "/api/agents/{id}/discard",
        "Remove a child's own folder",
        |control, request: EditRequest| control.edits().discard(&request),
    );
    table.post(
        "/api/agents/{id}/move",
        "Move an agent to another model from its next request on",
        |control,
         NewModel {
             id,
             location,
             model,
         }| control.orders().move_agent(&id, &location, &model),
    );
    table.get(
        "/api/agents/stats",
        "How tasks came out, by role and model",
        |control, query: StatsQuery| control.ledger.task_stats(&query),
    );
    table.get(
        "/api/agent-explain",
        "Predict a spawn's model and effort",
        |control, query: SpawnQuery| control.roles().explain_spawn(&query, None),
    );
    table.get(
        "/api/roles",
        "List the user's roles with their problems",
        |control, _: Empty| {
            Ok(Roles {
                roles: control.roles().list(None),
            })
        },
    );
    table.put(
        "/api/roles",
        "Create or change a role",
        |control, patch: RolePatch| control.roles().set(&patch, None),
    );
    table.delete(
        "/api/roles",
        "Remove a role",
        |control, RoleFile { name, path }| control.roles().remove(&name, path.as_deref(), None),
    );
    table.post(
        "/api/teams",
        "Write the roles of a ready team",
        |control, request: TeamRequest| control.roles().install_requested_team(&request),
    );
    table.get(
        "/api/logs",
        "Requests, newest first",
        |control, filter: RequestFilter| control.ledger.request_page(&filter),
    );
    table.get(
        "/api/logs/{id}",
        "One request with its attempts",
        |control, ById { id }| control.ledger.find_request(&id),
    );
    table.get(
        "/api/usage",
        "Tokens and cost",
        |control, query: UsageQuery| {
            let rows = control.ledger.usage(&query)?;
            Ok(UsageReport::new(query, rows))
        },
    );
}
