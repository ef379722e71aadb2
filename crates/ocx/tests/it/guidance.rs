//! What a parent is told about delegating.

use ocx_testkit::client::{Ask, Socket, message};
use ocx_testkit::{assert_has, assert_lacks, backend, each};
use serde_json::{Value, json};

use crate::world::{CLAUDE, DEEPSEEK, World};

/// What was added to the system text of a request to Claude.
fn added(world: &World, ask: Ask) -> String {
    world.who(ask);
    each(&world.claude.last().body["system"])[1..]
        .iter()
        .map(|block| block["text"].as_str().unwrap())
        .collect()
}

fn on_v2(settings: Value) -> String {
    let text = added(&World::new(settings), Ask::new(CLAUDE).v2());
    text.replace("<ocx_subagent_guidance>", "")
        .replace("</ocx_subagent_guidance>", "")
}

#[test]
fn built_in_guidance_names_the_model_a_fitting_effort_and_the_roster() {
    let text = on_v2(json!({
        "injectionModel": "gpt-5.5",
        "injectionEffort": "max",
        "subagentModels": ["gpt-5.5", "gpt-one"],
    }));
    [
        "model \"gpt-5.5\" with reasoning_effort \"xhigh\"",
        "gpt-5.5 (low/medium/high/xhigh)",
        "fork_turns: \"none\"",
        "self-contained",
    ]
    .iter()
    .for_each(|part| assert_has(&text, part));
    assert_lacks(text, "gpt-one");
}

#[test]
fn it_is_sent_only_when_something_resolves() {
    for (settings, sent) in [
        (json!({}), false),
        (
            json!({"injectionEffort": "high", "injectionPrompt": "Mine."}),
            false,
        ),
        (
            json!({"injectionModel": "d/gone", "subagentModels": ["gpt-one"]}),
            false,
        ),
        (
            json!({"injectionModel": DEEPSEEK, "multiAgentGuidanceEnabled": false}),
            false,
        ),
        (json!({"subagentModels": ["gpt-two"]}), true),
        (json!({"subagentModelFallback": [DEEPSEEK]}), true),
    ] {
        assert_eq!(!on_v2(settings.clone()).is_empty(), sent, "{settings}");
    }
}

#[test]
fn over_its_budget_the_roster_goes_and_the_spawn_instruction_stays() {
    let ids: Vec<_> = (0..5)
        .map(|n| format!("deepseek-flash-{n}-{}", "x".repeat(60)))
        .collect();
    let roster: Vec<_> = ids.iter().map(|id| format!("d/{id}")).collect();
    let text = on_v2(json!({
        "providers": {"d": {"models": ids}},
        "subagentModels": roster,
        "injectionModel": CLAUDE,
    }));
    assert!(
        text.len() <= 700
            && text.contains(CLAUDE)
            && text.contains("self-contained task.")
            && !text.contains("xxx"),
        "{text}"
    );
}

#[test]
fn a_custom_prompt_fills_its_placeholders() {
    for (mut settings, expected) in [
        (
            json!({
                "injectionModel": DEEPSEEK,
                "injectionEffort": "low",
                "subagentModelFallback": [CLAUDE],
            }),
            "d/deepseek-flash|low||a/claude-sonnet-5",
        ),
        (
            json!({"subagentModels": ["gpt-5.5"]}),
            "||gpt-5.5 (low/medium/high/xhigh)|",
        ),
        (json!({"injectionModel": "gpt-gone"}), "|||"),
        (json!({"injectionModel": "x/{{roster}}"}), "x/{{roster}}|||"),
    ] {
        settings["injectionPrompt"] = "{{model}}|{{effort}}|{{roster}}|{{fallback}}".into();
        assert_eq!(on_v2(settings), expected);
    }
}

#[test]
fn a_list_reads_well_after_a_sentence_and_after_a_colon() {
    for (prompt, expected) in [
        (
            "Delegate to {{model}}.{{roster}}{{fallback}}",
            "Delegate to d/deepseek-flash. Sub-agent models (efforts): gpt-5.5 \
             (low/medium/high/xhigh).",
        ),
        (
            "Others: {{roster}}.",
            "Others: gpt-5.5 (low/medium/high/xhigh).",
        ),
    ] {
        assert_eq!(
            on_v2(
                json!({"injectionModel": DEEPSEEK, "subagentModels": ["gpt-5.5"], "injectionPrompt": prompt})
            ),
            expected
        );
    }
}

#[test]
fn v1_gets_only_proactive_text_and_only_at_the_top_efforts() {
    let world = World::new(
        json!({"injectionModel": DEEPSEEK, "injectionEffort": "low", "injectionPrompt": "Mine."}),
    );
    assert_eq!(added(&world, Ask::new(CLAUDE).v1().effort("xhigh")), "");
    assert_eq!(added(&world, Ask::new(CLAUDE).effort("max")), "");
    for effort in ["max", "ultra"] {
        assert_eq!(
            added(&world, Ask::new(CLAUDE).v1().effort(effort)),
            ocx_policy::guidance::PROACTIVE
        );
        assert_eq!(world.claude.last().effort(), Some("max"));
    }
    world.rig.ocx("agent injection set --guidance off").ok();
    assert_eq!(added(&world, Ask::new(CLAUDE).v1().effort("max")), "");
}

#[test]
fn the_surface_is_found_wherever_the_tools_are_on_both_transports() {
    let world = World::new(json!({"injectionModel": DEEPSEEK}));
    let tools = Ask::new("").v2().body["tools"].take();
    for ask in [
        Ask::new("gpt-two").item(json!({"type": "additional_tools", "tools": tools})),
        Ask::new("gpt-two").item(json!({
            "type": "tool_search_output",
            "call_id": "s",
            "tools": tools,
        })),
        Ask::new("gpt-two").item(message(
            "developer",
            "<multi_agent_role>You lead.</multi_agent_role>",
        )),
        Ask::new("gpt-two").set(
            "tools",
            json!([
                {
                    "type": "custom",
                    "name": "exec",
                    "description": "tools.collaboration__followup_task(…)",
                },
            ]),
        ),
    ] {
        world.who(ask.clone());
        assert_has(&world.openai.last().body["input"][1], DEEPSEEK);
        Socket::open(&world.proxy.url, &ask.clone().chatgpt("own"))
            .send(&ask)
            .text();
        assert_has(&world.openai.last().body["input"][1], DEEPSEEK);
    }
}

#[test]
fn a_session_keeps_its_bytes_when_the_settings_change() {
    let world = World::new(json!({"injectionModel": DEEPSEEK}));
    let first = added(&world, Ask::new(CLAUDE).v2().thread("old"));
    world.rig.ocx("agent injection set --model gpt-two").ok();
    assert_eq!(
        added(
            &world,
            Ask::new(CLAUDE)
                .v2()
                .thread("old")
                .item(message("user", "More."))
        ),
        first
    );
    assert_has(
        added(&world, Ask::new(CLAUDE).v2().thread("new")),
        "gpt-two",
    );
}

#[test]
fn a_bare_native_model_is_qualified_only_by_the_requests_own_account() {
    let world = World::new(json!({"injectionModel": "gpt-5.5", "injectionPrompt": "[{{model}}]"}));
    world
        .rig
        .write("ocx/accounts/work/auth.json", &backend::login("work", 3600));
    for (model, expected) in [("work/gpt-two", "[work/gpt-5.5]"), ("gpt-two", "[gpt-5.5]")] {
        world.who(Ask::new(model).v2());
        assert_has(world.openai.last().text, expected);
    }
}
