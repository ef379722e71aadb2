//! Seeing what an agent does, and steering it.

use ocx_testkit::client::{Ask, message};
use ocx_testkit::{Provider, Reply, Wire, assert_has, assert_lacks};
use serde_json::json;

use crate::world::{
    CLAUDE, DEEPSEEK, World, alone, assert_each_extends_the_last, child, column, show, slug,
};

const SECRET: &str = "sk-live-Zx81kkQp02mmTTa7";

fn patch(path: &str) -> Reply {
    Reply::call(
        "apply_patch",
        json!({"patch": format!("*** Begin Patch\n*** Update File: {path}\n*** End Patch")}),
    )
}

#[test]
pub fn steps_are_short_masked_and_private_when_asked() {
    for records in [true, false] {
        let world = World::new(json!({"recordTasks": records}));
        world.deepseek.say_in_turn([
            Reply::call(
                "shell",
                json!({"cmd": format!("use {SECRET} {}", "long ".repeat(9000))}),
            ),
            patch("a.txt"),
            Reply::text(format!("Done with {SECRET}.")),
        ]);
        let mut ask = child(DEEPSEEK, "c").item(message("user", SECRET));
        for output in [
            "Wall time: 1.5 seconds\nProcess exited with code 2\nOutput:\nExit code: 0",
            "Success.",
            "",
        ] {
            ask = ask.clone().with_results(&world.proxy.ask(&ask), output);
        }
        let agent = show(&world.rig, "c");
        assert_eq!(agent, world.proxy.get("/api/agents/c"));
        let first = &agent["steps"][0];
        assert_eq!(
            json!([first["exitCode"], first["outcome"], first["durationMs"]]),
            json!([2, "failed", 1500])
        );
        let stored = json!([
            first["arguments"].as_str().map(|own| own.chars().count()),
            agent["files"],
            agent["result"]
        ]);
        assert_eq!(
            stored,
            if records {
                json!([200, ["a.txt"], "Done with [masked]."])
            } else {
                json!([null, [], null])
            }
        );
        world.rig.ocx("stop").ok();
        assert_eq!(show(&world.rig, "c"), agent);
        assert_lacks(crate::world::stored_text(&world.rig), SECRET);
    }
}

#[test]
pub fn an_agent_is_found_by_id_prefix_or_name_and_the_tree_fits() {
    let world = World::new(json!({}));
    world.who(Ask::new(CLAUDE).thread("root"));
    for thread in ["abc1", "abd2"] {
        world.who(child(CLAUDE, thread).item(message("user", &"漢字 task ".repeat(50))));
    }
    assert_eq!(
        ["abc", "main"].map(|name| show(&world.rig, name)["threadId"].take()),
        ["abc1", "root"]
    );
    let ambiguous = world.rig.ocx("agent show ab");
    ["abc1", "abd2"]
        .iter()
        .for_each(|thread| assert_has(&ambiguous, thread));
    assert_eq!(
        [ambiguous.code, world.rig.ocx("agent say nobody hi").code],
        [1, 4]
    );
    for width in [30, 60, 100] {
        let tree = ocx_testkit::Rig::finish(
            world
                .rig
                .ocx_command(&["agent", "tree"])
                .env("COLUMNS", width.to_string())
                .spawn()
                .unwrap(),
        )
        .ok()
        .stdout;
        assert!(
            tree.contains("task: 漢字")
                && tree
                    .lines()
                    .all(|line| console::measure_text_width(line) <= width),
            "{tree}"
        );
    }
}

#[test]
pub fn a_note_arrives_once_and_keeps_its_place_over_failures_and_restarts() {
    for (wire, client_keeps_it) in [
        (Wire::Chat, true),
        (Wire::Anthropic, false),
        (Wire::Gemini, true),
        (Wire::Responses, false),
    ] {
        let working = Reply::call("shell", json!({})).thinking("Hm.");
        let provider = Provider::saying(wire, working.clone());
        let (mut proxy, rig) = alone(&provider, json!({}));
        let mut ask = child(&slug("p", &provider), "c");
        ask = ask.clone().after(&proxy.ask(&ask));
        assert_eq!(
            rig.ocx("agent say c TURN-LEFT --json").json()["delivered"],
            false
        );
        provider.say(Reply::error(400, "No"));
        assert!(
            proxy.ask(&ask).items().is_empty()
                && show(&rig, "c")["notes"][0]["deliveredMs"].is_null()
        );
        provider.say(working);
        for step in 0..3 {
            let mut answer = proxy.ask(&ask);
            answer
                .events
                .retain(|event| client_keeps_it || event["item"]["role"] != "user");
            ask = ask.with_results(&answer, &format!("result {step}"));
            assert_eq!(provider.last().text.matches("TURN-LEFT").count(), 1);
            rig.ocx("stop").ok();
            proxy = rig.serve();
        }
        assert_each_extends_the_last(&provider.seen());
        assert_has(rig.ocx("agent show c").ok(), "note (delivered");
    }
}

#[test]
pub fn children_are_stopping_until_they_stop_and_resume_lets_one_go_on() {
    let world = World::new(json!({}));
    world
        .claude
        .say(Reply::call("exec_command", json!({"cmd": "make all"})));
    let asks = ["one", "two"]
        .map(|thread| child(CLAUDE, thread).after(&world.proxy.ask(&child(CLAUDE, thread))));
    world.who(Ask::new(DEEPSEEK).thread("root"));
    assert_eq!(show(&world.rig, "one")["activity"], "exec_command make all");
    assert_has(
        world.rig.ocx("agent stop --all").ok(),
        "may still run: make all",
    );
    assert_has(world.who(asks[0].clone()), "Stopped by the user");
    assert_eq!(
        ["one", "two", "root"].map(|thread| show(&world.rig, thread)["status"].take()),
        ["stopped", "stopping", "done"]
    );
    world.rig.ocx("agent resume one").ok();
    assert_eq!(world.rig.ocx("agent resume one").code, 5);
    world.claude.say(Reply::text("Back."));
    assert_eq!(world.who(asks[0].clone()), "Back.");
    assert_has(world.who(asks[1].clone()), "Stopped by the user");
}

#[test]
pub fn only_agents_at_work_together_conflict_and_the_second_is_told() {
    let world = World::new(json!({}));
    let edit = |ask: Ask, path: &str, output: &str, ends: bool| {
        world.deepseek.say_in_turn([
            patch(path),
            if ends {
                Reply::text("Done.")
            } else {
                Reply::call("shell", json!({}))
            },
        ]);
        world
            .proxy
            .ask(&ask.clone().with_results(&world.proxy.ask(&ask), output));
        world.deepseek.last().has("Another agent")
    };
    let told = [
        edit(
            Ask::new(DEEPSEEK).thread("root"),
            "a.txt",
            "Success.",
            false,
        ),
        edit(child(DEEPSEEK, "earlier"), "a.txt", "Success.", true),
        edit(child(DEEPSEEK, "first"), "a.txt", "Success.", false),
        edit(
            child(DEEPSEEK, "refused"),
            "a.txt",
            "apply_patch verification failed",
            false,
        ),
        edit(
            child(DEEPSEEK, "second"),
            "./src/../a.txt",
            "Success.",
            false,
        ),
    ];
    assert_eq!(told, [false, false, false, false, true]);
    let warned = ["root", "earlier", "first", "refused", "second"]
        .map(|thread| column(&show(&world.rig, thread)["warnings"], "kind"));
    assert_eq!(
        json!(warned),
        json!([[], [], ["conflict"], [], ["conflict"]])
    );
    assert_has(
        world.rig.ocx("agent tree").ok(),
        "second also changed a.txt",
    );
}

#[test]
pub fn the_latest_session_holds_still_and_a_parents_interrupt_is_seen() {
    let world = World::new(json!({}));
    world.claude.say(Reply::call("shell", json!({})));
    for (thread, session) in [
        ("older-child", "older"),
        ("newer-child", "newer"),
        ("older-child", "older"),
    ] {
        world.who(Ask::new(CLAUDE).child(thread, session));
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    assert_has(world.rig.ocx("agent tree").ok(), "newer-child");
    world
        .deepseek
        .say(Reply::call("close_agent", json!({"target": "newer-child"})));
    let main = Ask::new(DEEPSEEK).thread("newer");
    world.who(main.clone().with_results(&world.proxy.ask(&main), "{}"));
    assert_eq!(show(&world.rig, "newer-child")["status"], "cancelled");
    assert_has(
        world.rig.ocx("agent stop --all newer").ok(),
        "Session older has running children too",
    );
}
