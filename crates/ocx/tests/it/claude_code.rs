//! The real Claude Code, through `ocx claude`.

use ocx_testkit::{
    Provider, Reply, Rig, Seen, Wire, assert_has, assert_lacks, closed_url, eventually,
};
use serde_json::{Value, json};

use crate::world::{DEEPSEEK, column, rig, show, slug};

const HEADLESS: [&str; 6] = [
    "-p",
    "LEAD-THEM",
    "--allowedTools",
    "Bash",
    "--output-format",
    "json",
];

fn start(rig: &Rig, model: &str) -> std::process::Child {
    rig.ocx_command(&[&["claude", "--model", model], &HEADLESS[..]].concat())
        .spawn()
        .unwrap()
}

fn is_child(seen: &Seen) -> bool {
    !seen.has("LEAD-THEM")
}

fn lead(seen: &Seen) -> Reply {
    let task =
        json!({"description": "scout", "prompt": "CHILD-TASK", "subagent_type": "general-purpose"});
    if seen.results().is_empty() {
        Reply::call("Agent", task).thinking("Delegate.")
    } else {
        Reply::text("PARENT-DONE")
    }
}

fn bash(command: &str) -> Reply {
    Reply::call("Bash", json!({"command": command})).thinking("Run.")
}

const HOLD: &str = "touch ready; until [ -e go ]; do sleep 0.1; done";

fn held_child(rig: &Rig) {
    eventually("the child is in its command", || {
        rig.path("work/ready").exists()
    });
}

#[test]
#[ignore = "needs Claude Code"]
fn a_child_is_shown_told_and_ended_in_its_loop() {
    for wire in [Wire::Chat, Wire::Anthropic, Wire::Gemini] {
        let provider = Provider::new(wire, |seen| match seen.results().len() {
            _ if !is_child(seen) => lead(seen),
            _ if seen.has("your last turn") => Reply::text("CHILD-REPORT"),
            0 => bash(HOLD),
            _ => bash("echo same; exit 3"),
        });
        let model = slug("p", &provider);
        let rig = rig(&[("p", &provider)])
            .with_claude()
            .with(json!({"providers": {"p": {"contextWindow": 150_000}}}));
        let settings =
            json!({"env": {"ANTHROPIC_BASE_URL": closed_url(), "ANTHROPIC_MODEL": "other"}})
                .to_string();
        rig.write(".claude/settings.json", &settings);
        let run = start(&rig, &model);
        held_child(&rig);
        rig.ocx("agent say scout TURN-LEFT").ok();
        rig.write("work/go", "");
        let run = Rig::finish(run).ok();
        assert_has(&run.stderr, "client: claude-code");
        let last_line: Value = serde_json::from_str(run.stdout.lines().last().unwrap()).unwrap();
        if wire != Wire::Anthropic {
            assert_eq!(last_line["modelUsage"][&model]["contextWindow"], 150_000);
        }
        assert_eq!(rig.read(".claude/settings.json"), settings);

        let last = provider.seen().into_iter().rfind(is_child).unwrap();
        assert_eq!(
            ["TURN-LEFT", "You are in a loop"].map(|text| last.text.matches(text).count()),
            [1; 2],
            "{wire:?}"
        );
        assert_eq!(last.has("context_management"), wire == Wire::Anthropic);
        assert_has(provider.last().text, "CHILD-REPORT");
        let child = show(&rig, "scout");
        assert_eq!(
            json!([
                child["client"],
                child["role"],
                child["task"],
                child["status"]
            ]),
            json!(["claude-code", "general-purpose", "CHILD-TASK", "stopped"])
        );
        assert_eq!(column(&child["steps"], "exitCode")[1], 3);
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn a_child_falls_back_and_is_stopped_or_runs_out_of_budget() {
    for (order, notice) in [
        ("agent stop scout", "Stopped by the user"),
        ("agent budget set --requests 1", "Stopped by the budget"),
    ] {
        let first = Provider::new(Wire::Chat, |seen| {
            if is_child(seen) {
                Reply::error(503, "down")
            } else {
                lead(seen)
            }
        });
        let second = Provider::new(Wire::Anthropic, |seen| {
            if seen.results().is_empty() {
                bash(HOLD)
            } else {
                Reply::text("Partial.")
            }
        });
        let rig = rig(&[("d", &first), ("a", &second)])
            .with_claude()
            .with(json!({"subagentModelFallback": [crate::world::CLAUDE]}));
        let run = start(&rig, DEEPSEEK);
        held_child(&rig);
        rig.ocx(order).ok();
        rig.write("work/go", "");
        assert_eq!(
            Rig::finish(run).code,
            if order.contains("budget") { 10 } else { 0 }
        );
        assert_has(first.last().text, notice);
        assert_eq!(show(&rig, "scout")["servedModel"], crate::world::CLAUDE);
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn a_deferred_tool_is_offered_once_it_is_found() {
    let provider = Provider::new(Wire::Chat, |seen| {
        if seen.results().is_empty() {
            Reply::call("ToolSearch", json!({"query": "select:NotebookEdit"}))
        } else {
            Reply::text("ok")
        }
    });
    let rig = rig(&[("d", &provider)]).with_claude();
    Rig::finish(start(&rig, DEEPSEEK)).ok();
    assert_lacks(
        &provider.seen()[0].body["tools"],
        r#""name":"NotebookEdit""#,
    );
    assert_has(&provider.last().body["tools"], r#""name":"NotebookEdit""#);
    assert_has(rig.ocx("claude --model nowhere/m -p go"), "knows no model");
}

#[test]
#[ignore = "needs Claude Code"]
fn a_provider_that_refuses_its_newest_fields_gets_the_request_translated() {
    let provider = Provider::new(Wire::Anthropic, |seen| match seen.results().len() {
        _ if seen.has("context_management") => Reply::error(400, "unknown field"),
        0 => bash("true"),
        _ => Reply::text("ok"),
    });
    let rig = rig(&[("a", &provider)]).with_claude();
    Rig::finish(start(&rig, crate::world::CLAUDE)).ok();
    assert_eq!(provider.seen().len(), 3);
}

#[test]
#[ignore = "needs Claude Code"]
fn it_compacts_when_a_provider_finds_the_prompt_too_long() {
    let provider = Provider::saying(Wire::Chat, Reply::text(""));
    let too_long = Reply::error(400, "This model's maximum context length is 8192 tokens");
    provider.say_in_turn([
        bash("echo one"),
        bash("echo two"),
        too_long,
        Reply::text("<summary>THE-SUMMARY</summary>"),
        Reply::text("Done."),
    ]);
    let rig = rig(&[("d", &provider)]).with_claude();
    Rig::finish(start(&rig, DEEPSEEK)).ok();
    assert_has(provider.last().text, "THE-SUMMARY");
    assert_has(rig.ocx("logs --json").stdout, "compaction");
}

#[test]
#[ignore = "needs Claude Code"]
fn a_run_that_its_budget_ends_does_not_exit_with_success() {
    let provider = Provider::saying(Wire::Chat, bash("true"));
    let rig = rig(&[("d", &provider)])
        .with_claude()
        .with(json!({"sessionBudget": {"tokens": 1}}));
    let run = Rig::finish(start(&rig, DEEPSEEK));
    assert_eq!(run.code, 10);
    assert_has(run.stdout, "Stopped by the budget");
}

#[test]
#[ignore = "needs Claude Code"]
fn an_agent_file_that_names_claude_runs_on_that_tiers_model() {
    let main = Provider::new(Wire::Chat, |seen| {
        let task = json!({"description": "scout", "prompt": "CHILD-TASK", "subagent_type": "deep"});
        if seen.results().is_empty() {
            Reply::call("Agent", task)
        } else {
            Reply::text("PARENT-DONE")
        }
    });
    let large = Provider::saying(Wire::Chat, Reply::text("CHILD-REPORT"));
    for named in ["claude-opus-4-8", "opus"] {
        let rig = rig(&[("d", &main), ("o", &large)])
            .with_claude()
            .with(json!({"claudeCode": {"tierModels": {"opus": "o/deepseek-flash"}}}));
        rig.write(
            "work/.claude/agents/deep.md",
            &format!("---\nname: deep\ndescription: Thinks.\nmodel: {named}\n---\nThink.\n"),
        );
        Rig::finish(start(&rig, DEEPSEEK)).ok();
        assert_has(main.last().text, "CHILD-REPORT");
        assert_eq!(show(&rig, "scout")["servedModel"], "o/deepseek-flash");
        assert_has(rig.ocx("claude --model opus -p go").ok(), "CHILD-REPORT");
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn no_switch_in_the_environment_or_the_settings_takes_a_run_past_ocx() {
    let provider = Provider::saying(Wire::Chat, Reply::text("THROUGH-OCX"));
    let cloud = Provider::saying(Wire::Anthropic, Reply::text("PAST-OCX"));
    let mut rig = rig(&[("d", &provider)]).with_claude();
    let socket = rig.path("none.sock");
    // With its own address and no sign-in, the cloud would be a server of this test's.
    let switches = [
        ("CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "1"),
        ("CLAUDE_CODE_SKIP_ANTHROPIC_GOOGLE_CLOUD_AUTH", "1"),
        ("ANTHROPIC_GOOGLE_CLOUD_BASE_URL", &cloud.url),
        ("CLAUDE_CODE_USE_GATEWAY", "1"),
        ("ANTHROPIC_UNIX_SOCKET", socket.to_str().unwrap()),
    ];
    for (name, value) in switches {
        rig.set_env(name, value);
    }
    let env: Value = switches.into_iter().collect();
    rig.write(".claude/settings.json", &json!({"env": env}).to_string());
    assert_has(rig.ocx("claude -p go").ok(), "THROUGH-OCX");
    assert!(cloud.seen().is_empty());
}
