//! A reply that is decoded and written anew.

use super::output::{Output, ReplyKind};
use super::writer::{Downstream, Ending, FollowUp, Meter, Writer};
use crate::caps::Options;
use crate::dialect::{Decoder, Dialect};
use crate::event::Finish;
use crate::failure::{Failure, Kind};
use crate::ids::mint;
use crate::item::{Item, Role};
use crate::size::PromptSize;
use crate::tools::ToolMap;
use crate::turn::Turn;
use crate::{envelope, object};

/// What a reply with no message and no call means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Silence {
    Fault,
    /// After a tool result it would end the task unfinished, so the model is told to go on.
    Nudge,
    /// The model spoke along with its last call, and may have nothing to add.
    AllowedUnlessItThought,
}

impl Silence {
    pub fn after(turn: &Turn<'_>) -> Self {
        let is_result =
            |item: &Item<'_>| matches!(item, Item::Output { .. } | Item::ToolSearchOutput { .. });
        let mut since_last_step = turn
            .items()
            .rev()
            .take_while(|item| !item.is_model_output());
        let has_new_prompt = matches!(
            turn.items().next_back(),
            Some(Item::Message {
                role: Role::User,
                ..
            })
        );
        if has_new_prompt || !since_last_step.any(is_result) {
            return Silence::Fault;
        }
        let mut last_step = turn
            .items()
            .rev()
            .skip_while(|item| !item.is_model_output())
            .take_while(|item| item.is_model_output());
        if last_step.any(|item| matches!(item, Item::Message { .. })) {
            Silence::AllowedUnlessItThought
        } else {
            Silence::Nudge
        }
    }
}

/// The writer for a provider that speaks another dialect than the client.
pub struct Translated {
    dialect: Dialect,
    decoder: Box<dyn Decoder>,
    output: Output,
    silence: Silence,
    may_resume: bool,
    estimated_input: u64,
    /// The prompt's size, where the server counts every token that it read and may have cut some.
    cuttable: Option<PromptSize>,
    /// The bytes that earlier streams of a paused reply were billed for.
    billed_bytes: usize,
    /// The request did not forbid calls, so as to keep the prompt cache.
    may_call: bool,
}

impl Translated {
    pub fn new(dialect: Dialect, options: &Options<'_>, tools: ToolMap, shape: ReplyKind) -> Self {
        Self {
            dialect,
            decoder: dialect.decoder(options.model),
            output: Output::new(dialect, tools, options.issuer, shape),
            silence: Silence::Fault,
            may_resume: dialect == Dialect::Anthropic
                && options.search == crate::search::Offered::Hosted,
            estimated_input: 0,
            cuttable: None,
            billed_bytes: 0,
            may_call: !options.forbids_calls,
        }
    }

    pub fn taking_silence_as(self, silence: Silence) -> Self {
        Self { silence, ..self }
    }

    pub fn structured(mut self, is_structured: bool) -> Self {
        self.output.is_structured = is_structured;
        self
    }

    /// `tokens` stands in for a count that the provider does not give.
    pub fn estimating_input(self, tokens: u64) -> Self {
        Self {
            estimated_input: tokens,
            ..self
        }
    }

    /// Has the reply fail if the server's count shows that it read only a part of this prompt.
    pub fn refusing_cut_of(self, cuttable: Option<PromptSize>) -> Self {
        Self { cuttable, ..self }
    }

    fn end_turn(&mut self, finish: Finish, downstream: &mut Downstream) -> Result<Ending, Failure> {
        let content = &mut self.output.content;
        if finish == Finish::OutputLimit {
            return Ok(Ending::OutputLimit);
        }
        if content.has_calls() {
            content.release_calls(downstream)?;
            return Ok(if downstream.intercepted.is_empty() {
                Ending::Working
            } else {
                Ending::Unfinished(FollowUp::Intercepted)
            });
        }
        if self.decoder.announced_calls() {
            return Err(Failure::new(
                Kind::Unavailable,
                "the reply announced a tool call and held none",
            ));
        }
        match self.silence {
            _ if finish == Finish::Continue && self.may_resume => {
                Ok(Ending::Unfinished(FollowUp::Resumption))
            }
            _ if finish == Finish::Continue => Ok(Ending::Working),
            _ if content.spoke => Ok(Ending::Answered),
            Silence::Fault if content.thought => Err(Failure::new(
                Kind::Unavailable,
                "the model's answer was empty: it held only reasoning",
            )),
            Silence::Fault => Err(Failure::new(
                Kind::Unavailable,
                "the model's answer was empty",
            )),
            Silence::AllowedUnlessItThought if !content.thought => Ok(Ending::Answered),
            Silence::Nudge | Silence::AllowedUnlessItThought => {
                downstream.emitter.state(envelope::NUDGE_MARK.to_owned());
                Ok(Ending::Unfinished(FollowUp::Nudge))
            }
        }
    }

    fn whole_summary(&self, finish: Finish) -> Result<String, Failure> {
        let content = &self.output.content;
        if content.has_calls() {
            return Err(Failure::new(
                Kind::Unusable,
                "the model called a tool when asked for a summary, so the history was kept as it \
                 is",
            ));
        }
        if finish != Finish::Stop || content.collected.is_blank() {
            return Err(Failure::new(
                Kind::Unavailable,
                "the summary was cut short, so the history was kept as it is",
            ));
        }
        Ok(content.collected.decode().trim().to_owned())
    }
}

impl Writer for Translated {
    fn event(
        &mut self,
        payload: &str,
        downstream: &mut Downstream,
    ) -> Result<Option<Ending>, Failure> {
        let inline = |thought: &str| self.dialect.inline_reasoning(thought);
        let decoded = self.decoder.event(payload, &mut |event| {
            self.output.accept(event, &inline, downstream)
        });
        downstream.committed |= downstream.emitter.has_events();
        decoded?;
        Meter::check_size(self.output.written_bytes)?;
        self.decoder
            .is_done()
            .then(|| self.end(downstream))
            .transpose()
    }

    fn end(&mut self, downstream: &mut Downstream) -> Result<Ending, Failure> {
        if let Some(token) = self.decoder.take_continuation() {
            self.billed_bytes = self.output.written_bytes;
            return Ok(Ending::Unfinished(FollowUp::Continuation(token)));
        }
        let inline = |thought: &str| self.dialect.inline_reasoning(thought);
        let mut finish = self
            .decoder
            .finish(&mut |event| self.output.accept(event, &inline, downstream))?;
        self.output.flush(&inline, downstream);
        if let (Some(size), Some(usage)) = (self.cuttable, self.decoder.usage())
            && size.seems_cut_to(usage.input)
        {
            let message = format!("the server cut the prompt to {} tokens", usage.input);
            return Err(Failure::new(Kind::Overflow, message));
        }

        let mut ending = Ending::Answered;
        match self.output.content.kind.clone() {
            ReplyKind::Turn => {
                ending = self.end_turn(finish, downstream)?;
                self.output.content.end_message(downstream);
                if ending == Ending::Answered && downstream.holds_answer {
                    ending = Ending::Unfinished(FollowUp::Answer);
                }
            }
            ReplyKind::Summary => {
                let sealed = envelope::seal_summary(&self.whole_summary(finish)?);
                downstream.emitter.item(
                    object! {"type": "compaction", "id": mint("cmp"), "encrypted_content": sealed},
                );
            }
            ReplyKind::SummaryMessage => downstream.emitter.message(&self.whole_summary(finish)?),
            ReplyKind::Report(_) if self.may_call && self.output.content.has_calls() => {
                return Err(Failure::new(
                    Kind::Unusable,
                    "the model called a tool when it was asked for its report",
                ));
            }
            ReplyKind::Report(notice) => {
                finish = Finish::Stop;
                let report = self.output.content.collected.decode();
                downstream
                    .emitter
                    .message(format!("{notice}\n\n{report}").trim_end());
            }
        }
        if !matches!(ending, Ending::Unfinished(_)) {
            downstream.emitter.stop_sequence = self.decoder.stop_sequence().map(str::to_owned);
            downstream
                .emitter
                .complete(finish, &self.meter().usage(true));
        }
        downstream.committed = true;
        Ok(ending)
    }

    fn meter(&self) -> Meter {
        Meter {
            reported: self.decoder.usage(),
            estimated_input: self.estimated_input,
            written_bytes: self.output.written_bytes - self.billed_bytes,
        }
    }

    fn kept_bytes(&self) -> usize {
        self.output.written_bytes + self.decoder.held_bytes()
    }

    fn may_need_follow_up(&self) -> bool {
        let content = &self.output.content;
        let may_stay_silent =
            self.silence != Silence::Fault && !content.has_calls() && !content.spoke;
        may_stay_silent || self.may_resume || self.decoder.may_pause()
    }
}
