//! The management API. One table of routes gives both the router and its OpenAPI description.

mod table;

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
    BudgetPatch, ComboPatch, ContextCapPatch, Control, EffortPatch, FallbackPatch, InjectionPatch, ModelPatch, NewKey,
    ProviderPatch, RolePatch, RosterPatch, SettingsPatch, SpawnQuery, SurfacePatch, Trust,
};
use ocx_engine::ledger::{RequestFilter, UsageQuery, UsageRow};
use ocx_engine::{Error, Freshness, blocking, runtime};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::table::{Nothing, Table};
use crate::server::admission::{SESSION_COOKIE, refuse};
use crate::server::{App, Shared};

pub use self::table::status_of;

#[derive(Deserialize, JsonSchema)]
struct Named {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct ById {
    id: String,
}

#[derive(Deserialize, JsonSchema)]
struct Numbered {
    id: i64,
}

#[derive(Deserialize, JsonSchema)]
struct Trial {
    name: String,
    model: Option<String>,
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
struct Sessions {
    session: Option<String>,
    limit: Option<usize>,
}

pub fn router() -> Router<Arc<App>> {
    let mut table = Table::default();
    delegation(&mut table);
    providers(&mut table);
    agents(&mut table);
    lifecycle(&mut table);
    table.into_router().route("/api/events", get(events)).route("/api/session", post(sign_in))
}

fn delegation(table: &mut Table) {
    table.setting("/api/v2", "the sub-agent mode", |c| c.surface(), |c, patch: SurfacePatch| c.set_surface(&patch));
    table.setting(
        "/api/injection-model",
        "the preferred model and guidance",
        |c| Ok(c.injection()),
        |c, patch: InjectionPatch| c.set_injection(&patch),
    );
    table.setting(
        "/api/effort-caps",
        "the effort caps",
        |c| Ok(c.effort_caps()),
        |c, patch: EffortPatch| c.set_effort_caps(&patch),
    );
    table.setting(
        "/api/subagent-models",
        "the roster",
        |c| Ok(c.roster()),
        |c, patch: RosterPatch| c.set_roster(&patch),
    );
    table.setting(
        "/api/subagent-model-fallback",
        "the fallback chains",
        |c| Ok(c.fallback()),
        |c, patch: FallbackPatch| c.set_fallback(&patch),
    );
    table.setting(
        "/api/provider-context-caps",
        "the context caps",
        |c| Ok(c.context_caps()),
        |c, patch: ContextCapPatch| c.set_context_caps(&patch),
    );
    table.setting(
        "/api/subagent-budget",
        "the budgets",
        |c| Ok(c.budgets()),
        |c, patch: BudgetPatch| c.set_budget(&patch),
    );
    table.setting(
        "/api/agent-settings",
        "Codex's [agents] settings",
        |c| c.agent_settings(),
        |c, patch: SettingsPatch| c.set_agent_settings(&patch),
    );
}

/// A new or changed provider's models are listed before the reply, so that the caller sees them at once.
async fn then_discover(
    app: Arc<App>,
    change: impl FnOnce(&App) -> ocx_engine::Result<Value> + Send + 'static,
) -> ocx_engine::Result<Value> {
    let control = app.control.clone();
    let reply = blocking(move || change(&app)).await?;
    control.discover_within(Freshness::Cached, Duration::from_secs(3)).await;
    Ok(reply)
}

fn providers(table: &mut Table) {
    table.add(Method::GET, "/api/provider-presets", "List the presets", |_, _: Nothing| {
        Ok(json!({"presets": Control::presets()}))
    });
    table.add(Method::GET, "/api/providers", "List providers with their health", |c, _: Nothing| {
        Ok(json!({"providers": c.providers()}))
    });
    table.add_async(Method::POST, "/api/providers", "Add a provider", |app, patch: ProviderPatch| {
        then_discover(app, move |app| app.control.add_provider(&patch, Trust::Route, false))
    });
    table.add_async(
        Method::PUT,
        "/api/providers/{name}",
        "Change a provider; a new address drops its keys and headers",
        |app, patch: ProviderPatch| then_discover(app, move |app| app.control.edit_provider(&patch, Trust::Route)),
    );
    table.add(Method::DELETE, "/api/providers/{name}", "Remove a provider", |c, Named { name }| {
        c.remove_provider(&name)
    });
    table.add_async(
        Method::POST,
        "/api/providers/{name}/test",
        "Make a real tool call",
        async |app: Arc<App>, Trial { name, model }| {
            Ok(json!(app.control.test_provider(&name, model.as_deref()).await?))
        },
    );
    table.add(Method::POST, "/api/providers/{name}/keys", "Add a key", |c, KeyFor { name, key }| {
        c.add_key(&name, &key, Trust::Route)
    });
    table.add(Method::DELETE, "/api/providers/{name}/keys/{id}", "Remove a key", |c, KeyOf { name, id }| {
        c.remove_key(&name, &id)
    });
    table.add(Method::GET, "/api/accounts", "List ChatGPT accounts with their quota", |c, _: Nothing| {
        Ok(json!({"accounts": c.accounts()}))
    });
    table.add(Method::DELETE, "/api/accounts/{name}", "Remove an account", |c, Named { name }| c.remove_account(&name));

    table.add(Method::GET, "/api/models", "List models", |c, _: Nothing| Ok(json!({"models": c.models()})));
    table.add(Method::POST, "/api/models", "Add a model", |c, patch: ModelPatch| c.set_model(&patch, true));
    table.add(Method::PUT, "/api/models", "Show, hide or describe a model", |c, patch: ModelPatch| {
        c.set_model(&patch, false)
    });
    table.add(Method::DELETE, "/api/models", "Remove a model that was added", |c, ById { id }| c.remove_model(&id));

    table.add(Method::GET, "/api/combos", "List combos", |c, _: Nothing| Ok(json!({"combos": c.combos()})));
    table.add(Method::GET, "/api/combos/{id}", "Show a combo", |c, ById { id }| c.combo(&id));
    for path in ["/api/combos", "/api/combos/{id}"] {
        table.add(Method::PUT, path, "Create or change a combo", |c, patch: ComboPatch| c.set_combo(&patch));
        table.add(Method::DELETE, path, "Remove a combo", |c, ById { id }| c.remove_combo(&id));
    }
}

fn agents(table: &mut Table) {
    table.add(
        Method::GET,
        "/api/agents",
        "Sessions as trees of agents, newest first",
        |c, Sessions { session, limit }| {
            let sessions = session.map_or_else(
                || c.ledger.sessions(limit.unwrap_or(20)),
                |id| c.ledger.session(&id).map(|one| vec![one]),
            )?;
            Ok(json!({"sessions": sessions}))
        },
    );
    table.add(Method::POST, "/api/agents/{id}/stop", "End a running child", |c, ById { id }| c.stop_agent(&id));
    table.add(Method::GET, "/api/agent-explain", "Predict a spawn's model and effort", |c, query: SpawnQuery| {
        Ok(json!(c.explain_spawn(&query, None)?))
    });
    table.add(Method::GET, "/api/roles", "List the user's roles with their problems", |c, _: Nothing| {
        Ok(json!({"roles": c.roles(None)}))
    });
    table.add(Method::PUT, "/api/roles", "Create or change a role", |c, patch: RolePatch| c.set_role(&patch, None));
    table.add(Method::DELETE, "/api/roles", "Remove a role", |c, Named { name }| c.remove_role(&name, None));
    table.add(Method::GET, "/api/logs", "Requests, newest first", |c, filter: RequestFilter| {
        Ok(json!({"requests": c.ledger.requests(&filter)?}))
    });
    table.add(Method::GET, "/api/logs/{id}", "One request with its attempts", |c, Numbered { id }| {
        Ok(json!(c.ledger.request(id)?))
    });
    table.add(Method::GET, "/api/usage", "Tokens and cost", |c, query: UsageQuery| {
        Ok(usage_report(&query, &c.ledger.usage(&query)?))
    });
}

pub fn usage_report(query: &UsageQuery, rows: &[UsageRow]) -> Value {
    json!({"range": query.range.as_deref().unwrap_or("7d"), "by": query.by, "rows": rows, "totals": UsageRow::total(rows)})
}

fn lifecycle(table: &mut Table) {
    table.add(Method::GET, "/api/status", "The state of the whole, once the ledger is written", |c, _: Nothing| {
        c.ledger.flush();
        Ok(json!(c.status()))
    });
    table.add(Method::GET, "/api/doctor", "Findings with their fixes", |c, _: Nothing| {
        Ok(json!({"findings": c.doctor(&c.status(), None)}))
    });
    table.add_async(
        Method::POST,
        "/api/sync",
        "List models anew and rebuild the catalog",
        async |app: Arc<App>, _: Nothing| {
            app.control.discover(Freshness::Now).await;
            blocking(move || Ok(json!({"ok": true, "catalogRefresh": app.control.sync()?}))).await
        },
    );
    table.add_async(
        Method::POST,
        "/api/attach",
        "Point Codex's config at this proxy",
        async |app: Arc<App>, _: Nothing| match app.primary {
            true => Ok(
                json!({"ok": true, "catalogRefresh": app.attach().await?, "note": ocx_engine::control::NEW_SESSIONS}),
            ),
            false => Err(Error::Conflict("another proxy of this home is the one that Codex attaches to".to_owned())),
        },
    );
    table.add(Method::POST, "/api/restore", "Restore Codex's config", |c, _: Nothing| {
        Ok(json!({"ok": true, "setAside": c.detach()?}))
    });
    table.add_async(
        Method::POST,
        "/api/stop",
        "Restore Codex's config, drain and exit",
        async |app: Arc<App>, _: Nothing| {
            app.stop.cancel();
            Ok(json!({"ok": true}))
        },
    );
    table.add_async(
        Method::POST,
        "/api/ticket",
        "Keep the proxy running, and make a one-time sign-in for a browser",
        async |app: Arc<App>, _: Nothing| {
            app.stays.store(true, std::sync::atomic::Ordering::Relaxed);
            Ok(json!({"ticket": app.access.ticket.lock().insert(runtime::random_token()?)}))
        },
    );
}

#[derive(Deserialize)]
struct SignIn {
    token: String,
}

async fn sign_in(State(app): Shared, Json(SignIn { token }): Json<SignIn>) -> Response {
    if !app.signs_in(token.trim()) {
        return refuse("/api", StatusCode::UNAUTHORIZED, "That is not the admin token.");
    }
    let cookie = format!("{SESSION_COOKIE}={}; Path=/; HttpOnly; SameSite=Strict", app.access.session);
    ([(SET_COOKIE, cookie)], Json(json!({"ok": true}))).into_response()
}

/// One event whenever the ledger or the config has changed. It carries no data.
async fn events(State(app): Shared) -> impl IntoResponse {
    let notices = async_stream::stream! {
        let (mut changes, mut digest) = (app.control.ledger.changes(), app.control.state().digest.clone());
        yield Ok::<_, Infallible>(Event::default().comment("open"));
        while app.stop.run_until_cancelled(tokio::time::sleep(Duration::from_millis(400))).await.is_some() {
            let now = app.control.state().digest.clone();
            if changes.borrow_and_update().has_changed() | (std::mem::replace(&mut digest, now) != digest) {
                yield Ok(Event::default().data("changed"));
            }
        }
    };
    Sse::new(notices).keep_alive(KeepAlive::default())
}
