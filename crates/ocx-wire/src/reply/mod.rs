//! One provider reply on its way to Codex: bytes in, Responses events out.

mod relayed;
mod translated;

pub use relayed::Relayed;
pub use translated::{Shape, Translated};

use crate::classify::classify;
use crate::event::Usage;
use crate::failure::{Failure, Kind};
use crate::spawn::Spawn;
use crate::sse::Reader;

/// No model writes this much; a reply that does would otherwise grow without bound.
const MAX_REPLY_BYTES: usize = 256 << 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    /// The model gave its answer.
    Answered,
    /// The model called tools, so its turn goes on.
    Working,
    OutputLimit,
    Failed(Failure),
}

/// What is known about a reply so far.
#[derive(Default)]
pub struct Progress {
    /// Content has been written, so no other model may take over.
    pub committed: bool,
    /// Set once the terminal event has been written.
    pub ending: Option<Ending>,
    pub spawns: Vec<Spawn>,
}

/// Writes Responses events for a provider's events.
pub trait Writer: Send {
    fn event(&mut self, payload: &str, progress: &mut Progress) -> Result<(), Failure>;
    fn end(&mut self, progress: &mut Progress) -> Result<(), Failure>;
    fn usage(&self) -> Usage;
    fn emitter(&mut self) -> &mut crate::emitter::Emitter;
}

pub struct Reply {
    reader: Reader,
    writer: Box<dyn Writer>,
    /// Bytes fed so far.
    pub received: usize,
    pub progress: Progress,
}

impl Reply {
    pub fn new(writer: impl Writer + 'static) -> Self {
        Self { reader: Reader::default(), writer: Box::new(writer), received: 0, progress: Progress::default() }
    }

    /// An error writes nothing: the caller either tries elsewhere or calls [`Reply::fail`].
    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.received += bytes.len();
        if self.received > MAX_REPLY_BYTES {
            return Err(Failure::new(Kind::Unavailable, "the reply grew past 256 MiB"));
        }
        let Self { reader, writer, progress, .. } = self;
        reader.feed(bytes, &mut |payload| {
            if progress.ending.is_some() { Ok(()) } else { writer.event(payload, progress) }
        })
    }

    /// Stands still while the provider sends only keep-alives.
    pub fn activity(&self) -> usize {
        self.reader.progress()
    }

    /// The provider's stream is over.
    pub fn end(&mut self) -> Result<(), Failure> {
        let Self { reader, writer, progress, .. } = self;
        reader.flush(&mut |payload| match payload {
            _ if progress.ending.is_some() => Ok(()),
            payload if payload != "[DONE]" && crate::json::Object::parse(payload).is_none() => Err(Failure::cut()),
            payload => writer.event(payload, progress),
        })?;
        if progress.ending.is_some() {
            return Ok(());
        }
        // What was not SSE is a whole reply from a server that does not stream, or else an error.
        let stray = reader.stray_text();
        if let Some(text) = stray.as_deref().filter(|text| text.starts_with('{')) {
            writer.event(text, progress)?;
        }
        writer.end(progress).map_err(|failure| stray.map_or(failure, |text| classify(None, None, &text)))
    }

    pub fn fail(&mut self, failure: Failure) {
        self.writer.emitter().fail(&failure);
        self.progress.ending = Some(Ending::Failed(failure));
    }

    /// Ends the reply with a message of ours in place of the rest.
    pub fn conclude(&mut self, message: &str) {
        let usage = self.usage();
        self.writer.emitter().message(message);
        self.writer.emitter().complete(crate::event::Finish::Stop, &usage);
        self.progress.ending = Some(Ending::Answered);
    }

    pub fn usage(&self) -> Usage {
        self.writer.usage()
    }

    /// The whole events written since the last call.
    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.writer.emitter().out)
    }
}

/// Fills in what the provider did not count, so that Codex still compacts in time.
fn with_estimates(reported: Option<Usage>, input: u64, written_bytes: usize) -> Usage {
    let mut usage = reported.unwrap_or_default();
    let output = written_bytes.div_ceil(4) as u64;
    for (figure, estimate) in [(&mut usage.input, input), (&mut usage.output, output)] {
        if *figure == 0 && estimate > 0 {
            *figure = estimate;
            usage.estimated = true;
        }
    }
    usage
}
