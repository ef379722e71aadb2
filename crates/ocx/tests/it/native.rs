//! The relay to OpenAI, the WebSocket transport, and compaction.

use ocx_testkit::client::{Ask, Socket, message};
use ocx_testkit::{Reply, assert_has, assert_lacks, each};
use serde_json::json;

use crate::world::{CLAUDE, DEEPSEEK, World};

#[test]
fn a_native_request_keeps_its_bytes_and_headers_both_ways() {
    let World { proxy, openai, .. } = &World::new(json!({}));
    openai.say(
        Reply::text("ok")
            .header("x-codex-turn-state", "next")
            .header("set-cookie", "theirs=1"),
    );
    let body =
        r#"{ "model": "gpt-two", "stream": true, "store": false, "input": [], "future": 1e2 }"#;
    let ask = Ask::new("")
        .chatgpt("own")
        .header("x-codex-turn-state", "last")
        .header("cookie", "ours=1")
        .header("content-encoding", "zstd");
    let answer = proxy.send(
        ask.request(&proxy.url)
            .body(zstd::encode_all(body.as_bytes(), 1).unwrap()),
    );
    let seen = openai.last();
    assert_eq!(
        [
            &seen.text,
            &seen.path,
            seen.header("x-codex-turn-state"),
            seen.header("content-encoding"),
            seen.header("cookie")
        ],
        [body, "/codex/responses", "last", "zstd", ""]
    );
    assert!(
        answer.headers["x-codex-turn-state"] == "next"
            && !answer.headers.contains_key("set-cookie")
    );
}

#[test]
fn the_backends_own_errors_reach_codex_as_they_are() {
    let World { proxy, openai, .. } = &World::new(json!({}));
    let ask = Ask::new("gpt-5.5").chatgpt("own");
    for (status, body) in [
        (401, r#"{"error":{"code":"token_expired"}}"#),
        (
            429,
            r#"{"error":{"type":"usage_limit_reached","resets_at":1}}"#,
        ),
    ] {
        openai.say(Reply::raw(status, body));
        let over_http = proxy.ask(&ask);
        let over_socket = Socket::open(&proxy.url, &ask).send(&ask);
        assert_eq!(
            (over_http.status, over_http.raw.as_str(), over_socket.status),
            (status, body, status)
        );
        assert_eq!(over_socket.json()["error"], over_http.json()["error"]);
    }
}

#[test]
fn side_routes_go_to_the_host_that_the_credential_belongs_to() {
    let World { proxy, openai, .. } = &World::new(json!({}));
    openai.say(Reply::raw(200, "{}"));
    for (token, base) in [
        (ocx_testkit::backend::jwt("own", 60).as_str(), "/codex"),
        ("sk-key", "/v1"),
    ] {
        for route in ["/images/generations", "/alpha/search"] {
            assert_eq!(
                proxy
                    .send(
                        proxy
                            .request("POST", &format!("/v1{route}"))
                            .bearer_auth(token)
                            .json(&json!({}))
                    )
                    .status,
                200
            );
            assert_eq!(openai.last().path, format!("{base}{route}"));
        }
    }
    assert_has(
        proxy.call("POST", "/v1/images/generations", json!({})).raw,
        "codex login",
    );
}

#[test]
fn a_socket_prewarms_takes_increments_and_asks_again_for_what_it_lacks() {
    let World { proxy, claude, .. } = &World::new(json!({}));
    claude.say(Reply::call("shell", json!({})).thinking("Hm."));
    let mut socket = Socket::open(&proxy.url, &Ask::new(""));
    let following = |id: &serde_json::Value, input| {
        Ask::new(CLAUDE)
            .set("previous_response_id", id.clone())
            .set("input", input)
    };
    let warm = socket.send(&Ask::new(CLAUDE).set("generate", json!(false)));
    assert!(warm.completed() && claude.seen().is_empty());
    let first = socket.send(&following(&warm.response()["id"], json!([])));
    let result = json!([
        {
            "type": "function_call_output",
            "call_id": first.items()[1]["call_id"],
            "output": "RESULT",
        },
    ]);
    assert!(
        socket
            .send(&following(&first.response()["id"], result))
            .completed()
    );
    ["Hello.", "claude-signature", "RESULT"]
        .iter()
        .for_each(|part| assert_has(claude.last().text, part));
    assert_eq!(
        socket
            .send(&following(&first.response()["id"], json!([])))
            .error()
            .0,
        "previous_response_not_found"
    );
    assert!(socket.send(&Ask::new(CLAUDE)).completed());
}

#[test]
fn a_reply_can_be_asked_for_whole() {
    let World { proxy, .. } = &World::new(json!({}));
    for (model, text) in [(CLAUDE, "claude"), ("gpt-5.5", "openai")] {
        let response = proxy
            .ask(&Ask::new(model).set("stream", json!(false)).chatgpt("own"))
            .json();
        assert_eq!(
            json!([
                response["output"][0]["content"][0]["text"],
                response["usage"]["total_tokens"]
            ]),
            json!([text, 1050])
        );
    }
}

#[test]
fn signatures_survive_a_restart_and_a_refused_one_is_dropped_once() {
    let mut world = World::new(json!({}));
    world
        .claude
        .say(Reply::call("shell", json!({})).thinking("Hm."));
    let ask = Ask::new(CLAUDE).thread("t");
    let next = ask.clone().after(&world.proxy.ask(&ask));
    world.rig.ocx("stop").ok();
    world.proxy = world.rig.serve();
    world.who(next.clone());
    assert_has(world.claude.last().text, "claude-signature");
    let edited = next.set(
        "instructions",
        json!("New instructions void the signature."),
    );
    (0..2).for_each(|_| drop(world.who(edited.clone())));
    assert_eq!(world.claude.refusals().len(), 1);
}

#[test]
fn the_older_compact_route_trims_until_the_summary_fits() {
    let World {
        proxy, deepseek, ..
    } = &World::new(json!({}));
    deepseek.script(|seen| {
        if seen.text.len() > 6000 {
            Reply::error(400, "maximum context length")
        } else {
            Reply::text("THE-SUMMARY")
        }
    });
    let ask = (0..10).fold(Ask::new(DEEPSEEK), |ask, turn| {
        ask.item(message("assistant", &format!("<{turn}>").repeat(400)))
            .item(message("user", "Go on."))
    });
    let output = proxy.call("POST", "/v1/responses/compact", ask.body).json()["output"].take();
    assert_eq!(
        (each(&output).len(), &output[11]["encrypted_content"]),
        (12, &json!("ocx1:summary:THE-SUMMARY"))
    );
    ["Hello.", "<9>"]
        .iter()
        .for_each(|kept| assert_has(deepseek.last().text, kept));
    assert_lacks(deepseek.last().text, "<0>");
}
