//! What ocx stores in Codex's history, inside `encrypted_content`. The prefix is the format's
//! version.
//!
//! `ocx1:state:ISSUER:JSON` holds a provider's signatures or reasoning; `ocx1:summary:TEXT` a
//! compaction summary. opencodex wrote its summaries as `ocx1:BASE64`.

use serde_json::Value;

use crate::json::{Object, Text, has_too_many_values};

const OURS: &str = "ocx1:";
const OPENCODEX_STATE: &str = "ocxr1:";
const STATE: &str = "ocx1:state:";
const SUMMARY: &str = "ocx1:summary:";
/// Marks OpenAI's own encrypted reasoning, for a client that might hand it to another provider.
const NATIVE: &str = "ocx1:state:native:";
/// The signature of reasoning that needs nothing back.
pub(crate) const NO_STATE: &str = "ocx1:state:none:{}";
const TEXT_AFTER: &str = "ocx_text_after";
const DESCRIBER: &str = "image";
/// Hides a call that ocx answered itself, or that call's result. Codex would run a call that it
/// could see.
const ITEM: &str = "ocx1:state:item:";

/// Marks where a model that replied with nothing was told [`NUDGE`], so that later requests repeat
/// it there.
pub(crate) const NUDGE_MARK: &str = "ocx1:state:nudge:{}";

pub const NUDGE: &str = "Your last reply held no message and no tool call. Go on: make the next \
                         call, or give your answer.";

pub(crate) fn is_nudge(opaque: &Text<'_>) -> bool {
    opaque.escaped() == NUDGE_MARK
}

/// Whether ocx or opencodex wrote this state, as opposed to a provider.
pub fn is_ours(opaque: &Text<'_>) -> bool {
    [OURS, OPENCODEX_STATE]
        .iter()
        .any(|prefix| opaque.escaped().starts_with(prefix))
}

/// A state as Messages and Chat clients are given it.
pub(crate) fn export(opaque: Text<'_>) -> Text<'_> {
    if is_ours(&opaque) {
        opaque
    } else {
        Text::join([NATIVE.into(), opaque], "")
    }
}

/// The inverse of [`export`]. None for a signature that a provider gave to the client itself.
pub(crate) fn import(signature: Text<'_>) -> Option<Text<'_>> {
    if signature.escaped().starts_with(NATIVE) {
        return Some(Text::new(&signature.decode()[NATIVE.len()..]));
    }
    (is_ours(&signature) && signature.escaped() != NO_STATE).then_some(signature)
}

pub fn seal_state(issuer: &str, state: &Value) -> String {
    format!("{STATE}{issuer}:{state}")
}

/// The state, if `issuer` issued it.
pub fn open_state(opaque: &Text<'_>, issuer: &str) -> Option<Value> {
    opaque
        .escaped()
        .strip_prefix(STATE)?
        .strip_prefix(issuer)?
        .strip_prefix(':')?;
    let decoded = opaque.decode();
    let state = decoded.get(STATE.len() + issuer.len() + 1..)?;
    if has_too_many_values(state) {
        return None;
    }
    serde_json::from_str(state).ok()
}

/// Records in a state that this many bytes of the message before it were written after it.
pub(crate) fn note_text_after(state: &mut Value, bytes: usize) {
    if let (Value::Object(fields), 1..) = (state, bytes) {
        fields.insert(TEXT_AFTER.to_owned(), bytes.into());
    }
}

/// Takes out what [`note_text_after`] recorded.
pub(crate) fn take_text_after(state: &mut Value) -> Option<usize> {
    let bytes = state.as_object_mut()?.remove(TEXT_AFTER)?;
    bytes.as_u64()?.try_into().ok()
}

pub(crate) fn seal_item(item: &Object<'_>) -> String {
    format!("{ITEM}{}", item.encoded())
}

pub fn open_item(opaque: &Text<'_>) -> Option<Object<'static>> {
    opaque.escaped().strip_prefix(ITEM)?;
    let decoded = opaque.decode();
    Object::parse(
        decoded
            .get(ITEM.len()..)
            .filter(|item| !has_too_many_values(item))?,
    )
    .map(Object::into_owned)
}

/// An item that keeps an image's description in the thread.
pub fn description_item(image: &str, description: &str) -> Object<'static> {
    let opaque = seal_state(DESCRIBER, &serde_json::json!([image, description]));
    crate::object! {"type": "reasoning", "id": crate::mint("rs"), "summary": crate::json::Json::Array(Vec::new()), "encrypted_content": opaque}
}

/// The digest of an image, and its description.
pub fn open_description(opaque: &Text<'_>) -> Option<(String, String)> {
    serde_json::from_value(open_state(opaque, DESCRIBER)?).ok()
}

pub fn seal_summary(summary: &str) -> String {
    format!("{SUMMARY}{summary}")
}

pub fn summary_text(opaque: &Text<'_>) -> Option<String> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let decoded = opaque.decode();
    if let Some(summary) = decoded.strip_prefix(SUMMARY) {
        return Some(summary.to_owned());
    }
    String::from_utf8(BASE64_STANDARD.decode(decoded.strip_prefix(OURS)?).ok()?).ok()
}

/// Our summary, as the text of a user message.
pub fn open_summary(opaque: &Text<'_>) -> Option<String> {
    let summary = summary_text(opaque)?;
    Some(format!(
        "The earlier part of this conversation was replaced by this summary. Carry on from \
         it.\n\n{summary}"
    ))
}
