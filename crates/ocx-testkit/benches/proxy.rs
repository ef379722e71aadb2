//! `scripts/bench proxy`: the proxy's own CPU time, by route and size of request. Linux only.
#![allow(clippy::unwrap_used)]

use ocx_testkit::client::{Ask, message};
use ocx_testkit::{Provider, Proxy, Reply, Rig, Wire};
use serde_json::json;

const DELTAS: usize = 200;
const RESPONSES: &str = "/v1/responses";
const MESSAGES: &str = "/v1/messages";
const CHAT: &str = "/v1/chat/completions";
/// Bytes in a request, and requests in a batch.
const SIZES: [(usize, usize); 2] = [(200_000, 20), (2_000_000, 4)];
const BATCHES: usize = 15;

fn source_code() -> String {
    "fn greet(name: &str) {\n\tprintln!(\"héllo, {name}\\n\"); // a line of a file \
                that was read\n}\n"
        .repeat(50)
}

fn steps(bytes: usize) -> usize {
    bytes / (json!(source_code()).to_string().len() + 170)
}

/// The same history in Messages or Chat Completions.
fn other_history(path: &str, model: &str, bytes: usize) -> String {
    let is_chat = path == CHAT;
    let mut messages = vec![json!({"role": "user", "content": "Hello."})];
    for id in (0..steps(bytes)).map(|index| format!("call_{index}")) {
        let input = json!({"cmd": "cat src/lib.rs"});
        let function = json!({"name": "shell", "arguments": input.to_string()});
        let call = json!({"type": "tool_use", "id": id, "name": "shell", "input": input});
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": source_code()});
        messages.extend(if is_chat {
            [
                json!({
                    "role": "assistant",
                    "reasoning_content": "",
                    "tool_calls": [{"id": id, "function": function}],
                }),
                json!({"role": "tool", "tool_call_id": id, "content": source_code()}),
            ]
        } else {
            [
                json!({"role": "assistant", "content": [call]}),
                json!({"role": "user", "content": [result]}),
            ]
        });
    }
    let schema = json!({"type": "object"});
    let tool = if is_chat {
        json!({"type": "function", "function": {"name": "shell", "parameters": schema}})
    } else {
        json!({"name": "shell", "input_schema": schema})
    };
    json!({
        "model": model,
        "stream": true,
        "max_tokens": 4000,
        "messages": messages,
        "tools": [tool],
    })
    .to_string()
}

fn send(proxy: &Proxy, path: &str, body: &str) {
    let request = proxy
        .request("POST", path)
        .header("content-type", "application/json")
        .header("thread-id", "t");
    let events =
        ocx_testkit::block_on(async { request.body(body.to_owned()).send().await?.text().await })
            .unwrap();
    // The quotes leave out the events that repeat the whole text.
    assert_eq!(events.matches("\"word \"").count(), DELTAS, "{events}");
}

/// A history of calls whose outputs are source code, full of escapes.
fn history(model: &str, bytes: usize) -> Ask {
    let code = source_code();
    let step = |ask: Ask, index: usize| {
        let id = format!("call_{index}");
        ask.item(json!({
            "type": "function_call",
            "call_id": id,
            "name": "shell",
            "arguments": r#"{"cmd":"cat src/lib.rs"}"#,
        }))
        .item(json!({"type": "function_call_output", "call_id": id, "output": code}))
    };
    (0..steps(bytes))
        .fold(Ask::new(model), step)
        .item(message("user", "Go on."))
}

fn cpu_ms(proxy: &Proxy) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{}/task", proxy.child.id())).unwrap();
    let nanoseconds = |text: String| text.split(' ').next()?.parse::<f64>().ok();
    threads
        .filter_map(|thread| {
            nanoseconds(std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?)
        })
        .sum::<f64>()
        / 1e6
}

/// Milliseconds for one request on each route: the median of batches that take turns.
fn measure(wire: Wire, bytes: usize, count: usize) -> [f64; 3] {
    let provider = Provider::saying(wire, Reply::text("word ".repeat(DELTAS)));
    provider.keep_no_requests();
    let rig = Rig::shipped(&[("p", &provider)]);
    let proxy = rig.serve();
    let model = format!("p/{}", wire.model());
    let mut routes = [
        (
            RESPONSES,
            history(&model, bytes).body.to_string(),
            Vec::new(),
        ),
        (MESSAGES, other_history(MESSAGES, &model, bytes), Vec::new()),
        (CHAT, other_history(CHAT, &model, bytes), Vec::new()),
    ];
    for _ in 0..BATCHES {
        for (path, body, times) in &mut routes {
            let before = cpu_ms(&proxy);
            (0..count).for_each(|_| send(&proxy, path, body));
            times.push((cpu_ms(&proxy) - before) / count as f64);
        }
    }
    routes.map(|(_, _, mut times)| {
        times.sort_by(f64::total_cmp);
        times[BATCHES / 2]
    })
}

fn main() {
    println!(
        "| Provider | Request | Responses | Messages | Chat Completions |\n|---|--:|--:|--:|--:|"
    );
    for wire in [Wire::Chat, Wire::Anthropic] {
        for (bytes, count) in SIZES {
            let [responses, messages, chat] = measure(wire, bytes, count);
            let cell = |ms: f64| format!("{ms:.2} ({:.2}×)", ms / responses);
            println!(
                "| {wire:?} | {} KB | {responses:.2} | {} | {} |",
                bytes / 1000,
                cell(messages),
                cell(chat)
            );
        }
    }
}
