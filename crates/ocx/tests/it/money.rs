//! Where the money went, what keeps it from going, and what providers have left.

#![cfg(unix)]

use ocx_testkit::client::{Ask, message};
use ocx_testkit::{KEY, Provider, Reply, Wire, assert_has, assert_lacks, each};
use serde_json::{Value, json};

use crate::desk::Desk;
use crate::world::{CLAUDE, DEEPSEEK, World, assert_costs, child, column, show};

/// 10,000 tokens cost a dollar, and a tenth of that from the cache.
fn desk() -> Desk {
    let price = json!({"input": 100, "output": 0, "cacheRead": 10});
    Desk::new(json!({"providers": {"d": {
        "models": ["deepseek-flash", "other"],
        "modelCosts": {"deepseek-flash": price, "other": price},
        "modelContextWindows": {"deepseek-flash": 100_000},
    }}}))
}

fn run(command: &str, cached: u64) -> Reply {
    Reply::call("exec_command", json!({"cmd": command})).usage(10_000, cached, 1)
}

fn waste(desk: &Desk) -> Value {
    let report = desk.rig.ocx("usage --waste --json").json();
    assert!(report["wastedUsd"].as_f64() <= report["spentUsd"].as_f64());
    let row = |row: &Value| {
        json!([
            row["kind"],
            row["detail"],
            row["count"],
            (row["costUsd"].as_f64().unwrap() * 100.0).round()
        ])
    };
    each(&report["rows"]).iter().map(row).collect()
}

#[test]
fn each_miss_has_its_cause_and_its_dollars_across_a_restart() {
    let mut desk = desk();
    let mut main = desk.thread("root");
    desk.ask(&mut main, run("echo 1", 0));
    desk.ask(&mut main, run("echo 2", 10_000));
    desk.proxy.signal("KILL");
    desk.proxy.child.wait().unwrap();
    desk.proxy = desk.rig.serve();
    main.0.body["tools"][0]["description"] = "Changed.".into();
    desk.ask(&mut main, run("echo 3", 0));
    main.0.body["input"][0] = message("developer", "Other instructions.");
    desk.ask(&mut main, run("echo 4", 5000));
    main.0.body["model"] = "d/other".into();
    desk.ask(&mut main, run("echo 5", 2000));
    let summary = main
        .0
        .clone()
        .header("x-codex-turn-metadata", r#"{"request_kind":"compaction"}"#);
    desk.provider
        .say(Reply::text("Summary.").usage(10_000, 10_000, 1));
    desk.proxy.ask(&summary).text();
    desk.ask(&mut main, run("echo 6", 8000));
    let misses = show(&desk.rig, "root")["cacheMisses"].take();
    assert_eq!(
        column(&misses, "cause"),
        json!([
            "first_request",
            "tools_changed",
            "instructions_changed",
            "model_changed",
            "compaction"
        ])
    );
    assert_costs(&misses[2], 0.45);
    assert_has(
        desk.rig.ocx("logs explain 3").ok(),
        "tools changed: 10k tokens were read anew, for $0.90 more",
    );
    assert_eq!(
        waste(&desk),
        json!([
            ["cache_miss", "tools_changed", 1, 90.0],
            ["cache_miss", "model_changed", 1, 72.0],
            ["cache_miss", "instructions_changed", 1, 45.0],
            ["cache_miss", "compaction", 1, 18.0],
        ])
    );
    desk.rig
        .ocx("models set-price d/other --input 10 --output 0 --cache-read 0 --reprice")
        .ok();
    assert_eq!(
        waste(&desk)[2],
        json!(["cache_miss", "model_changed", 1, 8.0])
    );
}

#[test]
fn no_dollar_of_waste_is_counted_twice() {
    let desk = desk();
    // This comes first, since a command that is left running could have written the file too.
    let mut undone = desk.thread("undone");
    desk.ask(&mut undone, run("touch made", 0));
    desk.shell("touch made");
    desk.ask(&mut undone, Reply::text("Done.").usage(10_000, 0, 1));
    desk.rig.ocx("agent undo undone").ok();
    let mut looping = desk.thread("looping");
    for _ in 0..6 {
        desk.ask(&mut looping, run("false", 10_000));
    }
    // Each poll misses the cache too, as did the work that was undone.
    let mut polling = desk.thread("polling");
    for _ in 0..4 {
        desk.ask(&mut polling, run("sleep 5", 0));
    }
    let refusal = json!({"error": {"message": "no"}, "usage": {"prompt_tokens": 5000, "completion_tokens": 0}});
    desk.ask(
        &mut desk.thread("failing"),
        Reply::raw(400, refusal.to_string()),
    );
    assert_eq!(
        waste(&desk),
        json!([
            ["polling", null, 3, 300.0],
            ["undone", null, 2, 200.0],
            ["failed_rounds", null, 1, 50.0],
            ["loops", null, 2, 20.0]
        ])
    );
}

#[test]
fn a_window_shows_what_fills_it_and_tools_that_nobody_called_are_waste() {
    let desk = desk();
    let mut main = desk.thread("root");
    let server = |name: &str, bytes| json!({"type": "namespace", "name": name, "tools": [{"type": "function", "name": "ask", "description": "x".repeat(bytes)}]});
    main.0.body["tools"]
        .as_array_mut()
        .unwrap()
        .extend([server("mcp__idle", 20_000), server("mcp__used", 4000)]);
    desk.ask(
        &mut main,
        Reply::call("mcp__used__ask", json!({})).usage(6000, 6000, 1),
    );
    main.0 = main
        .0
        .with_results(&main.1.take().unwrap(), &"y".repeat(16_000));
    desk.ask(&mut main, Reply::text("Done.").usage(10_000, 10_000, 1));
    let context = show(&desk.rig, "root")["context"].take();
    let largest = &context["largestResults"][0];
    assert_eq!(
        json!([
            context["tokens"],
            context["window"],
            column(&context["tools"], "server"),
            largest["step"]
        ]),
        json!([10_000, 100_000, ["idle", "used", null], 1])
    );
    for (part, tokens) in [
        (&context["tools"][0]["tokens"], 5000),
        (&largest["tokens"], 4000),
    ] {
        assert!(part.as_u64().unwrap().abs_diff(tokens) < 200, "{context}");
    }
    assert_has(
        desk.rig.ocx("agent show root").ok(),
        "window: 10k of 100k tokens (10%)",
    );
    assert_eq!(waste(&desk), json!([["unused_mcp_tools", "idle", 2, 10.0]]));
}

#[test]
fn by_default_only_a_main_agent_on_claude_asks_for_an_hour() {
    let world = World::new(json!({}));
    let asks_for_an_hour = |ask| {
        world.who(ask);
        world.claude.last().has(r#""ttl":"1h""#)
    };
    let main = Ask::new(CLAUDE).thread("root");
    assert_eq!(
        [main.clone(), child(CLAUDE, "kid"), Ask::new(CLAUDE)].map(asks_for_an_hour),
        [true, false, false]
    );
    world.claude.script(|seen| match seen.has("ttl") {
        true => Reply::error(400, "cache_control.ttl: Extra inputs are not permitted"),
        false => Reply::text("ok"),
    });
    assert!(!asks_for_an_hour(main));
}

#[test]
fn a_last_report_keeps_claudes_cache_unless_the_model_goes_on_calling() {
    for is_obedient in [true, false] {
        let world = World::new(
            json!({"subagentBudget": {"tokens": 20_000}, "providers": {"a": {"modelCosts": {"claude-sonnet-5": {"input": 1, "output": 1}}}}}),
        );
        world.claude.script(move |seen| {
            match seen.forbids_calls() || is_obedient && seen.has("last turn") {
                true => Reply::text("REPORT"),
                false => Reply::call("shell", json!({})).usage(30_000, 29_000, 10),
            }
        });
        let ask = child(CLAUDE, "kid");
        let told = world.who(ask.clone().after(&world.proxy.ask(&ask)));
        assert_has(told, "REPORT");
        let forbidden: Vec<_> = world
            .claude
            .seen()
            .iter()
            .map(|seen| seen.forbids_calls())
            .collect();
        assert_eq!(
            forbidden,
            if is_obedient {
                &[false, false][..]
            } else {
                &[false, false, true]
            }
        );
    }
}

#[test]
fn titles_and_summaries_have_their_own_models_and_the_agent_keeps_its_own() {
    let world = World::new(json!({"titleModel": DEEPSEEK, "summaryModel": DEEPSEEK}));
    let main = Ask::new(CLAUDE).thread("root");
    let [title, summary] = [
        r#"{"thread_source":"thread_title"}"#,
        r#"{"request_kind":"compaction"}"#,
    ]
    .map(|kind| main.clone().header("x-codex-turn-metadata", kind));
    assert_eq!(
        [&main, &title, &summary, &main].map(|ask| world.who(ask.clone())),
        ["claude", "deepseek", "deepseek", "claude"]
    );
    assert_eq!(show(&world.rig, "root")["switches"], json!([]));
    world
        .rig
        .ocx("models add d/deepseek-flash --context-window 1000")
        .ok();
    assert_eq!(
        world.who(summary.item(message("user", &"long ".repeat(2000)))),
        "claude"
    );
    assert_has(
        &world.proxy.last_request()["reason"],
        "its window is too small",
    );
    for status in [400, 500] {
        world.deepseek.say(Reply::error(status, "no"));
        assert_eq!(world.who(title.clone()), "claude");
    }
}

#[test]
fn a_spent_quota_is_passed_over_and_an_unknown_one_is_not() {
    let mut world = World::new(
        json!({"providers": {"d": {"preset": "deepseek"}}, "subagentModelFallback": [CLAUDE]}),
    );
    let balance = |provider: &Provider, reply: Reply| {
        provider.listing(move |seen| {
            assert_eq!(seen.header("authorization"), format!("Bearer {KEY}"));
            if seen.path == "/user/balance" {
                reply.clone()
            } else {
                Reply::error(404, "no")
            }
        });
    };
    let of = |is_available, amount| {
        Reply::raw(200, json!({"is_available": is_available, "balance_infos": [{"currency": "USD", "total_balance": amount}]}).to_string())
    };
    for (index, (reply, state, serves)) in [
        (of(true, "12.50"), "available", "deepseek"),
        (of(false, "0.00"), "spent", "claude"),
        (
            Reply::error(401, &format!("bad key {KEY}")),
            "unknown",
            "deepseek",
        ),
    ]
    .into_iter()
    .enumerate()
    {
        balance(&world.deepseek, reply);
        let shown = world.rig.ocx("provider quota d --json").ok();
        assert_lacks(&shown, KEY);
        assert_eq!(shown.json()["quotas"][0]["state"], state);
        world.rig.ocx("stop").ok();
        world.proxy = world.rig.serve();
        assert_eq!(world.who(child(DEEPSEEK, &format!("c{index}"))), serves);
    }
    assert_eq!(world.rig.ocx("provider quota nobody").code, 4);
}

#[test]
fn a_provider_without_a_route_is_known_by_its_headers() {
    let limited = Reply::text("first")
        .header("x-ratelimit-remaining-requests", "0")
        .header("x-ratelimit-reset-requests", "6m0s");
    let [first, second] =
        [limited, Reply::text("second")].map(|reply| Provider::saying(Wire::Chat, reply));
    let rig = crate::world::rig(&[("d", &first), ("e", &second)])
        .with(json!({"subagentModelFallback": ["e/deepseek-flash"]}));
    let proxy = rig.serve();
    assert_eq!(
        ["one", "two"].map(|id| proxy.ask(&child(DEEPSEEK, id)).text()),
        ["first", "second"]
    );
    assert_eq!(
        column(&rig.ocx("provider quota --json").json()["quotas"], "state"),
        json!(["spent", "unknown"])
    );
    assert_has(
        rig.ocx("provider quota d").ok(),
        "requests for deepseek-flash: 0 left",
    );
    second.say(Reply::error(402, "Add credit"));
    proxy.ask(&Ask::new("e/deepseek-flash"));
    assert_eq!(
        rig.ocx("provider quota e --json").json()["quotas"][0]["state"],
        "spent"
    );
}

#[test]
fn a_secret_that_a_model_repeats_is_not_kept() {
    let world = World::new(
        json!({"providers": {"a": {"headers": {"x-gate": "Bearer plainwords"}}}, "webSearchSidecar": {"exaApiKey": "otherwords"}}),
    );
    world
        .claude
        .say(Reply::text("They are plainwords and otherwords."));
    world.who(Ask::new(CLAUDE).thread("root"));
    assert_eq!(
        show(&world.rig, "root")["result"],
        "They are [masked] and [masked]."
    );
}
