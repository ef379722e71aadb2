//! The routes of providers, keys, models and combos.

use std::sync::Arc;
use std::time::Duration;

use axum::http::Method;
use ocx_engine::blocking;
use ocx_engine::control::{
    ComboPatch, Control, Depth, ModelPatch, NewKey, Nothing, ProviderPatch, Removal, Trust,
};
use ocx_engine::providers::Freshness;
use schemars::JsonSchema;
use serde::Deserialize;

use super::replies::{Accounts, Combos, Dependents, Models, Presets, Providers};
use super::subjects::{ById, Named};
use super::table::Table;
use crate::app::App;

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

pub fn routes(table: &mut Table) {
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
