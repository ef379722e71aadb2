//! The routes of providers, keys, models and combos.

use std::sync::Arc;
use std::time::Duration;

use axum::http::Method;
use ocx_engine::blocking;
use ocx_engine::control::change::{Empty, Trust};
use ocx_engine::control::providers::{
    ComboPatch, Depth, ModelPatch, NewKey, ProviderPatch, Removal,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::parameters::{ById, ByName};
use super::replies::{Accounts, Combos, Dependents, Models, Presets, Providers};
use super::table::Table;
use crate::app::App;
use ocx_engine::control::change::Saved;
use ocx_engine::control::providers::ChangedProvider;

#[derive(Deserialize, JsonSchema)]
struct TestRequest {
    name: String,
    model: Option<String>,
    /// Try all that a Codex session needs, in about a dozen requests.
    #[serde(default)]
    full: bool,
}

#[derive(Deserialize, JsonSchema)]
struct NewProviderKey {
    name: String,
    #[serde(flatten)]
    key: NewKey,
}

#[derive(Deserialize, JsonSchema)]
struct ProviderKeyId {
    name: String,
    id: String,
}

/// A new or changed provider's models are listed before the reply, so that the caller sees them at
/// once.
async fn then_discover(
    app: Arc<App>,
    change: impl FnOnce(&App) -> ocx_engine::Result<Saved<ChangedProvider>> + Send + 'static,
) -> ocx_engine::Result<Saved<ChangedProvider>> {
    let control = app.control.clone();
    let saved = blocking(move || change(&app)).await?;
    Ok(control
        .provider_settings()
        .list_models_of(saved, Duration::from_secs(3))
        .await)
}

#[derive(Deserialize, JsonSchema)]
struct QuotaRequest {
    /// Only this provider.
    name: Option<String>,
}

pub fn routes(table: &mut Table) {
    table.add_async(
        Method::POST,
        "/api/provider-quotas",
        "Ask providers for their balances and quotas",
        async |app: Arc<App>, QuotaRequest { name }| {
            app.control
                .provider_settings()
                .quotas(name.as_deref())
                .await
        },
    );
    table.get(
        "/api/provider-presets",
        "List the presets",
        |_, _: Empty| {
            Ok(Presets {
                presets: ocx_engine::control::providers::presets(),
            })
        },
    );
    table.get(
        "/api/providers",
        "List providers with their health",
        |control, _: Empty| {
            Ok(Providers {
                providers: control.provider_settings().list(),
            })
        },
    );
    table.add_async(
        Method::POST,
        "/api/providers",
        "Add a provider",
        |app, patch: ProviderPatch| {
            then_discover(app, move |app| {
                app.control
                    .provider_settings()
                    .add(&patch, Trust::Route, false)
            })
        },
    );
    table.add_async(
        Method::PUT,
        "/api/providers/{name}",
        "Change a provider; a new host drops its keys and headers, and needs `confirmed`",
        |app, patch: ProviderPatch| {
            then_discover(app, move |app| {
                app.control.provider_settings().edit(&patch, Trust::Route)
            })
        },
    );
    table.delete(
        "/api/providers/{name}",
        "Remove a provider",
        |control, ByName { name }| control.provider_settings().remove(&name),
    );
    table.add_async(
        Method::POST,
        "/api/providers/{name}/test",
        "Make a real tool call",
        async |app: Arc<App>, TestRequest { name, model, full }| {
            let depth = if full { Depth::Full } else { Depth::Quick };
            app.control
                .prober()
                .test(&name, model.as_deref(), depth)
                .await
        },
    );
    table.add_async(
        Method::POST,
        "/api/providers/{name}/keys",
        "Add a key",
        async |app: Arc<App>, NewProviderKey { name, key }| {
            let control = app.control.clone();
            let provider = name.clone();
            let saved = blocking(move || control.keys().add(&provider, &key, Trust::Route)).await?;
            Ok(app.control.keys().try_added(&name, saved).await)
        },
    );
    table.delete(
        "/api/providers/{name}/keys/{id}",
        "Remove a key",
        |control, ProviderKeyId { name, id }| control.keys().remove(&name, &id, Trust::Route),
    );
    table.get(
        "/api/providers/{name}/dependents",
        "The settings that need a provider",
        |control, ByName { name }| {
            Ok(Dependents {
                dependents: control.references().dependents(&Removal::Provider(name)),
            })
        },
    );
    table.get(
        "/api/accounts",
        "List ChatGPT accounts with their quota",
        |control, _: Empty| {
            Ok(Accounts {
                accounts: control.accounts().list(),
            })
        },
    );
    table.delete(
        "/api/accounts/{name}",
        "Remove an account",
        |control, ByName { name }| control.accounts().remove(&name),
    );

    table.get("/api/models", "List models", |control, _: Empty| {
        Ok(Models {
            models: control.models().list(),
        })
    });
    table.post(
        "/api/models",
        "Add a model",
        |control, patch: ModelPatch| control.models().set(&patch, true),
    );
    table.put(
        "/api/models",
        "Show, hide or describe a model",
        |control, patch: ModelPatch| control.models().set(&patch, false),
    );
    table.delete(
        "/api/models",
        "Remove a model that was added",
        |control, ById { id }| control.models().remove(&id),
    );

    table.get("/api/combos", "List combos", |control, _: Empty| {
        Ok(Combos {
            combos: control.combos().list(),
        })
    });
    table.get(
        "/api/combos/{id}",
        "Show a combo",
        |control, ById { id }| control.combos().find(&id),
    );
    for path in ["/api/combos", "/api/combos/{id}"] {
        table.put(
            path,
            "Create or change a combo",
            |control, patch: ComboPatch| control.combos().set(&patch),
        );
        table.delete(path, "Remove a combo", |control, ById { id }| {
            control.combos().remove(&id)
        });
    }
}
