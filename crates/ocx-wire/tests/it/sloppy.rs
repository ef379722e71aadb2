//! What gateways make of a stream.

use ocx_testkit::assert_has;
use ocx_testkit::client::Answer;
use ocx_wire::dialect::Dialect;
use serde_json::{Value, json};

use crate::streams::{ask, calling, calls, chat, events};
use crate::support::translate;

fn read(stream: &str) -> Answer {
    translate(Dialect::Chat, &ask().body, stream.as_bytes().chunks(9))
}

fn fragments(name_each: bool, pieces: &[&str]) -> Vec<Value> {
    let fragment = |(position, piece)| {
        let name = if name_each || position == 0 {
            "shell"
        } else {
            ""
        };
        json!({"tool_calls": [{"index": 0, "function": {"name": name, "arguments": piece}}]})
    };
    calls(&chat(
        &ask(),
        &pieces.iter().enumerate().map(fragment).collect::<Vec<_>>(),
        "tool_calls",
    ))
}

#[test]
fn sloppy_framing_is_read_where_there_is_one_reading() {
    let first = r#"{"choices":[{"delta":{"content":"4"}}]}"#;
    let last = r#"{"choices":[{"delta":{"content":"2"},"finish_reason":"stop"}]}"#;
    for stream in [
        format!("data: null\n\ndata: {first}\n\ndata:\n\ndata: {last}\n\ndata: null\n\n"),
        format!("data: {first}\ndata: {last}\ndata: [DONE]\n"),
        format!("data: {first}data: {last}"),
        format!("\u{feff} data:{first}\r\rdata: data: {last}\r\r"),
        format!("{first}\n{last}\n"),
    ] {
        assert_eq!(read(&stream).text(), "42", "{stream}");
    }
}

#[test]
fn a_page_is_a_failure_even_before_done() {
    let page = "<html><title>Bad gateway</title></html>\n\ndata: [DONE]\n\n";
    let half = "data: {\"choices\":[{\"delta\":{\"content\":\"Half\"}}]}\n\n";
    for stream in [page.to_owned(), format!("{half}{page}")] {
        assert_has(read(&stream).error().1, "Bad gateway");
    }
}

#[test]
fn an_emoji_that_is_split_between_deltas_arrives_whole() {
    let delta = |text: &str| {
        format!("data: {{\"choices\":[{{\"delta\":{{\"content\":\"{text}\"}}}}]}}\n\n")
    };
    let stream = [
        delta("a\\ud83d"),
        delta("\\ude00b"),
        "data: [DONE]\n\n".into(),
    ]
    .concat();
    assert_eq!(read(&stream).text(), "a😀b");
}

#[test]
fn repeated_arguments_are_one_call_and_overlapping_fragments_lose_nothing() {
    let date = r#"{"cmd":"date"}"#;
    assert_eq!(fragments(false, &[&date.repeat(2)]), [date]);
    assert_eq!(fragments(false, &[date, date]), [date]);
    assert_eq!(fragments(true, &[date, date]), [date]);
    assert_eq!(
        fragments(false, &[r#"{"cmd""#, r#"{"cmd":"da"#, date]),
        [date]
    );
    assert_eq!(
        fragments(true, &[r#"{"cmd":""#, "ab", "ab", "abc", r#""}"#]),
        [r#"{"cmd":"abababc"}"#]
    );
    assert_eq!(
        fragments(false, &[r#"{"a":"#, r#"{"a":"#, "1}}"]),
        [r#"{"a":{"a":1}}"#]
    );
}

#[test]
fn a_responses_call_needs_no_closing_item_if_it_is_whole() {
    let item = json!({
        "type": "function_call",
        "id": "fc",
        "call_id": "c",
        "name": "shell",
        "arguments": "",
    });
    let with = |arguments: &str| {
        events(
            Dialect::Responses,
            &[
                json!({"type": "response.output_item.added", "item": item}),
                json!({
                    "type": "response.function_call_arguments.delta",
                    "item_id": "fc",
                    "delta": arguments,
                }),
                json!({"type": "response.completed", "response": {"output": []}}),
            ],
        )
    };
    assert_eq!(calls(&with(r#"{"cmd":"ls"}"#)), [r#"{"cmd":"ls"}"#]);
    assert_has(
        with(r#"{"cmd":"rm -rf /ho"#).error().1,
        "before the reply was complete",
    );
}

#[test]
fn slips_in_a_patchs_markers_are_mended_and_its_content_is_not() {
    let content = "*** Add File: a.md\n+*** End Patch ***\n+  *** Begin Patch";
    let lifted = |patch: String| {
        calling(&ask(), "apply_patch", &json!({"input": patch}).to_string()).items()[0]["input"]
            .take()
    };
    for (begin, end) in [
        ("*** Begin Patch ***\n", "*** End Patch ***"),
        ("***Begin Patch\n", "***End Patch"),
        ("", "*** End Patch"),
        ("*** Begin Patch\n", "+*** End Patch"),
        ("*** begin patch\n", "*** End Patch\n*** End Patch"),
    ] {
        assert_eq!(
            lifted(format!("{begin}{content}\n{end}")),
            format!("*** Begin Patch\n{content}\n*** End Patch\n")
        );
    }
    let unfinished = "*** Begin Patch\n*** Add File: a\n+half";
    assert_eq!(lifted(unfinished.into()), unfinished);
}
