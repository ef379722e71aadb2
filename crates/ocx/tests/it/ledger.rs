//! The account of requests and agents.

use ocx_testkit::client::{Ask, message};
use ocx_testkit::{Reply, assert_has, assert_lacks, backend, each};
use serde_json::json;

use crate::world::{CLAUDE, DEEPSEEK, World, child};

const FILE: &str = "ocx/ledger/ledger.sqlite";

#[test]
pub fn costs_add_up_and_an_unknown_one_stays_unknown() {
    let prices = json!({
        "a": {"modelCosts": {"claude-sonnet-5": {"input": 10, "cacheRead": 1, "output": 100}}},
    });
    let world = World::new(json!({"providers": prices}));
    for ask in [
        Ask::new(CLAUDE).thread("root"),
        Ask::new(CLAUDE).thread("root"),
        child(DEEPSEEK, "c"),
    ] {
        world.who(ask);
    }
    let usage = world.rig.ocx("usage --by role --json").json();
    assert_eq!(usage, world.proxy.get("/api/usage?by=role"));
    let rows: Vec<_> = each(&usage["rows"])
        .iter()
        .map(|row| {
            json!([
                row["key"],
                row["tokens"],
                row["cachedTokens"],
                row["costUsd"]
            ])
        })
        .collect();
    assert_eq!(
        rows,
        [
            json!(["main", 2100, 800, 0.0228]),
            json!(["default", 1050, 400, null])
        ]
    );
    assert_has(world.rig.ocx("agent tree").ok(), "≥$0.0228");
    assert_has(world.rig.ocx("logs explain 3").ok(), "unknown");
    world.who(Ask::new("gpt-5.5"));
    assert!(
        world.proxy.last_request()["costUsd"].as_f64().unwrap() > 0.0,
        "the published price was not used"
    );
}

#[test]
pub fn only_the_start_of_a_plain_task_is_recorded_and_it_stays_text() {
    let world = World::new(json!({}));
    let task = format!("\x1b[2J{}", "é".repeat(300));
    world.who(child(CLAUDE, "plain").task(&task));
    world.who(child("gpt-5.5", "sealed").task(&backend::encrypt("secret")));
    world.rig.configure(json!({"recordTasks": false}));
    world.who(child(CLAUDE, "private").item(message("user", "PRIVATE")));
    let root = world.proxy.get("/api/agents")["sessions"][0]["root"].take();
    let task_of = |thread: &str| {
        each(&root["children"])
            .iter()
            .find(|agent| agent["threadId"] == thread)
            .unwrap()["task"]
            .clone()
    };
    assert_eq!(
        json!(["plain", "sealed", "private"].map(task_of)),
        json!([
            task.chars().take(199).collect::<String>() + "…",
            "[encrypted]",
            null
        ])
    );
    world.claude.say(Reply::error(400, &task));
    world
        .proxy
        .ask(&Ask::new(&format!("a/{}", &task[..10])).thread("root"));
    ["logs", "logs explain 4", "agent tree"]
        .iter()
        .for_each(|line| assert_lacks(world.rig.ocx(line).ok(), "\x1b"));
}

#[test]
pub fn logs_can_be_followed() {
    use std::io::BufRead;
    let world = World::new(json!({}));
    let mut following = world
        .rig
        .ocx_command(&["logs", "--follow", "--json"])
        .spawn()
        .unwrap();
    let mut lines = std::io::BufReader::new(following.stdout.take().unwrap()).lines();
    for model in [CLAUDE, DEEPSEEK] {
        world.who(Ask::new(model));
        assert_has(lines.next().unwrap().unwrap(), model);
    }
    following.kill().and_then(|()| following.wait()).unwrap();
}

#[test]
fn a_damaged_database_is_set_aside_and_reported() {
    let world = World::new(json!({}));
    world.rig.write(FILE, &"not a database ".repeat(500));
    assert_eq!(world.who(Ask::new(CLAUDE)), "claude");
    assert_has(world.rig.ocx("doctor"), "damaged");
    assert_eq!(world.proxy.last_request()["servedModel"], CLAUDE);
}

/// A limit on file size makes writes fail as they do on a full disk.
#[cfg(unix)]
#[test]
fn a_full_disk_fails_no_turn_and_is_reported() {
    let mut world = World::new(json!({}));
    world.rig.ocx("stop").ok();
    world.proxy = world.rig.launch(
        world.rig.command(
            "/bin/sh",
            &[
                "-c",
                "trap '' XFSZ; ulimit -f 8; exec \"$0\" serve",
                crate::world::OCX,
            ],
        ),
        world.rig.port,
    );
    let mut socket = ocx_testkit::client::Socket::open(&world.proxy.url, &Ask::new(""));
    assert_eq!(
        [
            world.who(Ask::new(CLAUDE)),
            socket.send(&Ask::new(CLAUDE)).text()
        ],
        ["claude", "claude"]
    );
    assert_has(
        &world.proxy.get("/api/status")["ledgerError"],
        "records were lost",
    );
    world.rig.ocx("stop").ok();
    assert_has(
        &world.rig.serve().get("/api/status")["ledgerError"],
        "records were lost",
    );
}

#[test]
fn the_first_database_format_opens_and_old_records_are_pruned() {
    let world = World::new(json!({}));
    world.rig.write(FILE, "");
    rusqlite::Connection::open(world.rig.path(FILE))
        .unwrap()
        .execute_batch(include_str!("../fixtures/ledger-1.sql"))
        .unwrap();
    let stored = world.proxy.last_request();
    assert_eq!(
        json!([
            stored["servedModel"],
            stored["costUsd"],
            stored["attempts"][0]["outcome"]
        ]),
        json!(["p/m", 0.5, "served"])
    );
    assert_eq!(
        world.proxy.get("/api/agents")["sessions"][0]["root"]["task"],
        "Count."
    );
    world.who(Ask::new(CLAUDE));
    assert_eq!(
        (
            each(&world.proxy.get("/api/logs")["requests"]).len(),
            world.proxy.get("/api/agents")
        ),
        (1, json!({"sessions": [], "more": false}))
    );
}

#[test]
pub fn a_new_price_reaches_earlier_requests_once_and_changes_no_known_cost() {
    let world = World::new(json!({}));
    world
        .deepseek
        .say_in_turn([Reply::call("shell", json!({})), Reply::text("ok")]);
    (0..2).for_each(|_| drop(world.who(child(DEEPSEEK, "c"))));
    for input in [100, 999] {
        world
            .rig
            .ocx(&format!(
                "models set-price {DEEPSEEK} --input {input} --output 0"
            ))
            .ok();
        let agent = crate::world::show(&world.rig, "c");
        for total in [&agent, &world.rig.ocx("usage --json").json()["totals"]] {
            crate::world::assert_costs(total, 0.2);
            assert_eq!(
                json!([
                    total["requests"],
                    total["tokens"],
                    total["unpricedRequests"]
                ]),
                json!([2, 2100, 0])
            );
        }
        crate::world::assert_costs(&agent["steps"][0], 0.1);
        crate::world::assert_costs(&world.proxy.last_request(), 0.1);
    }
    let found = |flags: &str| {
        each(&world.rig.ocx(&format!("logs --json {flags}")).json()["requests"]).len()
    };
    assert_eq!(
        [
            "--since 1h",
            "--until 1d",
            "--since 2001-02-03T04:05",
            "--role main"
        ]
        .map(found),
        [2, 0, 2, 0]
    );
    assert_has(world.rig.ocx("logs --since soon"), "such as 2h");
}
