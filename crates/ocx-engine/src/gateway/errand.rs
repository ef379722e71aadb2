//! Asks a helper model for an agent, along the path that every request takes.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ocx_policy::config::Sidecar;
use ocx_wire::identity::Source;
use serde_json::{Value, json};

use super::admit::Request;
use super::boundary::{Errand, Incoming};
use super::collected::Collected;

/// What one of OpenAI's own models needs to know of the caller.
const LOGIN_HEADERS: [&str; 7] = [
    "authorization",
    "chatgpt-account-id",
    "originator",
    "user-agent",
    "version",
    crate::home::runs::HEADER,
    crate::home::runs::BUDGET_HEADER,
];

/// One question for a helper model.
pub struct Question<'q> {
    pub source: Source,
    pub model: &'q str,
    pub settings: &'q Sidecar,
    pub instructions: &'q str,
    pub content: Value,
    pub tools: Vec<Value>,
}

/// The helper's answer with its sources, or why there is none. It is boxed, since a request is in it.
pub fn ask(
    request: &Request<'_>,
    question: Question<'_>,
) -> BoxFuture<'static, Result<String, String>> {
    let mut body = json!({
        "model": question.model,
        "instructions": question.instructions,
        "input": [{"type": "message", "role": "user", "content": question.content}],
        "reasoning": {"effort": question.settings.reasoning.map_or("low", |effort| effort.as_str())},
        "store": false,
    });
    if !question.tools.is_empty() {
        body["tools"] = question.tools.into();
    }
    let headers = request
        .incoming
        .headers
        .iter()
        .filter(|(name, _)| LOGIN_HEADERS.contains(&name.as_str()));
    let incoming = Incoming {
        protocol: ocx_wire::protocol::Protocol::Responses,
        headers: headers
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect(),
        body: body.to_string().into(),
        compressed: None,
        principal: request.incoming.principal.clone(),
        errand: Some(Errand::Help {
            source: question.source,
            thread: request.identity.thread.clone(),
            session: request.identity.session.clone(),
            role: request.role().to_owned(),
        }),
    };
    let gateway = request.gateway.clone();
    let agent = request.agent().map(str::to_owned);
    let must_search = question.source == Source::Search;
    let timeout = question.settings.timeout();
    async move {
        let whole = async { Collected::whole(gateway.respond(incoming).await).await };
        let answer = tokio::time::timeout(timeout, whole)
            .await
            .map_err(|_| format!("no answer came in {} s", timeout.as_secs()))?;
        let (_, response) = answer.map_err(|rejection| {
            let body: Value = serde_json::from_slice(&rejection.body).unwrap_or_default();
            body["error"]["message"]
                .as_str()
                .map_or_else(|| format!("HTTP {}", rejection.status), str::to_owned)
        })?;
        let response = ocx_wire::json::Json::from(response).to_value();
        let messages = response["output"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|item| item["type"] == "message");
        let text = messages.map(text_of).collect::<Vec<_>>().join("\n\n");
        if text.trim().is_empty() {
            return Err("its answer was empty".to_owned());
        }
        if must_search && !has_searched(&response) {
            return Err("the helper's own search failed, or it made none".to_owned());
        }
        if response["status"] != "incomplete" {
            return Ok(text);
        }
        agent.inspect(|thread| {
            gateway.warn(
                thread,
                crate::ledger::WarningKind::Sidecar,
                "cut helper",
                || "A helper's answer was cut off at its output limit.".to_owned(),
            )
        });
        Ok(format!("[This was cut off before its end.]\n{text}"))
    }
    .boxed()
}

/// A search that fails is shown twice: as it was made, and as failed.
fn has_searched(response: &Value) -> bool {
    let searches = response["output"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|item| item["type"] == "web_search_call");
    let (failed, made): (Vec<_>, Vec<_>) = searches.partition(|item| item["status"] == "failed");
    made.len() > failed.len()
}

fn text_of(message: &Value) -> String {
    let text: String = message["content"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|part| part["text"].as_str())
        .collect();
    text + &ocx_wire::dialect::cited_sources(message).take_list()
}
