//! Values and objects, which are opened only as far as they are needed.

use std::borrow::Cow;

use serde_json::Value;

use super::scan::{ScanResult, Scanner};
use super::text::{Text, needs_escape};

/// A value that is opened only as far as it is needed.
#[derive(Clone, Debug, PartialEq)]
pub enum Json<'a> {
    Text(Text<'a>),
    /// Any other value, as it was encoded.
    Raw(Cow<'a, str>),
    Array(Vec<Json<'a>>),
    Object(Object<'a>),
}

impl<'a> Json<'a> {
    pub const NULL: Json<'static> = Json::Raw(Cow::Borrowed("null"));

    pub(super) fn from_encoded(raw: &'a str) -> Self {
        match raw
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'))
        {
            Some(inside) => Json::Text(Text(inside.into())),
            None => Json::Raw(raw.into()),
        }
    }

    pub(crate) fn read(scanner: &mut Scanner<'a>) -> ScanResult<Self> {
        scanner.value().map(Self::from_encoded)
    }

    fn read_content(scanner: &mut Scanner<'a>) -> ScanResult<Self> {
        let mut parts = Vec::with_capacity(1);
        scanner.items(|scanner| {
            parts.push(match scanner.peek() {
                Some(b'{') => Object::read_with_content(scanner)?.into(),
                _ => Json::read(scanner)?,
            });
            Ok(())
        })?;
        Ok(Json::Array(parts))
    }

    pub fn is_list(&self) -> bool {
        match self {
            Json::Raw(raw) => raw.starts_with('['),
            other => matches!(other, Json::Array(_)),
        }
    }

    pub fn text(&self) -> Option<&Text<'a>> {
        match self {
            Json::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn is(&self, literal: &str) -> bool {
        matches!(self, Json::Raw(raw) if raw == literal)
    }

    /// Opens one level of an object.
    pub fn object(&self) -> Option<Object<'a>> {
        match self {
            Json::Object(object) => Some(object.clone()),
            Json::Raw(Cow::Borrowed(raw)) => Object::parse(raw),
            Json::Raw(Cow::Owned(raw)) => Object::parse(raw).map(Object::into_owned),
            _ => None,
        }
    }

    /// Opens one level of an array.
    pub fn array(&self) -> Option<Vec<Json<'a>>> {
        match self {
            Json::Array(items) => Some(items.clone()),
            Json::Raw(Cow::Borrowed(raw)) => list(raw, Json::read),
            Json::Raw(Cow::Owned(raw)) => {
                list(raw, |scanner| Json::read(scanner).map(Json::into_owned))
            }
            _ => None,
        }
    }

    /// The objects of an array, each opened one level.
    pub fn objects(&self) -> Vec<Object<'a>> {
        if let Json::Array(items) = self {
            return items.iter().filter_map(Json::object).collect();
        }
        if let Json::Raw(Cow::Borrowed(raw)) = self
            && let Some(objects) = list(raw, Object::read)
        {
            return objects;
        }
        self.array()
            .unwrap_or_default()
            .iter()
            .filter_map(Json::object)
            .collect()
    }

    pub fn encoded(&self) -> Cow<'_, str> {
        match self {
            Json::Raw(raw) => Cow::Borrowed(raw),
            _ => {
                let mut out = String::with_capacity(self.size());
                self.write(&mut out);
                Cow::Owned(out)
            }
        }
    }

    pub fn to_value(&self) -> Value {
        serde_json::from_str(&self.encoded()).unwrap_or_default()
    }

    pub fn into_owned(self) -> Json<'static> {
        match self {
            Json::Text(text) => Json::Text(text.into_owned()),
            Json::Raw(raw) => Json::Raw(raw.into_owned().into()),
            Json::Array(items) => Json::Array(items.into_iter().map(Json::into_owned).collect()),
            Json::Object(object) => Json::Object(object.into_owned()),
        }
    }

    /// The encoded length, to within a byte for each container.
    pub fn size(&self) -> usize {
        match self {
            Json::Text(text) => text.0.len() + 2,
            Json::Raw(raw) => raw.len(),
            Json::Array(items) => items.iter().map(|item| item.size() + 1).sum::<usize>() + 2,
            Json::Object(object) => object.size(),
        }
    }

    pub fn write(&self, out: &mut String) {
        self.write_parts(&mut |part| out.push_str(part));
    }

    pub fn write_parts(&self, put: &mut impl FnMut(&str)) {
        match self {
            Json::Text(text) => {
                put("\"");
                put(&text.0);
                put("\"");
            }
            Json::Raw(raw) => put(raw),
            Json::Array(items) => {
                put("[");
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        put(",");
                    }
                    item.write_parts(put);
                }
                put("]");
            }
            Json::Object(object) => object.write_parts(put),
        }
    }
}

fn list<'a, T>(raw: &'a str, read: impl Fn(&mut Scanner<'a>) -> ScanResult<T>) -> Option<Vec<T>> {
    let mut items = Vec::new();
    Scanner::new(raw)
        .items(|scanner| read(scanner).map(|item| items.push(item)))
        .ok()?;
    Some(items)
}

/// Normalises a key's escapes, so that each key has one spelling.
pub(crate) fn key(escaped: &str) -> Cow<'_, str> {
    if needs_escape(escaped) {
        Text::new(&Text(escaped.into()).decode()).0
    } else {
        escaped.into()
    }
}

/// An object in its original key order. Keys are held escaped.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object<'a>(pub Vec<(Cow<'a, str>, Json<'a>)>);

impl<'a> Object<'a> {
    pub fn parse(raw: &'a str) -> Option<Self> {
        Scanner::new(raw).whole(Self::read).ok()
    }

    pub(crate) fn read(scanner: &mut Scanner<'a>) -> ScanResult<Self> {
        let mut fields = Vec::new();
        scanner.fields(|name, scanner| {
            Json::read(scanner).map(|value| fields.push((key(name), value)))
        })?;
        Ok(Self(fields))
    }

    /// Reads an object, and also opens any list under `content`, at each depth. A message has its
    /// long strings there, and they would otherwise be scanned again for each level.
    pub(crate) fn read_with_content(scanner: &mut Scanner<'a>) -> ScanResult<Self> {
        let mut fields = Vec::new();
        scanner.fields(|name, scanner| {
            let value = if name == "content" && scanner.peek() == Some(b'[') {
                Json::read_content(scanner)?
            } else {
                Json::read(scanner)?
            };
            fields.push((key(name), value));
            Ok(())
        })?;
        Ok(Self(fields))
    }

    /// The value under `key`. A null counts as absent.
    pub fn get(&self, key: &str) -> Option<&Json<'a>> {
        self.0
            .iter()
            .find(|(name, _)| name == key)
            .map(|(_, value)| value)
            .filter(|value| !value.is("null"))
    }

    pub fn text(&self, key: &str) -> Option<Text<'a>> {
        self.get(key)?.text().cloned()
    }

    pub fn str(&self, key: &str) -> Option<Cow<'_, str>> {
        Some(self.get(key)?.text()?.decode())
    }

    pub fn string(&self, key: &str) -> Option<String> {
        self.str(key).map(Cow::into_owned)
    }

    /// A short identifier such as `type` or `role`; empty when absent.
    pub fn word(&self, key: &str) -> &str {
        self.get(key).and_then(Json::text).map_or("", Text::escaped)
    }

    pub fn object(&self, key: &str) -> Option<Object<'a>> {
        self.get(key)?.object()
    }

    pub fn objects(&self, key: &str) -> Vec<Object<'a>> {
        self.get(key).map(Json::objects).unwrap_or_default()
    }

    pub fn set(&mut self, key: &'a str, value: impl Into<Json<'a>>) {
        match self.0.iter_mut().find(|(name, _)| name == key) {
            Some((_, slot)) => *slot = value.into(),
            None => self.0.push((key.into(), value.into())),
        }
    }

    pub fn set_some(&mut self, key: &'a str, value: Option<impl Into<Json<'a>>>) {
        if let Some(value) = value {
            self.set(key, value);
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Json<'a>> {
        let index = self.0.iter().position(|(name, _)| name == key)?;
        Some(self.0.remove(index).1)
    }

    pub fn into_owned(self) -> Object<'static> {
        Object(
            self.0
                .into_iter()
                .map(|(key, value)| (key.into_owned().into(), value.into_owned()))
                .collect(),
        )
    }

    pub fn size(&self) -> usize {
        self.0
            .iter()
            .map(|(key, value)| key.len() + 4 + value.size())
            .sum::<usize>()
            + 2
    }

    pub fn encoded(&self) -> String {
        let mut out = String::with_capacity(self.size());
        self.write(&mut out);
        out
    }

    pub fn write(&self, out: &mut String) {
        self.write_parts(&mut |part| out.push_str(part));
    }

    /// Passes the encoded form to `put` part by part. Leaves are passed as slices of their source,
    /// not as copies.
    pub fn write_parts(&self, put: &mut impl FnMut(&str)) {
        put("{");
        for (index, (key, value)) in self.0.iter().enumerate() {
            if index > 0 {
                put(",");
            }
            put("\"");
            put(key);
            put("\":");
            value.write_parts(put);
        }
        put("}");
    }
}

/// Builds an [`Object`] from literal keys.
#[macro_export]
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::json::Object(vec![$((::std::borrow::Cow::Borrowed($key), $crate::json::Json::from($value))),*])
    };
}

macro_rules! json_from {
    ($($source:ty => |$value:ident| $json:expr;)*) => {$(
        impl<'a> From<$source> for Json<'a> {
            fn from($value: $source) -> Self {
                $json
            }
        }
    )*};
}

json_from! {
    &'a str => |plain| Json::Text(plain.into());
    String => |plain| Json::Text(if needs_escape(&plain) { Text::new(&plain) } else { Text(plain.into()) });
    Text<'a> => |text| Json::Text(text);
    Object<'a> => |object| Json::Object(object);
    Vec<Object<'a>> => |objects| Json::Array(objects.into_iter().map(Json::Object).collect());
    bool => |flag| Json::Raw(if flag { "true" } else { "false" }.into());
    u64 => |number| Json::Raw(number.to_string().into());
    &Value => |value| value.as_str().map_or_else(|| Json::Raw(value.to_string().into()), |s| Text::new(s).into());
}
