//! A parsed Responses request. It borrows the body and is never changed, so every attempt starts from the same one.

use std::fmt;

use crate::failure::{Failure, Kind};
use crate::item::{Item, Part};
use crate::json::{self, Json, Object};
use crate::object;
use crate::scan::{Scanned, Scanner};

/// Codex's context windows hold a few thousand items; the limit bounds what a body of tiny items can allocate.
const MAX_ITEMS: usize = 200_000;
const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_IMAGE: usize = 1500;

pub struct Entry<'a> {
    pub raw: Object<'a>,
    pub item: Item<'a>,
}

impl Entry<'_> {
    pub fn estimated_tokens(&self) -> u64 {
        let parts = match &self.item {
            Item::Message { parts, .. } | Item::Output { parts, .. } => parts.as_slice(),
            Item::Reasoning { .. } => return 0,
            _ => &[],
        };
        let images = parts.iter().filter_map(|part| match part {
            Part::Image(url) => Some(url.escaped().len()),
            _ => None,
        });
        let (count, bytes) = images.fold((0, 0), |(count, bytes), size| (count + 1, bytes + size));
        (self.raw.size().saturating_sub(bytes) / BYTES_PER_TOKEN + count * TOKENS_PER_IMAGE) as u64
    }
}

pub struct Turn<'a> {
    pub model: String,
    /// Every top-level field but `input`.
    pub fields: Object<'a>,
    pub input: Vec<Entry<'a>>,
    pub estimated_tokens: u64,
}

impl<'a> Turn<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, Failure> {
        let malformed = |cause: &dyn fmt::Display| Failure::new(Kind::Malformed, format!("Invalid request: {cause}."));
        let mut scanner = Scanner::new(simdutf8::compat::from_utf8(body).map_err(|error| malformed(&error))?);
        let read = scanner.whole(read_body);
        let (fields, input) =
            read.map_err(|problem| malformed(&format!("{problem}, at byte {}", scanner.position())))?;
        let input = input.ok_or_else(|| malformed(&"`input` is missing"))?;
        if fields.get("tools").is_some_and(|tools| !tools.encoded().starts_with('[')) {
            return Err(malformed(&"`tools` must be a list"));
        }
        let model = fields.string("model").filter(|model| (1..=512).contains(&model.len()));
        let model = model.ok_or_else(|| malformed(&"`model` must be a model's name"))?;

        let declared: usize = ["instructions", "tools"].iter().filter_map(|key| fields.get(key)).map(Json::size).sum();
        let estimated_tokens =
            (declared / BYTES_PER_TOKEN) as u64 + input.iter().map(Entry::estimated_tokens).sum::<u64>();
        Ok(Self { model, fields, input, estimated_tokens })
    }

    pub fn items(&self) -> impl DoubleEndedIterator<Item = &Item<'a>> + ExactSizeIterator {
        self.input.iter().map(|entry| &entry.item)
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.fields.get(key).map(|value| value.is("true"))
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.fields.get(key)?.encoded().parse().ok()
    }

    /// The effort in force: a `configuration_update` outranks the stale top-level field.
    pub fn effort(&self) -> Option<String> {
        let updated = self.items().rev().find_map(|item| match item {
            Item::EffortUpdate(effort) => effort.clone(),
            _ => None,
        });
        updated.or_else(|| self.fields.object("reasoning")?.string("effort"))
    }

    /// The `text.format` of a request for structured output.
    pub fn output_format(&self) -> Option<Object<'a>> {
        self.fields.object("text")?.object("format").filter(|format| format.get("schema").is_some())
    }

    pub fn asks_for_compaction(&self) -> bool {
        matches!(self.items().next_back(), Some(Item::CompactionTrigger))
    }

    /// How many items open the thread with instructions. Guidance goes right after them.
    pub fn preamble_len(&self) -> usize {
        self.items().take_while(|item| item.is_preamble()).count()
    }

    /// This request's fields around other items.
    pub fn with_input(&self, input: Vec<Object<'a>>) -> Object<'a> {
        let mut body = self.fields.clone();
        body.set("input", input);
        body
    }
}

pub fn message<'a>(role: &'a str, text: impl Into<Json<'a>>) -> Object<'a> {
    let kind = if role == "assistant" { "output_text" } else { "input_text" };
    object! {"type": "message", "role": role, "content": vec![object! {"type": kind, "text": text.into()}]}
}

/// The top-level fields, and the items of `input`.
fn read_body<'a>(scanner: &mut Scanner<'a>) -> Scanned<(Object<'a>, Option<Vec<Entry<'a>>>)> {
    let (mut fields, mut input) = (Object::default(), None);
    scanner.fields(|name, scanner| {
        match json::key(name) {
            name if name == "input" => input = Some(read_input(scanner)?),
            name => fields.0.push((name, Json::read(scanner)?)),
        }
        Ok(())
    })?;
    Ok((fields, input))
}

fn read_input<'a>(scanner: &mut Scanner<'a>) -> Scanned<Vec<Entry<'a>>> {
    let (entry, mut input) = (|raw| Entry { item: Item::read(&raw), raw }, Vec::new());
    match scanner.peek() {
        Some(b'"') => input.push(entry(message("user", Json::read(scanner)?))),
        Some(b'[') => scanner.items(|scanner| {
            input.push(entry(Object::read(scanner)?));
            if input.len() > MAX_ITEMS { Err("`input` has more than 200,000 items") } else { Ok(()) }
        })?,
        _ => return Err("`input` must be a string or a list of items"),
    }
    Ok(input)
}
