//! What Codex is offered, and how names are routed.

use ocx_testkit::client::Ask;
use ocx_testkit::{Provider, Reply, Wire, assert_has, backend, each};
use serde_json::{Value, json};

use crate::world::{CLAUDE, DEEPSEEK, World, rig};

fn listed(catalog: &Value) -> Vec<&str> {
    let mut rows: Vec<_> = each(&catalog["models"])
        .iter()
        .filter(|row| row["visibility"] == "list")
        .collect();
    rows.sort_by_key(|row| row["priority"].as_i64());
    rows.iter()
        .map(|row| row["slug"].as_str().unwrap())
        .collect()
}

#[test]
fn native_entries_pass_whole_and_routed_ones_state_their_own_facts() {
    let World { proxy, .. } =
        &World::new(json!({"providers": {"d": {"models": ["deepseek-flash", "plain"]}}}));
    assert_eq!(proxy.entry("gpt-two"), backend::catalog()["models"][0]);
    let claude = proxy.entry(CLAUDE);
    let plain = proxy.entry("d/plain");
    let efforts: Vec<_> = each(&claude["supported_reasoning_levels"])
        .iter()
        .map(|level| &level["effort"])
        .collect();
    assert_eq!(efforts, ["low", "medium", "high", "xhigh", "max", "ultra"]);
    assert_eq!(
        json!([claude["context_window"], claude["input_modalities"]]),
        json!([1_000_000, ["text", "image"]])
    );
    assert_eq!(
        json!([plain["default_reasoning_level"], plain["input_modalities"]]),
        json!([null, ["text"]])
    );
    assert_eq!(claude["base_instructions"], plain["base_instructions"]);
    assert!(
        each(&proxy.get("/v1/models")["data"])
            .iter()
            .any(|model| model["id"] == CLAUDE)
    );
}

#[test]
fn the_etag_moves_with_the_catalog_and_rides_on_replies() {
    let World { proxy, .. } = &World::new(json!({}));
    let fetch = |etag| {
        proxy.send(
            proxy
                .request("GET", "/v1/models")
                .header("if-none-match", etag),
        )
    };
    let etag = fetch("none".to_owned()).headers["etag"]
        .to_str()
        .unwrap()
        .to_owned();
    assert_eq!(fetch(etag.clone()).status, 304);
    proxy.put("/api/v2", json!({"multiAgentMode": "v2"}));
    let fresh = fetch(etag);
    assert_eq!(
        (fresh.status, &fresh.headers["etag"]),
        (200, &proxy.ask(&Ask::new(CLAUDE)).headers["x-models-etag"])
    );
}

#[test]
fn each_mode_stamps_the_live_and_the_written_catalog_alike() {
    let World { proxy, rig, .. } = &World::new(
        json!({"combos": {"c": {"targets": [{"provider": "openai", "model": "gpt-two"}]}}}),
    );
    for (mode, keep, expected) in [
        ("v1", false, json!(["v1", "v1", "v1", "v1", "v1"])),
        ("v2", false, json!(["v2", "v2", "v2", "v2", "v2"])),
        ("v2", true, json!(["v1", "v1", "v1", "v2", "v2"])),
        ("base", true, json!(["v2", "v1", null, null, null])),
    ] {
        assert_has(
            &proxy.put(
                "/api/v2",
                json!({"multiAgentMode": mode, "keepNativeChatGptOnV1": keep}),
            )["note"],
            "new Codex sessions",
        );
        assert_eq!(
            json!(
                ["gpt-two", "gpt-one", "gpt-5.5", CLAUDE, "combo/c"]
                    .map(|slug| proxy.entry(slug)["multi_agent_version"].take())
            ),
            expected
        );
        assert_eq!(
            serde_json::from_str::<Value>(&rig.read("ocx/catalog.json")).unwrap(),
            proxy.get("/v1/models?client_version=0.177.3")
        );
    }
    assert!(proxy.entry(CLAUDE).get("multi_agent_version").is_none());
}

#[test]
fn the_roster_stands_first_and_status_says_who_is_left_out() {
    let roster = [DEEPSEEK, "gpt-one", "gpt-5.5", "d/gone", CLAUDE, "gpt-two"];
    let World { proxy, .. } =
        &World::new(json!({"subagentModels": roster, "disabledModels": [CLAUDE]}));
    assert_eq!(
        listed(&proxy.get("/v1/models")),
        [DEEPSEEK, "gpt-one", "gpt-5.5", "gpt-two"]
    );
    let reasons: Value = each(&proxy.get("/api/subagent-models")["status"])
        .iter()
        .map(|row| row["reason"].clone())
        .collect();
    assert_eq!(
        reasons,
        json!([null, "pinned", null, "missing", "hidden", "over-limit"])
    );
}

#[test]
fn facts_come_from_the_user_then_the_listing_then_models_dev_then_the_family() {
    let provider = Provider::saying(Wire::Anthropic, Reply::text(""));
    let directory = Provider::saying(Wire::Chat, Reply::text(""));
    provider.listing(|seen| match seen.path.contains("after_id=claude-b") {
        false => Reply::raw(
            200,
            json!({
                "data": [
                    {"id": "claude-a", "max_input_tokens": 2},
                    {"id": "claude-b", "max_input_tokens": 2},
                ],
                "has_more": true,
            })
            .to_string(),
        ),
        true => Reply::raw(
            200,
            json!({
                "data": [{"id": "claude-c"}, {"id": "claude-d"}, {"id": "text-embedding"}],
            })
            .to_string(),
        ),
    });
    let limit = json!({"limit": {"context": 3}});
    directory.listing(move |_| {
        Reply::raw(
            200,
            json!({"anthropic": {"models": {"claude-b": limit, "claude-c": limit}}}).to_string(),
        )
    });
    let own = json!({"models": null, "modelContextWindows": {"claude-a": 1}});
    let rig = rig(&[("anthropic", &provider)]).with(json!({
        "modelsDev": true,
        "modelsDevUrl": format!("{}/models", directory.url),
        "providers": {"anthropic": own},
    }));
    let windows = || {
        each(&rig.ocx("models list --json").json()["models"])
            .iter()
            .map(|model| model["contextWindow"].clone())
            .collect::<Value>()
    };
    assert_eq!(windows(), json!([1, 2, 3, 1_000_000]));
    provider.listing(|_| Reply::error(500, "down"));
    assert_has(rig.ocx("sync").ok().stderr, "down");
    assert_eq!(windows(), json!([1, 2, 3, 1_000_000]));
    rig.configure(json!({"modelsDev": false}));
    assert_eq!(windows(), json!([1, 2, 1_000_000, 1_000_000]));
}

#[test]
fn hundreds_of_models_stay_out_of_the_picker_and_work_by_either_spelling() {
    let provider = Provider::saying(Wire::Chat, Reply::text("ok"));
    provider.listing(|_| {
        Reply::raw(
            200,
            json!({
                "data": (0..300).map(|n| json!({"id": format!("lab/m{n}")})).collect::<Value>(),
            })
            .to_string(),
        )
    });
    let rig = rig(&[("p", &provider)])
        .with(json!({"providers": {"p": {"models": null, "modelAliases": {"lab/m299": "last"}}}}));
    let proxy = rig.serve();
    assert_eq!(listed(&proxy.get("/v1/models")).len(), 8);
    for name in ["p/lab/m299", "p/lab-m299", "p/last", "last"] {
        proxy.ask(&Ask::new(name)).text();
        assert_eq!(provider.last().model(), "lab/m299");
    }
    rig.ocx("models enable p/lab/m200").ok();
    assert_eq!(listed(&proxy.get("/v1/models")).len(), 9);
}

#[test]
fn an_unknown_model_gets_the_nearest_names_unless_a_default_provider_is_set() {
    let World {
        proxy,
        rig,
        deepseek,
        ..
    } = &World::new(json!({}));
    assert_has(
        proxy.ask(&Ask::new("claude-sonet-5")).error().1,
        &format!("Nearest: {CLAUDE}"),
    );
    assert_eq!(
        proxy
            .ask(&Ask::new("nothing").set("stream", json!(false)))
            .status,
        404
    );
    rig.ocx("provider set-default d").ok();
    proxy.ask(&Ask::new("nothing")).text();
    assert_eq!(
        (deepseek.last().model(), &proxy.last_request()["reason"]),
        ("nothing", &json!("defaultProvider"))
    );
}

#[test]
fn without_an_account_titles_reviews_and_approvals_go_to_the_sessions_model() {
    let World { proxy, .. } = &World::new(json!({}));
    proxy.ask(&Ask::new(DEEPSEEK).thread("t")).text();
    for (name, value) in [
        ("x-openai-subagent", "review"),
        ("x-openai-subagent", "guardian"),
        (
            "x-codex-turn-metadata",
            r#"{"thread_source":"thread_title"}"#,
        ),
    ] {
        assert_eq!(
            proxy
                .ask(
                    &Ask::new("codex-auto-review")
                        .thread("t")
                        .header(name, value)
                )
                .text(),
            "deepseek"
        );
        assert_has(&proxy.last_request()["reason"], "stands in");
    }
    assert_has(
        proxy.ask(&Ask::new("gpt-5.5").thread("t")).error().1,
        "codex login",
    );
}
