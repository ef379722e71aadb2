//! How a route names what it is about.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
pub struct Named {
    pub name: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct ById {
    pub id: String,
}
