//! Where a failing child goes, and what becomes of an encrypted task.

use ocx_testkit::client::Ask;
use ocx_testkit::{
    Fault, Provider, Reply, Wire, assert_has, assert_lacks, backend, each, eventually,
};
use serde_json::{Value, json};

use crate::world::{CLAUDE, DEEPSEEK, World, child};

fn attempts(world: &World) -> Vec<String> {
    let request = world.proxy.last_request();
    each(&request["attempts"])
        .iter()
        .map(|attempt| format!("{} {}", attempt["model"], attempt["outcome"]).replace('"', ""))
        .collect()
}

fn falling_back() -> World {
    World::new(json!({"subagentModelFallback": [DEEPSEEK], "stallTimeoutSec": 1}))
}

#[test]
fn the_order_is_own_chain_global_chain_then_legacy_lines_without_repeats() {
    let world = World::new(json!({
        "subagentModelFallbackByModel": {CLAUDE: ["a/second", "nowhere/m", "a/hidden"]},
        "subagentModelFallback": [CLAUDE, "off/m", "a/second", "a/third"],
        "disabledModels": ["a/hidden"],
        "providers": {
            "off": {"adapter": "google", "baseUrl": ocx_testkit::closed_url(), "disabled": true},
        },
    }));
    world.rig.write(
        "codex/agents/old.toml",
        &format!("model = '{CLAUDE}'\nmodel_fallback = ['{DEEPSEEK}']"),
    );
    world.claude.say(Reply::error(500, "down"));
    assert_eq!(world.who(child(CLAUDE, "c")), "deepseek");
    assert_eq!(
        attempts(&world),
        [
            "a/claude-sonnet-5 failed",
            "a/second failed",
            "nowhere/m skipped",
            "a/hidden skipped",
            "off/m skipped",
            "a/third failed",
            "d/deepseek-flash served"
        ]
    );
}

#[test]
fn a_providers_fault_moves_a_child_and_never_a_main_agent() {
    let silent = |fault| Reply::text("unsent").fault(fault);
    let statuses = [401, 402, 403, 429, 500, 529].map(|status| Reply::error(status, "no"));
    for failure in statuses.into_iter().chain(
        [
            Fault::Mute,
            Fault::Stall(2),
            Fault::Error(1),
            Fault::Reset(1),
        ]
        .map(silent),
    ) {
        let world = falling_back();
        world.claude.say(failure.clone());
        assert!(!world.proxy.ask(&Ask::new(CLAUDE)).completed());
        world
            .proxy
            .put("/api/providers/a", json!({"apiKey": "sk-a-fresh-start"}));
        assert_eq!(world.who(child(CLAUDE, "c")), "deepseek", "{failure:?}");
        assert_eq!(
            (world.claude.seen().len(), world.deepseek.seen().len()),
            (2, 1)
        );
    }
    let world = falling_back();
    world
        .rig
        .configure(json!({"providers": {"a": {"baseUrl": ocx_testkit::closed_url()}}}));
    assert_eq!(world.who(child(CLAUDE, "c")), "deepseek");
}

#[test]
fn a_400_a_refusal_or_a_failure_after_content_moves_nobody() {
    let refusal = "data: {\"type\":\"message_delta\",\"delta\":{\"stop_reason\":\"refusal\"}}\n\ndata: {\"type\":\"message_stop\"}\n\n";
    let world = falling_back();
    for failure in [
        Reply::error(400, "bad"),
        Reply::raw(200, refusal),
        Reply::text("Half an answer").fault(Fault::Error(3)),
    ] {
        world.claude.say(failure);
        assert!(!world.proxy.ask(&child(CLAUDE, "c")).completed());
    }
    assert_eq!(
        (world.claude.seen().len(), world.deepseek.seen().len()),
        (3, 0)
    );
}

#[test]
fn a_child_stays_where_it_landed_while_new_ones_wait_out_retry_after() {
    let world = falling_back();
    world
        .claude
        .say(Reply::error(429, "Slow down").header("retry-after", "2"));
    world.who(child(CLAUDE, "moved"));
    world.claude.say(Reply::text("claude"));
    assert_eq!(world.who(child(CLAUDE, "early")), "deepseek");
    assert_eq!(attempts(&world)[0], "a/claude-sonnet-5 skipped");
    eventually("the rest ends", || {
        world.proxy.get("/api/providers")["providers"][0]["health"]["cooldownSeconds"].is_null()
    });
    assert_eq!(
        [
            world.who(child(CLAUDE, "late")),
            world.who(child(CLAUDE, "moved"))
        ],
        ["claude", "deepseek"]
    );
    assert_has(&world.proxy.last_request()["reason"], "Slow down");
}

#[test]
fn a_verdict_lasts_for_the_poll_interval() {
    let world = World::new(
        json!({"subagentModelFallback": [DEEPSEEK], "subagentModelFallbackPollMs": 200_000}),
    );
    world.claude.say(Reply::error(500, "down"));
    world.who(child(CLAUDE, "c"));
    let health = world.proxy.get("/api/providers")["providers"][0].take();
    assert!(
        health["state"] == "cooling down"
            && (100..=200).contains(&health["health"]["cooldownSeconds"].as_u64().unwrap()),
        "{health}"
    );
}

#[test]
fn when_all_fail_the_parent_reads_what_was_tried() {
    let world = falling_back();
    world.claude.say(Reply::error(529, "Overloaded"));
    world
        .deepseek
        .say(Reply::error(402, "Insufficient Balance"));
    let (code, message) = world.proxy.ask(&child(CLAUDE, "c")).error();
    assert_eq!(code, "invalid_prompt");
    [CLAUDE, "Overloaded", DEEPSEEK, "Insufficient Balance"]
        .iter()
        .for_each(|part| assert_has(&message, part));
}

#[test]
fn a_native_model_over_its_quota_is_skipped_for_children() {
    let world = falling_back();
    for (used, next) in [("79", "openai"), ("80", "deepseek")] {
        world
            .openai
            .say(Reply::text("openai").header("x-codex-secondary-used-percent", used));
        assert_eq!(
            [
                world.who(Ask::new("gpt-5.5")),
                world.who(child("gpt-5.5", used))
            ],
            ["openai", next]
        );
    }
}

#[test]
fn ciphertext_goes_only_where_it_can_be_read() {
    let world = falling_back();
    let reader = Provider::saying(Wire::Responses, Reply::text("reader"));
    let task = backend::encrypt("Count.");
    world.rig.configure(json!({
        "providers": {"r": reader.config()},
        "subagentModelFallback": [DEEPSEEK, "r/gpt-5.5"],
    }));
    let refused = world
        .proxy
        .ask(&child(CLAUDE, "c").task(&task).chatgpt("own"));
    assert_eq!(
        (refused.status, refused.error().0.as_str()),
        (400, "unreadable_encrypted_agent_task")
    );
    assert_has(&refused.raw, "keep-native-v1");
    assert_lacks(&refused.raw, &task);
    assert_eq!(world.who(child(CLAUDE, "plain").task("Count.")), "claude");

    world
        .rig
        .configure(json!({"providers": {"r": {"allowEncryptedV2AgentTasks": true}}}));
    assert_eq!(world.who(child(CLAUDE, "c").task(&task)), "reader");
    assert_has(reader.last().text, &task);
    world
        .rig
        .configure(json!({"subagentModelFallback": [DEEPSEEK, "gpt-5.5"]}));
    assert_eq!(world.who(child(CLAUDE, "c").task(&task)), "openai");
    assert_eq!(
        (world.claude.seen().len(), world.deepseek.seen().len()),
        (1, 0)
    );
}

#[test]
fn recovery_asks_once_for_each_thread_stores_nothing_and_fails_as_the_same_400() {
    let world = World::new(json!({"agentTaskRecovery": {"enabled": true}}));
    let ask = |thread: &str| {
        child(CLAUDE, thread)
            .task(&backend::encrypt("THE-TASK"))
            .chatgpt("own")
    };
    world
        .openai
        .say(Reply::call("repeat_task", json!({"task": "THE-TASK"})).after(200));
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| world.who(ask("c"))))));
    assert_has(world.claude.last().text, "THE-TASK");
    assert_eq!(world.openai.seen().len(), 1);
    assert_lacks(
        format!("{} {}", world.proxy.get("/api/agents"), world.proxy.log()),
        "THE-TASK",
    );
    for failure in [
        Reply::error(500, "down").after(1600),
        Reply::text("I will not."),
        Reply::call("repeat_task", json!({"task": Value::Null})),
    ] {
        world.openai.say(failure);
        assert_eq!(
            world.proxy.ask(&ask("other")).error().0,
            "unreadable_encrypted_agent_task"
        );
    }
}

#[test]
fn a_child_whose_reply_broke_off_moves_when_codex_asks_again() {
    let world = falling_back();
    world
        .claude
        .say(Reply::text("Half an answer").fault(Fault::Cut(3)));
    assert!(!world.proxy.ask(&child(CLAUDE, "c")).completed());
    assert_eq!(world.who(child(CLAUDE, "c")), "deepseek");
}

#[test]
fn a_chain_at_rest_retries_a_guess_and_keeps_a_stated_wait() {
    for (reply, calls) in [
        (Reply::error(500, "down"), 2),
        (Reply::error(429, "wait").header("retry-after", "300"), 1),
    ] {
        let world = falling_back();
        [&world.claude, &world.deepseek]
            .iter()
            .for_each(|provider| provider.say(reply.clone()));
        ["one", "two"]
            .iter()
            .for_each(|thread| assert!(!world.proxy.ask(&child(CLAUDE, thread)).completed()));
        assert_eq!(
            (world.claude.seen().len(), world.deepseek.seen().len()),
            (calls, 1)
        );
    }
}

#[test]
fn keep_alives_alone_are_a_stall() {
    let world = falling_back();
    world
        .claude
        .say(Reply::text("Half an answer").fault(Fault::KeepAlive(3)));
    assert_has(world.proxy.ask(&Ask::new(CLAUDE)).error().1, "stalled");
    let world = falling_back();
    world
        .claude
        .say(Reply::text("unsent").fault(Fault::KeepAlive(1)));
    assert_eq!(world.who(child(CLAUDE, "c")), "deepseek");
}

#[test]
fn a_child_keeps_its_model_and_its_budget_over_a_restart() {
    let World {
        proxy,
        rig,
        claude,
        deepseek,
        ..
    } = World::new(json!({"subagentModelFallback": [DEEPSEEK], "subagentBudget": {"requests": 2}}));
    claude.say(Reply::error(500, "down"));
    let ask = child(CLAUDE, "c").after(&proxy.ask(&child(CLAUDE, "c")));
    for expected in ["deepseek", "Stopped by the budget", "Stopped by the budget"] {
        rig.ocx("stop").ok();
        let proxy = rig.serve();
        assert_has(proxy.ask(&ask).text(), expected);
        proxy.last_request();
    }
    assert_eq!((claude.seen().len(), deepseek.seen().len()), (1, 3));
}

#[test]
fn a_task_that_is_not_recorded_is_not_stored_through_a_providers_error() {
    let world = World::new(json!({"recordTasks": false}));
    world
        .claude
        .say(Reply::error(422, "invalid input: PRIVATE"));
    assert_has(world.proxy.ask(&child(CLAUDE, "c")).error().1, "PRIVATE");
    let stored = format!(
        "{} {} {}",
        world.proxy.last_request(),
        world.proxy.get("/api/agents"),
        world.proxy.log()
    );
    assert_lacks(stored, "PRIVATE");
}
