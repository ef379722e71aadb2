//! Server-sent events, read as providers really send them.

use std::borrow::Cow;

use crate::classify::classify;
use crate::failure::{Failure, Kind};
use crate::json::Object;

pub const MAX_EVENT_BYTES: usize = 32 << 20;

/// Splits bytes into the payloads of events, whatever the chunking. Lines that are not SSE at all are kept, since
/// Gemini reports a mid-stream failure as bare JSON and some servers answer 200 with a plain error.
#[derive(Default)]
pub struct Reader {
    line: Vec<u8>,
    data: Vec<u8>,
    stray: Vec<u8>,
    after_cr: bool,
    name: Name,
    substance: usize,
}

/// The names of events that mean the same from every provider.
#[derive(Default, PartialEq)]
enum Name {
    #[default]
    Other,
    Error,
    KeepAlive,
}

impl Reader {
    pub fn feed(
        &mut self,
        mut bytes: &[u8],
        on_event: &mut impl FnMut(&str) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        while !bytes.is_empty() {
            if std::mem::take(&mut self.after_cr) && bytes[0] == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) else {
                self.line.extend_from_slice(bytes);
                break;
            };
            self.after_cr = bytes[end] == b'\r';
            if self.line.is_empty() {
                self.take_line(&bytes[..end], on_event)?;
            } else {
                let mut line = std::mem::take(&mut self.line);
                line.extend_from_slice(&bytes[..end]);
                self.take_line(&line, on_event)?;
            }
            bytes = &bytes[end + 1..];
        }
        if self.line.len() + self.data.len() + self.stray.len() > MAX_EVENT_BYTES {
            return Err(Failure::new(Kind::Unavailable, "the stream held an event of more than 32 MiB"));
        }
        Ok(())
    }

    /// Delivers a last event that no blank line ended.
    pub fn flush(&mut self, on_event: &mut impl FnMut(&str) -> Result<(), Failure>) -> Result<(), Failure> {
        self.after_cr = false;
        self.feed(b"\n\n", on_event)
    }

    /// Changes when more than comments and keep-alives have arrived.
    pub fn progress(&self) -> usize {
        self.substance + self.line.len()
    }

    pub fn stray_text(&self) -> Option<Cow<'_, str>> {
        (!self.stray.is_empty()).then(|| String::from_utf8_lossy(&self.stray))
    }

    fn take_line(
        &mut self,
        line: &[u8],
        on_event: &mut impl FnMut(&str) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let line = line.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(line);
        if let Some(data) = line.strip_prefix(b"data:") {
            self.substance += if self.name == Name::KeepAlive { 0 } else { line.len() };
            // Payloads are JSON, where a space joins lines as well as a line break does.
            self.data.push(b' ');
            self.data.extend_from_slice(data);
        } else if line.is_empty() {
            let result = self.dispatch(on_event);
            self.data.clear();
            result?;
        } else if let Some(name) = line.strip_prefix(b"event:") {
            self.name = match name.trim_ascii() {
                b"error" => Name::Error,
                // OpenAI's `keepalive` is not one: it stands for long hidden reasoning, and Codex itself waits on it.
                b"ping" => Name::KeepAlive,
                _ => Name::Other,
            };
        } else if let Some(error) = line.strip_prefix(b"error:") {
            return Err(classify(None, None, &String::from_utf8_lossy(error)));
        } else if ![&b":"[..], b"id:", b"retry:"].iter().any(|field| line.starts_with(field)) {
            self.substance += line.len();
            self.stray.extend_from_slice(line);
        }
        Ok(())
    }

    fn dispatch(&mut self, on_event: &mut impl FnMut(&str) -> Result<(), Failure>) -> Result<(), Failure> {
        let name = std::mem::take(&mut self.name);
        let payload = simdutf8::basic::from_utf8(self.data.trim_ascii())
            .map_err(|_| Failure::new(Kind::Unavailable, "the stream held an event that is not UTF-8"))?;
        if payload.is_empty() {
            return Ok(());
        }
        // An error written between events is often followed by an ordinary `[DONE]`.
        let is_error = |text: &Cow<'_, str>| Object::parse(text).is_some_and(|stray| stray.get("error").is_some());
        if let Some(error) = self.stray_text().filter(is_error) {
            return Err(classify(None, None, &error));
        }
        self.stray.clear();
        if name == Name::Error { Err(classify(None, None, payload)) } else { on_event(payload) }
    }
}

/// Writes one event. Its payload takes one line, which [`payloads`] relies on.
pub fn write(event: &Object<'_>, out: &mut String) {
    out.reserve(event.size() + 64);
    out.extend(["event: ", event.word("type"), "\ndata: "]);
    event.write(out);
    out.push_str("\n\n");
}

/// The payloads of whole events that ocx itself wrote.
pub fn payloads(events: &str) -> impl Iterator<Item = &str> {
    events.split('\n').filter_map(|line| line.strip_prefix("data: "))
}
