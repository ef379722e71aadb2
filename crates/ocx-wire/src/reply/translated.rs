//! A reply that is decoded and written anew.

use std::collections::HashSet;

use super::{Ending, Progress, Writer, with_estimates};
use crate::dialect::Decoder;
use crate::emitter::{Channel, Emitter, Header};
use crate::event::{Event, Finish, Usage};
use crate::failure::{Failure, Kind};
use crate::ids::mint;
use crate::item::Item;
use crate::json::{Object, Text};
use crate::spawn::Spawn;
use crate::tools::ToolMap;
use crate::turn::Turn;
use crate::{envelope, object};

const MAX_OUTPUT_BYTES: usize = 32 << 20;

/// What the model's output becomes.
#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    Turn,
    /// One compaction item, and only if the summary is whole.
    Summary,
    /// One message that opens with this notice. Calls are dropped.
    Report(String),
}

pub struct Translated {
    decoder: Box<dyn Decoder>,
    output: Output,
    estimated_input: u64,
    /// After tool results a model may have nothing to add; otherwise silence is a fault.
    may_be_empty: bool,
}

struct Output {
    emitter: Emitter,
    tools: ToolMap,
    issuer: String,
    shape: Shape,
    /// Everything from the first call on, in order. Codex runs a call at once, so none goes out before a clean finish.
    held: Vec<Event<'static>>,
    collected: Text<'static>,
    written_bytes: usize,
    spoke: bool,
    called: bool,
}

impl Translated {
    pub fn new(
        turn: &Turn<'_>,
        header: Header,
        decoder: Box<dyn Decoder>,
        tools: ToolMap,
        issuer: &str,
        shape: Shape,
    ) -> Self {
        let (emitter, issuer, collected) = (Emitter::new(header), issuer.to_owned(), Text::default());
        Self {
            decoder,
            output: Output {
                emitter,
                tools,
                issuer,
                shape,
                held: Vec::new(),
                collected,
                written_bytes: 0,
                spoke: false,
                called: false,
            },
            estimated_input: turn.estimated_tokens,
            may_be_empty: matches!(turn.items().next_back(), Some(Item::Output { .. })),
        }
    }
}

impl Output {
    fn accept(&mut self, event: Event<'_>) {
        self.written_bytes += match &event {
            Event::Text(text) | Event::Reasoning(text) => text.escaped().len(),
            Event::Call(call) => call.arguments.len() + call.name.len() + 1,
            Event::State(_) => 0,
        };
        self.spoke = self.spoke || matches!(&event, Event::Text(text) if !text.is_blank());
        self.called |= matches!(event, Event::Call(_));
        match (&self.shape, event) {
            (Shape::Turn, event) if matches!(event, Event::Call(_)) || !self.held.is_empty() => {
                self.held.push(event.into_owned());
            }
            (Shape::Turn, event) => self.write(event),
            (_, Event::Text(text)) => self.collected.push(&text),
            _ => {}
        }
    }

    fn write(&mut self, event: Event<'_>) {
        match event {
            Event::Text(text) => self.emitter.delta(Channel::Message, &text),
            Event::Reasoning(text) => self.emitter.delta(Channel::Reasoning, &text),
            Event::State(state) => self.emitter.state(envelope::seal_state(&self.issuer, &state)),
            Event::Call(_) => {}
        }
    }

    /// Writes the held calls, all or none. True if there were any.
    fn release(&mut self, spawns: &mut Vec<Spawn>) -> Result<bool, Failure> {
        let mut held = std::mem::take(&mut self.held);
        let (mut ids, mut items) = (HashSet::new(), Vec::<Object<'static>>::new());
        for event in &mut held {
            let Event::Call(call) = event else { continue };
            if call.id.is_empty() || !ids.insert(call.id.clone()) {
                call.id = mint("call");
            }
            items.push(self.tools.lift(call)?);
        }
        let any = !items.is_empty();
        let mut items = items.into_iter();
        for event in held {
            let Some(item) = matches!(event, Event::Call(_)).then(|| items.next()).flatten() else {
                self.write(event);
                continue;
            };
            if let Item::Call(call) = Item::read(&item) {
                spawns.extend(Spawn::in_call(&call));
            }
            self.emitter.item(item);
        }
        Ok(any)
    }
}

impl Writer for Translated {
    fn event(&mut self, payload: &str, progress: &mut Progress) -> Result<(), Failure> {
        self.decoder.event(payload, &mut |event| self.output.accept(event))?;
        if self.output.written_bytes > MAX_OUTPUT_BYTES {
            return Err(Failure::new(Kind::Rejected, "the model wrote more than 32 MiB"));
        }
        progress.committed |= !self.output.emitter.out.is_empty();
        if self.decoder.is_done() { self.end(progress) } else { Ok(()) }
    }

    fn end(&mut self, progress: &mut Progress) -> Result<(), Failure> {
        let mut finish = self.decoder.finish(&mut |event| self.output.accept(event))?;
        let (usage, output) = (self.usage(), &mut self.output);
        let mut ending = if finish == Finish::Continue { Ending::Working } else { Ending::Answered };
        match output.shape.clone() {
            Shape::Turn if finish == Finish::OutputLimit => ending = Ending::OutputLimit,
            Shape::Turn if !(output.spoke || output.called || self.may_be_empty) && finish == Finish::Stop => {
                return Err(Failure::new(Kind::Unavailable, "the model's answer was empty"));
            }
            Shape::Turn if output.release(&mut progress.spawns)? => ending = Ending::Working,
            Shape::Turn => {}
            Shape::Summary if output.called => {
                return Err(Failure::new(
                    Kind::Unavailable,
                    "the model called a tool when asked for a summary, so the history was kept as it is",
                ));
            }
            Shape::Summary if finish != Finish::Stop || output.collected.is_blank() => {
                return Err(Failure::new(
                    Kind::Unavailable,
                    "the summary was cut short, so the history was kept as it is",
                ));
            }
            Shape::Summary => {
                let sealed = envelope::seal_summary(output.collected.decode().trim());
                output.emitter.item(object! {"type": "compaction", "id": mint("cmp"), "encrypted_content": sealed});
            }
            Shape::Report(notice) => {
                (finish, ending) = (Finish::Stop, Ending::Answered);
                output.emitter.message(format!("{notice}\n\n{}", output.collected.decode()).trim_end());
            }
        }
        output.emitter.complete(finish, &usage);
        progress.committed = true;
        progress.ending = Some(ending);
        Ok(())
    }

    fn usage(&self) -> Usage {
        with_estimates(self.decoder.usage(), self.estimated_input, self.output.written_bytes)
    }

    fn emitter(&mut self) -> &mut Emitter {
        &mut self.output.emitter
    }
}
