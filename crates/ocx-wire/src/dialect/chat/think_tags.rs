//! Separates a leading `<think>…</think>` from the answer, however the tags are split over deltas.

use crate::json::Text;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

#[derive(Default)]
pub enum ThinkTags {
    #[default]
    Start,
    /// What has come so far could still be the opening tag.
    Opening(String),
    /// What is held could still be the closing tag.
    Inside(String),
    /// White space between the closing tag and the answer is dropped.
    Closed,
    Answer,
}

/// The reasoning and the answer in one delta.
pub type Split<'a> = (Text<'a>, Text<'a>);

impl ThinkTags {
    pub fn feed<'a>(&mut self, delta: Text<'a>) -> Split<'a> {
        let none = Text::default;
        match std::mem::replace(self, ThinkTags::Answer) {
            ThinkTags::Answer => (none(), delta),
            ThinkTags::Start => self.open(delta.decode().into_owned()),
            ThinkTags::Opening(held) => self.open(held + &delta.decode()),
            ThinkTags::Inside(held) => self.think(&(held + &delta.decode())),
            ThinkTags::Closed => (none(), self.close(&delta.decode())),
        }
    }

    pub fn flush(&mut self) -> Split<'static> {
        match std::mem::replace(self, ThinkTags::Answer) {
            ThinkTags::Opening(held) if !held.trim().is_empty() => (Text::default(), Text::new(&held)),
            ThinkTags::Inside(held) => (Text::new(&held), Text::default()),
            _ => Split::default(),
        }
    }

    fn open(&mut self, seen: String) -> Split<'static> {
        if let Some(rest) = seen.trim_start().strip_prefix(OPEN) {
            return self.think(rest);
        }
        if seen.len() > 256 || !OPEN.starts_with(seen.trim_start()) {
            return (Text::default(), Text::new(&seen));
        }
        *self = ThinkTags::Opening(seen);
        Split::default()
    }

    fn think(&mut self, seen: &str) -> Split<'static> {
        if let Some((thought, rest)) = seen.split_once(CLOSE) {
            return (Text::new(thought), self.close(rest));
        }
        let held = seen.rfind('<').filter(|start| CLOSE.starts_with(&seen[*start..])).unwrap_or(seen.len());
        *self = ThinkTags::Inside(seen[held..].to_owned());
        (Text::new(&seen[..held]), Text::default())
    }

    fn close(&mut self, rest: &str) -> Text<'static> {
        *self = if rest.trim_start().is_empty() { ThinkTags::Closed } else { ThinkTags::Answer };
        Text::new(rest.trim_start())
    }
}
