//! Asks a helper model on an agent's behalf, along the path that every request takes.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ocx_agent::WarningKind;
use ocx_policy::config::Sidecar;
use ocx_wire::identity::{Identity, Source};
use ocx_wire::json::{Json, Object};
use ocx_wire::object;
use ocx_wire::protocol::Protocol;
use ocx_wire::search::Sources;
use serde_json::Value;

use crate::base::{SLOW_BYTES, offload};
use crate::gateway::boundary::{HelperRequest, Incoming, Purpose};
use crate::gateway::collected::Collected;
use crate::gateway::request::Request;
use crate::home::runs;

/// What one of OpenAI's own models needs to know of the caller, and the run that it is in.
const KEPT_HEADERS: [&str; 8] = [
    "authorization",
    "chatgpt-account-id",
    "originator",
    "user-agent",
    "version",
    runs::HEADER,
    runs::BUDGET_HEADER,
    runs::RULES_HEADER,
];

/// Sends a Responses request that the agent pays for, and gives the whole response or why there
/// is none. The future is boxed, since a request's future would otherwise hold its own type.
pub fn send(
    request: &Request<'_>,
    source: Source,
    body: &Object<'_>,
    timeout: Duration,
) -> BoxFuture<'static, Result<Value, String>> {
    let headers = request.incoming.headers.iter();
    let incoming = Incoming {
        protocol: Protocol::Responses,
        headers: headers
            .filter(|(name, _)| KEPT_HEADERS.contains(&name.as_str()))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect(),
        body: offload(body.size() > SLOW_BYTES, || body.encoded()).into(),
        compressed: None,
        principal: request.incoming.principal.clone(),
        purpose: Purpose::Helper(Box::new(HelperRequest {
            identity: Identity {
                source,
                thread: request.identity.thread.clone(),
                session: request.identity.session.clone(),
                ..Identity::default()
            },
            role: request.role(),
            placement: request.placement.clone(),
            may_store_words: request.may_store_words(),
            budgets: request.budgets.for_helper(source),
        })),
    };
    let gateway = request.gateway.clone();
    async move {
        let whole = async { Collected::whole(gateway.respond(incoming).await).await };
        let (_, response) = tokio::time::timeout(timeout, whole)
            .await
            .map_err(|_| format!("no answer came in {} s", timeout.as_secs()))?
            .map_err(|rejection| rejection.message())?;
        Ok(Json::from(response).to_value())
    }
    .boxed()
}

/// The items of one type in a response.
pub fn items<'v>(response: &'v Value, kind: &'v str) -> impl Iterator<Item = &'v Value> {
    let all = response["output"].as_array().into_iter().flatten();
    all.filter(move |item| item["type"] == kind)
}

/// One question for a model that searches or reads images.
pub struct Question<'q> {
    pub source: Source,
    pub model: &'q str,
    pub settings: &'q Sidecar,
    pub instructions: &'q str,
    pub content: Vec<Object<'q>>,
    pub tool: Option<Object<'q>>,
}

/// What a helper found.
pub struct Finding {
    pub text: String,
    pub pages: Sources,
}

/// The helper's answer with its sources, or why there is none.
pub async fn ask(request: &Request<'_>, question: Question<'_>) -> Result<Finding, String> {
    let effort = question
        .settings
        .reasoning
        .map_or("low", |effort| effort.as_str());
    let mut body = object! {
        "model": question.model,
        "instructions": question.instructions,
        "input": vec![object! {"type": "message", "role": "user", "content": question.content}],
        "reasoning": object! {"effort": effort},
        "store": false,
    };
    body.set_some("tools", question.tool.map(|tool| vec![tool]));
    let response = send(request, question.source, &body, question.settings.timeout()).await?;
    let texts: Vec<_> = items(&response, "message").map(text_of).collect();
    let mut text = texts.join("\n\n");
    if text.trim().is_empty() {
        return Err("its answer was empty".to_owned());
    }
    if question.source == Source::Search && !has_searched(&response) {
        return Err("the helper's own search failed, or it made none".to_owned());
    }
    if response["status"] == "incomplete" {
        let warning = "A helper's answer was cut off at its output limit.";
        request.warn(WarningKind::Sidecar, "cut helper", warning.to_owned());
        text.insert_str(0, "[This was cut off before its end.]\n");
    }
    let mut pages = Sources::default();
    items(&response, "message").for_each(|message| pages.merge(Sources::cited_in(message)));
    Ok(Finding { text, pages })
}

/// A search that fails is shown twice: as it was made, and as failed.
fn has_searched(response: &Value) -> bool {
    let (failed, made): (Vec<_>, Vec<_>) =
        items(response, "web_search_call").partition(|item| item["status"] == "failed");
    made.len() > failed.len()
}

fn text_of(message: &Value) -> String {
    let parts = message["content"].as_array().into_iter().flatten();
    let text: String = parts.filter_map(|part| part["text"].as_str()).collect();
    // A translated message lists its sources already, and one of OpenAI's does not.
    let list = Sources::cited_in(message).list();
    if text.contains(&list) {
        text
    } else {
        text + &list
    }
}

/// The text of all messages in a response.
pub fn answer_text(response: &Value) -> String {
    let parts = items(response, "message")
        .flat_map(|own| own["content"].as_array())
        .flatten();
    parts.filter_map(|part| part["text"].as_str()).collect()
}
