//! The rules of hosted providers and of model families, over long sessions.

use ocx_testkit::client::{Ask, message};
use ocx_testkit::{Provider, Reply, Wire, assert_has, assert_lacks, each, strict};
use serde_json::json;

use crate::journeys::delegating;
use crate::world::{CLAUDE, DEEPSEEK, World, alone, rig};

/// A request whose history holds a call that another model made, and its result.
fn after_a_call(model: &str) -> Ask {
    Ask::new(model)
        .item(json!({
            "type": "function_call",
            "call_id": "toolu_of_another",
            "name": "shell",
            "arguments": "{}",
        }))
        .item(
            json!({"type": "function_call_output", "call_id": "toolu_of_another", "output": "ok"}),
        )
}

#[test]
fn a_familys_quirks_hold_on_a_custom_host() {
    let provider = Provider::saying(Wire::Chat, Reply::text("ok"));
    let (proxy, _rig) = alone(&provider, json!({}));
    for model in ["p/DeepSeek-V4-Pro", "p/Mistral-Small-24B"] {
        assert_eq!(
            proxy
                .ask(&after_a_call(model).item(message("user", "Go on.")))
                .text(),
            "ok"
        );
    }
}

#[test]
fn each_provider_gets_its_own_cache_key_and_streams_its_calls() {
    for (wire, preset, model, pointer, value) in [
        (
            Wire::Chat,
            "mistral",
            "mistral-large",
            "/prompt_cache_key",
            json!("thread"),
        ),
        (
            Wire::Chat,
            "openrouter",
            "lab/m",
            "/session_id",
            json!("thread"),
        ),
        (
            Wire::Chat,
            "openrouter",
            "lab/claude-sonnet-5",
            "/messages/0/content/0/cache_control/ttl",
            json!("1h"),
        ),
        (Wire::Chat, "zai", "glm-5.3", "/tool_stream", json!(true)),
        (Wire::Chat, "xai", "grok-4", "/header", json!("thread")),
        (
            Wire::Anthropic,
            "anthropic",
            "claude-sonnet-5",
            "/tools/0/eager_input_streaming",
            json!(true),
        ),
        (
            Wire::Responses,
            "openai-apikey",
            "gpt-5.5",
            "/prompt_cache_retention",
            json!("24h"),
        ),
    ] {
        let provider = Provider::saying(wire, Reply::text("ok"));
        let (proxy, rig) = alone(&provider, json!({"preset": preset}));
        rig.configure(json!({"cacheRetention": "long"}));
        let answer =
            proxy.ask(&Ask::new(&format!("p/{model}")).set("prompt_cache_key", json!("thread")));
        assert!(answer.completed() && answer.headers.contains_key("x-reasoning-included"));
        let mut sent = provider.last().body;
        sent["header"] = provider.last().header("x-grok-conv-id").into();
        assert_eq!(sent.pointer(pointer), Some(&value), "{preset}");
    }
}

#[test]
fn a_gateway_that_refuses_an_optional_field_is_asked_without_it_from_then_on() {
    let world = World::new(json!({}));
    let field = "eager_input_streaming";
    world.claude.script(move |seen| {
        if seen.has(field) {
            Reply::error(400, &format!("Extra inputs are not permitted: {field}"))
        } else {
            Reply::text("ok")
        }
    });
    assert_eq!([0, 1].map(|_| world.who(Ask::new(CLAUDE))), ["ok", "ok"]);
    assert_eq!(world.claude.seen().len(), 3);
}

#[test]
fn azure_is_told_the_phase_of_each_message() {
    let provider = Provider::saying(Wire::Responses, Reply::text("ok"));
    let (proxy, _rig) = alone(
        &provider,
        json!({"preset": "azure", "headers": {"authorization": "Bearer gateway"}}),
    );
    proxy
        .ask(
            &Ask::new("p/m")
                .item(message("assistant", "Done."))
                .item(message("user", "More.")),
        )
        .text();
    assert_eq!(provider.last().body["input"][1]["phase"], "final_answer");
}

#[test]
fn azures_variable_is_used_only_where_the_user_chose_the_address() {
    let mut rig = rig(&[]);
    rig.set_env("AZURE_OPENAI_API_KEY", "azure-secret");
    let proxy = rig.serve();
    let url = "https://resource.openai.azure.com";
    let mut body = json!({"name": "azure", "baseUrl": url, "liveModels": false});
    assert_eq!(
        proxy.call("POST", "/api/providers", body.clone()).status,
        400
    );
    body["apiKey"] = "${AZURE_OPENAI_API_KEY}".into();
    assert_eq!(proxy.call("POST", "/api/providers", body).status, 400);
    rig.ocx(&format!(
        "provider add azure --base-url {url} --live-models off"
    ))
    .ok();
    assert_eq!(
        rig.config()["providers"]["azure"]["apiKey"],
        "${AZURE_OPENAI_API_KEY}"
    );
}

#[test]
fn the_output_limit_fits_the_window_beside_replayed_reasoning() {
    let provider = Provider::saying(
        Wire::Chat,
        Reply::call("shell", json!({})).thinking(&"hm. ".repeat(150_000)),
    );
    let (proxy, _rig) = alone(
        &provider,
        json!({"preset": "moonshot", "defaultMaxOutputTokens": 262_144}),
    );
    let ask = Ask::new("p/kimi-k3");
    assert!(proxy.ask(&ask.clone().after(&proxy.ask(&ask))).completed());
    assert!(provider.last().body["max_tokens"].as_u64().unwrap() < 112_144);
}

#[test]
fn compaction_keeps_anthropics_cached_prefix_and_declares_the_tools_of_its_history() {
    let world = World::new(json!({"cacheRetention": "short"}));
    let compacting = |model| {
        after_a_call(model)
            .set("tools", json!([]))
            .item(json!({"type": "compaction_trigger"}))
    };
    world.who(after_a_call(CLAUDE).thread("t"));
    world.who(compacting(CLAUDE).thread("t"));
    let [turn, summary] = &world.claude.seen()[..] else {
        panic!()
    };
    for key in ["tools", "tool_choice", "system"] {
        assert_eq!(summary.body[key], turn.body[key]);
    }
    // This thread is unknown, as after a restart.
    assert_eq!(
        world.proxy.ask(&compacting(DEEPSEEK)).items()[0]["type"],
        "compaction"
    );
}

#[test]
fn too_many_images_make_codex_compact() {
    let world = World::new(json!({}));
    let image = json!({"type": "input_image", "image_url": "data:image/png;base64,AAAA"});
    let ask = Ask::new(CLAUDE).item(json!({"role": "user", "content": vec![image; 101]}));
    assert_eq!(world.proxy.ask(&ask).error().0, "context_length_exceeded");
    assert_eq!(world.claude.refusals().len(), 1);
}

#[test]
fn gemini_is_asked_once_more_without_signatures_that_it_refuses() {
    let provider = Provider::saying(Wire::Gemini, Reply::call("shell", json!({})));
    let (proxy, _rig) = alone(&provider, json!({}));
    let ask = Ask::new("p/gemini-3.5-flash");
    let next = ask.clone().after(&proxy.ask(&ask));
    provider.say(Reply::error(400, "Thought signature is not valid."));
    assert!(!proxy.ask(&next).completed());
    let signed: Vec<_> = provider
        .seen()
        .iter()
        .map(|seen| seen.has(strict::GEMINI_SIGNATURE))
        .collect();
    assert_eq!(signed, [false, true, false]);
}

#[test]
fn a_reply_that_gemini_pauses_goes_on_as_one_message_and_both_rounds_are_billed() {
    let provider = Provider::saying(Wire::Gemini, Reply::text(""));
    let paused = json!({
        "candidates": [
            {
                "content": {"parts": [{"text": "One, "}]},
                "finishReason": "CONTINUATION",
                "continuationToken": "next",
            },
        ],
        "usageMetadata": {"promptTokenCount": 30, "candidatesTokenCount": 2},
    });
    provider.say_in_turn([
        Reply::stream(&[paused]),
        Reply::text("two.").usage(40, 0, 2),
    ]);
    let (proxy, _rig) = alone(&provider, json!({}));
    assert_eq!(
        proxy.ask(&Ask::new("p/gemini-3.5-flash")).text(),
        "One, two."
    );
    assert_eq!(provider.last().body["continuationToken"], "next");
    assert_eq!(proxy.last_request()["inputTokens"], 70);
}

#[test]
fn only_reasoning_after_a_result_does_not_end_the_task() {
    for wire in Wire::ROUTED {
        let provider = Provider::saying(wire, Reply::text(""));
        let thinking = Reply::silent().thinking("Hm.");
        provider.say_in_turn([thinking.clone(), Reply::text("42").thinking("So.")]);
        let (proxy, _rig) = alone(&provider, json!({}));
        let ask = after_a_call(&format!("p/{}", wire.model()));
        let answer = proxy.ask(&ask);
        assert_eq!(answer.text(), "42", "{wire:?}");

        // The strict provider checks that the next turn keeps what the signature was made on.
        proxy
            .ask(&ask.clone().after(&answer).item(message("user", "Thanks.")))
            .text();
        provider.say(thinking);
        assert_has(proxy.ask(&ask).error().1, "only reasoning");
    }
}

#[test]
fn a_broken_call_in_the_text_is_asked_for_again() {
    let world = World::new(json!({}));
    world.deepseek.say_in_turn([
        Reply::text("<tool_call>\n{\"name\": \"shell\", \"argum"),
        Reply::text("second"),
    ]);
    assert_eq!(world.who(Ask::new(DEEPSEEK)), "second");
}

#[test]
fn an_echoed_prompt_stays_out_of_the_ledger() {
    let world = World::new(json!({}));
    world
        .claude
        .script(|seen| Reply::error(400, &format!("Could not handle {}", seen.text)));
    let ask = Ask::new(CLAUDE).item(message(
        "user",
        "PRIVATE: the prompt is too long for this context",
    ));
    assert_eq!(world.proxy.ask(&ask).error().0, "invalid_prompt");
    assert_lacks(
        format!("{} {}", world.proxy.last_request(), world.proxy.log()),
        "PRIVATE",
    );
}

#[test]
#[ignore = "needs Codex"]
fn a_role_on_a_model_without_efforts_spawns_under_a_parent_with_them() {
    for mode in ["v1", "v2"] {
        let parent = Provider::new(
            Wire::Anthropic,
            delegating(json!({"agent_type": "explorer"})),
        );
        let child = Provider::saying(Wire::Chat, Reply::text("CHILD-ANSWER"));
        let rig = rig(&[("a", &parent), ("chat", &child)])
            .with_codex("codex")
            .with(json!({"multiAgentMode": mode, "providers": {"chat": {"models": ["m"]}}}));
        rig.ocx("agent role set explorer --model chat/m").ok();
        rig.ocx("codex exec -c model_reasoning_effort=xhigh go")
            .ok();
        assert_has(parent.last().text, "CHILD-ANSWER");
        assert_eq!((child.last().model(), child.last().effort()), ("m", None));
        assert!(
            each(&rig.ocx("agent role check --json").ok().json()["roles"][0]["problems"])
                .is_empty()
        );
    }
}
