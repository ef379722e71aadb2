//! `cargo bench --bench proxy`: the proxy's own CPU time and peak memory, by route and size of
//! request. Linux only.
#![allow(clippy::unwrap_used)]

use ocx_testkit::client::{Ask, Socket, message};
use ocx_testkit::{Provider, Proxy, Reply, Rig, Wire};
use serde_json::json;

/// Bytes in a request, and how many requests are measured.
const SIZES: [(usize, usize); 3] = [(200_000, 100), (2_000_000, 20), (20_000_000, 4)];

/// A history of calls whose outputs are source code, full of escapes.
fn history(model: &str, bytes: usize) -> Ask {
    let code = "fn greet(name: &str) {\n\tprintln!(\"héllo, {name}\\n\"); // a line of a file \
                that was read\n}\n"
        .repeat(50);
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
    (0..bytes / (json!(code).to_string().len() + 170))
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

fn main() {
    let text = "word ".repeat(200);
    println!(
        "CPU per request and peak memory, with a reply of 200 deltas\n\n| Route | 200 KB | 2 MB | \
         20 MB |\n|---|--:|--:|--:|"
    );
    let over_http = Wire::ROUTED
        .into_iter()
        .chain([Wire::Native])
        .map(|wire| (wire, false));
    for (wire, over_socket) in over_http.chain([(Wire::Chat, true), (Wire::Native, true)]) {
        let provider = Provider::saying(wire, Reply::text(&text));
        provider.keep_no_requests();
        let name = if wire == Wire::Native { "openai" } else { "p" };
        let cells = SIZES.map(|(bytes, count)| {
            let rig = Rig::new(env!("CARGO_BIN_EXE_ocx"), &[(name, &provider)]);
            let proxy = rig.serve();
            let ask = history(&format!("{name}/{}", wire.model()), bytes);
            let mut socket = over_socket.then(|| Socket::open(&proxy.url, &ask));
            let mut once = || {
                assert_eq!(
                    socket
                        .as_mut()
                        .map_or_else(|| proxy.ask(&ask), |socket| socket.send(&ask))
                        .text(),
                    text
                )
            };
            once();
            let before = cpu_ms(&proxy);
            (0..count).for_each(|_| once());
            format!(
                "{:.1} ms, {} MiB",
                (cpu_ms(&proxy) - before) / count as f64,
                proxy.kilobytes("VmHWM") / 1024
            )
        });
        println!(
            "| {wire:?}{} | {} |",
            if over_socket { ", WebSocket" } else { "" },
            cells.join(" | ")
        );
    }
}
