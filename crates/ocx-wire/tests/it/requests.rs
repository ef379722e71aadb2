//! From Codex's history to each provider's request.

use base64::prelude::{BASE64_STANDARD, Engine};
use ocx_testkit::client::message;
use ocx_testkit::{Wire, assert_has, assert_lacks, backend, each, strict};
use ocx_wire::caps::Options;
use ocx_wire::client::responses::parse;
use ocx_wire::dialect::Dialect;
use ocx_wire::relay::{Rules, rewrite};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{DIALECTS, encode, encode_with, options, seeded};

fn request(input: impl IntoIterator<Item = Value>) -> Value {
    json!({
        "model": "m",
        "input": input.into_iter().collect::<Value>(),
        "tools": [{"type": "function", "name": "run"}],
    })
}

fn call(id: &str) -> Value {
    json!({"type": "function_call", "call_id": id, "name": "run", "arguments": "{}"})
}

fn output(id: &str, output: impl Into<Value>) -> Value {
    json!({"type": "function_call_output", "call_id": id, "output": output.into()})
}

fn picture(width: u32) -> Value {
    let mut png = std::io::Cursor::new(Vec::new());
    image::GrayImage::new(width, 1)
        .write_to(&mut png, image::ImageFormat::Png)
        .unwrap();
    json!({
        "type": "input_image",
        "image_url": format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png.into_inner())),
    })
}

#[test]
fn a_request_with_every_kind_of_tool_and_item() {
    let image = json!({"type": "input_image", "image_url": "data:image/png;base64,AAAA"});
    let request = json!({
        "model": "m", "instructions": "Be brief.", "parallel_tool_calls": true,
        "text": {
            "format": {
                "type": "json_schema",
                "name": "out",
                "schema": {
                    "type": "object",
                    "properties": {"n": {"type": "integer", "minimum": 1}},
                },
            },
        },
        "tools": [
            {
                "type": "custom",
                "name": "note",
                "description": "Keeps a note.",
                "format": {"definition": "start: /.+/"},
            },
            {
                "type": "namespace",
                "name": "mcp__files",
                "tools": [{"type": "function", "name": "read"}],
            },
            {"type": "tool_search", "description": "Finds tools."},
            {"type": "web_search"},
        ],
        "input": [
            message("developer", "The rules."),
            {"role": "user", "content": [{"type": "input_text", "text": "Look."}, image]},
            message("assistant", "Reading."),
            {
                "type": "function_call",
                "call_id": "a",
                "namespace": "mcp__files",
                "name": "read",
                "arguments": "{}",
            },
            {"type": "custom_tool_call", "call_id": "b", "name": "note", "input": "a \"note\""},
            {"type": "custom_tool_call_output", "call_id": "b", "output": "kept"},
            message("developer", "A later rule."),
            output("a", json!([image])),
            {"type": "tool_search_call", "call_id": "c", "arguments": {"query": "clock"}},
            {
                "type": "tool_search_output",
                "call_id": "c",
                "tools": [{"type": "function", "name": "now"}],
            },
            {"type": "additional_tools", "tools": [{"type": "function", "name": "late"}]},
            {
                "type": "agent_message",
                "author": "/root/job",
                "content": [{"type": "encrypted_content", "encrypted_content": "Done."}],
            },
        ],
    });
    for (dialect, _) in DIALECTS {
        insta::assert_json_snapshot!(
            format!("{dialect:?}").to_lowercase(),
            encode(dialect, &request)
        );
    }
}

/// Histories as interruptions, forks and other providers leave them. Every text is numbered by its
/// position.
fn histories() -> impl Strategy<Value = Vec<Value>> {
    let ids = [
        "a",
        "b",
        "",
        "functions.run:0",
        "an-id-that-is-far-longer-than-the-forty-characters-allowed-by-most",
    ];
    prop::collection::vec((0..10u8, prop::sample::select(ids.to_vec())), 1..14).prop_map(|picks| {
        let item = |(index, (kind, id)): (usize, (u8, &str))| {
            let text = format!("<{index}>");
            match kind {
                0 => message("user", &text),
                1 => message("assistant", &text),
                2 => message("developer", &text),
                3 => message(if id == "a" { "user" } else { "assistant" }, " \n"),
                4 => json!({"type": "reasoning", "encrypted_content": "of-another-provider"}),
                5 | 6 => call(id),
                7 => json!({
                    "type": "function_call",
                    "call_id": id,
                    "name": "no such.tool",
                    "arguments": "{\"cut",
                }),
                _ => output(id, text),
            }
        };
        picks.into_iter().enumerate().map(item).collect()
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_history_is_accepted_and_loses_no_text(history in histories()) {
        let request = request(history.clone());
        for (dialect, _) in DIALECTS {
            let encoded = encode(dialect, &request).to_string();
            for mark in (0..history.len()).map(|index| format!("<{index}>")) {
                prop_assert_eq!(encoded.contains(&mark), request.to_string().contains(&mark), "{:?} {}", dialect, mark);
            }
        }
    }

    #[test]
    fn a_further_turn_keeps_the_encoded_prefix(history in histories()) {
        let before = [history, vec![message("user", "Go on.")]].concat();
        let after = [before.clone(), vec![message("assistant", "Next."), call("a"), output("a", "ok"), message("developer", "More.")]].concat();
        for (dialect, _) in DIALECTS {
            let [short, mut long] = [&before, &after].map(|input| strict::without_cache_marks(&encode(dialect, &request(input.clone()))));
            let list = ["messages", "contents", "input"].into_iter().find(|key| short[key].is_array()).unwrap();
            long[list].as_array_mut().unwrap().truncate(each(&short[list]).len());
            prop_assert_eq!(long.to_string(), short.to_string());
        }
    }
}

#[test]
fn an_interrupted_call_gets_a_result_that_says_so() {
    let encoded = encode(
        Dialect::Chat,
        &request([message("user", "Go."), call("a"), message("user", "Stop.")]),
    );
    assert_has(&encoded["messages"][2]["content"], "interrupted");
}

#[test]
fn opaque_state_returns_only_to_its_issuer() {
    let state = ocx_wire::envelope::seal_state(
        "issuer",
        &json!({"type": "thinking", "thinking": "t", "signature": "SIGNED"}),
    );
    let request = request([
        message("user", "Go."),
        json!({"type": "reasoning", "encrypted_content": state}),
        call("a"),
        output("a", "ok"),
    ]);
    assert_eq!(
        encode_with(Dialect::Anthropic, &request, &options())["messages"][1]["content"][0]["signature"],
        "SIGNED"
    );
    assert_lacks(
        encode_with(
            Dialect::Anthropic,
            &request,
            &Options {
                issuer: "issue",
                ..options()
            },
        ),
        "SIGNED",
    );
    let body = request.to_string();
    assert_lacks(
        rewrite(&parse(body.as_bytes()).unwrap(), &Rules::unchanged("m"))
            .unwrap()
            .encoded(),
        "SIGNED",
    );
}

#[test]
fn the_first_envelope_format_still_opens() {
    let stored = [
        json!({"type": "compaction", "encrypted_content": "ocx1:summary:What happened."}),
        json!({
            "type": "reasoning",
            "encrypted_content": r#"ocx1:state:issuer:{"field":"reasoning_content","text":"Why."}"#,
        }),
    ];
    let encoded = encode(
        Dialect::Chat,
        &request(stored.into_iter().chain([call("a"), output("a", "ok")])),
    );
    assert_has(&encoded["messages"][0]["content"], "What happened.");
    assert_eq!(encoded["messages"][1]["reasoning_content"], "Why.");
}

#[test]
fn foreign_ciphertext_becomes_an_honest_note() {
    let sealed = json!({
        "type": "agent_message",
        "content": [{"type": "encrypted_content", "encrypted_content": backend::encrypt("secret")}],
    });
    for (dialect, _) in DIALECTS {
        let encoded = encode(
            dialect,
            &request([
                json!({"type": "compaction", "encrypted_content": "BLOB"}),
                sealed.clone(),
            ]),
        );
        ["BLOB", "gAAAA"]
            .iter()
            .for_each(|opaque| assert_lacks(&encoded, opaque));
        ["summarised by another provider", "Encrypted by ChatGPT"]
            .iter()
            .for_each(|note| assert_has(&encoded, note));
    }
}

#[test]
fn a_native_request_that_needs_nothing_keeps_its_bytes() {
    let body = r#"{ "model": "m", "future": [1, 2], "input": [{"type": "item_of_the_future"}, {"type": "reasoning", "encrypted_content": "theirs"}] }"#;
    assert_eq!(
        rewrite(&parse(body.as_bytes()).unwrap(), &Rules::unchanged("m")),
        None
    );
}

#[test]
fn images_are_left_out_for_a_text_model_and_shrunk_where_they_would_be_refused() {
    let request = request([
        json!({"role": "user", "content": [picture(9000)]}),
        call("a"),
        output("a", json!([picture(1)])),
    ]);
    for (dialect, _) in DIALECTS {
        let encoded = encode_with(
            dialect,
            &request,
            &Options {
                images: false,
                ..options()
            },
        )
        .to_string();
        assert_eq!(
            (
                encoded.matches("reads only text").count(),
                encoded.contains("iVBOR")
            ),
            (2, false)
        );
    }
    let messages = encode(Dialect::Anthropic, &request)["messages"].take();
    let shrunk = BASE64_STANDARD
        .decode(
            messages[0]["content"][0]["source"]["data"]
                .as_str()
                .unwrap(),
        )
        .unwrap();
    assert_eq!(image::load_from_memory(&shrunk).unwrap().width(), 2000);
    assert_eq!(
        messages[2]["content"][0]["content"][0]["source"]["media_type"],
        "image/png"
    );
}

fn lowered(parameters: Value) -> Value {
    let request = json!({
        "model": "m",
        "input": "Hi",
        "tools": [{"type": "function", "name": "f", "parameters": parameters}],
    });
    encode(Dialect::Chat, &request)["tools"][0]["function"]["parameters"].take()
}

#[test]
fn a_root_union_becomes_one_object_that_keeps_its_meaning() {
    let branch = |mode: &str, key: &str| {
        json!({
            "properties": {"mode": {"const": mode}, key: {"type": "string"}},
            "required": ["mode", key],
        })
    };
    let schema = lowered(json!({
        "oneOf": [branch("view", "id"), {"$ref": "#/$defs/make"}],
        "$defs": {"make": branch("make", "name")},
    }));
    assert_eq!(
        schema["properties"]["mode"],
        json!({
            "anyOf": [{"enum": ["view"], "type": "string"}, {"enum": ["make"], "type": "string"}],
        })
    );
    assert_eq!(schema["required"], json!(["mode"]));
    assert_has(
        schema["description"].as_str().unwrap(),
        r#"{mode="view", id} or {mode="make", name}"#,
    );
}

#[test]
fn references_that_loop_or_multiply_stay_bounded() {
    let pair = json!({"$ref": "#/$defs/node", "description": "A sibling."});
    let schema = lowered(json!({
        "$ref": "#/$defs/node",
        "$defs": {
            "node": {
                "type": "object",
                "properties": {"a": pair, "b": pair, "c": pair, "d": pair},
            },
        },
    }));
    assert_eq!(schema["properties"]["a"]["description"], "A sibling.");
    assert!(schema.to_string().len() < 2000);
    assert_eq!(lowered(json!({"$ref": "#"}))["type"], "object");
}

#[test]
fn a_malformed_request_is_refused_with_its_cause() {
    let deep = format!(
        r#"{{"model":"m","input":[],"tools":{}{}}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    for (body, cause) in [
        ("{", "expected a string, at byte 1"),
        ("[]", "expected an object"),
        (r#"{"model":"m","input":42}"#, "list of items"),
        (r#"{"input":[]}"#, "`model`"),
        (&deep, "128 levels"),
    ] {
        assert_has(parse(body.as_bytes()).err().unwrap().message, cause);
    }
}

#[test]
fn gemini_is_told_the_type_of_an_image_on_the_web() {
    let image = json!({"type": "input_image", "image_url": "https://example.com/a.JPG?size=2"});
    let encoded = encode(
        Dialect::Gemini,
        &json!({"model": "m", "input": [{"role": "user", "content": [image]}]}),
    );
    assert_eq!(
        encoded["contents"][0]["parts"][0]["fileData"]["mimeType"],
        "image/jpeg"
    );
}

#[test]
fn every_enum_has_a_type() {
    let properties = json!({
        "bare": {"enum": ["a"]},
        "mixed": {"enum": ["a", 1]},
        "beside": {
            "type": "string",
            "enum": ["a", "b"],
            "anyOf": [{"const": "a"}, {"minLength": 1}],
        },
        "nested": {"type": "array", "items": {"enum": [true]}},
    });
    let schema = lowered(json!({"type": "object", "properties": properties}));
    let body = json!({
        "model": "kimi",
        "messages": [{"role": "user"}],
        "tools": [{"type": "function", "function": {"name": "f", "parameters": schema}}],
    });
    assert_eq!(strict::check(Wire::Chat, &body), Ok(()));
    assert_eq!(
        schema["properties"]["nested"]["items"],
        json!({"enum": [true], "type": "boolean"})
    );
}
