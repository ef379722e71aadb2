//! `/v1/messages/count_tokens`: the provider's own count where it has that route, and else an
//! estimate. No model runs and nothing is billed, so this is no round and has no record.

use std::time::Duration;

use http::Method;
use ocx_policy::provider::{Provider, join};
use ocx_policy::route::Resolved;
use ocx_wire::caps::Options;
use ocx_wire::failure::{Failure, Kind};
use ocx_wire::json::Object;
use ocx_wire::relay::mirror;
use ocx_wire::turn::Turn;

use super::boundary::Incoming;
use super::shared::Gateway;
use super::stages;
use crate::base::offload;
use crate::home::State;
use crate::providers::credentials::{Credential, relayed};
use crate::providers::payload::Payload;
use crate::providers::upstream;
use ocx_agent::rules::model_lists;

const TIMEOUT: Duration = Duration::from_secs(20);

impl Gateway {
    /// The count, and whether it is an estimate.
    pub async fn count_tokens(&self, incoming: &Incoming) -> Result<(u64, bool), Failure> {
        let turn = offload(incoming.is_slow(), || {
            ocx_wire::client::parse(incoming.protocol, &incoming.body)
        })?;
        let state = self.home.state();
        let snapshot = &state.snapshot;
        let target = match snapshot.resolve(&turn.model) {
            Some(Resolved::Model(target)) => Some(target),
            Some(Resolved::Combo(_)) => None,
            // Claude Code's turn will run on a stand-in, so an estimate has to do.
            None if incoming.headers.contains_key("x-claude-code-session-id")
                && ocx_policy::stand_in::is_missing_claude(snapshot, &turn.model) =>
            {
                None
            }
            None => Some(snapshot.by_default_provider(&turn.model).ok_or_else(|| {
                Failure::new(
                    Kind::UnknownModel,
                    format!(
                        "ocx knows no model `{}`. `ocx models list` names them.",
                        turn.model
                    ),
                )
            })?),
        };
        let identity = stages::identify(incoming, &turn);
        let session = self.sessions.open(identity.session.as_deref()).0.detached();
        let run = stages::named_run(incoming)
            .map(|id| stages::run_settings(self, incoming, &id))
            .unwrap_or_default();
        let placement = stages::place(
            self,
            state.config(),
            incoming,
            (&identity, &turn),
            &session,
            &run,
        );
        let of_member = incoming
            .principal
            .member
            .as_ref()
            .map(|member| &member.models[..]);
        let lists = model_lists::all(of_member, &placement.projects, None);
        let target =
            target.filter(|target| lists.iter().all(|list| list.allows(snapshot, &target.slug)));
        let has_route = |provider: &Provider| {
            provider.dialect().mirrors(incoming.protocol)
                && provider.cloud().is_none()
                && !provider.config.disabled
        };
        if let Some(target) = target
            && let Some(provider) = snapshot.providers.get(&target.provider)
            && let provider = provider.for_model(&target.model)
            && has_route(provider)
            && let Some(count) = self
                .ask_for_count(&state, provider, &target.model, &turn, incoming)
                .await
        {
            return Ok((count, false));
        }
        Ok((turn.estimated_tokens(), true))
    }

    async fn ask_for_count(
        &self,
        state: &State,
        provider: &Provider,
        model: &str,
        turn: &Turn<'_>,
        incoming: &Incoming,
    ) -> Option<u64> {
        let caps = &provider.quirks(model).caps();
        let raw = turn.written.as_ref()?;
        let body = offload(incoming.is_slow(), || {
            let mut body = mirror::encode(turn, raw, &Options::new(model, "", caps), None);
            body.remove("stream");
            Payload::new(&body, &incoming.body)
        });
        let credential = Credential::for_provider(provider, provider.keys.first(), None)
            .await
            .ok()?;
        let headers = relayed(&incoming.headers, provider, &credential);
        let request = self
            .providers
            .http
            .request(
                state.config(),
                Method::POST,
                join(&provider.generate_url(model), "count_tokens"),
            )
            .ok()?;
        let request = request
            .headers(headers)
            .header("content-type", "application/json")
            .body(body);
        let (_, reply) = upstream::fetch(request, TIMEOUT).await.ok()?;
        Object::parse(&reply)?
            .get("input_tokens")?
            .encoded()
            .parse()
            .ok()
    }
}
