//! The rules of a project, on every path that its requests can take.

#![cfg(unix)]

use ocx_testkit::{
    Provider, Reply, Rig, Terminal, Wire, assert_has, assert_lacks, each, eventually,
};
use serde_json::{Value, json};

use crate::world::{CLAUDE, DEEPSEEK, World, assert_costs, column, rig, show};
use ocx_testkit::client::{Ask, message};

fn folder(rig: &Rig, name: &str) -> String {
    // The scratch folder may lie in a repository, so each project is one of its own.
    rig.write(
        &format!(
            "{name}/{}",
            if name.contains('/') {
                ".keep"
            } else {
                ".git/HEAD"
            }
        ),
        "",
    );
    rig.path(name).canonicalize().unwrap().display().to_string()
}

fn main_in(folder: &str, model: &str, thread: &str) -> Ask {
    let context = format!("<environment_context><cwd>{folder}</cwd></environment_context>");
    Ask::new(model)
        .item(message("user", &context))
        .thread(thread)
}

/// Each of `d`'s replies costs a dollar.
fn priced() -> Value {
    json!({"providers": {"d": {"modelCosts": {"deepseek-flash": {"input": 1000, "output": 0}}}}})
}

#[test]
fn nothing_from_a_project_reaches_a_model_outside_its_list() {
    let mut world = World::new(json!({
        "subagentModelFallback": [CLAUDE],
        "combos": {"both": {"targets": [{"provider": "a", "model": "claude-sonnet-5"}, {"provider": "d", "model": "deepseek-flash"}]}},
        "visionSidecar": {"model": CLAUDE},
    }));
    let (client, hobby) = (folder(&world.rig, "client"), folder(&world.rig, "client-2"));
    let below = folder(&world.rig, "client/src");
    world
        .rig
        .ocx(&format!("project set {client} --models d/*"))
        .ok();

    let refused = world.proxy.ask(&main_in(&below, CLAUDE, "root")).error().1;
    assert_has(refused, &format!("is not allowed in the project {client}"));
    assert_eq!(world.who(main_in(&below, "combo/both", "root")), "deepseek");
    // After a restart, a child that names no folder is placed by its session.
    world.proxy.signal("KILL");
    world.proxy.child.wait().unwrap();
    world.proxy = world.rig.serve();
    assert_eq!(world.who(Ask::new(CLAUDE).child("kid", "root")), "deepseek");
    assert_has(
        &show(&world.rig, "kid")["reason"],
        "not allowed in the project",
    );
    assert_eq!(world.rig.ocx(&format!("agent move kid {CLAUDE}")).code, 5);
    let title = Ask::new("gpt-5.5").thread("root").header(
        "x-codex-turn-metadata",
        r#"{"thread_source":"thread_title"}"#,
    );
    assert_eq!(world.who(title), "deepseek");
    let image = json!({"role": "user", "content": [{"type": "input_image", "image_url": "https://pictures.invalid/a.png"}]});
    assert_eq!(
        world.who(main_in(&below, DEEPSEEK, "root").item(image)),
        "deepseek"
    );
    // The session's history holds the project's code wherever it is resumed.
    world.proxy.ask(&main_in(&hobby, CLAUDE, "root")).error();
    let count = json!({"model": CLAUDE, "messages": [{"role": "user", "content": "secret"}]});
    world.claude.listing(|seen| {
        assert!(!seen.has("secret"));
        Reply::raw(200, r#"{"input_tokens":777,"data":[]}"#)
    });
    let counting = world
        .proxy
        .request("POST", "/v1/messages/count_tokens")
        .header("x-claude-code-session-id", "root");
    assert_ne!(
        world.proxy.send(counting.json(&count)).json()["input_tokens"],
        777
    );
    world.deepseek.say(Reply::error(500, "down"));
    world
        .proxy
        .ask(&Ask::new(DEEPSEEK).child("failing", "root"))
        .error();
    assert!(world.claude.seen().is_empty() && world.openai.seen().is_empty());

    assert_eq!(world.who(main_in(&hobby, CLAUDE, "other")), "claude");
    world.rig.ocx(&format!("project remove {client}")).ok();
    assert_eq!(world.who(main_in(&below, CLAUDE, "root")), "claude");
}

#[test]
fn a_worktree_and_a_link_are_in_the_project_and_nested_rules_add_up() {
    let world = World::new(json!({}));
    let rig = &world.rig;
    let (outer, inner) = (folder(rig, "repo"), folder(rig, "repo/app"));

    rig.write("repo/.git/worktrees/w/HEAD", "");
    rig.write("tree/.git", &format!("gitdir: {outer}/.git/worktrees/w\n"));
    std::os::unix::fs::symlink(&inner, rig.path("link")).unwrap();
    rig.ocx(&format!("project set {outer} --models d/*")).ok();
    rig.ocx("project set ../tree --models d/*,a/*").ok();
    assert_eq!(
        column(&rig.ocx("project list --json").json()["projects"], "path"),
        json!([outer])
    );
    rig.ocx(&format!("project set {outer} --models d/*")).ok();
    rig.ocx(&format!("project set {inner} --models d/*,a/*"))
        .ok();
    for (index, place) in [
        folder(rig, "tree/app"),
        rig.path("link").display().to_string(),
    ]
    .iter()
    .enumerate()
    {
        world
            .proxy
            .ask(&main_in(place, CLAUDE, &format!("t{index}")))
            .error();
        assert_eq!(world.proxy.last_request()["project"], inner);
    }
    assert_has(rig.ocx("project show ../link").ok(), "These rules hold too");
}

#[test]
fn wrong_rules_are_refused_and_change_nothing() {
    let world = World::new(json!({}));
    let before = world.rig.config();
    for (line, code) in [
        ("project set missing --models d/*", 4),
        ("project set . --usd-per-month 0", 1),
        ("project set . --model nobody/x", 1),
        ("project set . --models d/* --model a/claude-sonnet-5", 1),
        ("project set . --check-retries 99", 1),
        ("project remove .", 4),
        ("project show", 4),
        ("usage --since yesterday", 1),
        ("usage --since 2026-02-02 --until 2026-02-01", 1),
        ("agent budget set --run nothing --usd 1", 4),
    ] {
        assert_eq!(world.rig.ocx(line).code, code, "{line}");
    }
    assert_eq!(world.rig.config(), before);
    assert_has(
        world.rig.ocx("project set . --models e/*").ok(),
        "fits no model",
    );
}

#[test]
fn a_projects_spending_is_limited_listed_and_repriced() {
    let world = World::new(priced());
    let rig = &world.rig;
    let (client, hobby) = (folder(rig, "client"), folder(rig, "=hobby"));
    for (place, thread) in [
        (&client, "one"),
        (&client, "two"),
        (&client, "two"),
        (&hobby, "three"),
    ] {
        world.who(main_in(place, DEEPSEEK, thread));
    }
    // What the folder spent before it had rules counts.
    rig.ocx(&format!("project set {client} --usd-per-month 3"))
        .ok();
    let notice = world.who(main_in(&client, DEEPSEEK, "four"));
    assert_has(
        notice,
        &format!(
            "limit of $3.00. That is set in ocx, and `ocx project set {client} --usd-per-month N`"
        ),
    );
    assert_eq!(world.who(main_in(&hobby, DEEPSEEK, "three")), "deepseek");
    let status = rig.ocx("agent budget status --json").json();
    let of_project = each(&status["spending"])
        .iter()
        .find(|own| own["per"] == "project")
        .unwrap();
    assert_eq!(
        json!([of_project["spent"]["usd"], of_project["left"]["usd"]]),
        json!([3.0, 0.0])
    );

    let rows = |line: &str| {
        let rows = rig.ocx(&format!("usage --json {line}")).json()["rows"].take();
        json!([column(&rows, "key"), column(&rows, "costUsd")])
    };
    assert_eq!(rows("--by project"), json!([[client, hobby], [3.0, 2.0]]));
    assert_eq!(
        rows("--by session --project ../client"),
        json!([["two", "one"], [2.0, 1.0]])
    );
    for by in ["day", "session"] {
        assert_eq!(
            rows(&format!("--by {by} --until 2020-01-01")),
            json!([[], []])
        );
    }
    let today = rows("--by day")[0][0].as_str().unwrap().to_owned();
    assert_eq!(
        rows(&format!("--since {today} --until {today}"))[1],
        json!([5.0])
    );
    let sessions = rig
        .ocx("sessions --project ../client --sort cost --json")
        .json();
    assert_eq!(
        column(&sessions["sessions"], "id"),
        json!(["two", "one", "four"])
    );
    assert_has(rig.ocx("sessions").ok(), &hobby);
    assert_has(
        rig.ocx("agent tree one").ok(),
        &format!("project: {client}"),
    );
    assert_lacks(rig.ocx("logs --project ../client").ok(), "hobby");
    world.who(Ask::new(DEEPSEEK).thread("=1+1"));
    assert_has(
        rig.ocx("usage --by session --csv").ok(),
        "\n'=1+1,1,1000,400,0,50,0,1.00000000,0,0,",
    );
    assert_has(
        rig.ocx("logs explain 1").ok(),
        "$1000.00 input, $1000.00 cache read, $0.00 output",
    );

    let corrected = rig.ocx(&format!(
        "models set-price {DEEPSEEK} --input 100 --output 0 --reprice"
    ));
    assert_has(corrected.ok(), "repriced: 6");
    assert_costs(&show(rig, "two"), 0.2);
    assert_costs(&rig.ocx("usage --json").json()["totals"], 0.6);
    assert_has(rig.ocx("logs explain 1").ok(), "$100.00 input");
    assert_eq!(world.who(main_in(&client, DEEPSEEK, "four")), "deepseek");
}

#[test]
fn only_a_configured_project_is_stored_without_tasks() {
    let world = World::new(json!({"recordTasks": false}));
    let place = folder(&world.rig, "private-name");
    world.who(main_in(&place, DEEPSEEK, "root"));
    assert_eq!(world.proxy.last_request()["project"], Value::Null);
    assert_lacks(crate::world::stored_text(&world.rig), "private-name");
    world
        .rig
        .ocx(&format!("project set {place} --models d/*"))
        .ok();
    assert_eq!(world.who(Ask::new(CLAUDE).child("kid", "root")), "deepseek");
}

#[test]
#[ignore = "needs Codex and tmux"]
fn attached_codex_sends_neither_a_prompt_nor_its_title_past_the_list() {
    let [allowed, other] = [Wire::Chat, Wire::Anthropic]
        .map(|wire| Provider::saying(wire, Reply::text(r#"{"title":"ANSWER"}"#)));
    let rig = rig(&[("d", &allowed), ("a", &other)]).with_codex("codex");
    rig.ocx("project set . --models d/*").ok();
    let proxy = rig.start();
    let terminal = Terminal::open(&rig, &["codex", "--no-daemon", "-m", CLAUDE]);
    terminal.expect("claude-sonnet-5");
    terminal.enter("SECRET-PLAN");
    terminal.expect("is not allowed in the project");
    eventually("a title was asked for", || {
        each(&proxy.get("/api/logs?kind=title")["requests"])
            .iter()
            .any(|own| own["outcome"] != "running")
    });
    assert!(other.seen().is_empty(), "{}", other.last().text);
}

#[test]
#[ignore = "needs Codex and Claude Code"]
fn a_launcher_starts_on_an_allowed_model_and_refuses_another() {
    for (client, line) in [
        ("codex", "codex exec --skip-git-repo-check go"),
        ("claude", "claude -p go"),
    ] {
        let [other, allowed] =
            [Wire::Anthropic, Wire::Chat].map(|wire| Provider::saying(wire, Reply::text("ANSWER")));
        let rig = rig(&[("a", &other), ("d", &allowed)]);
        let rig = if client == "codex" {
            rig.with_codex("codex")
        } else {
            rig.with_claude()
        };
        for rules in ["--models d/*", &format!("--models - --model {DEEPSEEK}")] {
            rig.ocx(&format!("project set . {rules}")).ok();
            assert_has(rig.ocx(line).ok(), "ANSWER");
        }
        rig.ocx("project set . --models d/*").ok();
        let refused = rig.ocx(&format!("{line} --model {CLAUDE}"));
        assert_eq!(refused.code, 1);
        assert_has(refused, "not allowed in the project");
        assert!(other.seen().is_empty());
    }
}

#[test]
#[ignore = "needs Codex"]
fn a_fork_and_a_prompt_that_names_no_folder_stay_in_their_project() {
    let [allowed, other] =
        [Wire::Chat, Wire::Anthropic].map(|wire| Provider::saying(wire, Reply::text("ANSWER")));
    let rig = rig(&[("d", &allowed), ("a", &other)]).with_codex("codex");
    let elsewhere = folder(&rig, "elsewhere");
    rig.ocx("project set . --models d/*").ok();
    let proxy = rig.start();
    rig.codex(&format!("exec --skip-git-repo-check -m {DEEPSEEK} SECRET"))
        .ok();
    let source = proxy.last_request()["threadId"]
        .as_str()
        .unwrap()
        .to_owned();
    for rest in [
        "-c include_environment_context=false go".to_owned(),
        format!("-C {elsewhere} fork {source} go"),
    ] {
        assert_has(
            rig.codex(&format!("exec --skip-git-repo-check -m {CLAUDE} {rest}")),
            "not allowed in the project",
        );
    }
    assert!(other.seen().is_empty());
}

#[test]
fn a_session_on_a_gateway_keeps_the_rules_that_its_launcher_once_sent() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let world = World::new(json!({}));
    let ask = |run: &str, folder: &str, projects: Value| {
        let rules =
            BASE64_STANDARD.encode(json!({"folder": folder, "projects": projects}).to_string());
        world
            .proxy
            .ask(
                &Ask::new(CLAUDE)
                    .thread("root")
                    .header("x-ocx-run", run)
                    .header("x-ocx-rules", &rules),
            )
            .completed()
    };
    assert!(!ask(
        "one",
        "/client",
        json!([["/client", {"models": ["d/*"]}]])
    ));
    assert!(!ask("two", "/hobby", json!([])));
    assert!(
        ask("three", "/client", json!([])),
        "the project was removed"
    );
}
