//! Handing one task from one model to another, and what the ledger learns from that.
#![cfg(unix)]

use ocx_testkit::client::{Ask, message};
use ocx_testkit::{Reply, assert_has};
use serde_json::{Value, json};

use crate::desk::Desk;
use crate::world::{CLAUDE, DEEPSEEK, World, child, column, show};

fn served(desk: &Desk) -> Value {
    desk.proxy.last_request()["servedModel"].take()
}

/// A desk whose provider has the models `big` and `small` too.
fn with_two_models(mut settings: Value) -> Desk {
    let price = |input| json!({"input": input, "output": 0});
    settings["providers"] = json!({"d": {
        "models": ["big", "small", "deepseek-flash"],
        "modelContextWindows": {"small": 20_000},
        "modelCosts": {"big": price(100), "small": price(1), "deepseek-flash": price(10)},
    }});
    Desk::new(settings)
}

#[test]
fn the_planner_hands_over_at_a_commands_edit_until_the_next_prompt_and_across_a_restart() {
    let mut desk = with_two_models(json!({}));
    assert_eq!(
        desk.rig
            .ocx("combo set pair --strategy plan-then-execute --targets d/big")
            .code,
        1
    );
    desk.rig
        .ocx("combo set pair --strategy plan-then-execute --targets d/big,d/small")
        .ok();
    let mut main = desk.thread("root");
    main.0 = main.0.set("model", "combo/pair".into());
    desk.run(&mut main, "sh -c true");
    desk.run(&mut main, "echo x > made");
    assert_eq!(served(&desk), "d/big");
    assert_has(desk.provider.last().text, "write out a complete plan");
    desk.run(&mut main, "ls");
    assert_eq!(served(&desk), "d/small");
    desk.proxy.signal("KILL");
    desk.proxy.child.wait().unwrap();
    desk.proxy = desk.rig.serve();
    desk.answer(&mut main);
    assert_eq!(served(&desk), "d/small");

    let answer = main.1.take().unwrap();
    main.0 = main
        .0
        .with_results(&answer, "")
        .item(message("user", "Next."));
    desk.answer(&mut main);
    let switches = show(&desk.rig, "root")["switches"].take();
    assert_eq!(column(&switches, "to"), json!(["d/small", "d/big"]));
    assert_has(
        desk.rig.ocx("agent tree").ok(),
        "switched from d/big to d/small: combo pair, executing",
    );
}

#[test]
fn a_move_says_its_cost_holds_and_is_refused_where_it_cannot_work() {
    let desk = with_two_models(json!({}));
    let (mut worker, rig) = (desk.thread("child"), &desk.rig);
    desk.ask(
        &mut worker,
        Reply::call("exec_command", json!({"cmd": "ls"})).usage(29_000, 0, 1000),
    );
    for (model, code, words) in [
        ("d/small", 5, "a window of 20000 tokens"),
        ("d/bg", 1, "Nearest: d/big"),
        ("d/big", 0, "costs about $3.00"),
    ] {
        let moved = rig.ocx(&format!("agent move child {model}"));
        assert_eq!(moved.code, code, "{moved}");
        assert_has(moved, words);
    }
    for _ in 0..2 {
        desk.run(&mut worker, "ls");
        assert_eq!(served(&desk), "d/big");
    }
    assert_eq!(
        show(rig, "child")["switches"][0]["reason"],
        "moved by the user"
    );
    rig.ocx("agent models set --allow d/big").ok();
    assert_eq!(rig.ocx(&format!("agent move child {DEEPSEEK}")).code, 5);
}

#[test]
fn a_child_in_a_loop_is_rescued_once_and_not_past_its_budget() {
    for (budget, last_model, status) in [(100, "d/big", "stopped"), (7, DEEPSEEK, "budget")] {
        let desk = with_two_models(
            json!({"subagentChecksByRole": {"default": {"rescue": "d/big"}}, "subagentBudget": {"requests": budget}}),
        );
        let mut worker = desk.thread("child");
        for _ in 0..30 {
            desk.ask(
                &mut worker,
                Reply::text("Again.").and_call("exec_command", json!({"cmd": "false"})),
            );
            if desk.proxy.get("/api/agents/child")["status"] != "active" {
                break;
            }
        }
        let agent = show(&desk.rig, "child");
        assert_eq!(
            json!([agent["servedModel"], agent["status"]]),
            json!([last_model, status])
        );
    }
}

#[test]
fn children_keep_to_the_allowed_models_on_every_path() {
    let world = World::new(json!({
        "subagentModelFallback": [CLAUDE, "combo/both"],
        "combos": {"both": {"targets": [{"provider": "a", "model": "claude-sonnet-5"}, {"provider": "d", "model": "deepseek-flash"}]}},
    }));
    assert_has(
        world.rig.ocx("agent models set --allow nothing/*,d/*").ok(),
        "`nothing/*` fits no model",
    );
    for (index, model) in [CLAUDE, "gpt-5.5", "combo/both", "unknown"]
        .into_iter()
        .enumerate()
    {
        assert_eq!(
            world.who(child(model, &format!("c{index}"))),
            "deepseek",
            "{model}"
        );
    }
    assert_has(
        &show(&world.rig, "c0")["reason"],
        "is not allowed for sub-agents",
    );
    world.deepseek.say(Reply::error(500, "down"));
    world.proxy.ask(&child(DEEPSEEK, "failing")).error();
    world.rig.ocx("agent models set --allow nothing/*").ok();
    assert_has(
        world.proxy.ask(&child(CLAUDE, "refused")).error().1,
        "not allowed for sub-agents",
    );
    assert!(world.claude.seen().is_empty() && world.openai.seen().is_empty());
    assert_eq!(world.who(Ask::new(CLAUDE).thread("root")), "claude");
}

#[test]
fn a_check_without_a_shell_is_said_not_to_hold() {
    let desk = Desk::new(json!({"subagentChecksByRole": {"default": {"command": "true"}}}));
    let mut worker = desk.thread("child");
    desk.run(&mut worker, "touch made");
    desk.rig
        .ocx("agent role set default --deny-tools exec_command")
        .ok();
    desk.answer(&mut worker);
    assert_has(
        worker.1.unwrap().text(),
        "[Check not run: the agent has no shell",
    );
    let agent = show(&desk.rig, "child");
    assert_eq!(
        json!([agent["check"]["status"], column(&agent["warnings"], "kind")]),
        json!(["not_run", ["unenforced"]])
    );
}

#[test]
fn stats_count_each_task_with_its_own_cost_and_its_undo() {
    let desk = with_two_models(
        json!({"subagentChecksByRole": {"default": {"command": "true", "retries": 0}}}),
    );
    let mut worker = desk.thread("child");
    for (task, code) in [("one", 0), ("two", 1), ("three", 0)] {
        desk.run(&mut worker, &format!("touch {task}"));
        desk.answer(&mut worker);
        let asked = worker
            .0
            .clone()
            .with_results(&worker.1.take().unwrap(), &format!("Exit code: {code}"));
        worker.0 = asked
            .clone()
            .with_results(&desk.proxy.ask(&asked), "")
            .item(message("user", "More."));
    }
    desk.rig.ocx("agent undo child --step 5").ok();
    let row = desk.rig.ocx("agent stats --json").json()["rows"][0].take();
    assert_eq!(
        json!([
            row["tasks"],
            row["checked"],
            row["passedFirstTry"],
            row["undos"]
        ]),
        json!([3, 3, 2, 1])
    );
    let spent = show(&desk.rig, "child")["costUsd"].as_f64().unwrap();
    assert!(spent > 0.0 && (row["costPerPassedUsd"].as_f64().unwrap() - spent / 2.0).abs() < 1e-9);
    assert_has(desk.rig.ocx("agent stats").ok(), "2 of 3");
}

#[test]
fn a_rescue_model_that_is_down_leaves_the_child_on_its_own() {
    let down =
        ocx_testkit::Provider::saying(ocx_testkit::Wire::Anthropic, Reply::error(500, "down"));
    let desk = Desk::new(json!({
        "providers": {"a": down.config()},
        "subagentChecksByRole": {"default": {"command": "false", "retries": 0, "rescue": CLAUDE}},
    }));
    let mut worker = desk.thread("child");
    desk.run(&mut worker, "touch made");
    desk.answer(&mut worker);
    let mut reply = worker.1.unwrap();
    for _ in 0..2 {
        worker.0 = worker.0.with_results(&reply, "Exit code: 1");
        reply = desk.proxy.ask(&worker.0);
    }
    assert_has(reply.text(), "[Check failed");
    assert_has(
        &show(&desk.rig, "child")["warnings"][0]["message"],
        "could not be rescued by a/",
    );
    assert_eq!(
        desk.rig.ocx("agent stats --json").json()["rows"][0]["rescues"],
        0
    );
}

#[test]
fn a_command_that_leaves_a_process_behind_makes_the_check_due() {
    for (command, is_due) in [("sh -c true 2>&1", false), ("sh -c true &", true)] {
        let desk = Desk::new(json!({"subagentChecksByRole": {"default": {"command": "true"}}}));
        let mut worker = desk.thread("child");
        desk.run(&mut worker, command);
        desk.answer(&mut worker);
        assert_eq!(show(&desk.rig, "child")["check"]["required"], is_due);
    }
}
