//! Every billed token is counted, however its round ended.

use ocx_testkit::client::Ask;
use ocx_testkit::{Fault, Provider, Reply, Wire, assert_has, backend, block_on, each, eventually};
use serde_json::{Value, json};

use crate::world::{CLAUDE, DEEPSEEK, World, alone, assert_costs, child};

/// Both models cost a dollar for each 100,000 tokens.
fn priced(settings: Value) -> World {
    let price = json!({"input": 10, "output": 10});
    let world = World::new(settings);
    world.rig.configure(json!({"providers": {
        "a": {"modelCosts": {"claude-sonnet-5": price}},
        "d": {"modelCosts": {"deepseek-flash": price}},
    }}));
    world
}

/// Reports 30,000 tokens, one of them output, and fails before any content.
fn billed_failure() -> Reply {
    Reply::text("unsent")
        .usage(29_999, 0, 0)
        .fault(Fault::Error(1))
}

#[test]
pub fn a_failed_round_counts_for_the_request_the_agent_the_day_and_the_metrics() {
    let world = priced(json!({"subagentModelFallback": [DEEPSEEK]}));
    world.claude.say(billed_failure());
    world.deepseek.say(Reply::text("ok").usage(9000, 0, 1000));
    world.who(child(CLAUDE, "c"));

    let request = world.proxy.last_request();
    assert_costs(&request["attempts"][0], 0.3);
    assert_costs(&request, 0.4);
    assert_costs(
        &world.proxy.get("/api/agents")["sessions"][0]["root"]["children"][0],
        0.4,
    );
    let usage = world.proxy.get("/api/usage?by=model");
    let rows: Vec<_> = each(&usage["rows"])
        .iter()
        .map(|row| json!([row["key"], row["tokens"]]))
        .collect();
    assert_eq!(rows, [json!([CLAUDE, 30_000]), json!([DEEPSEEK, 10_000])]);
    assert_eq!(usage["totals"]["requests"], 1);
    assert_has(
        world.proxy.send(world.proxy.request("GET", "/metrics")).raw,
        r#"ocx_tokens_total{provider="a",type="input"} 29999"#,
    );
}

#[test]
fn usage_in_an_http_error_is_billed() {
    let world = priced(json!({}));
    let usage = json!({"prompt_tokens": 9000, "completion_tokens": 1000});
    let body = json!({"error": {"message": "down"}, "usage": usage});
    world.deepseek.say(Reply::raw(500, body.to_string()));
    world.proxy.ask(&Ask::new(DEEPSEEK)).error();
    assert_costs(&world.proxy.last_request(), 0.1);
}

#[test]
fn failures_spend_a_childs_budget() {
    let world = priced(json!({"subagentBudget": {"usd": 0.5}}));
    world.claude.say(billed_failure());
    let [.., last] = [(); 10].map(|()| world.proxy.ask(&child(CLAUDE, "c")));
    assert_has(last.text(), "Stopped by the budget");
    assert_eq!(world.claude.seen().len(), 2);
    assert_costs(&world.proxy.get("/api/usage")["totals"], 0.6);
}

#[test]
pub fn a_request_is_found_by_whatever_it_tried_and_by_its_id() {
    let world = priced(json!({"subagentModelFallback": [DEEPSEEK]}));
    world.claude.say(Reply::error(500, "down"));
    world.deepseek.say(Reply::error(500, "down"));
    let answer = world.proxy.ask(&child(CLAUDE, "c"));
    for (filter, count) in [
        ("--provider a", 1),
        ("--provider d", 1),
        ("--model d/deepseek-flash", 1),
        ("--provider openai", 0),
    ] {
        let found = world
            .rig
            .ocx(&format!("logs --json --outcome failed {filter}"))
            .json();
        assert_eq!(each(&found["requests"]).len(), count, "{filter}");
    }
    let id = answer.headers["x-request-id"].to_str().unwrap();
    assert_has(world.rig.ocx(&format!("logs explain {id}")).ok(), DEEPSEEK);
    assert_has(world.proxy.log(), id);
    assert_eq!(world.proxy.get(&format!("/api/logs/{id}"))["requestId"], id);
}

#[test]
fn a_cancelled_reply_is_billed_for_what_it_had_reported() {
    let world = priced(json!({}));
    world.claude.say(
        Reply::text("Half an answer")
            .usage(50_000, 0, 9)
            .fault(Fault::Stall(3)),
    );
    drop(block_on(async {
        Ask::new(CLAUDE).request(&world.proxy.url).send().await
    }));
    eventually("it is recorded", || {
        world.proxy.last_request()["outcome"] == "cancelled"
    });
    assert_eq!(world.proxy.last_request()["inputTokens"], 50_000);
}

#[test]
fn native_compaction_and_task_recovery_are_recorded() {
    let world = World::new(json!({"agentTaskRecovery": {"enabled": true}}));
    world
        .openai
        .say(Reply::call("repeat_task", json!({"task": "Count."})).usage(700, 0, 7));
    world.who(child(CLAUDE, "c").task(&backend::encrypt("Count.")));
    let compacted = json!({"output": [], "usage": {"input_tokens": 800, "output_tokens": 8}});
    world.openai.say(Reply::raw(200, compacted.to_string()));
    let compact = world
        .proxy
        .request("POST", "/v1/responses/compact")
        .bearer_auth(backend::jwt("own", 60));
    assert_eq!(
        world
            .proxy
            .send(compact.json(&Ask::new("gpt-5.5").body))
            .status,
        200
    );
    for (kind, tokens) in [("recovery", 700), ("compaction", 800)] {
        assert_eq!(
            world.proxy.get(&format!("/api/logs?kind={kind}"))["requests"][0]["inputTokens"],
            tokens
        );
    }
}

#[test]
fn a_request_has_a_row_from_its_start_and_says_when_a_crash_cut_it() {
    let mut world = priced(json!({}));
    world
        .claude
        .say(Reply::text("Half an answer").fault(Fault::Stall(3)));
    let _open = block_on(async {
        Ask::new(CLAUDE)
            .thread("t")
            .request(&world.proxy.url)
            .send()
            .await
    });
    let outcome =
        |rig: &ocx_testkit::Rig| rig.ocx("logs --json").json()["requests"][0]["outcome"].take();
    assert_eq!(outcome(&world.rig), "running");
    world.proxy.child.kill().unwrap();
    world.proxy.child.wait().unwrap();
    assert_eq!(outcome(&world.rig), "interrupted");
    assert_has(world.rig.ocx("usage").ok(), "unknown");
}

#[test]
pub fn a_total_covers_the_agents_that_its_tree_leaves_out() {
    let world = World::new(json!({}));
    world.who(child(CLAUDE, "c"));
    world.proxy.last_request();
    let copies = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 2004)
    INSERT INTO agents (thread, session, parent, role, status, requested_model, started_ms, updated_ms, client, input)
    SELECT n, session, parent, role, status, requested_model, started_ms, updated_ms, client, 1
    FROM numbers, agents WHERE thread = 'c'";
    crate::world::run_sql(&world.rig, copies);
    assert_eq!(
        world.proxy.get("/api/agents")["sessions"][0]["totals"]["tokens"],
        1050 + 2004
    );
    assert_has(
        world.rig.ocx("agent tree").ok(),
        "includes 5 agents that are not listed",
    );
}

#[test]
fn tiers_hour_long_writes_and_a_stated_cost_set_the_price() {
    let provider = Provider::saying(Wire::Anthropic, Reply::text("ok").usage(500_000, 0, 0));
    let tier = json!({"above": 100_000, "input": 5, "output": 0});
    let price = json!({"input": 1, "output": 0, "cacheWrite": 1.25, "tiers": [tier]});
    let (proxy, _rig) = alone(&provider, json!({"modelCosts": {"m": price}}));
    let cost_of = |usage: Value, usd| {
        provider.say(Reply::stream(&[
            json!({"type": "message_start", "message": {"usage": usage}}),
            json!({"type": "content_block_start", "content_block": {"type": "text", "text": "ok"}}),
            json!({"type": "message_stop"}),
        ]));
        proxy.ask(&Ask::new("p/m")).text();
        assert_costs(&proxy.last_request(), usd);
    };
    cost_of(json!({"input_tokens": 100_000}), 0.1);
    cost_of(json!({"input_tokens": 500_000}), 2.5);
    let writes = json!({"ephemeral_1h_input_tokens": 10_000});
    cost_of(
        json!({"cache_creation_input_tokens": 50_000, "cache_creation": writes}),
        0.04 * 1.25 + 0.01 * 2.0,
    );
    cost_of(json!({"input_tokens": 500_000, "cost": 0.07}), 0.07);
}
