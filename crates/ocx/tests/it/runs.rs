//! Runs that nobody watches: their reports, exit codes, limits and stops.

#![cfg(target_os = "linux")]

use std::process::Child;

use ocx_testkit::{Provider, Reply, Rig, Seen, Wire, assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

use crate::changes_by_clients::{codex, command, lead, project, shell};
use crate::desk::Desk;
use crate::world::{OCX, assert_costs, column, rig, show};
use ocx_testkit::client::message;

/// Each reply of the provider `name` costs six cents.
fn priced(name: &str) -> Value {
    json!({"providers": {name: {"modelCosts": {"deepseek-flash": {"input": 60, "output": 0}}}}})
}

fn priced_project(script: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> (Rig, Provider) {
    let provider = Provider::new(Wire::Chat, script);
    let (rig, _) = project(&provider, codex);
    (rig.with(priced("p")), provider)
}

fn start(rig: &Rig, line: &str) -> Child {
    let words: Vec<_> = ["codex", "--report", "../report.json"]
        .into_iter()
        .chain(line.split(' '))
        .collect();
    rig.ocx_command(&words).spawn().unwrap()
}

#[track_caller]
fn finish(rig: &Rig, run: Child, outcome: &str, code: i32) -> Value {
    let output = Rig::finish(run);
    let report: Value = rig.read("report.json").parse().unwrap();
    assert_eq!(
        json!([report["outcome"], report["exitCode"], output.code]),
        json!([outcome, code, code]),
        "{output}{report:#}"
    );
    report
}

/// Starts a command that never ends, unless it has been asked a second time.
fn sleeper(seen: &Seen) -> Reply {
    match seen.has("GO-ON") {
        true => Reply::text("WENT-ON"),
        false => command("touch ready; sleep 300"),
    }
}

#[test]
#[ignore = "needs Codex, git and make"]
fn the_manuals_recipe_runs_as_written_and_a_resumed_run_reports_its_own_cost() {
    let (rig, _provider) = priced_project(|seen| match seen.results().len() {
        0 => command("touch fixed"),
        _ => Reply::text("Done."),
    });
    rig.write("work/Makefile", "test:\n\ttest -f fixed\n");
    rig.program("ocx", &format!("exec '{OCX}' \"$@\""));
    let manual = include_str!("../../../../docs/projects.md");
    let recipe = manual
        .split("## Runs")
        .nth(1)
        .unwrap()
        .split("```")
        .nth(1)
        .unwrap();
    shell(&rig, recipe.strip_prefix("sh").unwrap());
    let report: Value = rig.read("work/ocx-report.json").parse().unwrap();
    let main = &report["agents"][0];
    assert_eq!(
        json!([
            report["outcome"],
            main["status"],
            main["check"]["status"],
            main["files"]
        ]),
        json!(["completed", "done", "passed", ["fixed"]])
    );
    assert_costs(&report, 0.12);
    let resumed = finish(
        &rig,
        start(&rig, "exec resume --last again"),
        "completed",
        0,
    );
    assert_costs(&resumed, 0.06);
    assert_costs(&resumed["agents"][0], 0.06);
    finish(
        &rig,
        start(
            &rig,
            "--check false --check-retries 0 exec resume --last again",
        ),
        "check_failed",
        11,
    );
}

#[test]
#[ignore = "needs Codex and git"]
fn a_cut_worker_a_refusal_and_a_wrong_model_each_have_their_outcome() {
    let (rig, provider) = priced_project(|seen| match seen.has("LEAD-THEM") {
        true => lead(seen, &["one"]),
        false if seen.has("your last turn") => Reply::text("REPORT"),
        false => command(&format!("echo {}", seen.results().len())),
    });
    rig.configure(json!({"multiAgentMode": "v2", "subagentBudget": {"usd": 0.2}}));
    let report = finish(&rig, start(&rig, "exec LEAD-THEM"), "budget", 10);
    assert_eq!(
        column(&report["agents"], "status"),
        json!(["done", "budget"])
    );
    assert_costs(&report["agents"][1], 0.18);
    assert_has(provider.last().text, "REPORT");

    provider.say(Reply::text("I give up."));
    finish(&rig, start(&rig, "--check false exec go"), "incomplete", 14);
    assert_eq!(Rig::finish(start(&rig, "--max-time 20 exec go")).code, 2);
    assert_has(rig.read("report.json"), "unfinished");
    provider.say(Reply::error(400, "BAD-REQUEST"));
    assert_has(
        &finish(&rig, start(&rig, "exec go"), "failed", 1)["error"],
        "BAD-REQUEST",
    );
    assert_has(
        &finish(&rig, start(&rig, "exec -m nobody/x go"), "failed", 1)["error"],
        "nobody/x",
    );
}

#[test]
#[ignore = "needs Codex and git"]
fn a_time_limit_a_signal_and_a_stop_end_a_run_with_a_report() {
    let (rig, provider) = priced_project(sleeper);
    for (order, outcome, code) in [
        ("kill -TERM", "interrupted", 143),
        ("kill -INT", "interrupted", 130),
        ("stop", "stopped", 13),
    ] {
        let run = start(&rig, "exec go");
        eventually("the command runs", || {
            std::fs::remove_file(rig.path("work/ready")).is_ok()
        });
        assert_has(rig.read("report.json"), "unfinished");
        if order == "stop" {
            rig.ocx("agent stop main --reason ENOUGH").ok();
        } else {
            shell(&rig, &format!("{order} {}", run.id()));
        }
        assert_costs(&finish(&rig, run, outcome, code), 0.06);
        rig.ocx("agent stop main");
    }
    finish(
        &rig,
        start(&rig, "exec resume --last GO-ON"),
        "completed",
        0,
    );
    assert_has(provider.last().text, "The user's reason: ENOUGH");
    finish(&rig, start(&rig, "--max-time 4s exec go"), "time_limit", 12);
    assert_eq!(show(&rig, "main")["commands"], json!([]));
}

#[test]
#[ignore = "needs Codex and git"]
fn a_live_runs_budget_is_raised_by_the_command_that_its_warning_names() {
    let (rig, _provider) = priced_project(|seen| match seen.results().len() {
        0 => command("while [ ! -e ../go ]; do sleep 0.1; done"),
        1 | 2 => command("true"),
        _ => Reply::text("Done."),
    });
    let run = start(&rig, "--budget-usd 0.07 exec go");
    let mut warning = Value::Null;
    eventually("the budget is nearly spent", || {
        let shown = rig.ocx("agent show main --json");
        if shown.code == 0 {
            warning = shown.json()["warnings"][0]["message"].clone();
        }
        !warning.is_null()
    });
    assert_has(rig.ocx("agent budget status").ok(), "$0.01");
    let named = warning.as_str().unwrap().split('`').nth(1).unwrap();
    assert_has(
        rig.ocx(&named["ocx ".len()..].replace(" N", " 1")).ok(),
        "$0.06 of $1.00",
    );
    rig.write("go", "");
    assert_costs(&finish(&rig, run, "completed", 0), 0.24);
}

#[test]
fn a_wrong_option_exits_with_2_and_the_help_offers_only_what_works() {
    let rig = rig(&[]);
    for line in [
        "codex --max-time 20",
        "claude --budget-usd x",
        "codex --report",
        "--json codex",
    ] {
        assert_eq!(rig.ocx(line).code, 2, "{line}");
    }
    assert_has(
        rig.ocx("codex --report missing/report.json"),
        "the report cannot be written",
    );
    let help = rig.ocx("help codex").ok();
    assert_has(&help, "--max-time");
    assert_lacks(help, "Print JSON");
}

#[test]
fn a_stop_tells_the_parent_why_and_a_main_agent_goes_on_when_prompted() {
    let desk = Desk::new(json!({}));
    let (mut main, mut worker) = (desk.thread("root"), desk.thread("child"));
    desk.run(&mut main, "ls");
    desk.run(&mut worker, "touch made");
    desk.rig.ocx("agent say child LEAVE-IT").ok();
    desk.rig.ocx("agent stop root --reason WRONG-WAY").ok();
    desk.answer(&mut worker);
    let told = worker.1.unwrap().text();
    for words in [
        "reason: WRONG-WAY",
        "told it: LEAVE-IT",
        "has changed: made.",
    ] {
        assert_has(&told, words);
    }
    desk.answer(&mut main);
    let stopped = main.1.take().unwrap();
    assert_has(stopped.text(), "Stopped by the user");
    main.0 = main
        .0
        .with_results(&stopped, "")
        .item(message("user", "Go on."));
    desk.run(&mut main, "ls");
    desk.answer(&mut main);
    assert_eq!(main.1.unwrap().text(), "Done.");
}

#[test]
fn the_tree_shows_a_run_of_failures_with_the_last_error() {
    let desk = Desk::new(json!({}));
    let mut worker = desk.thread("child");
    desk.run(&mut worker, "ls");
    desk.run(&mut worker, "echo 0");
    for number in 1..4 {
        let output =
            format!("Exit code: 2\nOutput:\nbuilding\nError: token=abcdefgh{number} is bad\nbye");
        worker.0 = worker.0.with_results(&worker.1.take().unwrap(), &output);
        desk.run(&mut worker, &format!("echo {number}"));
    }
    assert_has(
        desk.rig.ocx("agent tree").ok(),
        "3 of 5 steps failed, the last 3 in a row; last step (exit 2): exec_command echo 2 → Error: token=[masked] is bad",
    );
}

#[test]
fn a_spent_budget_pays_for_no_summary_that_keeps_failing() {
    let desk = Desk::new(priced("d"));
    desk.rig
        .ocx("agent budget set --per session --usd 0.05")
        .ok();
    let mut main = desk.thread("root");
    desk.run(&mut main, "ls");
    let summary = main
        .0
        .header("x-codex-turn-metadata", r#"{"request_kind":"compaction"}"#);
    let [.., last] = [(); 5].map(|()| desk.proxy.ask(&summary).error().1);
    assert_has(last, "Stopped by the budget");
    assert_eq!(desk.provider.seen().len(), 3);
}
