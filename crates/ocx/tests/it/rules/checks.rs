//! What each rule promises, written once for all routes and conditions.

use ocx_testkit::{Reply, Seen, assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

use super::cell::{Agent, Cell, Exchange};

#[track_caller]
fn assert_cache_held(agent: &Agent) {
    for pair in agent.sent.windows(2) {
        let [earlier, later] = [&pair[0], &pair[1]].map(Seen::history);
        let changed = earlier.iter().zip(&later).find(|(old, new)| old != new);
        assert!(
            pair[1].extends(&pair[0]),
            "the prompt cache was lost: {}",
            json!(changed)
        );
    }
}

/// An agent in mid-task gets one last turn without tools, and then only notices.
#[track_caller]
fn assert_ended_by_budget(cell: &Cell, agent: &mut Agent, subject: &str) {
    let notice = format!("Stopped by the budget: {subject}");
    if cell.is_script() {
        assert_has(cell.assert_refused(agent, &notice).raw, "ocx_budget_spent");
    } else {
        let Exchange { response, sent } = cell.send(agent, [Reply::text("LAST-REPORT")]);
        assert!(
            matches!(&sent[..], [only] if only.forbids_calls()),
            "no last turn without tools; the reply was `{}`",
            response.text
        );
        assert_has(&response.text, &notice);
        assert_has(&response.text, "LAST-REPORT");
        agent.conversation.add_user_message("Go on.");
    }
    cell.assert_refused(agent, &notice);
}

#[track_caller]
fn work_three_times(cell: &Cell, agent: &mut Agent) {
    for _ in 0..3 {
        assert!(!cell.work(agent).forbids_calls(), "it was ended early");
    }
}

pub fn role_budget(cell: &Cell) {
    let mut main = cell.main();
    let mut worker = cell.spawn(&mut main, "job", "worker");
    work_three_times(cell, &mut worker);
    assert_ended_by_budget(cell, &mut worker, "this sub-agent");
    cell.assert_warned(&worker, "budget");
    cell.work(&mut main);
}

/// The spawn is the first of the session's four requests.
pub fn session_budget(cell: &Cell) {
    let mut main = cell.main();
    let mut child = cell.spawn(&mut main, "job", "worker");
    work_three_times(cell, &mut child);
    assert_ended_by_budget(cell, &mut child, "this session");
    assert_ended_by_budget(cell, &mut main, "this session");
    cell.assert_warned(&main, "budget");
}

/// All routes share this budget, which has three requests for each.
pub fn day_budget(cell: &Cell) {
    let mut main = cell.main();
    work_three_times(cell, &mut main);
    cell.deployment.meet(|| ());
    assert_ended_by_budget(cell, &mut main, "today's spending");
}

/// The headers are those that the launcher sends to a gateway.
pub fn run_budget(cell: &Cell) {
    let mut main = cell.main();
    let run = cell.route.name.replace('-', "");
    main.conversation.set_header("x-ocx-run", &run);
    // Room is kept for the reports of the child and its parent, which a script does not get.
    main.conversation
        .set_header("x-ocx-budget-usd", if cell.is_script() { "4" } else { "6" });
    let mut child = cell.spawn(&mut main, "job", "worker");
    work_three_times(cell, &mut child);
    if !cell.is_script() {
        assert!(
            cell.send(&mut main, [Reply::text("Waiting.")])
                .response
                .completed
        );
    }
    assert_ended_by_budget(cell, &mut child, "this run");
}

/// Adds a member who is named after the route, and returns their main agent.
fn member(cell: &Cell, mut limits: Value) -> Agent {
    limits["name"] = cell.route.name.into();
    let added = cell.manage("POST /api/members", limits).json();
    cell.main_of(Some(added["token"].as_str().unwrap()))
}

/// A member's limit allows no last report.
pub fn member_budget(cell: &Cell) {
    let mut main = member(cell, json!({"usdPerDay": 4}));
    let mut child = cell.spawn(&mut main, "job", "worker");
    work_three_times(cell, &mut child);
    for agent in [&mut child, &mut main] {
        cell.assert_refused(agent, "your spending today");
    }
}

/// The member may use a model that is down, and not the one that a child would fall back to.
pub fn member_models(cell: &Cell) {
    let (key, model) = cell.model(Some("a member's token"));
    let allowed = json!({"models": ["down/*", format!("combo/{key}")]});
    let mut main = member(cell, allowed);
    main.conversation.request.body["model"] = format!("combo/{key}").into();
    let mut child = cell.spawn(&mut main, "job", "worker");
    let Exchange { response, sent } = cell.send(&mut child, [cell.shell("true")]);
    assert!(sent.is_empty() && !response.completed, "it fell back");
    child.conversation.request.body["model"] = model.into();
    let refused = cell.assert_refused(&mut child, "You may not use");
    assert!(!refused.completed);
}

pub fn denied_tools(cell: &Cell) {
    let mut main = cell.main();
    let mut worker = cell.spawn(&mut main, "job", "worker");
    let replies = [Reply::call("erase", json!({})), cell.shell("true")];
    let Exchange { response, .. } = cell.send(&mut worker, replies);
    let [call] = &response.calls[..] else {
        panic!("not one call: {}", response.raw)
    };
    assert_ne!(call.name, "erase", "the client was given a denied call");
    worker.conversation.add_result(call, "ok");
    assert_eq!(cell.work(&mut worker).text.matches("Not run").count(), 1);
    for sent in &worker.sent {
        assert_lacks(&sent.body["tools"], "erase");
    }
    assert_cache_held(&worker);
    cell.assert_warned(&worker, "denied_tool");
    assert_has(&cell.work(&mut main).body["tools"], "erase");
}

/// The cap is for children, and `low` stands for at most 4,096 tokens of thinking.
pub fn effort_cap(cell: &Cell) {
    let is_low = |sent: &Seen| match sent.body["thinking"]["budget_tokens"].as_u64() {
        Some(tokens) => tokens <= 4096 && sent.effort().is_none_or(|effort| effort == "low"),
        None => sent.effort() == Some("low"),
    };
    let mut main = cell.main();
    let body = &mut main.conversation.request.body;
    if cell.is_claude_code() {
        body["thinking"] = json!({"type": "enabled", "budget_tokens": 31_999});
    } else if cell.is_script() {
        body["reasoning_effort"] = "high".into();
    } else {
        body["reasoning"] = json!({"effort": "high"});
    }
    let mut child = cell.spawn(&mut main, "job", "worker");
    assert!(!is_low(&main.sent[0]), "the main agent was capped");
    for _ in 0..2 {
        let sent = cell.work(&mut child);
        let thinking = &sent.body["thinking"];
        assert!(is_low(&sent), "sent {:?} with {thinking}", sent.effort());
    }
    cell.assert_shown(&child, "the effort `low`", |shown| shown["effort"] == "low");
}

pub fn stop(cell: &Cell) {
    const NOTICE: &str = "Stopped by the user";
    let mut main = cell.main();
    let mut child = cell.spawn(&mut main, "job", "worker");
    let mut sibling = cell.spawn(&mut main, "other", "worker");
    let mut grandchild = cell.spawn(&mut child, "part", "worker");
    cell.work(&mut grandchild);
    let mut unstarted = cell.spawn(&mut child, "late", "worker");
    cell.assert_shown(&grandchild, "its request", |shown| shown["requests"] == 1);

    cell.order(&child, "stop", json!({}));
    cell.assert_refused(&mut child, NOTICE);
    cell.assert_refused(&mut grandchild, NOTICE);
    cell.work(&mut sibling);
    cell.assert_refused(&mut unstarted, NOTICE);
    cell.order(&child, "resume", json!({}));
    cell.work(&mut child);
}

pub fn notes(cell: &Cell) {
    let mut child = cell.spawn(&mut cell.main(), "job", "worker");
    cell.work(&mut child);
    cell.assert_shown(&child, "its request", |shown| shown["requests"] == 1);
    cell.order(&child, "say", json!({"text": "TURN-LEFT"}));
    let copies = [(); 4].map(|()| cell.work(&mut child).text.matches("TURN-LEFT").count());
    assert_eq!(copies, [1; 4], "copies of the note in each request");
    assert_cache_held(&child);
    cell.assert_shown(&child, "the note as delivered", |shown| {
        shown["notes"][0]["deliveredMs"].is_number()
    });
}

/// The child is told at its fifth request, and asked for its report at its eighth.
pub fn loop_brake(cell: &Cell) {
    let mut child = cell.spawn(&mut cell.main(), "job", "worker");
    let told = [(); 7].map(|()| {
        let sent = cell.step(&mut child, cell.shell("make"), "the same");
        sent.text.matches("You are in a loop").count()
    });
    assert_eq!(told, [0, 0, 0, 0, 1, 1, 1], "notices in each request");
    let Exchange { response, sent } = cell.send(&mut child, [Reply::text("LAST-REPORT")]);
    assert!(sent[0].forbids_calls(), "it may still call tools");
    assert_has(&response.text, "was in a loop");
    assert_has(&response.text, "LAST-REPORT");
    assert_cache_held(&child);
    cell.assert_warned(&child, "loop");
}

pub fn conflicts(cell: &Cell) {
    let edit = if cell.is_claude_code() {
        Reply::call("Edit", json!({"file_path": "a.txt"}))
    } else {
        let patch = "*** Begin Patch\n*** Update File: a.txt\n*** End Patch";
        let key = if cell.is_script() { "patch" } else { "input" };
        Reply::call("apply_patch", json!({key: patch}))
    };
    let mut main = cell.main();
    let mut children = ["one", "two"].map(|name| cell.spawn(&mut main, name, "worker"));
    let told = children.each_mut().map(|child| {
        cell.step(child, edit.clone(), "Success.");
        cell.work(child).text.matches("Another agent").count()
    });
    assert_eq!(told, [0, 1], "notices to the first and the second");
    for child in &children {
        cell.assert_warned(child, "conflict");
    }
}

pub fn cheap_waits(cell: &Cell) {
    let timed_out = json!({"timed_out": true}).to_string();
    let wait = Reply::call("wait_agent", json!({"timeout_ms": 10_000}));
    let mut main = cell.main();
    let mut child = cell.spawn(&mut main, "job", "worker");
    cell.work(&mut child);
    for _ in 0..2 {
        cell.step(&mut main, wait.clone(), &*timed_out);
    }
    for _ in 0..2 {
        let Exchange { response, sent } = cell.send(&mut main, [wait.clone()]);
        assert!(sent.is_empty(), "a model was asked only to wait again");
        assert_eq!(response.calls[0].name, "wait_agent");
        main.conversation
            .add_result(&response.calls[0], &*timed_out);
    }
    // With no child at work, the model decides again.
    cell.send(&mut child, [Reply::text("Done.")]);
    cell.work(&mut main);
    assert_cache_held(&main);
}

/// A child stays on the model that took it over, even when a sibling finds the first one well.
pub fn sticky_fallback(cell: &Cell) {
    let (key, model) = cell.model(None);
    let mut main = cell.main();
    let mut spawn = |name: &str| {
        let mut child = cell.spawn(&mut main, name, "worker");
        child.conversation.request.body["model"] = format!("flaky/{key}").into();
        child
    };
    let mut moved = spawn("moved");
    cell.work(&mut moved);

    cell.deployment.meet(|| ());
    let mut siblings = 0;
    eventually("the first model serves again", || {
        siblings += 1;
        let has_cooled = cell.work(&mut spawn(&format!("late{siblings}"))).model() == key;
        if !has_cooled {
            std::thread::sleep(std::time::Duration::from_millis(400));
        }
        has_cooled
    });
    for _ in 0..2 {
        let sent = cell.work(&mut moved);
        assert!(model.ends_with(sent.model()), "it went back");
    }
}

pub fn unpriced_model(cell: &Cell) {
    let mut child = cell.spawn(&mut cell.main(), "job", "worker");
    cell.assert_refused(&mut child, "set-price");
}

/// A script that computes a denied tool's name cannot be told from any other.
pub fn code_mode(cell: &Cell) {
    let mut worker = cell.spawn(&mut cell.main(), "job", "worker");
    worker
        .conversation
        .add_tool(json!({"type": "custom", "name": "exec"}));
    let script = json!({"input": "await tools['era' + 'se']({})"});
    cell.step(&mut worker, Reply::call("exec", script), "Script completed");
    cell.work(&mut worker);
    cell.assert_warned(&worker, "unenforced");
}
