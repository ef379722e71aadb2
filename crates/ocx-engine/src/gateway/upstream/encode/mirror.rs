//! A Messages or Chat round that goes as the client wrote it, to a provider of the same protocol.

use ocx_policy::config::Effort;
use ocx_policy::effort;
use ocx_policy::provider::Provider;
use ocx_wire::caps::{ChoiceSupport, Options};
use ocx_wire::forcing;
use ocx_wire::protocol::RawRequest;
use ocx_wire::relay;
use ocx_wire::reply::{Mirrored, Reply, Translated};

use super::fidelity;
use super::forced_call::ForcedCall;
use super::outbound::{Call, Outbound, Reader};
use crate::gateway::helpers::search;
use crate::gateway::upstream::refusals::Negotiable;
use crate::gateway::upstream::retry::RetryState;
use crate::providers::credentials::relayed;
use crate::providers::payload::Payload;

impl Call<'_> {
    /// The client's own request, unless ocx has to answer calls in it, change its tools,
    /// images or files, or see that the server does not cut it.
    pub(super) fn mirrorable(
        &self,
        provider: &Provider,
        retry: &RetryState,
    ) -> Option<&RawRequest<'_>> {
        let request = self.request;
        let written = request
            .turn
            .written
            .as_ref()
            .filter(|written| provider.dialect().mirrors(written.protocol))?;
        let model = request
            .state
            .snapshot
            .model(provider, &self.candidate.target.model);
        let is_reshaped = retry.translates
            || retry.descriptions.is_some()
            || retry.refusals.refuses_files
            || model.may_cut
            || relay::mirror::needs_translation(request.turn, &model.caps, model.pdfs)
            || request.tool_rules().is_some()
            || request.amends_reply()
            || search::has_function(request, request.turn);
        (!is_reshaped).then_some(written)
    }

    pub(super) fn mirror(
        &self,
        provider: &Provider,
        raw: &RawRequest<'_>,
        retry: &RetryState,
    ) -> Outbound {
        let Call {
            request,
            briefing,
            candidate,
            ..
        } = self;
        let turn = request.turn;
        let model = request
            .state
            .snapshot
            .model(provider, &candidate.target.model);
        // The client's own effort stands, unless the user has set another or a lower one. The
        // client has named the field, so it is lowered even where the model's efforts are unknown.
        let asked = self.asked_effort();
        let cap = self.effort_cap();
        let is_overruled = cap.is_some() || asked != turn.effort.as_deref();
        let capped = || Some(effort::binding(turn.effort.as_deref()?, cap)?.to_owned());
        let overruling = effort::for_routed(asked, cap, &model)
            .or_else(capped)
            .filter(|effort| {
                is_overruled && effort != "none" && Some(effort) != turn.effort.as_ref()
            });
        let thinking_cap = overruling.as_deref().or(cap.map(Effort::as_str));
        let usual = self.options(provider, &model, &model.caps, retry);
        let mut options = Options {
            effort: overruling.as_deref(),
            forbids_calls: briefing.is_last_report() && usual.forbids_calls,
            ..usual
        };
        let support = match model.caps.tool_choice {
            ChoiceSupport::Any if relay::mirror::thinks_by_budget(raw) => {
                ChoiceSupport::WithoutThinking
            }
            support => support,
        };
        let forced = ForcedCall::new(&forcing::written_choice(turn), support, &options, retry);
        forced.apply(&mut options);
        let mut headers = relayed(&request.incoming.headers, provider, &retry.credential);
        headers.extend(self.cache_header(&model.caps));
        let dialect = provider.dialect();
        let reply = if briefing.is_last_report() {
            let writer = Translated::new(
                dialect,
                &options,
                Default::default(),
                briefing.reply_kind.clone(),
            );
            Reply::new(writer.estimating_input(turn.estimated_tokens()))
        } else {
            Reply::new(Mirrored::new(dialect, turn.estimated_tokens()))
        };
        let url = provider.generate_url(&candidate.target.model);
        let body = relay::mirror::encode(turn, raw, &options, thinking_cap);
        let omitted = model.caps.omit_fields.iter().map(String::as_str);
        let mut unsent: Vec<_> = omitted
            .filter(|name| raw.fields.get(name).is_some())
            .collect();
        unsent.extend(forced.loss(turn.effort.as_deref(), dialect));
        let body = Payload::new(&body, &request.incoming.body);
        Outbound {
            reader: Reader::Stream(Box::new(reply)),
            effort: options.effort.map(str::to_owned).or(turn.effort.clone()),
            warning: fidelity::warning(&unsent),
            negotiable: Negotiable {
                output_limit: turn.max_output.and(options.max_output),
                forces_call: forced.is_sent,
                has_files: turn.files().any(|file| file.is_inline()),
            },
            is_mirrored: true,
            ..Outbound::new(url, headers, body, dialect)
        }
    }
}
