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
#[ignore = "needs Codex and Chromium"]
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
#[ignore = "needs Chromium"]
fn a_member_is_added_limited_and_removed() {
    let world = World::new(json!({}));
    browse("members", &world.proxy.url, &[]);
}

#[test]
#[ignore = "needs Chromium"]
fn every_setting_can_be_changed() {
    let World { proxy, rig, .. } = &World::new(json!({}));
    browse("settings", &proxy.url, &[]);
    assert_has(rig.read("codex/agents/scout.toml"), CLAUDE);
}

#[test]
#[ignore = "needs Codex and Chromium"]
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
#[ignore = "needs Codex and Chromium"]
fn full_pages_pass_axe_in_light_dark_and_narrow() {
    let review = Review::new(OCX, "v2", 100);
    let proxy = review.rig.serve();
    review.run();
    for line in [
        "agent subagents set \
         scripted-deepseek/deepseek-flash,scripted-gemini/gemini-3.5-flash,gone/model",
        "agent fallback set scripted-claude/claude-sonnet-5",
        "member add ada --usd-per-day 20 --models scripted-deepseek/*",
        "combo set fast --targets \
         scripted-deepseek/deepseek-flash,scripted-gemini/gemini-3.5-flash",
    ] {
        review.rig.ocx(line).ok();
    }
    browse("full", &proxy.url, &[]);
}

#[test]
#[ignore = "needs Chromium"]
fn tasks_names_and_errors_stay_text() {
    const MARKUP: &str = "\"'><img id=injected>";
    let world = World::new(json!({
        "providers": {"a": {"models": [MARKUP]}},
        "subagentModels": [MARKUP],
        "modelPinnedEfforts": {MARKUP: "low"},
        "projects": {format!("/{MARKUP}"): {"usdPerDay": 1}},
        "subagentBudgetByRole": {MARKUP: {"tokens": 1}},
    }));
    world.who(child(&format!("a/{MARKUP}"), MARKUP).task(MARKUP));
    world.claude.say(Reply::error(500, MARKUP));
    world.proxy.ask(&Ask::new(CLAUDE));
    browse("markup", &world.proxy.url, &[MARKUP]);
}

#[test]
#[ignore = "needs Chromium"]
fn ocx_gui_signs_a_browser_in_once() {
    let rig = rig(&[]).with(json!({"requireToken": true}));
    browse(
        "signIn",
        &rig.url(),
        &[rig.ocx("gui --no-open").ok().stdout.trim()],
    );
}

#[test]
#[ignore = "needs Chromium"]
fn nothing_is_overwritten_unasked() {
    let World { proxy, rig, .. } = &World::new(json!({
        "subagentBudget": {"tokens": 5000},
        "subagentBudgetByRole": {"worker": {"usd": 1.0}},
        "subagentModelFallbackByModel": {CLAUDE: ["d/deepseek-flash"]},
    }));
    rig.ocx(&format!("combo set main --targets {CLAUDE}")).ok();
    let role =
        "name = 'twin'\ndescription = \"Two\\r\\nlines\"\ndeveloper_instructions = 'Look.'\n";
    ["a", "b"]
        .iter()
        .for_each(|file| rig.write(&format!("codex/agents/{file}.toml"), role));
    browse("overwritesNothing", &proxy.url, &[]);
    assert_eq!(
        rig.read("codex/agents/a.toml"),
        format!("{role}model_reasoning_effort = \"high\"\n")
    );
    assert!(!rig.path("codex/agents/b.toml").exists());
    assert_eq!(
        rig.config()["subagentToolsByRole"]["twin"]["deny"][0],
        "apply_patch"
    );
}

#[test]
#[ignore = "needs Chromium"]
fn pages_tell_the_truth_and_find_things() {
    let world = World::new(json!({}));
    let big = Provider::saying(Wire::Chat, Reply::text("ok"));
    let models: Vec<_> = (0..300)
        .map(|number| json!({"id": format!("many-{number}")}))
        .collect();
    big.listing(move |_| Reply::raw(200, json!({"data": models}).to_string()));
    world
        .rig
        .ocx(&format!(
            "provider add big --base-url {} --api-key {KEY}",
            big.url
        ))
        .ok();
    world.claude.say(Reply::error(400, "No such thing"));
    browse("tellsTheTruth", &world.proxy.url, &[]);
}

fn pinging(seen: &ocx_testkit::Seen) -> Reply {
    match seen.results().len() {
        _ if seen.key() != KEY => Reply::error(401, "Incorrect key"),
        0 => Reply::call("ping", json!({})),
        _ => Reply::text("pong"),
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_broken_provider_is_mended_on_its_page() {
    let provider = Provider::new(Wire::Chat, pinging);
    let hanging = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let at =
        |url: &str| json!({"adapter": "openai-chat", "baseUrl": url, "apiKey": "sk-a-wrong-key"});
    let providers = json!({"key": at(&provider.url), "url": at(&ocx_testkit::closed_url()), "hang": at(&format!("http://{}", hanging.local_addr().unwrap()))});
    let rig = rig(&[]).with(json!({"providers": providers}));
    browse("mendsAProvider", &rig.serve().url, &[&provider.url, KEY]);
}

#[test]
fn a_test_asks_again_and_tries_every_key() {
    let provider = Provider::new(Wire::Chat, pinging);
    provider.listing(|_| Reply::error(503, "Starting"));
    let rig = rig(&[("p", &provider)]).with(json!({"providers": {"p": {"models": null}}}));
    let proxy = rig.serve();
    let test = || {
        proxy
            .call("POST", "/api/providers/p/test", json!({}))
            .json()
    };
    assert_eq!(test()["failedStep"], "models");
    provider.listing(|_| Reply::raw(200, json!({"data": [{"id": "m"}]}).to_string()));
    assert_eq!(test()["ok"], true);
    proxy.call(
        "POST",
        "/api/providers/p/keys",
        json!({"key": "sk-a-wrong-key"}),
    );
    let tested = test();
    assert_eq!(
        json!([
            tested["ok"],
            tested["mend"],
            crate::world::column(&tested["keys"], "ok")
        ]),
        json!([false, "key", [true, false]])
    );
}

#[test]
fn the_guidance_preview_is_what_the_provider_gets() {
    for (mode, ask) in [
        ("v2", Ask::new(CLAUDE).v2()),
        ("v1", Ask::new(CLAUDE).v1().effort("max")),
    ] {
        let world = World::new(json!({"multiAgentMode": mode, "injectionModel": CLAUDE}));
        world.who(ask);
        let page = world
            .proxy
            .send(world.proxy.request("GET", "/subagents"))
            .raw;
        let shown = page
            .split_once("<pre id=\"preview\">")
            .unwrap()
            .1
            .split_once("</pre>")
            .unwrap()
            .0;
        let shown = shown
            .replace("&#60;", "<")
            .replace("&#62;", ">")
            .replace("&#34;", "\"");
        assert_eq!(world.claude.last().body["system"][1]["text"], shown);
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs Chromium"]
fn an_agents_changes_are_read_undone_and_merged() {
    use crate::desk::{Desk, replace};
    let desk = Desk::new(
        json!({"subagentWorkspaceByRole": {"default": {"mode": "own"}}, "providers": {"d": {"models": ["deepseek-flash", "other"]}}}),
    );
    let mut main = desk.thread("root");
    desk.run(
        &mut main,
        &format!("{}; echo '<b>' > new", replace("30", "LAST")),
    );
    desk.answer(&mut main);
    // All three change one line, so only the first is merged by itself.
    let mut children = ["one", "two", "three"].map(|id| (id, desk.thread(id)));
    children
        .iter_mut()
        .for_each(|(id, child)| desk.run(child, &replace("1", id)));
    children
        .iter_mut()
        .for_each(|(_, child)| desk.answer(child));
    browse(
        "reviewsChanges",
        &desk.proxy.url,
        &[desk.rig.path("work").to_str().unwrap()],
    );
    assert_eq!(desk.ends(), "two LAST");
}

#[test]
#[ignore = "needs Chromium"]
fn a_page_saves_what_it_shows_and_asks_before_a_loss() {
    let world = World::new(json!({"visionSidecar": {"model": CLAUDE, "enabled": false}}));
    world
        .rig
        .ocx("member add ada --models d/* --usd-per-day 0")
        .ok();
    world
        .rig
        .ocx(&format!("combo set fast --targets {CLAUDE}"))
        .ok();
    world
        .rig
        .ocx("agent role set scout --description d --instructions i --model combo/fast")
        .ok();
    browse("savesWhatItShows", &world.proxy.url, &[]);
    assert_eq!(world.rig.config()["providers"]["d"]["apiKey"], KEY);
}

#[test]
#[ignore = "needs Chromium"]
fn two_proxies_on_one_host_stay_signed_in() {
    let rigs = [(); 2].map(|()| rig(&[]).with(json!({"requireToken": true})));
    let links = rigs
        .each_ref()
        .map(|rig| rig.ocx("gui --no-open").ok().stdout);
    browse(
        "twoProxies",
        &rigs[0].url(),
        &links.each_ref().map(|link| link.trim()),
    );
}
