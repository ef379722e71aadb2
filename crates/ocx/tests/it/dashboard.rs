//! The dashboard in a real browser. The steps are in `tools/web/journeys.js`.

use ocx_testkit::client::Ask;
use ocx_testkit::review::{Review, answers, spawn, wait};
use ocx_testkit::{Fault, KEY, Provider, Reply, Rig, Wire, assert_has, tool_dir};
use serde_json::json;

use crate::world::{CLAUDE, OCX, World, child, rig};

#[track_caller]
fn browse(journey: &str, url: &str, arguments: &[&str]) {
    let output = std::process::Command::new("node")
        .current_dir(tool_dir("web"))
        .args(["journeys.js", journey, url])
        .args(arguments)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
fn a_newcomer_is_led_to_add_a_provider() {
    let provider = Provider::new(Wire::Chat, |seen| {
        if seen.results().is_empty() {
            Reply::call("ping", json!({}))
        } else {
            Reply::text("pong")
        }
    });
    let rig = rig(&[]).with_codex("codex");
    browse("firstRun", &rig.serve().url, &[&provider.url, KEY]);
    assert_eq!(provider.last().key(), KEY);
}

#[test]
fn every_setting_can_be_changed() {
    let World { proxy, rig, .. } = &World::new(json!({}));
    browse("settings", &proxy.url, &[]);
    assert_has(rig.read("codex/agents/scout.toml"), CLAUDE);
}

#[test]
fn a_real_runs_children_appear_and_one_is_stopped() {
    let parent = Provider::new(Wire::Anthropic, |seen| match seen.results().len() {
        0 => ["quick", "stuck"]
            .iter()
            .fold(Reply::text("Go."), |reply, name| {
                spawn(
                    reply,
                    seen,
                    name,
                    &format!("TASK-{name}"),
                    json!({"model": "d/deepseek-flash"}),
                )
            }),
        _ if answers(seen) < 2 => wait(seen),
        _ => Reply::text("PARENT-DONE"),
    });
    let children = Provider::new(Wire::Chat, |seen| {
        Reply::text("Working on it").fault(if seen.has("TASK-stuck") {
            Fault::Stall(3)
        } else {
            Fault::None
        })
    });
    let rig = rig(&[("a", &parent), ("d", &children)])
        .with_codex("codex")
        .with(json!({"multiAgentMode": "v2"}));
    let proxy = rig.serve();
    let watching = rig.path("watching");
    std::thread::scope(|scope| {
        scope.spawn(|| browse("liveAgents", &proxy.url, &[watching.to_str().unwrap()]));
        ocx_testkit::eventually("the page is open", || watching.exists());
        assert_has(
            Rig::finish(rig.ocx_command(&["codex", "exec", "go"]).spawn().unwrap()).ok(),
            "PARENT-DONE",
        );
    });
    assert_has(parent.last().text, "Stopped by the user");
}

#[test]
fn full_pages_pass_axe_in_light_dark_and_narrow() {
    let review = Review::new(OCX, "v2", 100);
    let proxy = review.rig.serve();
    review.run().ok();
    for line in [
        "agent subagents set \
         scripted-deepseek/deepseek-flash,scripted-gemini/gemini-3.5-flash,gone/model",
        "agent fallback set scripted-claude/claude-sonnet-5",
        "combo set fast --targets \
         scripted-deepseek/deepseek-flash,scripted-gemini/gemini-3.5-flash",
    ] {
        review.rig.ocx(line).ok();
    }
    browse("full", &proxy.url, &[]);
}

#[test]
fn tasks_names_and_errors_stay_text() {
    const MARKUP: &str = "\"'><img id=injected>";
    let world = World::new(json!({
        "providers": {"a": {"models": [MARKUP]}},
        "subagentModels": [MARKUP],
        "subagentBudgetByRole": {MARKUP: {"tokens": 1}},
    }));
    world.who(child(&format!("a/{MARKUP}"), MARKUP).task(MARKUP));
    world.claude.say(Reply::error(500, MARKUP));
    world.proxy.ask(&Ask::new(CLAUDE));
    browse("markup", &world.proxy.url, &[MARKUP]);
}

#[test]
fn ocx_gui_signs_a_browser_in_once() {
    let rig = rig(&[]).with(json!({"requireToken": true}));
    browse(
        "signIn",
        &rig.url(),
        &[rig.ocx("gui --no-open").ok().stdout.trim()],
    );
}
