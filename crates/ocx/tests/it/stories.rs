//! An agent's whole story from its client's files, finding agents, and the screen in a terminal.

#![cfg(target_os = "linux")]

use ocx_testkit::{
    KEY, Provider, Reply, Rig, Terminal, Wire, assert_has, assert_lacks, each, eventually,
};
use serde_json::{Value, json};

use crate::changes_by_clients::{codex, command, lead, project, shell};
use crate::desk::{Desk, replace};
use crate::world::{OCX, column, show};

/// More than either client lets its model read, and less than the 64 KiB that Codex keeps.
const LONG: &str = "seq 100000 109000";
const MIDDLE: &str = "104501";

fn entries(rig: &Rig, line: &str) -> Value {
    rig.ocx(&format!("agent show {line} --json")).ok().json()["entries"].take()
}

#[test]
#[ignore = "needs Codex and git"]
fn a_codex_child_is_read_in_full_from_a_plain_or_compressed_rollout() {
    let provider = Provider::new(Wire::Chat, |seen| match seen.results().len() {
        _ if seen.has("LEAD-THEM") => lead(seen, &["one"]),
        0 => command(LONG).thinking("MY-THOUGHT"),
        1 => command(
            "cat ../ocx/config.json; echo '```' ghp_abcdefgh12345678; printf '\\033[2J'; exit 3",
        ),
        _ => Reply::text("CHILD-ANSWER"),
    });
    let (rig, model) = project(&provider, codex);
    rig.configure(json!({"multiAgentMode": "v2"}));
    rig.run(&["codex", "exec", "-m", &model, "LEAD-THEM"]).ok();
    assert!(!provider.seen().iter().any(|seen| seen.has(MIDDLE)));

    let whole = rig.ocx("agent show one --full").ok().stdout;
    for words in [
        "TASK-one",
        "MY-THOUGHT",
        MIDDLE,
        "step 2, result (exit 3)",
        "CHILD-ANSWER",
    ] {
        assert_has(&whole, words);
    }
    for words in [KEY, "\u{1b}", "<environment_context>", "LEAD-THEM"] {
        assert_lacks(&whole, words);
    }
    assert_eq!(
        column(&entries(&rig, "one --step 2"), "kind"),
        json!(["call", "result"])
    );
    assert_eq!(rig.ocx("agent show one --step 9").code, 4);
    let page = rig.ocx("agent show one --markdown").ok().stdout;
    assert_has(&page, "\n````text\n");
    assert_lacks(&page, "ghp_abcdefgh");
    assert_lacks(crate::world::stored_text(&rig), MIDDLE);

    let file = rig.ocx("agent show one --full --json").json()["file"]
        .as_str()
        .unwrap()
        .to_owned();
    let cut = std::fs::read_to_string(&file).unwrap() + "{\"type\":\"respo";
    std::fs::write(
        format!("{file}.zst"),
        zstd::encode_all(cut.as_bytes(), 1).unwrap(),
    )
    .unwrap();
    std::fs::remove_file(&file).unwrap();
    let packed = rig.ocx("agent show one --full").ok().stdout;
    assert!(packed.starts_with(&whole) && packed.contains("not yet written to its end"));
    std::fs::remove_file(format!("{file}.zst")).unwrap();
    let gone = rig.ocx("agent show one --full");
    assert_eq!(gone.code, 4);
    assert_has(gone, "it is gone");
}

#[test]
#[ignore = "needs Codex and git"]
fn the_commands_of_a_script_have_their_exit_statuses() {
    let script =
        "await tools.exec_command({cmd: 'echo ONE'}); await tools.exec_command({cmd: 'exit 7'});";
    let provider = Provider::new(Wire::Chat, move |seen| match seen.results().len() {
        0 => Reply::call("exec", json!({"input": script})),
        _ => Reply::text("Done."),
    });
    let (rig, model) = project(&provider, codex);
    rig.run(&[
        "codex",
        "exec",
        "-m",
        &model,
        "-c",
        "features.code_mode_only=true",
        "go",
    ])
    .ok();
    let step = entries(&rig, "main --step 1");
    let commands = each(&step)
        .iter()
        .filter(|entry| entry["kind"] == "command");
    let commands: Value = commands
        .map(|own| json!([own["name"], own["exitCode"], own["text"]]))
        .collect();
    assert_eq!(
        commands,
        json!([["echo ONE", 0, "ONE\n"], ["exit 7", 7, ""]])
    );
}

#[test]
#[ignore = "needs Claude Code and git"]
fn claude_codes_agents_are_read_in_full_from_its_transcripts() {
    let provider = Provider::new(Wire::Anthropic, |seen| {
        match (seen.has("LEAD-THEM"), seen.results().len()) {
            (true, 0) => Reply::call(
                "Agent",
                json!({"description": "kid", "prompt": "KID-TASK", "subagent_type": "general-purpose", "run_in_background": false}),
            ),
            (true, _) => Reply::text("PARENT-DONE"),
            (false, 0) => Reply::call("Bash", json!({"command": LONG})).thinking("MY-THOUGHT"),
            _ => Reply::text("CHILD-ANSWER"),
        }
    });
    let (rig, model) = project(&provider, Rig::with_claude);
    rig.run(&[
        "claude",
        "--model",
        &model,
        "-p",
        "LEAD-THEM",
        "--allowedTools",
        "Bash,Agent",
    ])
    .ok();
    let whole = rig.ocx("agent show kid --full").ok().stdout;
    for words in [
        "KID-TASK",
        "MY-THOUGHT",
        "step 1, called Bash",
        MIDDLE,
        "CHILD-ANSWER",
    ] {
        assert_has(&whole, words);
    }
    assert_has(rig.ocx("agent show main --full").ok(), "PARENT-DONE");
}

#[test]
fn agents_are_found_by_task_answer_command_and_file() {
    let desk = Desk::new(json!({}));
    desk.rig.write("work/make.sh", "touch Zebra.txt");
    let (mut main, mut child) = (desk.thread("root"), desk.thread("child"));
    main.0 = main.0.item(ocx_testkit::client::message(
        "user",
        "Mend the 100% parser.",
    ));
    desk.run(&mut main, "ls -lart");
    desk.run(&mut child, "sh make.sh");
    desk.ask(&mut child, Reply::text("First.\nThe Answer is near."));
    for (words, found) in [
        ("100% PARSER", json!([["root"], ["task"]])),
        ("-lart", json!([["root"], ["command"]])),
        ("the answer", json!([["child"], ["answer"]])),
        ("zebra", json!([["child"], ["file"]])),
        ("1%0", json!([[], []])),
    ] {
        let agents = desk
            .rig
            .run(&["agent", "find", "--json", "--", words])
            .json()["agents"]
            .take();
        assert_eq!(
            json!([column(&agents, "threadId"), column(&agents, "foundIn")]),
            found,
            "{words}"
        );
    }
    assert_has(
        desk.rig.ocx("agent find answer").ok(),
        "answer: The Answer is near.",
    );
}

#[test]
#[ignore = "needs tmux"]
fn the_screen_shows_steers_and_undoes_and_gives_the_terminal_back() {
    let mut desk = Desk::new(json!({"providers": {"d": {"models": ["deepseek-flash", "other"]}}}));
    desk.rig.set_env("PATH", &std::env::var("PATH").unwrap());
    let (mut main, mut child) = (desk.thread("root"), desk.thread("child"));
    desk.run(&mut main, "ls");
    desk.run(&mut child, &replace("1", "CHANGED"));
    desk.run(&mut child, "ls");
    let watch = format!("'{OCX}' agent tree --watch");
    let script = format!(
        "stty -g > ../before; {watch}; stty -g > ../quit; sh -c \"echo \\$\\$ > ../pid; exec {watch}\"; stty -g > ../killed"
    );
    let terminal = Terminal::open(&desk.rig, &["/bin/sh", "-c", &script]);
    let press = |key: &str, shown: &str| {
        terminal.press(key);
        terminal.expect(shown)
    };
    terminal.expect("> main");
    press("Down", "> └─ default");
    press("s", "instructions");
    press("q", "x stop");
    press("d", "+CHANGED");
    press("Escape", "x stop");
    for (key, text, outcome) in [
        ("n", "quit now", "gets it with its next request"),
        ("m", "d/nobody", "Not done"),
        ("m", "d/other", "runs on d/other"),
    ] {
        terminal.press(key);
        terminal.enter(text);
        terminal.expect(outcome);
    }
    assert_eq!(show(&desk.rig, "child")["notes"][0]["text"], "quit now");
    press("x", "Stop default");
    press("y", "is stopping");
    desk.answer(&mut child);
    terminal.resize(60, 12);
    eventually("the tree is narrower", || {
        !terminal.screen().contains("THREAD")
    });
    press("u", "Undo all");
    press("n", "x stop");
    assert_eq!(desk.ends(), "CHANGED 30");
    press("u", "Undo all");
    press("y", "Undid");
    assert_eq!(desk.ends(), "1 30");

    assert!(!terminal.has_rung());
    desk.rig
        .ocx("agent budget set --per session --requests 1")
        .ok();
    desk.answer(&mut main);
    terminal.expect("A budget ended main");
    eventually("the bell rings", || terminal.has_rung());

    terminal.press("q");
    eventually("it runs again", || {
        desk.rig.path("pid").exists() && terminal.screen().contains("> main")
    });
    shell(&desk.rig, "kill $(cat ../pid)");
    assert_lacks(terminal.expect("EXITED"), "x stop");
    assert_eq!(
        [desk.rig.read("quit"), desk.rig.read("killed")],
        [desk.rig.read("before"), desk.rig.read("before")]
    );
}
