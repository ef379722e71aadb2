//! The routes about projects and what they spend.

use ocx_engine::control::agents::{BudgetUse, ProjectPatch, ProjectView};
use ocx_engine::control::change::Empty;
use ocx_engine::ledger::Location;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::table::Table;

#[derive(JsonSchema, Serialize)]
struct Projects {
    projects: Vec<ProjectView>,
}

#[derive(JsonSchema, Serialize)]
struct Spending {
    spending: Vec<BudgetUse>,
}

#[derive(Deserialize, JsonSchema)]
struct ByPath {
    path: String,
}

pub fn routes(table: &mut Table) {
    table.get(
        "/api/projects",
        "List the projects with their rules and spending",
        |control, _: Empty| {
            Ok(Projects {
                projects: control.projects().list()?,
            })
        },
    );
    table.put(
        "/api/projects",
        "Create or change a project: an omitted field stays, and null clears",
        |control, patch: ProjectPatch| control.projects().set(&patch),
    );
    table.delete(
        "/api/projects",
        "Remove a project's rules",
        |control, ByPath { path }| control.projects().remove(&path),
    );
    table.get(
        "/api/spending",
        "What is spent and left of each budget",
        |control, location: Location| {
            Ok(Spending {
                spending: control.orders().budget_uses(&location)?,
            })
        },
    );
}
