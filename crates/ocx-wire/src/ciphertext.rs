//! The ChatGPT backend's ciphertext, and the tools whose messages become it.

use std::ops::Range;

pub const V2_NAMESPACE: &str = "collaboration";
pub const V1_NAMESPACE: &str = "multi_agent_v1";
/// The v2 tools whose `message` the ChatGPT backend encrypts.
pub const MESSAGE_TOOLS: [&str; 3] = ["spawn_agent", "send_message", "followup_task"];

/// Where `text` holds a Fernet token, the form of the backend's ciphertext.
pub(crate) fn ciphertext_range(text: &str) -> Option<Range<usize>> {
    let mut from = 0;
    while let Some(offset) = text[from..].find("gAAAA") {
        let start = from + offset;
        let digits = text[start..]
            .bytes()
            .take_while(|b| b.is_ascii_alphanumeric() || matches!(b, b'-' | b'_'))
            .count();
        from = start + digits;
        let decoded = digits * 3 / 4;
        // Version, timestamp, IV and MAC take 57 bytes; the rest is whole AES blocks.
        if decoded >= 73 && (decoded - 57) % 16 == 0 {
            return Some(start..from + text[from..].bytes().take_while(|b| *b == b'=').count());
        }
    }
    None
}

pub fn holds_ciphertext(text: &str) -> bool {
    ciphertext_range(text).is_some()
}
