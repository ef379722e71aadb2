//! A round for one of OpenAI's own models, which is relayed with as few changes as can be.

use http::HeaderValue;
use http::header::CONTENT_ENCODING;
use ocx_policy::effort;
use ocx_policy::provider::join;
use ocx_wire::caps::{Caps, Options};
use ocx_wire::dialect::Dialect;
use ocx_wire::relay::{self, Rules};
use ocx_wire::reply::{Relayed, Reply, Translated};
use url::Url;

use super::{Call, Outbound};
use crate::gateway::admit::Request;
use crate::gateway::bearers::Bearer;
use crate::gateway::remedy::Remedies;
use crate::providers::credentials::{Credential, forwarded};
use crate::providers::payload::Payload;

impl Call<'_> {
    pub(super) fn relay(
        &self,
        base: &Url,
        remedies: &Remedies,
        credential: &Credential,
    ) -> Outbound {
        let Call {
            request,
            briefing,
            candidate,
            ..
        } = self;
        let Request { turn, incoming, .. } = request;
        let model = candidate.target.model.as_str();
        let ladder = request.state.snapshot.native_ladder(model);
        let cap = self.effort_cap();
        let pinned = self
            .pinned_effort()
            .and_then(|pin| effort::snap(pin, ladder).or(Some(pin)));
        let allowed = |asked: &str| effort::for_native(pinned.unwrap_or(asked), cap, ladder);
        let effort = self.asked_effort().map(allowed);
        let plaintext_messages = request.config().plaintext_v2_agent_messages;
        let rules = Rules {
            model,
            effort: &allowed,
            default_effort: effort.as_deref().filter(|_| turn.effort.is_none()),
            guidance: briefing.guidance.as_deref(),
            closing: briefing.closing.filter(|_| briefing.is_last_report()),
            forbids_calls: briefing.is_last_report() || remedies.forbids_calls(),
            state_from: remedies.state_from,
            takes_limits: matches!(self.bearer, Bearer::Caller(caller) if !caller.chatgpt),
            plaintext_messages,
            stream: true,
        };
        let mut headers = forwarded(&incoming.headers, credential);
        if turn.model != model {
            headers.remove("x-codex-routing-hint");
        }
        let body = match (relay::rewrite(turn, &rules), &incoming.compressed) {
            (Some(rewritten), _) => Payload::new(&rewritten, &incoming.body),
            (None, Some(compressed)) => {
                headers.insert(CONTENT_ENCODING, HeaderValue::from_static("zstd"));
                compressed.clone().into()
            }
            (None, None) => incoming.body.clone().into(),
        };
        let dialect = Dialect::Responses;
        let reply = if briefing.is_last_report() {
            let writer = Translated::new(
                dialect,
                &Options::new(model, "", &Caps::PORTABLE),
                Default::default(),
                briefing.shape.clone(),
            );
            Reply::new(writer.estimating_input(turn.estimated_tokens()))
        } else {
            Reply::new(Relayed::new(turn, !self.alone, plaintext_messages))
        };
        Outbound {
            url: join(base, "responses"),
            headers,
            body,
            dialect,
            reply,
            effort,
            size: None,
            relayed: !briefing.is_last_report(),
            offers_search: false,
            mirrored: false,
            warning: None,
        }
    }
}
