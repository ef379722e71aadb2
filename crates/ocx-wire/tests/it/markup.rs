//! Calls and reasoning that a model wrote into its text.

use ocx_testkit::client::{Answer, Ask, RETRACTED};
use ocx_testkit::{assert_has, assert_lacks};
use serde_json::{Value, json};

use crate::streams::{ask, calls, chat};

const DATE: &str = r#"{"cmd":"date"}"#;
const DSML: &str = "<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"shell\">\n\
    <｜DSML｜parameter name=\"cmd\" string=\"true\">date</｜DSML｜parameter>\n\
    </｜DSML｜invoke>\n</｜DSML｜tool_calls>";
const TAGGED: &str =
    "<tool_call>\n{\"name\": \"shell\", \"arguments\": {\"cmd\": \"date\"}}\n</tool_call>";

fn forms() -> Vec<String> {
    vec![
        DSML.into(),
        DSML.replace('｜', "｜｜"),
        TAGGED.into(),
        "<tool_call>\n<function=shell>\n<parameter=cmd>\ndate\n</parameter>\n</function>\n</\
         tool_call>"
            .into(),
        "<tool_call>shell\n<arg_key>cmd</arg_key>\n<arg_value>date</arg_value>\n</tool_call>"
            .into(),
    ]
}

/// The reply to `ask` when the text comes in deltas of `size` characters.
fn saying(ask: &Ask, text: &str, size: usize) -> Answer {
    let characters: Vec<char> = text.chars().collect();
    let deltas: Vec<Value> = characters
        .chunks(size)
        .map(|delta| json!({"content": String::from_iter(delta)}))
        .collect();
    chat(ask, &deltas, "stop")
}

#[test]
fn a_whole_call_in_the_text_becomes_the_call_however_it_is_split() {
    for form in forms() {
        for size in [1, 3, 1000] {
            let answer = saying(&ask(), &format!("Checking.\n{form}"), size);
            assert_eq!(calls(&answer), [DATE], "{form}");
            assert_eq!(answer.text().trim(), "Checking.");
        }
    }
}

#[test]
fn a_call_that_is_cut_or_names_no_tool_is_retried_and_never_shown() {
    for form in forms() {
        let cut = &form[..form.find("date").unwrap() + 2];
        for text in [cut, &form.replace("shell", "nothing")] {
            let answer = saying(&ask(), text, 5);
            assert_eq!(answer.error().0, "server_error", "{text}");
            assert!(answer.items().is_empty());
        }
    }
}

#[test]
fn a_call_that_is_both_parsed_and_left_in_the_text_runs_once() {
    let parsed =
        json!({"tool_calls": [{"id": "c", "function": {"name": "shell", "arguments": DATE}}]});
    let answer = chat(&ask(), &[json!({"content": TAGGED}), parsed], "tool_calls");
    assert_eq!(calls(&answer), [DATE]);
    assert_lacks(answer.raw, "<tool_call>");
}

#[test]
fn markup_is_never_installed_as_a_summary() {
    let compacting = ask().item(json!({"type": "compaction_trigger"}));
    for form in forms() {
        let answer = saying(&compacting, &form, 7);
        assert_has(answer.error().1, "history was kept");
        assert!(answer.items().is_empty());
    }
}

#[test]
fn markup_that_an_answer_quotes_stays_text() {
    for text in [
        format!("It looks like this:\n```xml\n{TAGGED}\n```\nThat is all."),
        format!("~~~\n{DSML}\n~~~"),
        "Models write `<tool_call>` before a call.".into(),
        format!("The README has:\n\n    {}", TAGGED.replace('\n', "")),
        format!("An example:\n\n{TAGGED}\n\nDo not run it."),
        "The <tool_call> tag opens one, and </think> ends reasoning.".into(),
        format!("> {}", TAGGED.replace('\n', "")),
    ] {
        for size in [1, 1000] {
            let answer = saying(&ask(), &text, size);
            assert_eq!(answer.text(), text);
            assert!(calls(&answer).is_empty());
        }
    }
}

#[test]
fn reasoning_in_any_tags_is_not_the_answer() {
    for text in [
        "<think>hm</think>42",
        "<thinking>hm</thinking>\n\n42",
        "\n<THINK>hm</THINK>42",
        "<thought>hm</thought>42",
        "<reasoning>hm</reasoning>42",
        "[THINK]hm[/THINK]42",
        "◁think▷hm◁/think▷42",
        "<seed:think>hm</seed:think>42",
        &format!("{RETRACTED}</think>42"),
    ] {
        for size in [1, 6, 1000] {
            assert_eq!(saying(&ask(), text, size).text(), "42", "{text}");
        }
    }
}

#[test]
fn text_that_a_lone_closing_tag_takes_back_is_kept_as_reasoning() {
    for size in [1, 5, 1000] {
        let items = saying(&ask(), &format!("{RETRACTED}</think>42"), size).items();
        let reasoning = items
            .iter()
            .find(|item| item["type"] == "reasoning")
            .unwrap();
        assert_eq!(reasoning["summary"][0]["text"], RETRACTED);
    }
}
