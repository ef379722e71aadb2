//! `scripts/bench proxy`: the proxy's own CPU time and peak memory, by route and size of
//! request. Linux only.
#![allow(clippy::unwrap_used)]

use ocx_testkit::client::{Ask, Socket, message};
use ocx_testkit::{Provider, Proxy, Reply, Rig, Wire};
use serde_json::json;

const DELTAS: usize = 200;
const RESPONSES: &str = "/v1/responses";
const MESSAGES: &str = "/v1/messages";
const CHAT: &str = "/v1/chat/completions";
const SOCKET: &str = "WebSocket";
/// Bytes in a request, and how many requests are measured.
const SIZES: [(usize, usize); 3] = [(200_000, 100), (2_000_000, 20), (20_000_000, 4)];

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

fn ask_other(proxy: &Proxy, path: &str, body: &str) {
    let request = proxy
        .request("POST", path)
        .header("content-type", "application/json")
        .header("thread-id", "t");
    let events =
        ocx_testkit::block_on(async { request.body(body.to_owned()).send().await?.text().await })
            .unwrap();
    assert_eq!(events.matches("word ").count(), DELTAS, "{events}");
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
        .chatgpt("own")
        .thread("t")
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

/// CPU for one request, and peak memory.
fn measure(route: &str, provider: &Provider, bytes: usize, count: usize) -> String {
    let name = if provider.wire == Wire::Native {
        "openai"
    } else {
        "p"
    };
    let rig = Rig::shipped(&[(name, provider)]);
    let proxy = rig.serve();
    let model = format!("{name}/{}", provider.wire.model());
    let ask = history(&model, bytes);
    let other = other_history(route, &model, bytes);
    let mut socket = (route == SOCKET).then(|| Socket::open(&proxy.url, &ask));
    let mut once = || match &mut socket {
        Some(socket) => assert_eq!(socket.send(&ask).text().matches("word ").count(), DELTAS),
        None if route == RESPONSES => {
            assert_eq!(proxy.ask(&ask).text().matches("word ").count(), DELTAS)
        }
        None => ask_other(&proxy, route, &other),
    };
    once();
    let before = cpu_ms(&proxy);
    (0..count).for_each(|_| once());
    let cpu = (cpu_ms(&proxy) - before) / count as f64;
    format!("{cpu:.1} ms, {} MiB", proxy.kilobytes("VmHWM") / 1024)
}

fn main() {
    println!("| Client | Provider | 200 KB | 2 MB | 20 MB |\n|---|---|--:|--:|--:|");
    let routes: [(&str, &[Wire]); 5] = [
        // Ollama's window holds no such request.
        (
            RESPONSES,
            &[Wire::Chat, Wire::Anthropic, Wire::Gemini, Wire::Responses],
        ),
        (RESPONSES, &[Wire::Native]),
        (MESSAGES, &[Wire::Chat, Wire::Anthropic]),
        (CHAT, &[Wire::Chat, Wire::Anthropic]),
        (SOCKET, &[Wire::Chat, Wire::Native]),
    ];
    for (route, wires) in routes {
        for wire in wires {
            let provider = Provider::saying(*wire, Reply::text("word ".repeat(DELTAS)));
            provider.keep_no_requests();
            let cells = SIZES.map(|(bytes, count)| measure(route, &provider, bytes, count));
            println!("| {route} | {wire:?} | {} |", cells.join(" | "));
        }
    }
}
