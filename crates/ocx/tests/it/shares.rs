//! What a total is made of: its estimated part, and each model's share of an agent.

use ocx_testkit::client::Ask;
use ocx_testkit::{Provider, Proxy, Reply, Wire, assert_has, assert_lacks};
use serde_json::{Value, json};

use crate::members::{ADMIN, add, call, gateway_rig, get, with_token};
use crate::world::{CLAUDE, DEEPSEEK, World, assert_costs, child, column, show};

fn page(proxy: &Proxy, path: &str) -> String {
    let answer = call(proxy, ADMIN, &format!("GET {path}"), json!({}));
    assert_eq!(answer.status, 200, "{path}");
    answer.raw
}

#[test]
pub fn totals_mark_their_estimated_part() {
    let provider = Provider::saying(Wire::Chat, Reply::text("counted").usage(100, 0, 1));
    let rig = gateway_rig(&provider);
    let token = add(&rig, "ada");
    let proxy = rig.serve();
    let turn = || proxy.ask(&with_token(Ask::new(DEEPSEEK).thread("root"), &token));
    let commands = ["usage", "agent tree", "agent show root", "member list"];
    turn();
    // The parts of a window are always estimates.
    for command in commands {
        assert_lacks(
            rig.ocx(command)
                .ok()
                .stdout
                .split("window:")
                .next()
                .unwrap(),
            "~",
        );
    }

    provider.say(Reply::text("nobody counted these words").usage(0, 0, 0));
    turn();
    let request = get(&proxy, ADMIN, "/api/logs")["requests"][0].take();
    assert_eq!(request["attempts"][0]["estimated"], true);
    let tokens = ["inputTokens", "outputTokens"].map(|key| request[key].as_i64().unwrap());
    let part = |total: &Value| json!([total["estimatedTokens"], total["estimatedCostUsd"]]);
    let usage = rig.ocx("usage --json").json();
    let session = get(&proxy, ADMIN, "/api/agents")["sessions"][0].take();
    let member = rig.ocx("member list --json").json()["members"][0].take();
    for total in [
        &usage["totals"],
        &usage["rows"][0],
        &session["totals"],
        &session["root"],
        &member["today"],
        &member["thisMonth"],
    ] {
        assert_eq!(
            part(total),
            json!([tokens[0] + tokens[1], request["costUsd"]])
        );
    }
    assert_eq!(usage["totals"]["tokens"], 101 + tokens[0] + tokens[1]);
    for command in commands {
        assert_has(rig.ocx(command), "~$");
    }
    for path in ["/", "/usage", "/agents", "/agent?id=root", "/members"] {
        let page = page(&proxy, path);
        assert_has(&page, "~$");
        assert_has(page, "estimated tokens");
    }
}

#[test]
pub fn an_agent_is_shown_with_every_model_that_served_it() {
    const THIRD: &str = "d/deepseek-pro";
    let price = json!({"input": 10, "output": 10});
    let world = World::new(json!({"providers": {
        "a": {"modelCosts": {"claude-sonnet-5": price}},
        "d": {"models": ["deepseek-flash", "deepseek-pro"], "modelCosts": {"deepseek-flash": price}},
    }}));
    for (model, input) in [
        (CLAUDE, 29_000),
        (CLAUDE, 29_000),
        (THIRD, 29_000),
        (DEEPSEEK, 9000),
    ] {
        for provider in [&world.claude, &world.deepseek] {
            provider.say(Reply::text("ok").usage(input, 0, 1000));
        }
        world.who(child(model, "kid"));
    }
    let agent = show(&world.rig, "kid");
    assert_eq!(agent["servedModel"], DEEPSEEK);
    assert_eq!(
        ["model", "requests", "tokens"].map(|key| column(&agent["models"], key)),
        [
            json!([CLAUDE, THIRD, DEEPSEEK]),
            json!([2, 1, 1]),
            json!([60_000, 30_000, 10_000])
        ]
    );
    assert_costs(&agent["models"][0], 0.6);
    for shown in [
        world.rig.ocx("agent tree").to_string(),
        world.rig.ocx("agent show kid").to_string(),
        world.proxy.send(world.proxy.request("GET", "/agents")).raw,
        world
            .proxy
            .send(world.proxy.request("GET", "/agent?id=kid"))
            .raw,
    ] {
        for wanted in [
            "3 models",
            "claude-sonnet-5: 60% of tokens (60k), 2 requests, $0.60",
            "deepseek-pro: 30%",
            "deepseek-flash (latest): 10%",
        ] {
            assert_has(&shown, wanted);
        }
    }
}
