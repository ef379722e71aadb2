//! Encodes one round from the untouched turn: translated for a routed model, relayed for a native
//! one.

use http::header::{ACCEPT, CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue};
use ocx_policy::config::{Effort, Retention, ToolProfile};
use ocx_policy::effort;
use ocx_policy::model::Model;
use ocx_policy::plan::Candidate;
use ocx_policy::provider::{Provider, join};
use ocx_wire::caps::{CacheRetention, Caps, Options, Toolset};
use ocx_wire::client::responses;
use ocx_wire::dialect::Dialect;
use ocx_wire::envelope::NUDGE;
use ocx_wire::failure::{Failure, Kind};
use ocx_wire::protocol::Written;
use ocx_wire::relay::{self, Rules};
use ocx_wire::reply::{Mirrored, Relayed, Reply, Sequel, Shape, Silence, Translated};
use ocx_wire::search::Offered;
use ocx_wire::size::PromptSize;
use ocx_wire::turn::Turn;
use url::Url;

use super::admit::Request;
use super::bearers::Bearer;
use super::brief::Briefing;
use super::fidelity;
use super::remedy::Remedies;
use crate::base::offload;
use crate::providers::credentials::{Credential, forwarded, with_betas};
use crate::providers::payload::Payload;

/// Schemas take far longer for each byte than a history does.
const SLOW_SCHEMA_BYTES: usize = 64 << 10;

/// A call to a provider, and the reader for its reply.
pub struct Outbound {
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Payload,
    pub dialect: Dialect,
    pub reply: Reply,
    pub effort: Option<String>,
    /// None for a relayed request.
    pub size: Option<PromptSize>,
    /// The provider's events pass through as they are.
    pub relayed: bool,
    pub offers_search: bool,
    /// It is the client's own Messages or Chat request.
    pub mirrored: bool,
    /// What of the request is not in it.
    pub warning: Option<String>,
}

/// Everything that decides what one round sends.
pub struct Call<'a> {
    pub request: &'a Request<'a>,
    pub briefing: &'a Briefing,
    pub candidate: &'a Candidate,
    pub bearer: &'a Bearer<'a>,
    /// Nothing comes after this candidate and credential, so a native reply need not be held back.
    pub alone: bool,
}

impl Call<'_> {
    pub fn encode(
        &self,
        remedies: &Remedies,
        credential: &Credential,
    ) -> Result<Outbound, Failure> {
        if remedies.written.is_empty() && remedies.descriptions.is_none() {
            return self.encode_turn(remedies, credential);
        }
        let mut turn = responses::extended(self.request.turn, &remedies.written);
        turn.replace_images(remedies.descriptions.as_deref().unwrap_or_default());
        let request = Request {
            turn: &turn,
            ..self.request.clone()
        };
        Call {
            request: &request,
            ..*self
        }
        .encode_turn(remedies, credential)
    }

    fn encode_turn(
        &self,
        remedies: &Remedies,
        credential: &Credential,
    ) -> Result<Outbound, Failure> {
        let urls = &self.request.state.snapshot.native_urls;
        let mirrored = match self.bearer {
            Bearer::Key(provider, _) => self.mirrorable(provider, remedies),
            _ => None,
        };
        if mirrored.is_none() {
            fidelity::check_protocol(self.request.turn)?;
        }
        let mut outbound = offload(self.is_slow(), || match self.bearer {
            Bearer::Key(provider, _) if let Some(written) = mirrored => {
                Ok(self.mirror(provider, written, remedies, credential))
            }
            Bearer::Key(provider, _) => self.translate(provider, remedies, credential),
            Bearer::Caller(caller) => Ok(self.relay(caller.base(urls), remedies, credential)),
            Bearer::Account(_) => Ok(self.relay(&urls.chatgpt, remedies, credential)),
        })?;
        outbound
            .headers
            .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        outbound
            .headers
            .insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        Ok(outbound)
    }

    fn is_slow(&self) -> bool {
        let turn = self.request.turn;
        let schemas = || {
            turn.tools
                .iter()
                .filter_map(|tool| tool.parameters.as_ref())
        };
        let has_slow_schemas = || {
            schemas().map(|schema| schema.size()).sum::<usize>() > SLOW_SCHEMA_BYTES
                || schemas().any(|schema| schema.encoded().contains("$ref"))
        };
        let is_translated = matches!(self.bearer, Bearer::Key(..));
        self.request.incoming.is_slow()
            || is_translated && (turn.has_images() || has_slow_schemas())
    }

    fn asked_effort(&self) -> Option<&str> {
        let own = self.request.turn.effort.as_deref();
        self.pinned_effort()
            .or(own)
            .or(self.candidate.default_effort.map(Effort::as_str))
    }

    fn pinned_effort(&self) -> Option<&'static str> {
        self.request
            .config()
            .pinned_effort(&self.request.turn.model, &self.candidate.target)
    }

    fn effort_cap(&self) -> Option<Effort> {
        self.request
            .config()
            .effort_cap_for(self.request.identity.is_child())
    }

    fn translate(
        &self,
        provider: &Provider,
        remedies: &Remedies,
        credential: &Credential,
    ) -> Result<Outbound, Failure> {
        let Call {
            request,
            briefing,
            candidate,
            ..
        } = self;
        let mut model = request
            .state
            .snapshot
            .model(provider, &candidate.target.model);
        model.searches &= remedies.search_refusal.is_none();
        if !model.tools && !request.turn.tools.is_empty() {
            return Err(Failure::new(
                Kind::Rejected,
                "this model cannot call tools, and Codex needs one that can",
            ));
        }
        let restored = self.with_threads_tools();
        let turn = restored.as_ref().unwrap_or(request.turn);
        let effort = effort::for_routed(self.asked_effort(), self.effort_cap(), &model);
        let refuses_optional = request
            .gateway
            .providers
            .health
            .refuses_optional_fields(&candidate.target.slug);
        let caps = if refuses_optional {
            model.caps.without_optional_fields()
        } else {
            model.caps
        };
        let options = Options {
            effort: effort.as_deref(),
            search: super::search::offered(request, turn, &model, provider.dialect()),
            resumes: remedies.sequel == Some(Sequel::Resumption),
            ..self.options(provider, &model, &caps, remedies)
        };

        let dialect = provider.dialect();
        fidelity::check_routed(request, options.search)?;
        let encoded = dialect.encode(turn, &options);
        self.check_tools(&encoded, &caps)?;
        let mut headers = credential.headers.clone();
        for (name, value) in encoded.headers {
            if let Ok(value) = value.try_into() {
                headers.append(name, value);
            }
        }
        let silence = if remedies.sequel == Some(Sequel::Nudge) {
            Silence::Fault
        } else {
            Silence::after(turn)
        };
        let offers_search = options.search == Offered::Hosted;
        let writer = Translated::new(dialect, &options, encoded.tools, briefing.shape.clone())
            .taking_silence_as(silence)
            .structured(turn.output_format.is_some())
            .estimating_input(encoded.size.total_tokens());
        Ok(Outbound {
            url: provider.generate_url(&candidate.target.model),
            headers,
            body: Payload::new(&encoded.body, &request.incoming.body),
            dialect,
            reply: Reply::new(writer),
            effort: effort.clone(),
            size: Some(encoded.size),
            relayed: false,
            offers_search,
            mirrored: false,
            warning: fidelity::left_out(request, &encoded.unsent, dialect, &caps),
        })
    }

    /// The client's own request, unless ocx has to answer calls in it or change its tools or images.
    fn mirrorable(&self, provider: &Provider, remedies: &Remedies) -> Option<&Written<'_>> {
        let request = self.request;
        let written = request
            .turn
            .written
            .as_ref()
            .filter(|written| provider.dialect().mirrors(written.protocol))?;
        let is_reshaped = remedies.translates
            || remedies.descriptions.is_some()
            || request.tool_rules().is_some()
            || super::search::has_function(request, request.turn);
        (!is_reshaped).then_some(written)
    }

    fn mirror(
        &self,
        provider: &Provider,
        written: &Written<'_>,
        remedies: &Remedies,
        credential: &Credential,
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
        let is_overruled =
            self.effort_cap().is_some() || self.asked_effort() != turn.effort.as_deref();
        let overruling =
            effort::for_routed(self.asked_effort(), self.effort_cap(), &model).filter(|effort| {
                is_overruled && effort != "none" && Some(effort) != turn.effort.as_ref()
            });
        let options = Options {
            effort: overruling.as_deref(),
            forbids_calls: briefing.is_last_report(),
            ..self.options(provider, &model, &model.caps, remedies)
        };
        let headers = with_betas(&request.incoming.headers, credential);
        let dialect = provider.dialect();
        let reply = if briefing.is_last_report() {
            let writer = Translated::new(
                dialect,
                &options,
                Default::default(),
                briefing.shape.clone(),
            );
            Reply::new(writer.estimating_input(turn.estimated_tokens()))
        } else {
            Reply::new(Mirrored::new(dialect, turn.estimated_tokens()))
        };
        Outbound {
            url: provider.generate_url(&candidate.target.model),
            headers,
            body: Payload::new(
                &relay::mirror::encode(turn, written, &options),
                &request.incoming.body,
            ),
            dialect,
            reply,
            effort: overruling.or(turn.effort.clone()),
            size: None,
            relayed: false,
            offers_search: false,
            mirrored: true,
            warning: None,
        }
    }

    /// No tool is left out without a word.
    fn check_tools(
        &self,
        encoded: &ocx_wire::dialect::Encoded<'_>,
        caps: &Caps,
    ) -> Result<(), Failure> {
        let Some(limit) = caps.max_tools else {
            return Ok(());
        };
        if encoded.tool_count > limit {
            return Err(Failure::new(
                Kind::Rejected,
                format!(
                    "it takes {limit} tools, and this request has {}. Run `ocx config set \
                     toolSearch true` and start a new Codex session, so that tools load when they \
                     are needed; or switch some MCP servers off",
                    encoded.tool_count
                ),
            ));
        }
        if let Some(thread) = self
            .request
            .agent()
            .filter(|_| !encoded.unloaded.is_empty())
        {
            self.request.gateway.warn(
                thread,
                crate::ledger::WarningKind::Unenforced,
                "tool limit",
                || {
                    format!(
                        "Its provider takes {limit} tools, so those that it found first were \
                         unloaded. It was told, and can find them again."
                    )
                },
            );
        }
        Ok(())
    }

    /// Codex asks for a summary without its tools. They lead the prompt, so leaving them out would
    /// void the cache.
    fn with_threads_tools(&self) -> Option<Turn<'_>> {
        let Request {
            turn,
            thread,
            identity,
            ..
        } = self.request;
        let toolbox = thread
            .toolbox
            .as_ref()
            .filter(|_| identity.compaction && turn.tools.is_empty())?;
        let mut restored = responses::with_tools((*turn).clone(), &toolbox.declared);
        if let Some(rules) = self.request.tool_rules() {
            responses::retain_tools(&mut restored, &|namespace, name| {
                rules.permits(namespace, name)
            });
        }
        Some(Turn {
            parallel_calls: toolbox.parallel_calls,
            ..restored
        })
    }

    fn options<'o>(
        &'o self,
        provider: &'o Provider,
        model: &Model,
        caps: &'o Caps,
        remedies: &'o Remedies,
    ) -> Options<'o> {
        let Call {
            request,
            briefing,
            candidate,
            ..
        } = self;
        let delegation =
            request.state.snapshot.known.delegates || request.config().sets_up_delegation();
        // Claude takes any output limit, and a change of its `tool_choice` voids the cache.
        let is_claude = model.needs_cache_marks || provider.dialect() == Dialect::Anthropic;
        let fits_limit_itself = model.needs_cache_marks && provider.dialect() == Dialect::Anthropic;
        Options {
            thinking: model.thinking,
            max_output: model
                .output_limit
                .into_iter()
                .chain(request.turn.max_output)
                .min(),
            window: (!fits_limit_itself).then_some(model.context_window),
            toolset: match model.tool_profile {
                ToolProfile::Full => Toolset::Full,
                ToolProfile::Lean => Toolset::Lean { delegation },
            },
            images: model.images,
            refused_sampling: &remedies.refused_sampling,
            image_cache: Some(&request.gateway.images),
            needs_cache_marks: model.needs_cache_marks,
            cache: match request.config().cache_retention {
                Some(Retention::None) => CacheRetention::None,
                Some(Retention::Long) => CacheRetention::Long,
                Some(Retention::Short) | None => CacheRetention::Short,
            },
            guidance: briefing.guidance.as_deref(),
            closing: if remedies.sequel == Some(Sequel::Nudge) {
                Some(NUDGE)
            } else {
                briefing.closing
            },
            forbids_calls: match briefing.shape {
                Shape::Turn => remedies.forbids_calls(),
                Shape::Summary | Shape::SummaryMessage => !is_claude || remedies.resampled,
                Shape::Report(_) => true,
            },
            continuation: match &remedies.sequel {
                Some(Sequel::Continuation(token)) => Some(token),
                _ => None,
            },
            // Signatures are bound to the history before them, so a trimmed one keeps none.
            state_from: if remedies.trim_before > 0 {
                request.turn.input.len()
            } else {
                remedies.state_from
            },
            trim_before: remedies.trim_before,
            reads_ciphertext: provider.reads_ciphertext(),
            recovered: &briefing.recovered,
            ..Options::new(&candidate.target.model, &provider.issuer, caps)
        }
    }

    fn relay(&self, base: &Url, remedies: &Remedies, credential: &Credential) -> Outbound {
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
