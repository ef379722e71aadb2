//! The routes beside `/responses`: OpenAI's image and search endpoints, and the older form of compaction.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use ocx_policy::provider::join;
use ocx_policy::route::Resolved;
use ocx_wire::failure::{Failure, Kind};
use ocx_wire::item::{Item, Role};
use ocx_wire::json::Object;
use ocx_wire::object;
use ocx_wire::relay::{self, Rules};
use ocx_wire::turn::Turn;

use super::{Collected, Incoming, Rejection};
use crate::credentials::{Caller, forwarded, returned};
use crate::{Engine, upstream};

const MAX_REPLY_BYTES: usize = 128 << 20;
/// How much of the user's latest messages a compacted history keeps beside the summary.
const KEPT_USER_TOKENS: u64 = 20_000;

type Whole = (StatusCode, HeaderMap, Bytes);

impl Engine {
    /// Passes a request to the native backend, under the account that its `model` names or else the caller's login.
    pub async fn relay_side(
        self: &Arc<Self>,
        path: &str,
        client: &HeaderMap,
        mut body: Bytes,
    ) -> Result<Whole, Failure> {
        let state = self.state();
        let urls = &state.snapshot.native_urls;
        let mut fields = std::str::from_utf8(&body).ok().and_then(Object::parse).unwrap_or_default();
        let (base, credential) = match (
            fields.str("model").and_then(|model| state.snapshot.resolve(&model)),
            Caller::from_headers(client),
        ) {
            (Some(Resolved::Model(ocx_policy::route::Target { account: Some(account), model, .. })), _) => {
                fields.set("model", model);
                body = fields.encoded().into();
                (&urls.chatgpt, self.account_credential(&account, None).await?)
            }
            (_, Some(caller)) => (caller.base(urls), caller.credential),
            _ => {
                return Err(Failure::new(
                    Kind::NotFound,
                    format!("/{path} is served by OpenAI alone, and needs `codex login`."),
                ));
            }
        };
        let request =
            self.http.request(state.config(), Method::POST, join(base, path))?.headers(forwarded(client, &credential));
        let sent = request.timeout(Duration::from_secs(state.config().stall_seconds())).body(body).send().await;
        let mut response = sent.map_err(upstream::broken)?;
        let mut reply = upstream::read_up_to(&mut response, MAX_REPLY_BYTES).await?;
        if !response.status().is_success() {
            reply = credential.redact(&String::from_utf8_lossy(&reply)).into();
        }
        let mut headers = returned(response.headers());
        headers.extend(response.headers().get("content-type").map(|kind| (http::header::CONTENT_TYPE, kind.clone())));
        Ok((response.status(), headers, reply))
    }

    /// `/responses/compact`. A routed model takes the ordinary path, with a trigger added.
    pub async fn compact(self: &Arc<Self>, incoming: Incoming) -> Result<Whole, Rejection> {
        let turn = Turn::parse(&incoming.body).map_err(|failure| Rejection::from(&failure))?;
        if matches!(self.state().snapshot.resolve(&turn.model), Some(Resolved::Model(target)) if target.is_native()) {
            let rewritten = relay::rewrite(&turn, &Rules::unchanged(&turn.model));
            let relayed = self.relay_side(
                "responses/compact",
                &incoming.headers,
                rewritten.map_or(incoming.body.clone(), Bytes::from),
            );
            return relayed.await.map_err(|failure| Rejection::from(&failure));
        }
        let history = turn.input.iter().map(|entry| entry.raw.clone());
        let mut request = turn.with_input(history.chain([object! {"type": "compaction_trigger"}]).collect());
        request.remove("stream");
        let triggered = Incoming {
            headers: incoming.headers.clone(),
            body: request.encoded().into(),
            compressed: None,
            local: incoming.local,
        };
        let (headers, mut response) = Collected::whole(self.respond(triggered).await).await?;

        let mut room = KEPT_USER_TOKENS;
        let from_user =
            turn.input.iter().rev().filter(|entry| matches!(entry.item, Item::Message { role: Role::User, .. }));
        let fitting =
            from_user.take_while(|entry| room.checked_sub(entry.estimated_tokens()).map(|left| room = left).is_some());
        let mut output: Vec<_> = fitting.map(|entry| entry.raw.clone().into_owned()).collect();
        output.reverse();
        output.extend(response.objects("output"));
        response.set("output", output);
        response.set("object", "response.compaction");
        Ok((StatusCode::OK, headers, response.encoded().into()))
    }
}
