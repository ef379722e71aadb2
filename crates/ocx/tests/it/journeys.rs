//! The real Codex, on routed models, with no account.

use ocx_testkit::review::{self, Review, answers, spawn, wait};
use ocx_testkit::{Fault, Provider, Reply, Seen, Wire, assert_has, assert_lacks, each, eventually};
use serde_json::{Value, json};

use crate::world::{OCX, rig, slug};

const PATCH: &str =
    "*** Begin Patch\n*** Add File: made.txt\n+naïve \"quoted\" \\d+\n*** End Patch";

pub fn shell_then_patch(seen: &Seen) -> Reply {
    match seen.results().len() {
        0 => Reply::text("Looking.")
            .thinking("Run it.")
            .and_call("exec_command", json!({"cmd": "echo $((6*7))"})),
        1 => Reply::call("apply_patch", json!({"input": PATCH})).thinking("Now edit."),
        _ => Reply::text("ALL-DONE"),
    }
}

/// Spawns one child with `arguments`, waits for it, and ends.
pub fn delegating(arguments: Value) -> impl Fn(&Seen) -> Reply {
    move |seen| match seen.results().len() {
        0 => spawn(
            Reply::text("Delegating."),
            seen,
            "job",
            "CHILD-TASK",
            arguments.clone(),
        ),
        steps if answers(seen) == 0 && steps < 5 => wait(seen),
        _ => Reply::text("PARENT-DONE"),
    }
}

#[test]
#[ignore = "needs Codex"]
fn every_dialect_runs_a_command_and_applies_a_patch() {
    for (wire, version) in Wire::ROUTED
        .map(|wire| (wire, "codex"))
        .into_iter()
        .chain([(Wire::Anthropic, "codex-old")])
    {
        let provider = Provider::new(wire, shell_then_patch);
        let rig = rig(&[("p", &provider)]).with_codex(version);
        let before = rig.read("codex/config.toml");
        let run = rig
            .ocx(&format!(
                "codex -m {} exec -c model_reasoning_effort=ultra go",
                slug("p", &provider)
            ))
            .ok();
        assert_has(&run.stdout, "ALL-DONE");
        assert_lacks(&run, "metadata");
        assert_has(&provider.last().results()[0], "42");
        assert_eq!(rig.read("work/made.txt"), "naïve \"quoted\" \\d+\n");
        assert_eq!(
            (provider.seen().len(), rig.read("codex/config.toml")),
            (3, before)
        );
        eventually("the proxy leaves with its last user", || {
            rig.ocx("ready").code == 1
        });
    }
}

#[test]
#[ignore = "needs Codex"]
fn a_child_on_another_provider_answers_on_both_surfaces() {
    for (mode, tool) in [
        ("v1", "multi_agent_v1__spawn_agent"),
        ("base", "multi_agent_v1__spawn_agent"),
        ("v2", "collaboration__spawn_agent"),
    ] {
        let parent = Provider::new(
            Wire::Anthropic,
            delegating(json!({"model": "deepseek/deepseek-flash"})),
        );
        let child = Provider::saying(Wire::Chat, Reply::text("CHILD-ANSWER"));
        let rig = rig(&[("anthropic", &parent), ("deepseek", &child)])
            .with_codex("codex")
            .with(json!({"multiAgentMode": mode}));
        let run = rig.ocx("codex exec -m anthropic/claude-sonnet-5 go").ok();
        assert!(
            each(&parent.last().body["tools"])
                .iter()
                .any(|declared| declared["name"] == tool),
            "{mode}"
        );
        assert_has(child.last().text, "CHILD-TASK");
        assert_lacks(child.last().text, "model_switch");
        assert_has(parent.last().text, "CHILD-ANSWER");
        assert_has(run.stderr, "deepseek/deepseek-flash");
    }
}

#[test]
#[ignore = "needs Codex"]
fn v1_mode_holds_even_when_the_users_flag_is_on() {
    let provider = Provider::saying(Wire::Chat, Reply::text("ok"));
    let rig = rig(&[("p", &provider)]).with_codex("codex");
    rig.ocx("v2 on").ok();
    rig.ocx("codex exec go").ok();
    assert!(provider.last().has("collaboration__spawn_agent"));
    rig.ocx("v2 mode v1").ok();
    rig.ocx("codex exec go").ok();
    assert!(provider.last().has("multi_agent_v1__spawn_agent"));
}

#[test]
#[ignore = "needs Codex"]
fn a_guided_spawn_lands_on_the_preferred_model() {
    let parent = Provider::new(Wire::Anthropic, |seen| {
        let quoted = |lead: &str| {
            seen.text
                .split_once(lead)
                .map(|(_, rest)| rest.split('\\').next().unwrap().to_owned())
        };
        delegating(json!({
            "model": quoted("use model \\\""),
            "reasoning_effort": quoted("with reasoning_effort \\\""),
        }))(seen)
    });
    let child = Provider::saying(Wire::Gemini, Reply::text("CHILD-ANSWER"));
    let settings = json!({
        "multiAgentMode": "v2",
        "injectionModel": "b/gemini-3.5-flash",
        "injectionEffort": "low",
        "subagentModels": ["b/gemini-3.5-flash"],
    });
    let rig = rig(&[("a", &parent), ("b", &child)])
        .with_codex("codex")
        .with(settings);
    // The roster stands first in the list, and still the main agent is not moved onto it.
    assert_has(rig.ocx("codex exec go").ok(), "PARENT-DONE");
    assert_eq!(child.last().effort(), Some("LOW"));
}

#[test]
#[ignore = "needs Codex"]
fn a_failing_child_finishes_on_the_fallback_and_its_parent_sees_no_error() {
    for failure in [
        Reply::error(429, "Slow down"),
        Reply::error(529, "Overloaded"),
        Reply::text("").fault(Fault::Mute),
    ] {
        let parent = Provider::new(
            Wire::Gemini,
            delegating(json!({"model": "first/claude-sonnet-5"})),
        );
        let first = Provider::saying(Wire::Anthropic, failure);
        let second = Provider::saying(Wire::Chat, Reply::text("CHILD-ANSWER"));
        let settings = json!({
            "multiAgentMode": "v2",
            "stallTimeoutSec": 2,
            "subagentModelFallback": ["second/deepseek-flash"],
        });
        let rig = rig(&[("parent", &parent), ("first", &first), ("second", &second)])
            .with_codex("codex")
            .with(settings);
        rig.ocx("codex exec go").ok();
        assert_has(parent.last().text, "CHILD-ANSWER");
        assert_lacks(parent.last().text, "rrored");
        assert_eq!((first.seen().len(), second.seen().len()), (1, 1));
    }
}

#[test]
#[ignore = "needs Codex"]
fn codex_acts_rightly_on_each_failure() {
    let provider = Provider::saying(
        Wire::Chat,
        Reply::error(401, &format!("Incorrect key {}", ocx_testkit::KEY)),
    );
    let rig = rig(&[("p", &provider)]).with_codex("codex");
    let run = rig.ocx("codex exec go");
    assert_has(
        &run,
        "p/deepseek-flash answered HTTP 401: Incorrect key [redacted]. Correct \
         `providers.p.apiKey`",
    );
    assert_eq!((run.code, provider.seen().len()), (1, 1));

    let first = std::sync::atomic::AtomicBool::new(true);
    provider.script(
        move |_| match first.swap(false, std::sync::atomic::Ordering::Relaxed) {
            true => Reply::error(429, "Slow down").header("retry-after", "1"),
            false => Reply::text("AFTER-WAIT"),
        },
    );
    assert_has(rig.ocx("codex exec go").ok(), "AFTER-WAIT");

    provider.say(Reply::error(
        400,
        "This model's maximum context length is 1000 tokens",
    ));
    assert_eq!(rig.ocx("codex exec resume --last more").code, 1);
    provider.say(Reply::text("THE-SUMMARY"));
    rig.ocx("codex exec resume --last again").ok();
    assert_has(provider.last().text, "THE-SUMMARY");
}

#[test]
#[ignore = "needs Codex"]
fn heartbeats_outlast_codexs_idle_timer() {
    let provider = Provider::saying(Wire::Chat, Reply::text("AT-LAST").after(6000));
    let rig = rig(&[("p", &provider)]).with_codex("codex");
    let run = rig.ocx(
        "codex exec -c model_providers.ocx.stream_idle_timeout_ms=3500 -c \
         model_providers.ocx.stream_max_retries=0 go",
    );
    assert_has(run.ok(), "AT-LAST");
}

#[test]
#[ignore = "needs Codex"]
fn the_review_teams_tree_equals_the_providers_own_totals() {
    for mode in ["v1", "v2"] {
        let review = Review::new(OCX, mode, 0);
        assert_has(review.run().stderr, "docs_researcher");
        let root = review.rig.ocx("agent tree --json").json()["sessions"][0]["root"].take();
        let child = |role: &str| {
            each(&root["children"])
                .iter()
                .find(|child| child["role"] == role)
                .unwrap_or_else(|| panic!("{root:#}"))
        };
        assert_eq!(
            [
                &root["status"],
                &child("pr_explorer")["status"],
                &child("docs_researcher")["status"]
            ],
            ["done", "done", "budget"]
        );
        assert_eq!(
            child("pr_explorer")["task"],
            "Map what the change to the retry loop touches."
        );
        let moved = child("reviewer");
        assert_eq!(
            [&moved["requestedModel"], &moved["servedModel"]],
            ["scripted-openai/gpt-5.5", "scripted-claude/claude-sonnet-5"]
        );
        assert_has(&moved["reason"], "429");
        assert_has(review.providers[0].1.last().text, "Stopped by the budget");
        assert_has(
            review.providers[0].1.last().text,
            "Two of five options checked.",
        );

        let mut tokens = 0;
        let mut cost = 0.0;
        for (_, provider, [fresh_price, cached_price, output_price]) in &review.providers[..3] {
            for (input, cached, output) in provider.seen().iter().map(review::usage) {
                tokens += input + output;
                cost += ((input - cached) as f64 * fresh_price
                    + cached as f64 * cached_price
                    + output as f64 * output_price)
                    / 1e6;
            }
        }
        let sum = |key: &str| {
            each(&root["children"])
                .iter()
                .chain([&root])
                .map(|agent| agent[key].as_f64().unwrap())
                .sum::<f64>()
        };
        assert_eq!(sum("tokens"), tokens as f64);
        assert!((sum("costUsd") - cost).abs() < 1e-9);
    }
}

#[test]
#[ignore = "needs Codex"]
fn stopping_a_child_ends_its_parents_wait() {
    let parent = Provider::new(
        Wire::Anthropic,
        delegating(json!({"model": "b/deepseek-flash"})),
    );
    let child = Provider::saying(
        Wire::Chat,
        Reply::text("Working on it").fault(Fault::Stall(3)),
    );
    let rig = rig(&[("a", &parent), ("b", &child)])
        .with_codex("codex")
        .with(json!({"multiAgentMode": "v2"}));
    let run = rig.ocx_command(&["codex", "exec", "go"]).spawn().unwrap();
    eventually("the child is at work", || child.open() == 1);
    let tree = rig.ocx("agent tree --json").json();
    rig.ocx(&format!(
        "agent stop {}",
        tree["sessions"][0]["root"]["children"][0]["threadId"]
            .as_str()
            .unwrap()
    ))
    .ok();
    assert_has(ocx_testkit::Rig::finish(run).ok().stderr, "stopped");
    assert_has(parent.last().text, "Stopped by the user");
    assert_eq!(child.open(), 0);
}

#[test]
#[ignore = "needs Codex"]
fn explain_agrees_with_codex_over_the_whole_matrix() {
    let provider = Provider::saying(Wire::Responses, Reply::text(""));
    let models = json!({
        "models": ["parent", "default", "argument", "role"],
        "liveModels": false,
        "reasoningEfforts": ["low", "medium", "high", "xhigh", "max"],
    });
    let rig = rig(&[("p", &provider)])
        .with_codex("codex")
        .with(json!({"providers": {"p": models}}));
    let roles = [
        ("plain", ""),
        ("modelled", "model = 'p/role'"),
        ("effortful", "model_reasoning_effort = 'max'"),
        ("both", "model = 'p/role'\nmodel_reasoning_effort = 'max'"),
    ];
    for (name, settings) in roles {
        rig.write(
            &format!("codex/agents/{name}.toml"),
            &format!(
                "name = '{name}'\ndescription = 'd'\ndeveloper_instructions = 'i'\n{settings}"
            ),
        );
    }
    let arguments = [
        (None, None),
        (Some("p/argument"), None),
        (None, Some("xhigh")),
        (Some("p/argument"), Some("xhigh")),
    ];
    let cases: Vec<_> = roles
        .iter()
        .flat_map(|(role, _)| arguments.map(|(model, effort)| (*role, model, effort)))
        .collect();
    let scripted = cases.clone();
    provider.script(move |seen| match seen.results().len() {
        _ if seen.has("CASE-") && !seen.has("MATRIX") => Reply::text("ok"),
        0 => scripted.iter().enumerate().fold(
            Reply::text("Go."),
            |reply, (index, (role, model, effort))| {
                spawn(
                    reply,
                    seen,
                    &format!("c{index}"),
                    &format!("CASE-{index}."),
                    json!({"agent_type": role, "model": model, "reasoning_effort": effort}),
                )
            },
        ),
        _ if answers(seen) < scripted.len() => wait(seen),
        _ => Reply::text("done"),
    });
    let _proxy = rig.serve();
    for (mode, defaults) in [
        ("v1", "- -"),
        ("v2", "p/default -"),
        ("v1", "- high"),
        ("v2", "p/default high"),
    ] {
        let (model, effort) = defaults.split_once(' ').unwrap();
        rig.ocx(&format!("v2 mode {mode}")).ok();
        rig.ocx(&format!(
            "agent settings --max-threads 20 --default-model {model} --default-effort {effort}"
        ))
        .ok();
        rig.ocx("codex exec -m p/parent -c model_reasoning_effort=low MATRIX")
            .ok();
        let seen = provider.seen();
        for (index, (role, model, effort)) in cases.iter().enumerate() {
            let flags: String = [("--model", model), ("--effort", effort)]
                .iter()
                .filter_map(|(flag, value)| Some(format!(" {flag} {}", (**value)?)))
                .collect();
            let said = rig
                .ocx(&format!(
                    "agent explain {role} --parent p/parent --parent-effort low --json{flags}"
                ))
                .json();
            let child = seen
                .iter()
                .rfind(|seen| seen.has(&format!("CASE-{index}.")) && !seen.has("MATRIX"))
                .unwrap();
            let actual = json!([format!("p/{}", child.model()), child.effort()]);
            assert_eq!(
                json!([said["model"], said["sentEffort"]]),
                actual,
                "{mode}, defaults {defaults}, {role}{flags}"
            );
        }
    }
}
