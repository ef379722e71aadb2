//! Which work would hold up other streams for a noticeable time.

/// Up to here, even the dearest input is quick.
pub const SLOW_BYTES: usize = 1 << 20;
/// Long strings are quick, up to here.
const SLOW_TEXT_BYTES: usize = 4 << 20;
/// About as many as [`SLOW_BYTES`] of the shortest messages hold.
const SLOW_VALUES: usize = 64 << 10;

/// Most of the time goes to each value, and little to its length. A long history of files is
/// cheaper to work through than to hand to another thread.
pub fn is_slow_json(json: &[u8]) -> bool {
    let has_many_values = || memchr::memchr_iter(b',', json).count() > SLOW_VALUES;
    json.len() > SLOW_TEXT_BYTES || json.len() > SLOW_BYTES && has_many_values()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_values_are_slow_sooner_than_long_strings() {
        let list =
            |value: &str, bytes: usize| format!("[{}]", vec![value; bytes / value.len()].join(","));
        let file = format!("\"{}\"", "x".repeat(4000));
        let message = r#"{"role":"user","content":"x"}"#;
        assert!(!is_slow_json(list(&file, 2 << 20).as_bytes()));
        assert!(is_slow_json(list(&file, 5 << 20).as_bytes()));
        assert!(!is_slow_json(list(message, 200 << 10).as_bytes()));
        assert!(is_slow_json(list(message, 2 << 20).as_bytes()));
    }
}
