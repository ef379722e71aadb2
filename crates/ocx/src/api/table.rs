//! Turns typed operations into routes, and describes them in OpenAPI.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Query, Request, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use axum::{Json, Router};
use ocx_engine::control::Control;
use ocx_engine::{Error, Result, blocking};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::server::admission::refuse;
use crate::server::{App, Shared, read_body};

const MAX_BODY_BYTES: usize = 2 << 20;

#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

pub trait Input: DeserializeOwned + JsonSchema + Send + 'static {}
impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for T {}

struct Operation {
    method: Method,
    path: &'static str,
    summary: String,
    schema: fn(&mut SchemaGenerator) -> Schema,
}

#[derive(Default)]
pub struct Table {
    router: Router<Arc<App>>,
    operations: Vec<Operation>,
}

pub fn status_of(error: &Error) -> StatusCode {
    match error {
        Error::Invalid(_) => StatusCode::BAD_REQUEST,
        Error::NotFound(_) => StatusCode::NOT_FOUND,
        Error::Conflict(_) => StatusCode::CONFLICT,
        Error::Failed(_) => StatusCode::BAD_GATEWAY,
    }
}

/// An operation's input is its JSON body, or else its query, together with the parameters in its path.
async fn fields(request: Request) -> std::result::Result<Value, (StatusCode, String)> {
    let bad = |cause: String| (StatusCode::BAD_REQUEST, cause);
    let (mut parts, body) = request.into_parts();
    let body = read_body(&parts.headers, body, MAX_BODY_BYTES).await?;
    let mut fields = if body.is_empty() {
        json!({})
    } else {
        serde_json::from_slice(&body).map_err(|error| bad(format!("the body is not valid JSON: {error}")))?
    };
    if !fields.is_object() {
        return Err(bad("the body must be a JSON object".to_owned()));
    }
    let Query(query) =
        Query::<HashMap<String, String>>::try_from_uri(&parts.uri).map_err(|error| bad(error.body_text()))?;
    let in_path = Path::<HashMap<String, String>>::from_request_parts(&mut parts, &())
        .await
        .map(|Path(named)| named)
        .unwrap_or_default();
    for (name, text) in query.into_iter().filter(|(_, text)| !text.is_empty()).chain(in_path) {
        fields[name] = Value::String(text);
    }
    Ok(fields)
}

/// A path or a query holds only text, so a field whose schema is an integer is converted first.
fn typed<I: Input>(mut fields: Value, from_text: bool) -> Result<I> {
    if from_text {
        let schema = schemars::schema_for!(I).to_value();
        for (name, value) in fields.as_object_mut().into_iter().flatten() {
            let wants_number = schema["properties"][name]["type"].to_string().contains("integer");
            if let Some(number) = value.as_str().and_then(|text| text.parse::<i64>().ok()).filter(|_| wants_number) {
                *value = number.into();
            }
        }
    }
    serde_path_to_error::deserialize(fields).map_err(|error| Error::Invalid(error.to_string()))
}

impl Table {
    pub fn add_async<I: Input, F: Future<Output = Result<Value>> + Send>(
        &mut self,
        method: Method,
        path: &'static str,
        summary: &str,
        operation: impl Fn(Arc<App>, I) -> F + Clone + Send + Sync + 'static,
    ) {
        let from_text = method == Method::GET;
        let handler = async move |State(app): Shared, request: Request| -> Response {
            let input = match fields(request).await {
                Ok(fields) => typed(fields, from_text),
                Err((status, message)) => return refuse(path, status, &message),
            };
            match async move { operation(app, input?).await }.await {
                Ok(reply) => Json(reply).into_response(),
                Err(error) => refuse(path, status_of(&error), &error.to_string()),
            }
        };
        let filter = MethodFilter::try_from(method.clone()).unwrap_or(MethodFilter::GET);
        self.router = std::mem::take(&mut self.router).route(path, on(filter, handler));
        self.operations.push(Operation { method, path, summary: summary.to_owned(), schema: I::json_schema });
    }

    pub fn add<I: Input>(
        &mut self,
        method: Method,
        path: &'static str,
        summary: &str,
        operation: fn(&Control, I) -> Result<Value>,
    ) {
        self.add_async(method, path, summary, move |app: Arc<App>, input| {
            blocking(move || operation(&app.control, input))
        });
    }

    /// A GET, and a PUT that patches.
    pub fn setting<I: Input>(
        &mut self,
        path: &'static str,
        what: &str,
        read: fn(&Control) -> Result<Value>,
        write: fn(&Control, I) -> Result<Value>,
    ) {
        self.add_async(Method::GET, path, &format!("Read {what}"), move |app: Arc<App>, _: Nothing| {
            blocking(move || read(&app.control))
        });
        self.add(Method::PUT, path, &format!("Patch {what}: an omitted field stays, and null clears"), write);
    }

    pub fn into_router(self) -> Router<Arc<App>> {
        let operations = Arc::new(self.operations);
        self.router.route("/api/openapi.json", get(async move || Json(openapi(&operations))))
    }
}

fn openapi(operations: &[Operation]) -> Value {
    let mut generator =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true).into_generator();
    let reply = |description: &str, schema: Value| json!({"description": description, "content": {"application/json": {"schema": schema}}});
    let error = json!({"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]});
    let mut paths = json!({});
    for Operation { method, path, summary, schema } in operations {
        let mut schema = schema(&mut generator).to_value();
        let in_path = |name: &str| path.contains(&format!("{{{name}}}"));
        let has_body = matches!(*method, Method::POST | Method::PUT);
        let required = schema["required"].as_array().cloned().unwrap_or_default();
        let properties = schema["properties"].as_object().cloned().unwrap_or_default();
        let parameters = properties.iter().filter(|(name, _)| in_path(name) || !has_body).map(|(name, schema)| {
            let (place, required) =
                if in_path(name) { ("path", true) } else { ("query", required.contains(&json!(name))) };
            json!({"name": name, "in": place, "required": required, "schema": schema})
        });
        let mut described = json!({
            "summary": summary,
            "parameters": parameters.collect::<Value>(),
            "responses": {"200": reply("The result", json!({"type": "object"})), "default": reply("The cause", error.clone())},
        });
        if has_body {
            schema["properties"] = properties.into_iter().filter(|(name, _)| !in_path(name)).collect();
            schema["required"] = required.into_iter().filter(|name| !name.as_str().is_some_and(in_path)).collect();
            described["requestBody"] = json!({"required": true, "content": {"application/json": {"schema": schema}}});
        }
        paths[path][method.as_str().to_lowercase()] = described;
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "ocx management API", "version": env!("CARGO_PKG_VERSION")},
        "paths": paths,
        "components": {"securitySchemes": {"adminToken": {"type": "http", "scheme": "bearer"}}},
        "security": [{}, {"adminToken": []}],
    })
}
