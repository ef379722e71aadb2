//! Shared budgets, loops, cheap waits and tools by role.

use ocx_testkit::client::{Ask, message};
use ocx_testkit::{Provider, Reply, Wire, assert_has, assert_lacks};
use serde_json::json;

use crate::world::{
    CLAUDE, DEEPSEEK, World, alone, assert_each_extends_the_last, child, column, show, slug,
};

/// Runs an agent until it answers, for at most 20 requests. Returns its last words.
fn work(world: &World, mut ask: Ask, output: impl Fn(usize) -> String) -> Option<String> {
    for step in 0..20 {
        let answer = world.proxy.ask(&ask);
        if answer
            .items()
            .iter()
            .all(|item| item["type"] != "function_call")
        {
            return Some(answer.text());
        }
        ask = ask.with_results(&answer, &output(step));
    }
    None
}

#[test]
pub fn a_shared_budget_warns_then_ends_every_agent_in_a_report_and_outlasts_a_restart() {
    for per in ["session", "day"] {
        let mut world = World::new(json!({"providers": {
            "d": {"modelCosts": {"deepseek-flash": {"input": 100, "output": 0}}},
            "a": {"modelCosts": {"claude-sonnet-5": {"input": 0, "output": 0}}},
        }}));
        world
            .rig
            .ocx(&format!("agent budget set --per {per} --usd 0.5"))
            .ok();
        world
            .deepseek
            .say(Reply::text("So far.").and_call("shell", json!({})));
        let main = Ask::new(DEEPSEEK).thread("root");
        let main = main.clone().after(&world.proxy.ask(&main));
        let report = work(&world, child(DEEPSEEK, "c"), |step| step.to_string()).unwrap();
        assert_has(
            &report,
            &format!(
                "`ocx agent budget set --per {per} --usd N` raises it. Its work may be incomplete.]\n\nSo far."
            ),
        );
        assert_eq!(
            world
                .deepseek
                .seen()
                .iter()
                .map(|seen| seen.has("ocx budget for"))
                .collect::<Vec<_>>(),
            [false, false, true, true]
        );
        assert!(world.who(main).ends_with("So far.") && world.deepseek.last().forbids_calls());
        world.rig.ocx("stop").ok();
        world.proxy = world.rig.serve();
        assert_has(world.who(child(DEEPSEEK, "late")), "Stopped by the budget");
        assert_eq!(world.deepseek.seen().len(), 5);
        assert_eq!(
            world.who(Ask::new(CLAUDE).thread("other")) == "claude",
            per == "session"
        );
        assert_eq!(
            world.proxy.ask(&Ask::new(CLAUDE)).completed(),
            per == "session"
        );
        world
            .rig
            .ocx(&format!("agent budget set --per {per} --usd 9"))
            .ok();
        assert_eq!(world.who(child(CLAUDE, "late")), "claude");
        assert_eq!(
            column(&show(&world.rig, "root")["warnings"], "kind"),
            json!(["budget", "budget"])
        );
    }
}

#[test]
fn a_looping_child_is_told_once_and_then_reports() {
    for cycle in 1..=4 {
        let world = World::new(json!({}));
        world.claude.script(move |seen| {
            Reply::text("Stuck.")
                .thinking("Again.")
                .and_call("shell", json!({"cmd": seen.results().len() % cycle}))
        });
        let report = work(&world, child(CLAUDE, "c"), |step| {
            format!(
                "Chunk ID: {step}\nWall time: 0.{step} seconds\nProcess exited with code 1\nOutput:\nsame"
            )
        });
        assert_has(report.unwrap(), "was in a loop");
        let seen = world.claude.seen();
        assert!(seen.len() <= 15 && world.claude.last().forbids_calls());
        assert_eq!(
            world
                .claude
                .last()
                .text
                .matches("You are in a loop")
                .count(),
            1
        );
        assert_each_extends_the_last(&seen);
        assert_eq!(
            column(&show(&world.rig, "c")["warnings"], "kind"),
            json!(["loop"])
        );
    }
}

#[test]
fn changing_output_a_running_process_a_main_agent_and_the_switch_are_left_alone() {
    let world = World::new(json!({}));
    world.deepseek.say(Reply::call("shell", json!({})));
    let same = |_| "same".to_owned();
    assert_eq!(
        work(&world, child(DEEPSEEK, "changing"), |step| step.to_string()),
        None
    );
    assert_eq!(
        work(&world, child(DEEPSEEK, "polling"), |_| {
            "Process running with session ID 7\nOutput:\n".into()
        }),
        None
    );
    assert_eq!(work(&world, Ask::new(DEEPSEEK).thread("root"), same), None);
    world.rig.ocx("agent brakes set --loops off").ok();
    assert_eq!(work(&world, child(DEEPSEEK, "free"), same), None);
    let warned = ["changing", "polling", "root", "free"]
        .map(|thread| column(&show(&world.rig, thread)["warnings"], "kind"));
    assert_eq!(json!(warned), json!([[], [], ["loop"], []]));
}

#[test]
fn a_polling_parent_is_answered_by_ocx_until_there_is_news() {
    for (is_on, calls) in [(true, 4), (false, 20)] {
        let world = World::new(json!({"cheapWaits": is_on}));
        world.deepseek.say(Reply::call("shell", json!({})));
        world.who(child(DEEPSEEK, "busy"));
        world
            .claude
            .say(Reply::call("wait_agent", json!({"timeout_ms": 10_000})).thinking("Wait."));
        work(&world, Ask::new(CLAUDE).thread("root"), |step| {
            json!({"timed_out": step != 18}).to_string()
        });
        assert_eq!(world.claude.seen().len(), calls);
        assert_each_extends_the_last(&world.claude.seen());
        assert_eq!(show(&world.rig, "root")["state"], "waiting");
        world.deepseek.say(Reply::text("Done."));
        world.who(child(DEEPSEEK, "busy"));
        work(&world, Ask::new(CLAUDE).thread("root"), |_| {
            json!({"timed_out": true}).to_string()
        });
        assert_eq!(
            world.claude.seen().len(),
            calls + 20,
            "with no child at work, each wait is the model's"
        );
    }
}

#[test]
fn a_denied_tool_is_not_offered_and_its_call_is_answered_in_the_same_request() {
    let tools =
        json!([{"type": "function", "name": "shell"}, {"type": "function", "name": "erase"}]);
    for wire in Wire::ROUTED {
        let provider = Provider::saying(wire, Reply::text("Done."));
        let (proxy, rig) = alone(&provider, json!({}));
        assert_has(
            rig.ocx("agent role set default --deny-tools erase,erasr")
                .ok(),
            "no sandbox",
        );
        assert!(!rig.path("codex/agents").exists());
        let denied = Reply::call("erase", json!({})).thinking("Try it.");
        provider.say_in_turn([
            denied.clone(),
            denied.clone().and_call("shell", json!({})),
            Reply::text("Done."),
        ]);
        let ask = child(&slug("p", &provider), "c").set("tools", tools.clone());
        let answer = proxy.ask(&ask);
        assert_eq!(
            answer
                .items()
                .iter()
                .filter_map(|item| item["name"].as_str())
                .collect::<Vec<_>>(),
            ["shell"]
        );
        assert_eq!(proxy.ask(&ask.clone().after(&answer)).text(), "Done.");
        assert_lacks(&provider.last().body["tools"], "erase");
        assert_eq!(provider.last().text.matches("Not run").count(), 2);
        assert_each_extends_the_last(&provider.seen());
        let agent = show(&rig, "c");
        assert_eq!(
            json!([
                column(&agent["steps"], "outcome"),
                column(&agent["warnings"], "kind"),
                agent["tokens"]
            ])
            .to_string()
            .replace(
                r#""denied_tool","unenforced""#,
                r#""unenforced","denied_tool""#
            ),
            r#"[["denied","denied","done"],["unenforced","denied_tool"],3150]"#
        );

        provider.say(denied);
        assert_has(
            proxy.ask(&ask.item(message("user", "More."))).error().1,
            "may not use",
        );
        assert_eq!(provider.seen().len(), 3 + 9);
        proxy.ask(
            &Ask::new(&slug("p", &provider))
                .thread("root")
                .set("tools", tools.clone()),
        );
        assert_has(&provider.last().body["tools"], "erase");
    }
}
