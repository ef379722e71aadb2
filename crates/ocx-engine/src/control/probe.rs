//! Tests a provider with a real streamed tool call and its result, along the path that Codex's requests take.

use std::time::{Duration, Instant};

use ocx_policy::snapshot::Visibility;
use serde::Serialize;
use serde_json::{Value, json};

use super::Control;
use crate::gateway::{Collected, Incoming};
use crate::{Freshness, Result};

const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Probe {
    pub ok: bool,
    pub provider: String,
    pub model: Option<String>,
    /// The step that failed: `models`, `tool call` or `tool result`.
    pub failed_step: Option<&'static str>,
    pub message: String,
    pub duration_ms: u64,
}

impl Control {
    pub async fn test_provider(&self, name: &str, model: Option<&str>) -> Result<Probe> {
        let provider = self.provider_named(&self.reload(), name)?.clone();
        self.discover_within(Freshness::Cached, Duration::from_secs(10)).await;
        let (state, started) = (self.state(), Instant::now());
        let listed = state
            .snapshot
            .entries
            .values()
            .find(|entry| entry.provider == provider.name && entry.visibility == Visibility::Listed);
        let given = model
            .map(|id| format!("{}/{}", provider.name, id.strip_prefix(&format!("{}/", provider.name)).unwrap_or(id)));
        let model = given.or(listed.map(|entry| entry.slug.clone()));
        let outcome = match &model {
            Some(model) => self.round_trip(model).await,
            None if provider.config.disabled => {
                Err(("models", format!("it is disabled; run `ocx provider enable {name}`")))
            }
            None => {
                let why = self.discovery.error(&provider.name).unwrap_or_else(|| "it lists none".to_owned());
                Err(("models", format!("no model is known ({why}); name one with --model")))
            }
        };
        let duration_ms = started.elapsed().as_millis() as u64;
        let probe = Probe { provider: provider.name, model, duration_ms, ..Probe::default() };
        Ok(match outcome {
            Ok(()) => Probe { ok: true, message: "It called a tool and read the result.".to_owned(), ..probe },
            Err((step, message)) => Probe { failed_step: Some(step), message, ..probe },
        })
    }

    async fn round_trip(&self, model: &str) -> std::result::Result<(), (&'static str, String)> {
        let mut input =
            vec![json!({"role": "user", "content": "Call the ping tool once, then tell me what it returned."})];
        let output = self.ask(model, &input).await.map_err(|cause| ("tool call", cause))?;
        let calls = output.iter().filter(|item| item["type"] == "function_call");
        let results: Vec<_> = calls
            .map(|call| json!({"type": "function_call_output", "call_id": call["call_id"], "output": "pong"}))
            .collect();
        if results.is_empty() {
            return Err((
                "tool call",
                format!("{model} answered but did not call the tool; Codex needs a model that can."),
            ));
        }
        input.extend(output.into_iter().chain(results));
        self.ask(model, &input).await.map(drop).map_err(|cause| ("tool result", cause))
    }

    async fn ask(&self, model: &str, input: &[Value]) -> std::result::Result<Vec<Value>, String> {
        let tool = json!({
            "type": "function", "name": "ping", "description": "Checks that tools work.",
            "parameters": {"type": "object", "properties": {"note": {"type": "string"}}},
        });
        let body = json!({"model": model, "input": input, "tools": [tool], "reasoning": {"effort": "low"}, "max_output_tokens": 4096});
        let incoming =
            Incoming { headers: Default::default(), body: body.to_string().into(), compressed: None, local: true };
        let answer =
            tokio::time::timeout(TIMEOUT, async { Collected::whole(self.respond(incoming).await).await }).await;
        match answer.map_err(|_| format!("{model} did not finish in {} s", TIMEOUT.as_secs()))? {
            Ok((_, response)) => Ok(response
                .objects("output")
                .into_iter()
                .map(|item| ocx_wire::json::Json::from(item).to_value())
                .collect()),
            Err(rejection) => {
                let error: Value = serde_json::from_slice(&rejection.body).unwrap_or_default();
                Err(error["error"]["message"].as_str().unwrap_or("the request failed").to_owned())
            }
        }
    }
}
