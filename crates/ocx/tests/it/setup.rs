//! `ocx init`, `import` and `doctor`.

use ocx_testkit::{KEY, Provider, Reply, Wire, assert_has, each, recordings};
use serde_json::json;

use crate::world::{DEEPSEEK, World, rig};

#[test]
fn init_runs_from_flags_alone() {
    let provider = Provider::new(Wire::Chat, |seen| {
        if seen.results().is_empty() {
            Reply::call("ping", json!({}))
        } else {
            Reply::text("pong")
        }
    });
    let rig = rig(&[]);
    assert_has(rig.ocx("init"), "--provider");
    assert_has(
        rig.ocx(&format!(
            "init --provider lab --base-url {} --api-key {KEY} --test --start",
            provider.url
        ))
        .ok(),
        "works",
    );
    assert_has(rig.read("codex/config.toml"), "lab/deepseek-flash");
}

#[test]
fn import_keeps_what_it_can_lists_the_rest_and_leaves_the_source() {
    let rig = rig(&[]).with(json!({"effortCap": "low"}));
    let source = json!({
        "effortCap": "high", "injectionModel": "lab/org-m", "sidecar": {},
        "providers": {
            "lab": {
                "adapter": "openai-chat",
                "baseUrl": ocx_testkit::closed_url(),
                "models": ["org/m"],
                "liveModels": false,
                "fancy": 1,
            },
            "other": {"adapter": "cursor", "baseUrl": ocx_testkit::closed_url()},
        },
    });
    rig.write(".opencodex/config.json", &source.to_string());
    let run = rig.ocx("import").ok();
    [
        "providers.lab.fancy",
        "providers.other: left out",
        "sidecar",
        "effortCap: yours was kept",
    ]
    .iter()
    .for_each(|line| assert_has(&run, line));
    assert_eq!(rig.read(".opencodex/config.json"), source.to_string());
    assert_has(
        &rig.ocx("agent injection --json").json()["preview"],
        "lab/org/m",
    );
}

#[test]
#[ignore = "needs OCX_RECORDINGS"]
fn recordings_of_opencodex_configs_import_without_a_warning() {
    let folder = recordings("opencodex-configs");
    for file in std::fs::read_dir(folder)
        .unwrap()
        .map(|file| file.unwrap().path())
    {
        let rig = rig(&[]);
        rig.run(&["import", "--force", file.to_str().unwrap()]).ok();
        let source: serde_json::Value =
            serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        for key in ["providers", "combos"] {
            let names = |config: &serde_json::Value| {
                config[key]
                    .as_object()
                    .map(|all| all.keys().cloned().collect::<Vec<_>>())
            };
            assert_eq!(names(&rig.config()), names(&source), "{file:?}");
        }
        assert_eq!(
            ocx_policy::load::Loaded::new(&rig.config())
                .unwrap()
                .warnings(),
            [""; 0]
        );
    }
}

#[test]
fn doctor_gives_a_fix_for_each_finding_and_calls_a_model_only_when_asked() {
    let World { rig, claude, .. } =
        &World::new(json!({"injectionModel": DEEPSEEK, "providers": {"d": {"apiKey": "$UNSET"}}}));
    rig.write("codex/opencodex-catalog.json", "{}");
    rig.write("codex/agents/old.toml", "model_fallback = ['x']");
    let report = rig.ocx("doctor --json").json();
    let found: Vec<_> = each(&report["findings"])
        .iter()
        .filter(|finding| finding["level"] != "ok")
        .collect();
    assert!(
        report["ok"] == false
            && found
                .iter()
                .all(|finding| finding["fix"].as_str().is_some_and(|fix| !fix.is_empty()))
    );
    for expected in [
        "not on PATH",
        "UNSET is not set",
        "opencodex-catalog.json",
        "Codex skips this role",
        "unreadable_encrypted_agent_task",
    ] {
        assert_has(json!(found), expected);
    }
    assert_has(rig.ocx("status"), "keep-native-v1");
    assert!(claude.seen().is_empty());
    assert_has(rig.ocx("doctor --live"), "did not call the tool");
}

#[test]
fn help_has_examples_and_completions_name_the_commands() {
    let rig = rig(&[]);
    assert_has(rig.ocx("--help").ok(), "Examples:");
    ["bash", "zsh", "fish", "powershell"]
        .iter()
        .for_each(|shell| {
            assert_has(
                rig.ocx(&format!("completions {shell}")).ok(),
                "keep-native-v1",
            )
        });
}

#[test]
fn every_setting_that_leads_to_an_unreadable_task_is_warned_of() {
    let combo = json!({"x": {"targets": [{"provider": "d", "model": "deepseek-flash"}]}});
    let World { rig, .. } = &World::new(json!({"combos": combo}));
    let warns = || {
        rig.ocx("doctor")
            .to_string()
            .contains("unreadable_encrypted_agent_task")
    };
    assert!(!warns());
    rig.write(
        "codex/config.toml",
        &format!("agents.default_subagent_model = '{DEEPSEEK}'"),
    );
    assert!(warns());
    rig.configure(json!({"agentTaskRecovery": {"enabled": true}}));
    assert!(!warns());
    rig.configure(json!({"injectionModel": "combo/x"}));
    assert!(warns());
}
