//! A native reply. Its events pass through as they are, and are read only for usage and outcome.

use super::{Ending, Progress, Writer, with_estimates};
use crate::classify::classify;
use crate::dialect::responses::stream::read_usage;
use crate::emitter::{Emitter, Header};
use crate::event::Usage;
use crate::failure::{Failure, Kind};
use crate::item::Item;
use crate::json::{Json, Object};
use crate::relay::plaintext;
use crate::spawn::Spawn;
use crate::sse;
use crate::turn::Turn;

pub struct Relayed {
    emitter: Emitter,
    /// Another candidate is waiting, so a failure before any content is the caller's to handle.
    can_fall_back: bool,
    restore_names: bool,
    usage: Option<Usage>,
    estimated_input: u64,
    written_bytes: usize,
    called: bool,
}

impl Relayed {
    pub fn new(turn: &Turn<'_>, header: Header, can_fall_back: bool, restore_names: bool) -> Self {
        let (emitter, estimated_input) = (Emitter::new(header), turn.estimated_tokens);
        Self { emitter, can_fall_back, restore_names, usage: None, estimated_input, written_bytes: 0, called: false }
    }

    fn observe(&mut self, event: &Object<'_>, payload: &str, progress: &mut Progress) -> Result<(), Failure> {
        match event.word("type") {
            kind if kind.ends_with(".delta") => {
                self.written_bytes += event.word("delta").len();
                progress.committed = true;
            }
            "response.output_item.done" => {
                if let Item::Call(call) = Item::read(&event.object("item").unwrap_or_default()) {
                    self.called = true;
                    progress.spawns.extend(Spawn::in_call(&call));
                }
                progress.committed = true;
            }
            // Codex ignores a bare error event and loses its message, so this one is always ours to report.
            "error" => return Err(classify(None, None, payload)),
            "" if event.get("error").is_some() => return Err(classify(None, None, payload)),
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                let response = event.object("response").unwrap_or_default();
                self.usage = response.get("usage").and_then(|usage| read_usage(&usage.to_value()));
                let goes_on = self.called || response.get("end_turn").is_some_and(|flag| flag.is("false"));
                progress.ending = Some(match kind {
                    "response.completed" if goes_on => Ending::Working,
                    "response.completed" => Ending::Answered,
                    "response.incomplete" => Ending::OutputLimit,
                    _ => {
                        let failure = classify(None, None, payload);
                        let retried = failure.kind.is_provider_fault() && self.can_fall_back;
                        if !progress.committed && (retried || failure.kind == Kind::StaleState) {
                            return Err(failure);
                        }
                        Ending::Failed(failure)
                    }
                });
                progress.committed = true;
            }
            _ => {}
        }
        Ok(())
    }
}

impl Writer for Relayed {
    fn event(&mut self, payload: &str, progress: &mut Progress) -> Result<(), Failure> {
        if payload == "[DONE]" {
            return Ok(());
        }
        let mut event: Object = serde_json::from_str(payload).map_err(Failure::unreadable)?;
        let restored = self.restore_names && payload.contains(plaintext::NAMESPACE);
        if restored {
            if let Some(item) = event.object("item") {
                event.set("item", plaintext::restore_call(item));
            }
            if let Some(mut response) = event.object("response") {
                let output = response.objects("output").into_iter().map(plaintext::restore_call);
                response.set("output", Json::from(output.collect::<Vec<_>>()));
                event.set("response", response);
            }
        }
        self.observe(&event, payload, progress)?;
        if restored {
            sse::write(&event, &mut self.emitter.out);
        } else {
            self.emitter.out.reserve(payload.len() + 80);
            self.emitter.out.extend(["event: ", event.word("type"), "\ndata: ", payload, "\n\n"]);
        }
        Ok(())
    }

    fn end(&mut self, progress: &mut Progress) -> Result<(), Failure> {
        progress.ending.as_ref().map(drop).ok_or_else(Failure::cut)
    }

    fn usage(&self) -> Usage {
        self.usage.unwrap_or_else(|| with_estimates(None, self.estimated_input, self.written_bytes))
    }

    fn emitter(&mut self) -> &mut Emitter {
        &mut self.emitter
    }
}
