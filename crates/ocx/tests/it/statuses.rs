//! What is said of agents and requests is true now, and they are found by what people type.

use ocx_testkit::client::Ask;
use ocx_testkit::{Fault, Reply, assert_has, assert_lacks, each, eventually};
use serde_json::json;

use crate::world::{CLAUDE, DEEPSEEK, World, child, show};

fn page(world: &World, path: &str) -> String {
    world.proxy.send(world.proxy.request("GET", path)).raw
}

#[test]
pub fn an_unread_note_is_withdrawn() {
    let world = World::new(json!({}));
    let ocx = |line: &str| world.rig.ocx(line);
    world.who(Ask::new(CLAUDE).thread("root"));
    ocx("agent say main NEVER").ok();
    ocx("agent say main --withdraw").ok();
    assert_eq!(ocx("agent say main --withdraw").code, 5);
    world.who(Ask::new(CLAUDE).thread("root"));
    assert_lacks(world.claude.last().text, "NEVER");
}

#[test]
fn an_ended_client_takes_no_order() {
    const ROOT: &str = "01a2cc1b-0c83-75d1-8400-bb63f3047a2e";
    let world = World::new(json!({}));
    let home = ocx_codex::home::CodexHome(world.rig.path("codex"));
    let lock =
        ocx_codex::files::lock(&ocx_codex::threads::writer_lock(&home, ROOT).unwrap()).unwrap();
    world.who(Ask::new(CLAUDE).thread(ROOT));
    world.deepseek.say(Reply::call("shell", json!({})));
    world.who(Ask::new(DEEPSEEK).child("kid", ROOT));
    let ocx = |line: &str| world.rig.ocx(line);
    ocx("agent say main LATE").ok();
    ocx("agent stop kid").ok();

    drop(lock);
    for line in ["agent say main more", "agent resume kid"] {
        let refused = ocx(line);
        assert_has(&refused, "its client has ended");
        assert_eq!(refused.code, 5);
    }
    assert_has(
        ocx("agent show main").ok(),
        "note (not read: its client has ended): LATE",
    );
}

#[test]
fn an_agent_that_waits_out_a_rate_limit_says_so() {
    let world = World::new(json!({"busyWaitSec": 3}));
    world.claude.say(Reply::error(429, "Slow down"));
    std::thread::scope(|scope| {
        scope.spawn(|| world.proxy.ask(&Ask::new(CLAUDE).thread("root")));
        eventually("it waits", || {
            world
                .proxy
                .get("/api/agents")
                .to_string()
                .contains(&format!("waiting for {CLAUDE}"))
        });
    });
    assert!(show(&world.rig, "root")["activity"].is_null());
}

#[test]
fn an_open_call_grows_and_once_interrupted_is_no_case_for_a_price() {
    let mut world = World::new(json!({}));
    world
        .claude
        .say(Reply::text("Working on it").fault(Fault::Stall(3)));
    let running =
        || world.proxy.get("/api/logs")["requests"][0]["attempts"][0]["durationMs"].as_i64();
    let mut curl =
        std::net::TcpStream::connect(world.proxy.url.trim_start_matches("http://")).unwrap();
    let body = json!({"model": CLAUDE, "input": "Go.", "stream": true}).to_string();
    let request = format!(
        "POST /v1/responses HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    std::io::Write::write_all(&mut curl, request.as_bytes()).unwrap();
    eventually("the call has a length", || running() > Some(300));
    world.proxy.child.kill().unwrap();
    world.proxy.child.wait().unwrap();
    world.proxy = world.rig.serve();
    eventually("the request is closed", || {
        page(&world, "/usage").contains("1 interrupted request")
    });
    assert_lacks(page(&world, "/usage"), "Set a price");
}

#[test]
pub fn filters_take_what_people_type() {
    let world = World::new(
        json!({"subagentModelFallback": [DEEPSEEK], "providers": {"d": {"models": ["deepseek-flash", "deepseek-flash-2"]}}}),
    );
    world
        .claude
        .say(Reply::error(503, "Überlast: out of \"Steam\""));
    world.who(child(CLAUDE, "kid"));
    world.who(Ask::new("d/deepseek-flash-2"));
    let today = ocx_engine::ledger::day_of(ocx_engine::now_ms());
    let found =
        |query: &str| each(&world.proxy.get(&format!("/api/logs?{query}"))["requests"]).len();
    for (query, count) in [
        ("model=DeepSeek+", 2),
        ("model=d/deepseek-flash", 1),
        ("model=SONNET", 1),
        ("role=Defa", 1),
        ("outcome=Completed+", 2),
        ("error=of+%22steam", 1),
        ("error=%C3%BCberlast", 1),
        ("error=model", 0),
        (&format!("since={today}&until={today}"), 2),
    ] {
        assert_eq!(found(query), count, "{query}");
    }
    assert_has(page(&world, "/request?reasonOf=kid"), "Steam");
}
