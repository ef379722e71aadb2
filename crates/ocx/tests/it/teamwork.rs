//! Agents seen, steered and bound under the real Codex.
#![cfg(unix)]

use ocx_testkit::review::{answers, spawn, wait};
use ocx_testkit::{Provider, Reply, Rig, Seen, Wire, assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

use crate::world::{assert_each_extends_the_last, column, rig, show};

fn shell(command: &str) -> Reply {
    Reply::call(
        "exec_command",
        json!({"cmd": command, "yield_time_ms": 30_000}),
    )
}

fn add_file(path: &str) -> Reply {
    Reply::call(
        "apply_patch",
        json!({"input": format!("*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch")}),
    )
}

fn is_child(seen: &Seen) -> bool {
    !seen.has("LEAD-THEM")
}

/// Spawns a child for each task, and waits for them all.
fn lead(seen: &Seen, children: &[(&str, Value)]) -> Reply {
    match seen.results().len() {
        0 => children
            .iter()
            .fold(Reply::text("Go."), |reply, (name, more)| {
                spawn(reply, seen, name, &format!("TASK-{name}"), more.clone())
            }),
        _ if answers(seen)
            < children
                .iter()
                .filter(|(name, _)| *name != "refused")
                .count() =>
        {
            wait(seen)
        }
        _ => Reply::text("PARENT-DONE"),
    }
}

fn children(rig: &Rig) -> Value {
    rig.ocx("agent tree --json").json()["sessions"][0]["root"]["children"].take()
}

/// A signed-in Codex uses a WebSocket, and any other uses HTTP.
fn team(mode: &str, provider: &Provider, is_signed_in: bool) -> (Rig, String) {
    let is_native = provider.wire == Wire::Native;
    let rig = rig(&[(if is_native { "openai" } else { "p" }, provider)])
        .with_codex("codex")
        .with(json!({"multiAgentMode": mode}));
    let model = if is_native {
        "gpt-5.5".to_owned()
    } else {
        crate::world::slug("p", provider)
    };
    (
        if is_signed_in {
            rig.with_chatgpt_login()
        } else {
            rig
        },
        model,
    )
}

#[test]
#[ignore = "needs Codex"]
fn a_child_is_shown_told_refused_a_tool_and_ended_in_its_loop() {
    for (mode, wire, is_signed_in) in [
        ("v1", Wire::Anthropic, false),
        ("v2", Wire::Chat, true),
        ("v1", Wire::Native, true),
        ("v2", Wire::Native, true),
        ("v2", Wire::Gemini, false),
    ] {
        let provider = Provider::new(wire, |seen| match seen.results().len() {
            _ if !is_child(seen) => lead(
                seen,
                &[
                    ("job", json!({"agent_type": "worker"})),
                    ("refused", json!({"agent_type": "nobody"})),
                ],
            ),
            _ if seen.has("your last turn") => Reply::text("CHILD-REPORT"),
            0 => add_file("made.txt").thinking("Write."),
            1 => shell("touch ready; while [ ! -e go ]; do sleep 0.1; done"),
            2 => Reply::call("view_image", json!({"path": "made.txt"})).thinking("Look."),
            _ => shell("echo same; exit 3"),
        });
        let (rig, model) = team(mode, &provider, is_signed_in);
        rig.ocx("agent role set worker --deny-tools view_image")
            .ok();
        // Gemini's search tool has to go for a last report, which changes the prompt's start.
        let run = rig
            .ocx_command(&[
                "codex",
                "exec",
                "-m",
                &model,
                "-c",
                "web_search=disabled",
                "LEAD-THEM",
            ])
            .spawn()
            .unwrap();
        eventually("the child is in its command", || {
            rig.path("work/ready").exists()
        });
        eventually("the parent waits", || {
            show(&rig, "main")["state"] == "waiting"
        });
        let following = rig
            .ocx_command(&["agent", "show", "worker", "--follow"])
            .spawn()
            .unwrap();
        assert_has(rig.ocx("agent tree").ok(), "now: exec_command touch ready");
        assert_has(rig.ocx("agent say worker TURN-LEFT").ok(), "Waiting");
        rig.write("work/go", "");
        assert_has(Rig::finish(run).ok(), "warning (spawn_refused)");
        assert_has(Rig::finish(following).ok(), "CHILD-REPORT");

        let own: Vec<_> = provider.seen().into_iter().filter(is_child).collect();
        assert_each_extends_the_last(&own);
        let last = own.last().unwrap();
        assert_eq!(
            ["TURN-LEFT", "You are in a loop", "Not run"]
                .map(|text| last.text.matches(text).count()),
            [1; 3],
            "{mode} {wire:?}"
        );
        assert_lacks(&last.body["tools"], "\"view_image\"");
        let agent = show(&rig, "worker");
        assert_eq!(
            column(&agent["steps"], "exitCode"),
            json!([0, 0, null, 3, 3, 3, 3, 3, 3, 3])
        );
        assert_eq!(
            column(&agent["warnings"], "kind"),
            json!(["denied_tool", "loop"])
        );
        assert_has(&agent["files"], "made.txt");
        assert_has(provider.last().text, "CHILD-REPORT");
    }
}

#[test]
#[ignore = "needs Codex"]
fn a_script_that_names_a_denied_tool_is_not_run_and_the_gap_is_told() {
    let provider = Provider::new(Wire::Native, |seen| {
        match (is_child(seen), seen.results().len()) {
            (false, _) => lead(seen, &[("job", json!({}))]),
            (true, 0) => Reply::call(
                "exec",
                json!({"input": "await tools.exec_command({cmd: 'touch made'})"}),
            ),
            _ => Reply::text("CHILD-ANSWER"),
        }
    });
    let rig = rig(&[("openai", &provider)])
        .with_codex("codex")
        .with_api_key_login();
    rig.ocx("agent role set default --allow-tools view_image")
        .ok();
    assert_has(rig.ocx("codex exec LEAD-THEM").ok(), "In code mode");
    assert!(!rig.path("work/made").exists());
    assert_eq!(
        column(&show(&rig, "job")["steps"], "outcome"),
        json!(["denied"])
    );
}

#[test]
#[ignore = "needs Codex"]
fn a_child_that_codex_leaves_behind_is_abandoned() {
    for (version, launcher) in [("codex", false), ("codex-old", true)] {
        let provider = Provider::new(Wire::Chat, |seen| {
            match (is_child(seen), seen.results().len()) {
                (true, _) => shell("touch ready; sleep 20"),
                (false, 0) => lead(seen, &[("job", json!({}))]),
                (false, 1) => shell("while [ ! -e ready ]; do sleep 0.1; done"),
                _ => Reply::text("PARENT-DONE"),
            }
        });
        let rig = rig(&[("p", &provider)]).with_codex(version);
        let _proxy = rig.start();
        if launcher {
            rig.ocx("codex exec LEAD-THEM")
        } else {
            rig.codex("exec LEAD-THEM")
        }
        .ok();
        assert_eq!(column(&children(&rig), "status"), json!(["abandoned"]));
        assert_eq!(rig.ocx("agent say default hello").code, 5);
    }
}

#[test]
#[ignore = "needs Codex"]
pub fn a_runs_budget_covers_parallel_children_and_ends_in_a_report() {
    let provider = Provider::new(Wire::Chat, |seen| match seen.results().len() {
        _ if seen.forbids_calls() => Reply::text("LAST-WORDS"),
        _ if !is_child(seen) => lead(seen, &[("one", json!({})), ("two", json!({}))]),
        0 => add_file("shared.txt").after(300),
        step => shell(&format!("echo {step}")).after(300),
    });
    let (rig, _) = team("v2", &provider, false);
    rig.configure(json!({"providers": {"p": {"modelCosts": {"deepseek-flash": {"input": 100, "output": 0}}}}}));
    assert_has(
        rig.ocx("codex --budget-usd lots exec go"),
        "number of dollars",
    );
    for _ in 0..2 {
        let before = provider.seen().len();
        let run = rig.ocx("codex --budget-usd 1 exec LEAD-THEM");
        assert_eq!(run.code, 10);
        assert_has(
            &run.stdout,
            "--usd N` raises it. Its work may be incomplete.]",
        );
        assert!(provider.seen()[before..].iter().any(Seen::forbids_calls));
        assert_has(&run.stderr, "also changed shared.txt");
        assert!((8..=12).contains(&(provider.seen().len() - before)));
    }
}

#[test]
#[ignore = "needs Codex"]
fn waiting_for_a_slow_child_takes_few_model_calls() {
    std::thread::scope(|scope| {
        for (mode, wire, is_signed_in) in
            [("v1", Wire::Native, true), ("v2", Wire::Anthropic, false)]
        {
            scope.spawn(move || {
                let provider = Provider::new(wire, |seen| {
                    if is_child(seen) {
                        return Reply::text("CHILD-ANSWER").after(35_000);
                    }
                    let mut reply = lead(seen, &[("job", json!({}))]).thinking("Next.");
                    reply
                        .calls
                        .iter_mut()
                        .filter(|(name, _)| name.ends_with("wait_agent"))
                        .for_each(|(_, arguments)| arguments["timeout_ms"] = 10_000.into());
                    reply
                });
                let (rig, model) = team(mode, &provider, is_signed_in);
                assert_has(
                    rig.ocx(&format!("codex exec -m {model} LEAD-THEM")).ok(),
                    "PARENT-DONE",
                );
                let own: Vec<_> = provider
                    .seen()
                    .into_iter()
                    .filter(|seen| !is_child(seen))
                    .collect();
                assert_each_extends_the_last(&own);
                assert_eq!((own.len(), provider.last().has("CHILD-ANSWER")), (4, true));
            });
        }
    });
}
