//! ocx's own JSON scanner, held against serde_json.

use ocx_wire::client::responses::parse;
use ocx_wire::json::Object;
use proptest::prelude::*;
use proptest::test_runner::Config;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::support::seeded;

#[track_caller]
fn agrees(value: &str) {
    let text = format!(r#"{{"k":{value}}}"#);
    let scanned = Object::parse(&text);
    assert_eq!(
        scanned.is_some(),
        serde_json::from_str::<IgnoredAny>(&text).is_ok(),
        "{text}"
    );
    if let (Some(scanned), Ok(wanted)) = (scanned, serde_json::from_str::<Value>(&text)) {
        assert_eq!(
            serde_json::from_str::<Value>(&scanned.encoded()).unwrap(),
            wanted,
            "{text}"
        );
    }
}

#[test]
fn every_run_of_backslashes_is_read_rightly_at_every_offset() {
    for offset in 0..70 {
        for run in (0..6).chain(30..35).chain(63..66) {
            for after in ["", "\"", "n", "r", "q", "é", "\n", "u00e9", "u00e", "u00eg"] {
                agrees(&format!(
                    "\"{}{}{after}\"",
                    "x".repeat(offset),
                    "\\".repeat(run)
                ));
            }
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 20_000, ..seeded() })]

    #[test]
    fn it_accepts_exactly_what_serde_json_does(pieces in prop::collection::vec(prop::sample::select(&[
        "[", "]", "[]", "{", "}", "{\"a\":", "\"\\u0061\"", ",", ":", " ", "\r\n", "\"", "\"é\"", "\\", "0", "-1.5e+3", "01",
        "1.", "true", "null", "nul", "\u{a0}",
    ][..]), 1..7)) {
        agrees(&pieces.concat());
    }
}

#[test]
fn a_refusal_names_the_cause_and_the_place() {
    let nested = |depth| {
        format!(
            r#"{{"model":"m","input":[],"x":{}{}}}"#,
            "[".repeat(depth),
            "]".repeat(depth)
        )
    };
    assert!(parse(nested(127).as_bytes()).is_ok());
    for (body, cause) in [
        (nested(128), "nested more than 128"),
        (
            r#"{"model":"m","input":"abc"#.into(),
            "a string is not closed, at byte 25",
        ),
        (
            r#"{"model":"m","input":[]} x"#.into(),
            "text follows the JSON, at byte 25",
        ),
        (
            json!({"model": "m", "input": [1]}).to_string(),
            "expected an object",
        ),
        (json!({"model": "m"}).to_string(), "`input` is missing"),
    ] {
        let message = parse(body.as_bytes()).err().unwrap().message;
        assert!(message.contains(cause), "{message}");
    }
}
