//! One name over several targets.

use ocx_testkit::client::Ask;
use ocx_testkit::{Reply, assert_has, backend};
use serde_json::json;

use crate::world::{CLAUDE, DEEPSEEK, World, child};

fn with_combo(flags: &str) -> World {
    let world = World::new(json!({}));
    world.rig.ocx(&format!("combo set c {flags}")).ok();
    world
}

#[test]
fn failover_cooldowns_a_failed_target_and_ends_in_a_503_that_names_each() {
    let world = with_combo(&format!("--targets {CLAUDE},{DEEPSEEK} --alias best"));
    assert_eq!(world.who(Ask::new("best")), "claude");
    world
        .claude
        .say(Reply::error(429, "Slow down").header("retry-after", "86400"));
    assert_eq!(
        [
            world.who(Ask::new("combo/c")),
            world.who(child("best", "c"))
        ],
        ["deepseek", "deepseek"]
    );
    world.deepseek.say(Reply::error(500, "Broken"));
    let answer = world.proxy.ask(&Ask::new("best"));
    assert_eq!(
        (
            answer.status,
            answer.error().0.as_str(),
            world.claude.seen().len()
        ),
        (503, "combo_unavailable", 2)
    );
    [
        "a/claude-sonnet-5 was skipped: cooling down",
        "d/deepseek-flash answered HTTP 500",
    ]
    .iter()
    .for_each(|state| assert_has(&answer.raw, state));
    let targets = world.proxy.get("/api/combos/c")["targets"].take();
    let cooldowns = [0, 1].map(|index| targets[index]["restingSeconds"].as_u64().unwrap());
    assert!(
        (500..=600).contains(&cooldowns[0]) && (1..=60).contains(&cooldowns[1]),
        "{cooldowns:?}"
    );
}

#[test]
fn round_robin_follows_the_weights_and_a_thread_keeps_its_target() {
    let world = with_combo(&format!(
        "--targets {CLAUDE}:3,{DEEPSEEK} --strategy round-robin"
    ));
    let served = |thread: usize| world.who(Ask::new("combo/c").thread(&thread.to_string()));
    let first: Vec<_> = (0..8).map(served).collect();
    assert_eq!(first.iter().filter(|who| *who == "claude").count(), 6);
    assert!((0..8).rev().all(|thread| served(thread) == first[thread]));
}

#[test]
fn the_entry_promises_what_all_targets_can_do_and_has_a_default_effort() {
    let world = with_combo(&format!("--targets {CLAUDE},d/plain --effort high"));
    let entry = world.proxy.entry("combo/c");
    assert_eq!(
        json!([entry["context_window"], entry["input_modalities"]]),
        json!([128_000, ["text"]])
    );
    for (ask, sent) in [
        (Ask::new("combo/c"), "high"),
        (Ask::new("combo/c").effort("low"), "low"),
    ] {
        world.who(ask);
        assert_eq!(world.claude.last().effort(), Some(sent));
    }
    assert_eq!(
        [
            "provider remove a",
            "combo remove c",
            "combo remove c --yes",
            "combo show c"
        ]
        .map(|line| world.rig.ocx(line).code),
        [5, 1, 0, 4]
    );
}

#[test]
fn an_encrypted_task_considers_only_native_targets_on_retries_too() {
    let world = with_combo(&format!("--targets {CLAUDE},gpt-5.5,{DEEPSEEK}"));
    let ask = child("combo/c", "c")
        .task(&backend::encrypt("Count."))
        .chatgpt("own");
    assert_eq!(world.who(ask.clone()), "openai");
    world.openai.say(Reply::error(500, "down"));
    assert_eq!(world.proxy.ask(&ask).error().0, "combo_unavailable");
    world
        .proxy
        .put("/api/combos/c", json!({"targets": [CLAUDE]}));
    assert_eq!(
        world.proxy.ask(&ask).error().0,
        "unreadable_encrypted_agent_task"
    );
    assert_eq!(world.claude.seen().len() + world.deepseek.seen().len(), 0);
}
