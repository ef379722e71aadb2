//! Each route of the management API, as a call into the control layer.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::header::SET_COOKIE;
use axum::http::{Method, StatusCode};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use ocx_engine::control::{
    BrakesPatch, BudgetPatch, ComboPatch, ContextCapPatch, Control, Depth, EffortPatch,
    FallbackPatch, Fingerprints, InjectionPatch, Marked, ModelPatch, NewKey, Nothing,
    ProviderPatch, Removal, RequestSettingsPatch, RolePatch, RosterPatch, Saved, SessionChoice,
    SettingsPatch, SidecarsPatch, SpawnQuery, SurfacePatch, TeamOrder, Trust,
};
use ocx_engine::home::runtime;
use ocx_engine::ledger::{RequestFilter, UsageQuery};
use ocx_engine::providers::Freshness;
use ocx_engine::{Error, blocking};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::replies::{
    Accounts, Combos, Dependents, Findings, KeysMatch, Models, Presets, Providers, Requests,
    Restored, Revisions, Roles, Sessions, Ticket, UsageReport,
};
use super::table::Table;
use crate::access::SESSION_COOKIE;
use crate::app::{App, Shared};
use crate::web::refusal::refuse;

#[derive(Deserialize, JsonSchema)]
struct Named {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct ById {
    id: String,
}

#[derive(Deserialize, JsonSchema)]
struct Trial {
    name: String,
    model: Option<String>,
    /// Try all that a Codex session needs, in about a dozen requests.
    #[serde(default)]
    full: bool,
}

#[derive(Deserialize, JsonSchema)]
struct KeyFor {
    name: String,
    #[serde(flatten)]
    key: NewKey,
}

#[derive(Deserialize, JsonSchema)]
struct KeyOf {
    name: String,
    id: String,
}

#[derive(Deserialize, JsonSchema)]
struct Words {
    id: String,
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct InSession {
    /// By default the latest.
    session: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct RoleFile {
    name: String,
    /// Which file, where two have this name.
    path: Option<std::path::PathBuf>,
}

const EVENT_POLL: Duration = Duration::from_millis(400);

pub fn router() -> Router<Arc<App>> {
    let mut table = Table::default();
    delegation(&mut table);
    providers(&mut table);
    agents(&mut table);
    super::members::routes(&mut table);
    lifecycle(&mut table);
    table
        .into_router()
        .route("/api/events", get(events))
        .route("/api/session", post(sign_in))
}

fn delegation(table: &mut Table) {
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

/// A new or changed provider's models are listed before the reply, so that the caller sees them at
/// once.
async fn then_discover<T: Send + 'static>(
    app: Arc<App>,
    change: impl FnOnce(&App) -> ocx_engine::Result<T> + Send + 'static,
) -> ocx_engine::Result<T> {
    let control = app.control.clone();
    let reply = blocking(move || change(&app)).await?;
    control
        .providers
        .discovery
        .discover_within(Freshness::Cached, Duration::from_secs(3))
        .await;
    Ok(reply)
}

fn providers(table: &mut Table) {
    table.add(
        Method::GET,
        "/api/provider-presets",
        "List the presets",
        |_, _: Nothing| {
            Ok(Presets {
                presets: Control::presets(),
            })
        },
    );
    table.add(
        Method::GET,
        "/api/providers",
        "List providers with their health",
        |control, _: Nothing| {
            Ok(Providers {
                providers: control.providers(),
            })
        },
    );
    table.add_async(
        Method::POST,
        "/api/providers",
        "Add a provider",
        |app, patch: ProviderPatch| {
            then_discover(app, move |app| {
                app.control.add_provider(&patch, Trust::Route, false)
            })
        },
    );
    table.add_async(
        Method::PUT,
        "/api/providers/{name}",
        "Change a provider; a new address drops its keys and headers",
        |app, patch: ProviderPatch| {
            then_discover(app, move |app| {
                app.control.edit_provider(&patch, Trust::Route)
            })
        },
    );
    table.add(
        Method::DELETE,
        "/api/providers/{name}",
        "Remove a provider",
        |control, Named { name }| control.remove_provider(&name),
    );
    table.add_async(
        Method::POST,
        "/api/providers/{name}/test",
        "Make a real tool call",
        async |app: Arc<App>, Trial { name, model, full }| {
            let depth = if full { Depth::Full } else { Depth::Quick };
            app.control
                .test_provider(&name, model.as_deref(), depth)
                .await
        },
    );
    table.add(
        Method::POST,
        "/api/providers/{name}/keys",
        "Add a key",
        |control, KeyFor { name, key }| control.add_key(&name, &key, Trust::Route),
    );
    table.add(
        Method::DELETE,
        "/api/providers/{name}/keys/{id}",
        "Remove a key",
        |control, KeyOf { name, id }| control.remove_key(&name, &id, Trust::Route),
    );
    table.add(
        Method::GET,
        "/api/providers/{name}/dependents",
        "The settings that need a provider",
        |control, Named { name }| {
            Ok(Dependents {
                dependents: control.dependents(&Removal::Provider(name)),
            })
        },
    );
    table.add(
        Method::GET,
        "/api/accounts",
        "List ChatGPT accounts with their quota",
        |control, _: Nothing| {
            Ok(Accounts {
                accounts: control.accounts(),
            })
        },
    );
    table.add(
        Method::DELETE,
        "/api/accounts/{name}",
        "Remove an account",
        |control, Named { name }| control.remove_account(&name),
    );

    table.add(
        Method::GET,
        "/api/models",
        "List models",
        |control, _: Nothing| {
            Ok(Models {
                models: control.models(),
            })
        },
    );
    table.add(
        Method::POST,
        "/api/models",
        "Add a model",
        |control, patch: ModelPatch| control.set_model(&patch, true),
    );
    table.add(
        Method::PUT,
        "/api/models",
        "Show, hide or describe a model",
        |control, patch: ModelPatch| control.set_model(&patch, false),
    );
    table.add(
        Method::DELETE,
        "/api/models",
        "Remove a model that was added",
        |control, ById { id }| control.remove_model(&id),
    );

    table.add(
        Method::GET,
        "/api/combos",
        "List combos",
        |control, _: Nothing| {
            Ok(Combos {
                combos: control.combos(),
            })
        },
    );
    table.add(
        Method::GET,
        "/api/combos/{id}",
        "Show a combo",
        |control, ById { id }| control.combo(&id),
    );
    for path in ["/api/combos", "/api/combos/{id}"] {
        table.add(
            Method::PUT,
            path,
            "Create or change a combo",
            |control, patch: ComboPatch| control.set_combo(&patch),
        );
        table.add(
            Method::DELETE,
            path,
            "Remove a combo",
            |control, ById { id }| control.remove_combo(&id),
        );
    }
}

fn agents(table: &mut Table) {
    table.add(
        Method::GET,
        "/api/agents",
        "Sessions as trees of agents, newest first",
        |control, choice: SessionChoice| {
            Ok(Sessions {
                sessions: control.sessions(&choice)?,
            })
        },
    );
    table.add(
        Method::POST,
        "/api/agents/{id}/stop",
        "End a running child",
        |control, ById { id }| control.stop_agent(&id),
    );
    table.add(
        Method::GET,
        "/api/agents/{id}",
        "One agent's steps, files, warnings and answer",
        |control, ById { id }| control.ledger.agent_detail(&id),
    );
    table.add(
        Method::POST,
        "/api/agents/{id}/say",
        "Add the user's words to an agent's next request",
        |control, Words { id, text }| control.say_to_agent(&id, &text),
    );
    table.add(
        Method::POST,
        "/api/agents/{id}/resume",
        "Let a stopped child take a follow-up",
        |control, ById { id }| control.resume_agent(&id),
    );
    table.add(
        Method::POST,
        "/api/agents/stop-all",
        "End every running child of a session",
        |control, InSession { session }| control.stop_all(session.as_deref()),
    );
    table.add(
        Method::GET,
        "/api/agent-explain",
        "Predict a spawn's model and effort",
        |control, query: SpawnQuery| control.explain_spawn(&query, None),
    );
    table.add(
        Method::GET,
        "/api/roles",
        "List the user's roles with their problems",
        |control, _: Nothing| {
            Ok(Roles {
                roles: control.roles(None),
            })
        },
    );
    table.add(
        Method::PUT,
        "/api/roles",
        "Create or change a role",
        |control, patch: RolePatch| control.set_role(&patch, None),
    );
    table.add(
        Method::DELETE,
        "/api/roles",
        "Remove a role",
        |control, RoleFile { name, path }| control.remove_role(&name, path.as_deref(), None),
    );
    table.add(
        Method::POST,
        "/api/teams",
        "Write the roles of a ready team",
        |control, order: TeamOrder| control.order_team(&order),
    );
    table.add(
        Method::GET,
        "/api/logs",
        "Requests, newest first",
        |control, filter: RequestFilter| {
            Ok(Requests {
                requests: control.ledger.requests(&filter)?,
            })
        },
    );
    table.add(
        Method::GET,
        "/api/logs/{id}",
        "One request with its attempts",
        |control, ById { id }| control.ledger.find_request(&id),
    );
    table.add(
        Method::GET,
        "/api/usage",
        "Tokens and cost",
        |control, query: UsageQuery| {
            let rows = control.ledger.usage(&query)?;
            Ok(UsageReport::new(query, rows))
        },
    );
}

fn lifecycle(table: &mut Table) {
    table.add(
        Method::GET,
        "/api/debug/capture",
        "The capture that is under way",
        |control, _: Nothing| Ok(control.capture()),
    );
    table.add(
        Method::GET,
        "/api/status",
        "The state of the whole, once the ledger is written",
        |control, _: Nothing| {
            control.ledger.flush();
            Ok(control.status())
        },
    );
    table.add(
        Method::GET,
        "/api/revisions",
        "The settings that preconditions refer to",
        |control, _: Nothing| {
            Ok(Revisions {
                settings: control.revisions(),
            })
        },
    );
    table.add(
        Method::GET,
        "/api/doctor",
        "Findings with their fixes",
        |control, _: Nothing| {
            Ok(Findings {
                findings: control.doctor(&control.status(), None),
            })
        },
    );
    table.add_async(
        Method::POST,
        "/api/sync",
        "List models anew and rebuild the catalog",
        async |app: Arc<App>, _: Nothing| {
            app.control
                .providers
                .discovery
                .discover(Freshness::Now)
                .await;
            blocking(move || Ok(Saved::refreshed(app.control.sync()?))).await
        },
    );
    table.add_async(
        Method::POST,
        "/api/attach",
        "Point Codex's config at this proxy",
        async |app: Arc<App>, _: Nothing| match app.primary {
            true => Ok(Saved::refreshed(app.attach().await?)
                .noting("New Codex sessions now go through ocx.")),
            false => Err(Error::Conflict(
                "another proxy of this home is the one that Codex attaches to".to_owned(),
            )),
        },
    );
    table.add(
        Method::POST,
        "/api/restore",
        "Restore Codex's config",
        |control, _: Nothing| {
            let detached = control.detach(Marked::Remove)?;
            let note = detached.as_ref().map_or(
                "Codex's config held nothing of ocx's.".to_owned(),
                |detached| {
                    let set_aside: String = detached
                        .set_aside
                        .iter()
                        .map(|setting| format!("\nSet aside until the next start: {setting}"))
                        .collect();
                    format!(
                        "Codex's config is restored, and plain Codex no longer uses ocx. Restart \
                         any that is running.{set_aside}"
                    )
                },
            );
            let saved = Saved::done()
                .noting(note)
                .warn(detached.as_ref().and_then(|detached| detached.warning));
            Ok(saved.reply(Restored {
                set_aside: detached.map(|detached| detached.set_aside),
            }))
        },
    );
    table.add_async(
        Method::POST,
        "/api/stop",
        "Restore Codex's config, drain and exit",
        async |app: Arc<App>, _: Nothing| {
            if app.primary {
                runtime::leave_mark(&app.control.home.paths.stop_mark());
            }
            app.stop.cancel();
            Ok(Saved::done())
        },
    );
    table.add_async(
        Method::POST,
        "/api/keys-match",
        "Whether this proxy has the keys of a terminal",
        async |app: Arc<App>, terminal: Fingerprints| {
            let lends = app.stays.load(std::sync::atomic::Ordering::Relaxed);
            Ok(KeysMatch {
                matches: app.control.has_keys_of(&terminal, lends),
            })
        },
    );
    table.add_async(
        Method::POST,
        "/api/ticket",
        "Keep the proxy running, and make a one-time sign-in for a browser",
        async |app: Arc<App>, _: Nothing| {
            app.stays.store(true, std::sync::atomic::Ordering::Relaxed);
            let ticket = runtime::random_token()?;
            *app.access.ticket.lock() = Some(ticket.clone());
            Ok(Ticket { ticket })
        },
    );
}

#[derive(Deserialize)]
struct SignIn {
    token: String,
}

async fn sign_in(State(app): Shared, Json(SignIn { token }): Json<SignIn>) -> Response {
    if !app.access.signs_in(token.trim()) {
        return refuse(
            "/api",
            StatusCode::UNAUTHORIZED,
            "That is not the admin token, or the sign-in link is used up or has expired. Run `ocx \
             gui` for a new link, or paste the token from the file admin-api-token in ocx's \
             folder.",
        );
    }
    let cookie = format!(
        "{SESSION_COOKIE}={}; Path=/; HttpOnly; SameSite=Strict",
        app.access.session
    );
    ([(SET_COOKIE, cookie)], Json(json!({"ok": true}))).into_response()
}

/// One event whenever the ledger or the config has changed. It carries no data.
async fn events(State(app): Shared) -> impl IntoResponse {
    let notices = async_stream::stream! {
    let mut changes = app.control.ledger.changes();
    let mut digest = app.control.version();
            yield Ok::<_, Infallible>(Event::default().comment("open"));
            let pause = || app.stop.run_until_cancelled(tokio::time::sleep(EVENT_POLL));
        while pause().await.is_some() {
            let earlier = std::mem::replace(&mut digest, app.control.version());
            if changes.borrow_and_update().has_changed() || earlier != digest {
                    yield Ok(Event::default().data("changed"));
                }
            }
        };
    Sse::new(notices).keep_alive(KeepAlive::default())
}
