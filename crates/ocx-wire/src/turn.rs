//! A parsed Responses request. It borrows the body and is never changed, so every attempt starts from the same one.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::failure::{Failure, Kind};
use crate::item::{Item, Part};
use crate::json::{Json, Key, Object};
use crate::object;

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
}

impl<'a> Turn<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, Failure> {
        let malformed = |cause: &dyn fmt::Display| Failure::new(Kind::Malformed, format!("Invalid request: {cause}."));
        let text = std::str::from_utf8(body).map_err(|error| malformed(&error))?;
        let Body { fields, input } = serde_json::from_str(text).map_err(|error| malformed(&error))?;
        if input.iter().chain([&fields]).flat_map(|object| &object.0).any(|(_, value)| value.too_deep()) {
            return Err(malformed(&"the JSON is nested more than 128 levels deep"));
        }
        if fields.get("tools").is_some_and(|tools| !tools.encoded().starts_with('[')) {
            return Err(malformed(&"`tools` must be a list"));
        }
        let model = fields.string("model").filter(|model| (1..=512).contains(&model.len()));
        let model = model.ok_or_else(|| malformed(&"`model` must be a model's name"))?;
        let input = input.into_iter().map(|raw| Entry { item: Item::read(&raw), raw }).collect();
        Ok(Self { model, fields, input })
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

    pub fn estimated_tokens(&self) -> u64 {
        let declared: usize = ["instructions", "tools"].iter().filter_map(|k| self.fields.get(k)).map(Json::size).sum();
        (declared / BYTES_PER_TOKEN) as u64 + self.input.iter().map(Entry::estimated_tokens).sum::<u64>()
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

struct Body<'a> {
    fields: Object<'a>,
    input: Vec<Object<'a>>,
}

impl<'de> Deserialize<'de> for Body<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields;
        impl<'de> Visitor<'de> for Fields {
            type Value = Body<'de>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a JSON object")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Body<'de>, A::Error> {
                let (mut fields, mut input) = (Object::default(), None);
                while let Some(Key(key)) = map.next_key()? {
                    if key == "input" {
                        input = Some(map.next_value::<Input>()?.0);
                    } else {
                        fields.0.push((key, map.next_value()?));
                    }
                }
                Ok(Body { fields, input: input.ok_or_else(|| de::Error::missing_field("input"))? })
            }
        }
        deserializer.deserialize_map(Fields)
    }
}

struct Input<'a>(Vec<Object<'a>>);

impl<'de> Deserialize<'de> for Input<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items;
        impl<'de> Visitor<'de> for Items {
            type Value = Input<'de>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("`input` as a string or a list of items")
            }
            fn visit_str<E>(self, text: &str) -> Result<Input<'de>, E> {
                Ok(Input(vec![message("user", text.to_owned())]))
            }
            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Input<'de>, A::Error> {
                let mut input = Vec::new();
                while let Some(item) = items.next_element()? {
                    input.push(item);
                    if input.len() > MAX_ITEMS {
                        return Err(de::Error::custom(format_args!("`input` has more than {MAX_ITEMS} items")));
                    }
                }
                Ok(Input(input))
            }
        }
        deserializer.deserialize_any(Items)
    }
}
