//! The four wire formats of providers.

mod anthropic;
mod chat;
mod gemini;
pub(crate) mod responses;

use crate::caps::Options;
use crate::conversation::Conversation;
use crate::event::{Event, Finish, Usage};
use crate::failure::Failure;
use crate::tools::ToolMap;
use crate::turn::Turn;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Chat,
    Anthropic,
    Gemini,
    Responses,
}

pub struct Encoded {
    pub body: String,
    /// Headers that this body depends on.
    pub headers: Vec<(&'static str, &'static str)>,
    pub tools: ToolMap,
}

pub type Sink<'s> = dyn FnMut(Event<'_>) + 's;

/// Turns the events of one reply into [`Event`]s.
pub trait Decoder: Send {
    fn event(&mut self, payload: &str, sink: &mut Sink<'_>) -> Result<(), Failure>;
    /// Whether the provider has said its last word.
    fn is_done(&self) -> bool;
    /// Called once the stream is over. Fails unless the reply was whole.
    fn finish(&mut self, sink: &mut Sink<'_>) -> Result<Finish, Failure>;
    fn usage(&self) -> Option<Usage>;
}

impl Dialect {
    pub fn encode<'a>(self, turn: &Turn<'a>, options: &Options<'a>) -> Encoded {
        let plain_keys = matches!(self, Dialect::Anthropic | Dialect::Gemini);
        let (conversation, tools) = Conversation::new(turn, options, plain_keys);
        let mut headers = Vec::new();
        let body = match self {
            Dialect::Chat => chat::request::encode(turn, conversation, options),
            Dialect::Anthropic => anthropic::request::encode(turn, conversation, options, &mut headers),
            Dialect::Gemini => gemini::request::encode(turn, conversation, options),
            Dialect::Responses => responses::request::encode(turn, conversation, options),
        };
        Encoded { body: body.encoded(), headers, tools }
    }

    pub fn decoder(self, model: &str) -> Box<dyn Decoder> {
        match self {
            Dialect::Chat => Box::new(chat::stream::Stream::new(model)),
            Dialect::Anthropic => Box::<anthropic::stream::Stream>::default(),
            Dialect::Gemini => Box::<gemini::stream::Stream>::default(),
            Dialect::Responses => Box::<responses::stream::Stream>::default(),
        }
    }
}
