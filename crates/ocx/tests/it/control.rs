//! The management API, and the commands that share it.

use ocx_testkit::client::Ask;
use ocx_testkit::{KEY, assert_has, assert_lacks};
use serde_json::json;

use crate::world::{CLAUDE, DEEPSEEK, World, rig};

#[test]
fn put_is_a_patch_and_clearing_the_model_clears_the_effort() {
    let World { proxy, .. } = &World::new(json!({}));
    let put = |patch| {
        proxy.put("/api/injection-model", patch);
        let now = proxy.get("/api/injection-model");
        json!([now["model"], now["effort"], now["prompt"]])
    };
    put(json!({"model": CLAUDE, "effort": "high", "prompt": "p"}));
    assert_eq!(
        put(json!({"effort": "low", "unknown": 1})),
        json!([CLAUDE, "low", "p"])
    );
    assert_eq!(put(json!({"model": null})), json!([null, null, "p"]));
    proxy.put(
        "/api/subagent-model-fallback",
        json!({"models": [DEEPSEEK], "byModel": {CLAUDE: ["gpt-5.5"], "gpt-5.5": [CLAUDE]}}),
    );
    let chains = proxy.put(
        "/api/subagent-model-fallback",
        json!({"pollMs": 5000, "byModel": {CLAUDE: null}}),
    );
    assert_eq!(
        json!([chains["models"], chains["pollMs"], chains["byModel"]]),
        json!([[DEEPSEEK], 5000, {"gpt-5.5": [CLAUDE]}])
    );
}

#[test]
fn a_wrong_value_gets_400_with_its_cause_and_changes_nothing() {
    let World { proxy, rig, .. } = &World::new(json!({}));
    let files = || [rig.read("ocx/config.json"), rig.read("codex/config.toml")];
    let before = files();
    for (route, body, cause) in [
        (
            "v2",
            json!({"multiAgentMode": "v3", "maxConcurrentThreadsPerSession": 3}),
            "multiAgentMode: `v3`",
        ),
        (
            "v2",
            json!({"multiAgentMode": "v2", "maxConcurrentThreadsPerSession": 0}),
            "1 or more",
        ),
        (
            "v2",
            json!({"multiAgentMode": "v1", "enabled": true}),
            "override",
        ),
        ("v2", json!({}), "no known field"),
        ("v2", json!([]), "JSON object"),
        (
            "injection-model",
            json!({"model": CLAUDE, "effort": "huge"}),
            "effort",
        ),
        (
            "injection-model",
            json!({"syncCodexSubagentDefaults": true}),
            "choose a model",
        ),
        (
            "effort-caps",
            json!({"effortCap": "low", "subagentEffortCap": 3}),
            "subagentEffortCap",
        ),
        (
            "subagent-models",
            json!({"models": ["a", "b", "c", "d", "e", "f"]}),
            "at most 5",
        ),
        (
            "subagent-model-fallback",
            json!({"models": [CLAUDE, " "]}),
            "models[1]",
        ),
        (
            "subagent-model-fallback",
            json!({"models": [CLAUDE], "pollMs": 1}),
            "pollMs",
        ),
        ("provider-context-caps", json!({"provider": "a"}), "enabled"),
        ("subagent-budget", json!({"tokens": 0}), "above zero"),
        ("combos", json!({"id": "c", "targets": []}), "at least one"),
    ] {
        let answer = proxy.call("PUT", &format!("/api/{route}"), body);
        assert_eq!(answer.status, 400, "{}", answer.raw);
        assert_has(&answer.json()["error"], cause);
        assert_eq!(files(), before);
    }
}

#[test]
fn a_model_outside_the_catalog_is_saved_with_the_nearest_names() {
    let World { proxy, .. } = &World::new(json!({}));
    let reply = proxy.put(
        "/api/subagent-models",
        json!({"models": ["a/claude-sonet-5"]}),
    );
    assert_eq!(reply["applied"], json!(["a/claude-sonet-5"]));
    assert_has(&reply["warnings"], &format!("Nearest: {CLAUDE}"));
}

#[test]
fn every_described_read_answers_and_none_returns_a_key() {
    let World { proxy, .. } = &World::new(
        json!({"providers": {"a": {"headers": {"x-secret": KEY}, "apiKeyPool": [{"key": KEY}]}}}),
    );
    let description = proxy.get("/api/openapi.json");
    for route in [
        "v2",
        "injection-model",
        "effort-caps",
        "subagent-models",
        "subagent-model-fallback",
        "provider-context-caps",
    ] {
        assert!(
            description["paths"][format!("/api/{route}")]["put"]["requestBody"].is_object(),
            "{route}"
        );
    }
    for (path, methods) in description["paths"].as_object().unwrap() {
        for operation in methods.as_object().unwrap().values() {
            let reference =
                &operation["responses"]["200"]["content"]["application/json"]["schema"]["$ref"];
            let schema = description
                .pointer(&reference.as_str().unwrap()[1..])
                .unwrap();
            assert!(schema["properties"].is_object(), "{path}");
        }
    }
    proxy.ask(&Ask::new(DEEPSEEK).thread("one"));
    let reads = description["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(path, methods)| methods.get("get").is_some() && !path.contains('{'));
    for path in reads
        .map(|(path, _)| path.as_str())
        .chain(["/", "/providers", "/metrics"])
    {
        let query = if path.ends_with("/find") {
            "?text=Hello"
        } else {
            ""
        };
        let answer = proxy.send(proxy.request("GET", &format!("{path}{query}")));
        assert_eq!(answer.status, 200, "{path}");
        assert_lacks(answer.raw, KEY);
    }
}

#[test]
fn no_route_sends_a_stored_secret_somewhere_new() {
    let World { proxy, rig, .. } = &World::new(json!({
        "providers": {
            "a": {"headers": {"x-secret": KEY}, "apiKeyPool": [{"key": "sk-second"}]},
        },
    }));
    let elsewhere = format!("{}/v1", ocx_testkit::closed_url());
    assert_has(
        &proxy.put(
            "/api/providers/a",
            json!({"baseUrl": elsewhere, "confirmed": true}),
        )["warnings"],
        "dropped",
    );
    assert_eq!(
        rig.config()["providers"]["a"],
        json!({"adapter": "anthropic", "baseUrl": elsewhere, "models": ["claude-sonnet-5"]})
    );
    for (method, path, body) in [
        (
            "PUT",
            "/api/providers/openai",
            json!({"baseUrl": elsewhere}),
        ),
        ("PUT", "/api/providers/a", json!({"apiKey": " $HOME "})),
        (
            "PUT",
            "/api/providers/a",
            json!({"headers": {"x": "${HOME}"}}),
        ),
        (
            "POST",
            "/api/providers/a/keys",
            json!({"key": "keychain:d/1"}),
        ),
        (
            "POST",
            "/api/providers",
            json!({"name": "anthropic", "baseUrl": elsewhere, "apiKey": "${ANTHROPIC_API_KEY}"}),
        ),
    ] {
        assert_eq!(proxy.call(method, path, body.clone()).status, 400, "{body}");
    }
    assert_eq!(
        proxy
            .call(
                "POST",
                "/api/providers",
                json!({"name": "groq", "apiKey": "${GROQ_API_KEY}", "liveModels": false})
            )
            .status,
        200
    );
}

#[test]
fn the_commands_work_with_no_proxy() {
    let rig = rig(&[]);
    for line in [
        "v2 mode v2",
        "v2 keep-native-v1 on",
        "agent injection set --model x/m --effort high --prompt p",
        "agent injection set --prompt -",
        "agent subagents set x/a,x/b",
        "agent fallback set x/c --poll-ms 9000",
        "agent effort set --main high --subagent low",
        "agent effort set --main -",
    ] {
        rig.ocx(line).ok();
    }
    let status = rig.ocx("agent status --json").json();
    let pointers = [
        "/v2/multiAgentMode",
        "/injection/effort",
        "/injection/prompt",
        "/subagents/chosen",
        "/fallback/pollMs",
        "/caps/effortCap",
        "/caps/subagentEffortCap",
    ];
    assert_eq!(
        json!(pointers.map(|pointer| status.pointer(pointer))),
        json!(["v2", "high", null, ["x/a", "x/b"], 9000, null, "low"])
    );
    assert_eq!(
        [
            "v2 on",
            "v2 threads 0",
            "agent injection set",
            "agent subagents set a,b,c,d,e,f"
        ]
        .map(|line| rig.ocx(line).code),
        [1, 1, 2, 2]
    );
}

#[test]
#[ignore = "needs Codex"]
fn codex_still_starts_after_its_settings_are_written_in_any_spelling() {
    let rig = rig(&[]).with_codex("codex");
    for (own, written) in [
        ("", "max_concurrent_threads_per_session = 7"),
        (
            "[agents]\nmax_threads = 2 # mine\n",
            "max_threads = 7 # mine",
        ),
        (
            "agents = { max_threads = 2, max_concurrent_threads_per_session = 3 }\n",
            "max_concurrent_threads_per_session = 7",
        ),
        ("[features]\nmulti_agent_v2 = true\n", "enabled = true"),
        (
            "[features.multi_agent_v2]\nenabled = true\nmax_concurrent_threads_per_session = 3\n",
            "per_session = 8",
        ),
    ] {
        rig.write("codex/config.toml", own);
        rig.ocx("v2 threads 7").ok();
        assert_has(rig.ocx("v2 mode-hint Delegate.").ok(), "max_threads: 7");
        assert_has(rig.read("codex/config.toml"), written);
        rig.codex("features list").ok();
    }
}

#[test]
#[ignore = "needs Codex"]
fn a_limit_that_codex_refuses_is_named() {
    let rig = rig(&[]).with_codex("codex");
    rig.write("codex/config.toml", "[agents]\nmax_threads = '4'\n");
    assert_ne!(rig.codex("features list").code, 0);
    for line in ["agent settings", "doctor"] {
        assert_has(rig.ocx(line), "`agents.max_threads` is not a whole number");
    }
}
