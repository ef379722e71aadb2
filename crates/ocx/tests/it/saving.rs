//! A change saves what it says and nothing else, and names what depends on it.

use ocx_testkit::client::Ask;
use ocx_testkit::{KEY, Provider, Reply, Wire, assert_has, assert_lacks, closed_url};
use serde_json::{Value, json};

use crate::world::{CLAUDE, DEEPSEEK, World, column, rig};

#[track_caller]
fn put(world: &World, route: &str, body: Value) -> Value {
    let answer = world.proxy.call("PUT", &format!("/api/{route}"), body);
    assert_eq!(answer.status, 200, "{}", answer.raw);
    answer.json()
}

#[test]
fn a_providers_cap_follows_the_general_one_unless_it_has_its_own() {
    // The released build stored an inherited figure as the provider's own.
    let world = World::new(
        json!({"providerContextCaps": {"a": 350_000}, "providerContextCapValues": {"a": 350_000}}),
    );
    let set = |body| put(&world, "provider-context-caps", body);
    set(json!({"provider": "d", "enabled": true, "value": 90_000}));
    let saved = set(json!({"value": 200_000}));
    assert_eq!(saved["caps"], json!({"a": 200_000, "d": 90_000}));
    assert_has(&saved["warnings"], "d keeps its own cap");
    set(json!({"setAll": false}));
    set(json!({"value": 150_000}));
    assert_eq!(
        set(json!({"setAll": true, "keepOwn": true}))["caps"],
        json!({"a": 150_000, "d": 90_000})
    );
}

#[test]
fn a_key_is_dropped_only_for_another_host_and_only_after_asking() {
    let world = World::new(json!({}));
    let key = || world.rig.config()["providers"]["d"]["apiKey"].take();
    put(&world, "providers/d", json!({"adapter": "google"}));
    put(
        &world,
        "providers/d",
        json!({"adapter": "openai-chat", "baseUrl": format!("{}/other", world.deepseek.url)}),
    );
    let elsewhere = closed_url();
    assert_eq!(
        world
            .proxy
            .call("PUT", "/api/providers/d", json!({"baseUrl": elsewhere}))
            .status,
        428
    );
    assert_eq!(key(), KEY);
    put(
        &world,
        "providers/d",
        json!({"baseUrl": elsewhere, "confirmed": true}),
    );
    assert_eq!(key(), Value::Null);
}

#[test]
fn each_search_service_keeps_its_address_and_key() {
    let world = World::new(json!({"webSearchSidecar": {"backend": "exa", "exaApiKey": "exa-key"}}));
    let set =
        |search| put(&world, "sidecar-settings", json!({"webSearch": search}))["webSearch"].take();
    set(json!({"backend": "searxng", "url": "http://127.0.0.1:9/"}));
    set(json!({"backend": null, "model": CLAUDE}));
    let exa = set(json!({"backend": "exa"}));
    assert_eq!(json!([exa["url"], exa["hasKey"]]), json!([null, true]));
    assert_eq!(
        set(json!({"backend": "searxng"}))["url"],
        "http://127.0.0.1:9/"
    );

    let mut moved = json!({"webSearch": {"backend": "exa", "url": "http://127.0.0.1:9/"}});
    assert_eq!(
        world
            .proxy
            .call("PUT", "/api/sidecar-settings", moved.clone())
            .status,
        428
    );
    moved["confirmed"] = true.into();
    assert_eq!(
        put(&world, "sidecar-settings", moved)["webSearch"]["hasKey"],
        false
    );
}

#[test]
fn a_roles_effort_is_what_was_given() {
    let world = World::new(
        json!({"providers": {"d": {"models": ["plain"], "modelReasoningEfforts": {"plain": []}}}}),
    );
    let file = || world.rig.read("codex/agents/scout.toml");
    put(
        &world,
        "roles",
        json!({"name": "scout", "description": "d", "instructions": "i", "model": CLAUDE, "effort": ""}),
    );
    assert_lacks(file(), "effort");
    world.rig.append(
        "codex/agents/scout.toml",
        "model_reasoning_effort = 'high' # KEPT\n",
    );
    put(
        &world,
        "roles",
        json!({"name": "scout", "model": "d/plain"}),
    );
    put(&world, "roles", json!({"name": "scout", "effort": "high"}));
    assert_has(file(), "model_reasoning_effort = 'high' # KEPT");
}

#[test]
fn the_picker_can_be_sorted_by_use() {
    let world = World::new(json!({}));
    let first_routed = || {
        let slugs = column(&world.proxy.get("/v1/models")["models"], "slug");
        ocx_testkit::each(&slugs)
            .iter()
            .find(|slug| **slug == CLAUDE || **slug == DEEPSEEK)
            .cloned()
            .unwrap()
    };
    assert_eq!(first_routed(), CLAUDE);
    for model in [CLAUDE, DEEPSEEK, DEEPSEEK] {
        world.who(Ask::new(model));
    }
    put(
        &world,
        "subagent-models",
        json!({"pickerOrderMode": "most-used"}),
    );
    assert_eq!(first_routed(), DEEPSEEK);
}

#[test]
fn a_typo_is_named() {
    let world = World::new(json!({}));
    for (route, body, status, words) in [
        (
            "effort-caps",
            json!({"modelPinnedEfforts": {" ": "low"}}),
            400,
            "needs the name of a model",
        ),
        (
            "effort-caps",
            json!({"modelPinnedEfforts": {"d/deepsek-flash": "low"}}),
            200,
            "Nearest: d/deepseek-flash",
        ),
        (
            "effort-caps",
            json!({"modelPinnedEfforts": {"deepseek-flash": "low"}}),
            200,
            r#""warnings":[]"#,
        ),
        (
            "roles",
            json!({"name": "worker", "denyTools": ["aply_patch"]}),
            200,
            "Nearest: apply_patch",
        ),
        (
            "roles",
            json!({"name": "worker", "denyTools": ["exec_command", "mcp__db", "Web*"]}),
            200,
            r#""warnings":[]"#,
        ),
        (
            "subagent-model-fallback",
            json!({"byModel": {CLAUDE: [CLAUDE]}}),
            400,
            "cannot fall back to itself",
        ),
        (
            "subagent-budget",
            json!({"tokens": 1e30}),
            400,
            "tokens: must be a whole number",
        ),
    ] {
        let answer = world.proxy.call("PUT", &format!("/api/{route}"), body);
        assert_has(&answer.raw, words);
        assert_eq!(answer.status, status, "{}", answer.raw);
    }
}

#[test]
fn a_removal_names_who_depends_on_it_and_leaves_nothing_behind() {
    let World { rig, .. } = &World::new(
        json!({"disabledModels": ["a/old"], "subagentBudgetByRole": {"scout": {"usd": 1}}}),
    );
    for line in [
        format!("combo set fast --targets {DEEPSEEK}"),
        format!("member add ada --models {DEEPSEEK}"),
        "member add bob --models combo/fast,a/*".to_owned(),
        "agent role set scout --description d --instructions i".to_owned(),
    ] {
        rig.ocx(&line).ok();
    }
    let hidden = rig.ocx(&format!("models disable {DEEPSEEK}")).ok();
    assert_has(&hidden, "the member ada (left with no model).");
    assert_lacks(&hidden, "the combo");
    assert_has(rig.ocx("combo remove fast --yes").ok(), "the member bob.");
    assert_has(
        rig.ocx("provider remove a --yes").ok(),
        "the member bob (left with no model)",
    );
    rig.ocx("agent role remove scout").ok();
    let config = rig.config();
    assert_eq!(
        json!([config["disabledModels"], config["subagentBudgetByRole"]]),
        json!([[DEEPSEEK], null])
    );
}

#[test]
fn a_new_provider_is_reported_as_it_is_once_its_models_are_listed() {
    let provider = Provider::saying(Wire::Chat, Reply::text("ok"));
    provider.listing(|seen| match seen.key() == KEY {
        true => Reply::raw(200, json!({"data": [{"id": "m"}]}).to_string()),
        false => Reply::error(401, "Incorrect key"),
    });
    let rig = rig(&[]);
    let proxy = rig.serve();
    let add = |name, key: Option<&str>| {
        proxy
            .call(
                "POST",
                "/api/providers",
                json!({"name": name, "baseUrl": provider.url, "apiKey": key}),
            )
            .json()
    };
    let good = add("good", Some(KEY));
    assert_eq!(
        json!([
            good["warnings"],
            good["catalogRefresh"]["notices"],
            good["provider"]["models"]
        ]),
        json!([[], [], 1])
    );
    assert_has(
        &add("bad", Some("sk-a-wrong-key"))["warnings"],
        "its key does not work",
    );
    assert_eq!(add("none", None)["provider"]["state"], "no key");

    let warnings = |method, route, body| proxy.call(method, route, body).json()["warnings"].take();
    let add_key = |route, key| warnings("POST", route, json!({"key": key}));
    assert_has(
        add_key("/api/providers/good/keys", "sk-wrong"),
        "it does not work: Incorrect key",
    );
    assert_eq!(add_key("/api/providers/bad/keys", KEY), json!([]));
    let set_default = |id| warnings("PUT", "/api/providers/good", json!({"defaultModel": id}));
    assert_eq!(
        set_default("n"),
        json!([
            "The default model good/n cannot be served: good does not list it. Nearest: good/m, bad/m."
        ])
    );
    assert_eq!(set_default("m"), json!([]));
}

#[test]
fn a_selection_names_what_the_roster_loses() {
    let world = World::new(json!({"subagentModels": [CLAUDE, DEEPSEEK]}));
    let select =
        |id| put(&world, "providers/d", json!({"selectedModels": [id]}))["warnings"].take();
    assert_has(select("other"), &format!("so it loses {DEEPSEEK}."));
    assert_eq!(select("deepseek-flash"), json!([]));
}

#[test]
fn a_new_project_never_replaces_one_by_another_path_to_its_folder() {
    let world = World::new(json!({}));
    let folder = world.rig.path("work").display().to_string();
    put(&world, "projects", json!({"path": folder, "usdPerDay": 2}));
    let before = world.rig.config();
    for end in ["", "/", "/.", "/../work"] {
        let path = format!("{folder}{end}");
        let absent = ocx_engine::control::pointer(["projects", &path]);
        let body = json!({"path": path, "usdPerDay": 500, "ifAbsent": [absent]});
        assert_eq!(
            world.proxy.call("PUT", "/api/projects", body).status,
            409,
            "{end}"
        );
    }
    assert_eq!(world.rig.config(), before);
}

#[test]
fn a_move_to_a_model_that_a_dollar_limit_would_refuse_is_refused() {
    let price = json!({"input": 1, "output": 1});
    let world = World::new(
        json!({"providers": {"d": {"models": ["unpriced", "priced"], "modelCosts": {"priced": price}}}}),
    );
    world.who(Ask::new(CLAUDE).thread("root"));
    world.who(Ask::new(CLAUDE).child("kid", "root"));
    let ocx = |line: &str| world.rig.ocx(line);
    ocx("agent budget set --usd 5").ok();
    assert_has(
        ocx("agent move kid d/unpriced"),
        "has no known price. `ocx models set-price",
    );
    ocx("agent move kid d/priced").ok();
    ocx("agent move root d/unpriced").ok();
    ocx("agent budget set --per session --usd 5").ok();
    assert_eq!(ocx("agent move root d/unpriced").code, 5);
}
