//! Turns typed operations into routes.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Extension, FromRequestParts, Path, Query, Request, State};
use axum::http::{Method, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{MethodFilter, get, on};
use axum::{Json, Router};
use ocx_engine::control::change::Empty;
use ocx_engine::control::{Control, Preconditions};
use ocx_engine::gateway::Principal;
use ocx_engine::{Error, Result, SLOW_BYTES, blocking, offload};
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::MutexGuard;

use super::openapi::{Operation, describe};
use crate::app::{App, Shared};
use crate::web::body::read_body;
use crate::web::refusal::{Refusal, refuse, status_of};

const MAX_BODY_BYTES: usize = 2 << 20;
const PRECONDITIONS: [&str; 2] = ["ifUnchanged", "ifAbsent"];

/// The input of an operation.
pub trait Input: DeserializeOwned + JsonSchema + Send + 'static {}
impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for T {}

/// The reply of an operation.
pub trait Output: Serialize + JsonSchema + Send + 'static {}
impl<T: Serialize + JsonSchema + Send + 'static> Output for T {}

/// The routes so far, with their descriptions.
#[derive(Default)]
pub struct Table {
    router: Router<Arc<App>>,
    operations: Vec<Operation>,
}

/// Merges a request's JSON body, its query and the parameters in its path into one object.
async fn read_fields(app: &App, request: Request) -> std::result::Result<Value, Refusal> {
    let bad = |cause: String| (StatusCode::BAD_REQUEST, cause);
    let (mut parts, body) = request.into_parts();
    let body = read_body(&app.body_memory, &parts.headers, body, MAX_BODY_BYTES).await?;
    let mut fields = if body.is_empty() {
        json!({})
    } else {
        offload(body.len() > SLOW_BYTES, || serde_json::from_slice(&body))
            .map_err(|error| bad(format!("the body is not valid JSON: {error}")))?
    };
    if !fields.is_object() {
        return Err(bad("the body must be a JSON object".to_owned()));
    }
    let Query(mut query) = Query::<HashMap<String, String>>::try_from_uri(&parts.uri)
        .map_err(|error| bad(error.body_text()))?;
    query.retain(|_, text| !text.is_empty());
    if let Ok(Path(in_path)) = Path::<HashMap<_, _>>::from_request_parts(&mut parts, &()).await {
        query.extend(in_path);
    }
    for (name, text) in query {
        fields[name] = Value::String(text);
    }
    Ok(fields)
}

/// Takes the preconditions out of `fields` and checks them. The caller holds the returned lock until
/// its change is made, so that no other conditional change comes in between.
async fn check_preconditions<'a>(
    app: &'a App,
    principal: &Principal,
    fields: &mut Value,
) -> Result<Option<MutexGuard<'a, ()>>> {
    let given = PRECONDITIONS
        .into_iter()
        .filter_map(|key| Some((key, fields.as_object_mut()?.shift_remove(key)?)));
    let wanted: Preconditions = deserialize(given.collect())?;
    if wanted.if_unchanged.is_empty() && wanted.if_absent.is_empty() {
        return Ok(None);
    }
    // Whether a precondition holds would tell a member what a setting is.
    if principal.member.is_some() {
        return Err(Error::Invalid(
            "a member can send no preconditions".to_owned(),
        ));
    }
    let lock = app.change_lock.lock().await;
    let control = app.control.clone();
    blocking(move || control.revisions().check(&wanted)).await?;
    Ok(Some(lock))
}

/// A path or a query holds only text, so fields whose schema is an integer or a flag are parsed.
fn parse_scalars(fields: &mut Value, schema: &Value) {
    for (name, value) in fields.as_object_mut().into_iter().flatten() {
        let kind = schema["properties"][name]["type"].to_string();
        if (kind.contains("integer") || kind.contains("boolean"))
            && let Some(parsed) = value.as_str().and_then(|text| text.parse().ok())
        {
            *value = parsed;
        }
    }
}

fn deserialize<I: Input>(fields: Value) -> Result<I> {
    serde_path_to_error::deserialize(fields).map_err(|error| {
        let message = error.to_string();
        Error::Invalid(match message.rsplit_once(", expected ") {
            Some((_, "u16" | "u32" | "u64" | "usize" | "i64")) => format!(
                "{}: must be a whole number that is neither negative nor huge",
                error.path()
            ),
            _ => message,
        })
    })
}

/// A call into the control layer. For a member, that layer sees only the member's own records.
type Call<I, O> = fn(&Control, I) -> Result<O>;

impl Table {
    pub fn get<I: Input, O: Output>(
        &mut self,
        path: &'static str,
        summary: &str,
        call: Call<I, O>,
    ) {
        self.add(Method::GET, path, summary, call);
    }

    pub fn post<I: Input, O: Output>(
        &mut self,
        path: &'static str,
        summary: &str,
        call: Call<I, O>,
    ) {
        self.add(Method::POST, path, summary, call);
    }

    /// Adds an operation that reads or writes the user's own files, which nobody from elsewhere may cause.
    pub fn for_own_user<I: Input, O: Output>(
        &mut self,
        method: Method,
        path: &'static str,
        summary: &str,
        call: Call<I, O>,
    ) {
        self.add_for_caller(method, path, summary, move |app, principal, input| {
            blocking(move || {
                if !principal.is_own_user {
                    let cause =
                        "only the proxy's own user, on its machine, can reach a project's or a client's files";
                    return Err(Error::Invalid(cause.to_owned()));
                }
                call(&app.control, input)
            })
        });
    }

    pub fn put<I: Input, O: Output>(
        &mut self,
        path: &'static str,
        summary: &str,
        call: Call<I, O>,
    ) {
        self.add(Method::PUT, path, summary, call);
    }

    pub fn delete<I: Input, O: Output>(
        &mut self,
        path: &'static str,
        summary: &str,
        call: Call<I, O>,
    ) {
        self.add(Method::DELETE, path, summary, call);
    }

    /// Adds a GET that reads a setting, and a PUT that patches it.
    pub fn setting<Patch: Input, View: Output, Reply: Output>(
        &mut self,
        path: &'static str,
        what: &str,
        read: fn(&Control) -> Result<View>,
        write: Call<Patch, Reply>,
    ) {
        let read = move |app: Arc<App>, _: Empty| blocking(move || read(&app.control));
        self.add_async(Method::GET, path, &format!("Read {what}"), read);
        let summary = format!("Patch {what}: an omitted field stays, and null clears");
        self.put(path, &summary, write);
    }

    fn add<I: Input, O: Output>(
        &mut self,
        method: Method,
        path: &'static str,
        summary: &str,
        call: Call<I, O>,
    ) {
        self.add_for_caller(method, path, summary, move |app, principal, input| {
            blocking(move || match principal.member_id() {
                Some(id) => call(&app.control.of_member(id), input),
                None => call(&app.control, input),
            })
        });
    }

    /// Adds an operation that awaits something, or needs the running proxy.
    pub fn add_async<I: Input, O: Output, F: Future<Output = Result<O>> + Send>(
        &mut self,
        method: Method,
        path: &'static str,
        summary: &str,
        operation: impl Fn(Arc<App>, I) -> F + Clone + Send + Sync + 'static,
    ) {
        self.add_for_caller(method, path, summary, move |app, _, input| {
            operation(app, input)
        });
    }

    /// Adds an operation whose reply depends on who asks.
    pub fn add_for_caller<I: Input, O: Output, F: Future<Output = Result<O>> + Send>(
        &mut self,
        method: Method,
        path: &'static str,
        summary: &str,
        operation: impl Fn(Arc<App>, Principal, I) -> F + Clone + Send + Sync + 'static,
    ) {
        let is_get = method == Method::GET;
        let handler = async move |State(app): Shared,
                                  Extension(principal): Extension<Principal>,
                                  request: Request| {
            let mut fields = match read_fields(&app, request).await {
                Ok(fields) => fields,
                Err((status, message)) => return refuse(path, status, &message),
            };
            if is_get {
                parse_scalars(&mut fields, schemars::schema_for!(I).as_value());
            }
            let outcome = async {
                let _lock = check_preconditions(&app, &principal, &mut fields).await?;
                let reply = operation(app.clone(), principal, deserialize(fields)?).await?;
                // A reply may list thousands of agents.
                blocking(move || Ok(Json(reply).into_response())).await
            };
            outcome
                .await
                .unwrap_or_else(|error| refuse(path, status_of(&error), &error.to_string()))
        };
        let filter = MethodFilter::try_from(method.clone()).unwrap_or(MethodFilter::GET);
        self.router = std::mem::take(&mut self.router).route(path, on(filter, handler));
        self.operations.push(Operation {
            method,
            path,
            summary: summary.to_owned(),
            input: I::json_schema,
            output: SchemaGenerator::subschema_for::<O>,
        });
    }

    pub fn into_router(self) -> Router<Arc<App>> {
        let operations = Arc::new(self.operations);
        let document = async move || offload(true, || Json(describe(&operations)).into_response());
        self.router.route("/api/openapi.json", get(document))
    }
}
